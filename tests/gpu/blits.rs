//! The subset of virgl that Triton's kernel driver uses.

use despina_driver::kernel::{Allocation, Backing, GuestDevice, Surface};
use despina_driver::neptune::{SharedTexture, texture_desc};
use despina_test_support::{Canvas, TestGuest, bgra, colours};
use despina_wire::gpu::{
    CommandType, ContextId, DetachBacking, PixelFormat, Rect, ResourceCreate3d, Transfer3d,
    TransferFromHost3d, TransferToHost3d,
};
use despina_wire::neptune::Id;
use despina_wire::neptune::types::{BindFlags, Format};
use despina_wire::virgl::{CopyRegion, SetType};
use proptest::prelude::*;
use zerocopy::IntoBytes;

use crate::{NO_CONTEXT, assert_screen, filled, response, show};

/// A guest device whose shadow context exists.
fn kernel(guest: &TestGuest) -> GuestDevice {
    GuestDevice::for_neptune(&guest.adapter, "").unwrap()
}

fn encode(copies: &[CopyRegion]) -> Vec<u8> {
    copies
        .iter()
        .flat_map(|copy| [CopyRegion::FIRST_WORD.as_bytes(), copy.as_bytes()].concat())
        .collect()
}

fn whole_copy(source: &Surface, destination: &Surface) -> CopyRegion {
    CopyRegion {
        source: source.resource,
        destination: destination.resource,
        width: 999,
        height: 999,
        depth: 1,
        ..Default::default()
    }
}

fn fetch(guest: &TestGuest, surface: &Surface) -> Vec<u32> {
    let transfer = surface.transfer(Rect::of_size(surface.width, surface.height));
    guest
        .adapter
        .call(NO_CONTEXT, &TransferFromHost3d { transfer })
        .unwrap();
    colours(&surface.pixels())
}

#[test]
fn copies_agree_with_a_model_that_clips_and_reads_each_source_first() {
    const SIDE: i32 = 12;
    let guest = TestGuest::default();
    let kernel = kernel(&guest);
    let surfaces = [0, 1].map(|_| filled(&guest, 12, 12, 0));
    let coordinate = || prop_oneof![8 => -SIDE..2 * SIDE, 1 => any::<i32>()];
    let copy = (
        0..2_usize,
        0..2_usize,
        [
            coordinate(),
            coordinate(),
            coordinate(),
            coordinate(),
            coordinate(),
            coordinate(),
        ],
    );
    // Runs between one pair, short and long, as the device treats them differently.
    let copies = prop::collection::vec((copy.clone(), prop::collection::vec(copy, 0..120)), 1..3);
    let config = ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    proptest!(config, |(runs in copies)| {
        let mut model: [Vec<u32>; 2] = [(0..144).collect(), (1000..1144).collect()];
        for (surface, pixels) in surfaces.iter().zip(&model) {
            surface.backing.write(pixels.as_bytes());
            guest.adapter.call(NO_CONTEXT, &TransferToHost3d { transfer: surface.transfer(Rect::of_size(12, 12)) }).unwrap();
        }
        let mut stream = Vec::new();
        for ((from, to, _), run) in runs {
            for (_, _, [source_x, source_y, destination_x, destination_y, width, height]) in run {
                let ends = whole_copy(&surfaces[from], &surfaces[to]);
                stream.push(CopyRegion { source_x, source_y, destination_x, destination_y, width, height, ..ends });
                let source = model[from].clone();
                for (index, pixel) in (0..).zip(&mut model[to]) {
                    let along = |at: i32, start: i32, length: i32, from: i32| {
                        let step = i64::from(at) - i64::from(start);
                        usize::try_from(i64::from(from) + step).ok().filter(|&at| at < 12 && (0..length.into()).contains(&step))
                    };
                    if let Some((x, y)) = along(index % SIDE, destination_x, width, source_x).zip(along(index / SIDE, destination_y, height, source_y)) {
                        *pixel = source[y * 12 + x];
                    }
                }
            }
        }
        kernel.submit_virgl(&encode(&stream)).unwrap();
        prop_assert_eq!(surfaces.map(|surface| fetch(&guest, &surface)), model);
    });
}

