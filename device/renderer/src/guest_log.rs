//! Rate-limited logging, so that a guest cannot flood the log with what it can trigger at will.

use std::time::{Duration, Instant};

pub use log;
use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_secs(10);
const MESSAGES_PER_PERIOD: u64 = 10;

/// Logs a warning, unless this line of code has done so too often of late. Escape guest text before
/// passing it.
#[macro_export]
macro_rules! guest_warn {
    ($($message:tt)*) => {{
        static LIMIT: $crate::guest_log::RateLimit = $crate::guest_log::RateLimit::new();
        match LIMIT.admit(std::time::Instant::now()) {
            Some(0) => $crate::guest_log::log::warn!($($message)*),
            Some(dropped) => $crate::guest_log::log::warn!(
                "{} ({dropped} like this were not shown)",
                format_args!($($message)*)
            ),
            None => {}
        }
    }};
}

/// Counts the messages of one call site.
#[derive(Default)]
pub struct RateLimit(Mutex<Option<Period>>);

struct Period {
    start: Instant,
    /// How many messages have come since the start, shown or not.
    messages: u64,
}

impl RateLimit {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// If a message may be logged now, returns how many were dropped since the last one that was.
    pub fn admit(&self, now: Instant) -> Option<u64> {
        let mut current = self.0.lock();
        let dropped = match &mut *current {
            Some(period) if now.duration_since(period.start) < PERIOD => {
                period.messages += 1;
                return (period.messages <= MESSAGES_PER_PERIOD).then_some(0);
            }
            Some(ended) => ended.messages.saturating_sub(MESSAGES_PER_PERIOD),
            None => 0,
        };

        *current = Some(Period {
            start: now,
            messages: 1,
        });
        Some(dropped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_and_counted() {
        let limit = RateLimit::new();
        let start = Instant::now();
        assert_eq!((0..25).filter_map(|_| limit.admit(start)).count(), 10);
        assert_eq!(limit.admit(start + PERIOD), Some(15));
        assert_eq!(limit.admit(start + PERIOD), Some(0));
    }
}
