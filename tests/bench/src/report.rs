//! The results, as a table or as JSON.

use std::env;
use std::io::{self, Write};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::figure::Figure;

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// The baseline is ours with a tenth of the load.
    Flat,
    /// The figure is only reported.
    None,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Outcome {
    Measured(Figure),
    Skipped { skipped: String },
    Failed { error: String },
}

pub(crate) type Report = Vec<(&'static str, Target, Outcome)>;

pub(crate) fn has_failed(report: &Report) -> bool {
    report.iter().any(|(.., outcome)| match outcome {
        Outcome::Measured(_) => false,
        Outcome::Skipped { .. } => env::var_os("CI").is_some(),
        Outcome::Failed { .. } => true,
    })
}

pub(crate) fn parse(json: &[u8]) -> serde_json::Result<Vec<(String, Outcome)>> {
    let rows: Map<String, Value> = serde_json::from_slice(json)?;
    rows.into_iter()
        .map(|(name, row)| Ok((name, serde_json::from_value(row)?)))
        .collect()
}

pub(crate) fn print(report: &Report, as_json: bool) -> Result<()> {
    let mut out = io::stdout().lock();
    if as_json {
        let mut rows = Map::new();
        for (name, _, outcome) in report {
            rows.insert((*name).to_owned(), serde_json::to_value(outcome)?);
        }
        writeln!(out, "{:#}", Value::Object(rows))?;
        return Ok(());
    }

    writeln!(
        out,
        "{:<16}{:>10}{:>10}  {:<14}{:>8}  target",
        "name", "ours", "baseline", "unit", "ratio"
    )?;
    for (name, target, outcome) in report {
        match outcome {
            Outcome::Measured(figure) => {
                writeln!(
                    out,
                    "{}  {}",
                    columns(name, figure),
                    verdict(*target, figure.ratio)
                )?;
                for (name, figure) in &figure.also {
                    writeln!(out, "{}", columns(&format!("  {name}"), figure))?;
                }
            }
            Outcome::Skipped { skipped } => writeln!(out, "{name:<16}SKIPPED: {skipped}")?,
            Outcome::Failed { error } => writeln!(out, "{name:<16}FAILED: {error}")?,
        }
    }
    Ok(())
}

fn columns(name: &str, figure: &Figure) -> String {
    let [ours, baseline, ratio] = [figure.ours, figure.baseline, figure.ratio].map(|number| {
        let decimals = [100.0, 10.0, 1.0, 0.1]
            .iter()
            .filter(|&&limit| number < limit)
            .count();
        format!("{number:.decimals$}")
    });
    format!(
        "{name:<16}{ours:>10}{baseline:>10}  {:<14}{ratio:>8}",
        figure.unit
    )
}

fn verdict(target: Target, ratio: f64) -> String {
    let (text, is_met) = match target {
        Target::AtLeast(limit) => (format!("at least {limit}"), ratio >= limit),
        Target::AtMost(limit) => (format!("at most {limit}"), ratio <= limit),
        Target::None => ("none".to_owned(), true),
        Target::Flat => ("about 1".to_owned(), true),
    };
    if is_met {
        text
    } else {
        format!("{text}: missed")
    }
}
