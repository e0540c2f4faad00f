//! What DXVK needs of a Vulkan adapter. DXVK checks this too, but only says that it has failed.

use std::ffi::CStr;

use ash::{ext, khr, vk};
use despina_vulkan::{Adapter, OpenError};

const REQUIRED_EXTENSIONS: [&CStr; 3] = [
    khr::swapchain::NAME,
    ext::robustness2::NAME,
    ext::transform_feedback::NAME,
];

/// Fails with what the adapter lacks for the lowest feature level.
pub(super) fn check(adapter: &Adapter) -> Result<(), OpenError> {
    for extension in REQUIRED_EXTENSIONS {
        if !adapter.has_extension(extension) {
            return Err(adapter.lacks(extension.to_str().unwrap_or_default()));
        }
    }

    let features = adapter.features();
    let for_10_1 = [
        (features.geometry_shader, "geometry shaders"),
        (features.texture_compression_bc, "BC texture compression"),
        (features.dual_src_blend, "dual-source blending"),
        (features.independent_blend, "independent blending"),
        (features.multi_viewport, "multiple viewports"),
        (features.image_cube_array, "cube map arrays"),
        (features.sample_rate_shading, "sample-rate shading"),
        (features.depth_clamp, "depth clamping"),
    ];
    for (feature, name) in for_10_1 {
        if feature == vk::FALSE {
            return Err(adapter.lacks(name));
        }
    }
    Ok(())
}
