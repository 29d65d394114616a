//! How often a referee agrees with one version of a model, and whether that has fallen.
//!
//! No reference can say what agreement to expect on a biased sample, so it is learned from the earlier verdicts. Each
//! referee and reason is followed apart: a change in their mix is no change in agreement.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Doubt, Referee};
use crate::alerts::{Cause, Resolution};
use crate::checks::words::share_change;
use crate::config::ModelConfig;
use crate::results::{Figure, Status};
use crate::stats::normal;
use crate::time::YEAR;

/// The runs of latest verdicts that are compared with the earlier ones.
const WINDOWS: [usize; 4] = [30, 100, 300, 1000];
const KEPT: usize = WINDOWS[WINDOWS.len() - 1];
const FEWEST_EARLIER: f64 = 100.0;
/// What is usual is learned from this many verdicts and then stays, so that a slow fall is not absorbed.
const LEARNED_FROM: f64 = 5000.0;
const LEAST_FALL: f64 = 0.1;
/// A fall is let go after this many checks without a verdict, which is a week at the defaults.
const SILENT_CHECKS: u32 = 2016;
/// Of the model's false alarms.
const BUDGET_SHARE: f64 = 0.1;
const TRACKS: f64 = 4.0;
/// In standard deviations: how plainly a window must beat the fallen level, and how near the usual one it must be.
const RECOVERY: (f64, f64) = (3.0, 1.0);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Tally {
    verdicts: f64,
    agreed: f64,
}

impl Tally {
    fn and<'a>(self, verdicts: impl IntoIterator<Item = &'a bool>) -> Self {
        let add =
            |sum: Self, &agrees: &bool| Self { verdicts: sum.verdicts + 1.0, agreed: sum.agreed + f64::from(agrees) };
        verdicts.into_iter().fold(self, add)
    }

    fn share(self) -> f64 {
        self.agreed / self.verdicts
    }

    /// How far this share lies under the other's, in standard deviations: the signed root of the likelihood ratio
    /// statistic, which holds far into the tail where a normal approximation does not.
    fn under(self, other: Self) -> f64 {
        let likelihood = |Self { verdicts, agreed }| {
            [agreed, verdicts - agreed]
                .iter()
                .filter(|&&part| part > 0.0)
                .map(|part| part * (part / verdicts).ln())
                .sum::<f64>()
        };
        let pooled = Self { verdicts: self.verdicts + other.verdicts, agreed: self.agreed + other.agreed };
        let gain = likelihood(self) + likelihood(other) - likelihood(pooled);
        (2.0 * gain).max(0.0).sqrt().copysign(other.share() - self.share())
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Track {
    by: Referee,
    reason: Doubt,
    usual: Tally,
    /// The latest verdicts, oldest first. During a fall, those since it began.
    recent: VecDeque<bool>,
    fall: Option<Cause>,
    /// The checks since its last verdict.
    silent: u32,
}

/// What a fall must be to alert.
#[derive(Clone, Copy)]
struct Bar {
    deviations: f64,
    least: f64,
}

impl Bar {
    /// The share under which a window of this many verdicts alerts.
    fn threshold(self, verdicts: usize, earlier: Tally) -> Option<f64> {
        let window = |agreed: usize| Tally { verdicts: verdicts as f64, agreed: agreed as f64 };
        let alerts = |own: &Tally| earlier.share() - own.share() >= self.least && own.under(earlier) > self.deviations;
        let worst = (0..=verdicts).map(window).take_while(alerts).last()?;
        Some((worst.agreed + 0.5) / worst.verdicts)
    }
}

impl Track {
    fn metric(&self) -> &'static str {
        match (self.by, self.reason) {
            (Referee::Validator, Doubt::LowConfidence) => "validator_agreement",
            (Referee::Validator, Doubt::Outlier) => "validator_agreement_on_outliers",
            (Referee::Person, Doubt::LowConfidence) => "person_agreement",
            (Referee::Person, Doubt::Outlier) => "person_agreement_on_outliers",
        }
    }

    fn is_learning(&self) -> bool {
        self.fall.is_none() && self.usual.verdicts < LEARNED_FROM
    }

    /// Lets go of all but the latest verdicts.
    fn keep(&mut self, latest: usize) {
        let (is_learning, old) = (self.is_learning(), self.recent.len().saturating_sub(latest));
        self.usual = self.usual.and(self.recent.range(..old).filter(|_| is_learning));
        self.recent.drain(..old);
    }

    /// Each window that is full, and the recent verdicts before it.
    fn windows(&self) -> impl Iterator<Item = (Tally, impl Iterator<Item = &bool>)> {
        let starts = WINDOWS.iter().filter_map(|&length| self.recent.len().checked_sub(length));
        starts.map(|start| (Tally::default().and(self.recent.range(start..)), self.recent.range(..start)))
    }

    /// The window that speaks for it, with its threshold and what is usual: the shortest that alerts, or else the longest.
    fn telling(&self, bar: Bar) -> Option<(Tally, Option<f64>, Tally)> {
        let compared = self.windows().map(|(own, before)| (own, self.usual.and(before.filter(|_| self.is_learning()))));
        let judged: Vec<_> = compared
            .filter(|(_, earlier)| earlier.verdicts >= FEWEST_EARLIER)
            .map(|(own, earlier)| (own, bar.threshold(own.verdicts as usize, earlier), earlier))
            .collect();
        judged.iter().find(|(own, threshold, _)| Some(own.share()) < *threshold).or(judged.last()).copied()
    }

    /// The length of a window that shows the fall to be over.
    fn recovery(&self, bar: Bar) -> Option<usize> {
        self.windows().find_map(|(own, before)| {
            let fallen = Tally::default().and(before);
            let has_risen =
                fallen.verdicts > 0.0 && fallen.under(own) > RECOVERY.0 && own.under(self.usual) < RECOVERY.1;
            let never_fell = own.verdicts as usize == KEPT && self.usual.share() - own.share() < bar.least / 2.0;
            (has_risen || never_fell).then_some(own.verdicts as usize)
        })
    }

    fn judge(&mut self, bar: Bar) -> Figure {
        if let Some(length) = self.fall.as_ref().and_then(|_| self.recovery(bar)) {
            self.keep(length);
            self.fall = None;
        }
        let Some((own, threshold, earlier)) = self.telling(bar) else {
            let so_far = Tally::default().and(&self.recent);
            return Figure { value: Some(so_far.share()), ..Figure::new(self.metric(), None, Status::Insufficient) };
        };
        if let Some(threshold) = threshold.filter(|&threshold| self.fall.is_none() && own.share() < threshold) {
            self.keep(own.verdicts as usize);
            let who = if self.by == Referee::Person { "people's" } else { "the validator's" };
            let what = if self.reason == Doubt::Outlier { "outliers" } else { "unsure predictions" };
            let change = share_change(earlier.share(), own.share());
            let summary = format!("{who} agreement on {what} {change}, in the last {} verdicts", own.verdicts);
            let metric = self.metric().to_owned();
            self.fall = Some(Cause { columns: Vec::new(), metric, value: own.share(), threshold, summary });
        }
        let status = if self.fall.is_some() { Status::Alert } else { Status::Ok };
        Figure { value: Some(own.share()), lower: threshold, ..Figure::new(self.metric(), None, status) }
    }
}

