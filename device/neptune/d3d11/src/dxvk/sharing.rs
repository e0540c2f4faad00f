//! Creates shared textures, and opens them on a device.
//!
//! A device opens one by wrapping it, as `ID3D11On12Device` wraps a Direct3D 12 resource. Any
//! number of devices can wrap the same image.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ptr;
use std::sync::Arc;

use ash::vk;
use despina_renderer::Charge;
use despina_wire::neptune::interfaces::{Resource, Texture2D};
use despina_wire::neptune::types::{MiscFlags, Texture2dDesc, Usage};
use despina_wire::neptune::{HResult, Interface};
use zerocopy::IntoBytes;

use super::com::{Com, Ref};
use super::device::Device;
use super::device_objects::create_texture;
use super::interop::{InteropSurface, On12Device, ResourceFlags};
use super::resource_desc::ResourceDesc;
use super::shared_texture::SharedTexture;
use super::{d3d12_shim, private_data};
use crate::error::CallError;

/// Our Direct3D 12 resources have one layout in every state, so any state will do.
const D3D12_RESOURCE_STATE_COMMON: u32 = 0;

/// The size of an `OpenTexture`'s key, as private data.
const KEY_SIZE: u32 = u64::BITS / 8;

impl Device {
    /// Creates a shared texture of zeros, and opens it on this device.
    ///
    /// An ordinary texture is made first, as a template. That shows what Vulkan image DXVK makes of
    /// the description, and is a source of zeros in any format.
    pub(crate) fn create_shared(
        &self,
        desc: &Texture2dDesc,
        reserve: impl FnOnce(u64) -> Result<Charge, CallError>,
    ) -> Result<Com<Texture2D>, CallError> {
        let mut desc = Texture2dDesc {
            usage: Usage::DEFAULT,
            misc_flags: desc.misc_flags - ResourceDesc::SHARING_FLAGS,
            ..*desc
        };
        let general_desc = ResourceDesc::from(&desc);
        if !general_desc.is_sound_texture() || !desc.cpu_access_flags.is_empty() {
            return Err(HResult::INVALID_ARG.into());
        }

        let charge = reserve(2 * general_desc.memory_size())?;
        let [template_charge, image_charge] = charge.split_in_half();
        let _template_memory = self.memory.track_resource(template_charge);

        // SAFETY: the description was checked.
        let template = unsafe { create_texture(self.d3d11(), &desc) }?;
        // DXVK has filled in what was left open, such as the number of mip levels.
        // SAFETY: the method only writes the description.
        unsafe { template.get().get_desc(&mut desc) };

        let info = image_info(template.get())?;
        // DXVK would throw when it wraps an image of any other tiling, and catch nothing.
        if info.tiling != vk::ImageTiling::OPTIMAL {
            return Err(HResult::UNSUPPORTED.into());
        }
        // SAFETY: the create-info is the template's.
        let shared = unsafe { SharedTexture::new(self.gpu(), desc, info, image_charge) };
        let shared = Arc::new(shared.map_err(|_| HResult::OUT_OF_MEMORY)?);

        let texture = self.open_shared(&shared)?;
        let context = self.immediate_context();
        // SAFETY: both textures are this device's, and they have one description.
        unsafe { context.copy_resource(texture.as_raw(), template.as_raw()) };
        Ok(texture)
    }

    /// Makes a texture of this device whose image is that of `shared`.
    pub(crate) fn open_shared(
        &self,
        shared: &Arc<SharedTexture>,
    ) -> Result<Com<Texture2D>, HResult> {
        let open = self.shared_textures.open(shared);
        let key = open.key;

        let flags = ResourceFlags {
            bind_flags: shared.desc().bind_flags,
            // With this flag, DXVK leaves the image in the `GENERAL` layout between submissions.
            misc_flags: shared.desc().misc_flags | MiscFlags::SHARED,
            ..ResourceFlags::default()
        };
        let on12 = self.d3d11().query::<On12Device>()?;
        let resource = d3d12_shim::resource(open);

        // SAFETY: the resource is a Direct3D 12 texture whose image was made for these flags, and
        // the method stores a new reference to the interface asked for.
        let texture = unsafe {
            Com::<Texture2D>::receive(|output| {
                on12.get().create_wrapped_resource(
                    resource.as_raw(),
                    &flags,
                    D3D12_RESOURCE_STATE_COMMON,
                    D3D12_RESOURCE_STATE_COMMON,
                    &Interface::Texture2D.iid(),
                    output,
                )
            })
        }?;
        // SAFETY: the list has one wrapped resource of this device.
        unsafe { on12.get().acquire_wrapped_resources(&texture.as_raw(), 1) };

        let key_bytes = key.as_bytes().as_ptr();
        // SAFETY: the key has that size.
        let result = unsafe {
            texture
                .get()
                .set_private_data(&private_data::OPEN_TEXTURE_KEY, KEY_SIZE, key_bytes)
        };
        result.check()?;
        Ok(texture)
    }

    /// The shared texture behind one of this device's resources, if there is one.
    pub(crate) fn shared_texture_of(
        &self,
        resource: Ref<'_, Resource>,
    ) -> Option<Arc<SharedTexture>> {
        let mut key = 0_u64;
        let mut size = KEY_SIZE;
        let output = key.as_mut_bytes().as_mut_ptr();
        // SAFETY: there is room for as many bytes as `size` says.
        let result = unsafe {
            resource.get_private_data(&private_data::OPEN_TEXTURE_KEY, &mut size, output)
        };
        result.check().ok()?;
        self.shared_textures.get(key)
    }

    /// Whether the device has ever created or opened a shared texture.
    pub(crate) fn shares_textures(&self) -> bool {
        !self.shared_textures.is_unused()
    }
}

/// Asks DXVK how it created the image of a texture.
fn image_info(texture: Ref<'_, Texture2D>) -> Result<vk::ImageCreateInfo<'static>, HResult> {
    let surface = texture.query::<InteropSurface>()?;
    let mut info = vk::ImageCreateInfo::default();
    // SAFETY: the first two outputs are optional, and the third is an empty struct of its type.
    let result = unsafe {
        surface
            .get()
            .get_vulkan_image_info(ptr::null_mut(), ptr::null_mut(), &mut info)
    };
    result.check()?;
    Ok(info)
}
