//! Textures that cross from one process to another.

use std::thread;
use std::time::Duration;

use despina_driver::Error;
use despina_driver::kernel::Delivery;
use despina_driver::neptune::{SharedTexture, texture_desc};
use despina_neptune::Options;
use despina_test_support::{Canvas, TestGuest, let_other_threads_run};
use despina_wire::gpu::BlobId;
use despina_wire::neptune::calls::{device, device_context as context};
use despina_wire::neptune::transport::{ExportBlob, OpenResource};
use despina_wire::neptune::types::{
    BindFlags, Format, MiscFlags, RenderTargetViewDesc, RtvDimension, Texture2dDesc,
};
use despina_wire::neptune::{HResult, Id};

use crate::is_resource;
use crate::shorthands::multisampled;

#[test]
fn a_thousand_changing_frames_are_each_sampled_right_by_another_process() {
    let guest = TestGuest::default();
    let mut producer = Canvas::new(&guest);
    let mut consumer = Canvas::new(&guest);
    let opened = consumer.device.open(&producer.texture).unwrap();
    consumer.sample(opened);
    for frame in 0..1000_u32 {
        let colour = frame.wrapping_mul(0x9e37_79b9) >> 8;
        // DXVK puts a bare clear off, and must be made to carry it out.
        if frame % 3 == 0 {
            producer.clear(colour)
        } else {
            producer.fill(colour)
        }
        producer.device.finish_frame().unwrap();
        consumer.draw();
        assert_eq!(consumer.colour(), colour, "frame {frame}");
    }
}

#[test]
fn a_flush_alone_hands_a_texture_over_and_a_late_opener_finds_it_whole() {
    let guest = TestGuest::default();
    let mut producer = Canvas::new(&guest);
    producer.clear(0x12_3456);
    producer.device.run(&context::Flush {}).unwrap();
    producer.device.ring.drain().unwrap();
    let mut consumer = Canvas::new(&guest);
    let opened = consumer.device.open(&producer.texture).unwrap();
    producer.device.process().end().unwrap();
    let_other_threads_run();
    consumer.sample(opened);
    consumer.draw();
    assert_eq!(consumer.colour(), 0x12_3456);
}

#[test]
fn every_format_that_windows_shares_starts_as_zeros_and_carries_its_bytes() {
    use Format as F;
    let guest = TestGuest::default();
    let mut producer = guest.device();
    let mut consumer = guest.device();
    for format in [
        F::R8G8B8A8_UNORM,
        F::R8G8B8A8_UNORM_SRGB,
        F::R8G8B8A8_TYPELESS,
        F::B8G8R8A8_UNORM,
        F::B8G8R8A8_UNORM_SRGB,
        F::B8G8R8A8_TYPELESS,
        F::B8G8R8X8_UNORM,
        F::B8G8R8X8_UNORM_SRGB,
        F::R10G10B10A2_UNORM,
        F::R16G16B16A16_FLOAT,
        F::R16G16B16A16_UNORM,
        F::R32G32B32A32_FLOAT,
        F::R32_FLOAT,
        F::R32_TYPELESS,
        F::R16G16_UNORM,
        F::R16_UNORM,
        F::R16_FLOAT,
        F::R8G8_UNORM,
        F::R8_UNORM,
        F::A8_UNORM,
        F::R11G11B10_FLOAT,
        F::B5G6R5_UNORM,
        F::B5G5R5A1_UNORM,
        F::B4G4R4A4_UNORM,
        F::BC1_UNORM,
        F::BC2_UNORM,
        F::BC3_UNORM,
        F::NV12,
    ] {
        let shared = producer
            .shared_texture(&texture_desc(12, 8, format, BindFlags::empty()))
            .unwrap_or_else(|error| panic!("{format:?}: {error}"));
        let opened = consumer.open(&shared).unwrap();
        let zeros = consumer.read_texture(opened).unwrap().1;
        assert!(zeros.iter().all(|&byte| byte == 0), "{format:?}");
        assert!(shared.info.allocation_size >= zeros.len() as u64);

        let bytes: Vec<u8> = (1..60).cycle().take(zeros.len()).collect();
        producer
            .update(
                shared.id,
                None,
                shared.info.planes[0].pitch.try_into().unwrap(),
                &bytes,
            )
            .unwrap();
        producer.finish_frame().unwrap();
        assert_eq!(
            consumer.read_texture(opened).unwrap().1,
            bytes,
            "{format:?}"
        );
    }
}

#[test]
fn depth_multisampled_and_layered_textures_can_be_shared_too() {
    let guest = TestGuest::default();
    let mut producer = guest.device();
    let mut consumer = guest.device();
    let colour = texture_desc(16, 16, Format::R8G8B8A8_UNORM, BindFlags::RENDER_TARGET);
    for desc in [
        texture_desc(16, 16, Format::R24G8_TYPELESS, BindFlags::DEPTH_STENCIL),
        multisampled(colour),
        Texture2dDesc {
            mip_levels: 3,
            array_size: 2,
            ..colour
        },
        Texture2dDesc {
            bind_flags: BindFlags::UNORDERED_ACCESS,
            misc_flags: MiscFlags::SHARED_NTHANDLE,
            ..colour
        },
    ] {
        let opened = consumer
            .open(&producer.shared_texture(&desc).unwrap())
            .unwrap();
        assert!(is_resource(&mut consumer.ring, opened), "{desc:?}");
    }
}

