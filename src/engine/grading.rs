//! Which predictions of a version to judge by their labels, at each check.
//!
//! Quality belongs to the time of the prediction, so its windows end at a *frontier*: the newest pane whose labels have
//! come about as far as any pane's lately has. With labels a week late, it trails the checks by a week.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::config::ModelConfig;
use crate::judge::{Assessment, Judge, Memory};
use crate::quality::{LABELLED, PREDICTIONS, Scorecard};
use crate::summary::{Windows, floats};
use crate::time::{DAY, HOUR, Millis};

/// A pane is ready at this share of the best readiness that was seen within `REMEMBERED`, which spans a daily batch.
const READY: f64 = 0.25;
const REMEMBERED: Millis = DAY + 2 * HOUR;
/// Readiness is taken over a pane and as many before it as hold this many predictions.
const SAMPLE: i64 = 200;
/// The frontier catches up with a batch of labels in steps of this many panes, so that no hour goes unjudged.
const STEP_PANES: i64 = 12;

#[derive(Default, Serialize, Deserialize)]
pub struct Grading {
    memory: Memory,
    /// Where the windows end, and where they are on their way to.
    frontier: Option<Millis>,
    target: Option<Millis>,
    best: Option<(f64, Millis)>,
    concerns: usize,
    /// What the labels last said of quality when it was normal, and the end of the predictions that they said it of.
    steady: Option<(String, Millis)>,
}

/// One check of one version's labels.
pub struct Session<'a> {
    pub model: &'a ModelConfig,
    pub scorecard: &'a Scorecard,
    pub judge: &'a Judge,
    pub now: Millis,
    /// The panes that have gained labels from the join since the last check.
    pub gained: BTreeSet<Millis>,
    pub with_figures: bool,
}

impl Session<'_> {
    /// The end and the readiness of each pane with labels, from the one at `from`.
    fn readiness(&self, windows: &Windows, from: Millis, until: Millis) -> Vec<(Millis, f64)> {
        let (pane, cells) = (self.model.check_every.0, self.scorecard.leading_cells());
        let earlier = windows.panes(Millis::MIN..from).rev().scan(0, |held, (start, pane)| {
            (std::mem::replace(held, *held + pane.summary.unpack(PREDICTIONS + 1)[PREDICTIONS]) < SAMPLE)
                .then_some(start)
        });
        let first = earlier.last().unwrap_or(from);
        let (mut sample, mut sums, mut found) = (VecDeque::new(), vec![0; cells], Vec::new());
        for (start, stored) in windows.panes(first..until) {
            stored.summary.add_to(&mut sums, 1);
            sample.push_back((stored.summary.unpack(PREDICTIONS + 1)[PREDICTIONS], &stored.summary));
            while let Some((_, oldest)) =
                sample.pop_front_if(|(predictions, _)| sums[PREDICTIONS] - *predictions >= SAMPLE)
            {
                oldest.add_to(&mut sums, -1);
            }
            found.extend(
                (start >= from && stored.summary.rows() > 0)
                    .then(|| (start + pane, self.scorecard.readiness(&floats(&sums)))),
            );
        }
        found
    }
}

