//! Rings: their counters, sleep, heartbeat and ordering, and what ends a context.

use std::sync::atomic::Ordering;
use std::time::Duration;

use despina_driver::Error;
use despina_driver::neptune::{Ring, command};
use despina_test_support::{Canvas, TestGuest, eventually, let_other_threads_run};
use despina_wire::gpu::ResourceId;
use despina_wire::neptune::calls::{device, device_context};
use despina_wire::neptune::ring::{HEARTBEAT, RingStatus, Seqno};
use despina_wire::neptune::transport::{
    BlobRange, CreateRing, DestroyRing, EventRegister, ExecuteStream, Mark, NotifyRing, RingId,
    SetReplyStream, SubmitVqSeqno, WaitPeer, WaitRingSeqno, WaitVqSeqno, WriteRingExtra,
};
use despina_wire::neptune::{
    Call, CommandFlags, CommandType, Header, ObjectId, Wire, encode_command,
};
use zerocopy::IntoBytes;

use crate::{SMALL_RING, assert_fatal, stall_ring};

fn raw(kind: CommandType, flags: CommandFlags, body: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_command(
        &mut bytes,
        Header {
            kind,
            flags,
            ..Header::default()
        },
        |bytes| bytes.extend(body),
    );
    bytes
}

/// A command of any size that does nothing.
fn filler(size: usize) -> Vec<u8> {
    raw(
        CommandType::UNREGISTER_QUERY,
        CommandFlags::empty(),
        &vec![0xcd; size - size_of::<Header>()],
    )
}

#[test]
fn counters_wrap_at_four_gigabytes_and_commands_straddle_the_buffers_end() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let ring = &mut canvas.device.ring;
    let large = filler((1 << 20) - 4);
    let mut other = Ring::new(&ring.process, SMALL_RING).unwrap();
    while ring.mark().seqno.0 < u32::MAX - (2 << 20) {
        ring.publish(&large).unwrap();
    }
    let before_wrap = ring.mark();
    for _ in 0..3 {
        ring.publish(&large).unwrap();
    }
    ring.drain().unwrap();
    assert!(ring.head().0 < before_wrap.seqno.0);
    other
        .post(ObjectId::NULL, &WaitPeer { mark: before_wrap })
        .unwrap();
    other.drain().unwrap();
    canvas.assert_healthy();
}

#[test]
fn a_ring_that_goes_idle_again_and_again_misses_no_command() {
    let guest = TestGuest::default();
    let mut ring = Ring::new(&guest.process(), SMALL_RING).unwrap();
    for round in 0..400 {
        // Around the moment at which it falls asleep.
        std::thread::sleep(Duration::from_micros(800 + round));
        ring.write(&filler(24)).unwrap();
        ring.drain().unwrap();
    }
    eventually("the ring sleeps", || {
        ring.status().contains(RingStatus::IDLE)
    });
    guest.assert_no_errors();
}

#[test]
fn a_sleeping_ring_finds_commands_without_a_doorbell() {
    let mut ring = Ring::new(&TestGuest::default().process(), SMALL_RING).unwrap();
    eventually("the ring sleeps", || {
        ring.status().contains(RingStatus::IDLE)
    });
    let_other_threads_run();
    ring.publish(&filler(24)).unwrap();
    ring.drain().unwrap();
    assert_eq!(ring.head(), ring.mark().seqno);
}

#[test]
fn a_new_ring_is_alive_at_once_and_asks_for_typed_vertex_inputs() {
    let process = TestGuest::default().process();
    let shmem = process.transport.shmem(2 * SMALL_RING).unwrap();
    let layout = Ring::layout(RingId(1), &shmem, SMALL_RING);
    process.submit(&layout).unwrap();
    let word = |offset: u32| shmem.memory.u32_at(offset as usize).load(Ordering::Acquire);
    assert!(
        word(layout.status_offset) >= HEARTBEAT
            && word(layout.status_offset) & RingStatus::ALIVE.bits() != 0
    );
    assert_eq!(word(layout.workaround_offset), 0x8000_0002);

    process
        .submit(&WriteRingExtra {
            ring: RingId(1),
            offset: 0,
            value: 77,
        })
        .unwrap();
    assert_eq!(word(layout.extra_offset), 77);
}

#[test]
fn the_heart_keeps_beating_while_a_ring_is_stuck() {
    let mut ring = Ring::new(&TestGuest::default().process(), SMALL_RING).unwrap();
    stall_ring(&mut ring);
    for _ in 0..3 {
        let before = ring
            .shmem
            .memory
            .u32_at(128)
            .fetch_and(!RingStatus::ALIVE.bits(), Ordering::AcqRel)
            / HEARTBEAT;
        eventually("the heart beats", || {
            ring.status().contains(RingStatus::ALIVE) && ring.status().bits() / HEARTBEAT != before
        });
    }
}

