//! Divides a model's false alarms over its kinds of alert, signals, segments, windows and checks.

use std::collections::{BTreeMap, BTreeSet};

use crate::alerts::Kind;
use crate::checks::Signal;
use crate::stats::normal;
use crate::time::{Millis, YEAR};

/// The false-alarm budget is split evenly over this many kinds of alert.
const KINDS: f64 = 9.0;

/// For the whole model and for a segment, the normal deviate that spends each kind's budget, for each window.
pub type Deviates = BTreeMap<Kind, [Vec<f64>; 2]>;

pub fn deviates(signals: &[Signal], segments: usize, pane: Millis, windows: &[Millis], budget: f64) -> Deviates {
    let of_kind = |kind: Kind| {
        let count = |keep: fn(&Signal) -> bool| {
            signals.iter().filter(|signal| signal.kind == kind && signal.decides && keep(signal)).count()
        };
        let tests = [count(|signal| signal.in_whole), segments * count(|signal| signal.in_segments)];
        let share = budget / KINDS / windows.len() as f64 / if tests[1] > 0 { 2.0 } else { 1.0 };
        let deviate = |tests: usize, window: Millis| {
            // A long window changes little from check to check, so it gets fewer fresh chances to stray.
            let chances = YEAR as f64 / pane as f64 * (30.0 * pane as f64 / window as f64).min(1.0);
            normal::exceeded_with((share / tests.max(1) as f64 / chances / 2.0).min(1e-3))
        };
        (kind, tests.map(|tests| windows.iter().map(|&window| deviate(tests, window)).collect()))
    };
    signals.iter().map(|signal| signal.kind).collect::<BTreeSet<_>>().into_iter().map(of_kind).collect()
}
