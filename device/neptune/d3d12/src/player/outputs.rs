//! Where a draw's results go: stream output, viewports, render targets and blending.

use std::ptr;

use despina_ring::{CallError, require};
use despina_wire::neptune::Bool;
use despina_wire::neptune::c::{Arena, ToC};
use despina_wire::neptune::calls::{
    d3d12_graphics_command_list as list, d3d12_graphics_command_list1 as list1,
};
use despina_wire::neptune::d3d12::{CpuDescriptor, StreamOutputBufferView};
use despina_wire::neptune::types::{Rect, Viewport};

use super::batch::{Play, Player};
use super::state::MAX_VIEWPORTS;
use crate::objects::command_list::Targets;
use crate::objects::pipeline::Properties;
use crate::objects::views::TargetView;

/// The most that a target has, and what a draw with no target covers.
const MAX_SIDE: u32 = 16384;

/// `D3D12_VIEWPORT_BOUNDS_MAX`, and about its minimum.
const VIEWPORT_BOUND: f32 = 32767.0;

/// The part of a rectangle that is within a target of this size. It may be empty.
pub(super) fn clip(rect: Rect, size: [u32; 2]) -> Rect {
    let [width, height] = size.map(|side| side.try_into().unwrap_or(i32::MAX));
    let [left, top] = [rect.left.clamp(0, width), rect.top.clamp(0, height)];
    Rect {
        left,
        top,
        right: rect.right.clamp(left, width),
        bottom: rect.bottom.clamp(top, height),
    }
}

/// A viewport that Direct3D does not allow becomes an empty one.
fn checked(viewport: Viewport) -> Viewport {
    let Viewport {
        top_left_x: x,
        top_left_y: y,
        width,
        height,
        min_depth,
        max_depth,
    } = viewport;
    let is_within = [x, y, x + width, y + height]
        .iter()
        .all(|edge| edge.abs() <= VIEWPORT_BOUND + 1.0);
    if !is_within || min_depth.is_nan() || max_depth.is_nan() {
        return Viewport::default();
    }
    Viewport {
        min_depth: min_depth.clamp(0.0, 1.0),
        max_depth: max_depth.clamp(0.0, 1.0),
        ..viewport
    }
}

/// The size of the smallest of the targets that a pipeline uses.
fn drawable_size(targets: &Targets, pipeline: &Properties) -> Result<[u32; 2], CallError> {
    let colors = targets.colors.iter().zip(pipeline.targets);
    let used = colors
        .chain([(&targets.depth, pipeline.uses_depth)])
        .filter_map(|(view, is_used)| view.as_ref().filter(|_| is_used));
    let mut size = [MAX_SIDE; 2];
    for view in used {
        require(
            view.samples == pipeline.samples,
            "the targets have the pipeline's number of samples",
        )?;
        size = [size[0].min(view.width), size[1].min(view.height)];
    }
    Ok(size)
}

