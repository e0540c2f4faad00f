//! Clears, discards and mipmaps: calls on views that need something that Windows's runtime, or a
//! driver, would have done before DXVK sees them.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ptr;

use despina_com::{Com, Ref};
use despina_ring::{CallError, require};
use despina_wire::neptune::calls::{device_context, device_context1};
use despina_wire::neptune::interfaces::{
    DepthStencilView, DeviceContext, RenderTargetView, Resource, UnorderedAccessView, View,
};
use despina_wire::neptune::types::{Format, Rect, ShaderResourceViewDesc, ViewDesc};
use despina_wire::neptune::{Done, ObjectId};

use super::arguments::counted;
use super::handler::{Forward, Handle};
use crate::dxvk::resource_desc::{Extent, ResourceDesc};
use crate::executor::Executor;

/// The part of a resource that a view shows, as far as its size depends on that.
struct ViewedPart {
    /// Only a view of a buffer has this.
    element_count: Option<u32>,
    mip_level: u32,
}

impl ViewedPart {
    fn of(desc: &impl ViewDesc) -> Self {
        Self {
            element_count: desc.get("num_elements"),
            mip_level: desc.get("mip_slice").unwrap_or(0),
        }
    }
}

/// The part that a view shows, if it is of a kind that can be cleared.
fn writable_part(view: Ref<'_, View>) -> Option<ViewedPart> {
    // Each kind of view has a `GetDesc` of its own, with a struct of its own.
    macro_rules! return_if_it_is {
        ($interface:ty) => {
            if let Ok(view) = view.query::<$interface>() {
                let mut desc = Default::default();
                // SAFETY: the method only fills in the description.
                unsafe { view.get().get_desc(ptr::from_mut(&mut desc)) };
                return Some(ViewedPart::of(&desc));
            }
        };
    }
    return_if_it_is!(RenderTargetView);
    return_if_it_is!(UnorderedAccessView);
    return_if_it_is!(DepthStencilView);
    None
}

/// The size of what a view shows, if it is of a kind that can be cleared.
fn writable_extent(view: Ref<'_, View>) -> Option<Extent> {
    let part = writable_part(view)?;
    // SAFETY: the method stores a new reference to the view's resource.
    let resource = unsafe { Com::<Resource>::get_with(|resource| view.get_resource(resource)) };
    let resource = resource.ok()?;

    let mut extent = ResourceDesc::of(resource.get()).mip_extent(part.mip_level);
    if let Some(count) = part.element_count {
        extent.width = count;
    }
    Some(extent)
}

/// The part of `rect` that is within `extent`, if any.
fn clip(rect: &Rect, extent: Extent) -> Option<Rect> {
    let clipped = Rect {
        left: rect.left.max(0),
        top: rect.top.max(0),
        right: rect.right.min(extent.width.cast_signed()),
        bottom: rect.bottom.min(extent.height.cast_signed()),
    };
    let is_empty = clipped.left >= clipped.right || clipped.top >= clipped.bottom;
    if is_empty { None } else { Some(clipped) }
}

/// Direct3D clips the rectangles to the view. DXVK gives them to Vulkan as they are.
impl<'a> Handle<'a> for device_context1::ClearView<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let context = executor.objects.target::<DeviceContext>(target)?;
        let view = context.argument(self.view)?;
        let extent = writable_extent(view).ok_or(CallError::Unmet("the view can be written"))?;

        let rects = counted(self.rect, self.num_rects, true, "rect")?;
        let clipped: Vec<_> = rects.iter().filter_map(|rect| clip(rect, extent)).collect();
        // No rectangles at all would mean the whole view.
        if clipped.is_empty() && !rects.is_empty() {
            return Ok(Done);
        }

        let adjusted = device_context1::ClearView {
            rect: &clipped,
            num_rects: clipped.len().try_into().unwrap_or(0),
            ..*self
        };
        adjusted.forward(executor, target)
    }
}

/// A discard is a hint. On a deferred context, DXVK would keep a new copy of the resource for each.
macro_rules! ignore_if_deferred {
    ($($call:ty),*) => {$(
        impl<'a> Handle<'a> for $call {
            fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
                if executor.objects.recording(target).is_some() {
                    return Ok(Done);
                }
                self.forward(executor, target)
            }
        }
    )*};
}

ignore_if_deferred!(
    device_context1::DiscardResource,
    device_context1::DiscardView,
    device_context1::DiscardView1<'a>
);

/// DXVK filters any format, and a driver may crash on that.
impl Handle<'_> for device_context::GenerateMips {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let context = executor.objects.target::<DeviceContext>(target)?;
        let view = context.argument(self.shader_resource_view)?;
        let mut desc = ShaderResourceViewDesc::default();
        // SAFETY: the method only fills in the description.
        unsafe { view.get_desc(&mut desc) };

        require(
            can_be_filtered(desc.format),
            "the view's format can be filtered",
        )?;
        self.forward(executor, target)
    }
}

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