/// Of one version under one profile, since the profile decides what is sampled.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Agreements {
    pub profile: u64,
    tracks: Vec<Track>,
    /// The checks since any verdict.
    silent: u32,
}

/// What one check finds.
pub struct Look {
    pub figures: Vec<Figure>,
    pub falls: Vec<Cause>,
    /// Why an incident ends if there are no falls. `None` while too little is known.
    pub ending: Option<Resolution>,
}

impl Agreements {
    pub fn new(profile: u64) -> Self {
        Self { profile, ..Self::default() }
    }

    pub fn add(&mut self, by: Referee, reason: Doubt, agrees: bool) {
        let at = self.tracks.partition_point(|track| (track.by, track.reason) < (by, reason));
        if self.tracks.get(at).is_none_or(|track| (track.by, track.reason) != (by, reason)) {
            let (usual, recent) = Default::default();
            self.tracks.insert(at, Track { by, reason, usual, recent, fall: None, silent: 0 });
        }
        self.tracks[at].recent.push_back(agrees);
        self.tracks[at].keep(KEPT);
        (self.silent, self.tracks[at].silent) = (0, 0);
    }

    /// One look, of those that `model` takes in a year.
    pub fn judge(&mut self, model: &ModelConfig) -> Look {
        let looks = YEAR as f64 / model.check_every.0 as f64 * WINDOWS.len() as f64 * TRACKS;
        let deviations = normal::exceeded_with(BUDGET_SHARE * model.alerts.false_alarms_per_year / looks);
        let bar = Bar { deviations, least: LEAST_FALL * model.alerts.sensitivity.effect_factor() };
        self.silent = self.silent.saturating_add(1);
        let mut has_lapsed = self.silent > SILENT_CHECKS;
        for track in &mut self.tracks {
            track.silent = track.silent.saturating_add(1);
            if track.fall.take_if(|_| track.silent > SILENT_CHECKS).is_some() {
                track.recent.clear();
                has_lapsed = true;
            }
        }
        let heard = self.tracks.iter_mut().filter(|track| !track.recent.is_empty());
        let figures: Vec<_> = heard.map(|track| track.judge(bar)).collect();
        let is_judged = figures.iter().any(|figure| figure.status != Status::Insufficient);
        let ending = if has_lapsed { Some(Resolution::Retired) } else { is_judged.then_some(Resolution::Recovered) };
        Look { figures, falls: self.tracks.iter().filter_map(|track| track.fall.clone()).collect(), ending }
    }

    /// How many checks ago a verdict last spoke for a fall that stands.
    pub fn fall_heard(&self) -> Option<u32> {
        self.tracks.iter().filter(|track| track.fall.is_some()).map(|track| track.silent.saturating_sub(1)).min()
    }

    /// The verdicts that it holds one by one.
    pub fn verdicts(&self) -> u64 {
        self.tracks.iter().map(|track| track.recent.len() as u64).sum()
    }
}
