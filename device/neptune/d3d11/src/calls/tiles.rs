//! The calls on tiled resources and tile pools.
//!
//! DXVK checks where each tile lies. It does not check that a resource has tiles at all, nor how
//! many tiles a call may visit.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::sync::Arc;

use despina_com::Ref;
use despina_ring::{CallError, require};
use despina_wire::neptune::calls::device_context2::{
    CopyTileMappings, CopyTiles, ResizeTilePool, TiledResourceBarrier, UpdateTileMappings,
};
use despina_wire::neptune::interfaces::{Buffer, DeviceContext2, Resource};
use despina_wire::neptune::types::TileRegionSize;
use despina_wire::neptune::{Bool, Done, HResult, Id, ObjectId};

use super::arguments::{array_or_null, counted, object_or_null, present};
use super::handler::{Forward, Handle};
use crate::dxvk::resource_desc::{ResourceDesc, TILE_SIZE};
use crate::dxvk::tiles::{TilePool, keep_pools, pools_of, tile_count};
use crate::executor::Executor;
use crate::objects::Role;
use crate::recording_memory;

/// The most tiles that one call may visit, which is twice as many as any resource has.
const MAX_TILES_IN_CALL: u64 = 1 << 21;
/// What a deferred context keeps for each tile of a call.
const RECORD_SIZE_PER_TILE: u64 = 16;
/// So many tiles count as one command, towards the end of a frame.
const TILES_PER_COMMAND: u64 = 16;
/// A copy's offset in its buffer must be a multiple of this, in every format.
const COPY_ALIGNMENT: u64 = 4;

fn tiled_resource(
    executor: &Executor,
    context: ObjectId,
    id: Id<Resource>,
) -> Result<Ref<'_, Resource>, CallError> {
    let resource = executor
        .objects
        .target::<DeviceContext2>(context)?
        .argument(id)?;
    require(
        ResourceDesc::of(resource).is_tiled(),
        "the resource is tiled",
    )?;
    Ok(resource)
}

/// Looks up a tile pool, which no other kind of lookup gives as an argument.
fn tile_pool(
    executor: &Executor,
    context: ObjectId,
    id: Id<Buffer>,
) -> Result<(Ref<'_, Buffer>, Arc<TilePool>), CallError> {
    let objects = &executor.objects;
    let id = id.erase();
    let Role::TilePool(pool) = &objects.get(id)?.role else {
        return Err(CallError::Unmet("the buffer is a tile pool"));
    };
    if !Arc::ptr_eq(&objects.device_of(id)?, &objects.device_of(context)?) {
        return Err(CallError::ForeignObject(id));
    }
    Ok((*objects.target::<Buffer>(id)?, pool.clone()))
}

/// The number of tiles in a region, which must have some.
fn tiles_in(region: &TileRegionSize) -> Result<u64, CallError> {
    let count = u64::from(region.num_tiles);
    let in_box = u64::from(region.width) * u64::from(region.height) * u64::from(region.depth);
    let is_sound = count > 0 && (region.use_box == Bool::FALSE || count == in_box);
    require(is_sound, "each region has tiles, and as many as its box")?;
    Ok(count)
}

/// Counts the cost of a call that visits so many tiles.
fn admit(executor: &mut Executor, context: ObjectId, tiles: u64) -> Result<(), CallError> {
    if tiles > MAX_TILES_IN_CALL {
        return Err(CallError::Limit("tiles in one call"));
    }
    recording_memory::charge(executor, context, tiles * RECORD_SIZE_PER_TILE)?;
    executor.command_count += tiles / TILES_PER_COMMAND;
    Ok(())
}

