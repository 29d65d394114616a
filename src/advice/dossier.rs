//! The evidence against one version, and the advice that follows from it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::witness::{Testimony, Witness};
use super::{Action, wording};
use crate::alerts::{Alert, Cause, Concern, Kind, Onset, WindowSpan};
use crate::config::ModelConfig;
use crate::time::Millis;

pub(super) const FEWEST_WITNESSES: usize = 2;
/// Incidents that one fault opens or ends are at most about this many checks apart.
const TOGETHER: i64 = 12;
/// Other advice must hold for this many checks at least, since the incidents of one recovery end one by one.
const SETTLING: i64 = 3;
const REMEMBERED_FAULTS: usize = 32;

#[derive(Default, Serialize, Deserialize)]
pub struct Dossier {
    testimonies: BTreeMap<Witness, Testimony>,
    /// Of those that have fallen silent. One near its threshold comes and goes, and may take up where it left off.
    lapsed: BTreeMap<Witness, Testimony>,
    /// When the pipeline was broken, the oldest first. Labels of those times may be yet to come.
    faults: VecDeque<(Millis, Millis)>,
    is_broken: bool,
    /// The predictions that the witnesses speak of.
    range: Option<WindowSpan>,
    given: Option<Action>,
    /// Advice that would replace it, and since when.
    rival: Option<(Action, Millis)>,
}

/// One check of one version.
pub struct Case<'a> {
    pub model: &'a ModelConfig,
    pub version: Option<&'a str>,
    pub now: Millis,
    /// The incidents that stand for the version, or for all versions.
    pub standing: &'a [&'a Alert],
    /// Whether the labels of recent predictions find quality normal.
    pub is_steady: bool,
    /// Counts the version's predictions.
    pub predictions: &'a dyn Fn(Range<Millis>) -> u64,
}

impl Dossier {
    /// Takes what a judge found. `calm_at` is the end of its latest window without any concern, since a judge that
    /// catches up with a batch of labels may pass a recovery and a relapse in one check.
    pub fn hear(&mut self, concerns: &[Concern], calm_at: Option<Millis>, pane: Millis) {
        for concern in concerns.iter().filter(|concern| concern.segment.is_none()) {
            let causes = concern.causes.iter().map(|(cause, _)| cause);
            self.record(concern.kind, causes, concern.onset, concern.window, calm_at, pane);
        }
    }

