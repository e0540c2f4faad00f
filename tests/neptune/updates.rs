//! Updates with unusual pitches, boxes and amounts of data.

use despina_test_support::{Canvas, TestGuest};
use despina_wire::neptune::types::{Format, Usage};

use crate::shorthands::on_context;
use crate::textures::{Kind, region};

#[test]
fn a_pitch_of_zero_repeats_a_row_or_a_slice() {
    let mut device = TestGuest::default().device();
    // The side of a block, which is one texel unless the format is compressed.
    for (format, side) in [
        (Format::R8_UINT, 1),
        (Format::R32G32B32_UINT, 1),
        (Format::BC1_UNORM, 4),
    ] {
        let kind = Kind::new(format, &[2 * side, 3 * side, 2]);
        let data = kind.pattern(0, 1);
        let row_bytes = kind.layout(0)[0];
        let row = |index: usize| &data[index * row_bytes as usize..][..row_bytes as usize];
        for (pitches, rows) in [
            ([0, 0], [0, 0, 0, 0, 0, 0]),
            ([row_bytes, 0], [0, 1, 2, 0, 1, 2]),
            ([0, row_bytes], [0, 0, 0, 1, 1, 1]),
        ] {
            for (kind, is_deferred) in [(kind, false), (kind, true), (kind.staging(), false)] {
                if kind.is_beyond_the_gpu(&mut device) {
                    continue;
                }
                let texture = kind.create(&mut device).unwrap();
                let sent = &data[..(rows[5] + 1) * row_bytes as usize];
                on_context(&mut device, is_deferred, |device| {
                    texture.update(device, 0, None, pitches, sent)
                });
                assert_eq!(
                    texture.read(&mut device, 0),
                    rows.map(row).concat(),
                    "{pitches:?} in {kind:?}"
                );
            }
        }
    }
}

#[test]
fn a_box_past_the_edge_of_a_texture_is_cut_there() {
    let mut device = TestGuest::default().device();
    let texture = Kind::new(Format::R8_UINT, &[3, 3])
        .create(&mut device)
        .unwrap();
    texture.update(
        &mut device,
        0,
        Some(region([1, 1, 0], [4, 4, 2])),
        [3, 0],
        &[1, 2, 3, 4, 5, 6, 7, 8, 9],
    );
    texture.update(
        &mut device,
        0,
        Some(region([3, 0, 0], [4, 1, 1])),
        [1, 0],
        &[9],
    );
    assert_eq!(texture.read(&mut device, 0), [0, 0, 0, 0, 1, 2, 0, 4, 5]);
}

#[test]
fn a_box_of_luma_alone_leaves_the_chroma_as_it_was() {
    let mut device = TestGuest::default().device();
    let kind = Kind::new(Format::NV12, &[8, 8]);
    let luma: Vec<u8> = (200..=255).collect();
    for kind in [
        kind,
        kind.staging(),
        Kind {
            usage: Usage::DYNAMIC,
            ..kind
        },
        Kind {
            format: Format::YUV420_OPAQUE,
            ..kind
        },
    ] {
        for (pitch, is_deferred) in [(4, false), (4, true), (10, false)] {
            let texture = kind.create(&mut device).unwrap();
            let mut expected = kind.pattern(0, 1);
            on_context(&mut device, is_deferred, |device| {
                texture.write(device, 0, &expected);
                texture.update(
                    device,
                    0,
                    Some(region([2, 4, 0], [6, 8, 1])),
                    [pitch, 0],
                    &luma[..4 * pitch as usize],
                );
            });
            for row in 0..4 {
                expected[(4 + row) * 8 + 2..][..4]
                    .copy_from_slice(&luma[row * pitch as usize..][..4]);
            }
            assert_eq!(texture.read(&mut device, 0), expected, "{kind:?}");
        }
    }
}

#[test]
fn a_planar_box_takes_chroma_if_it_is_sent_and_nothing_if_its_luma_is_short_or_it_splits_a_sample()
{
    let mut device = TestGuest::default().device();
    let kind = Kind::new(Format::NV12, &[4, 4]);
    for kind in [kind, kind.staging()] {
        let texture = kind.create(&mut device).unwrap();
        texture.write(&mut device, 0, &[0; 24]);
        texture.update(
            &mut device,
            0,
            Some(region([2, 2, 0], [4, 4, 1])),
            [2, 0],
            &[1, 2, 3, 4, 5, 6],
        );
        texture.update(
            &mut device,
            0,
            Some(region([0, 0, 0], [2, 2, 1])),
            [2, 0],
            &[9; 3],
        );
        texture.update(
            &mut device,
            0,
            Some(region([0, 1, 0], [2, 3, 1])),
            [2, 0],
            &[9; 6],
        );
        let rows = [
            [0, 0, 0, 0],
            [0, 0, 0, 0],
            [0, 0, 1, 2],
            [0, 0, 3, 4],
            [0, 0, 0, 0],
            [0, 0, 5, 6],
        ];
        assert_eq!(texture.read(&mut device, 0), rows.concat(), "{kind:?}");
    }
}

#[test]
fn an_update_of_luma_leaves_the_bindings_alone() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let texture = Kind::new(Format::NV12, &[4, 4])
        .create(&mut canvas.device)
        .unwrap();
    texture.update(
        &mut canvas.device,
        0,
        Some(region([0; 3], [2, 2, 1])),
        [2, 0],
        &[9; 4],
    );
    canvas.assert_healthy();
}

#[test]
fn the_textures_of_a_detour_are_given_back() {
    let mut device = TestGuest::with_memory(64 << 20).device();
    let texture = Kind::new(Format::R32G32B32_UINT, &[512, 512])
        .staging()
        .create(&mut device)
        .unwrap();
    // Each takes 3 MiB.
    for value in 1..=40 {
        texture.update(&mut device, 0, None, [0, 0], &[value; 512 * 12]);
    }
    assert!(texture.read(&mut device, 0).iter().all(|&byte| byte == 40));
}
