//! The generated methods. Each encodes its arguments, sends the call to the host, and stores any
//! outputs. `device/idl` writes them, and they use the names that are imported here.

#![allow(
    unused,
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    reason = "all methods share one template"
)]

use core::ffi::c_char;

use despina_wire::neptune::d3d12::*;
use despina_wire::neptune::types::*;
use despina_wire::neptune::*;

use super::bindings::{bind, note_written};
use super::updates::InitialData;
use crate::arguments::*;
use crate::com::Pointer;
use crate::from_c::FromC;
use crate::state::context::lock_context as take_turn;

include!(concat!(env!("OUT_DIR"), "/forward.rs"));
