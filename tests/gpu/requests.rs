//! Whatever a request holds, it gets exactly one reply. The driver model checks that, and each
//! fence's echo.

use std::mem::offset_of;
use std::sync::atomic::Ordering;

use despina_driver::Platform;
use despina_driver::kernel::{Allocation, GuestDevice};
use despina_test_support::{Canvas, TestGuest, eventually, let_other_threads_run};
use despina_wire::gpu::{
    AttachBacking, CommandType, ContextAttach, ContextCreate, ContextDestroy, ContextDetach,
    ContextId, DetachBacking, GetDisplayInfo, Header, HeaderFlags, MemoryEntry, Rect, ResourceId,
    ResourceUnref, Submit, TransferFromHost3d, UnmapBlob,
};
use despina_wire::neptune::transport::{BlobRange, SetReplyStream};
use despina_wire::virtio::{CommonConfig, Descriptor, DeviceStatus};
use zerocopy::IntoBytes;

use crate::{NO_CONTEXT, filled, response, show};

#[test]
fn tearing_down_what_was_never_made_is_no_error() {
    let guest = TestGuest::default();
    let adapter = &guest.adapter;
    let context = ContextId(41);
    let resource = ResourceId(42);
    let responses = [
        response(adapter, context, &ContextDestroy {}),
        response(
            adapter,
            context,
            &ContextDetach {
                resource,
                padding: 0,
            },
        ),
        response(
            adapter,
            context,
            &ContextAttach {
                resource: ResourceId::NONE,
                padding: 0,
            },
        ),
        response(
            adapter,
            context,
            &UnmapBlob {
                resource,
                padding: 0,
            },
        ),
        response(
            adapter,
            NO_CONTEXT,
            &DetachBacking {
                resource,
                padding: 0,
            },
        ),
        response(
            adapter,
            NO_CONTEXT,
            &ResourceUnref {
                resource,
                padding: 0,
            },
        ),
    ];
    assert_eq!(responses, [CommandType::OK_NODATA; 6]);
}

#[test]
fn attachments_are_counted_and_end_with_the_resource() {
    let guest = TestGuest::default();
    let blob = GuestDevice::for_neptune(&guest.adapter, "")
        .unwrap()
        .shmem(4096)
        .unwrap()
        .resource;
    let is_attached_after = |attaches, detaches, is_unreferenced| {
        let process = guest.process();
        for _ in 0..attaches {
            process.transport.attach(blob).unwrap();
        }
        for _ in 0..detaches {
            guest
                .adapter
                .post(
                    process.transport.main,
                    &ContextDetach {
                        resource: blob,
                        padding: 0,
                    },
                )
                .unwrap();
        }
        if is_unreferenced {
            guest
                .adapter
                .post(
                    NO_CONTEXT,
                    &ResourceUnref {
                        resource: blob,
                        padding: 0,
                    },
                )
                .unwrap();
        }
        process
            .submit(&SetReplyStream {
                window: BlobRange {
                    blob,
                    offset: 0,
                    size: 8,
                    padding: 0,
                },
            })
            .is_ok()
    };
    assert_eq!(
        [
            is_attached_after(2, 1, false),
            is_attached_after(2, 2, false),
            is_attached_after(2, 0, true)
        ],
        [true, false, false]
    );
}

#[test]
fn hundreds_of_pending_fences_hold_nothing_up_and_no_later_fence_sweeps_them_along() {
    let guest = TestGuest::default();
    let waiter = guest.process();
    let mut canvas = Canvas::new(&guest);
    let pending: Vec<_> = (0..400)
        .map(|_| {
            waiter
                .transport
                .submit(waiter.next_event_timeline(), &[])
                .unwrap()
        })
        .collect();
    canvas.fill(5);
    canvas.device.finish_frame().unwrap();
    show(&guest, &canvas.texture.as_allocation());
    waiter.transport.shmem(4096).unwrap();
    let_other_threads_run();
    assert!(
        pending
            .iter()
            .all(|&request_id| guest.adapter.is_answered(request_id) == Ok(false))
    );

    // Initialising the id again ends the old context.
    guest
        .adapter
        .call(
            waiter.transport.main,
            &ContextCreate {
                init: 7,
                ..Default::default()
            },
        )
        .unwrap();
    assert!(
        pending
            .iter()
            .all(|&request_id| guest.adapter.wait(request_id).is_ok())
    );
}

#[test]
fn a_fenced_reply_never_overtakes_an_earlier_one() {
    let guest = TestGuest::default();
    let surface = filled(&guest, 1024, 1024, 1);
    for _ in 0..10 {
        let slow = guest
            .adapter
            .send(
                NO_CONTEXT,
                &TransferFromHost3d {
                    transfer: surface.transfer(Rect::of_size(1024, 1024)),
                },
                &[],
            )
            .unwrap();
        guest
            .adapter
            .call(ContextId(9), &ContextDestroy {})
            .unwrap();
        assert_eq!(guest.adapter.is_answered(slow), Ok(true));
    }
}