impl Player<'_> {
    pub(super) fn set_targets(&mut self, targets: &Targets) {
        self.state.targets.set(targets.clone());
        self.state.drawable_size = None;
    }

    /// Makes the library's view of a render target, in one of the eight descriptors for those.
    pub(super) fn color_descriptor(&self, view: &TargetView, slot: usize) -> Option<CpuDescriptor> {
        let resource = view.resource.upgrade()?;
        let handle = self.device.scratch.targets.cpu(slot);
        let desc = view.color_desc().to_c(&mut Arena::default());
        // SAFETY: the view has been checked against its resource, and the heap is of its type.
        unsafe {
            self.device
                .library
                .get()
                .create_render_target_view(resource.as_raw(), &desc, handle)
        };
        Some(handle)
    }

    pub(super) fn depth_descriptor(&self, view: &TargetView) -> Option<CpuDescriptor> {
        let resource = view.resource.upgrade()?;
        let handle = self.device.scratch.depth.cpu(0);
        let desc = view.depth_desc().to_c(&mut Arena::default());
        // SAFETY: as above.
        unsafe {
            self.device
                .library
                .get()
                .create_depth_stencil_view(resource.as_raw(), &desc, handle)
        };
        Some(handle)
    }

    /// The library would keep its last target in any slot that it is not given, so it gets all.
    fn apply_targets(&self) {
        let targets = &self.state.targets;
        let mut colors = [self.device.scratch.null_target(); 8];
        for (slot, (view, handle)) in targets.colors.iter().zip(&mut colors).enumerate() {
            *handle = view
                .as_ref()
                .and_then(|view| self.color_descriptor(view, slot))
                .unwrap_or(*handle);
        }
        let depth = targets
            .depth
            .as_ref()
            .and_then(|view| self.depth_descriptor(view));
        let depth = depth.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: each descriptor has just been written.
        unsafe {
            self.list()
                .om_set_render_targets(8, colors.as_ptr(), Bool::FALSE, depth)
        };
    }

    #[inline]
    pub(super) fn apply_outputs(&mut self, pipeline: &Properties) -> Result<(), CallError> {
        let size = match self.state.drawable_size {
            Some(size) => size,
            None => *self
                .state
                .drawable_size
                .insert(drawable_size(&self.state.targets, pipeline)?),
        };
        if self.state.targets.take_change().is_some() {
            self.apply_targets();
        }

        let (list, state) = (self.batch.list(), &mut self.state);
        // Vulkan lets a draw write outside a target that is smaller than the others.
        if std::mem::replace(&mut state.scissored_size, size) != size {
            state.scissors.invalidate();
        }
        // SAFETY: each array has as many elements as is said, and each address is in a buffer.
        unsafe {
            if let Some(given) = state.scissors.take_change() {
                let mut rects = [Rect::default(); MAX_VIEWPORTS];
                for (rect, &given) in rects.iter_mut().zip(given) {
                    *rect = clip(given, size);
                }
                list.rs_set_scissor_rects(
                    given.len().max(1).try_into().unwrap_or(0),
                    rects.as_ptr(),
                );
            }
            match state.viewports.take_change().map(Vec::as_slice) {
                Some([]) => list.rs_set_viewports(1, &Viewport::default()),
                Some(given) => {
                    list.rs_set_viewports(given.len().try_into().unwrap_or(0), given.as_ptr())
                }
                None => {}
            }
            if let Some(views) = state.stream_output.take_change() {
                list.so_set_targets(0, 4, views.as_ptr());
            }
            if let Some(factor) = state.blend_factor.take_change() {
                list.om_set_blend_factor(factor.unwrap_or([1.0; 4]).as_ptr());
            }
            if let Some(&reference) = state.stencil_reference.take_change() {
                list.om_set_stencil_ref(reference);
            }
            if let Some(bounds) = state.depth_bounds.take_change() {
                let [min, max] = bounds.unwrap_or([0.0, 1.0]);
                list.om_set_depth_bounds(min, max);
            }
        }
        Ok(())
    }

    fn translate_stream_output(
        &mut self,
        view: StreamOutputBufferView,
    ) -> Result<StreamOutputBufferView, CallError> {
        if view.buffer_location.0 == 0 || view.size_in_bytes == 0 {
            return Ok(StreamOutputBufferView::default());
        }
        let (buffer_location, room) = self.translate(view.buffer_location, 4)?;
        let (buffer_filled_size_location, counter_room) =
            self.translate(view.buffer_filled_size_location, 4)?;
        require(counter_room >= 4, "the stream has a counter")?;
        Ok(StreamOutputBufferView {
            buffer_location,
            size_in_bytes: view.size_in_bytes.min(room),
            buffer_filled_size_location,
        })
    }
}

impl<'a> Play<'a> for list::RSSetViewports<'a> {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let viewports = player.state.viewports.edit();
        viewports.clear();
        viewports.extend(
            self.viewports
                .iter()
                .take(MAX_VIEWPORTS)
                .copied()
                .map(checked),
        );
        Ok(())
    }
}

impl<'a> Play<'a> for list::RSSetScissorRects<'a> {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let scissors = player.state.scissors.edit();
        scissors.clear();
        scissors.extend(self.rects.iter().take(MAX_VIEWPORTS));
        Ok(())
    }
}

/// With no views, the slots are emptied.
impl Play<'_> for list::SOSetTargets {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let slots = player.state.stream_output.len();
        let first = self.start_slot as usize;
        require(
            first + self.num_views as usize <= slots,
            "there are four slots",
        )?;
        for index in 0..self.num_views as usize {
            let view =
                player.translate_stream_output(self.views.get(index).copied().unwrap_or_default());
            player.state.stream_output.edit()[first + index] = view.unwrap_or_default();
            view?;
        }
        Ok(())
    }
}

impl Play<'_> for list::OMSetBlendFactor {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.state.blend_factor.set(self.blend_factor.0);
        Ok(())
    }
}

impl Play<'_> for list::OMSetStencilRef {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.state.stencil_reference.set(self.stencil_ref);
        Ok(())
    }
}

impl Play<'_> for list1::OMSetDepthBounds {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.state.depth_bounds.set(Some([self.min, self.max]));
        Ok(())
    }
}
