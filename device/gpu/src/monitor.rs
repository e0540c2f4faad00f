//! The resolution that the guest is asked for, and the event that tells it of a change.

use despina_wire::gpu::{EVENT_DISPLAY, feature};
use parking_lot::Mutex;

/// A resolution that guests can be asked for. The default is 1920x1080.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DisplaySize {
    width: u32,
    height: u32,
}

impl DisplaySize {
    /// Windows's drivers set aside 16 MiB for a frame, and older ones crash in a loop on a mode that needs more.
    const MAX_PIXELS: u32 = 4 << 20;
    const MAX_SIDE: u32 = 4096;
    const MIN: Self = Self { width: 640, height: 480 };

    /// The nearest size that guests can take. One that is too large keeps its proportions.
    pub fn nearest(width: u32, height: u32) -> Self {
        let (wanted_width, wanted_height) = (u64::from(width.max(1)), u64::from(height.max(1)));
        let with_width = |width: u32| Self {
            width: width.max(Self::MIN.width),
            height: u32::try_from(u64::from(width) * wanted_height / wanted_width)
                .unwrap_or(u32::MAX)
                .max(Self::MIN.height),
        };
        let fits = |size: &Self| size.height <= Self::MAX_SIDE && size.width * size.height <= Self::MAX_PIXELS;
        (1..=width.min(Self::MAX_SIDE)).rev().map(with_width).find(fits).unwrap_or(Self::MIN)
    }

    /// In pixels.
    pub fn width(self) -> u32 {
        self.width
    }

    /// In pixels.
    pub fn height(self) -> u32 {
        self.height
    }
}

impl Default for DisplaySize {
    fn default() -> Self {
        Self { width: 1920, height: 1080 }
    }
}

#[derive(Default)]
pub(crate) struct Monitor(Mutex<State>);

#[derive(Default)]
struct State {
    size: DisplaySize,
    has_event: bool,
    edid_follows_size: bool,
    /// What the driver has read since it was last told of a change.
    reported: Option<DisplaySize>,
}

impl Monitor {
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
        if state.edid_follows_size { state.size } else { DisplaySize::default() }
    }

    /// Returns whether to interrupt the guest.
    pub(crate) fn resize(&self, size: DisplaySize) -> bool {
        let mut state = self.0.lock();
        let is_new = std::mem::replace(&mut state.size, size) != size;
        if is_new && !std::mem::replace(&mut state.has_event, true) {
            state.reported = None;
        }
        is_new
    }

    pub(crate) fn events(&self) -> u32 {
        if self.0.lock().has_event { EVENT_DISPLAY } else { 0 }
    }

    /// Returns whether to interrupt the guest again, as the size changed after it had read it.
    pub(crate) fn clear_events(&self, events: u32) -> bool {
        let state = &mut *self.0.lock();
        if events & EVENT_DISPLAY == 0 || !state.has_event {
            return false;
        }
        state.has_event = state.reported.take().is_some_and(|reported| reported != state.size);
        state.has_event
    }

    pub(crate) fn reset(&self) {
        let mut state = self.0.lock();
        *state = State { size: state.size, ..State::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_stay_within_what_windows_drivers_survive() {
        let nearest = |width, height| {
            let size = DisplaySize::nearest(width, height);
            (size.width, size.height)
        };
        assert_eq!(nearest(2560, 1600), (2560, 1600));
        assert_eq!(nearest(1001, 777), (1001, 777));
        assert_eq!(nearest(3840, 2160), (2730, 1535));
        assert_eq!(nearest(0, 0), (640, 480));
        assert_eq!(nearest(100, 2000), (640, 2000));
        assert_eq!(nearest(u32::MAX, u32::MAX), (2048, 2048));
    }
}
