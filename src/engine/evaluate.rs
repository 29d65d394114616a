//! The evaluate stage of one partition of summaries: the models that it holds, and the clocks of their topics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::clock::{Clock, Clocks, NEVER, Time};
use super::state::{Change, StateKey};
use super::{
    Check, Counts, FollowUp, LabelOutcome, Limit, Message, Monitor, Notice, Part, Plans, Report, Timeline, Times, View,
};
use crate::alerts::Alert;
use crate::codec::{self, DecodeError};
use crate::limits;

#[derive(Default)]
pub struct Evaluator {
    clocks: BTreeMap<String, Clocks>,
    /// Makes the events wait for the labels, so that a run to the end alerts exactly as a backtest does.
    pub in_step: bool,
    monitors: BTreeMap<String, Monitor>,
    /// Of the models that have a review queue or an anchor.
    pub follow_ups: BTreeMap<String, FollowUp>,
    /// What they have to publish. It must be taken before the changes are stored.
    pub notices: Vec<Notice>,
    pub counts: BTreeMap<String, Counts>,
    pub views: BTreeMap<String, Arc<View>>,
    /// The models whose clock has moved since they were last found to have no check due.
    due: BTreeSet<String>,
    changed: BTreeSet<StateKey>,
    deleted: Vec<Change>,
}

impl Evaluator {
    /// All due checks must be taken with [`Self::check_next`] before the next message. That makes the outcome depend
    /// on the order of the messages alone.
    pub fn apply(&mut self, message: Message, plans: &Plans) {
        match message {
            Message::Part(part) if plans.contains_key(&part.model) => self.absorb(part),
            Message::Counts { model, counts } if model.is_empty() || plans.contains_key(&model) => {
                self.counts_of(&model).merge(&counts)
            }
            Message::Report { model, report } => {
                if let Some(timeline) = plans.get(&model) {
                    self.follow_up(report, timeline);
                }
            }
            Message::Progress(progress) => {
                self.clocks.entry(progress.topic.clone()).or_default().report(&progress);
                let reads_it = |model: &&String| {
                    plans.get(*model).is_some_and(|timeline| timeline.topics().any(|topic| *topic == progress.topic))
                };
                self.due.extend(self.monitors.keys().filter(reads_it).cloned());
                self.changed.extend([StateKey::Clock(progress.topic), StateKey::Due]);
            }
            Message::Part(_) | Message::Counts { .. } => {}
        }
    }

    fn absorb(&mut self, part: Part) {
        let (model, events) = (part.model.clone(), part.events());
        let (monitor, mut counts) = (self.monitor(&model), Counts::default());
        counts.after_check = monitor.missed_by(&part);
        if monitor.is_full_for(&part, limits::OPEN_PANES) {
            counts.leave_out(Limit::OpenPanes, events);
        } else if !monitor.absorb(part) {
            counts.leave_out(Limit::Versions, events);
        }
        if counts != Counts::default() {
            self.counts_of(&model).merge(&counts);
        }
    }

    fn follow_up(&mut self, report: Report, timeline: &Timeline) {
        let (model, is_shown) = (timeline.name().to_owned(), matches!(report, Report::Anchor(..)));
        let follow_up = self.follow_ups.entry(model.clone()).or_insert_with(|| FollowUp::new(&model));
        let notices = follow_up.take(report, timeline.newest());
        if is_shown {
            let before = self.views.get(&model).map(|view| (view.incidents.clone(), view.comparison.clone()));
            let (incidents, comparison) = before.unwrap_or_default();
            let mut view = View { incidents, comparison, ..View::default() };
            follow_up.show(&mut view, &notices);
            self.show(model, view, false);
        }
        self.notices.extend(notices);
    }

    fn show(&mut self, model: String, view: View, has_checked_events: bool) {
        let view = view.after(self.views.get(&model).map(Arc::as_ref), has_checked_events);
        self.views.insert(model.clone(), Arc::new(view));
        self.changed.insert(StateKey::View(model));
    }

    fn counts_of(&mut self, model: &str) -> &mut Counts {
        self.changed.insert(StateKey::Counts(model.to_owned()));
        self.counts.entry(model.to_owned()).or_default()
    }

    fn monitor(&mut self, model: &str) -> &mut Monitor {
        self.monitors.entry(model.to_owned()).or_insert_with(|| Monitor::new(model))
    }

