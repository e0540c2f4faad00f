//! The parts of DXGI that only the guest has: its monitors, and swap chains in its windows.
//!
//! `factory` makes both. An `output` is a monitor, with its `modes` and its `gamma` ramp.
//!
//! When a `swap_chain` presents, `buffers` copies the frame to a staging texture, after filling in
//! what `changes` says was not drawn. The `presenter` waits for the GPU, and `paint` draws the
//! frame in the `window`, which `fullscreen` may have made to cover a monitor. For Direct3D 12,
//! `back_buffers` does the work of `buffers`.

mod back_buffers;
mod buffers;
mod changes;
pub(crate) mod factory;
mod fullscreen;
mod gamma;
mod modes;
mod object;
mod output;
mod paint;
mod presenter;
mod result;
mod swap_chain;
mod window;
