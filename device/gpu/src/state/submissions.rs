//! Limits on the submissions that renderers have yet to answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::RequestError;

/// Each pending fence holds two of the control queue's entries, and a driver with none left can
/// send nothing for any context.
const MAX_FENCES: usize = 416;
/// A context may have this many fences even past that limit, so that a context which hoards fences
/// only harms itself.
const GUARANTEED_FENCES: usize = 16;
const MAX_COMMAND_BYTES: usize = 512 << 20;
/// For the same reason, a submission up to this size is always taken.
const GUARANTEED_BYTES: usize = 4096;

/// A sum that the control thread adds to, and that any thread may subtract from.
#[derive(Default)]
pub(super) struct Counter(Arc<AtomicUsize>);

/// An amount that is subtracted from its counter again when this is dropped.
struct Counted {
    counter: Arc<AtomicUsize>,
    amount: usize,
}

impl Counter {
    fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    fn add(&self, amount: usize) -> Counted {
        self.0.fetch_add(amount, Ordering::Relaxed);
        Counted {
            counter: self.0.clone(),
            amount,
        }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.counter.fetch_sub(self.amount, Ordering::Relaxed);
    }
}

/// What is pending, over all contexts.
#[derive(Default)]
pub(super) struct SubmissionLimits {
    fences: Counter,
    command_bytes: Counter,
}

/// A submission counts against the limits until this is dropped.
pub(crate) struct PendingSubmission {
    _all_fences: Counted,
    _own_fences: Counted,
    _command_bytes: Counted,
}

impl SubmissionLimits {
    /// Counts a submission from the context whose pending fences `own_fences` counts.
    pub(super) fn admit(
        &self,
        own_fences: &Counter,
        is_fence: bool,
        bytes: usize,
    ) -> Result<PendingSubmission, RequestError> {
        if is_fence && self.fences.get() >= MAX_FENCES && own_fences.get() >= GUARANTEED_FENCES {
            return Err(RequestError::Limit("many fences pending"));
        }
        if bytes > GUARANTEED_BYTES && self.command_bytes.get() + bytes > MAX_COMMAND_BYTES {
            return Err(RequestError::Limit("many bytes of commands pending"));
        }

        let fences = usize::from(is_fence);
        Ok(PendingSubmission {
            _all_fences: self.fences.add(fences),
            _own_fences: own_fences.add(fences),
            _command_bytes: self.command_bytes.add(bytes),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_count_until_they_are_answered_and_small_ones_always_pass() {
        let limits = SubmissionLimits::default();
        let own_fences = Counter::default();
        let admit = |bytes| limits.admit(&own_fences, false, bytes).ok();

        let mut admitted: Vec<_> = (0..200).map_while(|_| admit(4 << 20)).collect();
        assert_eq!(admitted.len(), 128);
        assert!(admit(4097).is_none());
        assert!(admit(4096).is_some());

        admitted.pop();
        assert!(admit(4 << 20).is_some());
    }
}
