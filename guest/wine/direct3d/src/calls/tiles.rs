//! `UpdateTiles`, whose data has no encoding in a call.

use despina_wire::neptune::calls::device::CreateBuffer;
use despina_wire::neptune::calls::device_context2::CopyTiles;
use despina_wire::neptune::types::{BufferDesc, TileRegionSize, TiledResourceCoordinate};
use despina_wire::neptune::{Id, Interface};

use super::bindings::note_written;
use super::updates::{InitialData, update};
use crate::arguments::{id_of, read};
use crate::com::{Object, Origin, Pointer};
use crate::host::host;
use crate::state::context::{deferred_state, lock_context};

const TILE_SIZE: u32 = 64 << 10;
/// `D3D11_TILE_COPY_LINEAR_BUFFER_TO_SWIZZLED_TILED_RESOURCE`.
const COPY_TO_TILES: u32 = 2;

/// Puts the data in a buffer of its own, and copies the tiles from there.
pub(crate) unsafe extern "system" fn device_context2_update_tiles(
    this: Pointer,
    resource: Option<Pointer>,
    start: *const TiledResourceCoordinate,
    region: *const TileRegionSize,
    bytes: *const u8,
    flags: u32,
) {
    // SAFETY: Direct3D's contract, by which the data fills the region's tiles.
    unsafe {
        let context = this.object();
        let Some((region, device)) = read(region).zip(context.device()) else {
            return;
        };
        let Some(byte_width) = region.num_tiles.checked_mul(TILE_SIZE) else {
            return;
        };

        let id = host().new_id();
        let create = CreateBuffer {
            desc: Some(BufferDesc {
                byte_width,
                ..BufferDesc::default()
            }),
            buffer: Id::new(id),
            ..Default::default()
        };
        if bytes.is_null() || device.ask(&create).is_failure() {
            return;
        }
        let buffer = Object::created(id, Interface::Buffer, Origin::of(&device));
        let data = InitialData {
            bytes,
            row_pitch: 0,
            depth_pitch: 0,
        };

        let _guard = lock_context(context);
        note_written(resource);
        update(
            deferred_state(context).map(|_| context.id),
            &buffer,
            0,
            None,
            &data,
        );
        context.send(&CopyTiles {
            tiled_resource: id_of(resource),
            tile_region_start_coordinate: read(start),
            tile_region_size: Some(region),
            buffer: Id::new(id),
            buffer_start_offset_in_bytes: 0,
            flags: flags | COPY_TO_TILES,
        });
    }
}
