//! A struct for each Direct3D call, in a module for its interface.

#![expect(
    unused_mut,
    unused_variables,
    reason = "generated code is the same for calls with and without new ids"
)]

use alloc::vec::Vec;

use super::d3d12::*;
use super::types::*;
use super::*;

/// Code that works for any call. See [`visit`].
pub trait Visitor<'a> {
    type Output;

    fn visit<C: Call<'a>>(self) -> Self::Output;
}

/// Why the host does not run a call, and what the guest is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub name: &'static str,
    pub reason: &'static str,
    pub result: HResult,
}

include!(concat!(env!("OUT_DIR"), "/calls.rs"));
