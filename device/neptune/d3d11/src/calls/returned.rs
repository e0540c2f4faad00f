//! Takes over the objects that a call returns, and keeps them under the guest's ids.

#![expect(unsafe_code, reason = "takes ownership of returned objects")]

use std::ptr;
use std::sync::Arc;

use despina_com::{Com, Raw};
use despina_ring::{CallError, Naming};
use despina_wire::neptune::interfaces::{DeviceContext, Unknown};
use despina_wire::neptune::types::DeviceContextType;
use despina_wire::neptune::{HResult, Id, Interface, ObjectId, Reference};

use super::arguments::{Count, MAX_OBJECTS_IN_CALL, output_or_null};
use crate::dxvk::Device;
use crate::executor::Executor;
use crate::objects::{Object, Recording, RecordingKind, Role};

/// A creation that is given nowhere to put its object only checks its arguments, and says so with
/// `S_FALSE`. DXVK is always given a place, so it cannot say that itself.
pub(super) fn only_validated<I>(result: HResult, id: Id<I>) -> HResult {
    if result == HResult::OK && id.is_null() {
        HResult::FALSE
    } else {
        result
    }
}

/// Where a call stores the objects that it returns.
pub(super) struct Returned(Vec<Raw>);

impl Returned {
    pub(super) fn one() -> Self {
        Self(vec![ptr::null_mut()])
    }

    pub(super) fn many(count: impl Count, name: &'static str) -> Result<Self, CallError> {
        if count.get() > MAX_OBJECTS_IN_CALL {
            return Err(CallError::BadCount(name));
        }
        Ok(Self(vec![ptr::null_mut(); count.get()]))
    }

    /// The argument to pass to the call.
    pub(super) fn storage(&mut self) -> *mut Raw {
        output_or_null(&mut self.0)
    }

    /// [`Self::adopt_all`], for one object.
    ///
    /// # Safety
    /// As for [`Self::adopt_all`].
    pub(super) unsafe fn adopt<I>(
        self,
        executor: &mut Executor,
        parent: ObjectId,
        id: Id<I>,
        interface: Interface,
        naming: Naming,
    ) -> Reference {
        // SAFETY: this function requires the same of its caller.
        let references = unsafe { self.adopt_all(executor, parent, &[id], interface, naming) };
        references[0]
    }

    /// Keeps the objects under the guest's ids, as belonging to the device of `parent`, and
    /// releases any that has no id. Returns what to tell the guest of each id.
    ///
    /// # Safety
    /// The storage holds nulls, or references to `interface` that the caller owns.
    pub(super) unsafe fn adopt_all<I>(
        self,
        executor: &mut Executor,
        parent: ObjectId,
        ids: &[Id<I>],
        interface: Interface,
        naming: Naming,
    ) -> Vec<Reference> {
        // All are taken over first, so that those beyond the last id are released too.
        let mut owned = Vec::with_capacity(self.0.len());
        for raw in self.0 {
            // SAFETY: the pointer is null or a reference that the caller gives up.
            owned.push(unsafe { Com::<Unknown>::from_raw(raw) });
        }
        let mut owned = owned.into_iter();
        let device = executor.objects.device_of(parent).ok();

        let mut references = Vec::with_capacity(ids.len());
        for id in ids {
            let Some(com) = owned.next().flatten() else {
                executor.objects.note_failure(id.erase());
                references.push(Reference::default());
                continue;
            };
            let role = role_of(&com, interface, device.as_ref());
            // SAFETY: the caller promises that the pointer is that of `interface`.
            let object = unsafe { Object::from_erased(com, interface, role, device.clone()) };
            references.push(executor.objects.insert(id.erase(), object, naming));
        }
        references
    }
}

fn role_of(object: &Com<Unknown>, interface: Interface, device: Option<&Arc<Device>>) -> Role {
    let Some(device) = device else {
        return Role::Plain;
    };
    let kind = if interface == Interface::CommandList {
        RecordingKind::CommandList
    } else if interface.is_a(Interface::DeviceContext) && is_deferred_context(object) {
        RecordingKind::DeferredContext
    } else {
        return Role::Plain;
    };
    Role::Recording(Recording::new(device, kind))
}

fn is_deferred_context(object: &Com<Unknown>) -> bool {
    let Ok(context) = object.get().query::<DeviceContext>() else {
        return false;
    };
    // SAFETY: the method takes no arguments.
    unsafe { context.get().get_type() == DeviceContextType::DEFERRED }
}
