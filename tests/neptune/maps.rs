//! Update, and both ways to map.

use despina_driver::neptune::{Device, Mapped, texture_desc};
use despina_test_support::{Canvas, TestGuest, bgra, eventually};
use despina_wire::neptune::calls::{device, device_context as context};
use despina_wire::neptune::interfaces::Texture2D;
use despina_wire::neptune::transport::{MAP_DO_NOT_WAIT, Map, MapAccess, NO_COOKIE, Unmap, Update};
use despina_wire::neptune::types::{
    BindFlags, CpuAccess, Format, Region, Texture2dDesc, Texture3dDesc, Usage,
};
use despina_wire::neptune::{HResult, Id, ObjectId};

use crate::{read_buffer, staging_buffer};

fn pattern(size: u32) -> Vec<u8> {
    (0..size)
        .map(|index| (index * 7 + index / 251).to_le_bytes()[0])
        .collect()
}

fn map<I>(
    device: &mut Device,
    resource: Id<I>,
    subresource: u32,
    access: MapAccess,
    byte_size: u64,
) -> Mapped {
    device
        .map(Map {
            resource: resource.erase(),
            subresource,
            access,
            byte_size,
            ..Map::default()
        })
        .unwrap()
}

fn staging_texture(device: &mut Device, desc: Texture2dDesc) -> Id<Texture2D> {
    device
        .texture(&Texture2dDesc {
            usage: Usage::STAGING,
            cpu_access_flags: CpuAccess::READ | CpuAccess::WRITE,
            ..desc
        })
        .unwrap()
}

#[test]
fn initial_data_reaches_every_usage_in_both_forms_and_through_an_indirect_stream() {
    let mut device = TestGuest::default().device();
    for (usage, size) in [
        (Usage::DEFAULT, 13),
        (Usage::IMMUTABLE, 64),
        (Usage::DYNAMIC, 100),
        (Usage::DEFAULT, 3 << 20),
    ] {
        let buffer = device
            .buffer(BindFlags::VERTEX_BUFFER, usage, &pattern(size))
            .unwrap();
        assert!(
            read_buffer(&mut device, buffer, size) == pattern(size),
            "{usage:?}"
        );
    }
    let staging = staging_buffer(&mut device, 12);
    device.update(staging, None, 0, &[1; 12]).unwrap();
    let region = Region {
        left: 4,
        right: 7,
        bottom: 1,
        back: 1,
        ..Region::default()
    };
    let context = Some(device.context.upcast());
    device
        .send_update(
            staging.erase(),
            Update {
                has_region: 1,
                region,
                ..Update::default()
            },
            context,
            &[2; 3],
        )
        .unwrap();
    assert_eq!(
        device.read_staging(staging, 12).unwrap().1,
        [1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1]
    );
}

#[test]
fn an_update_with_too_little_data_or_of_no_subresource_changes_nothing() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0x01_0203);
    let device = &mut canvas.device;
    let texture = canvas.texture.id;
    let side = Canvas::SIDE;
    let white = bgra(0xff_ffff, side * side);
    let region = |right, bottom| {
        Some(Region {
            right,
            bottom,
            back: 1,
            ..Region::default()
        })
    };
    device
        .update(texture, None, side * 4, &white[..white.len() - 1])
        .unwrap();
    device.update(texture, None, u32::MAX, &white).unwrap();
    device
        .update(texture, region(1, u32::MAX), 4, &white[..4])
        .unwrap();
    device
        .send_update(
            texture.erase(),
            Update {
                subresource: 1,
                row_pitch: side * 4,
                ..Update::default()
            },
            None,
            &white,
        )
        .unwrap();
    assert_eq!(canvas.colour(), 0x01_0203);

    // The last row needs no more than its texels, whatever the pitch.
    canvas
        .device
        .update(texture, region(1, 2), 40, &white[..44])
        .unwrap();
    assert_eq!(
        canvas
            .pixels()
            .iter()
            .filter(|&&pixel| pixel == 0xff_ffff)
            .count(),
        2
    );
}

#[test]
fn maps_that_share_a_blob_stay_apart_by_resource_subresource_and_offset() {
    let mut device = TestGuest::default().device();
    let desc = Texture2dDesc {
        array_size: 2,
        ..texture_desc(4, 4, Format::R8_UINT, BindFlags::empty())
    };
    let textures = [(); 2].map(|()| staging_texture(&mut device, desc));
    let places = [(textures[0], 0), (textures[0], 1), (textures[1], 0)];
    let open = places
        .map(|(texture, subresource)| map(&mut device, texture, subresource, MapAccess::WRITE, 16));
    for (mapped, value) in open.iter().zip(1..4_u8).rev() {
        mapped.bytes.write(0, &[value; 16]);
        device.ring.post(ObjectId::NULL, &mapped.unmap).unwrap();
    }
    let read = places
        .map(|(texture, subresource)| map(&mut device, texture, subresource, MapAccess::READ, 16));
    assert_eq!(
        read.map(|mapped| mapped.bytes.to_vec()),
        [[1; 16], [2; 16], [3; 16]]
    );
    assert_eq!(
        open[0].bytes.to_vec(),
        [1; 16],
        "a read went to the start of the blob"
    );
    assert!(
        read.iter()
            .all(|mapped| mapped.reply.cookie == NO_COOKIE && mapped.reply.mapped_size == 16)
    );
}

