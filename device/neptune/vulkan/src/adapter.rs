//! Loads Vulkan, and chooses the physical device (the adapter) to draw on.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;

use ash::{khr, vk};

use crate::capabilities::Capabilities;
use crate::error::OpenError;

/// The extensions that the instance is created with.
pub const INSTANCE_EXTENSIONS: [&CStr; 1] = [khr::surface::NAME];

/// The kinds of adapter, most capable first. Any other kind, such as a CPU, comes after these.
const PREFERRED_TYPES: [vk::PhysicalDeviceType; 3] = [
    vk::PhysicalDeviceType::DISCRETE_GPU,
    vk::PhysicalDeviceType::INTEGRATED_GPU,
    vk::PhysicalDeviceType::VIRTUAL_GPU,
];

/// The library that will make most of the calls. Drivers tune themselves by its name.
#[derive(Clone, Copy, Debug)]
pub struct Engine {
    /// `VkApplicationInfo::pEngineName`.
    pub name: &'static CStr,
    /// `VkApplicationInfo::engineVersion`.
    pub version: u32,
}

/// A physical device with Vulkan 1.3 and a graphics queue. Its instance is never destroyed.
pub struct Adapter {
    instance: ash::Instance,
    physical: PhysicalDevice,
    queue_family: u32,
    capabilities: Capabilities,
}

impl Adapter {
    /// Takes the most capable of the adapters whose names contain `wanted`, in any letter case.
    pub fn choose(engine: Engine, wanted: Option<&str>) -> Result<Self, OpenError> {
        let instance = create_instance(engine)?;
        let physical = best_match(physical_devices(&instance)?, wanted.unwrap_or_default())?;

        if !physical.has_vulkan_1_3() {
            return Err(physical.lacks("Vulkan 1.3"));
        }
        let Some(queue_family) = graphics_queue_family(&instance, physical.handle) else {
            return Err(physical.lacks("a graphics queue"));
        };
        let capabilities = Capabilities::query(&instance, physical.handle)?;

        Ok(Self {
            instance,
            physical,
            queue_family,
            capabilities,
        })
    }

    /// The instance that the adapter belongs to.
    pub fn instance(&self) -> &ash::Instance {
        &self.instance
    }

    /// The Vulkan handle.
    pub fn handle(&self) -> vk::PhysicalDevice {
        self.physical.handle
    }

    /// The name that the driver gives it.
    pub fn name(&self) -> &str {
        &self.physical.name
    }

    /// Whether the adapter is software, such as lavapipe.
    pub fn is_cpu(&self) -> bool {
        self.physical.properties.device_type == vk::PhysicalDeviceType::CPU
    }

    pub(crate) fn is_discrete(&self) -> bool {
        self.physical.properties.device_type == vk::PhysicalDeviceType::DISCRETE_GPU
    }

    /// The family of the device's one queue.
    pub fn queue_family(&self) -> u32 {
        self.queue_family
    }

    /// The extensions that a device on this adapter has enabled.
    pub fn extensions(&self) -> &[&'static CStr] {
        &self.capabilities.extensions
    }

    /// The chain of features that a device on this adapter has enabled.
    pub fn features(&self) -> &'static vk::PhysicalDeviceFeatures2<'static> {
        self.capabilities.features
    }

    /// The error for an adapter that is without something that its user needs.
    pub fn lacks(&self, missing: &'static str) -> OpenError {
        self.physical.lacks(missing)
    }

    pub(crate) fn memory_properties(&self) -> vk::PhysicalDeviceMemoryProperties {
        // SAFETY: the physical device is this instance's.
        unsafe {
            self.instance
                .get_physical_device_memory_properties(self.handle())
        }
    }
}

/// The names of all adapters that Vulkan lists, usable or not.
pub fn adapter_names(engine: Engine) -> Result<Vec<String>, OpenError> {
    let instance = create_instance(engine)?;
    let devices = physical_devices(&instance)?;
    Ok(devices.into_iter().map(|device| device.name).collect())
}