    fn record<'a>(
        &mut self,
        kind: Kind,
        strongest_first: impl Iterator<Item = &'a Cause>,
        onset: Option<Onset>,
        window: WindowSpan,
        calm_at: Option<Millis>,
        pane: Millis,
    ) {
        let mut before: BTreeMap<_, _> = self.testimonies.extract_if(.., |_, said| said.kind == kind).collect();
        let (began, until) = (onset.map_or(window.start, |onset| onset.began_at).0, window.end.0);
        for cause in strongest_first {
            let Some(witness) = Witness::of(kind, &cause.metric) else { continue };
            let resumed = self.lapsed.remove(&witness).filter(|said| until - said.until <= TOGETHER * pane);
            let unbroken = before.remove(&witness).or(resumed).filter(|said| calm_at < Some(said.since));
            let (began, since) = unbroken.map_or((began, until), |said| (said.began, said.since));
            self.testimonies.entry(witness).or_insert_with(|| Testimony {
                kind,
                began,
                since,
                until,
                cause: cause.clone(),
            });
        }
        self.lapsed.extend(before);
    }

    /// Whether no witness is left.
    pub fn is_closed(&self) -> bool {
        self.testimonies.is_empty()
    }

    /// For advice that was resolved or never sent, so that it is given anew if it is due.
    pub fn withdraw(&mut self) {
        (self.given, self.rival) = (None, None);
    }

    /// The advice, at the checks at which it is first given or changes.
    pub fn advise(&mut self, case: &Case) -> Option<Concern> {
        let fault = case.standing.iter().filter(|alert| matches!(alert.kind, Kind::DataQuality | Kind::Anchor));
        let fault = fault.copied().max_by_key(|alert| alert.severity);
        self.follow_pipeline(fault.is_some(), case.now);
        self.follow_witnesses(case);
        if self.is_closed() {
            self.range = None;
            self.lapsed.clear();
            self.withdraw();
            return None;
        }
        let (pane, patience) = (case.model.check_every.0, case.model.retrain.patience(case.model.check_every));
        let heard = self.heard(case.is_steady);
        // What a fault explains is no reason to change the model, so the time counts from its mending.
        let mended = |said: &Testimony| self.mended(said.since, pane).filter(|_| fault.is_none());
        let began = heard.iter().map(|said| mended(said).unwrap_or(said.began)).min()?;
        let until = heard.iter().map(|said| said.until).max()?;
        let has_lasted = |said: &Testimony| said.until - mended(said).unwrap_or(said.since) >= patience;
        let agreeing: Vec<_> = heard.into_iter().filter(|said| has_lasted(said)).cloned().collect();
        let range = self.cover(began..until.max(began), case);

        let speaks = |witness| self.testimonies.contains_key(&witness);
        let action = match () {
            () if agreeing.len() < FEWEST_WITNESSES => None,
            () if fault.is_some() => Some(Action::MendPipeline),
            () if speaks(Witness::Calibration) && !speaks(Witness::Ranking) => Some(Action::Recalibrate),
            () => Some(Action::Retrain),
        };
        let action = self.settle(action, until, patience.clamp(SETTLING * pane, TOGETHER * pane))?;
        Some(wording::concern(action, case, range, &agreeing, fault))
    }

    fn follow_pipeline(&mut self, is_broken: bool, now: Millis) {
        let was_broken = std::mem::replace(&mut self.is_broken, is_broken);
        match self.faults.back_mut() {
            Some((_, end)) if was_broken => *end = now,
            _ if is_broken => self.faults.push_back((now, now)),
            _ => {}
        }
        self.faults.drain(..self.faults.len().saturating_sub(REMEMBERED_FAULTS));
    }

    /// A witness speaks for as long as its incident stands, which it does across a change of profile.
    fn follow_witnesses(&mut self, case: &Case) {
        let whole = || case.standing.iter().filter(|alert| alert.segment.is_empty());
        if let Some(alert) = whole().find(|alert| alert.kind == Kind::Validator) {
            self.record(alert.kind, alert.causes.iter(), alert.onset, alert.window, None, case.model.check_every.0);
        }
        self.lapsed.extend(self.testimonies.extract_if(.., |_, said| whole().all(|alert| alert.kind != said.kind)));
    }

    /// An estimate stands in for labels, and has no say where they have one.
    fn heard(&self, is_steady: bool) -> Vec<&Testimony> {
        let has_labels = is_steady || self.testimonies.values().any(|said| said.kind.needs_labels());
        self.testimonies.values().filter(|said| said.kind != Kind::EstimatedPerformance || !has_labels).collect()
    }

    /// The end of the fault during which a trouble was first seen, if there was one.
    fn mended(&self, since: Millis, pane: Millis) -> Option<Millis> {
        let during = |&&(start, end): &&(Millis, Millis)| (start - TOGETHER * pane..=end).contains(&since);
        self.faults.iter().rfind(during).map(|&(_, end)| end)
    }

    /// Moves the range. It is counted as it grows, because it may outlast the panes.
    fn cover(&mut self, span: Range<Millis>, case: &Case) -> WindowSpan {
        let kept = self.range.filter(|range| span.start <= range.start.0);
        let Range { start, end } = kept.map_or(span.start..span.start, |range| range.start.0..range.end.0);
        let added = (case.predictions)(span.start..start) + (case.predictions)(end..span.end.max(end));
        let events = kept.map_or(0, |range| range.events) + added;
        *self.range.insert(WindowSpan::new(span.start..span.end.max(end), events))
    }

    /// The action, if it is news. A broken pipeline is news at once.
    fn settle(&mut self, action: Option<Action>, until: Millis, settling: Millis) -> Option<Action> {
        let rival = self.rival.take();
        let action = action.filter(|&action| self.given != Some(action))?;
        let since = rival.filter(|&(rival, _)| rival == action).map_or(until, |(_, since)| since);
        if self.given.is_some() && action != Action::MendPipeline && until - since < settling {
            self.rival = Some((action, since));
            return None;
        }
        self.given = Some(action);
        self.given
    }
}
