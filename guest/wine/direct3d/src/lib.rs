//! Direct3D 11, Direct3D 12 and DXGI for Wine: `despina.dll`, to which our `d3d11.dll`, `d3d12.dll`
//! and `dxgi.dll` forward.
//!
//! Nearly every COM method is generated from the call description, and only sends its call to the
//! host. The rest is what a host cannot do for a program: reference counts, mapped memory, events
//! and windows.
//!
//! Each module uses only those that come before it here:
//!
//! - `system`: locks, threads, time and handles, in place of the standard library.
//! - `host`: the connection to the host, with its ring and its shared memory.
//! - `com`: objects, their reference counts and their identity.
//! - `state`: what the guest keeps for a device, a context or a resource.
//! - `arguments`, `from_c`: turn a program's pointers into values, and back.
//! - `calls`: the generated methods, and Direct3D 11's others.
//! - `d3d12`: Direct3D 12's other methods, and its root signatures.
//! - `dxgi`: outputs and swap chains, which only the guest has.
//! - `vtables`: says which function serves each method.
//! - `exports`: the functions that a program starts with.
//!
//! The crate needs no C runtime, so Rust's own linker can build it for any CPU. For other systems
//! it is empty.

#![cfg(windows)]
#![no_std]
#![expect(unsafe_code, reason = "implements a C interface, and calls Windows")]

extern crate alloc;

#[macro_use]
mod system;

mod arguments;
mod calls;
mod com;
mod d3d12;
mod dxgi;
mod exports;
mod from_c;
mod host;
mod state;
mod vtables;
