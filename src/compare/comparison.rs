//! The verdict on a model's versions, as views, the API and `driftline compare` give it.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::measures::{DECIDING, MEASURES, largest_difference};
use super::trials::{Trial, Trials};
use crate::time::Moment;

/// The chance of ever naming a winner among equal versions. It is divided over the pairs.
const ALPHA: f64 = 0.05;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// The version that beats every other that it runs beside.
    pub winner: Option<String>,
    /// The figure that decides. There is none without labels.
    pub metric: Option<String>,
    pub summary: String,
    /// The latest first.
    pub pairs: Vec<Pairing>,
}

/// Two versions, over the checks in which both had traffic. Each list of two is in the order of `versions`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pairing {
    pub versions: [String; 2],
    pub from: Moment,
    pub to: Moment,
    /// The end of the predictions whose labels are counted.
    pub labelled_to: Option<Moment>,
    /// Whether one of the two has retired.
    pub over: bool,
    pub checks: u64,
    pub events: [u64; 2],
    /// Of the model's events.
    pub shares: [f64; 2],
    pub figures: Vec<Contrast>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contrast {
    pub metric: String,
    pub values: [f64; 2],
    /// The second less the first.
    pub difference: f64,
    /// Null until there is enough to bound it.
    pub interval: Option<[f64; 2]>,
    /// Set when the interval excludes zero, and the figure has a better direction.
    pub better: Option<String>,
}

impl Comparison {
    /// A version in a sentence.
    pub fn name(version: &str) -> String {
        if version.is_empty() { "no version".to_owned() } else { format!("version {version}") }
    }
}

impl Trial {
    fn pairing(&self, alpha: f64) -> Pairing {
        let contrast = |&(metric, gain): &(&str, Option<f64>)| {
            let difference = self.differences.get(metric)?;
            let (values, most) = (difference.means()?, largest_difference(metric));
            let interval = difference.interval(alpha).map(|ends| ends.map(|end| end.clamp(-most, most)));
            let sure = interval.zip(gain).filter(|&([lower, upper], _)| lower > 0.0 || upper < 0.0);
            let better = sure.map(|([lower, _], gain)| self.versions[usize::from(lower * gain > 0.0)].clone());
            Some(Contrast { metric: metric.to_owned(), values, difference: values[1] - values[0], interval, better })
        };
        Pairing {
            versions: self.versions.clone(),
            from: Moment(self.span.start),
            to: Moment(self.span.end),
            labelled_to: self.labelled_until.map(Moment),
            over: self.is_over,
            checks: self.checks,
            events: self.events,
            shares: self.events.map(|events| events as f64 / self.all_events.max(1) as f64),
            figures: MEASURES.iter().filter_map(contrast).collect(),
        }
    }
}

impl Trials {
    /// `None` unless versions have run side by side.
    pub fn comparison(&self) -> Option<Comparison> {
        let mut pairs: Vec<_> = self.0.iter().map(|trial| trial.pairing(ALPHA / self.0.len() as f64)).collect();
        pairs.sort_by_key(|pair| (pair.over, Reverse(pair.to)));
        let latest = pairs.first()?;
        let is_current = |pair: &&Pairing| !pair.over || (latest.over && pair.to == latest.to);
        let current = || pairs.iter().filter(is_current);
        let mut deciding = MEASURES[..DECIDING].iter().map(|&(metric, _)| metric);
        let metric = deciding.find(|metric| current().any(|pair| pair.figure(metric).is_some()));

        let contenders = || current().flat_map(|pair| &pair.versions);
        let beats = |version: &String, other: &String| {
            let pair = current().find(|pair| pair.versions.contains(version) && pair.versions.contains(other));
            pair.zip(metric).and_then(|(pair, metric)| pair.figure(metric)?.better.as_ref()) == Some(version)
        };
        let winner = contenders().find(|version| contenders().all(|other| other == *version || beats(version, other)));
        let summary = match (winner, metric) {
            (Some(winner), Some(metric)) => format!("{} wins on {metric}", Comparison::name(winner)),
            (_, Some(metric)) if latest.over => format!("no winner on {metric} when they last ran side by side"),
            (_, Some(metric)) => format!("too early to say: no version is clearly the best on {metric}"),
            (_, None) => "too early to say: no labels have been counted yet".to_owned(),
        };
        Some(Comparison { winner: winner.cloned(), metric: metric.map(str::to_owned), summary, pairs })
    }
}

impl Pairing {
    pub fn figure(&self, metric: &str) -> Option<&Contrast> {
        self.figures.iter().find(|figure| figure.metric == metric)
    }
}
