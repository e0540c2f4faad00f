//! Scanout, the cursor, the EDID and display events.

use std::mem::offset_of;

use despina_driver::Platform;
use despina_driver::kernel::{Allocation, Backing, Delivery, DisplayOnly, GuestDevice, Surface};
use despina_gpu::DisplaySize;
use despina_neptune::Options;
use despina_test_support::{Canvas, TestGuest, bgra, eventually, machine, needs};
use despina_wire::gpu::{
    BlobMemory, CommandType, Config, GetEdid, PixelFormat, Rect, ResourceCreateBlob, ResourceFlush,
    ResourceId, ResourceUnref, ScanoutId, SetScanout, SetScanoutBlob, TransferToHost3d,
};
use despina_wire::neptune::types::Format;
use despina_wire::virgl::SetType;
use zerocopy::IntoBytes;

use crate::{NO_CONTEXT, assert_plain_screen, assert_screen, filled, response, show};

fn display_only(delivery: Delivery) -> (DisplayOnly, TestGuest) {
    let machine = machine(Options::default());
    let driver = DisplayOnly::boot(machine.clone(), delivery).unwrap();
    let guest = TestGuest {
        adapter: driver.adapter.clone(),
        machine,
    };
    (driver, guest)
}

#[test]
fn the_display_only_driver_sets_modes_with_one_id_and_presents_dirty_boxes() {
    for delivery in [Delivery::Intx, Delivery::MsiX] {
        let (mut driver, guest) = display_only(delivery);
        for (size, colour) in [
            ([1024, 768], 0x11_1111),
            ([640, 480], 0x22_2222),
            ([640, 480], 0x33_3333),
        ] {
            driver.frame_segment.write(&bgra(colour, size[0] * size[1]));
            driver.set_mode(size[0], size[1]).unwrap();
            guest.assert_no_errors();
            assert_plain_screen(&guest, size, colour);
        }
        let dirty = Rect {
            x: 601,
            y: 7,
            width: 39,
            height: 300,
        };
        driver.frame_segment.write(&bgra(0xff_0000, 640 * 480));
        driver.present(dirty).unwrap();
        guest.assert_no_errors();
        assert_screen(&guest, [640, 480], 0x33_3333, (dirty, 0xff_0000));
        driver.stop().unwrap();
        guest.assert_no_errors();
        assert!(guest.machine.hardware.screen.shown().picture.is_none());
    }
}

#[test]
fn a_cursor_has_the_image_that_was_sent_just_before_it_and_a_signed_position() {
    let (mut driver, guest) = display_only(Delivery::MsiX);
    for alpha in 0..50 {
        let pixels = [1, 2, 3, alpha].repeat(64 * 64);
        driver.set_cursor(&pixels, 5, 6).unwrap();
        guest.assert_no_errors();
        let shape = guest.machine.hardware.screen.shown().cursor_shape.unwrap();
        assert!(shape.picture.rows().bytes == pixels && (shape.hot_x, shape.hot_y) == (5, 6));
    }
    for position in [Some((-3, 700)), None] {
        driver.move_cursor(position).unwrap();
        guest.assert_no_errors();
        assert_eq!(
            guest.machine.hardware.screen.shown().cursor_position,
            position
        );
    }
    guest.adapter.stop().unwrap();
    eventually("a reset hides the cursor", || {
        guest.machine.hardware.screen.shown().cursor_shape.is_none()
    });
}