impl<'a> Handle<'a> for UpdateTileMappings<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let regions = self.num_tiled_resource_regions;
        let ranges = self.num_ranges;
        let starts = &self.tiled_resource_region_start_coordinates;
        let starts = counted(starts, regions, true, "region_start_coordinates")?;
        let sizes = counted(
            &self.tiled_resource_region_sizes,
            regions,
            true,
            "region_sizes",
        )?;
        let flags = counted(self.range_flags, ranges, true, "range_flags")?;
        let offsets = counted(self.tile_pool_start_offsets, ranges, true, "pool_offsets")?;
        let counts = counted(self.range_tile_counts, ranges, true, "range_tile_counts")?;

        // With no sizes a region is one tile, and with no starts either it is the whole resource.
        let resource = tiled_resource(executor, target, self.tiled_resource)?;
        let device = executor.objects.device_of(target)?;
        let tiles = match (sizes, starts) {
            ([], []) => u64::from(regions) * u64::from(tile_count(&device, resource).max(1)),
            ([], _) => regions.into(),
            _ => sizes.iter().map(tiles_in).sum::<Result<_, _>>()?,
        };
        admit(executor, target, tiles)?;

        let resource = tiled_resource(executor, target, self.tiled_resource)?;
        let mut buffer = None;
        if !self.tile_pool.is_null() {
            let (pool_buffer, pool) = tile_pool(executor, target, self.tile_pool)?;
            keep_pools(resource, vec![pool]);
            buffer = Some(pool_buffer);
        }

        let context = executor.objects.target::<DeviceContext2>(target)?;
        // SAFETY: the resource is tiled and the pool is one, both of the context's device. Each
        // array is null or has its count.
        Ok(unsafe {
            context.update_tile_mappings(
                resource.as_raw(),
                regions,
                array_or_null(starts),
                array_or_null(sizes),
                object_or_null(buffer),
                ranges,
                array_or_null(flags),
                array_or_null(offsets),
                array_or_null(counts),
                self.flags,
            )
        })
    }
}

impl Handle<'_> for CopyTileMappings {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let destination = tiled_resource(executor, target, self.dest_tiled_resource)?;
        let source = tiled_resource(executor, target, self.source_tiled_resource)?;
        keep_pools(destination, pools_of(source));

        let region = present(self.tile_region_size.as_ref(), "tile_region_size")?;
        admit(executor, target, tiles_in(region)?)?;
        self.forward(executor, target)
    }
}

impl Handle<'_> for CopyTiles {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let desc = ResourceDesc::of(tiled_resource(executor, target, self.tiled_resource)?);
        require(
            desc.samples == 1 && !desc.is_depth(),
            "the resource has one sample, and no depth",
        )?;
        let offset = self.buffer_start_offset_in_bytes;
        require(
            offset <= u32::MAX.into() && offset.is_multiple_of(COPY_ALIGNMENT),
            "the offset is that of a word of the buffer",
        )?;

        let region = present(self.tile_region_size.as_ref(), "tile_region_size")?;
        admit(executor, target, tiles_in(region)?)?;
        self.forward(executor, target)
    }
}

impl Handle<'_> for ResizeTilePool {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let context = executor.objects.target::<DeviceContext2>(target)?;
        let (buffer, pool) = tile_pool(executor, target, self.tile_pool)?;
        let size = self.new_size_in_bytes;
        require(
            size.is_multiple_of(TILE_SIZE),
            "the size is a whole number of tiles",
        )?;
        // A command list could grow the pool again each time that it is run.
        require(
            executor.objects.recording(target).is_none(),
            "the context is the immediate one",
        )?;

        let mut growth = None;
        if size > pool.size() {
            let charge = executor.reserve_on_gpu(size - pool.size())?;
            let device = executor.objects.device_of(target)?;
            growth = Some(device.memory.track_resource(charge));
        }
        pool.set_size(size, growth);
        // SAFETY: the buffer is a tile pool of the context's device.
        Ok(unsafe { context.resize_tile_pool(buffer.as_raw(), size) })
    }
}

/// With no objects, the barrier orders every access, which covers whatever the guest has named.
impl Handle<'_> for TiledResourceBarrier {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        Self::default().forward(executor, target)
    }
}
