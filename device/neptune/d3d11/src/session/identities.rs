//! Which ids stand for one and the same object. Wire version 2 answers with those in preference to
//! a new one.

use std::collections::BTreeMap;

use despina_wire::neptune::ObjectId;

/// The address of an object's `IUnknown`, which by COM's rules is the same for all of its
/// interfaces.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Identity(pub(super) usize);

/// Where an id is listed: under its object, and after the older ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Listing(Identity, u64);

/// One object can have very many ids, as each creation of an equal state returns the same one.
#[derive(Default)]
pub(super) struct Identities {
    ids: BTreeMap<Listing, ObjectId>,
    added: u64,
}

impl Identities {
    pub(super) fn add(&mut self, identity: Identity, id: ObjectId) -> Listing {
        self.added += 1;
        let listing = Listing(identity, self.added);
        self.ids.insert(listing, id);
        listing
    }

    pub(super) fn remove(&mut self, listing: Listing) {
        self.ids.remove(&listing);
    }

    /// Oldest first.
    pub(super) fn ids_of(&self, identity: Identity) -> impl Iterator<Item = ObjectId> {
        self.ids
            .range(Listing(identity, 0)..=Listing(identity, u64::MAX))
            .map(|(_, id)| *id)
    }
}
