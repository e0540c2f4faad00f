//! Update, Map and Unmap. The guest never sees DXVK's memory: its bytes are copied through a slot
//! in a blob.
//!
//! Rows in a slot are always tightly packed. Guests size the slot before they learn its pitch, and
//! reuse that pitch without asking again, so the driver's own pitch would not do.

use std::collections::BTreeMap;

use despina_renderer::{ResourceId, SharedRange};
use despina_wire::neptune::interfaces::{DeviceContext, Resource};
use despina_wire::neptune::transport::{Map, MapAccess, MapReply, NO_COOKIE, Unmap, Update};
use despina_wire::neptune::{HResult, Id, ObjectId};

use super::Session;
use crate::dxvk::mapping::Subresource;
use crate::fault::{Fault, require};

const MAX_OPEN_MAPS: usize = 1 << 16;

/// What each `Map` that awaits its `Unmap` asked for, and how many bytes it got, by resource and
/// subresource.
#[derive(Default)]
pub(super) struct OpenMaps(BTreeMap<(ObjectId, u32), (MapAccess, usize)>);

impl OpenMaps {
    pub(super) fn forget(&mut self, resource: ObjectId) {
        self.0
            .extract_if((resource, 0)..=(resource, u32::MAX), |_, _| true)
            .for_each(drop);
    }
}

impl Session {
    fn subresource(
        &self,
        context: ObjectId,
        resource: ObjectId,
        index: u32,
    ) -> Result<Subresource<'_>, Fault> {
        require(context != ObjectId::NULL, "the resource is Direct3D 11's")?;
        let context = self.objects.target::<DeviceContext>(context)?;
        Subresource::new(
            *context,
            context.sibling(Id::<Resource>::new(resource))?,
            index,
        )
    }

    fn slot(&self, blob: ResourceId, offset: u32, size: u64) -> Result<SharedRange, Fault> {
        self.blobs
            .up_to(&self.link, blob, offset, size)
            .ok_or_else(|| {
                if self.link.has_just_lost(blob) {
                    Fault::Result(HResult::INVALID_ARG)
                } else {
                    Fault::OutsideBlob(blob)
                }
            })
    }

    fn count_recorded_map(
        &self,
        context: ObjectId,
        mapped: &Subresource<'_>,
        access: MapAccess,
    ) -> Result<(), Fault> {
        let discards = access.contains(MapAccess::DISCARD);
        if discards {
            self.count_recorded_copy(context, mapped.footprint.size())
        } else {
            Ok(())
        }
    }

    pub(super) fn update(
        &self,
        resource: ObjectId,
        context: ObjectId,
        update: &Update,
        data: &[u8],
    ) -> Result<(), Fault> {
        let subresource = if context == ObjectId::NULL {
            let resource = self.objects.target::<Resource>(resource)?;
            let device = resource
                .device()
                .ok_or(Fault::Unmet("the resource is a device's"))?;
            Subresource::new(
                ****device.immediate_context(),
                *resource,
                update.subresource,
            )?
        } else {
            self.subresource(context, resource, update.subresource)?
        };
        let admit = |bytes| self.count_recorded_copy(context, bytes);
        subresource.update(update, data, admit, &self.scratch(context, resource))
    }

    pub(super) fn map(&mut self, map: &Map) -> Result<MapReply, Fault> {
        if self.maps.0.len() >= MAX_OPEN_MAPS {
            return Err(Fault::Limit("open maps"));
        }
        let subresource = self.subresource(map.context, map.resource, map.subresource)?;
        let footprint = subresource.footprint;
        let limit = if map.byte_size == 0 {
            u64::MAX
        } else {
            map.byte_size
        };
        let slot = self.slot(map.blob, map.blob_offset, footprint.size().min(limit))?;
        // The whole slot is copied back later, so what the application leaves alone must be in it
        // too.
        let is_discarded =
            map.access.contains(MapAccess::DISCARD) && !map.access.contains(MapAccess::READ);
        let to_fill = if is_discarded { 0 } else { slot.size() };
        self.count_recorded_map(map.context, &subresource, map.access)?;
        if !map
            .access
            .intersects(MapAccess::DISCARD | MapAccess::NO_OVERWRITE)
        {
            self.objects.device_of(map.resource)?.submit_command_lists();
        }
        subresource.with_bytes(map.access, map.api_flags, to_fill, |offset, bytes| {
            slot.write(offset, bytes)
        })?;
        self.maps
            .0
            .insert((map.resource, map.subresource), (map.access, slot.size()));

        let saturate = |size: u64| u32::try_from(size).unwrap_or(u32::MAX);
        Ok(MapReply {
            result: HResult::OK,
            row_pitch: saturate(footprint.row_bytes),
            depth_pitch: saturate(footprint.row_bytes * footprint.rows),
            mapped_size: saturate(slot.size() as u64),
            cookie: NO_COOKIE,
        })
    }

    /// Runs the commonest unmap, which refills a dynamic buffer on the immediate context. Returns
    /// whether it was that.
    #[inline]
    pub(super) fn unmap_if_plain(&self, unmap: &Unmap) -> bool {
        let refill = || {
            let buffer = self.objects.recent_buffer(unmap.resource)?;
            let context = self
                .objects
                .target::<DeviceContext>(unmap.context)
                .ok()?
                .as_raw();
            let slot = self
                .slot(unmap.blob, unmap.blob_offset, unmap.byte_size)
                .ok()?;
            Some(buffer.refill(context, slot.size(), |bytes| slot.read(0, bytes)))
        };
        let discards =
            unmap.access == MapAccess::WRITE | MapAccess::DISCARD && unmap.subresource == 0;
        discards && self.capture.is_none() && refill() == Some(true)
    }

    pub(super) fn unmap(&mut self, unmap: &Unmap) -> Result<(), Fault> {
        let key = (unmap.resource, unmap.subresource);
        self.objects.target::<Resource>(unmap.resource)?;
        let (access, size) = if unmap.access.is_empty() {
            let (access, mapped) = self
                .maps
                .0
                .remove(&key)
                .ok_or(Fault::Unmet("the subresource is mapped"))?;
            (access, unmap.byte_size.min(mapped as u64))
        } else {
            (unmap.access, unmap.byte_size)
        };
        if !access.intersects(MapAccess::WRITE | MapAccess::DISCARD | MapAccess::NO_OVERWRITE) {
            return Ok(());
        }
        let subresource = self.subresource(unmap.context, unmap.resource, unmap.subresource)?;
        let slot = self.slot(
            unmap.blob,
            unmap.blob_offset,
            size.min(subresource.footprint.size()),
        )?;
        self.count_recorded_map(unmap.context, &subresource, access)?;
        subresource.with_bytes(access, 0, slot.size(), |offset, bytes| {
            slot.read(offset, bytes)
        })?;
        if let Some(capture) = &mut self.capture {
            capture.memory(&slot);
        }
        Ok(())
    }
}