#[test]
fn a_bad_scanout_is_an_error_and_keeps_the_old_picture() {
    let guest = TestGuest::default();
    let surface = filled(&guest, 32, 32, 0x44_0044);
    let texture = Canvas::new(&guest).texture;
    show(&guest, &Allocation::Primary(surface));
    let set = SetScanout {
        rect: Rect::of_size(32, 32),
        scanout: ScanoutId(0),
        resource: surface.resource,
    };
    for (wrong, error) in [
        (
            SetScanout {
                resource: ResourceId(9999),
                ..set
            },
            CommandType::ERR_INVALID_RESOURCE_ID,
        ),
        (
            SetScanout {
                scanout: ScanoutId(1),
                ..set
            },
            CommandType::ERR_INVALID_SCANOUT_ID,
        ),
        (
            SetScanout {
                rect: Rect::of_size(0, 32),
                ..set
            },
            CommandType::ERR_INVALID_PARAMETER,
        ),
        (
            SetScanout {
                rect: Rect {
                    x: u32::MAX,
                    ..set.rect
                },
                ..set
            },
            CommandType::ERR_INVALID_PARAMETER,
        ),
    ] {
        assert_eq!(response(&guest.adapter, NO_CONTEXT, &wrong), error);
    }
    let rect = Rect::of_size(16, 16);
    let resource = texture.resource;
    let format = PixelFormat::B8G8R8A8;
    let blob = SetScanoutBlob {
        rect,
        resource,
        width: 16,
        height: 16,
        format,
        strides: [64, 0, 0, 0],
        ..Default::default()
    };
    for wrong in [
        SetScanoutBlob {
            resource: ResourceId(9999),
            ..blob
        },
        SetScanoutBlob {
            rect: Rect::default(),
            width: 0,
            height: 0,
            ..blob
        },
        SetScanoutBlob {
            rect: Rect::default(),
            ..blob
        },
        SetScanoutBlob {
            rect: Rect::of_size(17, 16),
            ..blob
        },
        SetScanoutBlob { height: 17, ..blob },
        SetScanoutBlob {
            strides: [60, 0, 0, 0],
            ..blob
        },
        SetScanoutBlob {
            strides: [u32::MAX, 0, 0, 0],
            ..blob
        },
        SetScanoutBlob {
            offsets: [4096, 0, 0, 0],
            ..blob
        },
    ] {
        assert!(
            response(&guest.adapter, NO_CONTEXT, &wrong).is_error(),
            "{wrong:?}"
        );
    }
    guest
        .adapter
        .call(
            NO_CONTEXT,
            &ResourceFlush {
                rect: set.rect,
                resource: surface.resource,
                padding: 0,
            },
        )
        .unwrap();
    assert_plain_screen(&guest, [32, 32], 0x44_0044);
}

#[test]
fn the_picture_outlives_its_resource_and_an_id_that_returns_is_a_new_resource() {
    let guest = TestGuest::default();
    let mut canvas = Canvas::new(&guest);
    canvas.fill(0x55_aa55);
    canvas.device.finish_frame().unwrap();
    show(&guest, &canvas.texture.as_allocation());
    let resource = canvas.texture.resource;
    guest
        .adapter
        .call(
            NO_CONTEXT,
            &ResourceUnref {
                resource,
                padding: 0,
            },
        )
        .unwrap();
    let create = despina_wire::gpu::ResourceCreate2d {
        resource,
        format: PixelFormat::B8G8R8X8,
        width: 16,
        height: 16,
    };
    guest.adapter.call(NO_CONTEXT, &create).unwrap();
    let (rect, flush) = (
        Rect::of_size(16, 16),
        ResourceFlush {
            rect: Rect::of_size(16, 16),
            resource,
            padding: 0,
        },
    );
    guest.adapter.call(NO_CONTEXT, &flush).unwrap();
    assert_plain_screen(&guest, [16, 16], 0x55_aa55);
    guest
        .adapter
        .call(
            NO_CONTEXT,
            &SetScanout {
                rect,
                scanout: ScanoutId(0),
                resource,
            },
        )
        .unwrap();
    guest.adapter.call(NO_CONTEXT, &flush).unwrap();
    assert_plain_screen(&guest, [16, 16], 0);
}

#[test]
fn an_all_zero_scanout_is_off_and_only_a_reset_gives_the_screen_back() {
    let guest = TestGuest::default();
    let surface = filled(&guest, 16, 16, 1);
    assert!(!guest.machine.hardware.screen.shown().is_claimed);
    show(&guest, &Allocation::Primary(surface));
    assert_eq!(
        response(&guest.adapter, NO_CONTEXT, &SetScanout::default()),
        CommandType::OK_NODATA
    );
    let shown = guest.machine.hardware.screen.shown();
    assert!(shown.picture.is_none() && shown.is_claimed);
    guest.adapter.stop().unwrap();
    eventually("the screen is released", || {
        !guest.machine.hardware.screen.shown().is_claimed
    });
}

