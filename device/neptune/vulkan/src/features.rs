//! Enables what a borrower of the device needs, beside what the library that creates it asks for.
//!
//! A borrower takes every feature that the adapter has for granted, in each extension that it is
//! shown. So those are enabled whole.

#![expect(unsafe_code, reason = "edits a chain of Vulkan's structs")]

use std::ffi::{CStr, c_void};
use std::{mem, ptr};

use ash::vk::StructureType as Type;
use ash::{ext, khr, vk};

use crate::adapter::Adapter;

/// The extensions that a borrower is shown, if the adapter has them.
///
/// `VK_KHR_dedicated_allocation` is not among them, as dedicated memory cannot be cleared.
pub(crate) const LENT_EXTENSIONS: [&CStr; 24] = [
    khr::draw_indirect_count::NAME,
    khr::get_memory_requirements2::NAME,
    khr::image_format_list::NAME,
    khr::maintenance1::NAME,
    khr::maintenance2::NAME,
    khr::maintenance3::NAME,
    khr::push_descriptor::NAME,
    khr::sampler_mirror_clamp_to_edge::NAME,
    khr::shader_draw_parameters::NAME,
    khr::timeline_semaphore::NAME,
    ext::_4444_formats::NAME,
    ext::calibrated_timestamps::NAME,
    ext::conditional_rendering::NAME,
    ext::depth_clip_enable::NAME,
    ext::descriptor_indexing::NAME,
    ext::fragment_shader_interlock::NAME,
    ext::mutable_descriptor_type::NAME,
    ext::robustness2::NAME,
    ext::shader_demote_to_helper_invocation::NAME,
    ext::shader_stencil_export::NAME,
    ext::shader_viewport_index_layer::NAME,
    ext::texel_buffer_alignment::NAME,
    ext::transform_feedback::NAME,
    ext::vertex_attribute_divisor::NAME,
];

/// The structs of those extensions' features, each with how many it has.
const EXTENSION_FEATURES: [(&CStr, Type, usize); 9] = [
    (
        ext::_4444_formats::NAME,
        Type::PHYSICAL_DEVICE_4444_FORMATS_FEATURES_EXT,
        2,
    ),
    (
        ext::conditional_rendering::NAME,
        Type::PHYSICAL_DEVICE_CONDITIONAL_RENDERING_FEATURES_EXT,
        2,
    ),
    (
        ext::depth_clip_enable::NAME,
        Type::PHYSICAL_DEVICE_DEPTH_CLIP_ENABLE_FEATURES_EXT,
        1,
    ),
    (
        ext::fragment_shader_interlock::NAME,
        Type::PHYSICAL_DEVICE_FRAGMENT_SHADER_INTERLOCK_FEATURES_EXT,
        3,
    ),
    (
        ext::mutable_descriptor_type::NAME,
        Type::PHYSICAL_DEVICE_MUTABLE_DESCRIPTOR_TYPE_FEATURES_EXT,
        1,
    ),
    (
        ext::robustness2::NAME,
        Type::PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_EXT,
        3,
    ),
    (
        ext::texel_buffer_alignment::NAME,
        Type::PHYSICAL_DEVICE_TEXEL_BUFFER_ALIGNMENT_FEATURES_EXT,
        1,
    ),
    (
        ext::transform_feedback::NAME,
        Type::PHYSICAL_DEVICE_TRANSFORM_FEEDBACK_FEATURES_EXT,
        2,
    ),
    (
        ext::vertex_attribute_divisor::NAME,
        Type::PHYSICAL_DEVICE_VERTEX_ATTRIBUTE_DIVISOR_FEATURES_KHR,
        2,
    ),
];

const CORE_FEATURE_COUNT: usize = size_of::<vk::PhysicalDeviceFeatures>() / size_of::<vk::Bool32>();

/// Any struct of features. Only as many flags as its type has are part of it.
#[repr(C)]
struct Features {
    kind: Type,
    next: *mut c_void,
    flags: [vk::Bool32; CORE_FEATURE_COUNT],
}

impl Features {
    /// Asks the adapter for an extension's features, or for those of Vulkan 1.0.
    fn supported(adapter: &Adapter, kind: Type) -> Box<Self> {
        let empty = |kind| Self {
            kind,
            next: ptr::null_mut(),
            flags: [vk::FALSE; _],
        };
        let mut core = Box::new(empty(Type::PHYSICAL_DEVICE_FEATURES_2));
        let mut extension = Box::new(empty(kind));
        if kind != core.kind {
            core.next = (&raw mut *extension).cast();
        }
        let query = adapter.instance().fp_v1_1().get_physical_device_features2;
        // SAFETY: each struct has at least the size of the type that it names.
        unsafe { query(adapter.handle(), (&raw mut *core).cast()) };
        if kind == core.kind { core } else { extension }
    }
}

