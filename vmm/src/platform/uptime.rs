//! How long a boot has run, without its pauses.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// Its clones agree, and reading it takes no lock.
#[derive(Clone)]
pub(crate) struct Uptime {
    start: Instant,
    paused_nanoseconds: Arc<AtomicU64>,
}

impl Default for Uptime {
    fn default() -> Self {
        Self {
            start: Instant::now(),
            paused_nanoseconds: Arc::default(),
        }
    }
}

impl Uptime {
    pub(crate) fn now(&self) -> Duration {
        self.start.elapsed().saturating_sub(Duration::from_nanos(
            self.paused_nanoseconds.load(Ordering::Relaxed),
        ))
    }

    /// This comes before the CPUs' threads start again, so they see it.
    pub(crate) fn leave_out(&self, pause: Duration) {
        self.paused_nanoseconds
            .fetch_add(pause.as_nanos().try_into().unwrap_or(0), Ordering::Relaxed);
    }
}
