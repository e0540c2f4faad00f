//! The calls and the checks that several of these tests use.

use despina_driver::Error;
use despina_driver::neptune::{Device, Ring};
use despina_test_support::eventually;
use despina_wire::neptune::calls::{device, device_context, resource};
use despina_wire::neptune::interfaces::{Buffer, Device5, Query};
use despina_wire::neptune::ring::{RingStatus, Seqno};
use despina_wire::neptune::transport::{Mark, NotifyRing, SubmitVqSeqno, WaitVqSeqno};
use despina_wire::neptune::types::{
    BindFlags, BufferDesc, CpuAccess, QueryDesc, QueryKind, ResourceDimension, Usage,
};
use despina_wire::neptune::{Call, CommandType, HResult, Header, Id, Is, ObjectId, encode_command};

use crate::shorthands::Shorthands;

pub(crate) const SMALL_RING: usize = 16 << 10;

/// Makes a ring wait until the returned value is submitted.
pub(crate) fn stall_ring(ring: &mut Ring) -> SubmitVqSeqno {
    let mark = Mark {
        ring: ring.id,
        seqno: Seqno(1 << 20),
        padding: 0,
    };
    ring.post(ObjectId::NULL, &WaitVqSeqno { mark }).unwrap();
    SubmitVqSeqno { mark }
}

/// Has a new ring create a vertex buffer, once the returned command is submitted.
pub(crate) fn buffer_on_stalled_ring(device: &Device) -> (Id<Buffer>, Ring, SubmitVqSeqno) {
    let mut ring = Ring::new(device.process(), SMALL_RING).unwrap();
    let go_on = stall_ring(&mut ring);
    let buffer = device.process().new_id();
    let desc = Some(BufferDesc {
        byte_width: 48,
        bind_flags: BindFlags::VERTEX_BUFFER,
        ..Default::default()
    });
    let create = device::CreateBuffer {
        desc,
        buffer,
        ..Default::default()
    };
    ring.send(device.id, &create).unwrap();
    (buffer, ring, go_on)
}

/// Checks that the renderer has given the ring up, and refuses its context's commands.
#[track_caller]
pub(crate) fn assert_fatal(ring: &Ring) {
    eventually("the ring is marked fatal", || {
        ring.status().contains(RingStatus::FATAL)
    });
    let submitted = ring.process.submit(&NotifyRing { ring: ring.id });
    assert!(
        matches!(submitted, Err(Error::Refused { .. })),
        "{submitted:?}"
    );
}

/// Whether the renderer has a buffer or a texture of this id.
pub(crate) fn is_resource<I>(ring: &mut Ring, id: Id<I>) -> bool {
    let as_buffer = Id::<Buffer>::new(id.erase());
    let reply = ring.ask(as_buffer, &resource::GetType {}).unwrap();
    reply.resource_dimension.0 != ResourceDimension::UNKNOWN
}

/// Makes a buffer that the guest can map to read and to write.
pub(crate) fn staging_buffer(device: &mut Device, size: u32) -> Id<Buffer> {
    let cpu_access_flags = CpuAccess::READ | CpuAccess::WRITE;
    device.create_buffer(BufferDesc {
        byte_width: size,
        usage: Usage::STAGING,
        cpu_access_flags,
        ..Default::default()
    })
}

/// Reads a buffer's contents through a staging copy.
pub(crate) fn read_buffer(device: &mut Device, buffer: Id<Buffer>, size: u32) -> Vec<u8> {
    let dst_resource = staging_buffer(device, size).upcast();
    let src_resource = buffer.upcast();
    let copy = device_context::CopyResource {
        dst_resource,
        src_resource,
    };
    device.run(&copy).unwrap();
    device.read_staging(dst_resource, size as usize).unwrap().1
}

pub(crate) fn query(device: &mut Device, query: QueryKind) -> Id<Query> {
    let query_desc = Some(QueryDesc {
        query,
        misc_flags: 0,
    });
    device
        .create(|query| device::CreateQuery { query_desc, query })
        .unwrap()
}

/// Checks that a creation is refused.
#[track_caller]
pub(crate) fn assert_invalid<'a, C: Call<'a, Reply = HResult>, I>(
    device: &mut Device,
    call: impl FnOnce(Id<I>) -> C,
) where
    Device5: Is<C::Target>,
{
    let call = call(device.process().new_id());
    assert_eq!(
        device.ring.ask(device.id, &call),
        Ok(HResult::INVALID_ARG),
        "{call:?}"
    );
}

/// Encodes a command whose body is written by hand.
pub(crate) fn raw_command(
    kind: CommandType,
    object: ObjectId,
    body: impl FnOnce(&mut Vec<u8>),
) -> Vec<u8> {
    let header = Header {
        kind,
        object,
        ..Header::default()
    };
    let mut bytes = Vec::new();
    encode_command(&mut bytes, header, body);
    bytes
}
