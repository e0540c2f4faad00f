//! The resolution that the guest is asked for, and the event that tells it of a change.

use despina_wire::gpu::{EVENT_DISPLAY, feature};
use parking_lot::Mutex;

use crate::DisplaySize;
use crate::display_size::Limit;

#[derive(Default)]
pub(crate) struct Monitor(Mutex<State>);

#[derive(Default)]
struct State {
    size: DisplaySize,
    /// A size that the user names shows that the driver can take it.
    limit: Limit,
    has_event: bool,
    edid_follows_size: bool,
    /// What the driver has read since it was last told of a change.
    reported: Option<DisplaySize>,
}

impl Monitor {
    pub(crate) fn size(&self) -> DisplaySize {
        self.0.lock().size
    }

    pub(crate) fn report(&self) -> DisplaySize {
        let state = &mut *self.0.lock();
        *state.reported.insert(state.size)
    }

    /// Windows's drivers never accept the EDID feature, so they get one that never changes.
    pub(crate) fn set_features(&self, features: u64) {
        self.0.lock().edid_follows_size = features & feature::EDID != 0;
    }

    pub(crate) fn size_in_edid(&self) -> DisplaySize {
        let state = self.0.lock();
        if state.edid_follows_size {
            state.size
        } else {
            DisplaySize::default()
        }
    }

    /// Returns whether to interrupt the guest.
    pub(crate) fn resize(&self, size: DisplaySize) -> bool {
        let mut state = self.0.lock();
        state.limit.raise_to(size);
        let size = state.limit.fit(size);
        let is_new = std::mem::replace(&mut state.size, size) != size;
        if is_new && !std::mem::replace(&mut state.has_event, true) {
            state.reported = None;
        }
        is_new
    }

    pub(crate) fn events(&self) -> u32 {
        if self.0.lock().has_event {
            EVENT_DISPLAY
        } else {
            0
        }
    }

    /// Returns whether to interrupt the guest again, as the size changed after it had read it.
    pub(crate) fn clear_events(&self, events: u32) -> bool {
        let state = &mut *self.0.lock();
        if events & EVENT_DISPLAY == 0 || !state.has_event {
            return false;
        }
        state.has_event = state
            .reported
            .take()
            .is_some_and(|reported| reported != state.size);
        state.has_event
    }

    pub(crate) fn reset(&self) {
        let mut state = self.0.lock();
        *state = State {
            size: state.size,
            limit: state.limit,
            ..State::default()
        };
    }
}
