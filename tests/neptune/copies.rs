//! Copies keep their bytes, whatever the format, dimension and usage, and stay within bounds.

use despina_driver::neptune::{Device, texture_desc};
use despina_test_support::{Canvas, TestGuest};
use despina_wire::neptune::calls::{device, device_context as context, device_context1};
use despina_wire::neptune::transport::{Map, MapAccess};
use despina_wire::neptune::types::{BindFlags, Format, Rect, Usage};
use despina_wire::neptune::{HResult, ObjectId};
use zerocopy::IntoBytes;

use crate::shorthands::{Shorthands, multisampled, on_context};
use crate::textures::{Kind, Texture, region};
use crate::{read_buffer, staging_buffer};

const WIDE_FORMATS: [Format; 4] = [
    Format::R32G32B32_TYPELESS,
    Format::R32G32B32_FLOAT,
    Format::R32G32B32_UINT,
    Format::R32G32B32_SINT,
];
const DEPTH_FORMATS: [Format; 8] = [
    Format::D16_UNORM,
    Format::R16_TYPELESS,
    Format::D24_UNORM_S8_UINT,
    Format::R24G8_TYPELESS,
    Format::D32_FLOAT,
    Format::R32_TYPELESS,
    Format::D32_FLOAT_S8X24_UINT,
    Format::R32G8X24_TYPELESS,
];

/// A row, a plane and a volume, the first two with several layers, and all with two levels.
fn kinds_of(format: Format) -> [Kind; 3] {
    let [row, plane, volume] = [&[8][..], &[8, 8], &[8, 8, 4]].map(|sides| Kind {
        levels: 2,
        ..Kind::new(format, sides)
    });
    [
        Kind { layers: 2, ..row },
        Kind { layers: 2, ..plane },
        volume,
    ]
}

/// Sends a pattern from an update through each pair of staging and ordinary textures.
fn assert_whole_copies(device: &mut Device, kind: Kind, is_deferred: bool) {
    let chain = [kind.staging(), kind.staging(), kind, kind, kind.staging()];
    let chain = chain.map(|kind| {
        kind.create(device)
            .unwrap_or_else(|| panic!("{kind:?} cannot be created"))
    });
    on_context(device, is_deferred, |device| {
        for index in kind.subresources() {
            chain[0].write(device, index, &kind.pattern(index, 1));
        }
        for pair in chain.windows(2) {
            pair[1].copy_from(device, pair[0]);
        }
    });
    for index in kind.subresources() {
        assert_eq!(
            chain[4].read(device, index),
            kind.pattern(index, 1),
            "subresource {index} of {kind:?}"
        );
    }
    for texture in chain {
        device.release(texture.id).unwrap();
    }
}

/// What a texture of single texels holds once it has got, at the origin, the other's part from
/// `start` to the far edges.
fn with_corner_of(kind: Kind, mut to: Vec<u8>, from: &[u8], start: [u32; 3]) -> Vec<u8> {
    let [row_bytes, rows, slices] = kind.layout(0).map(|number| number as usize);
    let [x, y, z] = start.map(|number| number as usize);
    let skipped = x * kind.format.packing().unwrap().block_bytes as usize;
    for slice in z..slices {
        for row in y..rows {
            let source = &from[(slice * rows + row) * row_bytes..][skipped..row_bytes];
            to[((slice - z) * rows + row - y) * row_bytes..][..source.len()]
                .copy_from_slice(source);
        }
    }
    to
}

/// The box reaches far past the edges, where it is cut.
fn assert_box_copies(device: &mut Device, kind: Kind, is_deferred: bool) {
    let start = kind.size.map(|side| side / 4);
    for (to, from) in [
        (kind.staging(), kind),
        (kind, kind.staging()),
        (kind.staging(), kind.staging()),
    ] {
        let [to, from] = [to, from].map(|kind| kind.create(device).unwrap());
        on_context(device, is_deferred, |device| {
            to.write(device, 0, &kind.pattern(0, 1));
            from.write(device, 0, &kind.pattern(0, 2));
            to.copy_box(device, [0; 3], from, region(start, [u32::MAX; 3]));
        });
        let expected = with_corner_of(kind, kind.pattern(0, 1), &kind.pattern(0, 2), start);
        assert_eq!(
            to.read(device, 0),
            expected,
            "from {:?} to {:?}",
            from.kind,
            to.kind.usage
        );
    }
}

#[test]
fn every_format_that_the_device_offers_keeps_its_bytes() {
    let mut device = TestGuest::default().device();
    // The flags of `CheckFormatSupport` for textures of one, two and three dimensions.
    let flags = [0x10, 0x20, 0x40];
    let mut tried = 0;
    for format in (1..=Format::A4B4G4R4_UNORM.0).map(Format) {
        let support = device
            .ring
            .ask(device.id, &device::CheckFormatSupport { format })
            .unwrap()
            .format_support
            .0;
        for (kind, flag) in kinds_of(format).into_iter().zip(flags) {
            let block_width = format.packing().map_or(1, |packing| packing.block_width);
            // Direct3D has no volumes of depth, no compressed rows, and video in plain 2D textures
            // alone.
            let is_in_direct3d = match flag {
                0x10 => block_width == 1,
                0x40 => block_width != 2 && !format.is_depth(),
                _ => true,
            };
            if support & flag != 0 && is_in_direct3d && !kind.is_beyond_the_gpu(&mut device) {
                let kind = if block_width == 2 {
                    Kind {
                        levels: 1,
                        layers: 1,
                        ..kind
                    }
                } else {
                    kind
                };
                assert_whole_copies(&mut device, kind, false);
                tried += 1;
            }
        }
    }
    assert!(tried > 200, "only {tried} kinds were offered");
}

