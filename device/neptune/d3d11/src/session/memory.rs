//! Finds room in the context's budget for what its commands make.

use std::sync::Arc;
use std::time::{Duration, Instant};

use despina_wire::neptune::interfaces::Texture2D;
use despina_wire::neptune::types::Texture2dDesc;
use despina_wire::neptune::{Command, ObjectId};

use super::Session;
use crate::budget::Charge;
use crate::dxvk::Device;
use crate::dxvk::Pool;
use crate::dxvk::com::Com;
use crate::dxvk::emulated_copy::Scratch;
use crate::dxvk::resource_desc::ResourceDesc;
use crate::fault::Fault;

/// How long a command that finds no room waits for the GPU to finish with what has been released.
const TIME_TO_RECLAIM: Duration = Duration::from_secs(1);
/// DXVK's record of a call can be several times its size on the wire, as an id becomes a slice or a
/// view.
const RECORD_PER_COMMAND_BYTE: u64 = 8;
const RECORD_OF_A_COPY: u64 = 512;

/// If `charge` fails, tries it again when the devices have given back what they can.
pub(super) fn or_after_reclaiming(
    devices: impl Iterator<Item = Arc<Device>>,
    charge: impl Fn() -> Result<Charge, Fault>,
) -> Result<Charge, Fault> {
    charge().or_else(|_| {
        let deadline = Instant::now() + TIME_TO_RECLAIM;
        devices.for_each(|device| device.reclaim_memory(deadline));
        charge()
    })
}

/// What one command on `context` may take from the budget, in order to reach `resource` by a
/// detour.
struct Allowance<'a> {
    session: &'a Session,
    context: ObjectId,
    resource: ObjectId,
}

impl Scratch for Allowance<'_> {
    fn texture(&self, desc: &Texture2dDesc) -> Result<Com<Texture2D>, Fault> {
        let device = self.session.objects.device_of(self.resource)?;
        device.return_memory();
        let charge = self
            .session
            .reserve_on_gpu(ResourceDesc::from(desc).memory_size())?;
        let texture = device.create_scratch(desc, charge)?;
        // A recording holds the resources that exist when it counts a call.
        self.count_calls(1)?;
        Ok(texture)
    }

    fn count_calls(&self, calls: u32) -> Result<(), Fault> {
        self.session
            .count_recorded(self.context, RECORD_OF_A_COPY * u64::from(calls))
    }
}

impl Session {
    pub(crate) fn scratch(&self, context: ObjectId, resource: ObjectId) -> impl Scratch {
        Allowance {
            session: self,
            context,
            resource,
        }
    }

    pub(crate) fn reserve(&self, bytes: u64) -> Result<Charge, Fault> {
        self.reserve_from(Pool::Heap, bytes)
    }

    pub(crate) fn reserve_on_gpu(&self, bytes: u64) -> Result<Charge, Fault> {
        self.reserve_from(Pool::Device, bytes)
    }

    fn reserve_from(&self, pool: Pool, bytes: u64) -> Result<Charge, Fault> {
        or_after_reclaiming(self.devices(), || {
            let charge = self.link.memory_budget.charge(bytes)?;
            self.link
                .common
                .budgets
                .headroom
                .check(self.backend(), &charge, pool)
                .map(|()| charge)
        })
    }

    /// Counts a call that has been made, if it was on a deferred context.
    #[inline(always)]
    pub(super) fn count_recorded_call(&self, command: Command<'_>) {
        if self.objects.has_had_recordings {
            // The context will refuse its next call.
            let _ = self.count_recorded(
                command.header.object,
                RECORD_PER_COMMAND_BYTE * u64::from(command.header.size),
            );
        }
    }

    /// A deferred context keeps the data of each update and of each map that discards.
    pub(super) fn count_recorded_copy(&self, context: ObjectId, bytes: u64) -> Result<(), Fault> {
        self.count_recorded(context, RECORD_OF_A_COPY + bytes)
    }

    /// A deferred context that finds no room records nothing more until it is finished, and that
    /// fails.
    pub(crate) fn count_recorded(&self, context: ObjectId, bytes: u64) -> Result<(), Fault> {
        let Some(recording) = self
            .objects
            .recording(context)
            .filter(|recording| recording.is_context)
        else {
            return Ok(());
        };
        recording.check_room()?;
        let (charge, outcome) = self
            .reserve(bytes)
            .map_or_else(|fault| (None, Err(fault)), |it| (Some(it), Ok(())));
        recording.tape.lock().add_call(charge);
        outcome.inspect_err(|_| {
            recording.overflow();
            self.objects.cache.forget_all();
        })
    }
}
