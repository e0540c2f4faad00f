//! Clears of render targets, depth buffers and unordered access views.

use std::ptr;

use despina_com::Raw;
use despina_ring::CallError;
use despina_wire::neptune::c::{Arena, ToC};
use despina_wire::neptune::d3d12::{CpuDescriptor, GpuDescriptor};
use despina_wire::neptune::types::Rect;

use super::batch::Player;
use super::outputs::clip;
use crate::objects::command_list::Clear;
use crate::objects::views::UnorderedView;

const RELEASED: CallError = CallError::Unmet("the view's resource has not been released");

impl Player<'_> {
    /// With no rectangles, all of the view is cleared.
    pub(super) fn clear(&mut self, clear: &Clear, rects: &[Rect]) -> Result<(), CallError> {
        let size = match clear {
            Clear::Color(view, _) | Clear::Depth { view, .. } => [view.width, view.height],
            // The library cuts these down itself.
            Clear::Integers(..) | Clear::Floats(..) => [u32::MAX; 2],
        };
        let clipped = rects.iter().map(|&rect| clip(rect, size));
        let clipped: Vec<_> = clipped
            .filter(|rect| rect.left < rect.right && rect.top < rect.bottom)
            .collect();
        if clipped.is_empty() && !rects.is_empty() {
            return Ok(());
        }
        let (count, rects) = (clipped.len().try_into().unwrap_or(0), clipped.as_ptr());

        let list = self.batch.list();
        // SAFETY: each descriptor has just been written, and the rectangles are within its view.
        unsafe {
            match clear {
                Clear::Color(view, color) => {
                    let handle = self.color_descriptor(view, 0).ok_or(RELEASED)?;
                    list.clear_render_target_view(handle, color.as_ptr(), count, rects);
                }
                Clear::Depth {
                    view,
                    flags,
                    depth,
                    stencil,
                } => {
                    let handle = self.depth_descriptor(view).ok_or(RELEASED)?;
                    let depth = if depth.is_nan() {
                        0.0
                    } else {
                        depth.clamp(0.0, 1.0)
                    };
                    list.clear_depth_stencil_view(handle, *flags, depth, *stencil, count, rects);
                }
                Clear::Integers(view, visible, values) => {
                    let (visible, handle, resource) = self.unordered_descriptors(view, *visible)?;
                    list.clear_unordered_access_view_uint(
                        visible,
                        handle,
                        resource,
                        values.as_ptr(),
                        count,
                        rects,
                    );
                }
                Clear::Floats(view, visible, values) => {
                    let (visible, handle, resource) = self.unordered_descriptors(view, *visible)?;
                    list.clear_unordered_access_view_float(
                        visible,
                        handle,
                        resource,
                        values.as_ptr(),
                        count,
                        rects,
                    );
                }
            }
        }
        // The library clears these with a shader of its own, which has other push constants.
        if matches!(clear, Clear::Integers(..) | Clear::Floats(..)) {
            self.state.applied_root = None;
        }
        Ok(())
    }

    /// The library's two handles for a view, and its resource.
    fn unordered_descriptors(
        &self,
        view: &UnorderedView,
        visible: GpuDescriptor,
    ) -> Result<(GpuDescriptor, CpuDescriptor, Raw), CallError> {
        let resource = view.resource.upgrade().ok_or(RELEASED)?.as_raw();
        let handle = self.device.scratch.unordered.cpu(0);
        let desc = view.desc.map(|desc| desc.to_c(&mut Arena::default()));
        let desc = desc.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: the view has been checked against its resource, and the heap is of its type.
        unsafe {
            self.device.library.get().create_unordered_access_view(
                resource,
                ptr::null_mut(),
                desc,
                handle,
            )
        };

        let heap = self
            .device
            .descriptor_heaps
            .heap_of(visible.0)
            .filter(|heap| heap.is_shader_visible());
        let visible =
            heap.and_then(|heap| Some(heap.library.as_ref()?.gpu(heap.index_of(visible.0)?)));
        Ok((visible.unwrap_or_default(), handle, resource))
    }
}