#[test]
fn lengths_that_lie_and_backing_outside_memory_are_errors() {
    let guest = TestGuest::default();
    let adapter = &guest.adapter;
    let resource = filled(&guest, 4, 4, 0).resource;
    let context = guest.process().transport.main;
    let reply = |request_id| adapter.wait(request_id).unwrap().header.kind;
    let entry = |address, length| MemoryEntry {
        address,
        length,
        padding: 0,
    };
    let ram = &guest.machine.board.description.layout.ram;
    for (entries, entry) in [
        (u32::MAX, entry(ram.start, 1)),
        (1, entry(ram.end - 1, 2)),
        (1, entry(u64::MAX, 4096)),
    ] {
        assert_eq!(
            reply(
                adapter
                    .send(
                        NO_CONTEXT,
                        &AttachBacking { resource, entries },
                        entry.as_bytes()
                    )
                    .unwrap()
            ),
            CommandType::ERR_INVALID_PARAMETER
        );
    }
    for size in [3, 8, u32::MAX] {
        assert_eq!(
            reply(
                adapter
                    .send(context, &Submit { size, padding: 0 }, &[0; 4])
                    .unwrap()
            ),
            CommandType::ERR_INVALID_PARAMETER
        );
    }
    assert_eq!(
        response(adapter, ContextId(99), &Submit::default()),
        CommandType::ERR_INVALID_CONTEXT_ID
    );
    assert!(
        response(
            adapter,
            ContextId(99),
            &ContextCreate {
                init: 4,
                name_length: u32::MAX,
                name: [0x1b; 64]
            }
        )
        .is_error()
    );
}

#[test]
fn arbitrary_requests_each_get_one_reply() {
    let guest = TestGuest::default();
    let mut random = fastrand::Rng::with_seed(7);
    let mut bystander = Canvas::new(&guest);
    // Ids from here on, so that the bystander's are left alone.
    const FIRST_ID: u32 = 64;
    let kinds: Vec<u32> = (0x100..=0x10e)
        .chain(0x200..=0x20a)
        .chain([0x300, 0x1100])
        .collect();
    let mut successes = std::collections::HashSet::new();
    for fence in 0..60_000 {
        let kind = CommandType(*random.choice(&kinds).unwrap());
        let context = ContextId(FIRST_ID + random.u32(..3));
        let header = Header {
            kind,
            context,
            flags: HeaderFlags(random.u32(..4)),
            fence,
            timeline: random.u8(..32),
            padding: [0; 3],
        };
        let length = if random.u8(..10) == 0 {
            random.usize(..72)
        } else {
            72
        };
        let mut word = |index| match (random.u8(..16), kind, index) {
            (0, ..) => random.u32(1 << 20..),
            (1.., CommandType::CTX_CREATE, 1) => random.choice([2, 7]).unwrap(),
            (1.., CommandType::RESOURCE_CREATE_2D | CommandType::RESOURCE_CREATE_BLOB, 1) => {
                random.u32(1..3)
            }
            (1..8, ..) => FIRST_ID + random.u32(..4),
            _ => 0,
        };
        let body: Vec<u32> = (0..18).map(&mut word).collect();
        let reply = guest
            .adapter
            .wait(
                guest
                    .adapter
                    .send_raw(header, &body.as_bytes()[..length], &[])
                    .unwrap(),
            )
            .unwrap();
        successes.extend((!reply.header.kind.is_error()).then_some(kind));
    }
    assert!(successes.len() >= 17, "only {successes:?} ever succeeded");
    bystander.assert_healthy();
    show(&guest, &Allocation::Primary(filled(&guest, 8, 8, 3)));
}

/// The control queue, written to behind the driver model's back.
struct RawQueue {
    guest: TestGuest,
    rings: [despina_driver::Memory; 3],
    doorbell: u64,
}

impl RawQueue {
    fn new() -> Self {
        let guest = TestGuest::default();
        let common = guest.adapter.registers.borrow().common;
        guest
            .machine
            .write(common + offset_of!(CommonConfig, queue_select) as u64, 2, 0);
        let ring = |offset: usize| {
            guest
                .machine
                .memory(guest.machine.read(common + offset as u64, 4).into(), 16384)
                .unwrap()
        };
        let rings = [
            offset_of!(CommonConfig, queue_desc),
            offset_of!(CommonConfig, queue_driver),
            offset_of!(CommonConfig, queue_device),
        ]
        .map(ring);
        Self {
            guest,
            rings,
            doorbell: common + 0x3000,
        }
    }

    /// Returns how many bytes the device says that it wrote.
    fn run(&self, descriptors: &[Descriptor]) -> u32 {
        let [table, available, used] = &self.rings;
        let index = available.u16_at(2).load(Ordering::Acquire);
        table.write(0, descriptors.as_bytes());
        available.write(4 + 2 * usize::from(index), &[0, 0]);
        available.u16_at(2).store(index + 1, Ordering::Release);
        self.guest.machine.write(self.doorbell, 2, 0);
        eventually("the chain is returned", || {
            used.u16_at(2).load(Ordering::Acquire) == index + 1
        });
        used.u32_at(8 + 8 * usize::from(index))
            .load(Ordering::Acquire)
    }
}