/// Names in the form that Vulkan's create-infos take.
pub(crate) fn name_pointers(names: &[&CStr]) -> Vec<*const c_char> {
    names.iter().map(|name| name.as_ptr()).collect()
}

fn create_instance(engine: Engine) -> Result<ash::Instance, OpenError> {
    // SAFETY: the library is the system's Vulkan loader, and it stays loaded.
    let Ok(loader) = (unsafe { ash::Entry::load() }) else {
        let reason = "the Vulkan loader (libvulkan1) is not installed";
        return Err(OpenError::NoDriver(reason.to_owned()));
    };
    // Many drivers crash when they are unloaded, so the loader stays until the process ends.
    let loader = ManuallyDrop::new(loader);

    let application = vk::ApplicationInfo::default()
        .application_name(c"despina")
        .engine_name(engine.name)
        .engine_version(engine.version)
        .api_version(vk::API_VERSION_1_3);
    let extensions = name_pointers(&INSTANCE_EXTENSIONS);
    let info = vk::InstanceCreateInfo::default()
        .application_info(&application)
        .enabled_extension_names(&extensions);
    // SAFETY: the create-info is valid, and what it points to outlives the call.
    Ok(unsafe { loader.create_instance(&info, None) }?)
}

/// An adapter as Vulkan lists it, before anything is known of whether it will do.
struct PhysicalDevice {
    handle: vk::PhysicalDevice,
    name: String,
    properties: vk::PhysicalDeviceProperties,
}

impl PhysicalDevice {
    fn has_vulkan_1_3(&self) -> bool {
        self.properties.api_version >= vk::API_VERSION_1_3
    }

    /// Lower is better. An adapter that is too old comes after every usable one.
    fn rank(&self) -> impl Ord + use<> {
        let is_too_old = !self.has_vulkan_1_3();
        let type_rank = PREFERRED_TYPES
            .iter()
            .position(|&kind| kind == self.properties.device_type)
            .unwrap_or(PREFERRED_TYPES.len());
        (is_too_old, type_rank)
    }

    fn lacks(&self, missing: &'static str) -> OpenError {
        OpenError::Unsupported {
            adapter: self.name.clone(),
            missing,
        }
    }
}

fn physical_devices(instance: &ash::Instance) -> Result<Vec<PhysicalDevice>, OpenError> {
    // SAFETY: the instance is live.
    let handles = unsafe { instance.enumerate_physical_devices() }?;
    if handles.is_empty() {
        return Err(OpenError::NoDriver("Vulkan lists no adapter".to_owned()));
    }

    let mut devices = Vec::new();
    for handle in handles {
        // SAFETY: the handle is this instance's.
        let properties = unsafe { instance.get_physical_device_properties(handle) };
        let name = properties.device_name_as_c_str().unwrap_or_default();
        devices.push(PhysicalDevice {
            handle,
            name: name.to_string_lossy().into_owned(),
            properties,
        });
    }
    Ok(devices)
}

fn best_match(devices: Vec<PhysicalDevice>, wanted: &str) -> Result<PhysicalDevice, OpenError> {
    let quoted_names: Vec<_> = devices
        .iter()
        .map(|device| format!("\"{}\"", device.name))
        .collect();

    let lowercase = wanted.to_lowercase();
    let best = devices
        .into_iter()
        .filter(|device| device.name.to_lowercase().contains(&lowercase))
        .min_by_key(PhysicalDevice::rank);
    best.ok_or_else(|| OpenError::NoSuchAdapter {
        wanted: wanted.to_owned(),
        available: quoted_names.join(", "),
    })
}

fn graphics_queue_family(instance: &ash::Instance, adapter: vk::PhysicalDevice) -> Option<u32> {
    // SAFETY: the adapter is this instance's.
    let families = unsafe { instance.get_physical_device_queue_family_properties(adapter) };
    let wanted = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
    let index = families
        .iter()
        .position(|family| family.queue_flags.contains(wanted))?;
    index.try_into().ok()
}
