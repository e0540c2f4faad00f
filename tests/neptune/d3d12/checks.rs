//! Handles, addresses and ranges that the library would have trusted.

use despina_driver::Error;
use despina_neptune::Options;
use despina_test_image::pipeline12::{create_pipeline, pipeline_desc, target_desc};
use despina_test_support::{TestGuest, shaders};
use despina_wire::neptune::calls::{d3d12_device as device, d3d12_graphics_command_list as list};
use despina_wire::neptune::d3d12::*;
use despina_wire::neptune::types::{Rect, Region};
use despina_wire::neptune::{Blob, HResult};

use super::canvas::{COMMON, Canvas12, SIDE, floats};
use super::guest;

#[test]
fn handles_and_addresses_are_the_same_small_numbers_in_every_process() {
    let guest = guest();
    let [first, second] = [(); 2].map(|()| {
        let mut canvas = Canvas12::new(&guest);
        let address = canvas.device.mapped_buffer(4).unwrap().address;
        [
            canvas.targets.cpu(0).0,
            canvas.views.cpu(0).0,
            canvas.views.gpu(0).0,
            address.0,
        ]
    });
    assert_eq!(first, second);
    assert!(
        first.iter().all(|number| (1..1 << 20).contains(number)),
        "{first:x?}"
    );
}

#[test]
fn calls_with_forged_numbers_are_left_out_and_the_rest_of_the_list_runs() {
    let guest = guest();
    let mut canvas = Canvas12::new(&guest);
    canvas.fill(0x33_6699);
    let (device, views, resource) = (&mut canvas.device, canvas.views, canvas.texture);
    let buffer = device.upload(&[0xff; 1024]).unwrap();

    let past_the_end = canvas.targets.cpu(2);
    for descriptor in [
        past_the_end,
        views.cpu(4),
        CpuDescriptor(views.cpu(0).0 + 8),
        CpuDescriptor(0x7fff_dead_b000),
    ] {
        device
            .call(&device::CreateShaderResourceView {
                resource,
                desc: None,
                descriptor,
            })
            .unwrap();
        device
            .call(&device::CreateRenderTargetView {
                resource,
                desc: None,
                descriptor,
            })
            .unwrap();
        device
            .record(&list::ClearRenderTargetView {
                view: descriptor,
                color: floats(0),
                ..Default::default()
            })
            .unwrap();
        device
            .record(&list::SetGraphicsRootDescriptorTable {
                index: 1,
                base_descriptor: GpuDescriptor(descriptor.0),
            })
            .unwrap();
    }
    let kind = DescriptorHeapType::CBV_SRV_UAV;
    device
        .call(&device::CopyDescriptorsSimple {
            count: 1 << 20,
            dst_start: views.cpu(0),
            src_start: views.cpu(1),
            kind,
        })
        .unwrap();
    device
        .record(&list::SetGraphicsRoot32BitConstants {
            index: 0,
            num_values: 4,
            values: Blob(&[0; 16]),
            offset: 1,
        })
        .unwrap();
    device
        .record(&list::SetGraphicsRootConstantBufferView {
            index: 70,
            address: buffer.address,
        })
        .unwrap();
    let views = vec![VertexBufferView {
        buffer_location: GpuAddress(1 << 40),
        size_in_bytes: 64,
        stride_in_bytes: 4,
    }];
    device
        .record(&list::IASetVertexBuffers {
            start_slot: 0,
            num_views: 1,
            views,
        })
        .unwrap();
    device
        .record(&list::CopyBufferRegion {
            dst_buffer: buffer.id,
            dst_offset: 512,
            src_buffer: buffer.id,
            src_offset: 0,
            num_bytes: 1 << 30,
        })
        .unwrap();

    // The footprint needs more than the buffer has.
    let (placed, _) = device.footprint(target_desc([SIDE; 2])).unwrap();
    let dst = Some(TextureCopyLocation::subresource(resource, 0));
    device
        .record(&list::CopyTextureRegion {
            dst,
            src: Some(TextureCopyLocation::footprint(buffer.id, placed)),
            ..Default::default()
        })
        .unwrap();
    let src_box = Some(Region {
        left: 64,
        top: 0,
        front: 0,
        right: 1 << 20,
        bottom: 1 << 20,
        back: 9,
    });
    device
        .record(&list::CopyTextureRegion {
            dst,
            src: dst,
            src_box,
            ..Default::default()
        })
        .unwrap();
    canvas.assert_filled(0x33_6699);

    let huge = Rect {
        left: i32::MIN,
        top: i32::MIN,
        right: i32::MAX,
        bottom: i32::MAX,
    };
    canvas
        .device
        .record(&list::ClearRenderTargetView {
            view: canvas.targets.cpu(0),
            color: floats(0x99_6633),
            num_rects: 1,
            rects: &[huge],
        })
        .unwrap();
    canvas.assert_filled(0x99_6633);
}

#[test]
fn a_descriptor_may_outlive_its_texture_and_the_memory_comes_back() {
    let mut options = Options::default();
    options.memory_limit = Some(64 << 20);
    let guest = TestGuest::with_d3d12(options);
    let mut canvas = Canvas12::new(&guest);
    let pipeline_state = create_pipeline(
        &mut canvas.device,
        pipeline_desc(canvas.root_signature, shaders::COVER, shaders::COPY),
    )
    .unwrap();

    // Together these are four times the limit.
    for _ in 0..16 {
        let device = &mut canvas.device;
        let resource = device
            .resource(target_desc([2048; 2]), HeapFlags::empty())
            .unwrap();
        device
            .call(&device::CreateShaderResourceView {
                resource,
                desc: None,
                descriptor: canvas.views.cpu(0),
            })
            .unwrap();
        device.base.release(resource).unwrap();
        device
            .record(&list::SetPipelineState { pipeline_state })
            .unwrap();
        device
            .record(&list::SetGraphicsRootDescriptorTable {
                index: 1,
                base_descriptor: canvas.views.gpu(0),
            })
            .unwrap();
        canvas.draw();
        canvas.assert_filled(0);
    }
    let too_large = canvas
        .device
        .resource(target_desc([8192; 2]), HeapFlags::empty());
    assert!(
        matches!(too_large, Err(Error::Call(_, HResult::OUT_OF_MEMORY))),
        "{too_large:?}"
    );
}

#[test]
fn new_memory_never_shows_what_another_process_drew() {
    let guest = guest();
    for _ in 0..3 {
        let mut canvas = Canvas12::new(&guest);
        canvas.assert_filled(0);
        canvas.fill(0xff_ffff);
        canvas.assert_filled(0xff_ffff);
        canvas.device.base.process().end().unwrap();
    }
}

#[test]
fn a_barrier_that_is_not_valid_fails_its_list() {
    let guest = guest();
    let mut canvas = Canvas12::new(&guest);
    canvas
        .device
        .transition(
            canvas.texture,
            COMMON,
            ResourceStates::RENDER_TARGET | ResourceStates::COPY_SOURCE,
        )
        .unwrap();
    assert_eq!(
        canvas.device.finish(),
        Err(Error::Call("Close", HResult::INVALID_ARG))
    );
}
