//! Direct3D 11 and DXGI for Wine: `despina.dll`, to which our `d3d11.dll` and `dxgi.dll` forward.
//!
//! Nearly every COM method is generated from the call description, and only sends its call to the
//! host. The rest is what a host cannot do for a program: reference counts, mapped memory, events
//! and windows.
//!
//! The crate needs no C runtime, so Rust's own linker can build it for any CPU. For other systems
//! it is empty.

#![cfg(windows)]
#![no_std]
#![expect(unsafe_code, reason = "implements a C interface, and calls Windows")]

extern crate alloc;

// Each module uses only those above it, but for the tables of methods that `com` gets from `calls`.
#[macro_use]
mod system;

mod host;

mod com;

mod calls;

mod dxgi;

mod exports;