impl Grading {
    /// Moves the frontier, and judges the windows at each step. Stops early when a new concern is to be announced.
    pub fn check(&mut self, mut session: Session, windows: &mut Windows) -> Vec<Assessment> {
        let pane = session.model.check_every.0;
        // A prediction without a label is not yet known to have the assumed one.
        let ripe = session.now - session.model.labels.assume.as_ref().map_or(0, |assume| assume.after.0);
        let newest = crate::time::pane_start(ripe, pane) - pane;
        session.gained.retain(|&start| start <= newest);
        session.gained.extend(
            windows.panes(newest..newest + 1).filter(|(_, pane)| pane.summary.rows() > 0).map(|(start, _)| start),
        );
        if let Some(&first) = session.gained.first() {
            self.aim(
                &session,
                session.readiness(
                    windows,
                    first.min(self.frontier.map_or(first, |frontier| frontier - pane)),
                    newest + 1,
                ),
            );
        }

        let reach = session.judge.reach();
        let has_changed =
            self.frontier.is_some_and(|frontier| session.gained.range(frontier - reach..frontier).next().is_some());
        let mut assessments = Vec::new();
        while let Some(end) =
            self.next_step(windows, pane).or(self.frontier.filter(|_| has_changed && assessments.is_empty()))
        {
            let assessment = session.judge.check(windows, end, &mut self.memory, session.with_figures);
            let is_news = assessment.concerns.len() > std::mem::replace(&mut self.concerns, assessment.concerns.len());
            (self.frontier, self.steady) = (Some(end), assessment.steady.clone().map(|sentence| (sentence, end)));
            assessments.push(assessment);
            if is_news {
                break;
            }
        }
        assessments
    }

    fn aim(&mut self, session: &Session, readiness: Vec<(Millis, f64)>) {
        let pane = session.model.check_every.0;
        let gaining = readiness.iter().filter(|(end, _)| session.gained.contains(&(end - pane)));
        let seen = gaining.map(|&(_, readiness)| readiness).fold(0.0, f64::max);
        let best = self
            .best
            .filter(|&(best, at)| best > seen && session.now - at <= REMEMBERED)
            .unwrap_or((seen, session.now));
        self.best = Some(best);
        let mut ready = readiness
            .iter()
            .filter(|&&(_, readiness)| readiness > 0.0 && readiness >= READY * best.0)
            .map(|&(end, _)| end);
        let (Some(first), last) = (ready.next(), ready.next_back()) else { return };
        let last = last.unwrap_or(first);
        // A trickle of early labels can draw the frontier far ahead of the bulk, once that comes.
        let has_overshot =
            best.1 == session.now && self.frontier.is_some_and(|frontier| frontier > last + STEP_PANES * pane);
        if self.frontier.is_none() || has_overshot {
            (self.frontier, self.target) = (Some(first - pane), None);
        }
        self.target = self.target.max(Some(last));
    }

    fn next_step(&self, windows: &Windows, pane: Millis) -> Option<Millis> {
        let labelled = windows.panes(self.frontier?..self.target?).filter(|(_, stored)| stored.summary.rows() > 0);
        let mut ends = labelled.map(|(start, _)| start + pane);
        let first = ends.next()?;
        Some(ends.take_while(|&end| end < first + STEP_PANES * pane).last().unwrap_or(first))
    }

    /// What the labels say of the predictions up to `end`, if they reach that far and find quality normal.
    pub fn steady(&self, end: Millis) -> Option<&str> {
        self.steady.as_ref().filter(|(_, until)| *until >= end).map(|(sentence, _)| sentence.as_str())
    }

    pub fn is_catching_up(&self) -> bool {
        self.frontier < self.target
    }

    /// Forgets the panes that can neither gain labels nor be in a window, and returns how many of their predictions
    /// never had a label.
    pub fn forget_old(&self, model: &ModelConfig, reach: Millis, now: Millis, windows: &mut Windows) -> u64 {
        let wait = model
            .labels
            .topic
            .as_ref()
            .map_or(0, |_| model.labels.max_delay.0)
            .max(model.labels.assume.as_ref().map_or(0, |assume| assume.after.0));
        let oldest = (now - wait).min(self.frontier.filter(|_| self.is_catching_up()).unwrap_or(Millis::MAX)) - reach;
        let counts = windows.panes(Millis::MIN..oldest).map(|(_, pane)| pane.summary.unpack(PREDICTIONS + 1));
        let unlabelled = counts.map(|counts| (counts[PREDICTIONS] - counts[LABELLED]).max(0) as u64).sum();
        windows.forget_before(oldest);
        unlabelled
    }
}
