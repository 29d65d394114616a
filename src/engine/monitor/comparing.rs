//! Hands a model's panes to its trials: the events at their check, and the labels once they have come.
//!
//! A pane's labels count once. Those that come first are often of one class, which would favour the version that
//! leans to it, so a pane waits until hardly any more are to be expected.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::compare::{self, Arm, Trials};
use crate::engine::roster::Roster;
use crate::engine::shelf::Shelf;
use crate::engine::{Plan, Sheet, Timeline};
use crate::quality::predictions_in;
use crate::summary::Packed;
use crate::time::Millis;

/// The share of a pane's labels that is waited for.
const COMPLETE: f64 = 0.98;
/// No delay longer than the model's life can have been seen, so the wait is this much longer than those that have.
const MARGIN: f64 = 1.25;
/// Delays are counted in steps of this factor, and fade by half in about 1,400 checks.
const DELAY_STEP: f64 = 1.1;
const DELAYS_KEPT: f64 = 0.9995;

#[derive(Default, Serialize, Deserialize)]
pub struct Comparing {
    pub trials: Trials,
    /// The start of the first pane whose labels are still to be counted, if there is one.
    waiting_from: Option<Millis>,
    /// The labels that have come, by the step of their delay in seconds.
    delays: BTreeMap<u16, f64>,
}

/// The version, the profile and the summary of each pane that starts at `start`.
fn panes_at(shelf: &Shelf, sheet: Sheet, start: Millis) -> impl Iterator<Item = (&str, u64, &Packed)> {
    shelf.sheet(sheet).filter_map(move |(version, profile, windows)| {
        Some((version, profile, &windows.panes(start..start + 1).next()?.1.summary))
    })
}

impl Comparing {
    pub fn see_events(&mut self, plan: &Plan, end: Millis, roster: &Roster, shelf: &Shelf) {
        let start = end - plan.pane();
        let is_serving = |name: &str| roster.serving(name).is_some();
        self.trials.follow(is_serving, self.waiting_from.unwrap_or(end), plan.pane());
        if roster.0.len() < 2 {
            return;
        }
        let arm = |(version, profile, pane): (_, u64, &Packed)| {
            let own = Some(&plan.edition(version).profile).filter(|own| own.id == profile && is_serving(version))?;
            let readings = own.basis.confidence.as_ref().map(|confidence| compare::of_events(confidence, pane));
            Some(Arm { version, events: pane.rows() as u64, readings: readings.unwrap_or_default() })
        };
        let mut arms: Vec<_> = panes_at(shelf, Sheet::Events, start).filter_map(arm).collect();
        self.trials.add_events(start..end, &mut arms);
        if self.trials.end() == Some(end) {
            self.waiting_from.get_or_insert(start);
        }
    }

    /// From when a version's labels must be kept, although it is no longer watched or has another profile.
    pub fn keeps_from(&self, version: &str) -> Option<Millis> {
        self.waiting_from.filter(|_| self.trials.has(version))
    }

    /// Takes how late the labels of a check are, each with their number.
    pub fn see_delays(&mut self, arrivals: impl Iterator<Item = (Millis, i64)>) {
        let mut arrivals = arrivals.filter(|&(_, labels)| labels > 0).peekable();
        if arrivals.peek().is_some() {
            self.delays.values_mut().for_each(|labels| *labels *= DELAYS_KEPT);
        }
        for (delay, labels) in arrivals {
            let step = (delay as f64 / 1e3).ln_1p() / DELAY_STEP.ln();
            *self.delays.entry(step.ceil() as u16).or_default() += labels as f64;
        }
    }

    fn patience(&self) -> Millis {
        let mut later = (1.0 - COMPLETE) * self.delays.values().sum::<f64>();
        let step = self.delays.iter().rev().find(|&(_, labels)| {
            later -= labels;
            later < 0.0
        });
        step.map_or(0, |(&step, _)| (MARGIN * 1e3 * (DELAY_STEP.powi(step.into()) - 1.0)) as Millis)
    }

    /// `is_last` says that the input has ended, so that no label is worth waiting for.
    pub fn see_labels(&mut self, timeline: &Timeline, now: Millis, is_last: bool, roster: &Roster, shelf: &Shelf) {
        let Some(from) = self.waiting_from else { return };
        let (model, until) = (&timeline.at(now - 1).model, self.trials.end().unwrap_or(from));
        let mut from = from.max(now - model.labels.wait() - model.longest_window());
        // The frontier knows of assumed labels, and does not pass panes that have labels of one class only.
        let frontier = roster.0.values().filter_map(|version| version.grading.bulk_until()).max();
        let patience = if is_last { 0 } else { self.patience().min(model.labels.wait()) };
        let next = |from: Millis| {
            let series = shelf.sheet(Sheet::Labels).filter(|(version, _, _)| self.trials.has(version));
            series.filter_map(|(_, _, windows)| Some(windows.panes(from..until).next()?.0)).min()
        };
        let mut ready = Vec::new();
        while let Some(start) = next(from) {
            let end = start + timeline.at(start).pane();
            let is_complete = panes_at(shelf, Sheet::Labels, start)
                .all(|(_, _, pane)| pane.rows() as f64 >= COMPLETE * predictions_in(pane) as f64);
            if frontier < Some(end) || (!is_complete && now - end < patience) {
                break;
            }
            ready.push(start..end);
            from = end;
        }
        for pane in ready {
            self.trials.add_labels(pane.clone(), &labelled_arms(timeline.at(pane.start), pane.start, shelf));
        }
        self.waiting_from = Some(from).filter(|&from| from < until);
    }
}

fn labelled_arms<'a>(plan: &Plan, start: Millis, shelf: &'a Shelf) -> Vec<Arm<'a>> {
    let is_own = |&(version, profile, _): &(&str, u64, &Packed)| plan.edition(version).profile.id == profile;
    let panes: Vec<_> = panes_at(shelf, Sheet::Labels, start).filter(is_own).collect();
    let may_cap = plan.model.versions.is_empty();
    let arm = |(version, _, pane): (&'a str, u64, &Packed)| {
        let scorecard = plan.edition(version).profile.basis.scorecard.as_ref()?;
        Some(Arm { version, events: pane.rows() as u64, readings: compare::of_labels(scorecard, pane, may_cap) })
    };
    panes.into_iter().filter_map(arm).collect()
}
