//! One model's checks: when each is due, and the state that they keep.

mod advising;
mod comparing;
mod judging;

use serde::{Deserialize, Serialize};

use self::advising::{Dossiers, Situation};
use self::comparing::Comparing;
use super::clock::Time;
use super::history::Sample;
use super::roster::Roster;
use super::shelf::Shelf;
use super::state::{Change, StateKey};
use super::{Cadence, Part, Plan, Sheet, Timeline, View};
use crate::alerts::{Alert, Incidents, Occasion, Resolution, WindowSpan};
use crate::checks::traffic::Traffic;
use crate::codec::{self, DecodeError};
use crate::limits;
use crate::results::{Block, Results};
use crate::summary::Windows;
use crate::time::{Millis, Moment, pane_start};

/// How far a model's inputs are read.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    pub events: Time,
    /// Through the join. Unless `in_step`, it holds back no check of the events.
    pub labels: Time,
    pub in_step: bool,
}

impl Times {
    pub fn both(time: Time) -> Self {
        Self { events: time, labels: time, in_step: true }
    }
}

/// What one check produced. When the labels lag behind the events, each has checks of its own.
pub struct Check {
    pub alerts: Vec<Alert>,
    pub results: Vec<Results>,
    pub view: View,
    /// Whether any window of events had enough, if the events were checked.
    pub judged: Option<bool>,
    /// The predictions that are now too old for a label, and never had one.
    pub unlabelled: u64,
    /// The events of versions that were too many to be checked.
    pub unwatched: u64,
    with_figures: bool,
    with_pictures: bool,
}

pub struct Monitor {
    model: String,
    state: State,
    state_changed: bool,
    shelf: Shelf,
    /// Whether the views of checks with figures also get what only the status page and the report show.
    pub with_pictures: bool,
    /// The model's standing `anchor` and `validator` incidents, which are judged elsewhere.
    pub followed_up: Vec<Alert>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The start of the next pane to check, and of the next whose arriving labels are to be counted.
    next: Option<Millis>,
    next_graded: Option<Millis>,
    empty_checks: u32,
    roster: Roster,
    traffic: Traffic,
    incidents: Incidents,
    #[serde(default)]
    dossiers: Dossiers,
    #[serde(default)]
    comparing: Comparing,
}

pub(super) fn named(version: &str) -> Option<&str> {
    Some(version).filter(|version| !version.is_empty())
}

fn occasion<'a>(
    model: &'a str,
    version: &'a str,
    checked_at: Moment,
    window: WindowSpan,
    ending: &'a dyn Fn(&Alert) -> Option<Resolution>,
) -> Occasion<'a> {
    Occasion { model, version: named(version), checked_at, window, ending }
}

impl Check {
    fn publish(&mut self, model: &str, version: &str, blocks: Vec<Block>) {
        if self.with_pictures {
            self.view.samples.extend(Sample::all(&blocks));
        }
        if self.with_figures {
            self.results.push(Results {
                model: model.to_owned(),
                version: named(version).map(str::to_owned),
                checked_at: self.view.checked_at,
                blocks,
            });
        }
    }
}

impl Monitor {
    pub fn new(model: &str) -> Self {
        Self {
            model: model.to_owned(),
            state: State::default(),
            state_changed: false,
            shelf: Shelf::default(),
            with_pictures: true,
            followed_up: Vec::new(),
        }
    }

    /// The events of a part that come after their pane's check.
    pub fn missed_by(&self, part: &Part) -> u64 {
        if Some(part.start) < self.state.next { part.events() } else { 0 }
    }

    /// False if the part's version is one too many.
    pub fn absorb(&mut self, part: Part) -> bool {
        self.shelf.absorb(part)
    }

    /// Whether the part would begin a pane when `most` already wait for their check.
    pub fn is_full_for(&self, part: &Part, most: usize) -> bool {
        self.shelf.is_full_for(part, self.state.next.unwrap_or(Millis::MIN), most)
    }

