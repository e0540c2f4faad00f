//! Creations and getters that are unusual, but that Windows or DXVK accepts.

use despina_driver::neptune::{Device, Ring};
use despina_test_support::{Canvas, TestGuest};
use despina_wire::neptune::calls::{d3d11, device, device_context as context};
use despina_wire::neptune::interfaces::Unknown;
use despina_wire::neptune::types::*;
use despina_wire::neptune::{Blob, Guid, HResult, Id};

#[test]
fn a_device_of_level_9_draws_to_a_shared_texture() {
    let process = TestGuest::default().process();
    let mut ring = Ring::new(&process, Ring::PRIMARY_SIZE).unwrap();
    let id = process.new_id();
    let immediate_context = process.new_id();
    let levels = &[FeatureLevel::LEVEL_9_3];
    let create = d3d11::D3D11CreateDevice {
        levels,
        feature_levels: 1,
        device: id,
        immediate_context,
        ..Default::default()
    };
    assert_eq!(
        ring.ask(Id::<Unknown>::NULL, &create)
            .unwrap()
            .feature_level
            .0,
        levels[0]
    );
    assert_eq!(ring.ask(id, &device::GetFeatureLevel {}), Ok(levels[0]));
    let device = Device::on(
        ring,
        Id::new(id.erase()),
        Id::new(immediate_context.erase()),
    );
    Canvas::on_device(device, [4, 4], Format::B8G8R8A8_UNORM).assert_healthy();
}

#[test]
fn a_row_or_a_volume_that_asks_to_be_shared_is_created() {
    let mut device = TestGuest::default().device();
    let format = Format::R8_UNORM;
    let misc_flags = MiscFlags::SHARED;
    let desc = Some(Texture1dDesc {
        width: 4,
        array_size: 1,
        format,
        misc_flags,
        ..Default::default()
    });
    let row = device::CreateTexture1D {
        desc,
        texture: device.process().new_id(),
        ..Default::default()
    };
    assert_eq!(device.ring.ask(device.id, &row), Ok(HResult::OK));
    let desc = Some(Texture3dDesc {
        width: 4,
        height: 4,
        depth: 4,
        format,
        misc_flags,
        ..Default::default()
    });
    let volume = device::CreateTexture3D {
        desc,
        texture: device.process().new_id(),
        ..Default::default()
    };
    assert_eq!(device.ring.ask(device.id, &volume), Ok(HResult::OK));
}

#[test]
fn a_getter_may_claim_any_amount_of_room() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let reply = device
        .ring
        .ask(
            device.context,
            &context::RSGetViewports {
                num_viewports: Some(u32::MAX),
            },
        )
        .unwrap();
    assert_eq!(
        (reply.num_viewports, reply.viewports[0].width),
        (Some(1), 16.0)
    );
    let get = context::PSGetShader {
        pixel_shader: device.process().new_id(),
        class_instances: &[],
        num_class_instances: Some(u32::MAX),
    };
    assert_eq!(
        device
            .ring
            .ask(device.context, &get)
            .unwrap()
            .num_class_instances,
        Some(0)
    );
}

#[test]
fn private_data_may_be_large_and_null_data_of_any_size_removes_it() {
    let mut device = TestGuest::default().device();
    let guid = Some(Guid::from_u128(7));
    for (data, data_size, expected) in [(&[5; 1 << 17][..], 1 << 17, 1 << 17), (&[], u32::MAX, 0)] {
        let set = device::SetPrivateData {
            guid,
            data_size,
            data: Blob(data),
        };
        assert_eq!(device.ring.ask(device.id, &set), Ok(HResult::OK));
        let size = device
            .ring
            .ask(
                device.id,
                &device::GetPrivateData {
                    guid,
                    data_size: Some(0),
                },
            )
            .unwrap()
            .data_size;
        assert_eq!(size, Some(expected));
    }
}