#[test]
fn texels_of_96_bits_pass_through_staging_textures() {
    let mut device = TestGuest::default().device();
    let plain = WIDE_FORMATS.map(|format| Kind::new(format, &[8, 8]));
    for kind in WIDE_FORMATS.into_iter().flat_map(kinds_of).chain(plain) {
        if kind.is_beyond_the_gpu(&mut device) {
            continue;
        }
        for is_deferred in [false, true] {
            assert_whole_copies(&mut device, kind, is_deferred);
            assert_box_copies(&mut device, kind, is_deferred);
        }
    }
}

#[test]
fn a_copy_within_a_staging_volume_of_96_bits_reads_before_it_writes() {
    let mut device = TestGuest::default().device();
    let volume = Kind::new(Format::R32G32B32_UINT, &[1, 1, 3])
        .staging()
        .create(&mut device)
        .unwrap();
    for (to, from, expected) in [
        (1, 0, [[1_u32; 3], [1; 3], [2; 3]]),
        (0, 1, [[2; 3], [3; 3], [3; 3]]),
    ] {
        volume.write(&mut device, 0, [[1_u32; 3], [2; 3], [3; 3]].as_bytes());
        volume.copy_box(
            &mut device,
            [0, 0, to],
            volume,
            region([0, 0, from], [1, 1, from + 2]),
        );
        assert_eq!(volume.read(&mut device, 0), expected.as_bytes());
    }
}

#[test]
fn rows_and_planes_of_depth_pass_through_staging_textures() {
    let mut device = TestGuest::default().device();
    for format in DEPTH_FORMATS {
        let [row, plane, _] = kinds_of(format);
        for (kind, is_deferred) in [(row, false), (row, true), (plane, false)] {
            let kind = Kind {
                bind_flags: BindFlags::DEPTH_STENCIL,
                ..kind
            };
            assert_whole_copies(&mut device, kind, is_deferred);
            assert_box_copies(&mut device, kind, is_deferred);
        }
    }
}

#[test]
fn a_map_waits_for_the_copy_in_a_short_command_list() {
    let mut device = TestGuest::default().device();
    let kind = Kind::new(Format::R8_UINT, &[4]);
    let [source, staging] = [kind, kind.staging()].map(|kind| kind.create(&mut device).unwrap());
    for value in 1..=50 {
        source.write(&mut device, 0, &[value; 4]);
        on_context(&mut device, true, |device| {
            staging.copy_from(device, source)
        });
        assert_eq!(staging.read(&mut device, 0), [value; 4]);
    }
}

fn clear_depth(device: &mut Device, texture: Texture, depth: f32) {
    let create = |view| device::CreateDepthStencilView {
        resource: texture.id,
        desc: None,
        view,
    };
    let depth_stencil_view = device.create(create).unwrap();
    device
        .run(&context::ClearDepthStencilView {
            depth_stencil_view,
            clear_flags: 1,
            depth,
            stencil: 0,
        })
        .unwrap();
}

#[test]
fn a_cleared_row_of_depths_reads_back_clamped_and_copies_to_and_from_a_row_of_colours() {
    let mut device = TestGuest::default().device();
    let depths = Kind {
        bind_flags: BindFlags::DEPTH_STENCIL,
        ..Kind::new(Format::D32_FLOAT, &[4])
    };
    let [depths, colours] =
        [depths, Kind::new(Format::R32_FLOAT, &[4])].map(|kind| kind.create(&mut device).unwrap());
    for (depth, expected) in [(7.0, 1.0_f32), (-1.0, 0.0), (f32::NAN, 0.0), (0.25, 0.25)] {
        clear_depth(&mut device, depths, depth);
        assert_eq!(depths.read(&mut device, 0), [expected; 4].as_bytes());
    }
    colours.copy_from(&mut device, depths);
    assert_eq!(colours.read(&mut device, 0), [0.25_f32; 4].as_bytes());
    let ramp = [0.1_f32, 0.2, 0.3, 0.4];
    colours.write(&mut device, 0, ramp.as_bytes());
    depths.copy_from(&mut device, colours);
    assert_eq!(depths.read(&mut device, 0), ramp.as_bytes());
}

#[test]
fn a_volume_of_depths_cannot_be_created() {
    let mut device = TestGuest::default().device();
    for format in DEPTH_FORMATS {
        let kind = Kind {
            bind_flags: BindFlags::DEPTH_STENCIL,
            ..Kind::new(format, &[4, 4, 4])
        };
        assert!(kind.create(&mut device).is_none(), "{format:?}");
    }
}