#[test]
fn a_chain_may_be_cut_anywhere_and_a_broken_one_is_still_returned() {
    let queue = RawQueue::new();
    let address = queue.guest.machine.allocate(4096).unwrap();
    let page = queue.guest.machine.memory(address, 4096).unwrap();
    page.write(
        0,
        queue
            .guest
            .adapter
            .header(
                <GetDisplayInfo as despina_wire::gpu::Body>::TYPE,
                NO_CONTEXT,
            )
            .as_bytes(),
    );
    let part = |offset, length, flags, next| Descriptor {
        address: address + offset,
        length,
        flags,
        next,
    };
    let more = Descriptor::NEXT;
    let write = Descriptor::WRITE;
    assert_eq!(
        queue.run(&[
            part(0, 1, more, 1),
            part(1, 23, more, 2),
            part(100, 3, write | more, 3),
            part(103, 900, write, 0)
        ]),
        408
    );
    assert_eq!(
        page.part(100, 4).to_vec(),
        CommandType::OK_DISPLAY_INFO.as_bytes()
    );

    assert_eq!(
        queue.run(&[part(0, 24, more, 1), part(100, 10, write, 0)]),
        10
    );
    assert_eq!(queue.run(&[part(0, 24, 0, 0)]), 0);
    assert_eq!(queue.run(&[part(0, 24, more, 0)]), 0);
    assert_eq!(
        queue.run(&[part(0, 24, more, 1), part(1 << 50, 24, write, 0)]),
        0
    );
    for request in [part(0, 5, more, 1), part(1 << 50, 24, more, 1)] {
        assert_eq!(queue.run(&[request, part(100, 24, write, 0)]), 24);
        assert_eq!(
            page.part(100, 4).to_vec(),
            CommandType::ERR_UNSPEC.as_bytes()
        );
    }
}

#[test]
fn a_request_may_list_a_gigabyte_page_by_page_and_all_lists_together_are_bounded() {
    const ENTRIES: u32 = 1 << 18;
    let queue = RawQueue::new();
    let resources: Vec<_> = (0..33)
        .map(|_| filled(&queue.guest, 1, 1, 0).resource)
        .collect();
    for &resource in resources.iter() {
        queue
            .guest
            .adapter
            .post(
                NO_CONTEXT,
                &DetachBacking {
                    resource,
                    padding: 0,
                },
            )
            .unwrap();
    }
    queue.guest.assert_no_errors();
    let address = queue.guest.machine.allocate(5 << 20).unwrap();
    let memory = queue.guest.machine.memory(address, 5 << 20).unwrap();
    memory.write(
        24,
        Header {
            kind: CommandType::RESOURCE_ATTACH_BACKING,
            ..Header::default()
        }
        .as_bytes(),
    );
    memory.write(
        56,
        vec![
            MemoryEntry {
                address,
                length: 4096,
                padding: 0
            };
            ENTRIES as usize
        ]
        .as_bytes(),
    );
    let attach = |resource, length| {
        memory.write(
            48,
            AttachBacking {
                resource,
                entries: ENTRIES,
            }
            .as_bytes(),
        );
        queue.run(&[
            Descriptor {
                address: address + 24,
                length,
                flags: Descriptor::NEXT,
                next: 1,
            },
            Descriptor {
                address,
                length: 24,
                flags: Descriptor::WRITE,
                next: 0,
            },
        ]);
        CommandType(memory.u32_at(0).load(Ordering::Relaxed))
    };
    assert_eq!(
        attach(resources[0], (4 << 20) + 4097),
        CommandType::ERR_INVALID_PARAMETER
    );
    assert!(
        resources[..32]
            .iter()
            .all(|&resource| attach(resource, 32 + 16 * ENTRIES) == CommandType::OK_NODATA)
    );
    assert_eq!(
        attach(resources[32], 32 + 16 * ENTRIES),
        CommandType::ERR_OUT_OF_MEMORY
    );
}

#[test]
fn an_impossible_ring_index_asks_for_a_reset_which_mends_it() {
    let RawQueue {
        guest,
        rings,
        doorbell,
    } = RawQueue::new();
    rings[1].u16_at(2).store(30_000, Ordering::Release);
    guest.machine.write(doorbell, 2, 0);
    eventually("the device needs a reset", || {
        guest
            .adapter
            .registers
            .borrow()
            .status()
            .contains(DeviceStatus::NEEDS_RESET)
    });
    let adapter = despina_driver::kernel::Adapter::boot(
        guest.machine.clone(),
        despina_driver::kernel::Driver::Triton,
        despina_driver::kernel::Delivery::MsiX,
    )
    .unwrap();
    Canvas::new(&TestGuest { adapter, ..guest }).assert_healthy();
}