#[test]
fn repeating_a_scanout_tells_the_display_nothing_and_a_viewer_holds_nobody_up() {
    let guest = TestGuest::default();
    let surfaces = [1, 2].map(|colour| filled(&guest, 64, 64, colour));
    show(&guest, &Allocation::Primary(surfaces[0]));
    let held = guest.machine.hardware.screen.shown();
    let set = SetScanout {
        rect: Rect::of_size(64, 64),
        scanout: ScanoutId(0),
        resource: surfaces[0].resource,
    };
    for _ in 0..100 {
        guest.adapter.post(NO_CONTEXT, &set).unwrap();
    }
    guest.assert_no_errors();
    assert_eq!(guest.machine.hardware.screen.shown().frames, held.frames);

    for frame in 0..301 {
        guest.adapter.forget(
            guest
                .adapter
                .flip(&Allocation::Primary(surfaces[(frame + 1) % 2]))
                .unwrap(),
        );
    }
    guest.assert_no_errors();
    assert_plain_screen(&guest, [64, 64], 2);
    assert_eq!(
        despina_test_support::colours(held.picture.unwrap().rows().bytes),
        [1; 4096]
    );
}

#[test]
fn a_textures_true_format_wins_over_its_label_and_a_part_of_it_can_be_shown() {
    let guest = TestGuest::default();
    let mut canvas = Canvas::on_device(guest.device(), [40, 30], Format::R8G8B8A8_UNORM);
    canvas.clear(0x00_00ff);
    let corner = despina_wire::neptune::types::Region {
        left: 30,
        top: 20,
        right: 40,
        bottom: 30,
        back: 1,
        front: 0,
    };
    canvas
        .device
        .update(
            canvas.texture.id,
            Some(corner),
            40,
            &[0xff, 0, 0, 0xff].repeat(100),
        )
        .unwrap();
    canvas.device.finish_frame().unwrap();
    let rect = Rect {
        x: 20,
        y: 10,
        width: 20,
        height: 20,
    };
    let resource = canvas.texture.resource;
    let set = SetScanoutBlob {
        rect,
        resource,
        width: 40,
        height: 30,
        format: PixelFormat::B8G8R8A8,
        strides: [160, 0, 0, 0],
        ..Default::default()
    };
    guest.adapter.call(NO_CONTEXT, &set).unwrap();
    guest
        .adapter
        .call(
            NO_CONTEXT,
            &ResourceFlush {
                rect,
                resource,
                padding: 0,
            },
        )
        .unwrap();
    assert_screen(
        &guest,
        [20, 20],
        0x00_00ff,
        (
            Rect {
                x: 10,
                y: 10,
                width: 10,
                height: 10,
            },
            0xff_0000,
        ),
    );
}

#[test]
fn blobs_in_guest_or_host_memory_are_shown_at_their_stride_and_offset() {
    let guest = TestGuest::default();
    let bytes = [
        bgra(0xba_dbad, 5),
        [bgra(0x60_0d60, 100), bgra(0xba_dbad, 28)]
            .concat()
            .repeat(20),
    ]
    .concat();
    let backing = Backing::new(&guest.adapter, bytes.len()).unwrap();
    let in_guest = guest.adapter.new_resource();
    backing.write(&bytes);
    let entries = backing.entries();
    let create = ResourceCreateBlob {
        resource: in_guest,
        memory: BlobMemory::GUEST,
        entries: 3,
        size: 3 * 4096,
        ..Default::default()
    };
    guest.adapter.forget(
        guest
            .adapter
            .send(NO_CONTEXT, &create, entries.as_bytes())
            .unwrap(),
    );
    let on_host = GuestDevice::for_neptune(&guest.adapter, "")
        .unwrap()
        .shmem(bytes.len())
        .unwrap();
    on_host.memory.write(0, &bytes);

    for resource in [in_guest, on_host.resource] {
        guest
            .adapter
            .call(NO_CONTEXT, &SetScanout::default())
            .unwrap();
        let layout = SetType {
            resource,
            format: PixelFormat::B8G8R8X8,
            width: 100,
            height: 20,
            stride: 512,
            offset: 20,
            ..Default::default()
        };
        show(&guest, &Allocation::Texture(layout));
        assert_plain_screen(&guest, [100, 20], 0x60_0d60);
        show(
            &guest,
            &Allocation::Texture(SetType {
                height: 25,
                ..layout
            }),
        );
        assert_eq!(
            guest.adapter.wait_until_idle().unwrap().len(),
            1,
            "rows past the blob's end are refused"
        );
    }
}