    pub fn times(&self, timeline: &Timeline) -> Option<Times> {
        let model = &timeline.newest().model;
        let of_topic = |topic: &String| self.clocks.get(topic).map(|clocks| (clocks, &clocks.direct));
        let topics: Vec<_> = model.event_topics().iter().map(of_topic).collect::<Option<_>>()?;
        let direct: Vec<_> = topics.iter().map(|&(_, direct)| direct).collect();
        let events = Clock::joint(&direct);
        let Some(topic) = &model.labels.topic else { return Some(Times::both(events)) };
        let labels = self.clocks.get(topic).zip(direct.first()).map_or(Time::Until(NEVER), |(clocks, direct)| {
            Clocks::joined(&[(clocks, direct)], |lane| lane[0].unless_idle().unwrap_or(Time::End))
        });
        Some(Times { events, labels: labels.min(Clocks::joined(&topics, Clock::joint)), in_step: self.in_step })
    }

    pub fn check_next(&mut self, plans: &Plans) -> Option<Check> {
        while let Some(model) = self.due.first() {
            if let Some(check) = plans.get(model).and_then(|timeline| self.check(timeline)) {
                return Some(check);
            }
            self.due.pop_first();
            self.changed.insert(StateKey::Due);
        }
        None
    }

    fn check(&mut self, timeline: &Timeline) -> Option<Check> {
        let (model, times) = (timeline.name(), self.times(timeline)?);
        let monitor = self.monitors.get_mut(model)?;
        let followed_up = self.follow_ups.get(model).zip(self.views.get(model));
        monitor.followed_up =
            followed_up.map(|(own, view)| own.testimony(view.checked_at, timeline.newest().pane())).unwrap_or_default();
        let check = monitor.check_next(timeline, times, true)?;
        let mut view = check.view.clone();
        if let Some(follow_up) = self.follow_ups.get_mut(model) {
            let plan = timeline.at(view.checked_at.0 - 1);
            let notices = check.judged.map(|_| follow_up.check(&view, plan, timeline.newest())).unwrap_or_default();
            follow_up.show(&mut view, &notices);
            self.notices.extend(notices);
        }
        self.show(model.to_owned(), view, check.judged.is_some());
        let counts = self.counts_of(model);
        counts.label(LabelOutcome::NeverLabelled, check.unlabelled);
        counts.leave_out(Limit::Versions, check.unwatched);
        Some(check)
    }

    /// Forgets the models that have no plan any more, and resolves their incidents.
    pub fn retire_removed(&mut self, plans: &Plans) -> Vec<Alert> {
        let is_removed = |model: &String| !model.is_empty() && !plans.contains_key(model);
        self.changed
            .extend(self.counts.extract_if(.., |model, _| is_removed(model)).map(|(model, _)| StateKey::Counts(model)));
        self.changed
            .extend(self.views.extract_if(.., |model, _| is_removed(model)).map(|(model, _)| StateKey::View(model)));
        let mut alerts = Vec::new();
        let monitors = self.monitors.extract_if(.., |model, _| is_removed(model)).map(|(_, own)| own.retire());
        let follow_ups = self.follow_ups.extract_if(.., |model, _| is_removed(model)).map(|(_, own)| own.retire());
        for (resolved, deleted) in monitors.chain(follow_ups) {
            alerts.extend(resolved);
            self.deleted.extend(deleted);
        }
        alerts
    }

    /// What must be stored, with the position in the messages, for [`Self::restore`] to go on from here.
    pub fn take_changes(&mut self) -> Vec<Change> {
        let value = |key: StateKey| {
            let value = match &key {
                StateKey::Clock(topic) => self.clocks.get(topic).map(codec::encode),
                StateKey::Due => Some(codec::encode(&self.due)),
                StateKey::Counts(model) => self.counts.get(model).map(codec::encode),
                StateKey::View(model) => self.views.get(model).map(codec::encode),
                _ => None,
            };
            (key, value)
        };
        let mut changes = std::mem::take(&mut self.deleted);
        changes.extend(std::mem::take(&mut self.changed).into_iter().map(value));
        changes.extend(self.monitors.values_mut().flat_map(Monitor::take_changes));
        changes.extend(self.follow_ups.values_mut().flat_map(FollowUp::take_changes));
        changes
    }

    /// Takes one stored value. The order does not matter.
    pub fn restore(&mut self, key: StateKey, value: &[u8]) -> Result<(), DecodeError> {
        match key {
            StateKey::Clock(topic) => drop(self.clocks.insert(topic, codec::decode(value)?)),
            StateKey::Due => self.due = codec::decode(value)?,
            StateKey::Counts(model) => drop(self.counts.insert(model, codec::decode(value)?)),
            StateKey::View(model) => drop(self.views.insert(model, codec::decode(value)?)),
            StateKey::FollowUp(ref model) | StateKey::Sample(ref model, _) | StateKey::Queue(ref model, _) => {
                self.follow_ups.entry(model.clone()).or_insert_with(|| FollowUp::new(model)).restore(&key, value)?
            }
            StateKey::Monitor(ref model) | StateKey::Pane { ref model, .. } => {
                self.monitor(&model.clone()).restore(key, value)?
            }
        }
        Ok(())
    }
}
