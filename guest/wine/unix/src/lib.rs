//! The Linux half of the Wine libraries: `despina.so`, which Wine loads beside `despina.dll`.
//!
//! It makes the process's one Neptune context and its blobs. Direct3D calls never pass through it,
//! as the Windows half writes them straight into a ring.
//!
//! - `entry`: the function that Wine calls, which serves the requests of `despina-wine-bridge`.
//! - `connection`: chooses a transport, and keeps the blobs' mappings.
//! - `transport`: what a way to the host must do. `virtgpu` and `vtest` are the two that exist.

#![expect(
    unsafe_code,
    reason = "is called from Windows code, which passes it pointers and descriptors"
)]

mod connection;
mod entry;
mod transport;
mod virtgpu;
mod vtest;
