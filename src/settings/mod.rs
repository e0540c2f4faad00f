//! What `despina run` can be told. Each option is a flag, and a key of the same name in a
//! configuration file.
//!
//! `options` lists them. `file` turns a configuration's keys into flags, `resolve` joins those with
//! the command line's, and `print` writes the result back as a configuration. `disk` and `words`
//! parse the values that need more than a line.

mod disk;
mod file;
#[cfg(test)]
pub(crate) mod fuzz;
mod options;
mod print;
mod resolve;
mod words;

pub(crate) use self::disk::DiskSetting;
pub(crate) use self::options::Settings;
pub(crate) use self::print::Destination;
