//! Calls that are passed on only after something that Windows's runtime, or a driver, would have
//! done for DXVK.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ptr;

use despina_wire::neptune::calls::{
    device, device_child, device_context, device_context1, dxgi_object,
};
use despina_wire::neptune::interfaces::{
    DepthStencilView, DeviceContext, RenderTargetView, Resource, UnorderedAccessView, View,
};
use despina_wire::neptune::types::{Format, Rect, ShaderResourceViewDesc, ViewDesc};
use despina_wire::neptune::{Blob, Call, Done, HResult, ObjectId};

use super::arguments::{counted, present};
use super::checks::MAX_PRIVATE_DATA_SIZE;
use super::{Forward, Handle};
use crate::dxvk::com::{Com, Ref};
use crate::dxvk::resource_desc::{Extent, ResourceDesc};
use crate::dxvk::{keep_alive, private_data};
use crate::fault::{Fault, require};
use crate::session::Session;

const PRIVATE_DATA_OVERHEAD: u64 = 1 << 10;

macro_rules! set_private_data {
    ($($module:ident($key:ident)),*) => {$(
        impl<'a> Handle<'a> for $module::SetPrivateData<'a> {
            fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
                // Null data removes the entry, whatever size goes with it.
                let data = counted(&self.data, self.data_size, true, "data")?;
                require(data.len() <= MAX_PRIVATE_DATA_SIZE as usize, "private data is at most 16 MiB")?;
                let charge = keep_alive(session.reserve(PRIVATE_DATA_OVERHEAD + data.len() as u64)?);
                // DXVK reads a debug name up to its terminator, which applications leave out.
                let terminated = [data, &[0]].concat();
                let call = $module::SetPrivateData { data: Blob(&terminated[..data.len()]), ..*self };
                let result = call.forward(session, target)?;
                let object = session.objects.target::<<Self as Call>::Target>(target)?;
                let key = private_data::charge_for(&present(self.$key, "the key")?);
                // SAFETY: the data is an object. It takes the place of the charge for any earlier
                // data.
                unsafe { object.set_private_data_interface(&key, charge.get().as_raw()) };
                Ok(result)
            }
        }
    )*};
}
set_private_data!(dxgi_object(name), device_child(guid), device(guid));

/// The size of what a view shows, if it is of a kind that can be cleared.
fn extent_of(view: Ref<'_, View>) -> Option<Extent> {
    macro_rules! described_as {
        ($interface:ty) => {
            view.query::<$interface>().ok().map(|view| {
                let mut desc = Default::default();
                let place = ptr::from_mut(&mut desc);
                // SAFETY: the method only fills in the description.
                unsafe { view.get().get_desc(place) };
                (
                    ViewDesc::get(&desc, "num_elements"),
                    ViewDesc::get(&desc, "mip_slice"),
                )
            })
        };
    }
    let (elements, level) = described_as!(RenderTargetView)
        .or_else(|| described_as!(UnorderedAccessView))
        .or_else(|| described_as!(DepthStencilView))?;
    // SAFETY: the method stores a new reference to the view's resource.
    let resource =
        unsafe { Com::<Resource>::get_with(|resource| view.get_resource(resource)) }.ok()?;
    let extent = ResourceDesc::of(resource.get()).mip_extent(level.unwrap_or(0));
    Some(Extent {
        width: elements.unwrap_or(extent.width),
        ..extent
    })
}

/// Direct3D clips the rectangles to the view. DXVK gives them to Vulkan as they are.
impl<'a> Handle<'a> for device_context1::ClearView<'a> {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let view = session
            .objects
            .target::<DeviceContext>(target)?
            .sibling(self.view)?;
        let extent = extent_of(view).ok_or(Fault::Unmet("the view can be written"))?;
        let [width, height] = [extent.width, extent.height].map(u32::cast_signed);
        let clip = |rect: &Rect| Rect {
            left: rect.left.max(0),
            top: rect.top.max(0),
            right: rect.right.min(width),
            bottom: rect.bottom.min(height),
        };
        let rects = counted(self.rect, self.num_rects, true, "rect")?;
        let clipped: Vec<_> = rects
            .iter()
            .map(clip)
            .filter(|rect| rect.left < rect.right && rect.top < rect.bottom)
            .collect();
        // No rectangles at all would mean the whole view.
        if clipped.is_empty() && !rects.is_empty() {
            return Ok(Done);
        }
        let num_rects = clipped.len().try_into().unwrap_or(0);
        device_context1::ClearView {
            rect: &clipped,
            num_rects,
            ..*self
        }
        .forward(session, target)
    }
}

/// A discard is a hint. On a deferred context, DXVK would keep a new copy of the resource for each.
macro_rules! only_immediately {
    ($($call:ty),*) => {$(
        impl<'a> Handle<'a> for $call {
            fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
                if session.objects.recording(target).is_some() { Ok(Done) } else { self.forward(session, target) }
            }
        }
    )*};
}
only_immediately!(
    device_context1::DiscardResource,
    device_context1::DiscardView,
    device_context1::DiscardView1<'a>
);

/// Whether texels of this format are colours that can be averaged, unlike integers, depths and
/// those without a type.
fn can_be_filtered(format: Format) -> bool {
    use Format as F;
    matches!(
        format,
        F::R32G32B32A32_FLOAT
            | F::R32G32B32_FLOAT
            | F::R32G32_FLOAT
            | F::R32_FLOAT
            | F::R16G16B16A16_FLOAT
            | F::R16G16B16A16_UNORM
            | F::R16G16B16A16_SNORM
            | F::R16G16_FLOAT
            | F::R16G16_UNORM
            | F::R16G16_SNORM
            | F::R16_FLOAT
            | F::R16_UNORM
            | F::R16_SNORM
            | F::R10G10B10A2_UNORM
            | F::R11G11B10_FLOAT
            | F::R8G8B8A8_UNORM
            | F::R8G8B8A8_UNORM_SRGB
            | F::R8G8B8A8_SNORM
            | F::R8G8_UNORM
            | F::R8G8_SNORM
            | F::R8_UNORM
            | F::R8_SNORM
            | F::A8_UNORM
            | F::B8G8R8A8_UNORM
            | F::B8G8R8A8_UNORM_SRGB
            | F::B8G8R8X8_UNORM
            | F::B8G8R8X8_UNORM_SRGB
            | F::B5G6R5_UNORM
            | F::B5G5R5A1_UNORM
            | F::B4G4R4A4_UNORM
    )
}

/// DXVK filters any format, and a driver may crash on that.
impl Handle<'_> for device_context::GenerateMips {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let view = session
            .objects
            .target::<DeviceContext>(target)?
            .sibling(self.shader_resource_view)?;
        let mut desc = ShaderResourceViewDesc::default();
        // SAFETY: the method only fills in the description.
        unsafe { view.get_desc(&mut desc) };
        require(
            can_be_filtered(desc.format),
            "the view's format can be filtered",
        )?;
        self.forward(session, target)
    }
}
