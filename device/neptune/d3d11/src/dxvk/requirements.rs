//! What DXVK needs of a Vulkan adapter, and which Direct3D feature level the adapter can serve.
//!
//! DXVK takes a borrowed device on trust, so these checks are ours to make.

use std::ffi::CStr;

use ash::{ext, khr, vk};
use despina_vulkan::{Adapter, Engine, OpenError};
use despina_wire::neptune::types::FeatureLevel;

/// How our instance introduces itself, so that drivers apply the tuning that they have for DXVK.
pub(super) const ENGINE: Engine = Engine {
    name: c"DXVK",
    version: vk::make_api_version(0, 2, 6, 0),
};

const REQUIRED_EXTENSIONS: [&CStr; 3] = [
    khr::swapchain::NAME,
    ext::robustness2::NAME,
    ext::transform_feedback::NAME,
];

/// Returns the highest feature level that the adapter can serve, or what it lacks for the lowest.
pub(super) fn check(adapter: &Adapter) -> Result<FeatureLevel, OpenError> {
    for extension in REQUIRED_EXTENSIONS {
        if !adapter.extensions().contains(&extension) {
            return Err(adapter.lacks(extension.to_str().unwrap_or_default()));
        }
    }

    let features = &adapter.features().features;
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

    let for_11_0 = [
        features.tessellation_shader,
        features.multi_draw_indirect,
        features.draw_indirect_first_instance,
        features.fragment_stores_and_atomics,
    ];
    if for_11_0.contains(&vk::FALSE) {
        return Ok(FeatureLevel::LEVEL_10_1);
    }

    let for_11_1 = [
        features.logic_op,
        features.vertex_pipeline_stores_and_atomics,
    ];
    if for_11_1.contains(&vk::FALSE) {
        return Ok(FeatureLevel::LEVEL_11_0);
    }
    Ok(FeatureLevel::LEVEL_11_1)
}
