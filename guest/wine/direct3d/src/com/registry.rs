//! Finds the object that stands for one of the host's, so that a program always gets the same
//! pointer for it.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};

use despina_wire::neptune::{Interface, ObjectId, Reference};

use super::Object;
use super::object::query;
use crate::host::host;
use crate::system::sync::Mutex;

/// Asked twice for the same one of these, Direct3D returns the same object.
const STATES: [Interface; 4] = [
    Interface::BlendState,
    Interface::DepthStencilState,
    Interface::RasterizerState,
    Interface::SamplerState,
];

static OBJECTS: Mutex<BTreeMap<ObjectId, Weak<Object>>> = Mutex::new(BTreeMap::new());

/// Where a new object comes from.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin<'a> {
    /// The object whose method returned it. They have the same device.
    pub(crate) maker: Option<&'a Object>,
    /// What it must keep alive.
    pub(crate) source: Option<&'a Object>,
}

impl<'a> Origin<'a> {
    pub(crate) fn of(maker: &'a Object) -> Self {
        // An adapter's parent is the factory that listed it.
        Self {
            maker: Some(maker),
            source: Some(maker).filter(|maker| maker.is_known_as(Interface::DxgiFactory)),
        }
    }
}

impl Object {
    /// Takes over an id that the host has filed a new object under.
    pub(crate) fn created(id: ObjectId, interface: Interface, origin: Origin<'_>) -> Arc<Self> {
        match origin
            .maker
            .filter(|_| STATES.iter().any(|&state| interface.is_a(state)))
        {
            Some(device) => Self::created_state(id, interface, device),
            None => Self::find_or_make(id, interface, origin).0,
        }
    }

    /// The host keeps a state until its device goes, and so do we. The first id that it had then
    /// always names it, and threads that create it together agree on that.
    fn created_state(id: ObjectId, interface: Interface, device: &Self) -> Arc<Self> {
        let first_id = query(id, interface).unwrap_or(id);
        if id != first_id {
            host().release(id);
        }
        let (state, is_new) = Self::find_or_make(first_id, interface, Origin::of(device));
        if is_new {
            device.states.lock().push(state.clone());
        }
        state
    }

    /// Takes over a reference from a reply.
    pub(crate) fn found(
        reference: &Reference,
        interface: Interface,
        origin: Origin<'_>,
    ) -> Option<Arc<Self>> {
        if reference.id == ObjectId::NULL {
            return None;
        }
        let known = OBJECTS
            .lock()
            .get(&reference.primary_id)
            .and_then(Weak::upgrade);
        let (object, is_new) = known.map_or_else(
            || Self::find_or_make(reference.id, interface, origin),
            |it| (it, false),
        );
        if !is_new {
            host().release(reference.id);
        }
        Some(object)
    }

    /// Returns whether the object is new, in which case it has taken over a registration of the id.
    fn find_or_make(id: ObjectId, interface: Interface, origin: Origin<'_>) -> (Arc<Self>, bool) {
        let mut objects = OBJECTS.lock();
        if let Some(existing) = objects.get(&id).and_then(Weak::upgrade) {
            return (existing, false);
        }
        let device = origin.maker.and_then(Self::weak_device);
        let object = Self::new(id, interface, device, origin.source.map(Self::to_arc));
        objects.insert(id, Arc::downgrade(&object));
        (object, true)
    }
}

/// Another thread may have been given the same id while this object was being dropped, and have
/// made a new one.
pub(super) fn forget(id: ObjectId, object: &Weak<Object>) {
    let mut objects = OBJECTS.lock();
    if objects.get(&id).is_some_and(|listed| listed.ptr_eq(object)) {
        objects.remove(&id);
    }
}
