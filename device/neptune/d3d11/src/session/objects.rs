//! The guest's ids, and the COM objects that they stand for.

#![expect(unsafe_code, reason = "keeps pointers apart from their interfaces")]

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use despina_renderer::guest_warn;
use despina_wire::neptune::interfaces::Unknown;
use despina_wire::neptune::transport::WireVersion;
use despina_wire::neptune::{HResult, Interface, InterfaceType, ObjectId, Reference};

use super::identities::{Identities, Identity, Listing};
use super::lookup::Cache;
use super::memory::or_after_reclaiming;
use super::{Fence, Recording};
use crate::Options;
use crate::budget::{Budget, Charge};
use crate::dxvk::Device;
use crate::dxvk::com::Com;
use crate::fault::Fault;

const MAX_OBJECTS: usize = 1 << 20;
const MAX_REMEMBERED_FAILURES: usize = 1 << 16;
/// The memory that an id is charged for, beside any that is in a resource.
const OBJECT_SIZE: u64 = 1 << 10;
/// For an object that has room for every binding.
const CONTEXT_SIZE: u64 = 32 << 10;

/// What we keep for an object beyond what DXVK does. All of an object's ids share it.
#[derive(Clone, Default)]
pub(crate) enum Role {
    #[default]
    Plain,
    Fence(Arc<Fence>),
    /// A deferred context or a command list.
    Recording(Arc<Recording>),
}

/// In the order in which the parts are released.
pub(crate) struct Object {
    com: Com<Unknown>,
    interface: Interface,
    /// Other interfaces that the guest has used this id as.
    aliases: RefCell<Vec<(Interface, Com<Unknown>)>>,
    pub(crate) role: Role,
    /// `None` for a DXGI factory and what comes from it.
    pub(crate) device: Option<Arc<Device>>,
    /// How many releases the guest owes. More than one only in wire version 2.
    registrations: u32,
    /// In wire version 2, once it is filed.
    listing: Option<Listing>,
    size: u64,
    /// For that size, once it is filed.
    charge: Option<Charge>,
}

impl Object {
    /// # Safety
    /// The pointer in `com` is that of `interface`.
    pub(crate) unsafe fn erased(
        com: Com<Unknown>,
        interface: Interface,
        role: Role,
        device: Option<Arc<Device>>,
    ) -> Self {
        let has_bindings =
            interface.is_a(Interface::DeviceContext) || interface == Interface::DeviceContextState;
        let size = if has_bindings {
            CONTEXT_SIZE
        } else {
            OBJECT_SIZE
        };
        Self {
            com,
            interface,
            aliases: RefCell::default(),
            role,
            device,
            registrations: 1,
            listing: None,
            size,
            charge: None,
        }
    }

    pub(crate) fn new<I: InterfaceType>(com: Com<I>, device: Option<Arc<Device>>) -> Self {
        // SAFETY: the reference's type says so.
        unsafe { Self::erased(com.erase(), I::INTERFACE, Role::Plain, device) }
    }

    /// The same object as another of its interfaces.
    pub(crate) fn query(&self, interface: Interface) -> Result<Self, Fault> {
        let com = self.com.get().query_by_iid(&interface.iid())?;
        // SAFETY: that is the interface that was asked for.
        let alias = unsafe { Self::erased(com, interface, self.role.clone(), self.device.clone()) };
        Ok(Self {
            size: self.size,
            ..alias
        })
    }

    fn identity(&self) -> Identity {
        let unknown = self.com.get().query::<Unknown>();
        Identity(unknown.as_ref().unwrap_or(&self.com).get().as_raw().addr())
    }

