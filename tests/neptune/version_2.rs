//! Wire version 2, and how version 1 differs. The expected bytes follow the rules of upstream's
//! generator; no such guest has been run.

use despina_driver::kernel::Delivery;
use despina_driver::neptune::{Ring, command};
use despina_neptune::{Options, WireVersion};
use despina_test_support::{Canvas, TestGuest, to_words};
use despina_wire::neptune::calls::{
    device, device_context as context, dxgi, dxgi_factory1, dxgi_object, texture2d1, view,
};
use despina_wire::neptune::interfaces::{DxgiFactory1, Texture2D1, Unknown};
use despina_wire::neptune::transport::QueryInterface;
use despina_wire::neptune::types::{Feature, Format, SamplerDesc, TextureAddressMode};
use despina_wire::neptune::{
    Blob, Call, HResult, Header, Id, Interface, ObjectId, SinceV2, Wire, encode_command,
};
use zerocopy::IntoBytes;

use crate::is_resource;
use crate::raw_command;

fn canvas() -> Canvas {
    let canvas = Canvas::new(&TestGuest::default());
    assert_eq!(canvas.device.process().version, WireVersion::V2);
    canvas
}

fn reference(id: ObjectId, primary: ObjectId, interface: Interface) -> Vec<u32> {
    to_words([id.0, primary.0, interface.number().into()].as_bytes())
}

/// The id and the interface's number in the reply to `QueryInterface`, and the id that was offered.
fn query(ring: &mut Ring, object: ObjectId, interface: Interface) -> ((ObjectId, u32), ObjectId) {
    let new_id = ring.process.new_id::<()>().erase();
    let reply = ring
        .exchange(
            &command(
                object,
                &QueryInterface {
                    iid: interface.iid(),
                    new_id,
                },
            ),
            32,
        )
        .unwrap();
    assert_eq!(HResult(reply[0]), HResult::OK);
    ((ObjectId(reply[1].into()), reply[5]), new_id)
}

#[test]
fn a_higher_tier_keeps_the_id_and_widens_it() {
    let mut canvas = canvas();
    let texture = canvas.texture.id.erase();
    let ring = &mut canvas.device.ring;
    let widened = (texture, Interface::Texture2D1.number());
    let (answer, offered) = query(ring, texture, Interface::Texture2D1);
    assert_eq!(answer, widened);
    assert!(!is_resource(ring, Id::<()>::new(offered)));
    // The guest releases the registration that it has no use for.
    ring.release(texture, &[]).unwrap();
    assert_eq!(
        ring.ask(Id::<Texture2D1>::new(texture), &texture2d1::GetDesc1 {})
            .unwrap()
            .desc
            .0
            .width,
        Canvas::SIDE
    );

    assert_eq!(query(ring, texture, Interface::Texture2D).0, widened);
    ring.release(texture, &[]).unwrap();
    canvas.assert_healthy();
    canvas.device.ring.release(texture, &[]).unwrap();
    assert!(!is_resource(&mut canvas.device.ring, canvas.texture.id));
}

#[test]
fn a_getter_of_a_higher_tier_widens_the_id_too() {
    let mut ring = TestGuest::default().device().ring;
    let factory = ring.process.new_id();
    let adapter = ring.process.new_id();
    let parent = ring.process.new_id();
    let iid = Some(Interface::DxgiFactory1.iid());
    ring.send(
        Id::<Unknown>::NULL,
        &dxgi::CreateDXGIFactory2 {
            flags: 0,
            iid,
            factory,
        },
    )
    .unwrap();
    let factory = Id::<DxgiFactory1>::new(factory.erase());
    ring.send(factory, &dxgi_factory1::EnumAdapters1 { index: 0, adapter })
        .unwrap();
    let iid = Some(Interface::DxgiFactory2.iid());
    let reference = ring
        .ask(adapter, &dxgi_object::GetParent { iid, parent })
        .unwrap()
        .parent
        .0;
    assert_eq!(
        (reference.id, reference.interface_number),
        (factory.erase(), Interface::DxgiFactory2.number())
    );
}

/// The guest's wrapper for a bare resource has no method of a texture.
#[test]
fn an_id_is_not_widened_to_another_family() {
    let mut canvas = canvas();
    let ring = &mut canvas.device.ring;
    let resource = Id::new(ObjectId(9999));
    ring.release(canvas.texture.id.erase(), &[]).unwrap();
    assert_eq!(
        ring.ask(canvas.view, &view::GetResource { resource })
            .unwrap()
            .resource
            .0
            .id,
        resource.erase()
    );
    let ((id, number), offered) = query(ring, resource.erase(), Interface::Texture2D);
    assert_eq!((id, number), (offered, Interface::Texture2D.number()));
    assert_eq!(
        query(ring, resource.erase(), Interface::Texture2D1).0,
        (id, Interface::Texture2D1.number())
    );
}

