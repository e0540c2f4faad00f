//! The input assembler's state.

use despina_ring::{CallError, require};
use despina_wire::neptune::calls::d3d12_graphics_command_list as list;
use despina_wire::neptune::d3d12::{IndexBufferView, VertexBufferView};
use despina_wire::neptune::types::{Format, PrimitiveTopology};

use super::batch::{Play, Player};
use super::state::VERTEX_BUFFER_SLOTS;

const MAX_VERTEX_STRIDE: u32 = 2048;

fn index_size(format: Format) -> Option<u32> {
    match format {
        Format::R16_UINT => Some(2),
        Format::R32_UINT => Some(4),
        _ => None,
    }
}

/// Whether a pipeline, with or without tessellation, can draw this topology.
fn suits(PrimitiveTopology(topology): PrimitiveTopology, takes_patches: bool) -> bool {
    match topology {
        // Points, lines and triangles, without adjacency and with it.
        1..=5 | 10..=13 => !takes_patches,
        // Patches of 1 to 32 control points.
        33..=64 => takes_patches,
        _ => false,
    }
}

impl Player<'_> {
    #[inline]
    pub(super) fn set_index_buffer(&mut self, view: IndexBufferView) -> Result<(), CallError> {
        self.state.index_buffer.set(IndexBufferView::default());
        if view.buffer_location.0 == 0 {
            return Ok(());
        }
        let size = index_size(view.format).ok_or(CallError::Unmet("indices have 16 or 32 bits"))?;
        let (buffer_location, room) = self.translate(view.buffer_location, size.into())?;
        let size_in_bytes = view.size_in_bytes.min(room.try_into().unwrap_or(u32::MAX));
        self.state.index_buffer.set(IndexBufferView {
            buffer_location,
            size_in_bytes,
            ..view
        });
        Ok(())
    }

    /// How many indices the index buffer has.
    #[inline]
    pub(super) fn index_count(&self) -> u32 {
        let view = &self.state.index_buffer;
        index_size(view.format).map_or(0, |size| view.size_in_bytes / size)
    }

    #[inline]
    pub(super) fn set_vertex_buffer(
        &mut self,
        slot: usize,
        view: VertexBufferView,
    ) -> Result<(), CallError> {
        require(
            slot < VERTEX_BUFFER_SLOTS && view.stride_in_bytes <= MAX_VERTEX_STRIDE,
            "the slot and the stride are within Direct3D's limits",
        )?;
        let translated = self.translate(view.buffer_location, 1);
        let (buffer_location, room) = translated.unwrap_or_default();
        let size_in_bytes = view.size_in_bytes.min(room.try_into().unwrap_or(u32::MAX));

        let buffers = &mut self.state.vertex_buffers;
        buffers.views[slot] = VertexBufferView {
            buffer_location,
            size_in_bytes,
            ..view
        };
        buffers.changed = if buffers.changed.is_empty() {
            slot..slot + 1
        } else {
            buffers.changed.start.min(slot)..buffers.changed.end.max(slot + 1)
        };
        translated.map(drop)
    }

    #[inline]
    pub(super) fn apply_inputs(&mut self, takes_patches: bool) -> Result<(), CallError> {
        let (list, state) = (self.batch.list(), &mut self.state);
        require(
            suits(*state.topology, takes_patches),
            "the topology suits the pipeline",
        )?;

        let slots = std::mem::take(&mut state.vertex_buffers.changed);
        // SAFETY: the topology is a real one, and each address is zero or in a buffer.
        unsafe {
            if let Some(&topology) = state.topology.take_change() {
                list.ia_set_primitive_topology(topology);
            }
            if let Some(view) = state.index_buffer.take_change()
                && view.buffer_location.0 != 0
            {
                list.ia_set_index_buffer(view);
            }
            if !slots.is_empty() {
                let [first, count] =
                    [slots.start, slots.len()].map(|it| it.try_into().unwrap_or(0));
                list.ia_set_vertex_buffers(
                    first,
                    count,
                    state.vertex_buffers.views[slots].as_ptr(),
                );
            }
        }
        Ok(())
    }
}

impl Play<'_> for list::IASetPrimitiveTopology {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.state.topology.set(self.topology);
        Ok(())
    }
}

impl Play<'_> for list::IASetIndexBuffer {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_index_buffer(self.view.unwrap_or_default())
    }
}

/// With no views, the slots are emptied.
impl Play<'_> for list::IASetVertexBuffers {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        for index in 0..self.num_views as usize {
            let view = self.views.get(index).copied().unwrap_or_default();
            player.set_vertex_buffer(self.start_slot as usize + index, view)?;
        }
        Ok(())
    }
}
