//! The Neptune renderer, driven through real rings by the model of Triton.

mod bindings;
mod checks;
mod copies;
mod direct3d;
mod draw_checks;
mod feedback;
mod fences;
mod fuzz;
mod fuzz_shaders;
mod gpu_faults;
mod limits;
mod maps;
mod mended_shaders;
mod objects;
mod ordinary_calls;
mod rings;
mod sharing;
mod textures;
mod updates;
mod version_2;

use despina_driver::Error;
use despina_driver::neptune::{Device, Ring};
use despina_test_support::eventually;
use despina_wire::neptune::calls::{device, resource};
use despina_wire::neptune::interfaces::{Buffer, Query};
use despina_wire::neptune::ring::{RingStatus, Seqno};
use despina_wire::neptune::transport::{Mark, SubmitVqSeqno, WaitVqSeqno};
use despina_wire::neptune::types::{
    BufferDesc, CpuAccess, QueryDesc, QueryKind, ResourceDimension, Usage,
};
use despina_wire::neptune::{Id, ObjectId};

const SMALL_RING: usize = 16 << 10;

/// Holds a ring still until the returned value is submitted.
fn hold(ring: &mut Ring) -> SubmitVqSeqno {
    let mark = Mark {
        ring: ring.id,
        seqno: Seqno(1 << 20),
        padding: 0,
    };
    ring.post(ObjectId::NULL, &WaitVqSeqno { mark }).unwrap();
    SubmitVqSeqno { mark }
}

#[track_caller]
fn assert_fatal(ring: &Ring) {
    eventually("the ring is marked fatal", || {
        ring.status().contains(RingStatus::FATAL)
    });
    let submitted = ring
        .process
        .submit(&despina_wire::neptune::transport::NotifyRing { ring: ring.id });
    assert!(
        matches!(submitted, Err(Error::Refused { .. })),
        "{submitted:?}"
    );
}

fn is_resource<I>(ring: &mut Ring, id: Id<I>) -> bool {
    let dimension = ring
        .ask(Id::<Buffer>::new(id.erase()), &resource::GetType {})
        .unwrap()
        .resource_dimension
        .0;
    dimension != ResourceDimension::UNKNOWN
}

fn staging_buffer(device: &mut Device, size: u32) -> Id<Buffer> {
    let cpu_access_flags = CpuAccess::READ | CpuAccess::WRITE;
    let desc = Some(BufferDesc {
        byte_width: size,
        usage: Usage::STAGING,
        cpu_access_flags,
        ..Default::default()
    });
    device
        .create(|buffer| device::CreateBuffer {
            desc,
            buffer,
            ..Default::default()
        })
        .unwrap()
}

fn read_buffer(device: &mut Device, buffer: Id<Buffer>, size: u32) -> Vec<u8> {
    let dst_resource = staging_buffer(device, size).upcast();
    let src_resource = buffer.upcast();
    device
        .run(
            &despina_wire::neptune::calls::device_context::CopyResource {
                dst_resource,
                src_resource,
            },
        )
        .unwrap();
    device.read_staging(dst_resource, size as usize).unwrap().1
}

fn query(device: &mut Device, query: QueryKind) -> Id<Query> {
    let query_desc = Some(QueryDesc {
        query,
        misc_flags: 0,
    });
    device
        .create(|query| device::CreateQuery { query_desc, query })
        .unwrap()
}
