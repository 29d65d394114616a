//! Which predictions of a version to judge by their labels, at each check.
//!
//! Quality belongs to the time of the prediction, so its windows end at a *frontier*: the newest pane whose labels have
//! come far enough. With labels a week late, it trails the checks by a week. When some labels come at once and the
//! rest much later, a second frontier follows the rest.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::alerts::Concern;
use crate::config::ModelConfig;
use crate::judge::{Assessment, Judge, Memory};
use crate::quality::{PREDICTIONS, Scorecard, predictions_in};
use crate::summary::{Windows, floats};
use crate::time::{DAY, HOUR, Millis};

/// A pane is ready for each frontier at this share of the best readiness seen within `REMEMBERED`, which spans a daily batch.
const READY: [f64; 2] = [0.25, 0.8];
const REMEMBERED_SPANS: usize = 32;
const REMEMBERED: Millis = DAY + 2 * HOUR;
/// Readiness is taken over a pane and as many before it as hold this many predictions.
const SAMPLE: i64 = 200;
/// The frontier catches up with a batch of labels in steps of this many panes, so that no hour goes unjudged.
const STEP_PANES: i64 = 12;

#[derive(Default, Serialize, Deserialize)]
pub struct Grading {
    /// The one that follows the first labels, and the one that follows the bulk.
    fronts: [Front; 2],
    best: Option<(f64, Millis)>,
    /// The times at which the first frontier had concerns, which the second is not to raise again.
    troubled: VecDeque<(Millis, Millis)>,
    /// What the labels last said of quality when it was normal, and the end of the predictions that they said it of.
    steady: Option<(String, Millis)>,
    /// The latest check that had labels to judge.
    pub judged_at: Option<Millis>,
}

#[derive(Default, Serialize, Deserialize)]
struct Front {
    memory: Memory,
    /// Where the windows end, and where they are on their way to.
    frontier: Option<Millis>,
    target: Option<Millis>,
    concerns: Vec<Concern>,
    /// The latest end at which there were none.
    #[serde(default)]
    calm_at: Option<Millis>,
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
    pub is_like_reference: bool,
}