/// Runs `create` with a create-info that also has the borrower's features. The library's own structs
/// are changed meanwhile, as a chain cannot have two of one type.
///
/// # Safety
/// The chain is valid, and is in writable memory that no other thread uses.
pub(crate) unsafe fn with_lent_features<T>(
    adapter: &Adapter,
    mut info: vk::DeviceCreateInfo<'_>,
    create: impl FnOnce(&vk::DeviceCreateInfo<'_>) -> T,
) -> T {
    let mut wanted = vec![(Type::PHYSICAL_DEVICE_FEATURES_2, CORE_FEATURE_COUNT)];
    for (extension, kind, count) in EXTENSION_FEATURES {
        if adapter.has_extension(extension) {
            wanted.push((kind, count));
        }
    }

    let mut to_enable = Vec::new();
    let mut added = Vec::new();
    for (kind, count) in wanted {
        let mut supported = Features::supported(adapter, kind);
        // SAFETY: the caller vouches for the chain.
        let Some(existing) = (unsafe { find::<Features>(&info, kind) }) else {
            supported.next = info.p_next.cast_mut();
            info.p_next = (&raw mut *supported).cast();
            added.push(supported);
            continue;
        };
        for index in (0..count).filter(|&index| supported.flags[index] == vk::TRUE) {
            // SAFETY: a struct of that type has that many flags.
            to_enable.push(unsafe { &raw mut (*existing).flags[index] });
        }
    }
    // SAFETY: the caller vouches for the chain, and the type is that of the struct.
    unsafe {
        if let Some(existing) = find(&info, Type::PHYSICAL_DEVICE_VULKAN_1_2_FEATURES) {
            to_enable.extend(promoted_features(adapter, existing));
        }
    }

    // SAFETY: each pointer is to a flag in the chain, which the caller lets us write.
    let replace = |flag: *mut vk::Bool32, value| unsafe { mem::replace(&mut *flag, value) };
    let before: Vec<_> = to_enable
        .iter()
        .map(|&flag| replace(flag, vk::TRUE))
        .collect();
    let created = create(&info);
    for (flag, value) in to_enable.into_iter().zip(before) {
        replace(flag, value);
    }
    created
}

/// The flags in `features` that stand for lent extensions, and that the adapter has.
///
/// # Safety
/// The pointer is valid.
unsafe fn promoted_features(
    adapter: &Adapter,
    features: *mut vk::PhysicalDeviceVulkan12Features<'_>,
) -> Vec<*mut vk::Bool32> {
    let mut supported = vk::PhysicalDeviceVulkan12Features::default();
    let mut all = vk::PhysicalDeviceFeatures2::default().push_next(&mut supported);
    // SAFETY: the adapter is its instance's, and has Vulkan 1.2.
    unsafe {
        adapter
            .instance()
            .get_physical_device_features2(adapter.handle(), &mut all)
    };

    macro_rules! flags {
        ($($name:ident,)*) => {
            // SAFETY: the caller vouches for the pointer.
            unsafe { [$((supported.$name, &raw mut (*features).$name),)*] }
        };
    }
    let flags = flags![
        draw_indirect_count,
        sampler_mirror_clamp_to_edge,
        shader_output_layer,
        shader_output_viewport_index,
        descriptor_indexing,
        runtime_descriptor_array,
        descriptor_binding_partially_bound,
        descriptor_binding_variable_descriptor_count,
        descriptor_binding_update_unused_while_pending,
        descriptor_binding_sampled_image_update_after_bind,
        descriptor_binding_storage_image_update_after_bind,
        descriptor_binding_uniform_buffer_update_after_bind,
        descriptor_binding_storage_texel_buffer_update_after_bind,
        descriptor_binding_uniform_texel_buffer_update_after_bind,
        shader_storage_texel_buffer_array_dynamic_indexing,
        shader_uniform_texel_buffer_array_dynamic_indexing,
        shader_sampled_image_array_non_uniform_indexing,
        shader_storage_image_array_non_uniform_indexing,
        shader_uniform_buffer_array_non_uniform_indexing,
        shader_storage_texel_buffer_array_non_uniform_indexing,
        shader_uniform_texel_buffer_array_non_uniform_indexing,
    ];
    let supported_flags = flags
        .into_iter()
        .filter(|&(is_supported, _)| is_supported == vk::TRUE);
    supported_flags.map(|(_, flag)| flag).collect()
}

/// The struct of one type in a create-info's chain.
///
/// # Safety
/// The chain is valid.
pub(crate) unsafe fn find<T>(info: &vk::DeviceCreateInfo<'_>, kind: Type) -> Option<*mut T> {
    let mut next = info.p_next.cast::<vk::BaseInStructure<'_>>();
    // SAFETY: each struct of a chain starts like this one.
    while let Some(header) = unsafe { next.as_ref() } {
        if header.s_type == kind {
            return Some(next.cast_mut().cast());
        }
        next = header.p_next;
    }
    None
}
