//! Dynamic buffers whose storage is the guest's own memory.

use despina_driver::neptune::{Device, ExternalBuffer};
use despina_test_support::TestGuest;
use despina_wire::gpu::CapsetId;
use despina_wire::neptune::calls::{buffer, device_context};
use despina_wire::neptune::interfaces::Buffer;
use despina_wire::neptune::transport::{
    BindBufferShmem, Capset, Features, MIN_EXTERNAL_BUFFER_SIZE,
};
use despina_wire::neptune::types::{BindFlags, Usage};
use despina_wire::neptune::{HResult, Id};
use zerocopy::FromBytes;

use crate::{read_buffer, staging_buffer};

const SIZE: u32 = MIN_EXTERNAL_BUFFER_SIZE;

fn dynamic_buffer(device: &mut Device, size: u32) -> Id<Buffer> {
    let zeros = vec![0; size as usize];
    device
        .buffer(BindFlags::VERTEX_BUFFER, Usage::DYNAMIC, &zeros)
        .unwrap()
}

/// A device with a buffer that has been offered its first blob.
fn set_up(guest: &TestGuest) -> (Device, Id<Buffer>, ExternalBuffer) {
    let capset = guest.adapter.capset(CapsetId::NEPTUNE).unwrap();
    let (capset, _) = Capset::read_from_prefix(&capset).unwrap();
    assert!(capset.features.contains(Features::D3D11_EXTERNAL_BUFFERS));

    let mut device = guest.device();
    let id = dynamic_buffer(&mut device, SIZE);
    let external = ExternalBuffer::new(&mut device, id, SIZE as usize).unwrap();
    (device, id, external)
}

#[test]
fn what_the_guest_appends_reaches_the_gpu_with_no_command() {
    let guest = TestGuest::default();
    let (mut device, id, mut external) = set_up(&guest);
    let storage = external
        .write_discarding(&mut device, &[1; 16])
        .unwrap()
        .unwrap();
    assert_eq!(read_buffer(&mut device, id, SIZE)[..16], [1; 16]);

    storage.write(SIZE as usize - 4, &[2; 4]);
    assert_eq!(
        read_buffer(&mut device, id, SIZE)[SIZE as usize - 4..],
        [2; 4]
    );
    let desc = device.ring.ask(id, &buffer::GetDesc {}).unwrap().desc.0;
    assert_eq!(desc.bind_flags, BindFlags::VERTEX_BUFFER);
}

#[test]
fn no_discard_overwrites_what_earlier_work_has_yet_to_read() {
    let guest = TestGuest::default();
    let (mut device, id, mut external) = set_up(&guest);
    let mut copies = Vec::new();
    let mut in_place = 0;
    for round in 0..40 {
        let storage = external.write_discarding(&mut device, &vec![round; SIZE as usize]);
        in_place += usize::from(storage.unwrap().is_some());
        let copy = staging_buffer(&mut device, SIZE);
        let call = device_context::CopyResource {
            dst_resource: copy.upcast(),
            src_resource: id.upcast(),
        };
        device.run(&call).unwrap();
        copies.push(copy);
    }

    for (round, copy) in (0..).zip(copies) {
        let (_, bytes) = device.read_staging(copy, SIZE as usize).unwrap();
        assert!(bytes.iter().all(|&byte| byte == round), "round {round}");
    }
    assert!(in_place >= 30, "only {in_place} were in place");
}

#[test]
fn a_blob_is_refused_if_it_or_its_buffer_is_too_small() {
    let guest = TestGuest::default();
    let mut device = guest.device();
    for (buffer_size, blob_size) in [(SIZE, SIZE / 2), (SIZE / 2, SIZE)] {
        let buffer = dynamic_buffer(&mut device, buffer_size);
        let bind = BindBufferShmem {
            blob: device.ring.new_pool(blob_size as usize).unwrap().resource,
            byte_size: buffer_size.into(),
            ..Default::default()
        };
        assert_eq!(
            device.ring.request(buffer.erase(), &bind),
            Ok(HResult::INVALID_ARG)
        );
    }
}