impl Session<'_> {
    /// The end and the readiness of each pane with labels, from the one at `from`.
    fn readiness(&self, windows: &Windows, from: Millis, until: Millis) -> Vec<(Millis, f64)> {
        let (pane, cells) = (self.model.check_every.0, self.scorecard.leading_cells());
        let earlier = windows.panes(Millis::MIN..from).rev().scan(0, |held, (start, pane)| {
            (std::mem::replace(held, *held + predictions_in(&pane.summary)) < SAMPLE).then_some(start)
        });
        let first = earlier.last().unwrap_or(from);
        let (mut sample, mut sums, mut found) = (VecDeque::new(), vec![0; cells], Vec::new());
        for (start, stored) in windows.panes(first..until) {
            stored.summary.add_to(&mut sums, 1);
            sample.push_back((predictions_in(&stored.summary), &stored.summary));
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

impl Front {
    /// Aims at the last of the ends that are ready. `is_best_new` allows it to go back: a trickle of early labels can
    /// draw it far ahead of the bulk, once that comes.
    fn aim(&mut self, mut ready: impl DoubleEndedIterator<Item = Millis>, is_best_new: bool, pane: Millis) {
        let (Some(first), last) = (ready.next(), ready.next_back()) else { return };
        let last = last.unwrap_or(first);
        if self.frontier.is_none_or(|frontier| is_best_new && frontier > last + STEP_PANES * pane) {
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

    /// Moves on, and judges the windows at each step. Stops early when a new concern is to be announced.
    fn advance(&mut self, session: &Session, windows: &mut Windows) -> Vec<Assessment> {
        let (pane, reach, mut assessments) = (session.model.check_every.0, session.judge.reach(), Vec::new());
        self.memory.is_like_reference = session.is_like_reference;
        let again = self.frontier.filter(|frontier| session.gained.range(frontier - reach..*frontier).next().is_some());
        while let Some(end) = self.next_step(windows, pane).or(again.filter(|_| assessments.is_empty())) {
            let mut assessment = session.judge.check(windows, end, &mut self.memory, session.with_figures);
            let is_news = assessment.concerns.len() > self.concerns.len();
            (self.frontier, self.concerns) = (Some(end), std::mem::take(&mut assessment.concerns));
            self.calm_at = if self.concerns.is_empty() { Some(end) } else { self.calm_at.filter(|&at| at < end) };
            assessments.push(assessment);
            if is_news {
                return assessments;
            }
        }
        self.frontier = self.frontier.max(self.target);
        assessments
    }
}

impl Grading {
    /// The assessments of this check, if any labels could be judged. The last has the concerns of both frontiers.
    pub fn check(&mut self, mut session: Session, windows: &mut Windows) -> Vec<Assessment> {
        self.aim(&mut session, windows);
        let [first, bulk] = &mut self.fronts;
        let mut latest = first.advance(&session, windows);
        if let Some(assessment) = latest.last() {
            self.steady = assessment.steady.clone().zip(first.frontier);
        }
        // The first frontier's own long windows reach back over a short lag.
        let lags =
            bulk.target.zip(first.frontier).is_some_and(|(target, ahead)| 2 * (ahead - target) > session.judge.reach());
        let mut assessments = if lags { bulk.advance(&session, windows) } else { Vec::new() };
        if !lags {
            *bulk = Front { frontier: bulk.target, target: bulk.target, ..Front::default() };
        }
        assessments.append(&mut latest);
        if let Some(last) = assessments.last_mut() {
            (last.concerns, self.judged_at) = (self.concerns(), Some(session.now));
        }
        assessments
    }

    fn aim(&mut self, session: &mut Session, windows: &Windows) {
        let pane = session.model.check_every.0;
        // A prediction without a label is not yet known to have the assumed one.
        let ripe = session.now - session.model.labels.assume.as_ref().map_or(0, |assume| assume.after.0);
        let newest = crate::time::pane_start(ripe, pane) - pane;
        session.gained.retain(|&start| start <= newest);
        session.gained.extend(
            windows.panes(newest..newest + 1).filter(|(_, pane)| pane.summary.rows() > 0).map(|(start, _)| start),
        );
        let Some(&first) = session.gained.first() else { return };
        let from = self.fronts[0].frontier.map_or(first, |frontier| first.min(frontier - pane));
        let readiness = session.readiness(windows, from, newest + 1);

        let gaining = readiness.iter().filter(|(end, _)| session.gained.contains(&(end - pane)));
        let seen = gaining.map(|&(_, readiness)| readiness).fold(0.0, f64::max);
        let (best, at) = self
            .best
            .filter(|&(best, at)| best > seen && session.now - at <= REMEMBERED)
            .unwrap_or((seen, session.now));
        self.best = Some((best, at));
        for (front, share) in self.fronts.iter_mut().zip(READY) {
            let ready = readiness.iter().filter(|&&(_, readiness)| readiness > 0.0 && readiness >= share * best);
            front.aim(ready.map(|&(end, _)| end), at == session.now, pane);
        }
    }

    fn concerns(&mut self) -> Vec<Concern> {
        let [first, bulk] = &self.fronts;
        if let Some((start, end)) =
            first.concerns.iter().map(|concern| concern.window.start.0).max().zip(first.frontier)
        {
            let earlier = self.troubled.pop_back_if(|span| span.1 >= start);
            self.troubled.push_back((earlier.map_or(start, |span| span.0.min(start)), end));
            self.troubled.drain(..self.troubled.len().saturating_sub(REMEMBERED_SPANS));
        }
        let is_news = |concern: &&Concern| {
            let is_known =
                self.troubled.iter().any(|&(start, end)| concern.window.start.0 < end && start < concern.window.end.0);
            !is_known
                && first.concerns.iter().all(|other| (other.kind, &other.segment) != (concern.kind, &concern.segment))
        };
        first.concerns.iter().chain(bulk.concerns.iter().filter(is_news)).cloned().collect()
    }

    /// Whether the labels of the predictions up to `end` have come, and nothing has happened for a while.
    pub fn is_done(&self, end: Millis, now: Millis, pane: Millis) -> bool {
        self.fronts[0].frontier >= Some(end - STEP_PANES * pane)
            && self.judged_at.is_some_and(|at| now - at >= STEP_PANES * pane)
    }

    /// What the labels say of the predictions up to `end`, if they reach that far and find quality normal.
    pub fn steady(&self, end: Millis) -> Option<&str> {
        self.steady.as_ref().filter(|(_, until)| *until >= end).map(|(sentence, _)| sentence.as_str())
    }

    /// The end of the last predictions that were found in order, before the present concerns.
    pub fn calm_at(&self) -> Option<Millis> {
        self.fronts.iter().filter(|front| !front.concerns.is_empty()).map(|front| front.calm_at).min().flatten()
    }

    /// The end of the predictions whose labels have mostly come.
    pub fn bulk_until(&self) -> Option<Millis> {
        self.fronts[1].target
    }

    pub fn is_catching_up(&self) -> bool {
        self.fronts.iter().any(|front| front.frontier < front.target)
    }

    /// Forgets the panes that can neither gain labels nor be in a window, and returns how many of their predictions
    /// never had a label.
    pub fn forget_old(&self, model: &ModelConfig, reach: Millis, now: Millis, windows: &mut Windows) -> u64 {
        let wait = model.labels.wait();
        let oldest = self
            .fronts
            .iter()
            .filter(|front| front.frontier < front.target)
            .filter_map(|front| front.frontier)
            .fold(now - wait, Millis::min)
            - reach;
        let old = windows.panes(Millis::MIN..oldest).map(|(_, pane)| &pane.summary);
        let unlabelled = old.map(|labels| (predictions_in(labels) - labels.rows()).max(0) as u64).sum();
        windows.forget_before(oldest);
        unlabelled
    }
}