#[test]
fn an_srgb_view_of_a_unorm_primary_encodes_what_it_writes() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let desc = Some(RenderTargetViewDesc {
        format: Format::B8G8R8A8_UNORM_SRGB,
        view_dimension: RtvDimension::TEXTURE2D,
        range: [0; 3],
    });
    let resource = canvas.texture.id.upcast();
    let view = canvas
        .device
        .create(|view| device::CreateRenderTargetView {
            resource,
            desc,
            view,
        })
        .unwrap();
    canvas
        .device
        .run(&context::OMSetRenderTargets {
            num_views: 1,
            render_target_views: &[view],
            depth_stencil_view: Id::NULL,
        })
        .unwrap();
    canvas.fill(0x33_0000);
    assert!(
        (0x7b..=0x7d).contains(&(canvas.colour() >> 16)),
        "0.2 is 124 in sRGB"
    );
}

#[test]
fn an_open_waits_for_its_attach_and_fails_without_one() {
    const TIME_LIMIT: Duration = Duration::from_secs(6);
    let options = Options::default().with_time_limit(TIME_LIMIT);
    let guest = TestGuest::new(options, Delivery::MsiX);
    let SharedTexture {
        resource,
        desc,
        info,
        ..
    } = Canvas::new(&guest).texture;
    let mut consumer = guest.device();
    let [never, late] = [(); 2].map(|()| consumer.process().new_id::<()>());
    assert_eq!(
        consumer.ring.request(
            consumer.id.erase(),
            &OpenResource::new(never.erase(), resource, &desc, info)
        ),
        Ok(HResult::INVALID_ARG)
    );
    consumer
        .ring
        .post(
            consumer.id.erase(),
            &OpenResource::new(late.erase(), resource, &desc, info),
        )
        .unwrap();
    // A busy host can be this late.
    thread::sleep(TIME_LIMIT / 4);
    consumer.process().transport.attach(resource).unwrap();
    assert_eq!(
        [never, late].map(|id| is_resource(&mut consumer.ring, id)),
        [false, true]
    );
}

#[test]
fn a_description_that_contradicts_the_export_fails() {
    let guest = TestGuest::default();
    let shared = Canvas::new(&guest).texture;
    let mut consumer = guest.device();
    for desc in [
        Texture2dDesc {
            width: 4096,
            ..shared.desc
        },
        Texture2dDesc {
            format: Format::R32G32B32A32_FLOAT,
            ..shared.desc
        },
    ] {
        assert_eq!(
            consumer.open(&SharedTexture { desc, ..shared }),
            Err(Error::Call("Opening a texture", HResult::INVALID_ARG))
        );
    }
}

#[test]
fn only_a_shared_texture_exports_and_an_export_is_claimed_once() {
    let guest = TestGuest::default();
    let mut canvas = Canvas::new(&guest);
    let device = &mut canvas.device;
    let plain = device
        .texture(&texture_desc(
            4,
            4,
            Format::B8G8R8A8_UNORM,
            BindFlags::SHADER_RESOURCE,
        ))
        .unwrap();
    let (_, slot) = device.slot(88).unwrap();
    let export = ExportBlob {
        blob_id: BlobId(500),
        info_blob: slot.blob,
        info_offset: slot.blob_offset,
    };
    let shared = canvas.texture.id.erase();
    assert_eq!(
        device.ring.request(plain.erase(), &export),
        Ok(HResult::INVALID_ARG)
    );
    assert_eq!(
        device.ring.request(
            shared,
            &ExportBlob {
                info_offset: u32::MAX,
                ..export
            }
        ),
        Ok(HResult::INVALID_ARG)
    );
    assert_eq!(device.ring.request(shared, &export), Ok(HResult::OK));
    let claim = || {
        device
            .process()
            .transport
            .create_blob(guest.adapter.new_resource(), export.blob_id, 4096)
            .is_ok()
    };
    assert_eq!([claim(), claim()], [true, false]);

    let pending = (1000..).take_while(|&id| {
        device.ring.request(
            shared,
            &ExportBlob {
                blob_id: BlobId(id),
                ..export
            },
        ) == Ok(HResult::OK)
    });
    assert_eq!(pending.count(), 1024);
}

#[test]
fn scanout_keeps_a_textures_channel_order() {
    let guest = TestGuest::default();
    for format in [
        Format::B8G8R8A8_UNORM,
        Format::B8G8R8X8_UNORM,
        Format::R8G8B8A8_UNORM,
        Format::R10G10B10A2_UNORM,
        Format::R16G16B16A16_FLOAT,
    ] {
        let mut canvas = Canvas::on_device(guest.device(), [250, 20], format);
        canvas.fill(0xff_4000);
        canvas.device.finish_frame().unwrap();
        guest
            .adapter
            .wait(guest.adapter.flip(&canvas.texture.as_allocation()).unwrap())
            .unwrap();
        assert_eq!(
            guest.screen(),
            ([250, 20], vec![0xff_4000; 5000]),
            "{format:?}"
        );
    }
}