#[test]
fn each_id_of_a_state_that_was_made_twice_answers_for_itself() {
    let mut device = TestGuest::default().device();
    let [address_u, address_v, address_w] = [TextureAddressMode::WRAP; 3];
    let sampler_desc = Some(SamplerDesc {
        address_u,
        address_v,
        address_w,
        ..Default::default()
    });
    let ids = [(); 2].map(|()| {
        device.create(|sampler_state| device::CreateSamplerState {
            sampler_desc,
            sampler_state,
        })
    });
    for id in ids.map(|id| id.unwrap().erase()) {
        assert_eq!(
            query(&mut device.ring, id, Interface::DeviceChild).0,
            (id, Interface::SamplerState.number())
        );
    }
}

#[test]
fn version_1_files_each_id_as_offered_and_replies_without_references() {
    let mut options = Options::default();
    options.wire_version = WireVersion::V1;
    let mut canvas = Canvas::new(&TestGuest::new(options, Delivery::MsiX));
    let ring = &mut canvas.device.ring;
    let resource = Id::new(ObjectId(9999));
    assert_eq!(ring.process.version, WireVersion::V1);
    assert_eq!(
        ring.ask(canvas.view, &view::GetResource { resource })
            .unwrap(),
        Default::default()
    );
    assert!(is_resource(ring, resource));
    let ((id, _), offered) = query(ring, canvas.texture.id.erase(), Interface::Texture2D1);
    assert_eq!(id, offered);
    canvas.assert_healthy();
}

#[test]
fn a_count_of_all_ones_is_an_array_with_no_elements() {
    let mut canvas = canvas();
    let kind = context::RSSetViewports::TYPE;
    let object = canvas.device.context.erase();
    let bytes = raw_command(kind, object, |bytes| {
        0_u32.encode(bytes);
        u64::MAX.encode(bytes);
    });
    canvas.device.ring.write(&bytes).unwrap();
    let get = context::RSGetViewports {
        num_viewports: Some(0),
    };
    assert_eq!(
        canvas
            .device
            .ring
            .ask(canvas.device.context, &get)
            .unwrap()
            .num_viewports,
        Some(0)
    );
}

#[test]
fn a_getter_answers_with_the_id_that_its_object_has_and_counts_a_registration() {
    let mut canvas = canvas();
    let texture = canvas.texture.id;
    let offered = canvas.device.process().new_id();
    let ring = &mut canvas.device.ring;
    let reported = ring
        .ask(canvas.view, &view::GetResource { resource: offered })
        .unwrap()
        .resource
        .0;
    assert_eq!(
        (reported.id, reported.primary_id, reported.interface_number),
        (texture.erase(), texture.erase(), 54)
    );
    assert!(!is_resource(ring, offered));
    for is_still_there in [true, false] {
        ring.release(texture.erase(), &[]).unwrap();
        assert_eq!(is_resource(ring, texture), is_still_there);
    }
}

#[test]
fn references_stand_bare_among_the_outputs_with_zeros_for_null() {
    let mut canvas = canvas();
    let process = canvas.device.process().clone();
    let constants = canvas.constants.erase();
    let call = context::PSGetConstantBuffers {
        start_slot: 0,
        num_buffers: 2,
        constant_buffers: &[process.new_id(), process.new_id()],
    };
    let mut bytes = Vec::new();
    let header = Header {
        kind: context::PSGetConstantBuffers::TYPE,
        object: canvas.device.context.erase(),
        ..Header::default()
    };
    encode_command(&mut bytes, header, |bytes| call.encode(bytes));
    let expected = [
        vec![0, 2, 0],
        reference(constants, constants, Interface::Buffer),
        vec![0; 6],
    ]
    .concat();
    assert_eq!(
        canvas.device.ring.exchange(&bytes, 8 + 8 + 48).unwrap(),
        expected
    );
}

#[test]
fn query_interface_has_a_long_reply_that_names_the_oldest_id() {
    let mut canvas = canvas();
    let texture = canvas.texture.id.erase();
    let new_id = canvas.device.process().new_id::<()>().erase();
    let mut query = |interface: Interface| {
        canvas
            .device
            .ring
            .exchange(
                &command(
                    texture,
                    &QueryInterface {
                        iid: interface.iid(),
                        new_id,
                    },
                ),
                32,
            )
            .unwrap()
    };
    assert_eq!(
        query(Interface::Buffer),
        [HResult::NO_INTERFACE.0, 0, 0, 0, 0, 0, 0]
    );
    assert_eq!(
        query(Interface::Resource)[1..],
        reference(texture, texture, Interface::Texture2D)
    );
    assert_eq!(
        query(Interface::DxgiResource)[1..],
        reference(new_id, texture, Interface::DxgiResource)
    );
    assert!(is_resource(&mut canvas.device.ring, Id::<()>::new(new_id)));
}

#[test]
fn a_feature_check_carries_its_question() {
    let mut canvas = canvas();
    let question = [Format::R8G8B8A8_UNORM.0, 0];
    let call = device::CheckFeatureSupport {
        feature: Feature::FORMAT_SUPPORT,
        question: SinceV2(Blob(question.as_bytes())),
        feature_support_data_size: 8,
    };
    let reply = canvas.device.ring.ask(canvas.device.id, &call).unwrap();
    let answer = to_words(&reply.feature_support_data.0);
    assert!(
        reply.result == HResult::OK && answer[0] == question[0] && answer[1] != 0,
        "{reply:?}"
    );
    canvas.assert_healthy();
}
