//! Events and fences, through the whole device. The orders in which their parts can come have unit
//! tests.

use despina_driver::kernel::RequestId;
use despina_driver::neptune::Device;
use despina_test_support::{Canvas, TestGuest, let_other_threads_run};
use despina_wire::gpu::Timeline;
use despina_wire::neptune::calls::{
    device_context3, device_context4, device5, dxgi_device2, fence,
};
use despina_wire::neptune::interfaces::{DxgiDevice2, Fence};
use despina_wire::neptune::transport::{ArmFence, ArmFlags, EventRegister, EventRelease, GateWait};
use despina_wire::neptune::{CommandType, EventToken, HResult, Header, Id, Interface, ObjectId};
use zerocopy::IntoBytes;

const TOKEN: EventToken = EventToken(0x1f4);

pub(crate) fn create_fence(device: &mut Device, initial_value: u64) -> Id<Fence> {
    let returned_interface = Some(Interface::Fence.iid());
    // With the shared flag, which must never reach DXVK.
    Id::new(
        device
            .create(|fence| device5::CreateFence {
                initial_value,
                flags: 2,
                returned_interface,
                fence,
            })
            .unwrap()
            .erase(),
    )
}

fn arm(device: &mut Device, token: EventToken, timeline: u8) -> RequestId {
    let arm = ArmFence {
        token,
        timeline: Timeline(timeline.into()),
        flags: ArmFlags::empty(),
    };
    assert_eq!(device.ring.request(ObjectId::NULL, &arm), Ok(HResult::OK));
    device.process().transport.submit(timeline, &[]).unwrap()
}

pub(crate) fn await_value(
    device: &mut Device,
    fence: Id<Fence>,
    value: u64,
    event: EventToken,
    timeline: u8,
) -> RequestId {
    let request_id = arm(device, event, timeline);
    assert_eq!(
        device
            .ring
            .ask(fence, &fence::SetEventOnCompletion { value, event }),
        Ok(HResult::OK)
    );
    request_id
}

#[test]
fn a_fence_retires_at_its_value_and_holds_back_only_its_own_timeline() {
    let guest = TestGuest::default();
    let mut device = guest.device();
    let fence = create_fence(&mut device, 1);
    let [third, second_behind_it, second, first] =
        [(3, 32), (2, 32), (2, 33), (1, 63)].map(|(value, timeline)| {
            await_value(
                &mut device,
                fence,
                value,
                EventToken(value * 100 + u64::from(timeline)),
                timeline,
            )
        });
    guest.adapter.wait(first).unwrap();
    device
        .run(&device_context4::Signal { fence, value: 2 })
        .unwrap();
    guest.adapter.wait(second).unwrap();
    let_other_threads_run();
    assert_eq!(
        [third, second_behind_it].map(|request_id| guest.adapter.is_answered(request_id)),
        [Ok(false); 2]
    );
    assert_eq!(
        device
            .ring
            .ask(fence, &fence::GetCompletedValue {})
            .unwrap()
            .0,
        2
    );
    device
        .run(&device_context4::Signal { fence, value: 3 })
        .unwrap();
    guest.adapter.wait(second_behind_it).unwrap();
    assert_eq!(guest.adapter.is_answered(third), Ok(true));
}

#[test]
fn an_event_fires_after_its_token_and_its_fence_object_are_released() {
    let guest = TestGuest::default();
    let mut canvas = Canvas::new(&guest);
    let device = &mut canvas.device;
    let fence = create_fence(device, 0);
    device
        .process()
        .submit(&EventRegister { token: TOKEN })
        .unwrap();
    let request_id = await_value(device, fence, 1, TOKEN, 40);
    device
        .process()
        .submit(&EventRelease { token: TOKEN })
        .unwrap();
    let_other_threads_run();
    assert_eq!(guest.adapter.is_answered(request_id), Ok(false));
    device
        .run(&device_context4::Signal { fence, value: 1 })
        .unwrap();
    device.release(fence).unwrap();
    guest.adapter.wait(request_id).unwrap().check().unwrap();
}

