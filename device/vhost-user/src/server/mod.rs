//! The back end: one device, served to one front end after another.
//!
//! `daemon` accepts a front end, and `back_end` turns its requests into calls on the device.
//! `mapper` and `display` carry the device's own calls the other way.

mod back_end;
mod daemon;
mod display;
mod mapper;

pub use daemon::Server;
