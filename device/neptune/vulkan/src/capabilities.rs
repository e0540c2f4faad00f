//! The extensions and features that the device is created with.
//!
//! A library that borrows a device cannot enable anything on it afterwards. So we enable all that
//! such libraries can use, as far as the adapter has it, and they read the lists.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::ffi::CStr;

use ash::{ext, khr, vk};

/// The extensions that have no struct of features.
const PLAIN_EXTENSIONS: [&CStr; 6] = [
    khr::swapchain::NAME,
    khr::load_store_op_none::NAME,
    khr::pipeline_library::NAME,
    ext::memory_budget::NAME,
    ext::shader_stencil_export::NAME,
    ext::conservative_rasterization::NAME,
];

/// What an adapter offers of all that we would enable.
pub(crate) struct Capabilities {
    pub(crate) extensions: Vec<&'static CStr>,
    /// The head of a `pNext` chain. Its structs are leaked, as borrowers keep pointers to them.
    pub(crate) features: &'static vk::PhysicalDeviceFeatures2<'static>,
}

// SAFETY: `features` points only to leaked structs that nothing writes again.
unsafe impl Send for Capabilities {}
// SAFETY: as for `Send`.
unsafe impl Sync for Capabilities {}

impl Capabilities {
    /// Asks an adapter of `instance`, which must have Vulkan 1.3.
    pub(crate) fn query(
        instance: &ash::Instance,
        adapter: vk::PhysicalDevice,
    ) -> Result<Self, vk::Result> {
        let mut builder = Builder {
            instance,
            adapter,
            // SAFETY: the adapter is this instance's.
            offered: unsafe { instance.enumerate_device_extension_properties(adapter) }?,
            extensions: Vec::new(),
            chain: vk::PhysicalDeviceFeatures2::default(),
        };

        for name in PLAIN_EXTENSIONS {
            builder.enable_extension(name);
        }
        builder.enable_core_features();
        builder.enable_extension_features();
        disable_sparse_resources(&mut builder.chain.features);

        Ok(Self {
            extensions: builder.extensions,
            features: Box::leak(Box::new(builder.chain)),
        })
    }
}

/// A struct that can be chained to `VkPhysicalDeviceFeatures2`.
trait Features: vk::ExtendsPhysicalDeviceFeatures2 + Default + 'static {}

impl<F: vk::ExtendsPhysicalDeviceFeatures2 + Default + 'static> Features for F {}

struct Builder<'a> {
    instance: &'a ash::Instance,
    adapter: vk::PhysicalDevice,
    offered: Vec<vk::ExtensionProperties>,
    extensions: Vec<&'static CStr>,
    chain: vk::PhysicalDeviceFeatures2<'static>,
}

impl Builder<'_> {
    fn enable_core_features(&mut self) {
        self.chain_features(|features: &mut vk::PhysicalDeviceVulkan11Features| {
            features.protected_memory = vk::FALSE;
        });
        self.chain_features(|features: &mut vk::PhysicalDeviceVulkan12Features| {
            features.buffer_device_address_capture_replay = vk::FALSE;
        });
        self.chain_features(|_: &mut vk::PhysicalDeviceVulkan13Features| {});
    }

    fn enable_extension_features(&mut self) {
        use vk::*;

        self.enable::<PhysicalDeviceMaintenance5FeaturesKHR>(khr::maintenance5::NAME);
        self.enable::<PhysicalDeviceMaintenance6FeaturesKHR>(khr::maintenance6::NAME);
        self.enable::<PhysicalDeviceRobustness2FeaturesEXT>(ext::robustness2::NAME);
        self.enable::<PhysicalDeviceTransformFeedbackFeaturesEXT>(ext::transform_feedback::NAME);
        self.enable::<PhysicalDeviceDepthClipEnableFeaturesEXT>(ext::depth_clip_enable::NAME);
        self.enable::<PhysicalDeviceDepthBiasControlFeaturesEXT>(ext::depth_bias_control::NAME);
        self.enable::<PhysicalDeviceCustomBorderColorFeaturesEXT>(ext::custom_border_color::NAME);
        self.enable::<PhysicalDeviceVertexAttributeDivisorFeaturesEXT>(
            ext::vertex_attribute_divisor::NAME,
        );
        self.enable::<PhysicalDeviceGraphicsPipelineLibraryFeaturesEXT>(
            ext::graphics_pipeline_library::NAME,
        );
        self.enable::<PhysicalDeviceFragmentShaderInterlockFeaturesEXT>(
            ext::fragment_shader_interlock::NAME,
        );
        self.enable::<PhysicalDeviceLineRasterizationFeaturesEXT>(ext::line_rasterization::NAME);
        self.enable::<PhysicalDeviceMultiDrawFeaturesEXT>(ext::multi_draw::NAME);

        if self.enable_extension(ext::descriptor_buffer::NAME) {
            self.chain_features(|features: &mut PhysicalDeviceDescriptorBufferFeaturesEXT| {
                features.descriptor_buffer_capture_replay = FALSE;
            });
        }
        if self.enable_extension(ext::extended_dynamic_state3::NAME) {
            self.chain_features(
                |features: &mut PhysicalDeviceExtendedDynamicState3FeaturesEXT| {
                    features.extended_dynamic_state3_sample_locations_enable = FALSE;
                    features.extended_dynamic_state3_shading_rate_image_enable = FALSE;
                },
            );
        }
    }

    /// Enables an extension, if it is offered, with all that the adapter has of its features `F`.
    fn enable<F: Features>(&mut self, extension: &'static CStr) {
        if self.enable_extension(extension) {
            self.chain_features(|_: &mut F| {});
        }
    }

    /// Returns whether the extension is offered, and so has been enabled.
    fn enable_extension(&mut self, name: &'static CStr) -> bool {
        let is_offered = self
            .offered
            .iter()
            .any(|extension| extension.extension_name_as_c_str() == Ok(name));
        if is_offered {
            self.extensions.push(name);
        }
        is_offered
    }

    /// Adds what the adapter has of `F` to the chain, less what `disable` turns off.
    fn chain_features<F: Features>(&mut self, disable: impl FnOnce(&mut F)) {
        let features = Box::leak(Box::new(F::default()));
        let mut query = vk::PhysicalDeviceFeatures2::default().push_next(features);
        // SAFETY: the callers above pass only structs of Vulkan 1.3, or of an offered extension.
        unsafe {
            self.instance
                .get_physical_device_features2(self.adapter, &mut query);
        }

        // Every query also answers for the features of Vulkan 1.0.
        self.chain.features = query.features;
        disable(features);
        self.chain = self.chain.push_next(features);
    }
}

/// The device has no queue for sparse binding, so it must not promise sparse resources.
fn disable_sparse_resources(features: &mut vk::PhysicalDeviceFeatures) {
    features.sparse_binding = vk::FALSE;
    features.sparse_residency_buffer = vk::FALSE;
    features.sparse_residency_image2_d = vk::FALSE;
    features.sparse_residency_image3_d = vk::FALSE;
    features.sparse_residency2_samples = vk::FALSE;
    features.sparse_residency4_samples = vk::FALSE;
    features.sparse_residency8_samples = vk::FALSE;
    features.sparse_residency16_samples = vk::FALSE;
    features.sparse_residency_aliased = vk::FALSE;
}