    pub(super) fn pointer(&self, wanted: Interface) -> Option<(Interface, NonNull<c_void>)> {
        if self.interface.is_a(wanted) {
            return Some((self.interface, self.com.get().as_non_null()));
        }
        // Guests use an id as any interface of its object, but only the object knows which it has,
        // and where.
        let mut aliases = self.aliases.borrow_mut();
        if !aliases.iter().any(|(interface, _)| interface.is_a(wanted)) {
            aliases.push((wanted, self.com.get().query_by_iid(&wanted.iid()).ok()?));
        }
        let (interface, com) = aliases
            .iter()
            .find(|(interface, _)| interface.is_a(wanted))?;
        Some((*interface, com.get().as_non_null()))
    }
}

/// Under which id a returned object is filed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    AsOffered,
    /// The reply says, so in wire version 2 it can be one that the object already has.
    Reported,
    /// The same, for `QueryInterface` of this id, which is preferred to the object's others.
    Queried(ObjectId),
}

/// When a reply names an id that the object already has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reuse {
    Never,
    /// If that id's interface is the one returned, or inherits from it.
    WithinTier,
    /// Also if it is a lower tier of that one.
    AcrossTiers,
}

pub(crate) struct Objects {
    table: HashMap<ObjectId, Object>,
    pub(super) cache: Cache,
    /// Ids whose creation failed. Nobody need wait for these.
    failed: HashSet<ObjectId>,
    reuse: Reuse,
    identities: Identities,
    /// By the command that is running. Without a reply, a guest can only know the ids that it
    /// offered.
    pub(super) is_reply_wanted: bool,
    budget: Arc<Budget>,
    /// The last id for which there was no room, unless it has been offered again since.
    pub(crate) refused: Option<ObjectId>,
    /// Until then, no call need be checked for being on a deferred context.
    pub(super) has_had_recordings: bool,
    are_devices_removed: bool,
}

impl Objects {
    pub(super) fn new(options: &Options, budget: Arc<Budget>) -> Self {
        let reuse = match options.wire_version {
            WireVersion::V1 => Reuse::Never,
            _ if options.keeps_ids_across_tiers => Reuse::AcrossTiers,
            _ => Reuse::WithinTier,
        };
        Self {
            table: HashMap::new(),
            cache: Cache::for_objects(0),
            failed: HashSet::new(),
            reuse,
            identities: Identities::default(),
            is_reply_wanted: false,
            budget,
            refused: None,
            has_had_recordings: false,
            are_devices_removed: false,
        }
    }

    pub(crate) fn get(&self, id: ObjectId) -> Result<&Object, Fault> {
        self.table.get(&id).ok_or(Fault::UnknownObject(id))
    }

    /// The object, if calls on it may reach DXVK.
    pub(super) fn usable(&self, id: ObjectId) -> Result<&Object, Fault> {
        let object = self.get(id)?;
        match &object.role {
            _ if self.are_devices_removed && object.device.is_some() => {
                Err(HResult::DEVICE_REMOVED.into())
            }
            Role::Recording(recording) => recording.check_room().map(|()| object),
            _ => Ok(object),
        }
    }

    pub(crate) fn are_devices_removed(&self) -> bool {
        self.are_devices_removed
    }

    /// From now on a device and its objects can only be released.
    pub(super) fn remove_devices(&mut self) {
        self.are_devices_removed = true;
        self.cache.forget_all();
        for object in self.table.values() {
            if let Role::Fence(fence) = &object.role {
                fence.abandon();
            }
        }
    }

    pub(crate) fn recording(&self, id: ObjectId) -> Option<&Arc<Recording>> {
        match &self.has_had_recordings.then(|| self.table.get(&id))??.role {
            Role::Recording(recording) => Some(recording),
            _ => None,
        }
    }

    pub(crate) fn device_of(&self, id: ObjectId) -> Result<Arc<Device>, Fault> {
        self.usable(id)?
            .device
            .clone()
            .ok_or(Fault::WrongInterface(id, Interface::DeviceChild))
    }

