//! Queues that wait, and the rings that feed them.

use despina_driver::neptune::{Device12, Ring};
use despina_test_image::pipeline12::pipeline_desc;
use despina_test_support::{Canvas, let_other_threads_run, shaders};
use despina_wire::neptune::calls::{
    d3d12_command_queue as queue, d3d12_device as device, d3d12_fence as fence,
    d3d12_graphics_command_list as list,
};
use despina_wire::neptune::{HResult, Id, Interface};

use super::canvas::Canvas12;
use super::guest;
use crate::{SMALL_RING, stall_ring};

#[test]
fn a_queue_that_waits_holds_up_no_other_queue_or_process() {
    let guest = guest();
    let mut device = Device12::new(&guest.process()).unwrap();
    let [gate, passed] = [(); 2].map(|()| device.create_fence().unwrap());
    let waiting = device.create_queue().unwrap();
    device
        .base
        .ring
        .send(
            waiting,
            &queue::Wait {
                fence: gate,
                value: 1,
            },
        )
        .unwrap();
    device
        .base
        .ring
        .send(
            waiting,
            &queue::Signal {
                fence: passed,
                value: 7,
            },
        )
        .unwrap();
    let value = |device: &mut Device12| {
        device.finish().unwrap();
        device
            .base
            .ring
            .ask(passed, &fence::GetCompletedValue {})
            .unwrap()
            .0
    };
    assert_eq!(value(&mut device), 0);

    Canvas::new(&guest).assert_healthy();
    let mut other = Canvas12::new(&guest);
    other.fill(0x11_2233);
    other.assert_filled(0x11_2233);
    assert_eq!(value(&mut device), 0);

    device
        .base
        .ring
        .send(
            device.queue,
            &queue::Signal {
                fence: gate,
                value: 1,
            },
        )
        .unwrap();
    assert_eq!(value(&mut device), 7);
}

#[test]
fn executing_an_open_list_removes_the_device_and_leaves_nobody_waiting() {
    let guest = guest();
    let mut device = Device12::new(&guest.process()).unwrap();
    let fence = device.create_fence().unwrap();
    let ring = &mut device.base.ring;
    ring.send(
        device.queue,
        &queue::ExecuteCommandLists {
            num_lists: 1,
            lists: &[device.list.upcast()],
        },
    )
    .unwrap();
    assert_eq!(
        ring.ask(device.id, &device::GetDeviceRemovedReason {}),
        Ok(HResult::INVALID_CALL)
    );
    assert_eq!(
        ring.ask(fence, &fence::GetCompletedValue {}).unwrap().0,
        u64::MAX
    );
    assert!(device.finish().is_err());
}

#[test]
fn closing_a_list_waits_for_a_pipeline_that_another_ring_has_yet_to_create() {
    let guest = guest();
    let mut canvas = Canvas12::new(&guest);
    let process = canvas.device.base.process().clone();
    let mut loader = Ring::new(&process, SMALL_RING * 16).unwrap();
    let go_on = stall_ring(&mut loader);
    let pipeline = process.new_id();
    let desc = Some(pipeline_desc(
        canvas.root_signature,
        shaders::COVER,
        shaders::ORANGE,
    ));
    loader
        .send(
            canvas.device.id,
            &device::CreateGraphicsPipelineState {
                desc,
                iid: Some(Interface::D3d12PipelineState.iid()),
                pipeline,
            },
        )
        .unwrap();

    canvas
        .device
        .record(&list::SetPipelineState {
            pipeline_state: Id::new(pipeline.erase()),
        })
        .unwrap();
    canvas.draw();
    let (list, queue) = (canvas.device.list, canvas.device.queue);
    let ring = &mut canvas.device.base.ring;
    ring.send(list, &list::Close {}).unwrap();
    ring.send(
        queue,
        &queue::ExecuteCommandLists {
            num_lists: 1,
            lists: &[list.upcast()],
        },
    )
    .unwrap();
    let_other_threads_run();
    process.submit(&go_on).unwrap();

    let allocator = canvas
        .device
        .create(|iid, allocator| device::CreateCommandAllocator {
            iid,
            allocator,
            ..Default::default()
        })
        .unwrap();
    canvas
        .device
        .record(&list::Reset {
            allocator,
            initial_state: Id::NULL,
        })
        .unwrap();
    canvas.assert_filled(0xff_6600);
}
