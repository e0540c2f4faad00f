//! Query results and fence values in shared memory, and query results in replies.

use std::sync::atomic::Ordering;

use despina_driver::kernel::{Delivery, Shmem};
use despina_neptune::Options;
use despina_test_support::{Canvas, TestGuest, eventually, let_other_threads_run};
use despina_wire::neptune::calls::{asynchronous, device_context as context, device_context4};
use despina_wire::neptune::interfaces::Query;
use despina_wire::neptune::ring::RingStatus;
use despina_wire::neptune::transport::{BlobRange, RegisterFence, RegisterQuery};
use despina_wire::neptune::types::QueryKind;
use despina_wire::neptune::{HResult, Id};

use crate::fences::create_fence;
use crate::{query, stall_ring};

const PIXELS: u64 = (Canvas::SIDE * Canvas::SIDE) as u64;

pub(crate) fn registered_query(
    canvas: &mut Canvas,
    kind: QueryKind,
    size: u32,
) -> (Id<Query>, Shmem) {
    let query = query(&mut canvas.device, kind);
    let pool = canvas.device.ring.new_pool(4096).unwrap();
    let slot = BlobRange {
        blob: pool.resource,
        offset: 0,
        size,
        padding: 0,
    };
    canvas
        .device
        .ring
        .post(query.erase(), &RegisterQuery { slot })
        .unwrap();
    (query, pool)
}

/// The result's first eight bytes, if that version of it is there.
pub(crate) fn result(pool: &Shmem, version: u64) -> Option<u64> {
    (pool.memory.u64_at(0).load(Ordering::Acquire) == version << 32 | 1)
        .then(|| pool.memory.u64_at(8).load(Ordering::Relaxed))
}

fn count_draws(canvas: &mut Canvas, query: Id<Query>, draws: u64) {
    canvas
        .device
        .run(&context::Begin {
            query: query.upcast(),
        })
        .unwrap();
    for _ in 0..draws {
        canvas.draw();
    }
    canvas
        .device
        .run(&context::End {
            query: query.upcast(),
        })
        .unwrap();
}

#[test]
fn each_end_publishes_a_new_version_while_the_ring_has_nothing_to_do() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let (query, pool) = registered_query(&mut canvas, QueryKind::OCCLUSION, 8);
    for version in 1..=3 {
        count_draws(&mut canvas, query, version);
        // Later guests send this one call, with no reply, and then only watch the slot.
        canvas
            .device
            .run(&context::GetData {
                query: query.upcast(),
                data_size: 8,
                get_data_flags: 0,
            })
            .unwrap();
        eventually("the result is published", || {
            result(&pool, version).is_some()
        });
        assert_eq!(result(&pool, version), Some(version * PIXELS));
    }
    eventually("the ring sleeps", || {
        canvas.device.ring.status().contains(RingStatus::IDLE)
    });
}

#[test]
fn results_are_published_in_the_middle_of_a_long_batch() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let (query, pool) = registered_query(&mut canvas, QueryKind::OCCLUSION, 8);
    // A GPU's driver takes longer to compile the pipeline than the ring does to run the batch.
    canvas.draw();
    canvas.device.finish_frame().unwrap();
    let go_on = stall_ring(&mut canvas.device.ring);
    count_draws(&mut canvas, query, 1);
    canvas.device.run(&context::Flush {}).unwrap();
    for _ in 0..50_000 {
        canvas.draw();
    }
    let end = canvas.device.ring.mark().seqno;
    canvas.device.process().submit(&go_on).unwrap();
    let mut head_then = end;
    eventually("the result is published", || {
        head_then = canvas.device.ring.head();
        result(&pool, 1).is_some()
    });
    assert_ne!(head_then, end);
}

#[test]
fn early_guests_count_begins() {
    let mut options = Options::default();
    options.count_query_begins = true;
    let mut canvas = Canvas::new(&TestGuest::new(options, Delivery::MsiX));
    let (event, event_pool) = registered_query(&mut canvas, QueryKind::EVENT, 4);
    let (occlusion, occlusion_pool) = registered_query(&mut canvas, QueryKind::OCCLUSION, 8);
    count_draws(&mut canvas, occlusion, 1);
    canvas
        .device
        .run(&context::End {
            query: event.upcast(),
        })
        .unwrap();
    eventually("both are published", || {
        result(&event_pool, 0) == Some(1) && result(&occlusion_pool, 1) == Some(PIXELS)
    });
}

#[test]
fn a_query_that_is_released_or_loses_its_blob_while_pending_does_no_harm() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let [(released, pool), (orphaned, gone)] =
        [(); 2].map(|()| registered_query(&mut canvas, QueryKind::OCCLUSION, 8));
    let go_on = stall_ring(&mut canvas.device.ring);
    count_draws(&mut canvas, released, 1);
    canvas.device.release(released).unwrap();
    count_draws(&mut canvas, orphaned, 1);
    canvas.device.process().submit(&go_on).unwrap();
    canvas.device.ring.drain().unwrap();
    canvas
        .device
        .process()
        .transport
        .close(gone.resource)
        .unwrap();
    let after_release = pool.memory.to_vec();
    canvas.assert_healthy();
    let_other_threads_run();
    assert_eq!(pool.memory.to_vec(), after_release);
}

#[test]
fn a_fences_value_is_published_and_a_misplaced_slot_is_refused() {
    let mut device = TestGuest::default().device();
    let fence = create_fence(&mut device, 0);
    let pool = device.ring.new_pool(4096).unwrap();
    let mut register = |offset| {
        device
            .ring
            .request(
                fence.erase(),
                &RegisterFence {
                    blob: pool.resource,
                    offset,
                },
            )
            .unwrap()
    };
    assert_eq!(
        [4, 4096, 64].map(&mut register),
        [HResult::INVALID_ARG, HResult::INVALID_ARG, HResult::OK]
    );
    device
        .run(&device_context4::Signal {
            fence,
            value: 1 << 40,
        })
        .unwrap();
    eventually("the value is published", || {
        pool.memory.u64_at(64).load(Ordering::Acquire) == 1 << 40
    });
}

#[test]
fn queries_answer_by_reply_too() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let [statistics, disjoint, timestamp] = [
        QueryKind::PIPELINE_STATISTICS,
        QueryKind::TIMESTAMP_DISJOINT,
        QueryKind::TIMESTAMP,
    ]
    .map(|kind| query(&mut canvas.device, kind).upcast());
    for query in [statistics, disjoint] {
        canvas.device.run(&context::Begin { query }).unwrap();
    }
    canvas.draw();
    for query in [timestamp, statistics, disjoint] {
        canvas.device.run(&context::End { query }).unwrap();
    }
    let device = &mut canvas.device;
    let mut first_number = |query| {
        let data_size = device
            .ring
            .ask(query, &asynchronous::GetDataSize {})
            .unwrap();
        let mut ask = || {
            device
                .ring
                .ask(
                    device.context,
                    &context::GetData {
                        query,
                        data_size,
                        get_data_flags: 0,
                    },
                )
                .unwrap()
        };
        eventually("the query has its result", || ask().result == HResult::OK);
        u64::from_le_bytes(*ask().data.0.first_chunk().unwrap())
    };
    assert_eq!(first_number(statistics), 3, "vertices");
    assert!(first_number(disjoint) > 0 && first_number(timestamp) > 0);
}