    /// Keeps an object under an id. One that is offered while it is in use keeps the object that it
    /// has.
    pub(crate) fn file(
        &mut self,
        offered: ObjectId,
        mut object: Object,
        naming: Naming,
    ) -> Reference {
        self.refused.take_if(|refused| *refused == offered);
        if offered == ObjectId::NULL {
            return Reference::default();
        }
        let identity = (self.reuse != Reuse::Never).then(|| object.identity());
        let primary_id = identity
            .and_then(|identity| self.identities.ids_of(identity).next())
            .unwrap_or(offered);
        let reusable =
            identity.and_then(|identity| self.reusable_id(identity, object.interface, naming));
        let (id, interface) = if let Some(id) = reusable {
            (id, self.register_again(id, object))
        } else if !self.table.contains_key(&offered) && self.admit(offered, &mut object) {
            object.listing = identity.map(|identity| self.identities.add(identity, offered));
            let interface = object.interface;
            self.table.insert(offered, object);
            self.cache.make_room_for(self.table.len());
            self.failed.remove(&offered);
            (offered, interface)
        } else {
            self.note_failure(offered);
            return Reference::default();
        };
        Reference {
            id,
            primary_id,
            interface_number: interface.number(),
            padding: 0,
        }
    }

    /// A guest has one wrapper for each id, with the methods of every tier of that id's interface
    /// and of no other.
    fn reusable_id(
        &self,
        identity: Identity,
        wanted: Interface,
        naming: Naming,
    ) -> Option<ObjectId> {
        let spans_tiers = self.reuse == Reuse::AcrossTiers;
        let serves = |id: &ObjectId| {
            let interface = self.table[id].interface;
            interface.is_a(wanted) || spans_tiers && interface.is_tier_of(wanted)
        };
        match naming {
            _ if !self.is_reply_wanted => None,
            Naming::AsOffered => None,
            Naming::Queried(id) if spans_tiers && serves(&id) => Some(id),
            Naming::Queried(_) | Naming::Reported => self.identities.ids_of(identity).find(serves),
        }
    }

    /// Returns the id's interface, which becomes that of `found` if that is a higher tier.
    fn register_again(&mut self, id: ObjectId, found: Object) -> Interface {
        let existing = self
            .table
            .get_mut(&id)
            .expect("only ids in the table are reused");
        existing.registrations = existing.registrations.saturating_add(1);
        if !existing.interface.is_a(found.interface) {
            self.cache.forget(id);
            (existing.com, existing.interface) = (found.com, found.interface);
        }
        existing.interface
    }

    fn admit(&mut self, id: ObjectId, object: &mut Object) -> bool {
        let charge = match self.table.len() {
            MAX_OBJECTS.. => Err(Fault::Limit("objects")),
            _ => or_after_reclaiming(object.device.iter().cloned(), || {
                Ok(self.budget.charge(object.size)?)
            }),
        };
        object.charge = charge
            .inspect_err(|fault| guest_warn!("object {id} is not kept: {fault}"))
            .ok();
        self.refused = object.charge.is_none().then_some(id).or(self.refused);
        self.has_had_recordings |= matches!(object.role, Role::Recording(_));
        object.charge.is_some()
    }

    pub(crate) fn note_failure(&mut self, id: ObjectId) {
        if self.failed.len() == MAX_REMEMBERED_FAILURES {
            self.failed.clear();
        }
        self.failed.insert(id);
    }

    /// Whether a command on another ring could still create an object with this id.
    pub(crate) fn may_yet_appear(&self, id: ObjectId) -> bool {
        id != ObjectId::NULL && !self.failed.contains(&id)
    }

    /// Undoes one registration. Returns the object if that was its last.
    pub(super) fn release(&mut self, id: ObjectId) -> Option<Object> {
        self.failed.remove(&id);
        let registrations = &mut self.table.get_mut(&id)?.registrations;
        *registrations -= 1;
        if *registrations > 0 {
            return None;
        }
        self.cache.forget(id);
        let object = self.table.remove(&id)?;
        if let Some(listing) = object.listing {
            self.identities.remove(listing);
        }
        Some(object)
    }
}
