//! Past a limit a request is refused, and other contexts carry on.

use std::sync::Arc;

use despina_driver::kernel::{Adapter, Delivery, Driver, GuestDevice};
use despina_renderer::{
    Capset, CapsetId, Completion, Context, Error, Renderer, SharedMemory, Storage, Timeline,
};
use despina_simulator::Simulator;
use despina_test_support::{Canvas, TestGuest, eventually};
use despina_vmm::HostmemSize;
use despina_wire::gpu::{
    BlobId, BlobMemory, CommandType, ContextCreate, ContextDestroy, ContextId, PixelFormat, Rect,
    ResourceCreate2d, ResourceCreateBlob, ResourceId, ResourceUnref, SetScanout,
};

use crate::{NO_CONTEXT, response, show};

fn assert_presents(guest: &TestGuest, canvas: &mut Canvas) {
    canvas.fill(5);
    canvas.device.finish_frame().unwrap();
    show(guest, &canvas.texture.as_allocation());
    assert!(guest.screen().1.iter().all(|&pixel| pixel == 5));
}

#[test]
fn contexts_and_resources_are_counted_and_a_freed_one_makes_room() {
    let guest = TestGuest::default();
    let adapter = &guest.adapter;
    let mut canvas = Canvas::new(&guest);
    assert_presents(&guest, &mut canvas);
    let context = |id| {
        response(
            adapter,
            ContextId(id),
            &ContextCreate {
                init: 7,
                ..Default::default()
            },
        )
    };
    let blob = ResourceCreateBlob {
        memory: BlobMemory::GUEST,
        size: 4096,
        ..Default::default()
    };
    let resource = |id| {
        response(
            adapter,
            NO_CONTEXT,
            &ResourceCreateBlob {
                resource: ResourceId(id),
                ..blob
            },
        )
    };
    assert_eq!(
        (1000..).map(context).find(|reply| reply.is_error()),
        Some(CommandType::ERR_OUT_OF_MEMORY)
    );
    assert_eq!(
        (1000..).map(resource).find(|reply| reply.is_error()),
        Some(CommandType::ERR_OUT_OF_MEMORY)
    );
    let usage = guest.machine.hardware.gpu.usage();
    assert_eq!((usage.contexts, usage.resources), (4096, 16384));
    assert_presents(&guest, &mut canvas);

    adapter.call(ContextId(1000), &ContextDestroy {}).unwrap();
    adapter
        .call(
            NO_CONTEXT,
            &ResourceUnref {
                resource: ResourceId(1000),
                padding: 0,
            },
        )
        .unwrap();
    assert_eq!(
        [context(99_999), resource(99_999)],
        [CommandType::OK_NODATA; 2]
    );
}

#[test]
fn one_contexts_fences_cannot_fill_the_queue() {
    let guest = TestGuest::default();
    let hoarder = guest.process();
    let mut canvas = Canvas::new(&guest);
    let fence = || {
        hoarder
            .transport
            .submit(hoarder.next_event_timeline(), &[])
            .unwrap()
    };
    guest.assert_no_errors();
    let pending: Vec<_> = (0..416).map(|_| fence()).collect();
    assert!((0..200).all(
        |_| guest.adapter.wait(fence()).unwrap().header.kind == CommandType::ERR_OUT_OF_MEMORY
    ));
    assert_presents(&guest, &mut canvas);
    assert!(
        pending
            .iter()
            .all(|&request_id| guest.adapter.is_answered(request_id) == Ok(false))
    );
}

#[test]
fn the_screen_is_no_larger_than_8k() {
    let guest = TestGuest::default();
    let resource = guest.adapter.new_resource();
    let create = ResourceCreate2d {
        resource,
        format: PixelFormat::B8G8R8X8,
        width: 8192,
        height: 4097,
    };
    guest.adapter.call(NO_CONTEXT, &create).unwrap();
    let set = |height| {
        let scanout = SetScanout {
            rect: Rect::of_size(8192, height),
            resource,
            ..Default::default()
        };
        response(&guest.adapter, NO_CONTEXT, &scanout)
    };
    assert_eq!(
        [4097, 4096].map(set),
        [CommandType::ERR_OUT_OF_MEMORY, CommandType::OK_NODATA]
    );
}

/// A renderer, and its contexts, which go on using every blob until they end.
struct LeakyRenderer(Vec<Storage>);

impl Renderer for LeakyRenderer {
    fn capset(&self) -> Capset {
        Capset {
            id: CapsetId::NEPTUNE,
            version: 0,
            data: vec![0; 60],
        }
    }

    fn create_context(&mut self, _: ContextId) -> Result<Box<dyn Context>, Error> {
        Ok(Box::new(Self(Vec::new())))
    }
}

impl Context for LeakyRenderer {
    fn create_blob(&mut self, blob: &ResourceCreateBlob) -> Result<Storage, Error> {
        Ok(Storage::Memory(Arc::new(SharedMemory::new(blob.size)?)))
    }

    fn attach(&mut self, _: ResourceId, storage: Storage) {
        self.0.push(storage);
    }

    fn detach(&mut self, _: ResourceId) {}

    fn submit(&mut self, _: Vec<u32>, _: Option<Timeline>, _: Completion) {}
}

#[test]
fn a_blob_that_is_freed_counts_for_as_long_as_a_renderer_uses_it() {
    const WINDOW: u64 = 64 << 20;
    let machine = Simulator::new(
        vec![Box::new(LeakyRenderer(Vec::new()))],
        HostmemSize::new(WINDOW).unwrap(),
    )
    .unwrap();
    let adapter = Adapter::boot(machine, Driver::Triton, Delivery::MsiX).unwrap();
    let [hoarder, other] = [(); 2].map(|()| GuestDevice::for_neptune(&adapter, "").unwrap());
    let create_and_free = |device: &GuestDevice| {
        let resource = adapter.new_resource();
        let is_made = device.create_blob(resource, BlobId(0), WINDOW).is_ok();
        adapter
            .call(
                NO_CONTEXT,
                &ResourceUnref {
                    resource,
                    padding: 0,
                },
            )
            .map(|_| is_made)
            .unwrap()
    };
    assert_eq!(
        [&hoarder; 4].map(create_and_free),
        [true, true, true, false]
    );
    hoarder.destroy().unwrap();
    eventually("there is room again", || create_and_free(&other));
}