#[test]
fn copies_convert_from_a_live_texture_of_any_format_whatever_it_is_labelled() {
    let guest = TestGuest::default();
    let kernel = kernel(&guest);
    let whole = Rect::of_size(16, 16);
    let staging = Surface::new(&guest.adapter, PixelFormat::B8G8R8X8, 16, 16).unwrap();
    for format in [
        Format::R8G8B8A8_UNORM,
        Format::B8G8R8X8_UNORM,
        Format::R10G10B10A2_UNORM,
        Format::R16G16B16A16_FLOAT,
        Format::B5G6R5_UNORM,
        Format::B5G5R5A1_UNORM,
    ] {
        let mut canvas = Canvas::on_device(guest.device(), [16; 2], format);
        // Earlier drivers describe only primaries.
        let unlabelled = Allocation::Texture(SetType {
            resource: canvas.texture.resource,
            ..SetType::default()
        });
        for colour in [0xff_0000, 0x00_ffff] {
            canvas.fill(colour);
            canvas.device.finish_frame().unwrap();
            kernel
                .blit(&unlabelled, &Allocation::Paged(staging), &[whole])
                .unwrap();
            assert_eq!(colours(&staging.pixels()), [colour; 256], "{format:?}");
        }
    }
}

#[test]
fn copies_reach_a_live_texture_from_a_surface_or_another_texture() {
    let guest = TestGuest::default();
    let kernel = kernel(&guest);
    let shadow = filled(&guest, 16, 16, 0x12_3456);
    let mut first = Canvas::on_device(guest.device(), [16; 2], Format::R8G8B8A8_UNORM);
    let mut second = Canvas::new(&guest);
    let dots: Vec<_> = (0..128)
        .map(|index| Rect {
            x: index * 2 % 16,
            y: index / 8,
            width: 1,
            height: 1,
        })
        .collect();
    first.clear(0x00_0001);
    first.device.finish_frame().unwrap();
    kernel
        .blit(
            &Allocation::Paged(shadow),
            &first.texture.as_allocation(),
            &dots,
        )
        .unwrap();
    kernel
        .blit(
            &first.texture.as_allocation(),
            &second.texture.as_allocation(),
            &[Rect::of_size(16, 16)],
        )
        .unwrap();
    assert_eq!(second.pixels(), [0x12_3456, 1].repeat(128));
}

#[test]
fn neptune_and_the_kernel_see_the_same_pixels_of_a_surface_that_neptune_opens() {
    let guest = TestGuest::default();
    for (pixel_format, format) in [
        (PixelFormat::B8G8R8A8, Format::B8G8R8A8_UNORM),
        (PixelFormat::R8G8B8X8, Format::R8G8B8A8_UNORM),
    ] {
        let kernel = kernel(&guest);
        let whole = Rect::of_size(16, 16);
        let surface = Surface::new(&guest.adapter, pixel_format, 16, 16).unwrap();
        let paint = |colour| {
            kernel
                .blit(
                    &Allocation::Paged(filled(&guest, 16, 16, colour)),
                    &Allocation::Primary(surface),
                    &[whole],
                )
                .unwrap()
        };
        paint(0x10_2030);
        let desc = texture_desc(
            16,
            16,
            format,
            BindFlags::SHADER_RESOURCE | BindFlags::RENDER_TARGET,
        );
        let described = SharedTexture {
            id: Id::NULL,
            resource: surface.resource,
            desc,
            info: Default::default(),
        };
        let [mut reader, mut writer] = [(); 2].map(|()| Canvas::new(&guest));
        let opened = reader.device.open(&described).unwrap();
        reader.sample(opened);
        reader.draw();
        assert_eq!(reader.colour(), 0x10_2030);
        paint(0x40_5060);
        reader.draw();
        assert_eq!(reader.colour(), 0x40_5060);

        let opened = writer.device.open(&described).unwrap();
        despina_test_image::Pipeline::target(&mut writer.device, opened, [16; 2], Id::NULL)
            .unwrap();
        writer.fill(0x70_8090);
        writer.device.finish_frame().unwrap();
        show(&guest, &Allocation::Primary(surface));
        assert_eq!(guest.screen().1, [0x70_8090; 256]);
    }
}

#[test]
fn a_bad_command_spoils_neither_its_neighbours_nor_its_context() {
    let guest = TestGuest::default();
    let kernel = kernel(&guest);
    let source = filled(&guest, 4, 4, 7);
    let destination = filled(&guest, 4, 4, 0);
    let good = whole_copy(&source, &destination);
    let unknown = encode(&[CopyRegion {
        source: despina_wire::gpu::ResourceId(9999),
        ..good
    }]);
    let stream = [
        [0x0001_00ff_u32, 0].as_bytes(),
        &unknown,
        &encode(&[good]),
        [0xffff_0011_u32].as_bytes(),
    ]
    .concat();
    assert!(kernel.submit_virgl(&stream).is_err());
    assert_eq!(fetch(&guest, &destination), [7; 16]);
    kernel
        .submit_virgl(&encode(
            &[CopyRegion {
                width: 1,
                height: 1,
                ..good
            }; 18_000],
        ))
        .unwrap();
}

