//! The Direct3D 12 objects through which DXVK borrows our Vulkan device and images.
//!
//! For `D3D11On12CreateDevice`, stock DXVK can run on a Vulkan device that vkd3d-proton has made.
//! These objects take vkd3d-proton's place. They have only the methods that DXVK calls.

#![expect(unsafe_code, reason = "implements COM interfaces")]

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use ash::vk::{self, Handle};
use despina_vulkan::{Gpu, INSTANCE_EXTENSIONS};
use despina_wire::neptune::interfaces::{DxgiAdapter1, Unknown};
use despina_wire::neptune::types::{FeatureLevel, Format, SampleDesc};
use despina_wire::neptune::{Guid, HResult};

use super::com::{Com, Raw};
use super::com_object::{Class, Method, Object, return_object};
use super::shared_texture::OpenTexture;

/// An `ID3D12Device` that stands for the GPU, and claims to support `level`.
pub(super) fn device(gpu: Gpu, adapter: Com<DxgiAdapter1>, level: FeatureLevel) -> Com<Unknown> {
    let interop = Object::create(InteropDevice { gpu, adapter });
    Object::create(Device { level, interop })
}

/// An `ID3D12CommandQueue`, which stands for the GPU's one queue.
pub(super) fn command_queue() -> Com<Unknown> {
    Object::create(CommandQueue)
}

/// An `ID3D12Resource` that stands for a shared texture, and keeps it open.
pub(super) fn resource(open: Arc<OpenTexture>) -> Com<Unknown> {
    Object::create(Resource { open })
}

/// `ID3D12Device`.
struct Device {
    level: FeatureLevel,
    interop: Com<Unknown>,
}

/// The only `D3D12_FEATURE` that DXVK asks about.
const D3D12_FEATURE_FEATURE_LEVELS: u32 = 2;

/// `D3D12_FEATURE_DATA_FEATURE_LEVELS`.
#[repr(C)]
struct FeatureLevels {
    count: u32,
    requested: *const FeatureLevel,
    max_supported: FeatureLevel,
}

impl Class for Device {
    const IID: Guid = Guid::from_u128(0x189819f1_1db6_4b57_be54_1821339b85f7);
    const METHODS: &[(usize, Method)] = &[(13, Self::check_feature_support as Method)];

    fn delegate(&self) -> Option<&Com<Unknown>> {
        Some(&self.interop)
    }
}

impl Device {
    unsafe extern "C" fn check_feature_support(
        this: &Object<Self>,
        feature: u32,
        data: *mut c_void,
        size: u32,
    ) -> HResult {
        if feature != D3D12_FEATURE_FEATURE_LEVELS || size as usize != size_of::<FeatureLevels>() {
            return HResult::INVALID_ARG;
        }
        // SAFETY: for this feature and size, the data is that struct.
        unsafe { (*data.cast::<FeatureLevels>()).max_supported = this.state.level };
        HResult::OK
    }
}

/// vkd3d-proton's `ID3D12DXVKInteropDevice`, which gives away the Vulkan objects behind the others.
struct InteropDevice {
    gpu: Gpu,
    adapter: Com<DxgiAdapter1>,
}

impl Class for InteropDevice {
    const IID: Guid = Guid::from_u128(0x39da4e09_bd1c_4198_9fae_86bbe3be41fd);
    const METHODS: &[(usize, Method)] = &[
        (3, Self::get_dxgi_adapter as Method),
        (4, Self::get_instance_extensions as Method),
        (5, Self::get_device_extensions as Method),
        (6, Self::get_device_features as Method),
        (7, Self::get_vulkan_handles as Method),
        (8, Self::get_vulkan_queue_info as Method),
        (9, Self::get_vulkan_image_layout as Method),
        (10, Self::get_vulkan_resource_info as Method),
        (11, Self::lock_command_queue as Method),
        (12, Self::unlock_command_queue as Method),
    ];
}

impl InteropDevice {
    extern "C" fn get_dxgi_adapter(this: &Object<Self>, iid: &Guid, output: &mut Raw) -> HResult {
        return_object(this.state.adapter.get().query_by_iid(iid), output)
    }

    unsafe extern "C" fn get_instance_extensions(
        _this: &Object<Self>,
        count: &mut u32,
        output: *mut *const c_char,
    ) -> HResult {
        // SAFETY: DXVK asks for the count, and then passes that much room.
        unsafe { return_names(&INSTANCE_EXTENSIONS, count, output) }
    }

