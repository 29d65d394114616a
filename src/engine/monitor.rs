//! One model's checks and incidents.

mod advising;
mod comparing;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::advising::{Dossiers, Situation};
use self::comparing::Comparing;
use super::clock::Time;
use super::grading::Session;
use super::history::Sample;
use super::roster::Roster;
use super::shelf::Shelf;
use super::state::{Change, StateKey};
use super::{Cadence, Part, Plan, Sheet, Timeline, VersionView, View};
use crate::alerts::{Alert, Incidents, Kind, Occasion, Resolution, WindowSpan, impact};
use crate::checks::traffic::{self, Traffic};
use crate::codec::{self, DecodeError};
use crate::judge::Assessment;
use crate::limits;
use crate::results::{Block, Results};
use crate::summary::Windows;
use crate::time::{Calendar, Millis, Moment, pane_start};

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

fn is_about_events(kind: Kind) -> bool {
    !matches!(kind, Kind::Traffic | Kind::Retrain) && !kind.needs_labels()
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
        if part.sheet == Sheet::Events && Some(part.start) < self.state.next { part.summary.rows() as u64 } else { 0 }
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

    /// Judges the traffic, and which versions it is of.
    fn check_arrivals(&mut self, plan: &Plan, end: Millis, check: &mut Check) {
        let mut events: BTreeMap<String, i64> = BTreeMap::new();
        for (version, _, windows) in self.shelf.sheet(Sheet::Events) {
            windows
                .panes(end - plan.pane()..end)
                .for_each(|(_, pane)| *events.entry(version.to_owned()).or_default() += pane.summary.rows());
        }
        let newest = WindowSpan::new(end - plan.pane()..end, events.values().sum::<i64>() as u64);
        self.state.next = Some(end);
        self.state.empty_checks = if newest.events == 0 { self.state.empty_checks.saturating_add(1) } else { 0 };

        let (windows, calendar) = (plan.model.window_lengths(), Calendar::named_or_utc(&plan.model.timezone));
        let context = traffic::Context {
            pane: plan.pane(),
            windows: &windows,
            calendar: &calendar,
            activity: plan.edition("").profile.activity.as_ref(),
        };
        let (blocks, concern) = self.state.traffic.check(end, newest.events, &context);
        let is_on = !plan.model.alerts.off.contains(&Kind::Traffic);
        let ending = |alert: &Alert| {
            (alert.kind == Kind::Traffic).then_some(if is_on { Resolution::Recovered } else { Resolution::Silenced })
        };
        let concerns = concern.into_iter().filter(|_| is_on).collect();
        check
            .alerts
            .extend(self.state.incidents.update(&occasion(&self.model, "", newest.end, newest, &ending), concerns));
        if is_on {
            check.view.versions.push(VersionView::new(None, &blocks, Vec::new()));
            check.publish(&self.model, "", blocks);
        }
        for retired in self.state.roster.follow(plan, end, &events) {
            let ending = |alert: &Alert| is_about_events(alert.kind).then_some(Resolution::Retired);
            check.alerts.extend(
                self.state.incidents.update(&occasion(&self.model, &retired, newest.end, newest, &ending), Vec::new()),
            );
        }
        let unwatched = events.iter().filter(|(version, _)| !self.state.roster.0.contains_key(*version));
        check.unwatched = unwatched.map(|(_, &events)| events as u64).sum();
        self.state.comparing.see_events(plan, end, &self.state.roster, &self.shelf);
        let is_watched = |sheet: Sheet, name: &str, profile: u64| {
            let version = self.state.roster.0.get(name).filter(|version| version.profile == profile);
            version.is_some_and(|version| sheet == Sheet::Labels || version.retired_after.is_none())
        };
        let keeps_from = |sheet: Sheet, name: &str| {
            self.state.comparing.keeps_from(name).filter(|_| sheet == Sheet::Labels).unwrap_or(end)
        };
        self.shelf.tidy(is_watched, keeps_from);
    }

    fn check_events(&mut self, plan: &Plan, end: Millis, check: &mut Check) {
        check.judged = Some(false);
        for (name, version) in self.state.roster.0.iter_mut().filter(|(_, version)| version.retired_after.is_none()) {
            let (judge, windows) =
                (plan.edition(name).judge(&plan.model), self.shelf.windows(Sheet::Events, name, version.profile));
            let mut assessment = judge.check(windows, end, &mut version.memory, check.with_figures);
            let picture = check.with_pictures.then(|| judge.picture(windows, &version.memory, &assessment.ratios));
            windows.forget_before(end - judge.reach());
            // What labels said more than a window ago says nothing of a drift that is going on now.
            let is_current = version.grading.judged_at >= Some(end - judge.reach());
            let graded = self
                .state
                .incidents
                .standing()
                .iter()
                .filter(|alert| is_current && alert.version.as_deref() == named(name));
            let steady = version.grading.steady(end).map(str::to_owned).or(assessment.steady.take());
            impact::assign(&mut assessment.concerns, graded, steady.as_deref());
            self.state.dossiers.of(name).hear(&assessment.concerns, None, plan.pane());

            check.alerts.extend(announce(
                &mut self.state.incidents,
                plan,
                name,
                Moment(end),
                &mut assessment,
                is_about_events,
            ));
            check.judged = check.judged.max(Some(assessment.judged));
            let shown = VersionView::new(named(name), &assessment.blocks, assessment.ratios);
            check.view.versions.push(VersionView { picture: picture.unwrap_or_default(), steady, ..shown });
            check.publish(&self.model, name, assessment.blocks);
        }
    }

    fn grade(&mut self, plan: &Plan, now: Millis, check: &mut Check) {
        self.state.comparing.see_delays(self.shelf.delays(now));
        let mut gained = self.shelf.admit_arrivals(now);
        for (name, version) in &mut self.state.roster.0 {
            let edition = plan.edition(name);
            let Some((scorecard, judge)) =
                edition.grader(&plan.model).filter(|_| edition.profile.id == version.profile)
            else {
                continue;
            };
            let (windows, gained) =
                (self.shelf.windows(Sheet::Labels, name, version.profile), gained.remove(name).unwrap_or_default());
            let session = Session {
                model: &plan.model,
                scorecard,
                judge,
                now,
                gained,
                with_figures: check.with_figures,
                is_like_reference: version.memory.was_like_reference(now),
            };
            let mut assessments = version.grading.check(session, windows);
            check.unlabelled += version.grading.forget_old(&plan.model, judge.reach(), now, windows);
            if let Some(latest) = assessments.last_mut() {
                self.state.dossiers.of(name).hear(&latest.concerns, version.grading.calm_at(), plan.pane());
                check.alerts.extend(announce(
                    &mut self.state.incidents,
                    plan,
                    name,
                    Moment(now),
                    latest,
                    Kind::needs_labels,
                ));
                let picture = if check.with_pictures { judge.picture_of_labels() } else { Default::default() };
                check
                    .view
                    .graded
                    .push(VersionView { picture, ..VersionView::new(named(name), &latest.blocks, Vec::new()) });
            }
            assessments.into_iter().for_each(|assessment| check.publish(&self.model, name, assessment.blocks));
        }
        self.state.roster.release(plan, now);
        // These endings need no new label.
        let ending = |alert: &Alert| {
            let name = alert.version.as_deref().unwrap_or_default();
            match alert.kind {
                kind if !kind.needs_labels() => None,
                kind if plan.model.alerts.off.contains(&kind) => Some(Resolution::Silenced),
                _ => (!self.state.roster.0.contains_key(name) || plan.edition(name).profile.labels.is_none())
                    .then_some(Resolution::Retired),
            }
        };
        check.alerts.extend(self.state.incidents.end_all(&self.model, WindowSpan::new(now..now, 0), &ending));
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

/// Brings a version's incidents of the kinds that an assessment speaks for into line with it.
fn announce(
    incidents: &mut Incidents,
    plan: &Plan,
    version: &str,
    checked_at: Moment,
    assessment: &mut Assessment,
    is_own: impl Fn(Kind) -> bool,
) -> Vec<Alert> {
    let concerns = std::mem::take(&mut assessment.concerns);
    let ending = |alert: &Alert| match alert.kind {
        kind if !is_own(kind) => None,
        kind if plan.model.alerts.off.contains(&kind) => Some(Resolution::Silenced),
        kind if assessment.silenced.contains(&(kind, alert.segment.clone().pop_first())) => Some(Resolution::Silenced),
        _ if assessment.deserted.contains(&alert.segment.clone().pop_first()) => Some(Resolution::Retired),
        // One that was carried over from an earlier profile waits until a window as long as its own has been seen.
        _ if alert.opened_at.0 <= assessment.since
            && assessment.newest.end.0 - assessment.since < alert.window.end.0 - alert.window.start.0 =>
        {
            None
        }
        _ => assessment.judged.then_some(Resolution::Recovered),
    };
    incidents.update(&occasion(&plan.model.name, version, checked_at, assessment.newest, &ending), concerns)
}