#[test]
fn a_copy_into_the_scanout_shows_without_a_flush() {
    let guest = TestGuest::default();
    let primary = filled(&guest, 64, 64, 1);
    let shadow = filled(&guest, 64, 64, 2);
    let dirty = Rect {
        x: 5,
        y: 6,
        width: 7,
        height: 8,
    };
    show(&guest, &Allocation::Primary(primary));
    GuestDevice::new(&guest.adapter)
        .blit(
            &Allocation::Paged(shadow),
            &Allocation::Primary(primary),
            &[dirty],
        )
        .unwrap();
    assert_screen(&guest, [64, 64], 1, (dirty, 2));
}

#[test]
fn transfers_take_the_older_drivers_form_and_any_context() {
    let guest = TestGuest::default();
    let surface = filled(&guest, 50, 50, 0);
    let dirty = Rect {
        x: 10,
        y: 20,
        width: 30,
        height: 5,
    };
    surface
        .backing
        .write((0..2500).collect::<Vec<u32>>().as_bytes());
    let transfer = Transfer3d {
        offset: 0,
        stride: 0,
        ..surface.transfer(dirty)
    };
    guest
        .adapter
        .call(ContextId(77), &TransferToHost3d { transfer })
        .unwrap();
    let is_dirty =
        |index: &u32| (10..40).contains(&(index % 50)) && (20..25).contains(&(index / 50));
    assert_eq!(
        fetch(&guest, &surface),
        (0..2500)
            .map(|index| if is_dirty(&index) { index } else { 0 })
            .collect::<Vec<_>>()
    );
}

#[test]
fn pixels_survive_changes_of_backing_and_bad_transfers() {
    let guest = TestGuest::default();
    let surface = filled(&guest, 40, 40, 9);
    let good = surface.transfer(Rect::of_size(40, 40));
    let replaced = Surface {
        backing: Backing::new(&guest.adapter, 6400).unwrap(),
        ..surface
    };
    replaced.backing.write(&bgra(3, 1600));
    replaced
        .backing
        .attach(&guest.adapter, surface.resource)
        .unwrap();
    for transfer in [
        Transfer3d { width: 41, ..good },
        Transfer3d {
            y: u32::MAX,
            ..good
        },
        Transfer3d {
            offset: u64::MAX - 100,
            ..good
        },
        Transfer3d {
            stride: 4096,
            ..good
        },
        Transfer3d { stride: 4, ..good },
        Transfer3d { level: 1, ..good },
    ] {
        assert_eq!(
            response(&guest.adapter, NO_CONTEXT, &TransferToHost3d { transfer }),
            CommandType::ERR_INVALID_PARAMETER,
            "{transfer:?}"
        );
    }
    guest
        .adapter
        .post(
            NO_CONTEXT,
            &DetachBacking {
                resource: surface.resource,
                padding: 0,
            },
        )
        .unwrap();
    assert!(
        response(
            &guest.adapter,
            NO_CONTEXT,
            &TransferToHost3d { transfer: good }
        )
        .is_error()
    );
    surface
        .backing
        .attach(&guest.adapter, surface.resource)
        .unwrap();
    replaced
        .backing
        .attach(&guest.adapter, surface.resource)
        .unwrap();
    assert_eq!(fetch(&guest, &replaced), [9; 1600]);
}

#[test]
fn only_plain_images_of_a_bounded_size_can_be_created() {
    let guest = TestGuest::default();
    let good = ResourceCreate3d {
        target: 2,
        format: PixelFormat::B8G8R8A8,
        width: 16384,
        height: 16384,
        depth: 1,
        array_size: 1,
        ..Default::default()
    };
    let create = |create| {
        response(
            &guest.adapter,
            NO_CONTEXT,
            &ResourceCreate3d {
                resource: guest.adapter.new_resource(),
                ..create
            },
        )
    };
    let wrong = [
        ResourceCreate3d { target: 0, ..good },
        ResourceCreate3d {
            last_level: 1,
            ..good
        },
        ResourceCreate3d {
            array_size: 2,
            ..good
        },
        ResourceCreate3d { samples: 4, ..good },
        ResourceCreate3d { width: 0, ..good },
        ResourceCreate3d {
            height: u32::MAX,
            ..good
        },
        ResourceCreate3d {
            format: PixelFormat(0),
            ..good
        },
    ];
    assert_eq!(wrong.map(create), [CommandType::ERR_INVALID_PARAMETER; 7]);
    assert_eq!(
        [good; 3].map(create),
        [
            CommandType::OK_NODATA,
            CommandType::OK_NODATA,
            CommandType::ERR_OUT_OF_MEMORY
        ]
    );
}