#[test]
fn flushing_with_an_event_fires_it_and_so_does_a_call_that_fails() {
    let guest = TestGuest::default();
    let mut device = guest.device();
    let request_id = arm(&mut device, TOKEN, 32);
    device
        .run(&device_context3::Flush1 {
            event: TOKEN,
            ..Default::default()
        })
        .unwrap();
    guest.adapter.wait(request_id).unwrap().check().unwrap();

    let (dxgi, request_id): (Id<DxgiDevice2>, _) = (
        device.query_interface(device.id).unwrap(),
        arm(&mut device, TOKEN, 32),
    );
    assert_eq!(
        device
            .ring
            .ask(dxgi, &dxgi_device2::EnqueueSetEvent { event: TOKEN }),
        Ok(HResult::OK)
    );
    guest.adapter.wait(request_id).unwrap().check().unwrap();

    let no_fence = Id::<Fence>::new(device.id.erase());
    let request_id = arm(&mut device, TOKEN, 32);
    assert_eq!(
        device.ring.ask(
            no_fence,
            &fence::SetEventOnCompletion {
                value: 1,
                event: TOKEN
            }
        ),
        Ok(HResult::INVALID_ARG)
    );
    guest
        .machine
        .timeout
        .set(std::time::Duration::from_secs(20));
    guest.adapter.wait(request_id).unwrap();
}

#[test]
fn a_value_that_never_comes_parks_neither_the_ring_nor_the_gpu() {
    let guest = TestGuest::default();
    let mut canvas = Canvas::new(&guest);
    let mut bystander = Canvas::new(&guest);
    let device = &mut canvas.device;
    let fence = create_fence(device, 0);
    device
        .run(&device_context4::Wait { fence, value: 9 })
        .unwrap();
    let wait = |value| fence::SetEventOnCompletion {
        value,
        event: EventToken(0),
    };
    assert_eq!(
        device.ring.ask(fence, &wait(9)),
        Ok(HResult::WAS_STILL_DRAWING)
    );
    // Backwards too, which a Vulkan semaphore could not do.
    for value in [5, 2] {
        device
            .run(&device_context4::Signal { fence, value })
            .unwrap();
        assert_eq!(device.ring.ask(fence, &wait(value)), Ok(HResult::OK));
    }
    canvas.assert_healthy();
    bystander.assert_healthy();
}

#[test]
fn every_pending_fence_retires_when_its_context_fails_or_is_destroyed() {
    let guest = TestGuest::default();
    for is_fatal in [true, false] {
        let mut device = guest.device();
        let fence = create_fence(&mut device, 0);
        let armed = await_value(&mut device, fence, 1, TOKEN, 32);
        let unarmed = device.process().transport.submit(33, &[]).unwrap();
        if is_fatal {
            device
                .ring
                .write(
                    Header {
                        kind: CommandType(0x00ff_0000),
                        size: 24,
                        ..Header::default()
                    }
                    .as_bytes(),
                )
                .unwrap();
        } else {
            device.process().end().unwrap();
        }
        for request_id in [armed, unarmed] {
            drop(guest.adapter.wait(request_id).unwrap());
        }
        let later = device.process().transport.submit(34, &[]).unwrap();
        assert!(guest.adapter.wait(later).unwrap().header.kind.is_error());
    }
}

#[test]
fn timelines_outside_the_events_range_never_wait() {
    let guest = TestGuest::default();
    let mut device = guest.device();
    let reply = |timeline| {
        guest
            .adapter
            .wait(device.process().transport.submit(timeline, &[]).unwrap())
            .unwrap()
            .header
            .kind
    };
    assert_eq!(
        [0, 31, 64, 255].map(|timeline| reply(timeline).is_error()),
        [false, false, true, true]
    );

    let held = device.process().transport.submit(50, &[]).unwrap();
    guest
        .adapter
        .capset(despina_wire::gpu::CapsetId::NEPTUNE)
        .unwrap();
    assert_eq!(
        device.ring.request(
            ObjectId::NULL,
            &GateWait {
                timeline: Timeline(50),
                ..GateWait::default()
            }
        ),
        Ok(HResult::INVALID_ARG)
    );
    guest.adapter.wait(held).unwrap();
}