    unsafe extern "C" fn get_device_extensions(
        this: &Object<Self>,
        count: &mut u32,
        output: *mut *const c_char,
    ) -> HResult {
        // SAFETY: DXVK asks for the count, and then passes that much room.
        unsafe { return_names(this.state.gpu.adapter().extensions(), count, output) }
    }

    extern "C" fn get_device_features(
        this: &Object<Self>,
        features: &mut *const vk::PhysicalDeviceFeatures2<'static>,
    ) -> HResult {
        *features = this.state.gpu.adapter().features();
        HResult::OK
    }

    extern "C" fn get_vulkan_handles(
        this: &Object<Self>,
        instance: &mut vk::Instance,
        physical_device: &mut vk::PhysicalDevice,
        device: &mut vk::Device,
    ) -> HResult {
        let gpu = this.state.gpu;
        *instance = gpu.adapter().instance().handle();
        *physical_device = gpu.adapter().handle();
        *device = gpu.device.handle();
        HResult::OK
    }

    extern "C" fn get_vulkan_queue_info(
        this: &Object<Self>,
        _command_queue: Raw,
        queue: &mut vk::Queue,
        family: &mut u32,
    ) -> HResult {
        *queue = this.state.gpu.queue.handle();
        *family = this.state.gpu.adapter().queue_family();
        HResult::OK
    }

    extern "C" fn get_vulkan_image_layout(
        _this: &Object<Self>,
        _resource: Raw,
        _resource_state: u32,
        layout: &mut vk::ImageLayout,
    ) {
        *layout = vk::ImageLayout::GENERAL;
    }

    /// DXVK has no other resources to ask about than those that we gave it.
    extern "C" fn get_vulkan_resource_info(
        _this: &Object<Self>,
        resource: &Object<Resource>,
        handle: &mut u64,
        buffer_offset: &mut u64,
    ) -> HResult {
        *handle = resource.state.open.texture.image_handle().as_raw();
        *buffer_offset = 0;
        HResult::OK
    }

    extern "C" fn lock_command_queue(this: &Object<Self>) -> HResult {
        this.state.gpu.queue.lock();
        HResult::OK
    }

    unsafe extern "C" fn unlock_command_queue(this: &Object<Self>) -> HResult {
        // SAFETY: DXVK calls this once after each `lock_command_queue`, on the same thread.
        unsafe { this.state.gpu.queue.unlock() };
        HResult::OK
    }
}

/// Reports how many names there are, and stores as many as there is room for.
///
/// # Safety
/// `output` is null, or has room for `count` pointers.
unsafe fn return_names(
    names: &[&'static CStr],
    count: &mut u32,
    output: *mut *const c_char,
) -> HResult {
    if !output.is_null() {
        for (index, name) in names.iter().take(*count as usize).enumerate() {
            // SAFETY: the index is below `count`.
            unsafe { output.add(index).write(name.as_ptr()) };
        }
    }
    *count = names.len().try_into().unwrap_or(0);
    HResult::OK
}

/// `ID3D12CommandQueue`. DXVK only passes it back to [`InteropDevice`].
struct CommandQueue;

impl Class for CommandQueue {
    const IID: Guid = Guid::from_u128(0x0ec870a6_5d7e_4c22_8cfc_5baae07616ed);
    const METHODS: &[(usize, Method)] = &[];
}

/// `ID3D12Resource`.
struct Resource {
    open: Arc<OpenTexture>,
}

const D3D12_RESOURCE_DIMENSION_TEXTURE2D: u32 = 3;

/// `D3D12_RESOURCE_DESC`.
#[repr(C)]
struct D3d12ResourceDesc {
    dimension: u32,
    alignment: u64,
    width: u64,
    height: u32,
    depth_or_array_size: u16,
    mip_levels: u16,
    format: Format,
    sample_desc: SampleDesc,
    layout: u32,
    flags: u32,
}

impl Class for Resource {
    const IID: Guid = Guid::from_u128(0x696442be_a72e_4059_bc79_5b5c98040fad);
    const METHODS: &[(usize, Method)] = &[(10, Self::get_desc as Method)];
}

impl Resource {
    extern "C" fn get_desc(this: &Object<Self>) -> D3d12ResourceDesc {
        let desc = this.state.open.texture.desc();
        D3d12ResourceDesc {
            dimension: D3D12_RESOURCE_DIMENSION_TEXTURE2D,
            alignment: 0,
            width: desc.width.into(),
            height: desc.height,
            depth_or_array_size: desc.array_size.try_into().unwrap_or(1),
            mip_levels: desc.mip_levels.try_into().unwrap_or(1),
            format: desc.format,
            sample_desc: desc.sample_desc,
            layout: 0,
            flags: 0,
        }
    }
}
