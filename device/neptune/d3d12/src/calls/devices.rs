//! Creating and removing the device, and the questions about it that have one answer.

#![expect(unsafe_code, reason = "calls the library")]

use std::sync::Arc;

use despina_ring::{CallError, Naming};
use despina_wire::neptune::calls::{d3d12, d3d12_device, d3d12_device_child, d3d12_device5};
use despina_wire::neptune::types::{FeatureLevel, Luid};
use despina_wire::neptune::{Done, HResult, ObjectId, SinceV2, Wide};

use super::handler::Handle;
use crate::device::Device;
use crate::executor::Executor;
use crate::table::Object;

/// There is one adapter, so it does not matter which the guest names.
impl Handle<'_> for d3d12::D3D12CreateDevice {
    fn handle(&self, executor: &mut Executor, _: ObjectId) -> Result<HResult, CallError> {
        let library = executor.library.ok_or(CallError::Refused(
            "Direct3D 12 is not offered",
            HResult::UNSUPPORTED,
        ))?;
        executor.check_not_removed()?;
        let device = match executor.device() {
            Ok(device) => device.clone(),
            Err(_) => Arc::new(Device::new(library, &executor.context)?),
        };
        let levels = FeatureLevel::LEVEL_11_0.0..=device.library.capabilities()?.level.0;
        if !levels.contains(&self.minimum_level.0) {
            return Err(HResult::INVALID_ARG.into());
        }
        if self.device.is_null() {
            return Ok(HResult::FALSE);
        }

        let object = executor
            .device
            .clone()
            .unwrap_or_else(|| Object::new(device));
        executor.expose(
            self.device.erase(),
            object.clone(),
            self.iid,
            Naming::AsOffered,
        )?;
        executor.device = Some(object);
        Ok(HResult::OK)
    }
}

impl Handle<'_> for d3d12_device_child::GetDevice {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        executor.objects.get(target)?;
        let device = executor.device.clone().ok_or(HResult::FAIL)?;
        let reference = executor.expose(self.device.erase(), device, self.iid, Naming::Reported)?;
        Ok(Self::Reply {
            result: HResult::OK,
            device: SinceV2(reference),
        })
    }
}

impl Handle<'_> for d3d12_device::GetNodeCount {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<u32, CallError> {
        executor.objects.device(target)?;
        Ok(1)
    }
}

impl Handle<'_> for d3d12_device::GetAdapterLuid {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Wide<Luid>, CallError> {
        let device = executor.objects.device(target)?;
        let mut luid = Luid::default();
        // SAFETY: the method only writes its result.
        unsafe { device.library.get().get_adapter_luid(&mut luid) };
        Ok(Wide(luid))
    }
}

impl Handle<'_> for d3d12_device::GetDeviceRemovedReason {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        executor.objects.device(target)?;
        Ok(executor.removed_reason)
    }
}

impl Handle<'_> for d3d12_device5::RemoveDevice {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        executor.objects.device(target)?;
        executor.remove_device(HResult::DEVICE_REMOVED);
        Ok(Done)
    }
}
