//! What the command writes for its user: the log, and files such as recordings and pictures.

pub(crate) mod files;
pub(crate) mod logging;
pub(crate) mod picture;
pub(crate) mod spool;
