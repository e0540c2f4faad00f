//! What the adapter and its devices say about themselves.

use despina_test_support::TestGuest;
use despina_wire::neptune::calls::{
    d3d11, device, device2, dxgi, dxgi_adapter, dxgi_adapter1, dxgi_device, dxgi_factory1,
    dxgi_object,
};
use despina_wire::neptune::interfaces::{DxgiAdapter1, DxgiDevice, DxgiFactory1, Unknown};
use despina_wire::neptune::types::{Feature, FeatureLevel, Format};
use despina_wire::neptune::{Bool, HResult, Id, Interface};

#[test]
fn a_device_gets_the_first_level_that_it_can() {
    let mut ring = TestGuest::default().device().ring;
    let mut create = |levels: &[FeatureLevel]| {
        let device = ring.process.new_id();
        let feature_levels = levels.len().try_into().unwrap();
        let reply = ring
            .ask(
                Id::<Unknown>::NULL,
                &d3d11::D3D11CreateDevice {
                    levels,
                    feature_levels,
                    device,
                    ..Default::default()
                },
            )
            .unwrap();
        assert_eq!(
            ring.ask(device, &device::GetFeatureLevel {}),
            Ok(reply.feature_level.0)
        );
        (reply.result, reply.feature_level.0)
    };
    assert_eq!(create(&[]), (HResult::OK, FeatureLevel::LEVEL_11_0));
    assert_eq!(
        create(&[FeatureLevel::LEVEL_12_1, FeatureLevel::LEVEL_10_0]),
        (HResult::OK, FeatureLevel::LEVEL_10_0)
    );
    assert_eq!(
        create(&[FeatureLevel::LEVEL_12_0]),
        (HResult::UNSUPPORTED, FeatureLevel(0))
    );
}

#[test]
fn a_device_reports_what_works_and_nothing_that_cannot_cross_the_transport() {
    let mut device = TestGuest::default().device();
    let mut feature = |feature, size| {
        let call = device::CheckFeatureSupport {
            feature,
            feature_support_data_size: size,
            ..Default::default()
        };
        let reply = device.ring.ask(device.id, &call).unwrap();
        (
            reply.result,
            despina_test_support::to_words(&reply.feature_support_data.0),
        )
    };
    assert_eq!(feature(Feature::THREADING, 8), (HResult::OK, vec![1, 1]));
    assert_eq!(feature(Feature::THREADING, 4).0, HResult::INVALID_ARG);
    let options1 = feature(Feature::D3D11_OPTIONS1, 16).1;
    let options2 = feature(Feature::D3D11_OPTIONS2, 32).1;
    // Only buffers and textures that are made for it can be mapped.
    assert_eq!([options1[3], options2[5]], [0; 2]);
    let tiers_of_tiles = [options1[0], options2[4]];
    assert_eq!(tiers_of_tiles[0], tiers_of_tiles[1]);

    const RENDER_TARGET: u32 = 0x4000;
    let format = Format::B8G8R8A8_UNORM;
    assert_ne!(
        device
            .ring
            .ask(device.id, &device::CheckFormatSupport { format })
            .unwrap()
            .format_support
            .0
            & RENDER_TARGET,
        0
    );
    let levels = device.ring.ask(
        device.id,
        &device2::CheckMultisampleQualityLevels1 {
            format,
            sample_count: 4,
            flags: 0,
        },
    );
    assert_eq!(levels.unwrap().num_quality_levels.0, 1);
    assert_eq!(
        device
            .ring
            .ask(device.id, &device::GetDeviceRemovedReason {}),
        Ok(HResult::OK)
    );
}

#[test]
fn dxgi_lists_the_one_adapter_that_devices_use() {
    let mut device = TestGuest::default().device();
    let dxgi_device: Id<DxgiDevice> = device.query_interface(device.id).unwrap();
    let process = device.process().clone();
    let ring = &mut device.ring;
    let factory = process.new_id();
    let listed = process.new_id();
    let used = process.new_id();
    let parent = process.new_id();
    let iid = Some(Interface::DxgiFactory1.iid());
    assert_eq!(
        ring.ask(
            Id::<Unknown>::NULL,
            &dxgi::CreateDXGIFactory2 {
                flags: 0,
                iid,
                factory
            }
        ),
        Ok(HResult::OK)
    );
    let factory = Id::<DxgiFactory1>::new(factory.erase());
    let mut list = |index, adapter| {
        ring.ask(factory, &dxgi_factory1::EnumAdapters1 { index, adapter })
            .unwrap()
            .result
    };
    assert_eq!(
        [list(0, listed), list(1, process.new_id())],
        [HResult::OK, HResult::NOT_FOUND]
    );

    ring.send(dxgi_device, &dxgi_device::GetAdapter { adapter: used })
        .unwrap();
    let desc = ring
        .ask(listed, &dxgi_adapter1::GetDesc1 {})
        .unwrap()
        .desc
        .0;
    assert_eq!(
        ring.ask(
            Id::<DxgiAdapter1>::new(used.erase()),
            &dxgi_adapter1::GetDesc1 {}
        )
        .unwrap()
        .desc
        .0
        .description,
        desc.description
    );
    let name: String = desc
        .description
        .0
        .iter()
        .map_while(|&unit| char::from_u32(unit).filter(|&c| c != '\0'))
        .collect();
    assert_eq!(
        name,
        despina_neptune::Backend::load(&Default::default())
            .unwrap()
            .adapter_name()
    );

    let parent = ring
        .ask(used, &dxgi_object::GetParent { iid, parent })
        .unwrap()
        .parent
        .0
        .id;
    assert_eq!(
        ring.ask(
            Id::<DxgiFactory1>::new(parent),
            &dxgi_factory1::IsCurrent {}
        ),
        Ok(Bool::TRUE)
    );
    assert_eq!(
        ring.ask(
            used,
            &dxgi_adapter::EnumOutputs {
                index: 0,
                output: process.new_id()
            }
        )
        .unwrap()
        .result,
        HResult::NOT_FOUND
    );
}
