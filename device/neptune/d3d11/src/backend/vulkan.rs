//! Chooses an adapter and opens the one Vulkan device.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::ffi::{CStr, c_char};

use ash::{ext, khr, vk};
use despina_wire::neptune::types::FeatureLevel;

use super::LoadError;

pub(super) const INSTANCE_EXTENSIONS: [&CStr; 1] = [khr::surface::NAME];

/// Those that DXVK can use and that have no features to enable.
const PLAIN_EXTENSIONS: [&CStr; 6] = [
    khr::swapchain::NAME,
    khr::load_store_op_none::NAME,
    khr::pipeline_library::NAME,
    ext::memory_budget::NAME,
    ext::shader_stencil_export::NAME,
    ext::conservative_rasterization::NAME,
];

const REQUIRED_EXTENSIONS: [&CStr; 3] = [
    khr::swapchain::NAME,
    ext::robustness2::NAME,
    ext::transform_feedback::NAME,
];

/// It is never destroyed.
pub(super) struct Vulkan {
    _loader: ash::Entry,
    pub(super) instance: ash::Instance,
    pub(super) adapter: vk::PhysicalDevice,
    pub(super) device: ash::Device,
    pub(super) queue_family: u32,
    pub(super) name: String,
    pub(super) is_cpu: bool,
    /// What is enabled, which DXVK takes on trust.
    pub(super) extensions: Vec<&'static CStr>,
    pub(super) features: &'static vk::PhysicalDeviceFeatures2<'static>,
    pub(super) feature_level: FeatureLevel,
}

// SAFETY: `features` points only to leaked structs that nothing writes again.
unsafe impl Send for Vulkan {}
// SAFETY: as above.
unsafe impl Sync for Vulkan {}

struct Adapter {
    handle: vk::PhysicalDevice,
    name: String,
    properties: vk::PhysicalDeviceProperties,
}

fn no_vulkan(error: vk::Result) -> LoadError {
    match error {
        vk::Result::ERROR_INCOMPATIBLE_DRIVER => {
            LoadError::NoVulkan("the Vulkan loader finds none".to_owned())
        }
        _ => LoadError::NoVulkan(format!("Vulkan fails with {error:?}")),
    }
}

fn pointers(names: &[&CStr]) -> Vec<*const c_char> {
    names.iter().map(|name| name.as_ptr()).collect()
}

fn open_instance() -> Result<(ash::Entry, ash::Instance), LoadError> {
    // SAFETY: the library is the system's Vulkan loader, and it stays loaded.
    let loader = unsafe { ash::Entry::load() }.map_err(|_| {
        LoadError::NoVulkan("the Vulkan loader (libvulkan1) is not installed".to_owned())
    })?;
    let application = vk::ApplicationInfo::default()
        .application_name(c"despina")
        // Drivers tune themselves by the engine's name.
        .engine_name(c"DXVK")
        .engine_version(vk::make_api_version(0, 2, 6, 0))
        .api_version(vk::API_VERSION_1_3);
    let names = pointers(&INSTANCE_EXTENSIONS);
    let info = vk::InstanceCreateInfo::default()
        .application_info(&application)
        .enabled_extension_names(&names);
    // SAFETY: the description is valid.
    let instance = unsafe { loader.create_instance(&info, None) }.map_err(no_vulkan)?;
    Ok((loader, instance))
}

pub(super) fn adapter_names() -> Result<Vec<String>, LoadError> {
    let (loader, instance) = open_instance()?;
    // Drivers do not take well to being unloaded.
    std::mem::forget(loader);
    Ok(adapters(&instance)?
        .into_iter()
        .map(|adapter| adapter.name)
        .collect())
}

