//! Resource barriers.

use despina_ring::CallError;
use despina_wire::neptune::c;
use despina_wire::neptune::d3d12::{BarrierDetails, D3d12ResourceBarrier, ResourceStates};

use super::batch::Player;

/// The first half of a split barrier. The second does all of the work.
const BEGIN_ONLY: u32 = 1;

/// The states in which a resource is written. Each excludes all others.
const WRITE_STATES: [ResourceStates; 6] = [
    ResourceStates::RENDER_TARGET,
    ResourceStates::UNORDERED_ACCESS,
    ResourceStates::DEPTH_WRITE,
    ResourceStates::STREAM_OUT,
    ResourceStates::COPY_DEST,
    ResourceStates::RESOLVE_DEST,
];

/// The states after `RESOLVE_SOURCE` are for features that are not reported.
const KNOWN_STATES: u32 = 0x3fff;

fn is_valid_state(state: ResourceStates) -> bool {
    WRITE_STATES
        .iter()
        .all(|&written| state == written || !state.contains(written))
}

/// If not, its list fails to close.
pub(crate) fn is_valid_barrier(barrier: &D3d12ResourceBarrier) -> bool {
    match barrier.details {
        BarrierDetails::Transition(transition) => {
            !transition.resource.is_null()
                && is_valid_state(transition.state_before)
                && is_valid_state(transition.state_after)
        }
        _ => true,
    }
}

impl Player<'_> {
    pub(super) fn play_barriers(&self, barriers: &[D3d12ResourceBarrier]) -> Result<(), CallError> {
        let mut outcome = Ok(());
        for barrier in barriers
            .iter()
            .filter(|barrier| barrier.flags & BEGIN_ONLY == 0)
        {
            outcome = outcome.and(self.play_barrier(barrier));
        }
        outcome
    }

    fn play_barrier(&self, barrier: &D3d12ResourceBarrier) -> Result<(), CallError> {
        match barrier.details {
            BarrierDetails::Transition(transition)
                if is_valid_barrier(barrier)
                    && (transition.state_before | transition.state_after).0 <= KNOWN_STATES =>
            {
                let resource = self.resource(transition.resource)?.as_raw();
                self.barrier(&c::D3d12ResourceBarrier::transition(
                    resource,
                    transition.subresource,
                    transition.state_before,
                    transition.state_after,
                ));
            }
            // One for every resource does for any, and needs no look-up.
            BarrierDetails::Uav(_) => self.barrier(&c::D3d12ResourceBarrier::unordered_access(
                std::ptr::null_mut(),
            )),
            // The library leaves out aliasing barriers, and would fail the whole list for a state that it
            // does not know.
            _ => self.full_barrier(),
        }
        Ok(())
    }
}
