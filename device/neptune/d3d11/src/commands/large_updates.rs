//! Copies the data of a large `UPDATE` while the context's other rings go on.
//!
//! The immediate context would copy it under the execution lock. So a job records the update on a
//! deferred context of its own, and all that is left for the lock is to run that command list.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::sync::Arc;

use despina_com::Com;
use despina_renderer::Charge;
use despina_ring::CallError;
use despina_wire::neptune::interfaces::{CommandList, DeviceContext, Resource, Texture2D};
use despina_wire::neptune::transport::Update;
use despina_wire::neptune::types::{Texture2dDesc, Usage};
use despina_wire::neptune::{Bool, Command, HResult, ObjectId};

use crate::dxvk::emulated_copy::Scratch;
use crate::dxvk::mapping::Subresource;
use crate::dxvk::resource_desc::ResourceDesc;
use crate::dxvk::{Device, Pool};
use crate::executor::Executor;
use crate::reserver::Reserver;

/// Less than this is copied in about the time that running a command list takes.
pub(super) const MIN_SIZE: usize = 1 << 20;
/// A deferred context takes at least this much memory for its data.
const MIN_STAGING_SIZE: u64 = 4 << 20;

/// An update in a command list. The fields are in the order in which they must be released.
struct RecordedUpdate {
    list: Com<CommandList>,
    _resource: Com<Resource>,
    charge: Charge,
    device: Arc<Device>,
}

/// Runs an update on the immediate context through a job, if that would help. Returns whether it
/// has run. If not, for whatever reason, the usual way runs it or says what is wrong with it.
pub(super) fn try_update(executor: &mut Executor, id: ObjectId) -> Result<bool, CallError> {
    let device = executor.objects.device_of(id)?;
    if let Some(recorded) = executor.take_job_result::<Option<RecordedUpdate>>() {
        return Ok(recorded.map(RecordedUpdate::execute).is_some());
    }

    let resource = executor.objects.target::<Resource>(id)?;
    let desc = ResourceDesc::of(*resource);
    let is_only_on_gpu = desc.usage <= Usage::IMMUTABLE && desc.cpu_access.is_empty();
    if !is_only_on_gpu || !executor.can_start_job() {
        return Ok(false);
    }
    let resource = (*resource).to_owned();
    let reserver = executor.reserver.clone();
    Err(executor.start_job(move |command| record(device, resource, &reserver, command).ok()))
}

fn record(
    device: Arc<Device>,
    resource: Com<Resource>,
    reserver: &Reserver,
    command: Command<'_>,
) -> Result<RecordedUpdate, CallError> {
    let (update, _, data) = Update::decode(command.body).map_err(|_| HResult::INVALID_ARG)?;
    let d3d11 = device.d3d11();
    // SAFETY: the method stores a new reference to a context.
    let deferred = unsafe {
        Com::<DeviceContext>::receive(|output| d3d11.create_deferred_context(0, output))
    }?;

    let mut charge = None;
    let admit = |bytes: u64| {
        charge = Some(reserver.try_reserve(Pool::Device, bytes.max(MIN_STAGING_SIZE))?);
        Ok(())
    };
    let subresource = Subresource::new(deferred.get(), resource.get(), update.subresource)?;
    subresource.update(&update, data, admit, &NoScratch)?;

    // SAFETY: the context is a deferred one, and the method stores a new reference to a list.
    let list =
        unsafe { Com::receive(|output| deferred.get().finish_command_list(Bool::FALSE, output)) }?;
    Ok(RecordedUpdate {
        list,
        _resource: resource,
        charge: charge.ok_or(HResult::FAIL)?,
        device,
    })
}

impl RecordedUpdate {
    fn execute(self) {
        let restore_state = Bool::TRUE;
        let context = self.device.immediate_context();
        // SAFETY: the list is this device's.
        unsafe { context.execute_command_list(self.list.as_raw(), restore_state) };

        // The data stays charged until the GPU has finished with it.
        drop(self.device.memory.track_resource(self.charge));
        self.device.return_memory();
    }
}

/// An update that must be emulated is left to the usual way.
struct NoScratch;

impl Scratch for NoScratch {
    fn texture(&self, _: &Texture2dDesc) -> Result<Com<Texture2D>, CallError> {
        Err(HResult::NOT_IMPLEMENTED.into())
    }

    fn count_calls(&self, _: u32) -> Result<(), CallError> {
        Err(HResult::NOT_IMPLEMENTED.into())
    }
}
