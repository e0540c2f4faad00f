//! Draws and dispatches.

use despina_ring::{CallError, require};
use despina_wire::neptune::calls::d3d12_graphics_command_list as list;

use super::batch::{Play, Player};
use super::state::BindPoint;

const MAX_THREAD_GROUPS: u32 = 65535;

impl Player<'_> {
    /// Checks that the state makes a draw, and gives the library what it lacks of that.
    #[inline]
    pub(super) fn prepare_to_draw(&mut self) -> Result<(), CallError> {
        let pipeline = self
            .state
            .pipeline
            .as_ref()
            .ok_or(CallError::Unmet("a pipeline is set"))?
            .properties;
        self.apply_pipeline_and_root(BindPoint::Graphics)?;
        self.apply_inputs(pipeline.takes_patches)?;
        self.apply_outputs(&pipeline)
    }
}

impl Play<'_> for list::DrawInstanced {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.prepare_to_draw()?;
        // SAFETY: the state has been checked, and the GPU bounds what it reads of vertex buffers.
        unsafe {
            player.list().draw_instanced(
                self.vertex_count_per_instance,
                self.instance_count,
                self.start_vertex_location,
                self.start_instance_location,
            );
        }
        Ok(())
    }
}

impl Play<'_> for list::DrawIndexedInstanced {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        // Direct3D reads zeros past the end of the view, which make primitives with no area.
        let available = player
            .index_count()
            .saturating_sub(self.start_index_location);
        let count = self.index_count_per_instance.min(available);
        if count == 0 {
            return Ok(());
        }
        player.prepare_to_draw()?;
        // SAFETY: as above, and the indices are within their buffer.
        unsafe {
            player.list().draw_indexed_instanced(
                count,
                self.instance_count,
                self.start_index_location,
                self.base_vertex_location,
                self.start_instance_location,
            );
        }
        Ok(())
    }
}

impl Play<'_> for list::Dispatch {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        require(
            self.x.max(self.y).max(self.z) <= MAX_THREAD_GROUPS,
            "there are at most 65,535 groups each way",
        )?;
        player.apply_pipeline_and_root(BindPoint::Compute)?;
        // SAFETY: the state has been checked.
        unsafe { player.list().dispatch(self.x, self.y, self.z) };
        Ok(())
    }
}
