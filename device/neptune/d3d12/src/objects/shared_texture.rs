//! Textures that other guest processes can open, with Direct3D 11.
//!
//! The Vulkan image is ours, and each library only wraps it.

#![expect(unsafe_code, reason = "creates Vulkan images")]

use ash::vk::{self, ImageUsageFlags as Usage};
use despina_renderer::Charge;
use despina_vulkan::{Gpu, SharedImage};
use despina_wire::neptune::HResult;
use despina_wire::neptune::d3d12::ResourceFlags;
use despina_wire::neptune::types::{BindFlags, ResourceDimension, Texture2dDesc};

use super::shape::Shape;
use crate::library::LibraryDevice;

/// The GPU and the Vulkan format for a texture, if it is of a kind that can be shared. Any other is
/// still created, as Triton asks to share every render target.
pub(super) fn image_format(device: &LibraryDevice, shape: &Shape) -> Option<(Gpu, vk::Format)> {
    let is_simple = shape.dimension == ResourceDimension::TEXTURE2D
        && shape.samples() == 1
        && shape.has_plain_colors();
    device
        .gpu()
        .zip(device.vulkan_format(shape.format))
        .filter(|_| is_simple)
}

/// The texture as Direct3D 11 is to see it.
pub(super) fn describe(shape: &Shape) -> Texture2dDesc {
    let mut bind_flags = BindFlags::SHADER_RESOURCE;
    bind_flags.set(
        BindFlags::RENDER_TARGET,
        shape.flags.contains(ResourceFlags::ALLOW_RENDER_TARGET),
    );
    let [width, height, _] = shape.level_extent(0);
    Texture2dDesc {
        width,
        height,
        mip_levels: shape.levels(),
        array_size: shape.layers(),
        format: shape.format,
        sample_desc: shape.sample_desc,
        bind_flags,
        ..Texture2dDesc::default()
    }
}

/// Creates an image of zeros.
///
/// # Safety
/// The GPU supports the shape, and [`image_format`] has given the format for it.
pub(super) unsafe fn create_image(
    gpu: Gpu,
    format: vk::Format,
    shape: &Shape,
    charge: Charge,
) -> Result<SharedImage, HResult> {
    let mut usage = Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::SAMPLED;
    // Either API may view it in another format, such as sRGB.
    let mut flags = vk::ImageCreateFlags::MUTABLE_FORMAT;
    if shape.flags.contains(ResourceFlags::ALLOW_RENDER_TARGET) {
        usage |= Usage::COLOR_ATTACHMENT;
    }
    if shape.flags.contains(ResourceFlags::ALLOW_UNORDERED_ACCESS) {
        usage |= Usage::STORAGE;
        flags |= vk::ImageCreateFlags::EXTENDED_USAGE;
    }
    let [width, height, depth] = shape.level_extent(0);
    let info = vk::ImageCreateInfo::default()
        .flags(flags)
        .image_type(vk::ImageType::TYPE_2D)
        .format(format)
        .extent(vk::Extent3D {
            width,
            height,
            depth,
        })
        .mip_levels(shape.levels())
        .array_layers(shape.layers())
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(usage);
    let bytes_per_pixel = shape
        .format
        .pixel_format()
        .and_then(|format| format.bytes_per_pixel());
    // SAFETY: it is an uncompressed colour image with one sample, which the GPU supports.
    let image = unsafe {
        SharedImage::new(gpu, &info, bytes_per_pixel, charge).and_then(|image| {
            image.clear()?;
            Ok(image)
        })
    };
    image.map_err(|_| HResult::OUT_OF_MEMORY)
}
