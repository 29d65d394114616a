//! What is known of each pair of versions, from the panes in which both had traffic.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Readings;
use crate::stats::sequence::{Difference, FEWEST_STRATA};
use crate::time::Millis;

/// Every pair of eight versions.
const MOST_PAIRS: usize = 28;
/// A trial that is over is shown for this many checks, which is a week at the default.
const KEPT_CHECKS: i64 = 2016;

/// One version in one pane. The empty name is that of events without a version.
pub struct Arm<'a> {
    pub version: &'a str,
    pub events: u64,
    pub readings: Readings,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Trials(pub(super) Vec<Trial>);

#[derive(Serialize, Deserialize)]
pub(super) struct Trial {
    /// The first had more events when they met.
    pub versions: [String; 2],
    pub span: Range<Millis>,
    /// The end of the last pane whose labels are counted.
    pub labelled_until: Option<Millis>,
    pub checks: u64,
    pub events: [u64; 2],
    /// Of all versions, in the same panes.
    pub all_events: u64,
    /// Whether one of the two has retired.
    pub is_over: bool,
    pub differences: BTreeMap<String, Difference>,
}

impl Trial {
    fn arms<'a>(&self, arms: &'a [Arm]) -> Option<[&'a Arm<'a>; 2]> {
        let [first, second] = self.versions.each_ref().map(|name| arms.iter().find(|arm| arm.version == name));
        Some([first?, second?])
    }

    fn add(&mut self, [first, second]: [&Arm; 2]) {
        for &(name, sample) in &first.readings {
            if let Some(&(_, other)) = second.readings.iter().find(|(known, _)| *known == name) {
                self.differences.entry(name.to_owned()).or_default().add(sample, other);
            }
        }
    }
}

impl Trials {
    /// Takes a pane's events. Versions that meet for the first time begin a trial, the busiest first.
    pub fn add_events(&mut self, pane: Range<Millis>, arms: &mut [Arm]) {
        arms.sort_by_key(|arm| std::cmp::Reverse(arm.events));
        for (first, second) in (1..arms.len()).flat_map(|second| (0..second).map(move |first| (first, second))) {
            let names = [arms[first].version, arms[second].version];
            let is_known = |trial: &Trial| trial.versions.iter().all(|name| names.contains(&name.as_str()));
            if self.0.len() < MOST_PAIRS && !self.0.iter().any(is_known) {
                self.0.push(Trial {
                    versions: names.map(str::to_owned),
                    span: pane.clone(),
                    labelled_until: None,
                    checks: 0,
                    events: [0; 2],
                    all_events: 0,
                    is_over: false,
                    differences: BTreeMap::new(),
                });
            }
        }
        for trial in &mut self.0 {
            let Some(own) = trial.arms(arms) else { continue };
            (trial.span.end, trial.checks) = (pane.end, trial.checks + 1);
            trial.events = [0, 1].map(|side| trial.events[side] + own[side].events);
            trial.all_events += arms.iter().map(|arm| arm.events).sum::<u64>();
            trial.add(own);
        }
    }

    /// Takes a pane's labels, once and in order.
    pub fn add_labels(&mut self, pane: Range<Millis>, arms: &[Arm]) {
        for trial in self.0.iter_mut().filter(|trial| trial.span.contains(&pane.start)) {
            if let Some(own) = trial.arms(arms).filter(|own| own.iter().all(|arm| !arm.readings.is_empty())) {
                trial.labelled_until = Some(pane.end);
                trial.add(own);
            }
        }
    }

    /// Forgets the trials that have long been over, and those that were too short to say anything, such as the
    /// overlap of a redeployment. The labels before `settled` are all counted.
    pub fn follow(&mut self, is_serving: impl Fn(&str) -> bool, settled: Millis, pane: Millis) {
        self.0.retain_mut(|trial| {
            trial.is_over = !trial.versions.iter().all(|name| is_serving(name));
            !trial.is_over || (trial.checks >= FEWEST_STRATA && settled <= trial.span.end + KEPT_CHECKS * pane)
        });
    }

    pub fn has(&self, version: &str) -> bool {
        self.0.iter().any(|trial| trial.versions.iter().any(|name| name == version))
    }

    /// The end of the last pane in which two versions met.
    pub fn end(&self) -> Option<Millis> {
        self.0.iter().map(|trial| trial.span.end).max()
    }
}
