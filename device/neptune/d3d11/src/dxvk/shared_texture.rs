//! A texture that devices share, and how long each device keeps it.
//!
//! The image is ours, so DXVK does not keep it alive while the GPU uses it. A [`SharedImage`] only
//! waits for work that was submitted before it was dropped. So when DXVK releases a texture, the
//! device keeps the image until its next submission.

#![expect(unsafe_code, reason = "creates Vulkan images")]

use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, Weak};

use ash::vk;
use despina_renderer::{Charge, Error, Rect, SharedBytes, Texture};
use despina_vulkan::{Gpu, SharedImage, format_aspects};
use despina_wire::neptune::types::{MiscFlags, Texture2dDesc};
use parking_lot::Mutex;

use super::resource_desc::ResourceDesc;

/// A Vulkan image of ours, with the description that each device's texture for it has.
pub(crate) struct SharedTexture {
    image: SharedImage,
    desc: Texture2dDesc,
}

impl SharedTexture {
    /// Creates a texture whose contents are undefined.
    ///
    /// # Safety
    /// `info` is what DXVK made of `desc` for an ordinary texture on this GPU.
    pub(super) unsafe fn new(
        gpu: Gpu,
        desc: Texture2dDesc,
        info: vk::ImageCreateInfo<'_>,
        charge: Charge,
    ) -> Result<Self, vk::Result> {
        let info = info.flags(create_flags(&desc, &info));
        let bytes_per_pixel = match desc.format.pixel_format() {
            Some(format) if desc.sample_desc.count == 1 => format.bytes_per_pixel(),
            _ => None,
        };
        // SAFETY: DXVK has checked that the adapter can make such an image, and all of its images
        // allow transfers. A format that virtio-gpu has a name for is a colour format of that size.
        let image = unsafe { SharedImage::new(gpu, &info, bytes_per_pixel, charge) }?;
        Ok(Self { image, desc })
    }

    pub(crate) fn desc(&self) -> &Texture2dDesc {
        &self.desc
    }

    pub(super) fn image_handle(&self) -> vk::Image {
        self.image.handle()
    }
}

/// The flags that allow every view which a device may make of the image.
fn create_flags(desc: &Texture2dDesc, info: &vk::ImageCreateInfo<'_>) -> vk::ImageCreateFlags {
    let mut flags = vk::ImageCreateFlags::empty();
    // Triton makes sRGB views of UNORM textures.
    if format_aspects(info.format) == vk::ImageAspectFlags::COLOR {
        flags |= vk::ImageCreateFlags::MUTABLE_FORMAT;
    }
    // Such a usage may be one that only a view's format supports.
    if ResourceDesc::from(desc).is_planar() || info.usage.contains(vk::ImageUsageFlags::STORAGE) {
        flags |= vk::ImageCreateFlags::EXTENDED_USAGE;
    }
    if desc.misc_flags.contains(MiscFlags::TEXTURECUBE) {
        flags |= vk::ImageCreateFlags::CUBE_COMPATIBLE;
    }
    flags
}

impl Texture for SharedTexture {
    fn read(&self, rect: Rect) -> Result<SharedBytes, Error> {
        self.image.read(rect)
    }

    fn write(&self, rect: Rect, fill: &mut dyn FnMut(&mut [u8])) -> Result<(), Error> {
        self.image.write(rect, fill)
    }
}

/// Textures that DXVK has released, but that work which it has yet to submit may still use.
type ClosedTextures = Arc<Mutex<Vec<Arc<SharedTexture>>>>;

/// One device's reference to a shared texture. It lives as long as DXVK's texture for it.
pub(super) struct OpenTexture {
    pub(super) texture: Arc<SharedTexture>,
    /// Names this value in its device's [`TextureTable`].
    pub(super) key: u64,
    closed: ClosedTextures,
}

impl Drop for OpenTexture {
    fn drop(&mut self) {
        let mut closed = self.closed.lock();
        let is_listed = closed.iter().any(|other| Arc::ptr_eq(other, &self.texture));
        if !is_listed {
            closed.push(self.texture.clone());
        }
    }
}

/// The shared textures that one device has open, or has closed since it last submitted.
#[derive(Default)]
pub(super) struct TextureTable {
    open: Mutex<OpenTextures>,
    closed: ClosedTextures,
}

#[derive(Default)]
struct OpenTextures {
    last_key: u64,
    /// The entries of closed textures stay until the next is opened.
    by_key: HashMap<u64, Weak<OpenTexture>>,
}

impl TextureTable {
    pub(super) fn open(&self, texture: &Arc<SharedTexture>) -> Arc<OpenTexture> {
        let mut open = self.open.lock();
        open.by_key.retain(|_, entry| entry.strong_count() > 0);
        open.last_key += 1;

        let entry = Arc::new(OpenTexture {
            texture: texture.clone(),
            key: open.last_key,
            closed: self.closed.clone(),
        });
        open.by_key.insert(entry.key, Arc::downgrade(&entry));
        entry
    }

    pub(super) fn get(&self, key: u64) -> Option<Arc<SharedTexture>> {
        let open = self.open.lock();
        let entry = open.by_key.get(&key)?.upgrade()?;
        Some(entry.texture.clone())
    }

    /// Whether the device has never opened a shared texture.
    pub(super) fn is_unused(&self) -> bool {
        self.open.lock().by_key.is_empty()
    }

    pub(super) fn has_closed(&self) -> bool {
        !self.closed.lock().is_empty()
    }

    /// The caller keeps the result until all of the device's work has been submitted.
    pub(super) fn take_closed(&self) -> Vec<Arc<SharedTexture>> {
        mem::take(&mut *self.closed.lock())
    }

    /// Keeps the textures that are closed, now or later, until the process ends.
    pub(super) fn leak(&self) {
        mem::forget(self.closed.clone());
    }
}