#[test]
fn a_plain_write_keeps_the_bytes_that_the_application_leaves_alone() {
    let mut device = TestGuest::default().device();
    let buffer = staging_buffer(&mut device, 8);
    device.update(buffer, None, 0, &[5; 8]).unwrap();
    let mapped = map(&mut device, buffer, 0, MapAccess::WRITE, 8);
    mapped.bytes.write(2, &[9]);
    device.ring.post(ObjectId::NULL, &mapped.unmap).unwrap();
    assert_eq!(
        device.read_staging(buffer, 8).unwrap().1,
        [5, 5, 9, 5, 5, 5, 5, 5]
    );
}

#[test]
fn copies_count_rows_of_memory_and_never_pass_the_resources_end() {
    let mut device = TestGuest::default().device();
    // The size, and the pitch and the rows of the smallest level.
    for (format, width, height, mip_levels, pitch, rows) in [
        (Format::BC1_UNORM, 20, 12, 1, 40, 3),
        (Format::BC3_UNORM, 8, 8, 3, 16, 1),
        (Format::R16G16B16A16_FLOAT, 7, 5, 2, 24, 2),
        (Format::NV12, 6, 4, 1, 6, 6),
        (Format::D24_UNORM_S8_UINT, 3, 3, 1, 12, 3),
    ] {
        let texture = staging_texture(
            &mut device,
            Texture2dDesc {
                mip_levels,
                ..texture_desc(width, height, format, BindFlags::empty())
            },
        );
        let subresource = mip_levels - 1;
        let data = pattern(pitch * rows);
        device
            .send_update(
                texture.erase(),
                Update {
                    subresource,
                    row_pitch: pitch,
                    ..Update::default()
                },
                None,
                &data,
            )
            .unwrap();
        // Older guests give the height in texels, and any guest may lie.
        let resource = texture.erase();
        let access = MapAccess::READ;
        let mapped = device
            .map(Map {
                resource,
                subresource,
                access,
                byte_size: 4096,
                rows: 999,
                slices: 999,
                ..Map::default()
            })
            .unwrap();
        assert_eq!(
            (mapped.reply.row_pitch, mapped.reply.mapped_size),
            (pitch, pitch * rows),
            "{format:?}"
        );
        assert_eq!(
            mapped.bytes.part(0, data.len()).to_vec(),
            data,
            "{format:?}"
        );
    }
}

#[test]
fn a_box_may_reach_to_the_end_of_a_compressed_block() {
    let mut device = TestGuest::default().device();
    let texture = staging_texture(
        &mut device,
        Texture2dDesc {
            mip_levels: 3,
            ..texture_desc(8, 8, Format::BC1_UNORM, BindFlags::empty())
        },
    );
    let region = Region {
        right: 4,
        bottom: 4,
        back: 1,
        ..Region::default()
    };
    let update = Update {
        subresource: 2,
        row_pitch: 8,
        has_region: 1,
        region,
        ..Update::default()
    };
    device
        .send_update(texture.erase(), update, None, &pattern(8))
        .unwrap();
    assert_eq!(
        map(&mut device, texture, 2, MapAccess::READ, 8)
            .bytes
            .to_vec(),
        pattern(8)
    );
}

#[test]
fn a_volume_keeps_its_slices() {
    let mut device = TestGuest::default().device();
    let desc = Texture3dDesc {
        width: 3,
        height: 2,
        depth: 4,
        mip_levels: 1,
        format: Format::R8G8_UNORM,
        ..Default::default()
    };
    let descs = [
        Texture3dDesc {
            bind_flags: BindFlags::SHADER_RESOURCE,
            ..desc
        },
        Texture3dDesc {
            usage: Usage::STAGING,
            cpu_access_flags: CpuAccess::READ,
            ..desc
        },
    ];
    let [volume, staging] = descs.map(Some).map(|desc| {
        device
            .create(|texture| device::CreateTexture3D {
                desc,
                texture,
                ..Default::default()
            })
            .unwrap()
    });
    device
        .send_update(
            volume.erase(),
            Update {
                row_pitch: 6,
                depth_pitch: 12,
                ..Update::default()
            },
            None,
            &pattern(48),
        )
        .unwrap();
    device
        .run(&context::CopyResource {
            dst_resource: staging.upcast(),
            src_resource: volume.upcast(),
        })
        .unwrap();
    let (reply, bytes) = device.read_staging(staging, 48).unwrap();
    assert_eq!(
        (reply.row_pitch, reply.depth_pitch, bytes),
        (6, 12, pattern(48))
    );
}

