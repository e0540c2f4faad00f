//! Textures whose image is ours, so that any number of devices can wrap it.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::collections::HashMap;
use std::ptr;
use std::sync::{Arc, Weak};

use ash::vk;
use despina_wire::neptune::interfaces::{Resource, Texture2D};
use despina_wire::neptune::types::{MiscFlags, Texture2dDesc, Usage};
use despina_wire::neptune::{HResult, Interface};
use parking_lot::Mutex;
use zerocopy::IntoBytes;

use super::com::{Com, Ref};
use super::device::create_texture;
use super::interop::{InteropSurface, On12Device, ResourceFlags};
use super::lender::{self, Loan, Returns};
use super::shape::Shape;
use super::{Device, SharedImage, private_data};
use crate::budget::Charge;
use crate::fault::Fault;

/// The images that one device has wrapped.
#[derive(Default)]
pub(super) struct Loans {
    /// The last key given out, and the loans by key.
    live: Mutex<(u64, HashMap<u64, Weak<Loan>>)>,
    pub(super) returns: Arc<Returns>,
}

impl Device {
    /// Creates an image of zeros, and this device's texture for it.
    pub(crate) fn create_shared(
        &self,
        desc: &Texture2dDesc,
        reserve: impl FnOnce(u64) -> Result<Charge, Fault>,
    ) -> Result<Com<Texture2D>, Fault> {
        let mut desc = Texture2dDesc {
            usage: Usage::DEFAULT,
            misc_flags: desc.misc_flags - Shape::SHARING_FLAGS,
            ..*desc
        };
        if !Shape::from(&desc).is_sound_texture() || !desc.cpu_access_flags.is_empty() {
            return Err(HResult::INVALID_ARG.into());
        }
        let [for_model, for_image] = reserve(2 * Shape::from(&desc).memory_size())?.split_in_half();
        let _model_hold = self.holds.hold(for_model);
        // An ordinary texture shows what DXVK makes of the description, and is a source of zeros in
        // any format.
        // SAFETY: the description was checked, and each pointer is to the struct that the method
        // fills in.
        let (model, info) = unsafe {
            let model = create_texture(self.d3d11(), &desc)?;
            model.get().get_desc(&mut desc);
            let (surface, mut info) = (
                model.get().query::<InteropSurface>()?,
                vk::ImageCreateInfo::default(),
            );
            surface
                .get()
                .get_vulkan_image_info(ptr::null_mut(), ptr::null_mut(), &mut info)
                .check()?;
            (model, info)
        };
        // DXVK would throw when it wraps any other, and catch nothing.
        if info.tiling != vk::ImageTiling::OPTIMAL {
            return Err(HResult::UNSUPPORTED.into());
        }
        let image = Arc::new(
            SharedImage::new(self.backend, desc, info, for_image)
                .map_err(|_| HResult::OUT_OF_MEMORY)?,
        );
        let texture = self.open_shared(&image)?;
        // SAFETY: both are this device's, and they have one description.
        unsafe {
            self.immediate_context()
                .copy_resource(texture.get().as_raw(), model.get().as_raw())
        };
        Ok(texture)
    }

    pub(crate) fn open_shared(&self, image: &Arc<SharedImage>) -> Result<Com<Texture2D>, HResult> {
        let loan = Arc::new(Loan {
            image: image.clone(),
            returns: self.loans.returns.clone(),
        });
        let key = {
            let (last_key, live) = &mut *self.loans.live.lock();
            live.retain(|_, loan| loan.strong_count() > 0);
            *last_key += 1;
            live.insert(*last_key, Arc::downgrade(&loan));
            *last_key
        };
        // With the shared flag, DXVK keeps the image in the `GENERAL` layout between its batches.
        let Texture2dDesc {
            bind_flags,
            misc_flags,
            ..
        } = *image.desc();
        let flags = ResourceFlags {
            bind_flags,
            misc_flags: misc_flags | MiscFlags::SHARED,
            ..Default::default()
        };
        let (on12, resource) = (self.d3d11().query::<On12Device>()?, lender::resource(loan));
        // SAFETY: the resource plays a Direct3D 12 texture whose image was made for these flags,
        // and the key is 8 bytes long.
        unsafe {
            let texture = Com::<Texture2D>::receive(|made| {
                on12.get().create_wrapped_resource(
                    resource.get().as_raw(),
                    &flags,
                    0,
                    0,
                    &Interface::Texture2D.iid(),
                    made,
                )
            })?;
            on12.get()
                .acquire_wrapped_resources(&texture.get().as_raw(), 1);
            texture
                .get()
                .set_private_data(&private_data::LOAN, 8, key.as_bytes().as_ptr())
                .check()?;
            Ok(texture)
        }
    }

    /// The image behind one of this device's resources, if that is a shared texture.
    pub(crate) fn image_of(&self, resource: Ref<'_, Resource>) -> Option<Arc<SharedImage>> {
        let (mut key, mut size) = (0_u64, 8);
        // SAFETY: there is room for as many bytes as `size` says.
        unsafe {
            resource.get_private_data(
                &private_data::LOAN,
                &mut size,
                key.as_mut_bytes().as_mut_ptr(),
            )
        }
        .check()
        .ok()?;
        Some(self.loans.live.lock().1.get(&key)?.upgrade()?.image.clone())
    }

    pub(crate) fn shares_textures(&self) -> bool {
        !self.loans.live.lock().1.is_empty()
    }
}
