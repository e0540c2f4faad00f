//! `EXPORT_BLOB` and `OPEN_RES`, with which guest processes share a texture.
//!
//! One process exports its texture, and the guest's kernel makes a virtio-gpu resource of that.
//! Another process opens the resource as a texture on a device of its own. Both then have the same
//! Vulkan image, and nothing is copied.

use std::any::Any;
use std::sync::Arc;

use despina_renderer::{Image, PixelFormat, Storage, StoredTexture};
use despina_ring::{CallError, Naming, export_texture, require};
use despina_vulkan::SharedImage;
use despina_wire::neptune::interfaces::{self, Resource};
use despina_wire::neptune::transport::{ExportBlob, OpenResource};
use despina_wire::neptune::types::{BindFlags, Format, SampleDesc, Texture2dDesc};
use despina_wire::neptune::{HResult, ObjectId};
use zerocopy::FromBytes;

use crate::dxvk::{Device, SharedTexture, shared_texture_of};
use crate::executor::Executor;
use crate::objects::Object;

/// Runs `EXPORT_BLOB` on the texture `id`.
pub(super) fn export(
    executor: &Executor,
    id: ObjectId,
    export: &ExportBlob,
) -> Result<(), CallError> {
    let device = executor.objects.device_of(id)?;
    let resource = executor.objects.target::<Resource>(id)?;
    let texture = shared_texture_of(*resource)
        .ok_or(CallError::Unmet("the texture was created as shared"))?;
    // Whoever opens the texture must find at least its initial zeros.
    device.hand_over();

    let desc = *texture.desc();
    export_texture(&executor.context, export, &desc, texture)
}

/// Runs `OPEN_RES` on a device.
pub(super) fn open(
    executor: &mut Executor,
    device: ObjectId,
    open: &OpenResource,
) -> Result<(), CallError> {
    let texture = match open_texture(executor, device, open) {
        Ok(texture) => texture,
        // The resource may yet be attached, so other rings must go on waiting for the new id.
        Err(error @ CallError::UnknownResource(_)) => return Err(error),
        Err(error) => {
            executor.objects.note_failure(open.new_id);
            return Err(error);
        }
    };

    let objects = &mut executor.objects;
    objects.insert(open.new_id, texture, Naming::AsOffered);
    if objects.was_refused(open.new_id) {
        return Err(HResult::OUT_OF_MEMORY.into());
    }
    Ok(())
}

fn open_texture(
    executor: &Executor,
    device: ObjectId,
    open: &OpenResource,
) -> Result<Object, CallError> {
    executor.objects.target::<interfaces::Device>(device)?;
    let device = executor.objects.device_of(device)?;
    let image = match executor.context.resources.get(open.resource) {
        Some(Storage::Image(image)) => image,
        Some(_) => return Err(CallError::Unmet("the resource is an image")),
        None => return Err(CallError::UnknownResource(open.resource)),
    };

    let stored = image.texture_or_move(|| create_texture_for(executor, &device, &image))?;
    let texture =
        shared_texture(stored, &image).ok_or(CallError::Unmet("the texture is Neptune's"))?;
    require(
        agrees_in_size(open, texture.desc()),
        "the description is that of the resource",
    )?;

    let opened = device.open_shared(&texture)?;
    if let Some(capture) = &executor.context.capture {
        capture.record_pixels(&image);
    }
    Ok(Object::new(opened, Some(device)))
}

/// The texture of an image that Direct3D 11 or 12 has exported.
#[expect(unsafe_code, reason = "vouches for another API's image")]
fn shared_texture(stored: StoredTexture, image: &Image) -> Option<Arc<SharedTexture>> {
    let texture: Arc<dyn Any + Send + Sync> = stored.texture;
    let other = match texture.downcast::<SharedTexture>() {
        Ok(ours) => return Some(ours),
        Err(other) => other.downcast::<SharedImage>().ok()?,
    };
    let desc = Texture2dDesc::read_from_bytes(image.description()).ok()?;
    // SAFETY: whoever exports a bare image describes it as Direct3D 11 is to see it.
    Some(Arc::new(unsafe { SharedTexture::of_image(other, desc) }))
}

/// Creates a texture for an image that has none: one of the kernel driver's own surfaces, or an
/// export whose texture was lost with an earlier renderer.
fn create_texture_for(
    executor: &Executor,
    device: &Device,
    image: &Image,
) -> Result<StoredTexture, CallError> {
    let desc = match Texture2dDesc::read_from_bytes(image.description()) {
        Ok(exported) => exported,
        Err(_) => describe_surface(image)?,
    };
    let texture = device.create_shared(&desc, |bytes| executor.reserve_on_gpu(bytes))?;
    // The texture's initial zeros must come before the image's pixels.
    device.flush_to_queue();

    Ok(StoredTexture {
        texture: shared_texture_of(*texture.get()).ok_or(HResult::FAIL)?,
        format: desc.pixel_format(),
    })
}

fn describe_surface(image: &Image) -> Result<Texture2dDesc, CallError> {
    let format = match image.format() {
        Some(PixelFormat::B8G8R8A8) => Format::B8G8R8A8_UNORM,
        Some(PixelFormat::B8G8R8X8) => Format::B8G8R8X8_UNORM,
        Some(PixelFormat::R8G8B8A8 | PixelFormat::R8G8B8X8) => Format::R8G8B8A8_UNORM,
        Some(PixelFormat::R10G10B10A2) => Format::R10G10B10A2_UNORM,
        _ => return Err(CallError::Unmet("Direct3D has the image's format")),
    };
    Ok(Texture2dDesc {
        width: image.width(),
        height: image.height(),
        mip_levels: 1,
        array_size: 1,
        format,
        sample_desc: SampleDesc {
            count: 1,
            quality: 0,
        },
        bind_flags: BindFlags::SHADER_RESOURCE | BindFlags::RENDER_TARGET,
        ..Texture2dDesc::default()
    })
}

/// Whether the guest's description agrees with the host's in all that sizes depend on. The host's
/// is the one that is used.
fn agrees_in_size(open: &OpenResource, desc: &Texture2dDesc) -> bool {
    open.width == desc.width
        && open.height == desc.height
        && open.array_size.max(1) == desc.array_size
        && open.sample_count.max(1) == desc.sample_desc.count
        && (open.mip_levels == 0 || open.mip_levels == desc.mip_levels)
        && open.format.packing() == desc.format.packing()
}
