//! Charges a context for what its deferred contexts record.
//!
//! DXVK keeps every call on a deferred context, with its data, until the command list is released.
//! Without a charge, a guest could fill the host's memory by recording and never finishing.

use despina_com::Com;
use despina_ring::CallError;
use despina_wire::neptune::interfaces::Texture2D;
use despina_wire::neptune::types::Texture2dDesc;
use despina_wire::neptune::{Command, ObjectId};

use crate::dxvk::emulated_copy::Scratch;
use crate::dxvk::resource_desc::ResourceDesc;
use crate::executor::Executor;

/// DXVK's record of a call can be several times its size on the wire, as an id becomes a slice or a
/// view.
const BYTES_PER_COMMAND_BYTE: u64 = 8;
/// DXVK's record of a copy, without any data.
const COPY_RECORD_SIZE: u64 = 512;

/// Charges for a call that has been made, if its target is a deferred context.
#[inline(always)]
pub(crate) fn charge_call(executor: &Executor, command: Command<'_>) {
    if executor.objects.has_had_recordings() {
        let bytes = BYTES_PER_COMMAND_BYTE * u64::from(command.header.size);
        // It is too late for this call to fail. The deferred context will refuse its next one.
        let _ = charge(executor, command.header.object, bytes);
    }
}

/// Charges for the data of an update, or of a map that discards, if it is on a deferred context.
pub(crate) fn charge_data(
    executor: &Executor,
    device_context: ObjectId,
    bytes: u64,
) -> Result<(), CallError> {
    charge(executor, device_context, COPY_RECORD_SIZE + bytes)
}

/// Charges for `bytes` more of a recording, if `device_context` is a deferred one.
///
/// A deferred context that finds no room records nothing more, and its `FinishCommandList` fails.
pub(crate) fn charge(
    executor: &Executor,
    device_context: ObjectId,
    bytes: u64,
) -> Result<(), CallError> {
    let Some(recording) = executor.objects.deferred_context(device_context) else {
        return Ok(());
    };
    recording.check_room()?;

    match executor.reserve_on_heap(bytes) {
        Ok(charge) => {
            recording.memory.lock().add_call(Some(charge));
            Ok(())
        }
        Err(error) => {
            recording.memory.lock().add_call(None);
            recording.set_overflowed();
            // Only a lookup that misses the cache notices the overflow.
            executor.objects.clear_cache();
            Err(error)
        }
    }
}

/// Provides, and charges for, what one command needs in order to emulate a copy.
pub(crate) struct ChargedScratch<'a> {
    pub(crate) executor: &'a Executor,
    /// The device context that the command is on.
    pub(crate) device_context: ObjectId,
    /// The resource that the command writes to.
    pub(crate) resource: ObjectId,
}

impl Scratch for ChargedScratch<'_> {
    fn texture(&self, desc: &Texture2dDesc) -> Result<Com<Texture2D>, CallError> {
        let device = self.executor.objects.device_of(self.resource)?;
        device.return_memory();

        let size = ResourceDesc::from(desc).memory_size();
        let texture = device.create_scratch(desc, self.executor.reserve_on_gpu(size)?)?;
        // A recording is taken to use the resources that exist when it is charged for a call.
        self.count_calls(1)?;
        Ok(texture)
    }

    fn count_calls(&self, calls: u32) -> Result<(), CallError> {
        let bytes = COPY_RECORD_SIZE * u64::from(calls);
        charge(self.executor, self.device_context, bytes)
    }
}