#[test]
fn a_change_of_size_during_the_drivers_handling_is_not_lost() {
    let guest = TestGuest::default();
    let gpu = &guest.machine.hardware.gpu;
    let registers = guest.adapter.registers.borrow().clone();
    let [read, clear] = [
        offset_of!(Config, events_read),
        offset_of!(Config, events_clear),
    ];
    gpu.set_display_size(DisplaySize::nearest(800, 600));
    assert_eq!(
        (registers.read_config(read), guest.adapter.display_mode()),
        (1, Ok(Rect::of_size(800, 600)))
    );
    gpu.set_display_size(DisplaySize::nearest(900, 700));
    while guest.machine.take_interrupt().is_some() {}
    registers.write_config(clear, 1);
    assert_eq!(
        (registers.read_config(read), guest.machine.take_interrupt()),
        (1, Some(despina_driver::Interrupt::Message(0)))
    );
    assert_eq!(guest.adapter.display_mode(), Ok(Rect::of_size(900, 700)));
    registers.write_config(clear, 1);
    assert_eq!(registers.read_config(read), 0);
}

#[test]
fn the_monitor_is_there_with_no_viewer_and_never_asks_for_more_than_windows_survives() {
    let guest = TestGuest::default();
    guest
        .machine
        .hardware
        .gpu
        .set_display_size(DisplaySize::nearest(5120, 2880));
    let mode = guest.adapter.await_display_event().unwrap();
    assert!(
        mode.width * mode.height <= 4 << 20 && mode.width > 2700,
        "{mode:?}"
    );
    let edid: despina_wire::gpu::Edid = guest
        .adapter
        .call(NO_CONTEXT, &GetEdid::default())
        .unwrap()
        .read()
        .unwrap();
    assert_eq!(edid.bytes[..128], guest.adapter.edid, "the EDID changed");
}

#[test]
fn a_named_size_may_be_larger_and_a_window_then_follows_up_to_that() {
    crate::assert_follows_up_to_a_named_size(&TestGuest::default());
}

/// Triton's frame for the blue screen stays at 16 MiB, so a larger mode only has primaries.
#[test]
fn a_mode_of_4k_is_shown() {
    let guest = TestGuest::default();
    show(
        &guest,
        &Allocation::Primary(filled(&guest, 3840, 2160, 0x12_3456)),
    );
    let (size, pixels) = guest.screen();
    assert!(size == [3840, 2160] && pixels == vec![0x12_3456; 3840 * 2160]);
}

#[test]
fn a_primary_of_ten_bits_has_red_lowest_and_takes_copies_of_eight() {
    let guest = TestGuest::default();
    let primary = Surface::new(&guest.adapter, PixelFormat(8), 16, 8).unwrap();
    let whole = Rect::of_size(16, 8);
    let [red, green, blue] = [1023_u32, 513, 0];
    primary
        .backing
        .write([red | green << 10 | blue << 20 | 3 << 30; 16 * 8].as_bytes());
    guest
        .adapter
        .call(
            NO_CONTEXT,
            &TransferToHost3d {
                transfer: primary.transfer(whole),
            },
        )
        .unwrap();
    show(&guest, &Allocation::Primary(primary));
    assert_plain_screen(&guest, [16, 8], 0xff_8000);

    let shadow = filled(&guest, 16, 8, 0x12_3456);
    let dirty = Rect::of_size(5, 3);
    GuestDevice::new(&guest.adapter)
        .blit(
            &Allocation::Paged(shadow),
            &Allocation::Primary(primary),
            &[dirty],
        )
        .unwrap();
    show(&guest, &Allocation::Primary(primary));
    assert_screen(&guest, [16, 8], 0xff_8000, (dirty, 0x12_3456));
}

#[test]
fn edid_decode_accepts_the_edid_that_a_driver_gets_without_the_feature() {
    let (driver, _) = display_only(Delivery::MsiX);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &driver.adapter.edid).unwrap();
    let checked = std::process::Command::new("edid-decode")
        .arg("--check")
        .arg(file.path())
        .output();
    if needs("edid-decode", checked.is_ok()) {
        let report = String::from_utf8(checked.unwrap().stdout).unwrap();
        assert!(
            report.contains("EDID conformity: PASS") && !report.contains("Warnings"),
            "{report}"
        );
    }
}
