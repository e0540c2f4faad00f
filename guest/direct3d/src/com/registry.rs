//! Finds the object that stands for one of the host's, so that a program always gets the same pointer for it.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};

use despina_wire::neptune::{Interface, ObjectId, Reference};

use super::Object;
use super::object::query;
use crate::host::host;
use crate::system::sync::Mutex;

/// Asked twice for the same one of these, Direct3D returns the same object.
const STATES: [Interface; 4] =
    [Interface::BlendState, Interface::DepthStencilState, Interface::RasterizerState, Interface::SamplerState];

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
        Self { maker: Some(maker), source: Some(maker).filter(|maker| maker.is_known_as(Interface::DxgiFactory)) }
    }
}

impl Object {
    /// Takes over an id that the host has filed a new object under.
    pub(crate) fn created(id: ObjectId, interface: Interface, origin: Origin<'_>) -> Arc<Self> {
        let is_state = STATES.iter().any(|&state| interface.is_a(state));
        let primary_id = if is_state { query(id, interface).unwrap_or(id) } else { id };
        Self::adopt(id, primary_id, interface, origin)
    }

    /// Takes over a reference from a reply.
    pub(crate) fn found(reference: &Reference, interface: Interface, origin: Origin<'_>) -> Option<Arc<Self>> {
        (reference.id != ObjectId::NULL).then(|| Self::adopt(reference.id, reference.primary_id, interface, origin))
    }

    fn adopt(id: ObjectId, primary_id: ObjectId, interface: Interface, origin: Origin<'_>) -> Arc<Self> {
        let mut objects = OBJECTS.lock();
        if let Some(existing) = [primary_id, id].iter().find_map(|id| objects.get(id)?.upgrade()) {
            drop(objects);
            host().release(id);
            return existing;
        }
        let device = origin.maker.and_then(Self::weak_device);
        let object = Self::new(id, interface, device, origin.source.map(Self::to_arc));
        objects.insert(id, Arc::downgrade(&object));
        object
    }
}

/// Another thread may have been given the same id while this object was being dropped, and have made a new one.
pub(super) fn forget(id: ObjectId, object: &Weak<Object>) {
    let mut objects = OBJECTS.lock();
    if objects.get(&id).is_some_and(|listed| listed.ptr_eq(object)) {
        objects.remove(&id);
    }
}
