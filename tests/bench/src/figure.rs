//! A measurement beside its baseline, and how one is taken on a noisy machine.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// One row's result.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Figure {
    pub(crate) ours: f64,
    pub(crate) baseline: f64,
    pub(crate) ratio: f64,
    pub(crate) unit: String,
    /// The same under other conditions. These have no target.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) also: BTreeMap<String, Figure>,
}

impl Figure {
    pub(crate) fn new(ours: f64, baseline: f64, unit: &str) -> Self {
        Self {
            ours,
            baseline,
            ratio: ours / baseline,
            unit: unit.to_owned(),
            also: BTreeMap::new(),
        }
    }

    /// The medians of rounds that each measure ours and then the baseline, so that both meet the
    /// same noise.
    pub(crate) fn of_rounds(
        rounds: u32,
        unit: &str,
        mut round: impl FnMut() -> Result<[f64; 2]>,
    ) -> Result<Self> {
        let pairs: Vec<_> = (0..rounds).map(|_| round()).collect::<Result<_>>()?;
        Ok(Self::of_pairs(&pairs, 0.5, unit))
    }

    /// A quantile of each side.
    pub(crate) fn of_pairs(pairs: &[[f64; 2]], share: f64, unit: &str) -> Self {
        let [ours, baseline] =
            [0, 1].map(|side| quantile(pairs.iter().map(|pair| pair[side]).collect(), share));
        Self::new(ours, baseline, unit)
    }

    pub(crate) fn and(mut self, name: &str, figure: Self) -> Self {
        self.also.insert(name.to_owned(), figure);
        self
    }
}

#[expect(clippy::cast_possible_truncation, reason = "it is an index")]
pub(crate) fn quantile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() as f64 * share) as usize]
}

pub(crate) fn time(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed())
}

/// The mean of so many runs, in microseconds.
pub(crate) fn microseconds_each(count: u32, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    for _ in 0..count {
        work()?;
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(count))
}
