//! Scenes and the transport's commands, mutated and spread over two rings and the control queue.
//!
//! The objects do nothing, so cases are quick, and only our own code can be at fault.

use despina_driver::kernel::Shmem;
use despina_driver::neptune::{Device, Ring, command, texture_desc};
use despina_fuzz::{Rng, fuzz};
use despina_neptune::{Options, WireVersion};
use despina_test_support::stand_ins::no_op_dxvk;
use despina_test_support::{TestGuest, to_words};
use despina_wire::gpu::Timeline;
use despina_wire::neptune::calls::{device, device_context, device_context4, device5, fence};
use despina_wire::neptune::ring::Seqno;
use despina_wire::neptune::transport::*;
use despina_wire::neptune::types::{BindFlags, Format};
use despina_wire::neptune::{Call, CommandType, EventToken, Id, Interface, ObjectId};
use zerocopy::IntoBytes;

use super::mutation::{Shaders, mutate};
use super::scenes::{self, POOL_SIZE, RING_SIZE, Words, words};
use super::{alone, leaving_nothing};
use crate::raw_command;

const TOKEN: EventToken = EventToken(0x1f4);
const TIMELINE: u8 = 32;

fn encoded(kind: CommandType, object: ObjectId, body: impl FnOnce(&mut Vec<u8>)) -> Words {
    to_words(&raw_command(kind, object, body))
}

fn call<'a, C: Call<'a>>(object: ObjectId, call: &C) -> Words {
    encoded(C::TYPE, object, |bytes| call.encode(bytes))
}

/// Valid for the second ring, whose device and context these are.
fn for_a_ring(device: &Device, peer: Mark, pool: &Shmem) -> Vec<Words> {
    let none = ObjectId::NULL;
    let on = device.id.erase();
    let context = device.context.erase();
    let blob = pool.resource;
    let [fence, alias, texture] = [9001, 9002, 9003].map(ObjectId);
    let offset = u32::try_from(POOL_SIZE).unwrap() - 4096;
    let range = |offset, size| BlobRange {
        blob,
        offset,
        size,
        padding: 0,
    };
    let flush = call(context, &device_context::Flush {});
    pool.memory.write(offset as usize, flush.as_bytes());
    let desc = Some(texture_desc(
        4,
        4,
        Format::R8_UNORM,
        BindFlags::SHADER_RESOURCE,
    ));
    let returned_interface = Some(Interface::Fence.iid());
    vec![
        words(
            none,
            &SetReplyStream {
                window: range(offset + 1024, 1024),
            },
        ),
        call(
            on,
            &device5::CreateFence {
                returned_interface,
                fence: Id::new(fence),
                ..Default::default()
            },
        ),
        call(
            on,
            &device::CreateTexture2D {
                desc,
                texture: Id::new(texture),
                ..Default::default()
            },
        ),
        words(
            fence,
            &RegisterFence {
                blob,
                offset: offset + 256,
            },
        ),
        // What does nothing serves as a query, too.
        words(
            fence,
            &QueryInterface {
                iid: Interface::Query.iid(),
                new_id: alias,
            },
        ),
        words(
            alias,
            &RegisterQuery {
                slot: range(offset + 512, 8),
            },
        ),
        call(
            context,
            &device_context::End {
                query: Id::new(alias),
            },
        ),
        words(none, &EventRegister { token: TOKEN }),
        words(
            none,
            &ArmFence {
                token: TOKEN,
                timeline: Timeline(TIMELINE.into()),
                flags: ArmFlags::empty(),
            },
        ),
        call(
            fence,
            &fence::SetEventOnCompletion {
                value: 1,
                event: TOKEN,
            },
        ),
        words(
            none,
            &WaitVqSeqno {
                mark: Mark {
                    seqno: Seqno(2),
                    ..device.ring.mark()
                },
            },
        ),
        call(
            context,
            &device_context4::Signal {
                fence: Id::new(fence),
                value: 1,
            },
        ),
        words(
            none,
            &ExecuteStream {
                stream: range(offset, size_of_val(&flush[..]).try_into().unwrap()),
            },
        ),
        words(none, &WaitPeer { mark: peer }),
        words(
            none,
            &GateWait {
                fence,
                value: 1,
                timeline: Timeline(33),
                padding: 0,
            },
        ),
        words(none, &EventRelease { token: TOKEN }),
        encoded(CommandType::UNREGISTER_QUERY, alias, |_| ()),
        encoded(CommandType::RELEASE, fence, |bytes| {
            bytes.extend(peer.as_bytes())
        }),
    ]
}

