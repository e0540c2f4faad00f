//! Which ids stand for one and the same object.

use std::collections::BTreeMap;

use despina_wire::neptune::ObjectId;

/// The address of an object's `IUnknown`, which by COM's rules is the same for all of its
/// interfaces.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity(pub usize);

/// Where an id is in the index: under its object, and after that object's older ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct IndexKey {
    identity: Identity,
    sequence: u64,
}

/// The ids of each object.
///
/// This is one ordered map and not a list for each object, because one object can have very many
/// ids: each creation of an equal state returns the same one.
#[derive(Default)]
pub(super) struct IdentityIndex {
    ids: BTreeMap<IndexKey, ObjectId>,
    last_sequence: u64,
}

impl IdentityIndex {
    pub(super) fn add(&mut self, identity: Identity, id: ObjectId) -> IndexKey {
        self.last_sequence += 1;
        let key = IndexKey {
            identity,
            sequence: self.last_sequence,
        };
        self.ids.insert(key, id);
        key
    }

    pub(super) fn remove(&mut self, key: IndexKey) {
        self.ids.remove(&key);
    }

    /// An object's ids, oldest first.
    pub(super) fn ids_of(&self, identity: Identity) -> impl Iterator<Item = ObjectId> {
        let key = |sequence| IndexKey { identity, sequence };
        self.ids.range(key(0)..=key(u64::MAX)).map(|(_, id)| *id)
    }
}
