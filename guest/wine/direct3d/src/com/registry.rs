//! Finds the object that stands for one of the host's, so that a program always gets the same
//! pointer for it.

use alloc::sync::{Arc, Weak};

use despina_wire::neptune::{Interface, ObjectId, Reference};

use super::object::{LIVE_OBJECTS, Object, query};
use crate::host::host;

/// Asked twice for the same one of these, Direct3D returns the same object.
const STATES: [Interface; 4] = [
    Interface::BlendState,
    Interface::DepthStencilState,
    Interface::RasterizerState,
    Interface::SamplerState,
];

/// Where a new object comes from.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin<'a> {
    /// The object whose method returned it. They have the same device.
    pub(crate) creator: Option<&'a Object>,
    /// What the new object must keep alive.
    pub(crate) source: Option<&'a Object>,
}

impl<'a> Origin<'a> {
    pub(crate) fn of(creator: &'a Object) -> Self {
        // An adapter's parent is the factory that listed it.
        let is_factory = creator.is_known_as(Interface::DxgiFactory);
        Self {
            creator: Some(creator),
            source: is_factory.then_some(creator),
        }
    }
}

/// The object that stands for an id.
struct Lookup {
    object: Arc<Object>,
    /// Whether the object has just been made, and so has taken over a registration of the id.
    is_new: bool,
}

impl Object {
    /// Takes over an id that the host has filed a new object under.
    pub(crate) fn created(id: ObjectId, interface: Interface, origin: Origin<'_>) -> Arc<Self> {
        let is_state = STATES.iter().any(|&state| interface.is_a(state));
        match origin.creator {
            Some(device) if is_state => Self::created_state(id, interface, device),
            _ => Self::find_or_make(id, interface, origin).object,
        }
    }

    /// The host keeps a state until its device goes, and so do we. The first id that it had then
    /// always names it, and threads that create it together agree on that.
    fn created_state(id: ObjectId, interface: Interface, device: &Self) -> Arc<Self> {
        let first_id = query(id, interface).unwrap_or(id);
        if id != first_id {
            host().release(id);
        }
        let state = Self::find_or_make(first_id, interface, Origin::of(device));
        if state.is_new {
            device.states.lock().push(state.object.clone());
        }
        state.object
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
        let known = LIVE_OBJECTS
            .lock()
            .get(&reference.primary_id)
            .and_then(Weak::upgrade);
        let Lookup { object, is_new } = match known {
            Some(object) => Lookup {
                object,
                is_new: false,
            },
            None => Self::find_or_make(reference.id, interface, origin),
        };
        if !is_new {
            host().release(reference.id);
        }
        Some(object)
    }

    fn find_or_make(id: ObjectId, interface: Interface, origin: Origin<'_>) -> Lookup {
        let mut objects = LIVE_OBJECTS.lock();
        if let Some(existing) = objects.get(&id).and_then(Weak::upgrade) {
            return Lookup {
                object: existing,
                is_new: false,
            };
        }
        let device = origin.creator.and_then(Self::weak_device);
        let object = Self::new(id, interface, device, origin.source.map(Self::to_arc));
        objects.insert(id, Arc::downgrade(&object));
        Lookup {
            object,
            is_new: true,
        }
    }
}
