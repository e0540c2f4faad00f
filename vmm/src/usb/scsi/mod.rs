//! The commands of a drive that reads CDs and DVDs (SPC-3 and MMC-5).
//!
//! `unit` decodes and runs commands, whose layouts are in `cdb`. `replies` and `disc` build what
//! the commands return, whose layouts are in `spec`.

mod cdb;
mod disc;
mod replies;
mod spec;
mod unit;

pub(super) use self::unit::{DataIn, LogicalUnit};