    /// Runs the next check, if `times` allow one.
    pub fn check_next(&mut self, timeline: &Timeline, times: Times, with_figures: bool) -> Option<Check> {
        let unchecked = self.state.next.unwrap_or(Millis::MIN)..Millis::MAX;
        let waiting = self
            .shelf
            .sheet(Sheet::Events)
            .filter_map(|(_, _, windows)| Some(windows.panes(unchecked.clone()).next()?.0))
            .min();
        let start = if self.state.empty_checks < limits::EMPTY_CHECKS {
            self.state.next.or(waiting)
        } else {
            waiting.or(self.state.next)
        }?;
        let has_labels = self.shelf.first_arrival().is_some()
            || self.state.roster.0.values().any(|version| version.grading.is_catching_up());
        let is_level = self.state.next_graded == self.state.next && !has_labels;
        let mut graded = self.state.next_graded.filter(|_| !is_level).unwrap_or(start);

        let end = |start: Millis| pane_start(start, timeline.at(start).pane()) + timeline.at(start).pane();
        let is_due = |start: Millis, time: Time, has_more: bool| match time {
            Time::Until(time) => end(start) + timeline.at(start).model.lateness.0 <= time,
            Time::End => has_more,
        };
        // The checks of labels skip a long gap too, up to the next that arrived.
        let resumed = self.shelf.first_arrival().map_or(start, |arrival| arrival.min(start));
        if (resumed - graded) / timeline.at(graded).pane() > limits::EMPTY_CHECKS.into()
            && is_due(resumed, times.labels, true)
        {
            graded = resumed;
        }
        let events_due = is_due(start, times.events, waiting.is_some());
        let labels_due = is_due(graded, times.labels, graded < start || waiting.is_some() || has_labels);
        let is_finished = times.events == Time::End && !events_due;
        let (start, checks, grades) = match () {
            () if labels_due && (graded < start || is_finished) => (graded, false, true),
            () if !events_due || (times.in_step && graded <= start && !labels_due) => return None,
            () => (start, true, graded == start && labels_due),
        };
        self.state.next_graded = Some(if grades { end(start) } else { graded });
        self.state_changed = true;
        let mut check = self.check(timeline.at(start), end(start), checks, grades, with_figures);
        if grades {
            let has_events =
                |(_, _, windows): (_, _, &Windows)| windows.panes(end(start)..Millis::MAX).next().is_some();
            let is_last = (times.events, times.labels) == (Time::End, Time::End)
                && self.shelf.first_arrival().is_none()
                && !self.shelf.sheet(Sheet::Events).any(has_events);
            self.state.comparing.see_labels(timeline, end(start), is_last, &self.state.roster, &self.shelf);
        }
        check.view.comparison = self.state.comparing.trials.comparison();
        Some(check)
    }

    fn check(&mut self, plan: &Plan, end: Millis, checks: bool, grades: bool, with_figures: bool) -> Check {
        let cadence = Cadence { check_every: plan.model.check_every, lateness: plan.model.lateness };
        let (view, with_pictures) =
            (View { checked_at: Moment(end), cadence, ..View::default() }, with_figures && self.with_pictures);
        let mut check = Check {
            alerts: Vec::new(),
            results: Vec::new(),
            view,
            judged: None,
            unlabelled: 0,
            unwatched: 0,
            with_figures,
            with_pictures,
        };
        if checks {
            self.check_arrivals(plan, end, &mut check);
        }
        // Labels come first, so that a drift incident can say what happened to quality.
        if grades {
            self.grade(plan, end, &mut check);
        }
        if checks {
            self.check_events(plan, end, &mut check);
        }
        let State { next, roster, incidents, dossiers, .. } = &mut self.state;
        let (now, shelf, followed_up) = (next.map_or(end, |next| next.max(end)), &self.shelf, &self.followed_up);
        let advice =
            dossiers.advise(&Situation { plan, now, roster, shelf, followed_up, sent: &check.alerts }, incidents);
        check.alerts.extend(advice);
        check.view.incidents = self.state.incidents.standing().to_vec();
        if with_pictures {
            check.view.messages.clone_from(&check.alerts);
        }
        check
    }

    /// Resolves every incident and deletes all that is stored, for a model that has left the config.
    pub fn retire(mut self) -> (Vec<Alert>, Vec<Change>) {
        let end = self.state.next.unwrap_or_default();
        let alerts =
            self.state.incidents.end_all(&self.model, WindowSpan::new(end..end, 0), &|_| Some(Resolution::Retired));
        self.shelf.clear();
        let mut changes = self.shelf.take_changes(&self.model);
        changes.push((StateKey::Monitor(self.model), None));
        (alerts, changes)
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        let mut changes = self.shelf.take_changes(&self.model);
        if std::mem::take(&mut self.state_changed) {
            changes.push((StateKey::Monitor(self.model.clone()), Some(codec::encode(&self.state))));
        }
        changes
    }

    /// For a monitor that is never stored.
    pub fn discard_changes(&mut self) {
        self.shelf.discard_changes();
    }

    pub fn restore(&mut self, key: StateKey, value: &[u8]) -> Result<(), DecodeError> {
        match key {
            StateKey::Pane { version, profile, sheet, start, .. } => {
                self.shelf.restore((sheet, version, profile), start, codec::decode(value)?)
            }
            _ => self.state = codec::decode(value)?,
        }
        Ok(())
    }
}
