//! From an id to a typed reference that may be given to DXVK.
//!
//! A lookup proves that the object is alive and has the interface. That of an argument also proves
//! that it belongs to the same device as the call's target.

#![expect(
    unsafe_code,
    reason = "hands out typed references to the objects that the table keeps alive"
)]

use std::cell::Cell;
use std::ops::Deref;
use std::ptr::NonNull;

use despina_com::Ref;
use despina_renderer::guest_warn;
use despina_ring::{Attempt, CallError};
use despina_wire::neptune::interfaces::{DeviceContext, Resource};
use despina_wire::neptune::types::{CpuAccess, Usage};
use despina_wire::neptune::{Id, Interface, InterfaceType, ObjectId};

use super::cache::CachedLookup;
use super::object::{InterfacePointer, Role};
use super::table::Objects;
use crate::dxvk::Device;
use crate::dxvk::mapping::WholeBuffer;
use crate::dxvk::resource_desc::ResourceDesc;

impl Objects {
    /// Looks up the object that a call is made on.
    #[inline(always)]
    pub(crate) fn target<I: InterfaceType>(
        &self,
        id: ObjectId,
    ) -> Result<Target<'_, I>, CallError> {
        let found = self.find(id, I::INTERFACE)?.get();
        // SAFETY: the pointer is that of `I` or of a descendant, and the table keeps it alive while
        // it is borrowed.
        let object = unsafe { Ref::new(found.pointer) };
        Ok(Target {
            object,
            device: found.device,
            objects: self,
        })
    }

    /// The buffer that has an id, with its device's immediate context, if it is in the cache.
    #[inline]
    pub(crate) fn cached_buffer(&self, id: ObjectId) -> Option<WholeBuffer<'_>> {
        let found = self.cache.slot(id).get();
        if found.id != id || found.buffer_size == 0 {
            return None;
        }
        // SAFETY: the table keeps the buffer and its device alive while it is borrowed, and the
        // context, the size and the usage are the buffer's own.
        unsafe {
            let context: &Ref<'_, DeviceContext> = &found.device?.as_ref().immediate_context();
            Some(WholeBuffer::new(
                *context,
                Ref::new(found.pointer),
                found.buffer_size,
                found.is_dynamic,
            ))
        }
    }

    /// Returns the id's slot in the cache, which then has a pointer that serves as `wanted`.
    #[inline(always)]
    fn find(&self, id: ObjectId, wanted: Interface) -> Result<&Cell<CachedLookup>, CallError> {
        let slot = self.cache.slot(id);
        if slot.get().id != id || !slot.get().interface.is_a(wanted) {
            self.fill_slot(id, wanted)?;
        }
        Ok(slot)
    }

    #[cold]
    fn fill_slot(&self, id: ObjectId, wanted: Interface) -> Result<(), CallError> {
        let object = self.get_usable(id)?;
        let InterfacePointer { pointer, interface } = object
            .pointer(wanted)
            .ok_or(CallError::WrongInterface(id, wanted))?;

        // DXVK would crash on a tile pool in place of a buffer. With no device, one is foreign to
        // every call that it is passed to.
        let device = match object.role {
            Role::TilePool(_) => None,
            _ => object.device.as_deref().map(NonNull::from),
        };
        let mut found = CachedLookup {
            id,
            pointer,
            device,
            interface,
            is_dynamic: false,
            buffer_size: 0,
        };
        if interface == Interface::Buffer {
            // SAFETY: a buffer is a resource, and the table keeps it alive.
            let desc = ResourceDesc::of(unsafe { Ref::<Resource>::new(pointer) });
            found.buffer_size = desc.extent.width;
            found.is_dynamic =
                desc.usage == Usage::DYNAMIC && desc.cpu_access.contains(CpuAccess::WRITE);
        }
        self.cache.slot(id).set(found);
        Ok(())
    }

    /// Succeeds if an optional argument whose lookup has failed is to be taken for null.
    ///
    /// Null is what a program holds on Windows after a creation has failed, and the rest of its
    /// call must still take effect.
    #[cold]
    fn allow_as_null(&self, error: CallError) -> Result<(), CallError> {
        let may_retry = self.attempt == Attempt::MayRetry;
        match error {
            CallError::UnknownObject(id) if may_retry && self.may_yet_appear(id) => Err(error),
            CallError::UnknownObject(_) | CallError::ForeignObject(_) => {
                guest_warn!("null takes the place of an argument: {error}");
                Ok(())
            }
            _ => Err(error),
        }
    }
}

/// The object that a call is made on. The call's arguments are looked up through it, as they must
/// share its device.
pub(crate) struct Target<'a, I> {
    object: Ref<'a, I>,
    device: Option<NonNull<Device>>,
    objects: &'a Objects,
}

impl<'a, I> Target<'a, I> {
    /// Looks up an object that is passed to the call.
    #[inline(always)]
    pub(crate) fn argument<Other: InterfaceType>(
        &self,
        id: Id<Other>,
    ) -> Result<Ref<'a, Other>, CallError> {
        let argument = self.objects.target::<Other>(id.erase())?;
        if argument.device_address() == self.device_address() {
            Ok(argument.object)
        } else {
            Err(CallError::ForeignObject(id.erase()))
        }
    }

    /// Looks up an argument that may be null. An object that is dead, or another device's, is null
    /// too.
    #[inline(always)]
    pub(crate) fn optional_argument<Other: InterfaceType>(
        &self,
        id: Id<Other>,
    ) -> Result<Option<Ref<'a, Other>>, CallError> {
        if id.is_null() {
            return Ok(None);
        }
        match self.argument(id) {
            Ok(argument) => Ok(Some(argument)),
            Err(error) => {
                self.objects.allow_as_null(error)?;
                Ok(None)
            }
        }
    }

    pub(crate) fn device(&self) -> Option<&'a Device> {
        // SAFETY: the object's entry in the table keeps its device alive.
        self.device.map(|device| unsafe { device.as_ref() })
    }

    /// Unlike two options, two addresses take one comparison.
    #[inline(always)]
    fn device_address(&self) -> usize {
        self.device.map_or(0, |device| device.addr().get())
    }
}

impl<'a, I> Deref for Target<'a, I> {
    type Target = Ref<'a, I>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.object
    }
}
