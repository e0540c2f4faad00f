//! Creating factories and devices, and saying what a device can do.

#![expect(unsafe_code, reason = "calls DXVK")]

use despina_ring::{CallError, Naming};
use despina_wire::neptune::calls::{d3d11, device, dxgi, dxgi_adapter};
use despina_wire::neptune::interfaces::{Device, DxgiAdapter};
use despina_wire::neptune::types::{Feature, FeatureLevel, Format};
use despina_wire::neptune::{Guid, HResult, ObjectId, Present};

use super::arguments::{counted, known_interface, output_array, prefill, present};
use super::handler::{Forward, Handle};
use super::returned::only_validated;
use crate::executor::Executor;
use crate::objects::Object;

fn create_factory(
    executor: &mut Executor,
    iid: Option<&Guid>,
    id: ObjectId,
) -> Result<HResult, CallError> {
    let interface = known_interface(present(iid, "iid")?)?;
    let factory = Object::new(executor.backend.factory()?, None).query(interface)?;
    executor.objects.insert(id, factory, Naming::AsOffered);
    Ok(HResult::OK)
}

macro_rules! factory_functions {
    ($($function:ident),*) => {$(
        impl Handle<'_> for dxgi::$function {
            fn handle(&self, executor: &mut Executor, _: ObjectId) -> Result<HResult, CallError> {
                create_factory(executor, self.iid.as_ref(), self.factory.erase())
            }
        }
    )*};
}

factory_functions!(CreateDXGIFactory, CreateDXGIFactory1, CreateDXGIFactory2);

impl Handle<'_> for dxgi::DXGIDeclareAdapterRemovalSupport {
    fn handle(&self, _: &mut Executor, _: ObjectId) -> Result<HResult, CallError> {
        Ok(HResult::OK)
    }
}

/// The guest's monitor belongs to the virtio device, and not to this adapter.
impl Handle<'_> for dxgi_adapter::EnumOutputs {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        executor.objects.target::<DxgiAdapter>(target)?;
        Err(HResult::NOT_FOUND.into())
    }
}

/// There is one adapter and one kind of driver, so the call's choice of either makes no difference.
impl<'a> Handle<'a> for d3d11::D3D11CreateDevice<'a> {
    fn handle(&self, executor: &mut Executor, _: ObjectId) -> Result<Self::Reply, CallError> {
        let levels = counted(self.levels, self.feature_levels, true, "levels")?;
        let device = executor.create_device(levels, self.flags)?;

        let d3d11 = Object::new(device.d3d11().to_owned(), Some(device.clone()));
        let context = Object::new(device.immediate_context().to_owned(), Some(device.clone()));
        let objects = &mut executor.objects;
        objects.insert(self.device.erase(), d3d11, Naming::AsOffered);
        objects.insert(self.immediate_context.erase(), context, Naming::AsOffered);

        let result = if self.immediate_context.is_null() {
            only_validated(HResult::OK, self.device)
        } else {
            HResult::OK
        };
        Ok(d3d11::D3D11CreateDeviceReply {
            result,
            feature_level: Present(device.feature_level()),
        })
    }
}

/// DXVK's device may have a higher level than the guest asked for.
impl Handle<'_> for device::GetFeatureLevel {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<FeatureLevel, CallError> {
        executor.objects.target::<Device>(target)?;
        Ok(executor.objects.device_of(target)?.feature_level())
    }
}

/// All devices share one GPU, so the loss of any is the loss of all.
impl Handle<'_> for device::GetDeviceRemovedReason {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        executor.objects.target::<Device>(target)?;
        let device = executor.objects.device_of(target)?;
        let has_failed = device.has_failed();
        executor.remove_devices_if_gpu_lost();

        if has_failed || executor.objects.are_devices_removed() {
            Ok(HResult::DEVICE_REMOVED)
        } else {
            Ok(HResult::OK)
        }
    }
}

/// Fails, as Direct3D does, for a format that DXVK may have but that no resource of a guest's can.
fn check_format_is_served(format: Format) -> Result<(), CallError> {
    if format != Format::UNKNOWN && format.packing().is_none() {
        return Err(HResult::FAIL.into());
    }
    Ok(())
}

impl Handle<'_> for device::CheckFormatSupport {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        let reply = self.forward(executor, target)?;
        check_format_is_served(self.format)?;
        Ok(reply)
    }
}

/// The fields of a feature's data that are cleared, by their indices. Each field is four bytes.
fn withheld_fields(feature: Feature) -> &'static [usize] {
    const OPTIONS1_MAP_ON_DEFAULT_BUFFERS: usize = 3;
    const OPTIONS2_MAP_ON_DEFAULT_TEXTURES: usize = 5;
    const OPTIONS2_STANDARD_SWIZZLE: usize = 6;
    const OPTIONS5_SHARED_RESOURCE_TIER: usize = 0;

    match feature {
        Feature::D3D11_OPTIONS1 => &[OPTIONS1_MAP_ON_DEFAULT_BUFFERS],
        // These need `WriteToSubresource`.
        Feature::D3D11_OPTIONS2 => &[OPTIONS2_MAP_ON_DEFAULT_TEXTURES, OPTIONS2_STANDARD_SWIZZLE],
        // The tier promises keyed mutexes and shared fences.
        Feature::D3D11_OPTIONS5 => &[OPTIONS5_SHARED_RESOURCE_TIER],
        _ => &[],
    }
}

/// The higher tiers add instructions to shaders, on which lavapipe crashes.
fn limit_tiles_to_first_tier(feature: Feature, data: &mut [u8]) {
    const OPTIONS1_TILED_RESOURCES_TIER: usize = 0;
    const OPTIONS2_TILED_RESOURCES_TIER: usize = 4;

    let index = match feature {
        Feature::D3D11_OPTIONS1 => OPTIONS1_TILED_RESOURCES_TIER,
        Feature::D3D11_OPTIONS2 => OPTIONS2_TILED_RESOURCES_TIER,
        _ => return,
    };
    if let Some(tier) = data.as_chunks_mut().0.get_mut(index) {
        *tier = u32::from_le_bytes(*tier).min(1).to_le_bytes();
    }
}

/// The guest passes these answers on to applications, so they must leave out what cannot cross the
/// transport.
impl<'a> Handle<'a> for device::CheckFeatureSupport<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        let device = executor.objects.target::<Device>(target)?;
        let size = self.feature_support_data_size;
        let mut data = output_array::<u8>(size, "feature_support_data")?;
        prefill(&mut data, &self.question.0);

        // SAFETY: the buffer has that size, and DXVK compares the size with the feature's before it
        // touches the buffer.
        let result = unsafe { device.check_feature_support(self.feature, data.as_mut_ptr(), size) };

        if matches!(
            self.feature,
            Feature::FORMAT_SUPPORT | Feature::FORMAT_SUPPORT2
        ) && let Some(&format) = data.first_chunk()
            && check_format_is_served(Format(u32::from_le_bytes(format))).is_err()
        {
            data[size_of::<Format>()..].fill(0);
        }
        for &index in withheld_fields(self.feature) {
            if let Some(field) = data.chunks_mut(size_of::<u32>()).nth(index) {
                field.fill(0);
            }
        }
        if executor.backend.draws_on_cpu() {
            limit_tiles_to_first_tier(self.feature, &mut data);
        }
        Ok(device::CheckFeatureSupportReply {
            result,
            feature_support_data: data.into(),
        })
    }
}
