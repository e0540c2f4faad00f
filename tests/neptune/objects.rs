//! Ids: failed creations, interfaces, releases, and what other rings and devices may use.

use std::thread;
use std::time::Duration;

use despina_driver::kernel::Delivery;
use despina_driver::neptune::{Ring, command, texture_desc};
use despina_neptune::Options;
use despina_test_image::Pipeline;
use despina_test_support::{Canvas, TestGuest, eventually};
use despina_wire::neptune::calls::{
    buffer, d3d11, device, device_context as context, dxgi_resource, texture2d, view,
};
use despina_wire::neptune::interfaces::{
    Buffer, DeviceContext, DeviceContext4, DxgiResource, Resource, Texture2D, Unknown,
};
use despina_wire::neptune::transport::{QueryInterface, WaitPeer};
use despina_wire::neptune::types::{BindFlags, Format};
use despina_wire::neptune::{CommandType, Guid, HResult, Handle, Header, Id, Interface, ObjectId};
use zerocopy::IntoBytes;

use crate::shorthands::Shorthands;
use crate::{SMALL_RING, buffer_on_stalled_ring, is_resource, stall_ring};

/// Asks for another id for a buffer, and does not wait.
fn post_alias(ring: &mut Ring, buffer: Id<Buffer>) -> Id<Resource> {
    let alias = ring.process.new_id::<Resource>();
    let query = QueryInterface {
        iid: Interface::Resource.iid(),
        new_id: alias.erase(),
    };
    ring.post(buffer.erase(), &query).unwrap();
    alias
}

#[test]
fn a_failed_creation_and_all_that_is_built_on_it_are_survived() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let texture = device
        .texture(&texture_desc(
            1 << 20,
            1,
            Format::B8G8R8A8_UNORM,
            BindFlags::SHADER_RESOURCE,
        ))
        .unwrap();
    let view = device.shader_view(texture).unwrap();
    device.bind_picture(view).unwrap();
    device.update(texture, None, 4, &[0; 4]).unwrap();
    assert_eq!(
        device.ring.ask(texture, &texture2d::GetDesc {}).unwrap(),
        Default::default()
    );
    assert!(device.query_interface::<Resource, _>(texture).is_err());
    device.release(view).unwrap();
    canvas.assert_healthy();
}

#[test]
fn releasing_or_unregistering_an_unknown_id_is_no_fault() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let ring = &mut canvas.device.ring;
    ring.release(ObjectId(12345), &[]).unwrap();
    ring.release(ObjectId::NULL, &[]).unwrap();
    ring.write(
        Header {
            kind: CommandType::UNREGISTER_QUERY,
            object: ObjectId(12345),
            size: 24,
            ..Header::default()
        }
        .as_bytes(),
    )
    .unwrap();
    canvas.assert_healthy();
}

#[test]
fn a_release_does_not_overtake_uses_on_another_ring_nor_hold_up_its_own() {
    let mut device = TestGuest::default().device();
    let buffer = device.vertex_buffer();
    device.ring.drain().unwrap();
    let mut other = Ring::new(device.process(), SMALL_RING).unwrap();
    let go_on = stall_ring(&mut other);
    let alias = post_alias(&mut other, buffer);

    device
        .ring
        .release(buffer.erase(), &[other.mark()])
        .unwrap();
    assert!(is_resource(&mut device.ring, buffer));
    device.process().submit(&go_on).unwrap();
    other.drain().unwrap();
    assert!(is_resource(&mut device.ring, alias));
    eventually("the release happens", || {
        !is_resource(&mut device.ring, buffer)
    });
}

#[test]
fn a_use_waits_for_the_creation_on_another_ring() {
    let mut device = TestGuest::default().device();
    let (buffer, _other, go_on) = buffer_on_stalled_ring(&device);
    let alias = post_alias(&mut device.ring, buffer);
    // A busy host can be this late.
    thread::sleep(Duration::from_millis(1500));
    device.process().submit(&go_on).unwrap();
    assert!(is_resource(&mut device.ring, alias));
}

#[test]
fn a_use_gives_up_if_the_creation_waits_for_it() {
    let mut options = Options::default();
    options.time_limit = Some(Duration::from_secs(3600));
    let mut device = TestGuest::new(options, Delivery::MsiX).device();
    let mut other = Ring::new(device.process(), SMALL_RING).unwrap();

    // The other ring has commands left, and so might create the object, until the use has run.
    let mut mark = device.ring.mark();
    mark.seqno = mark.seqno.after(1);
    other.post(ObjectId::NULL, &WaitPeer { mark }).unwrap();
    let missing = device.process().new_id();
    let alias = post_alias(&mut device.ring, missing);

    assert!(!is_resource(&mut device.ring, alias));
    other.drain().unwrap();
}

#[test]
fn an_id_serves_as_any_interface_that_its_object_has_and_as_no_other() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let buffer = device.vertex_buffer();
    let unknown: Id<Unknown> = device.query_interface(buffer).unwrap();
    assert_eq!(
        device
            .ring
            .ask(Id::<Buffer>::new(unknown.erase()), &buffer::GetDesc {})
            .unwrap()
            .desc
            .0
            .byte_width,
        64
    );
    // A texture's description is longer than a buffer's, and a context's table longer than
    // either's.
    assert_eq!(
        device
            .ring
            .ask(
                Id::<Texture2D>::new(unknown.erase()),
                &texture2d::GetDesc {}
            )
            .unwrap(),
        Default::default()
    );
    device
        .ring
        .send(Id::<DeviceContext>::new(buffer.erase()), &context::Flush {})
        .unwrap();
    device.bind_picture(Id::new(buffer.erase())).unwrap();
    let as_target = [Id::new(device.id.erase())];
    device
        .run(&context::OMSetRenderTargets {
            num_views: 1,
            render_target_views: &as_target,
            ..Default::default()
        })
        .unwrap();
    canvas.assert_healthy();
}