impl Vulkan {
    pub(super) fn open(wanted: Option<&str>) -> Result<Self, LoadError> {
        let (loader, instance) = open_instance()?;
        let adapter = choose_adapter(&instance, wanted)?;
        let lacks = |missing| LoadError::WeakAdapter {
            adapter: adapter.name.clone(),
            missing,
        };
        if adapter.properties.api_version < vk::API_VERSION_1_3 {
            return Err(lacks("Vulkan 1.3"));
        }
        let queue_family =
            graphics_family(&instance, adapter.handle).ok_or_else(|| lacks("a graphics queue"))?;
        let (extensions, features) = capabilities(&instance, adapter.handle).map_err(no_vulkan)?;
        if let Some(missing) = REQUIRED_EXTENSIONS
            .iter()
            .find(|name| !extensions.contains(name))
        {
            return Err(lacks(missing.to_str().unwrap_or_default()));
        }
        let feature_level = feature_level(&features.features).map_err(lacks)?;

        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(queue_family)
            .queue_priorities(&[1.0])];
        let names = pointers(&extensions);
        let mut info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&names);
        info.p_next = std::ptr::from_ref(features).cast();
        // SAFETY: the adapter offers every extension and feature that is asked for.
        let device =
            unsafe { instance.create_device(adapter.handle, &info, None) }.map_err(no_vulkan)?;
        Ok(Self {
            _loader: loader,
            instance,
            adapter: adapter.handle,
            device,
            queue_family,
            name: adapter.name,
            is_cpu: adapter.properties.device_type == vk::PhysicalDeviceType::CPU,
            extensions,
            features,
            feature_level,
        })
    }

    /// Allocates from the first type of memory that has all of the first set of properties that any
    /// has.
    pub(super) fn allocate(
        &self,
        needs: vk::MemoryRequirements,
        preferences: &[vk::MemoryPropertyFlags],
        mut dedication: vk::MemoryDedicatedAllocateInfo<'_>,
    ) -> Result<vk::DeviceMemory, vk::Result> {
        // SAFETY: the adapter is this instance's.
        let memory = unsafe {
            self.instance
                .get_physical_device_memory_properties(self.adapter)
        };
        let with = |wanted: &vk::MemoryPropertyFlags| {
            let mut types = (0..).zip(memory.memory_types_as_slice());
            types.find(|(index, kind)| {
                needs.memory_type_bits & 1 << index != 0 && kind.property_flags.contains(*wanted)
            })
        };
        let (index, _) = preferences
            .iter()
            .find_map(with)
            .ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)?;
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(index);
        // SAFETY: the size and type are those that the driver asked for.
        unsafe {
            self.device
                .allocate_memory(&info.push_next(&mut dedication), None)
        }
    }
}

fn adapters(instance: &ash::Instance) -> Result<Vec<Adapter>, LoadError> {
    // SAFETY: the instance is live.
    let handles = unsafe { instance.enumerate_physical_devices() }.map_err(no_vulkan)?;
    let describe = |handle| {
        // SAFETY: the handle is this instance's.
        let properties = unsafe { instance.get_physical_device_properties(handle) };
        let name = properties
            .device_name_as_c_str()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        Adapter {
            handle,
            name,
            properties,
        }
    };
    let adapters: Vec<_> = handles.into_iter().map(describe).collect();
    if adapters.is_empty() {
        return Err(LoadError::NoVulkan("Vulkan lists no adapter".to_owned()));
    }
    Ok(adapters)
}

fn choose_adapter(instance: &ash::Instance, wanted: Option<&str>) -> Result<Adapter, LoadError> {
    let adapters = adapters(instance)?;
    let available = adapters
        .iter()
        .map(|adapter| format!("\"{}\"", adapter.name))
        .collect::<Vec<_>>()
        .join(", ");
    let wanted = wanted.unwrap_or_default();
    let rank = |adapter: &Adapter| {
        use vk::PhysicalDeviceType as Kind;
        let kinds = [Kind::DISCRETE_GPU, Kind::INTEGRATED_GPU, Kind::VIRTUAL_GPU];
        let kind = kinds
            .iter()
            .position(|&kind| kind == adapter.properties.device_type)
            .unwrap_or(kinds.len());
        (adapter.properties.api_version < vk::API_VERSION_1_3, kind)
    };
    let matching = adapters
        .into_iter()
        .filter(|adapter| adapter.name.to_lowercase().contains(&wanted.to_lowercase()));
    matching
        .min_by_key(rank)
        .ok_or_else(|| LoadError::NoSuchAdapter {
            wanted: wanted.to_owned(),
            available,
        })
}

fn graphics_family(instance: &ash::Instance, adapter: vk::PhysicalDevice) -> Option<u32> {
    // SAFETY: the adapter is this instance's.
    let families = unsafe { instance.get_physical_device_queue_family_properties(adapter) };
    let wanted = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
    (0..)
        .zip(families)
        .find_map(|(index, family)| family.queue_flags.contains(wanted).then_some(index))
}

/// The extensions that DXVK can use, and their features, as far as the adapter has them.
fn capabilities(
    instance: &ash::Instance,
    adapter: vk::PhysicalDevice,
) -> Result<
    (
        Vec<&'static CStr>,
        &'static vk::PhysicalDeviceFeatures2<'static>,
    ),
    vk::Result,