fn for_the_control_queue(device: &Device, spare: &Shmem) -> Vec<Words> {
    let none = ObjectId::NULL;
    let ring = device.ring.id;
    let third = RingId(3);
    vec![
        words(none, &Ring::layout(third, spare, 1024)),
        words(
            none,
            &WriteRingExtra {
                ring: third,
                offset: 0,
                value: 1,
            },
        ),
        words(
            none,
            &SubmitVqSeqno {
                mark: Mark {
                    seqno: Seqno(2),
                    ..device.ring.mark()
                },
            },
        ),
        words(none, &NotifyRing { ring }),
        words(
            none,
            &WaitRingSeqno {
                mark: device.ring.mark(),
            },
        ),
        call(device.context.erase(), &device_context::Flush {}),
        words(none, &DestroyRing { ring: third }),
    ]
}

/// Returns whether the context survived.
fn run_case(rng: &mut Rng, guest: &TestGuest, scene: &scenes::Scene) -> bool {
    let process = guest.process();
    let mut first = Ring::new(&process, RING_SIZE).unwrap();
    let (drawing, pool) = scene.prepare(&mut first);
    let mut second = Device::new(&process).unwrap();
    let spare = process.transport.shmem(4096).unwrap();
    let mut streams = [
        drawing,
        for_a_ring(&second, first.mark(), &pool),
        for_the_control_queue(&second, &spare),
    ];
    if rng.u8(..4) == 0 {
        let stray = rng
            .choice(&streams)
            .and_then(|stream| rng.choice(stream))
            .unwrap()
            .clone();
        let stream = &mut streams[rng.usize(..3)];
        stream.insert(rng.usize(..stream.len()), stray);
    }
    let chosen = rng.usize(..3);
    mutate(rng, &mut streams[chosen], Shaders::Mutated);

    let [drawing, transport, control] = streams.map(|commands| commands.concat());
    first.publish(drawing.as_bytes()).unwrap();
    // The scene may have ended the context already.
    let _ = second.ring.publish(transport.as_bytes());
    let submit = |timeline, commands: &[u8]| process.transport.submit(timeline, commands).unwrap();
    guest.adapter.forget(submit(
        0,
        &command(ObjectId::NULL, &NotifyRing { ring: first.id }),
    ));
    guest.adapter.forget(submit(TIMELINE, &[]));
    guest.adapter.forget(submit(0, control.as_bytes()));
    // A ring that is being destroyed runs all that it has, and waits for nothing.
    let destroyed = [first.id, second.ring.id].map(|ring| process.submit(&DestroyRing { ring }));
    assert!(!destroyed.contains(&Err(despina_driver::Error::Timeout)));
    process.end().unwrap();
    destroyed == [Ok(()); 2]
}

#[test]
fn fuzz_the_transport_and_the_decoder() {
    const QUICK_CASES: u64 = 200;
    alone(|| {
        let dxvk = no_op_dxvk().unwrap();
        let scenes = scenes::all(Vec::new());
        let rigs = [WireVersion::V1, WireVersion::V2].map(|version| {
            let mut options = Options::default();
            options.wire_version = version;
            options.memory_limit = Some(256 << 20);
            TestGuest::with_dxvk(dxvk.path(), options)
        });
        let mut cases = 0;
        let mut survivors = 0;
        fuzz(QUICK_CASES, |rng| {
            let guest = rng.choice(&rigs).unwrap();
            let scene = rng.choice(&scenes).unwrap();
            survivors += u64::from(leaving_nothing(guest, || run_case(rng, guest, scene)));
            cases += 1;
        });
        println!("{survivors} contexts survived");
        assert!(cases < QUICK_CASES || (cases / 10..cases).contains(&survivors));
    });
}