#[test]
fn a_dynamic_texture_keeps_the_pitch_of_its_first_map_on_the_rename_path() {
    let mut canvas = Canvas::on_device(
        TestGuest::default().device(),
        [5, 3],
        Format::B8G8R8A8_UNORM,
    );
    let desc = texture_desc(5, 3, Format::B8G8R8A8_UNORM, BindFlags::SHADER_RESOURCE);
    let texture = canvas
        .device
        .texture(&Texture2dDesc {
            usage: Usage::DYNAMIC,
            cpu_access_flags: CpuAccess::WRITE,
            ..desc
        })
        .unwrap();
    canvas.sample(texture);
    let first = map(
        &mut canvas.device,
        texture,
        0,
        MapAccess::WRITE | MapAccess::DISCARD,
        256 * 3,
    );
    assert_eq!(first.reply.row_pitch, 20);
    first.bytes.write(0, &bgra(0x10_2030, 15));
    canvas
        .device
        .ring
        .post(ObjectId::NULL, &first.unmap)
        .unwrap();
    canvas.draw();
    assert_eq!(canvas.colour(), 0x10_2030);

    let pixels: Vec<u32> = (1..=15).collect();
    canvas
        .device
        .write_discarding(
            texture,
            &pixels
                .iter()
                .flat_map(|&pixel| bgra(pixel, 1))
                .collect::<Vec<_>>(),
        )
        .unwrap();
    canvas.draw();
    assert_eq!(canvas.pixels(), pixels);
}

#[test]
fn the_rename_path_adds_without_overwriting_and_drops_a_write_whose_blob_is_gone() {
    let mut device = TestGuest::default().device();
    let buffer = device
        .buffer(BindFlags::VERTEX_BUFFER, Usage::DYNAMIC, &[1; 8])
        .unwrap();
    let (slot, unmap) = device.slot(64).unwrap();
    slot.write(0, &[2; 64]);
    let unmap = Unmap {
        resource: buffer.erase(),
        access: MapAccess::WRITE | MapAccess::NO_OVERWRITE,
        ..unmap
    };
    device
        .ring
        .post(
            ObjectId::NULL,
            &Unmap {
                byte_size: 4,
                ..unmap
            },
        )
        .unwrap();
    assert_eq!(
        device.ring.request(
            ObjectId::NULL,
            &Unmap {
                blob: despina_wire::gpu::ResourceId(9999),
                ..unmap
            }
        ),
        Ok(HResult::INVALID_ARG)
    );
    assert_eq!(
        read_buffer(&mut device, buffer, 8),
        [2, 2, 2, 2, 1, 1, 1, 1]
    );
    assert_eq!(
        device.ring.request(
            ObjectId::NULL,
            &Unmap {
                byte_size: u64::MAX,
                ..unmap
            }
        ),
        Ok(HResult::OK)
    );
    assert_eq!(read_buffer(&mut device, buffer, 8), [2; 8]);
}

#[test]
fn a_map_that_the_resource_does_not_allow_fails() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let constants = canvas.constants;
    assert_eq!(
        map(device, canvas.texture.id, 0, MapAccess::READ, 64)
            .reply
            .result,
        HResult::INVALID_ARG
    );
    assert_eq!(
        map(device, constants, 0, MapAccess::READ, 16).reply.result,
        HResult::INVALID_ARG
    );
    assert_eq!(
        map(device, constants, 1, MapAccess::DISCARD, 16)
            .reply
            .result,
        HResult::INVALID_ARG
    );
    let (_, unmap) = device.slot(16).unwrap();
    assert_eq!(
        device.ring.request(
            ObjectId::NULL,
            &Unmap {
                resource: constants.erase(),
                ..unmap
            }
        ),
        Ok(HResult::INVALID_ARG)
    );
    canvas.assert_healthy();
}

#[test]
fn a_map_that_must_not_wait_says_that_the_gpu_is_still_drawing() {
    let mut canvas = Canvas::on_device(
        TestGuest::default().device(),
        [1024; 2],
        Format::B8G8R8A8_UNORM,
    );
    let staging = staging_texture(
        &mut canvas.device,
        texture_desc(1024, 1024, Format::B8G8R8A8_UNORM, BindFlags::empty()),
    );
    let probe = Map {
        resource: staging.erase(),
        access: MapAccess::READ,
        api_flags: MAP_DO_NOT_WAIT,
        byte_size: 4,
        ..Map::default()
    };
    eventually("a map finds the GPU busy", || {
        for _ in 0..20 {
            canvas.fill(0x77_8899);
        }
        canvas
            .device
            .run(&context::CopyResource {
                dst_resource: staging.upcast(),
                src_resource: canvas.texture.id.upcast(),
            })
            .unwrap();
        canvas.device.map(probe).unwrap().reply.result == HResult::WAS_STILL_DRAWING
    });
    eventually("the map succeeds", || {
        canvas.device.map(probe).unwrap().reply.result == HResult::OK
    });
}
