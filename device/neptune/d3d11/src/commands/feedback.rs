//! The commands with which a guest names places in shared memory for the results of a query, or for
//! the value of a fence. It then reads those without a round trip.

use std::sync::atomic::AtomicU64;

use despina_ring::{CallError, require};
use despina_wire::neptune::ObjectId;
use despina_wire::neptune::interfaces::Asynchronous;
use despina_wire::neptune::transport::{QUERY_SLOT_SIZE, RegisterFence, RegisterQuery};

use crate::executor::Executor;

/// Runs `REGISTER_QUERY`.
pub(super) fn register_query(
    executor: &mut Executor,
    id: ObjectId,
    &RegisterQuery { slot }: &RegisterQuery,
) -> Result<(), CallError> {
    let query = executor.objects.target::<Asynchronous>(id)?;
    let resources = &executor.context.resources;
    let slot = resources
        .range(slot.blob, slot.offset, QUERY_SLOT_SIZE)
        .ok_or(CallError::OutsideBlob(slot.blob))?;

    let device = executor.objects.device_of(id)?;
    executor.queries.register(id, *query, device, slot)
}

/// Runs `REGISTER_FENCE`.
pub(super) fn register_fence(
    executor: &Executor,
    id: ObjectId,
    &RegisterFence { blob, offset }: &RegisterFence,
) -> Result<(), CallError> {
    let fence = executor.objects.fence(id)?;
    let resources = &executor.context.resources;
    let slot = resources
        .range(blob, offset, size_of::<u64>())
        .ok_or(CallError::OutsideBlob(blob))?;
    require(slot.atomic::<AtomicU64>(0).is_some(), "the slot is aligned")?;

    fence.set_feedback_slot(slot);
    Ok(())
}
