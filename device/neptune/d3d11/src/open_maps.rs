//! The `Map`s that await their `Unmap`.
//!
//! Nothing of DXVK's stays mapped in between. Only what the guest asked for is remembered.

use std::collections::BTreeMap;

use despina_wire::neptune::ObjectId;
use despina_wire::neptune::transport::MapAccess;

const MAX_OPEN_MAPS: usize = 1 << 16;

/// Names one subresource. Those of a resource sort next to each other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SubresourceId {
    pub(crate) resource: ObjectId,
    pub(crate) index: u32,
}

/// What a `Map` asked for, and how many bytes it got.
pub(crate) struct OpenMap {
    pub(crate) access: MapAccess,
    pub(crate) size: u64,
}

/// One context's open maps.
#[derive(Default)]
pub(crate) struct OpenMaps(BTreeMap<SubresourceId, OpenMap>);

impl OpenMaps {
    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= MAX_OPEN_MAPS
    }

    pub(crate) fn insert(&mut self, subresource: SubresourceId, map: OpenMap) {
        self.0.insert(subresource, map);
    }

    pub(crate) fn remove(&mut self, subresource: SubresourceId) -> Option<OpenMap> {
        self.0.remove(&subresource)
    }

    pub(crate) fn remove_all_of(&mut self, resource: ObjectId) {
        let subresource = |index| SubresourceId { resource, index };
        let all = subresource(0)..=subresource(u32::MAX);
        while let Some((&open, _)) = self.0.range(all.clone()).next() {
            self.0.remove(&open);
        }
    }
}
