//! Limits on the submissions that renderers have yet to answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Error;

/// Each holds two of the control queue's entries, and a driver with none left can send nothing for
/// any context.
const MAX_FENCES: usize = 416;
/// A context may have so many even then, so that one that hoards them only harms itself.
const ASSURED_FENCES: usize = 16;
const MAX_COMMAND_BYTES: usize = 512 << 20;
/// Likewise, a submission up to this size is always taken.
const ASSURED_BYTES: usize = 4096;

/// A sum of shares, which any thread may give back.
#[derive(Default)]
pub(super) struct Tally(Arc<AtomicUsize>);

struct Share(Arc<AtomicUsize>, usize);

impl Tally {
    fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    fn add(&self, amount: usize) -> Share {
        self.0.fetch_add(amount, Ordering::Relaxed);
        Share(self.0.clone(), amount)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

/// Over all contexts.
#[derive(Default)]
pub(super) struct Pending {
    fences: Tally,
    command_bytes: Tally,
}

/// A submission counts until this is dropped.
pub(super) struct Admission {
    _shares: [Share; 3],
}

impl Pending {
    pub(super) fn admit(
        &self,
        own_fences: &Tally,
        is_fence: bool,
        bytes: usize,
    ) -> Result<Admission, Error> {
        if is_fence && self.fences.get() >= MAX_FENCES && own_fences.get() >= ASSURED_FENCES {
            return Err(Error::Limit("many fences pending"));
        } else if bytes > ASSURED_BYTES && self.command_bytes.get() + bytes > MAX_COMMAND_BYTES {
            return Err(Error::Limit("many bytes of commands pending"));
        }
        let fences = is_fence.into();
        Ok(Admission {
            _shares: [
                self.fences.add(fences),
                own_fences.add(fences),
                self.command_bytes.add(bytes),
            ],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_count_until_they_are_answered_and_small_ones_always_pass() {
        let (pending, own) = Default::default();
        let admit = |bytes| Pending::admit(&pending, &own, false, bytes).ok();
        let mut admitted: Vec<_> = (0..200).map_while(|_| admit(4 << 20)).collect();
        assert_eq!(
            (admitted.len(), admit(4097).is_some(), admit(4096).is_some()),
            (128, false, true)
        );
        admitted.pop();
        assert!(admit(4 << 20).is_some());
    }
}
