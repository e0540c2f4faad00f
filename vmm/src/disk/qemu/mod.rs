//! Has QEMU's tools serve the kinds of qcow2 that imago does not know.
//!
//! The tools get the files that we have opened, checked and locked, and never look up a name that
//! is in an image.

mod nbd;
mod server;
mod tool;

pub(super) use self::server::Server;
pub(super) use self::tool::resize;
