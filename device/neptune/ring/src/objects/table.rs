//! The table from ids to an API's objects, with the protocol's rules for which id an object gets
//! and how long it keeps it.

use std::collections::{HashMap, HashSet};

use despina_renderer::{Charge, Exhausted, guest_warn};
use despina_wire::neptune::transport::WireVersion;
use despina_wire::neptune::{Interface, ObjectId, Reference};

use super::identities::{Identity, IdentityIndex, IndexKey};
use crate::options::Options;

const MAX_OBJECTS: usize = 1 << 20;
const MAX_REMEMBERED_FAILURES: usize = 1 << 16;

/// A reference to one interface of a COM object, as an API keeps it.
pub trait ComObject {
    /// The interface that is referred to.
    fn interface(&self) -> Interface;

    /// What tells this object from all others.
    fn identity(&self) -> Identity;

    /// Refers to the same object through `higher_tier`'s interface from now on.
    fn upgrade(&mut self, higher_tier: Self);
}

/// How the id of a returned object is chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    /// It is the one that the guest offered.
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

/// The outcome of [`ObjectTable::insert`].
#[derive(Default)]
pub struct Insertion {
    /// What the guest is told. It is null if the object was not kept.
    pub reference: Reference,
    /// Whether the id existed, and [`ComObject::upgrade`] has changed its object.
    pub was_upgraded: bool,
}

/// An object with what the table keeps for it. Dropping it releases the object.
pub struct Entry<O> {
    object: O,
    /// How many releases the guest owes. Only in wire version 2 can it be more than one.
    registrations: u32,
    /// Only wire version 2 needs the index.
    index_key: Option<IndexKey>,
    _charge: Charge,
}

/// One context's objects of one API.
pub struct ObjectTable<O> {
    entries: HashMap<ObjectId, Entry<O>>,
    /// The ids whose creation failed. No command need wait for these.
    failed: HashSet<ObjectId>,
    reuse: Reuse,
    identities: IdentityIndex,
    is_reply_wanted: bool,
    /// The last id for which there was no room, unless it has been offered again since.
    last_refused: Option<ObjectId>,
}

impl<O: ComObject> ObjectTable<O> {
    /// Makes an empty table.
    pub fn new(options: &Options) -> Self {
        let reuse = if options.wire_version == WireVersion::V1 {
            Reuse::Never
        } else if options.keeps_ids_across_tiers {
            Reuse::AcrossTiers
        } else {
            Reuse::WithinTier
        };
        Self {
            entries: HashMap::new(),
            failed: HashSet::new(),
            reuse,
            identities: IdentityIndex::default(),
            is_reply_wanted: false,
            last_refused: None,
        }
    }

    /// The object that has an id.
    pub fn get(&self, id: ObjectId) -> Option<&O> {
        self.entries.get(&id).map(|entry| &entry.object)
    }

    /// All the objects, once for each of their ids.
    pub fn objects(&self) -> impl ExactSizeIterator<Item = &O> {
        self.entries.values().map(|entry| &entry.object)
    }

    /// Says whether the running command has a reply. Without one, a guest can only know the ids
    /// that it offered.
    #[inline]
    pub fn set_reply_wanted(&mut self, is_reply_wanted: bool) {
        self.is_reply_wanted = is_reply_wanted;
    }

    /// Keeps an object under the id that the guest offered, or under one that it already has.
    /// `charge` is called for the memory of a new entry.
    ///
    /// An id that is offered while it is in use keeps the object that it has.
    pub fn insert(
        &mut self,
        offered: ObjectId,
        object: O,
        naming: Naming,
        charge: impl FnOnce(&O) -> Result<Charge, Exhausted>,
    ) -> Insertion {
        if self.was_refused(offered) {
            self.last_refused = None;
        }
        if offered == ObjectId::NULL {
            return Insertion::default();
        }

        let identity = (self.reuse != Reuse::Never).then(|| object.identity());
        let mut primary_id = offered;
        if let Some(identity) = identity {
            primary_id = self.identities.ids_of(identity).next().unwrap_or(offered);
            if let Some(id) = self.reusable_id(identity, object.interface(), naming) {
                return self.register_again(id, primary_id, object);
            }
        }

        let Some(charge) = self.admit(offered, || charge(&object)) else {
            self.note_failure(offered);
            return Insertion::default();
        };
        let reference = reference(offered, primary_id, object.interface());
        let entry = Entry {
            object,
            registrations: 1,
            index_key: identity.map(|identity| self.identities.add(identity, offered)),
            _charge: charge,
        };
        self.entries.insert(offered, entry);
        self.failed.remove(&offered);
        Insertion {
            reference,
            was_upgraded: false,
        }
    }