#[test]
fn maps_reach_textures_of_96_bits_of_depth_and_of_planes() {
    let mut device = TestGuest::default().device();
    let rows_of_depth =
        [Format::R24G8_TYPELESS, Format::R32G8X24_TYPELESS].map(|format| Kind::new(format, &[8]));
    let others = [
        Kind::new(Format::R32G32B32_FLOAT, &[8, 8]),
        Kind::new(Format::NV12, &[8, 8]),
    ];
    for kind in kinds_of(Format::R32G32B32_FLOAT)
        .into_iter()
        .chain(rows_of_depth)
        .chain(others)
    {
        if kind.is_beyond_the_gpu(&mut device) {
            continue;
        }
        let dynamic = Kind {
            usage: Usage::DYNAMIC,
            ..kind
        };
        for (kind, access, is_deferred) in [
            (kind.staging(), MapAccess::WRITE, false),
            (dynamic, MapAccess::WRITE | MapAccess::DISCARD, false),
            (dynamic, MapAccess::WRITE | MapAccess::DISCARD, true),
        ] {
            let texture = kind.create(&mut device).unwrap();
            let data = kind.pattern(0, 1);
            on_context(&mut device, is_deferred, |device| {
                let map = Map {
                    resource: texture.id.erase(),
                    access,
                    byte_size: data.len() as u64,
                    ..Map::default()
                };
                let mapped = device.map(map).unwrap();
                assert_eq!(mapped.reply.result, HResult::OK, "{kind:?}");
                mapped.bytes.write(0, &data);
                device.ring.post(ObjectId::NULL, &mapped.unmap).unwrap();
            });
            assert_eq!(texture.read(&mut device, 0), data, "{kind:?}");
        }
    }
}

#[test]
fn copies_resolves_and_clears_stay_within_their_resources() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0);
    let device = &mut canvas.device;
    let buffer = device
        .buffer(BindFlags::VERTEX_BUFFER, Usage::DEFAULT, &[7; 16])
        .unwrap();
    let staging = staging_buffer(device, 16);
    let copy = context::CopySubresourceRegion {
        dst_resource: buffer.upcast(),
        src_resource: staging.upcast(),
        ..Default::default()
    };
    device
        .run(&context::CopySubresourceRegion {
            dst_subresource: 1,
            ..copy.clone()
        })
        .unwrap();
    device
        .run(&context::CopySubresourceRegion {
            dst_x: u32::MAX,
            ..copy
        })
        .unwrap();
    assert_eq!(read_buffer(device, buffer, 16), [7; 16]);

    let small = multisampled(texture_desc(
        2,
        2,
        Format::B8G8R8A8_UNORM,
        BindFlags::RENDER_TARGET,
    ));
    let samples = device.texture(&small).unwrap().upcast();
    device.resolve(canvas.texture.id.upcast(), samples, small.format);

    let rect = &[
        Rect {
            left: -100,
            top: i32::MIN,
            right: 2,
            bottom: 3,
        },
        Rect {
            left: 15,
            top: 15,
            right: i32::MAX,
            bottom: i32::MAX,
        },
    ];
    let clear = device_context1::ClearView {
        view: canvas.view.upcast(),
        color: [1.0; 4],
        rect,
        num_rects: 2,
    };
    device.run(&clear).unwrap();
    device
        .run(&device_context1::ClearView {
            rect: &[Rect {
                left: 99,
                top: 0,
                right: 100,
                bottom: 1,
            }],
            num_rects: 1,
            ..clear
        })
        .unwrap();
    assert_eq!(
        canvas.pixels().iter().filter(|&&pixel| pixel != 0).count(),
        7
    );
}

#[test]
fn copies_neither_mix_stencil_or_chroma_with_other_formats_nor_split_a_sample_of_chroma() {
    let mut device = TestGuest::default().device();
    let mut copies = |to: Format, from: Format, dst_x: u32| {
        let [to, from] = [to, from].map(|format| {
            device
                .texture(&texture_desc(8, 8, format, BindFlags::empty()))
                .unwrap()
        });
        device.update(from, None, 32, &[0x11; 32 * 12]).unwrap();
        let dst_resource = to.upcast();
        let src_resource = from.upcast();
        device
            .run(&context::CopySubresourceRegion {
                dst_resource,
                dst_x,
                src_resource,
                ..Default::default()
            })
            .unwrap();
        device
            .read_texture(to)
            .is_ok_and(|(_, bytes)| bytes.contains(&0x11))
    };
    assert!(copies(Format::R32_UINT, Format::R8G8B8A8_UNORM, 1));
    assert!(copies(Format::D24_UNORM_S8_UINT, Format::R24G8_TYPELESS, 0));
    assert!(!copies(Format::D24_UNORM_S8_UINT, Format::R32_UINT, 0));
    assert!(!copies(Format::R32_UINT, Format::R24G8_TYPELESS, 0));
    assert!(!copies(Format::R32_UINT, Format::YUY2, 0));
    assert!(!copies(Format::NV12, Format::NV12, 1));
}
