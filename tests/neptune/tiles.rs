//! Tiled resources. Where the GPU has none, they must be refused.

use despina_driver::neptune::{Device, texture_desc};
use despina_test_support::{Canvas, TestGuest, bgra, to_words};
use despina_wire::neptune::calls::{device, device_context2 as context};
use despina_wire::neptune::interfaces::{Buffer, Resource};
use despina_wire::neptune::types::{
    BindFlags, BufferDesc, Feature, Format, MiscFlags, Texture2dDesc, TileRegionSize,
    TiledResourceCoordinate, Usage,
};
use despina_wire::neptune::{HResult, Id};

use crate::is_resource;
use crate::shorthands::Shorthands;

const TILE_SIZE: u32 = 64 << 10;
/// The side of a tile, in pixels of four bytes.
const TILE_SIDE: u32 = 128;
const COPY_TO_TILES: u32 = 2;

fn has_tiles(device: &mut Device) -> bool {
    let call = device::CheckFeatureSupport {
        feature: Feature::D3D11_OPTIONS1,
        feature_support_data_size: 16,
        ..Default::default()
    };
    let reply = device.ring.ask(device.id, &call).unwrap();
    to_words(&reply.feature_support_data.0)[0] != 0
}

fn tiles(num_tiles: u32) -> TileRegionSize {
    TileRegionSize {
        num_tiles,
        ..Default::default()
    }
}

/// Maps tile `x` of the first row to a tile of the pool.
fn map(
    device: &mut Device,
    resource: Id<Resource>,
    x: u32,
    pool: Id<Buffer>,
    offset: u32,
) -> HResult {
    let start = TiledResourceCoordinate {
        x,
        ..Default::default()
    };
    let call = context::UpdateTileMappings {
        tiled_resource: resource,
        num_tiled_resource_regions: 1,
        tiled_resource_region_start_coordinates: &[start],
        tiled_resource_region_sizes: [tiles(1)].into(),
        tile_pool: pool,
        num_ranges: 1,
        range_flags: &[0],
        tile_pool_start_offsets: &[offset],
        range_tile_counts: &[1],
        flags: 0,
    };
    device.ring.ask(device.context, &call).unwrap()
}

#[test]
fn two_tiles_show_the_one_page_that_both_are_mapped_to() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let desc = texture_desc(
        2 * TILE_SIDE,
        TILE_SIDE,
        Format::B8G8R8A8_UNORM,
        BindFlags::SHADER_RESOURCE,
    );
    let desc = Texture2dDesc {
        misc_flags: MiscFlags::TILED,
        ..desc
    };
    let texture = device.texture(&desc).unwrap();
    let pool = device.create_buffer(BufferDesc {
        byte_width: 2 * TILE_SIZE,
        misc_flags: MiscFlags::TILE_POOL,
        ..Default::default()
    });
    let tiled_resource = texture.upcast();

    if !has_tiles(device) {
        assert!(!is_resource(&mut device.ring, texture) && !is_resource(&mut device.ring, pool));
        assert!(map(device, tiled_resource, 0, pool, 0).is_failure());
        return canvas.assert_healthy();
    }

    let ordinary = device.vertex_buffer();
    assert!(map(device, ordinary.upcast(), 0, pool, 0).is_failure());
    assert!(map(device, tiled_resource, 0, ordinary, 0).is_failure());
    for x in [0, 1] {
        assert_eq!(map(device, tiled_resource, x, pool, 1), HResult::OK);
    }
    // The texture keeps its pool.
    device.release(pool).unwrap();

    let pixels = bgra(0x12_3456, TILE_SIDE * TILE_SIDE);
    let buffer = device
        .buffer(BindFlags::empty(), Usage::DEFAULT, &pixels)
        .unwrap();
    let copy_to_second_tile = context::CopyTiles {
        tiled_resource,
        tile_region_start_coordinate: Some(TiledResourceCoordinate {
            x: 1,
            ..Default::default()
        }),
        tile_region_size: Some(tiles(1)),
        buffer,
        buffer_start_offset_in_bytes: 0,
        flags: COPY_TO_TILES,
    };
    device.run(&copy_to_second_tile).unwrap();
    device
        .run(&context::TiledResourceBarrier::default())
        .unwrap();

    // The canvas is within the first tile.
    canvas.sample(texture);
    canvas.draw();
    assert_eq!(canvas.colour(), 0x12_3456);
}
