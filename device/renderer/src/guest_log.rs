//! Logging for whatever a guest can trigger at will.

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
            Some(dropped) => {
                $crate::guest_log::log::warn!("{} ({dropped} like this were not shown)", format_args!($($message)*))
            }
            None => {}
        }
    }};
}

/// The start of the current period, and how many messages have come in it.
#[derive(Default)]
pub struct RateLimit(Mutex<Option<(Instant, u64)>>);

impl RateLimit {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// If a message may be logged now, returns how many were dropped since the last one that was.
    pub fn admit(&self, now: Instant) -> Option<u64> {
        let mut period = self.0.lock();
        if let Some((_, count)) = period
            .as_mut()
            .filter(|(start, _)| now.duration_since(*start) < PERIOD)
        {
            *count += 1;
            return (*count <= MESSAGES_PER_PERIOD).then_some(0);
        }
        Some(
            period
                .replace((now, 1))
                .map_or(0, |(_, count)| count.saturating_sub(MESSAGES_PER_PERIOD)),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_and_counted() {
        let (limit, start) = (RateLimit::new(), Instant::now());
        assert_eq!((0..25).filter_map(|_| limit.admit(start)).count(), 10);
        assert_eq!(limit.admit(start + PERIOD), Some(15));
        assert_eq!(limit.admit(start + PERIOD), Some(0));
    }
}