#[test]
fn the_head_passes_each_command_as_it_finishes_and_no_sooner() {
    let mut ring = Ring::new(&TestGuest::default().process(), SMALL_RING).unwrap();
    ring.drain().unwrap();
    let start = ring.head();
    let mark = Mark {
        ring: ring.id,
        seqno: Seqno(99),
        padding: 0,
    };
    ring.write(
        &[
            filler(32),
            command(ObjectId::NULL, &WaitVqSeqno { mark }),
            filler(24),
        ]
        .concat(),
    )
    .unwrap();
    eventually("the first command is passed", || {
        ring.head() == start.after(32)
    });
    // A lower value that comes later must not undo a higher one.
    ring.process
        .submit(&SubmitVqSeqno {
            mark: Mark {
                seqno: Seqno(98),
                ..mark
            },
        })
        .unwrap();
    let_other_threads_run();
    assert_eq!(ring.head(), start.after(32));
    ring.process.submit(&SubmitVqSeqno { mark }).unwrap();
    ring.process
        .submit(&SubmitVqSeqno {
            mark: Mark {
                seqno: Seqno(5),
                ..mark
            },
        })
        .unwrap();
    ring.post(ObjectId::NULL, &WaitVqSeqno { mark }).unwrap();
    ring.drain().unwrap();
}

#[test]
fn a_ring_can_be_named_before_it_is_created_and_after_it_is_destroyed() {
    let process = TestGuest::default().process();
    let mut first = Ring::new(&process, SMALL_RING).unwrap();
    let mark = Mark {
        ring: RingId(2),
        seqno: Seqno(24),
        padding: 0,
    };
    process.submit(&NotifyRing { ring: mark.ring }).unwrap();
    first.post(ObjectId::NULL, &WaitPeer { mark }).unwrap();
    let_other_threads_run();
    assert_ne!(first.head(), first.mark().seqno);

    let second = Ring::new(&process, SMALL_RING).unwrap();
    first.drain().unwrap();
    second.destroy().unwrap();
    first
        .post(
            ObjectId::NULL,
            &WaitPeer {
                mark: Mark {
                    seqno: Seqno(1 << 30),
                    ..mark
                },
            },
        )
        .unwrap();
    first.drain().unwrap();
}

#[test]
fn destroying_a_ring_first_runs_what_is_in_it() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0);
    canvas.device.ring.drain().unwrap();
    let mut ring = Ring::new(canvas.device.process(), SMALL_RING).unwrap();
    stall_ring(&mut ring);
    let clear = device_context::ClearRenderTargetView {
        render_target_view: canvas.view,
        color_rgba: [1.0; 4],
    };
    ring.send(canvas.device.context, &clear).unwrap();
    ring.destroy().unwrap();
    assert_eq!(canvas.colour(), 0xff_ffff);
}

#[test]
fn the_control_queue_can_wait_for_a_ring_and_make_calls_of_its_own() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0x11_2233);
    let process = canvas.device.process().clone();
    process
        .submit(&WaitRingSeqno {
            mark: canvas.device.ring.mark(),
        })
        .unwrap();
    assert_eq!(canvas.device.ring.head(), canvas.device.ring.mark().seqno);

    let pool = process.transport.shmem(4096).unwrap();
    let window = BlobRange {
        blob: pool.resource,
        offset: 16,
        size: 8,
        padding: 0,
    };
    let mut commands = command(ObjectId::NULL, &SetReplyStream { window });
    let header = Header {
        kind: device::GetFeatureLevel::TYPE,
        flags: CommandFlags::REPLY,
        object: canvas.device.id.erase(),
        ..Header::default()
    };
    encode_command(&mut commands, header, |bytes| {
        device::GetFeatureLevel {}.encode(bytes)
    });
    process
        .adapter()
        .wait(process.transport.submit(0, &commands).unwrap())
        .unwrap()
        .check()
        .unwrap();
    assert_eq!(
        pool.memory.part(16, 8).to_vec(),
        [header.kind.0, 0xb100].as_bytes()
    );
}

#[test]
fn a_wait_on_the_control_queue_that_cannot_end_fails_the_context_and_is_answered() {
    let mut ring = Ring::new(&TestGuest::default().process(), SMALL_RING).unwrap();
    stall_ring(&mut ring);
    assert!(matches!(
        ring.process.submit(&WaitRingSeqno { mark: ring.mark() }),
        Err(Error::Refused { .. })
    ));
    assert_fatal(&ring);
}