#[test]
fn each_id_owns_a_reference_and_an_id_in_use_keeps_its_object() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let texture = device
        .texture(&texture_desc(
            8,
            4,
            Format::R8_UNORM,
            BindFlags::SHADER_RESOURCE,
        ))
        .unwrap();
    let view = device.shader_view(texture).unwrap();
    device.release(texture).unwrap();
    let resource = device.process().new_id();
    device
        .ring
        .send(view, &view::GetResource { resource })
        .unwrap();
    device.release(view).unwrap();
    let texture = Id::<Texture2D>::new(resource.erase());
    let desc = Some(texture_desc(
        2,
        2,
        Format::R8_UNORM,
        BindFlags::SHADER_RESOURCE,
    ));
    device
        .ring
        .send(
            device.id,
            &device::CreateTexture2D {
                desc,
                texture,
                ..Default::default()
            },
        )
        .unwrap();
    assert_eq!(
        device
            .ring
            .ask(texture, &texture2d::GetDesc {})
            .unwrap()
            .desc
            .0
            .width,
        8
    );
}

#[test]
fn objects_of_one_device_are_refused_on_another() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0x00_ff00);
    let process = canvas.device.process().clone();
    let device = process.new_id();
    let immediate_context = process.new_id();
    let ring = &mut canvas.device.ring;
    let created = ring.ask(
        Id::<Unknown>::NULL,
        &d3d11::D3D11CreateDevice {
            device,
            immediate_context,
            ..Default::default()
        },
    );
    assert_eq!(created.unwrap().result, HResult::OK);
    let clear = context::ClearRenderTargetView {
        render_target_view: canvas.view,
        color_rgba: [1.0; 4],
    };
    ring.send(immediate_context, &clear).unwrap();
    ring.send(immediate_context, &context::Flush {}).unwrap();
    assert_eq!(canvas.colour(), 0x00_ff00);
}

#[test]
fn handles_and_private_interfaces_are_out_of_reach() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let returned_interface = Some(Interface::Texture2D.iid());
    let resource = device.process().new_id();
    let open = device::OpenSharedResource {
        handle: Handle(3),
        returned_interface,
        resource,
    };
    assert_eq!(
        device.ring.ask(device.id, &open).unwrap(),
        HResult::INVALID_ARG
    );
    let shared: Id<DxgiResource> = device.query_interface(canvas.texture.id).unwrap();
    let reply = device
        .ring
        .ask(shared, &dxgi_resource::GetSharedHandle {})
        .unwrap();
    assert_eq!(
        (reply.result, reply.shared_handle),
        (HResult::INVALID_ARG, Handle(0))
    );

    // DXVK's Vulkan interface, and ID3D11VideoDevice.
    for iid in [
        0xe2ef5fa5_dc21_4af7_90c4_f67ef6a09323,
        0x10ec4d5b_975a_4689_b9e4_d0aac30fe333,
    ]
    .map(Guid::from_u128)
    {
        let result = device.ring.request(
            device.id.erase(),
            &QueryInterface {
                iid,
                new_id: resource.erase(),
            },
        );
        assert_eq!(result, Ok(HResult::NO_INTERFACE));
    }
    // IDXGIFactory::CreateSwapChain, and a method of a swap chain.
    for kind in [0xff00_0b03, 0xff00_0a00].map(CommandType) {
        let reply = device
            .ring
            .exchange(
                Header {
                    kind,
                    size: 24,
                    ..Header::default()
                }
                .as_bytes(),
                16,
            )
            .unwrap();
        assert_eq!(reply, [HResult::UNSUPPORTED.0, 0, 0]);
    }
    canvas.assert_healthy();
}

#[test]
fn a_reply_that_outgrows_the_guests_window_fails_without_ending_the_context() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let header = Header {
        kind: <texture2d::GetDesc as despina_wire::neptune::Call>::TYPE,
        object: canvas.texture.id.erase(),
        size: 24,
        ..Header::default()
    };
    assert_eq!(
        canvas.device.ring.exchange(header.as_bytes(), 16).unwrap(),
        [HResult::OUT_OF_MEMORY.0, 0, 0]
    );
    canvas.assert_healthy();
}

#[test]
fn calls_on_one_context_from_two_rings_take_turns() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.set_colour(0x44_5566);
    canvas.device.ring.drain().unwrap();
    let context: Id<DeviceContext4> = canvas.device.context;
    let mut other = Ring::new(canvas.device.process(), Ring::PRIMARY_SIZE).unwrap();
    let releases = [stall_ring(&mut canvas.device.ring), stall_ring(&mut other)];
    for ring in [&mut canvas.device.ring, &mut other] {
        for _ in 0..3000 {
            ring.send(
                context,
                &context::Draw {
                    vertex_count: 3,
                    start_vertex_location: 0,
                },
            )
            .unwrap();
        }
    }
    let both = releases
        .map(|release| command(ObjectId::NULL, &release))
        .concat();
    other
        .process
        .adapter()
        .forget(other.process.transport.submit(0, &both).unwrap());
    other.drain().unwrap();
    assert_eq!(canvas.colour(), 0x44_5566);
}
