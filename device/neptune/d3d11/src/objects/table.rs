//! A context's objects: the table of ids, and the cache in front of it.
//!
//! The cache holds bare pointers. Every change to the table is made here, so that a pointer leaves
//! the cache whenever its object leaves the table.

use std::sync::Arc;

use despina_renderer::Budget;
use despina_ring::{Attempt, CallError, Context, Entry, Naming, ObjectTable};
use despina_wire::neptune::{HResult, Interface, ObjectId, Reference};

use super::cache::LookupCache;
use super::object::{Object, Role};
use super::recording::{Recording, RecordingKind};
use crate::dxvk::Device;
use crate::reclaim::charge_or_reclaim;

/// One context's Direct3D 11 and DXGI objects.
pub(crate) struct Objects {
    table: ObjectTable<Object>,
    pub(super) cache: LookupCache,
    budget: Arc<Budget>,
    /// Whether the running command may still wait for an id that is missing.
    pub(crate) attempt: Attempt,
    has_had_recordings: bool,
    are_devices_removed: bool,
}

impl Objects {
    pub(crate) fn new(context: &Context) -> Self {
        Self {
            table: ObjectTable::new(&context.options),
            cache: LookupCache::for_objects(0),
            budget: context.memory_budget.clone(),
            attempt: Attempt::MayRetry,
            has_had_recordings: false,
            are_devices_removed: false,
        }
    }

    pub(crate) fn contains(&self, id: ObjectId) -> bool {
        self.table.get(id).is_some()
    }

    pub(crate) fn get(&self, id: ObjectId) -> Result<&Object, CallError> {
        self.table.get(id).ok_or(CallError::UnknownObject(id))
    }

    /// The object, if calls on it may reach DXVK.
    pub(super) fn get_usable(&self, id: ObjectId) -> Result<&Object, CallError> {
        let object = self.get(id)?;
        if self.are_devices_removed && object.device.is_some() {
            return Err(HResult::DEVICE_REMOVED.into());
        }
        if let Role::Recording(recording) = &object.role {
            recording.check_room()?;
        }
        Ok(object)
    }

    pub(crate) fn device_of(&self, id: ObjectId) -> Result<Arc<Device>, CallError> {
        let device = self.get_usable(id)?.device.clone();
        device.ok_or(CallError::WrongInterface(id, Interface::DeviceChild))
    }

    /// The state that is kept for a fence. A fence of a removed device still has it.
    pub(crate) fn fence(&self, id: ObjectId) -> Result<&Arc<despina_ring::Fence>, CallError> {
        match &self.get(id)?.role {
            Role::Fence(fence) => Ok(fence),
            _ => Err(CallError::WrongInterface(id, Interface::Fence)),
        }
    }

    /// Until this is true, no call need be checked for being on a deferred context.
    #[inline]
    pub(crate) fn has_had_recordings(&self) -> bool {
        self.has_had_recordings
    }

    /// The recording of a deferred context or of a command list.
    pub(crate) fn recording(&self, id: ObjectId) -> Option<&Arc<Recording>> {
        if !self.has_had_recordings {
            return None;
        }
        match &self.table.get(id)?.role {
            Role::Recording(recording) => Some(recording),
            _ => None,
        }
    }

    pub(crate) fn deferred_context(&self, id: ObjectId) -> Option<&Arc<Recording>> {
        self.recording(id)
            .filter(|recording| recording.kind == RecordingKind::DeferredContext)
    }

    pub(crate) fn command_list(&self, id: ObjectId) -> Option<&Arc<Recording>> {
        self.recording(id)
            .filter(|recording| recording.kind == RecordingKind::CommandList)
    }

    /// Keeps an object that a call has returned. See [`ObjectTable::insert`].
    pub(crate) fn insert(
        &mut self,
        offered: ObjectId,
        object: Object,
        naming: Naming,
    ) -> Reference {
        self.has_had_recordings |= matches!(object.role, Role::Recording(_));

        let insertion = self.table.insert(offered, object, naming, |object| {
            charge_or_reclaim(object.device.clone(), || self.budget.charge(object.size))
        });
        if insertion.was_upgraded {
            self.cache.forget(insertion.reference.id);
        }
        self.cache.grow_for(self.table.objects().len());
        insertion.reference
    }

    /// Undoes one registration. Returns the object if that was its last.
    pub(crate) fn release(&mut self, id: ObjectId) -> Option<Entry<Object>> {
        let entry = self.table.release(id)?;
        self.cache.forget(id);
        Some(entry)
    }

    #[inline]
    pub(crate) fn are_devices_removed(&self) -> bool {
        self.are_devices_removed
    }

    /// From now on, a device and its objects can only be released.
    pub(crate) fn remove_devices(&mut self) {
        self.are_devices_removed = true;
        self.clear_cache();
        for object in self.table.objects() {
            if let Role::Fence(fence) = &object.role {
                fence.abandon();
            }
        }
    }

    /// Makes the next lookup of each object ask again whether it is usable.
    pub(crate) fn clear_cache(&self) {
        self.cache.forget_all();
    }

    /// See [`ObjectTable::set_reply_wanted`].
    #[inline]
    pub(crate) fn set_reply_wanted(&mut self, is_reply_wanted: bool) {
        self.table.set_reply_wanted(is_reply_wanted);
    }

    /// See [`ObjectTable::was_refused`].
    pub(crate) fn was_refused(&self, id: ObjectId) -> bool {
        self.table.was_refused(id)
    }

    /// See [`ObjectTable::note_failure`].
    pub(crate) fn note_failure(&mut self, id: ObjectId) {
        self.table.note_failure(id);
    }

    /// See [`ObjectTable::may_yet_appear`].
    pub(crate) fn may_yet_appear(&self, id: ObjectId) -> bool {
        self.table.may_yet_appear(id)
    }
}