#[test]
fn rings_that_wait_for_each_other_do_not_keep_their_context_alive() {
    let guest = TestGuest::default();
    let process = guest.process();
    let mut rings = [(); 2].map(|()| Ring::new(&process, SMALL_RING).unwrap());
    for (this, other) in [(0, 1), (1, 0)] {
        let mark = Mark {
            seqno: Seqno(1 << 20),
            ..rings[other].mark()
        };
        rings[this]
            .post(ObjectId::NULL, &WaitPeer { mark })
            .unwrap();
    }
    let_other_threads_run();
    process.end().unwrap();
    guest.assert_no_errors();
    assert_eq!(guest.machine.hardware.gpu.usage(), Default::default());
}

#[test]
fn a_broken_rule_ends_every_ring_of_its_context_and_no_other() {
    let guest = TestGuest::default();
    let mut bystander = Canvas::new(&guest);
    let none = CommandFlags::empty();
    let reply = CommandFlags::REPLY;
    let with_size = |size: u32| {
        Header {
            kind: CommandType::UNREGISTER_QUERY,
            size,
            ..Header::default()
        }
        .as_bytes()
        .to_vec()
    };
    let nowhere = BlobRange {
        blob: ResourceId(9999),
        offset: 0,
        size: 8,
        padding: 0,
    };
    for broken in [
        raw(CommandType(0x0007_0000), none, &[]),
        raw(CommandType(0xff00_4cff), none, &[]),
        raw(device_context::Draw::TYPE, none, &[0; 4]),
        raw(
            device_context::RSSetViewports::TYPE,
            none,
            [1_u32, u32::MAX, 7].as_bytes(),
        ),
        raw(device::GetFeatureLevel::TYPE, reply, &[]),
        with_size(0),
        with_size(26),
        with_size(4096),
        command(ObjectId::NULL, &SetReplyStream { window: nowhere }),
        command(ObjectId::NULL, &ExecuteStream { stream: nowhere }),
        command(ObjectId::NULL, &NotifyRing { ring: RingId(1) }),
        command(
            ObjectId::NULL,
            &WaitPeer {
                mark: Mark {
                    ring: RingId(1),
                    ..Mark::default()
                },
            },
        ),
    ] {
        let process = guest.process();
        let [mut ring, sibling] = [(); 2].map(|()| Ring::new(&process, SMALL_RING).unwrap());
        ring.write(&broken).unwrap();
        assert_fatal(&ring);
        assert_fatal(&sibling);
    }
    bystander.assert_healthy();
}

#[test]
fn a_stream_within_a_stream_or_a_wild_tail_is_fatal() {
    let guest = TestGuest::default();
    let mut ring = Ring::new(&guest.process(), SMALL_RING).unwrap();
    let pool = ring.new_pool(4096).unwrap();
    let execute = ExecuteStream {
        stream: BlobRange {
            blob: pool.resource,
            offset: 0,
            size: 40,
            padding: 0,
        },
    };
    pool.memory.write(0, &command(ObjectId::NULL, &execute));
    ring.post(ObjectId::NULL, &execute).unwrap();
    assert_fatal(&ring);

    let ring = Ring::new(&guest.process(), SMALL_RING).unwrap();
    ring.shmem
        .memory
        .u32_at(64)
        .store(1 << 30, Ordering::Release);
    assert_fatal(&ring);
}

#[test]
fn bad_layouts_and_bad_commands_on_the_control_queue_are_refused() {
    let guest = TestGuest::default();
    let changes: [fn(&mut CreateRing); 8] = [
        |ring| ring.blob = ResourceId(9999),
        |ring| ring.buffer_size = 3000,
        |ring| ring.buffer_size = 1 << 20,
        |ring| ring.tail_offset = 66,
        |ring| ring.tail_offset = ring.head_offset,
        |ring| ring.status_offset = ring.buffer_offset + 8,
        |ring| ring.extra_offset = u32::MAX - 1,
        |ring| ring.workaround_offset = 1 << 30,
    ];
    for change in changes {
        let process = guest.process();
        let mut layout = Ring::layout(
            RingId(1),
            &process.transport.shmem(2 * SMALL_RING).unwrap(),
            SMALL_RING,
        );
        change(&mut layout);
        assert!(process.submit(&layout).is_err(), "{layout:?}");
        assert!(process.submit(&EventRegister::default()).is_err());
    }
    let mark = Mark {
        ring: RingId(7),
        ..Mark::default()
    };
    assert!(
        guest
            .process()
            .submit(&DestroyRing { ring: mark.ring })
            .is_err()
    );
    assert!(guest.process().submit(&SubmitVqSeqno { mark }).is_err());
    assert!(guest.process().submit(&WaitVqSeqno { mark }).is_err());
}

#[test]
fn a_context_has_a_limited_number_of_rings() {
    let process = TestGuest::default().process();
    let create = |id| {
        process.submit(&Ring::layout(
            RingId(id),
            &process.transport.shmem(4096).unwrap(),
            1024,
        ))
    };
    assert_eq!((1..).take_while(|&id| create(id).is_ok()).count(), 256);
}
