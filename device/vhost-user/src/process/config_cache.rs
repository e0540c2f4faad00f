//! The parent's copy of the child's configuration space.
//!
//! Only `events_read` ever changes, and only at the parent's own requests: a resize sets the
//! display event, and a write to `events_clear` or a reset clears it. So the copy stays right if it
//! follows the replies to those requests.
//!
//! The driver must see its own write at once, so a clear takes effect here before the child hears
//! of it. The child may then find that the size has changed again since the driver read it. In that
//! case the event comes back with an interrupt, as if the change had come just after the write.

use despina_wire::gpu::Config;

/// The configuration space as the driver sees it.
pub(super) struct ConfigCache {
    config: Config,
    /// The driver has cleared the event, and the child has yet to be told.
    is_clear_pending: bool,
}

impl ConfigCache {
    pub(super) fn new(config: Config) -> Self {
        Self {
            config,
            is_clear_pending: false,
        }
    }

    pub(super) fn read(&self, offset: usize, data: &mut [u8]) {
        self.config.read(offset, data);
    }

    /// Clears events for the driver, and returns whether the child must be told.
    ///
    /// No event is set again before the child has replied, so a driver can queue only one such
    /// request at a time.
    pub(super) fn start_clear(&mut self, events: u32) -> bool {
        if self.config.events_read & events == 0 {
            return false;
        }
        self.config.events_read &= !events;
        self.is_clear_pending = true;
        true
    }

    /// Takes the child's `events_read` after it has been told of a clear or a reset.
    pub(super) fn finish_clear(&mut self, events_read: u32) {
        self.is_clear_pending = false;
        self.config.events_read = events_read;
    }

    /// Takes the child's `events_read` after a resize, and returns whether the driver sees it.
    ///
    /// While a clear is pending the driver does not. The reply to that clear will say whether the
    /// driver has missed the resize.
    pub(super) fn finish_resize(&mut self, events_read: u32) -> bool {
        if self.is_clear_pending {
            return false;
        }
        self.config.events_read = events_read;
        true
    }
}

#[cfg(test)]
mod tests {
    use despina_wire::gpu::EVENT_DISPLAY;

    use super::*;

    #[test]
    fn a_resize_that_overtakes_a_clear_shows_when_the_clear_is_answered() {
        let mut cache = ConfigCache::new(Config::default());
        assert!(!cache.start_clear(EVENT_DISPLAY));
        assert!(cache.finish_resize(EVENT_DISPLAY));

        assert!(cache.start_clear(EVENT_DISPLAY));
        assert!(!cache.finish_resize(EVENT_DISPLAY));
        assert_eq!(cache.config.events_read, 0);
        assert!(!cache.start_clear(EVENT_DISPLAY));

        cache.finish_clear(EVENT_DISPLAY);
        assert_eq!(cache.config.events_read, EVENT_DISPLAY);
    }
}
