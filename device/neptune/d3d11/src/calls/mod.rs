//! The methods and functions of Direct3D 11 and DXGI: from a command to a call, and back to a
//! reply.
//!
//! `dispatch` decodes a call. Most are then checked and made by code that is generated from their
//! description in `despina-idl`, with the help of `arguments` and `checks`. One that its
//! description marks as `custom` or `adjusted` has a [`handler::Handle`] in one of the other
//! modules, each of which has the calls of one subject.

mod arguments;
mod bindings;
mod cached;
mod checks;
mod copies;
mod devices;
mod dispatch;
mod draws;
mod getters;
mod handler;
mod input_layouts;
mod markers;
mod private_data;
mod recording;
mod resources;
mod returned;
mod shaders;
mod states;
mod stream_output;
mod stream_output_shaders;
mod submission;
mod tiles;
mod views;

pub(crate) use self::dispatch::{dispatch, dispatch_fast};
