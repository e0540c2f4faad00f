//! How long to wait before the next child is started.

use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(100);
/// A guest's new contexts wait for the next child, and its driver gives up after some seconds.
const MAX_DELAY: Duration = Duration::from_millis(3200);
/// Nothing waits for a child that is not expected to start.
const MAX_DELAY_AFTER_FAILED_START: Duration = Duration::from_secs(60);

/// Counts the children in a row that have been of no use.
#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
    last_start_failed: bool,
}

impl Backoff {
    pub(super) fn note_end(&mut self, was_of_use: bool) {
        self.last_start_failed = false;
        self.failures = if was_of_use {
            0
        } else {
            self.failures.saturating_add(1)
        };
    }

    pub(super) fn note_failed_start(&mut self) {
        self.note_end(false);
        self.last_start_failed = true;
    }

    pub(super) fn delay(&self) -> Duration {
        let Some(doublings) = self.failures.checked_sub(2) else {
            return Duration::ZERO;
        };
        let limit = if self.last_start_failed {
            MAX_DELAY_AFTER_FAILED_START
        } else {
            MAX_DELAY
        };
        let factor = 2_u32.saturating_pow(doublings);
        FIRST_DELAY.saturating_mul(factor).min(limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn useless_children_come_ever_more_slowly_and_a_useful_one_ends_that() {
        let mut backoff = Backoff::default();
        let delays = [(); 9].map(|()| {
            backoff.note_end(false);
            backoff.delay().as_millis()
        });
        assert_eq!(delays, [0, 100, 200, 400, 800, 1600, 3200, 3200, 3200]);

        for _ in 0..100 {
            backoff.note_failed_start();
        }
        assert_eq!(backoff.delay(), MAX_DELAY_AFTER_FAILED_START);
        backoff.note_end(true);
        assert_eq!(backoff.delay(), Duration::ZERO);
    }
}
