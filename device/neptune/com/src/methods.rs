//! The bindings that `despina-idl` generates.

#![allow(
    unused,
    clippy::too_many_arguments,
    reason = "every described method has a binding, in its own form"
)]

use std::ffi::{c_char, c_void};
use std::ops::Deref;
use std::ptr;

use despina_wire::neptune::d3d12::*;
use despina_wire::neptune::types::*;
use despina_wire::neptune::{Bool, EventToken, Guid, HResult, Handle, c, interfaces};

use crate::reference::{Ref, com_method};

/// Lets a `Ref` to an interface be used as one to the interface that it derives from.
macro_rules! inherits {
    ($child:ident: $parent:ident) => {
        impl<'a> Deref for Ref<'a, interfaces::$child> {
            type Target = Ref<'a, interfaces::$parent>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                // SAFETY: all `Ref`s have one layout, and a child's table begins with its parent's.
                unsafe { &*ptr::from_ref(self).cast() }
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/methods.rs"));
