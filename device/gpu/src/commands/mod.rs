//! Runs requests, in queue order, on the control thread.
//!
//! `parse` turns a request's bytes into a typed command, and `dispatch` calls the function that
//! runs it. No command waits: each changes the device's state, and returns an `Action` that says
//! who is to finish the request and respond.
//!
//! | File | Commands |
//! |---|---|
//! | `capsets` | `GET_CAPSET_INFO`, `GET_CAPSET` |
//! | `contexts` | `CTX_*`, `SUBMIT_3D` |
//! | `resources` | Creating 2D and 3D resources, their backing, and `RESOURCE_UNREF` |
//! | `blobs` | Creating, mapping and unmapping blobs |
//! | `transfers` | `TRANSFER_*` |
//! | `scanout` | `GET_DISPLAY_INFO`, `GET_EDID`, `SET_SCANOUT*`, `RESOURCE_FLUSH` |
//! | `cursor` | `UPDATE_CURSOR`, `MOVE_CURSOR` |
//! | `virgl` | What `SUBMIT_3D` may carry when there is no virgl renderer |

mod action;
mod blobs;
mod capsets;
mod contexts;
mod cursor;
mod dispatch;
mod parse;
mod resources;
mod scanout;
mod transfers;
mod virgl;

pub(crate) use dispatch::{handle_control_request, handle_cursor_request};
pub(crate) use transfers::blue_screen_surface;