> {
    // SAFETY: the adapter is this instance's.
    let offered = unsafe { instance.enumerate_device_extension_properties(adapter) }?;
    let is_offered = |name: &CStr| {
        offered
            .iter()
            .any(|extension| extension.extension_name_as_c_str() == Ok(name))
    };
    let mut extensions: Vec<_> = PLAIN_EXTENSIONS
        .into_iter()
        .filter(|name| is_offered(name))
        .collect();
    let mut chain = vk::PhysicalDeviceFeatures2::default();

    /// Adds a struct to the chain, filled in with all that is offered but for the features named.
    macro_rules! enable {
        ($($($extension:path)? => $features:ident $(without $($off:ident)+)?;)*) => {$(
            let extension: &[&CStr] = &[$($extension)?];
            if extension.iter().all(|name| is_offered(name)) {
                extensions.extend(extension);
                let features = Box::leak(Box::new(vk::$features::default()));
                let mut query = vk::PhysicalDeviceFeatures2::default().push_next(features);
                // SAFETY: the adapter has the version or extension that defines the struct.
                unsafe { instance.get_physical_device_features2(adapter, &mut query) };
                chain.features = query.features;
                $($(features.$off = vk::FALSE;)+)?
                chain = chain.push_next(features);
            }
        )*};
    }
    enable! {
        => PhysicalDeviceVulkan11Features without protected_memory;
        => PhysicalDeviceVulkan12Features without buffer_device_address_capture_replay;
        => PhysicalDeviceVulkan13Features;
        khr::maintenance5::NAME => PhysicalDeviceMaintenance5FeaturesKHR;
        khr::maintenance6::NAME => PhysicalDeviceMaintenance6FeaturesKHR;
        ext::robustness2::NAME => PhysicalDeviceRobustness2FeaturesEXT;
        ext::transform_feedback::NAME => PhysicalDeviceTransformFeedbackFeaturesEXT;
        ext::depth_clip_enable::NAME => PhysicalDeviceDepthClipEnableFeaturesEXT;
        ext::depth_bias_control::NAME => PhysicalDeviceDepthBiasControlFeaturesEXT;
        ext::custom_border_color::NAME => PhysicalDeviceCustomBorderColorFeaturesEXT;
        ext::vertex_attribute_divisor::NAME => PhysicalDeviceVertexAttributeDivisorFeaturesEXT;
        ext::graphics_pipeline_library::NAME => PhysicalDeviceGraphicsPipelineLibraryFeaturesEXT;
        ext::fragment_shader_interlock::NAME => PhysicalDeviceFragmentShaderInterlockFeaturesEXT;
        ext::line_rasterization::NAME => PhysicalDeviceLineRasterizationFeaturesEXT;
        ext::multi_draw::NAME => PhysicalDeviceMultiDrawFeaturesEXT;
        ext::descriptor_buffer::NAME => PhysicalDeviceDescriptorBufferFeaturesEXT
            without descriptor_buffer_capture_replay;
        ext::extended_dynamic_state3::NAME => PhysicalDeviceExtendedDynamicState3FeaturesEXT
            without extended_dynamic_state3_sample_locations_enable extended_dynamic_state3_shading_rate_image_enable;
    }
    // DXVK has no sparse queue on a device that it is lent, so there can be no tiled resources.
    chain.features = vk::PhysicalDeviceFeatures {
        sparse_binding: vk::FALSE,
        sparse_residency_buffer: vk::FALSE,
        sparse_residency_image2_d: vk::FALSE,
        sparse_residency_image3_d: vk::FALSE,
        sparse_residency2_samples: vk::FALSE,
        sparse_residency4_samples: vk::FALSE,
        sparse_residency8_samples: vk::FALSE,
        sparse_residency16_samples: vk::FALSE,
        sparse_residency_aliased: vk::FALSE,
        ..chain.features
    };
    Ok((extensions, Box::leak(Box::new(chain))))
}

/// The highest feature level that the adapter can serve, or what it lacks for the lowest.
fn feature_level(has: &vk::PhysicalDeviceFeatures) -> Result<FeatureLevel, &'static str> {
    let for_10_1 = [
        (has.geometry_shader, "geometry shaders"),
        (has.texture_compression_bc, "BC texture compression"),
        (has.dual_src_blend, "dual-source blending"),
        (has.independent_blend, "independent blending"),
        (has.multi_viewport, "multiple viewports"),
        (has.image_cube_array, "cube map arrays"),
        (has.sample_rate_shading, "sample-rate shading"),
        (has.depth_clamp, "depth clamping"),
    ];
    if let Some((_, missing)) = for_10_1
        .into_iter()
        .find(|&(feature, _)| feature == vk::FALSE)
    {
        return Err(missing);
    }
    let for_11_0 = [
        has.tessellation_shader,
        has.multi_draw_indirect,
        has.draw_indirect_first_instance,
        has.fragment_stores_and_atomics,
    ];
    let for_11_1 = [has.logic_op, has.vertex_pipeline_stores_and_atomics];
    Ok(
        match (for_11_0.contains(&vk::FALSE), for_11_1.contains(&vk::FALSE)) {
            (true, _) => FeatureLevel::LEVEL_10_1,
            (false, true) => FeatureLevel::LEVEL_11_0,
            (false, false) => FeatureLevel::LEVEL_11_1,
        },
    )
}
