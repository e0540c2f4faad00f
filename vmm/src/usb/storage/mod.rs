//! The mass storage class, which carries SCSI commands over two bulk endpoints (USB Mass Storage,
//! Bulk-Only Transport 1.0).

mod class;
mod reader;
mod spec;

pub(super) use self::class::Storage;
