//! Limits on what a guest's contexts hold, each by itself and all together.

mod detached;
mod headroom;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use self::detached::DetachedBlobs;
use self::headroom::Headroom;
pub(crate) use self::headroom::Pool;
use crate::fault::Fault;

/// DXVK starts up to nine threads for each.
const MAX_DEVICES: u64 = 512;
/// Each has a thread.
const MAX_RINGS: u64 = 2048;

/// What all of a renderer's contexts draw on.
pub(crate) struct Budgets {
    memory: Arc<Budget>,
    pub(crate) devices: Arc<Budget>,
    pub(crate) rings: Arc<Budget>,
    pub(crate) headroom: Headroom,
    pub(crate) detached_blobs: DetachedBlobs,
}

impl Budgets {
    pub(crate) fn new(bytes: u64) -> Self {
        let memory = Budget::new(
            bytes,
            "the guest has all the graphics memory that it may",
            None,
        );
        Self {
            headroom: Headroom::new(memory.clone()),
            memory,
            devices: Budget::new(MAX_DEVICES, "the guest has too many devices", None),
            rings: Budget::new(MAX_RINGS, "the guest has too many rings", None),
            detached_blobs: DetachedBlobs::new(bytes),
        }
    }

    /// No context may take all, so that the desktop outlives a greedy application.
    pub(crate) fn memory_for_a_context(&self) -> Arc<Budget> {
        let refusal = "the context has all the graphics memory that it may";
        Budget::new(
            self.memory.limit / 4 * 3,
            refusal,
            Some(self.memory.clone()),
        )
    }
}

pub(crate) struct Budget {
    limit: u64,
    used: AtomicU64,
    refusal: &'static str,
    /// The budget that this is a share of.
    whole: Option<Arc<Self>>,
}

impl Budget {
    fn new(limit: u64, refusal: &'static str, whole: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicU64::new(0),
            refusal,
            whole,
        })
    }

    pub(crate) fn charge(self: &Arc<Self>, amount: u64) -> Result<Charge, Fault> {
        self.take(amount).map(|()| Charge {
            budget: self.clone(),
            amount,
        })
    }

    fn take(&self, amount: u64) -> Result<(), Fault> {
        let add = |used: u64| used.checked_add(amount).filter(|&sum| sum <= self.limit);
        self.used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .map_err(|_| Fault::Exhausted(self.refusal))?;
        self.whole
            .as_ref()
            .map_or(Ok(()), |whole| whole.take(amount))
            .inspect_err(|_| {
                self.used.fetch_sub(amount, Ordering::Relaxed);
            })
    }

    fn give_back(&self, amount: u64) {
        self.used.fetch_sub(amount, Ordering::Relaxed);
        self.whole.iter().for_each(|whole| whole.give_back(amount));
    }
}

/// A part of a budget, which is given back when this is dropped.
#[must_use]
pub(crate) struct Charge {
    budget: Arc<Budget>,
    amount: u64,
}

impl Charge {
    pub(crate) fn amount(&self) -> u64 {
        self.amount
    }

    pub(crate) fn split_in_half(mut self) -> [Self; 2] {
        let half = Self {
            budget: self.budget.clone(),
            amount: self.amount / 2,
        };
        self.amount -= half.amount;
        [half, self]
    }

    /// The sum must be of the same budget.
    pub(crate) fn add_to(mut self, sum: &mut Option<Self>) {
        match sum {
            Some(sum) => sum.amount += std::mem::take(&mut self.amount),
            None => *sum = Some(self),
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.give_back(self.amount);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_bounded_by_itself_and_by_the_whole_and_a_refusal_takes_nothing() {
        let budgets = Budgets::new(100);
        let [first, second] = [(); 2].map(|()| budgets.memory_for_a_context());
        assert!(first.charge(76).is_err() && first.charge(u64::MAX).is_err());
        let [kept, returned] = first.charge(75).unwrap().split_in_half();
        assert!(second.charge(26).is_err());
        drop(returned);
        let mut sum = None;
        [60, 3]
            .into_iter()
            .for_each(|amount| second.charge(amount).unwrap().add_to(&mut sum));
        assert!(second.charge(1).is_err());
        drop((kept, sum));
        assert!(first.charge(75).is_ok() && second.charge(75).is_ok());
    }
}