    /// Finds an id of the object that can stand for the interface `wanted`.
    ///
    /// A guest has one wrapper for each id, with the methods of every tier of that id's interface
    /// and of no other.
    fn reusable_id(
        &self,
        identity: Identity,
        wanted: Interface,
        naming: Naming,
    ) -> Option<ObjectId> {
        if !self.is_reply_wanted {
            return None;
        }
        let spans_tiers = self.reuse == Reuse::AcrossTiers;
        let serves = |id: &ObjectId| {
            let interface = self.entries[id].object.interface();
            interface.is_a(wanted) || (spans_tiers && interface.is_tier_of(wanted))
        };
        match naming {
            Naming::AsOffered => None,
            Naming::Queried(id) if spans_tiers && serves(&id) => Some(id),
            Naming::Queried(_) | Naming::Reported => self.identities.ids_of(identity).find(serves),
        }
    }

    /// Counts another reference of the guest's to `id`. If `returned` is a higher tier of the id's
    /// interface, the id stands for that from now on.
    fn register_again(&mut self, id: ObjectId, primary_id: ObjectId, returned: O) -> Insertion {
        let entry = self
            .entries
            .get_mut(&id)
            .expect("only ids in the table are reused");
        entry.registrations = entry.registrations.saturating_add(1);

        let was_upgraded = !entry.object.interface().is_a(returned.interface());
        if was_upgraded {
            entry.object.upgrade(returned);
        }
        Insertion {
            reference: reference(id, primary_id, entry.object.interface()),
            was_upgraded,
        }
    }

    /// Returns the charge for a new entry, if its id is free and there is room for it.
    fn admit(
        &mut self,
        id: ObjectId,
        charge: impl FnOnce() -> Result<Charge, Exhausted>,
    ) -> Option<Charge> {
        if self.entries.contains_key(&id) {
            return None;
        }
        let charged = if self.entries.len() >= MAX_OBJECTS {
            Err(Exhausted("the context has too many objects"))
        } else {
            charge()
        };
        match charged {
            Ok(charge) => Some(charge),
            Err(exhausted) => {
                guest_warn!("object {id} is not kept: {exhausted}");
                self.last_refused = Some(id);
                None
            }
        }
    }

    /// Whether the object that was just offered this id was dropped for lack of room.
    pub fn was_refused(&self, id: ObjectId) -> bool {
        self.last_refused == Some(id)
    }

    /// Notes that the call that was offered this id returned no object.
    pub fn note_failure(&mut self, id: ObjectId) {
        if self.failed.len() == MAX_REMEMBERED_FAILURES {
            self.failed.clear();
        }
        self.failed.insert(id);
    }

    /// Whether a command on another ring could still create an object with this id.
    pub fn may_yet_appear(&self, id: ObjectId) -> bool {
        id != ObjectId::NULL && !self.failed.contains(&id)
    }

    /// Undoes one registration. If that was the id's last, removes its entry and returns that.
    pub fn release(&mut self, id: ObjectId) -> Option<Entry<O>> {
        self.failed.remove(&id);
        let entry = self.entries.get_mut(&id)?;
        entry.registrations -= 1;
        if entry.registrations > 0 {
            return None;
        }

        if let Some(key) = entry.index_key {
            self.identities.remove(key);
        }
        self.entries.remove(&id)
    }
}

fn reference(id: ObjectId, primary_id: ObjectId, interface: Interface) -> Reference {
    Reference {
        id,
        primary_id,
        interface_number: interface.number(),
        padding: 0,
    }
}
