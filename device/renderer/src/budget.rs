//! Limits on how much of something, such as memory or threads, a guest may hold.
//!
//! Whatever takes from a [`Budget`] owns a [`Charge`], and gives its part back by dropping that.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// There is no room for a charge. The text says which limit was met.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Exhausted(pub &'static str);

/// A limit, and how much of it is in use.
pub struct Budget {
    limit: u64,
    used: AtomicU64,
    /// The text of this budget's [`Exhausted`].
    refusal: &'static str,
    /// The budget that this is a share of.
    parent: Option<Arc<Self>>,
}

impl Budget {
    /// Makes a budget that gives `refusal` as the reason when it has no room.
    pub fn new(limit: u64, refusal: &'static str) -> Arc<Self> {
        Self::with_parent(limit, refusal, None)
    }

    /// Makes a budget whose charges also count against this one.
    pub fn share(self: &Arc<Self>, limit: u64, refusal: &'static str) -> Arc<Self> {
        Self::with_parent(limit, refusal, Some(self.clone()))
    }

    fn with_parent(limit: u64, refusal: &'static str, parent: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicU64::new(0),
            refusal,
            parent,
        })
    }

    /// The most that can be in use.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The sum of the charges that exist.
    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }

    /// Takes `amount` from the budget. A refusal takes nothing.
    pub fn charge(self: &Arc<Self>, amount: u64) -> Result<Charge, Exhausted> {
        self.take(amount)?;
        Ok(Charge {
            budget: self.clone(),
            amount,
        })
    }

    fn take(&self, amount: u64) -> Result<(), Exhausted> {
        let add = |used: u64| used.checked_add(amount).filter(|&sum| sum <= self.limit);
        self.used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .map_err(|_| Exhausted(self.refusal))?;

        if let Some(parent) = &self.parent
            && let Err(exhausted) = parent.take(amount)
        {
            self.used.fetch_sub(amount, Ordering::Relaxed);
            return Err(exhausted);
        }
        Ok(())
    }

    fn give_back(&self, amount: u64) {
        self.used.fetch_sub(amount, Ordering::Relaxed);
        if let Some(parent) = &self.parent {
            parent.give_back(amount);
        }
    }
}

/// A part of a budget, which is given back when this is dropped.
#[must_use]
pub struct Charge {
    budget: Arc<Budget>,
    amount: u64,
}

impl Charge {
    /// How much of the budget this holds.
    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// Divides the charge between two owners.
    pub fn split_in_half(mut self) -> [Self; 2] {
        let half = Self {
            budget: self.budget.clone(),
            amount: self.amount / 2,
        };
        self.amount -= half.amount;
        [half, self]
    }

    /// Merges the charge into `sum`, which must be of the same budget.
    pub fn add_to(mut self, sum: &mut Option<Self>) {
        match sum {
            Some(sum) => sum.amount += mem::take(&mut self.amount),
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
        let whole = Budget::new(100, "the whole is used");
        let first = whole.share(75, "the share is used");
        let second = whole.share(75, "the share is used");
        assert!(first.charge(76).is_err());
        assert!(first.charge(u64::MAX).is_err());

        let [kept, returned] = first.charge(75).unwrap().split_in_half();
        assert!(second.charge(26).is_err());

        drop(returned);
        let mut sum = None;
        second.charge(60).unwrap().add_to(&mut sum);
        second.charge(3).unwrap().add_to(&mut sum);
        assert!(second.charge(1).is_err());

        drop(kept);
        drop(sum);
        assert!(first.charge(75).is_ok());
        assert!(second.charge(75).is_ok());
    }
}
