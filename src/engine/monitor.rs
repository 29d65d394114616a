//! One model's panes, checks and incidents.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::clock::Time;
use super::state::{Change, StateKey};
use super::{Part, Plan, Timeline, VersionView, View};
use crate::alerts::{Alert, Incidents, Kind, Occasion, Resolution, WindowSpan};
use crate::checks::traffic::{self, Traffic};
use crate::codec::{self, DecodeError};
use crate::judge::{Assessment, Memory};
use crate::limits;
use crate::results::Results;
use crate::summary::Windows;
use crate::time::{Calendar, Millis, Moment};

/// A version is retired when its model has had traffic in this many checks since its last event, and it would have
/// had this many events of that.
const RETIRE_AFTER_CHECKS: u32 = 12;
const RETIRE_AFTER_EVENTS: f64 = 20.0;

/// What one check produced.
pub struct Check {
    pub alerts: Vec<Alert>,
    pub results: Vec<Results>,
    pub view: View,
    /// Whether any window had events enough.
    pub judged: bool,
}

pub struct Monitor {
    model: String,
    state: State,
    state_changed: bool,
    /// By version and profile.
    series: BTreeMap<(String, u64), Windows>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The start of the next pane to check.
    next: Option<Millis>,
    empty_checks: u32,
    versions: BTreeMap<String, Version>,
    traffic: Traffic,
    incidents: Incidents,
}

#[derive(Serialize, Deserialize)]
struct Version {
    profile: u64,
    memory: Memory,
    /// Its share of the model's events when it last had some, and what it has missed since.
    share: f64,
    missed_checks: u32,
    missed_events: f64,
}

fn named(version: &str) -> Option<&str> {
    Some(version).filter(|version| !version.is_empty())
}

impl Monitor {
    pub fn new(model: &str) -> Self {
        Self { model: model.to_owned(), state: State::default(), state_changed: false, series: BTreeMap::new() }
    }

    /// Keeps nothing of a version that is one too many.
    pub fn absorb(&mut self, part: Part) {
        let live = self.series.iter().filter(|(_, windows)| !windows.is_empty()).map(|((version, _), _)| version);
        let versions: std::collections::BTreeSet<_> = live.collect();
        // Versions that wait in a backlog follow each other, so more of them are held than are watched at once.
        let has_room = versions.len() < 8 * limits::VERSIONS || versions.contains(&part.version);
        if has_room {
            self.series.entry((part.version, part.profile)).or_default().add(part.start, part.summary);
        }
    }

    fn first_pane_from(&self, start: Millis) -> Option<Millis> {
        self.series.values().filter_map(|windows| Some(windows.panes(start..Millis::MAX).next()?.0)).min()
    }

    /// Runs the next check, if `time` allows one.
    pub fn check_next(&mut self, timeline: &Timeline, time: Time, with_figures: bool) -> Option<Check> {
        let waiting = self.first_pane_from(self.state.next.unwrap_or(Millis::MIN));
        let start = if self.state.empty_checks < limits::EMPTY_CHECKS {
            self.state.next.or(waiting)
        } else {
            waiting.or(self.state.next)
        }?;
        let plan = timeline.at(start);
        let end = crate::time::pane_start(start, plan.pane()) + plan.pane();
        let is_due = match time {
            Time::Until(time) => end + plan.model.lateness.0 <= time,
            Time::End => waiting.is_some(),
        };
        is_due.then(|| self.check(plan, end, with_figures))
    }

    fn check(&mut self, plan: &Plan, end: Millis, with_figures: bool) -> Check {
        let mut events: BTreeMap<String, i64> = BTreeMap::new();
        for ((version, _), windows) in &self.series {
            windows
                .panes(end - plan.pane()..end)
                .for_each(|(_, pane)| *events.entry(version.clone()).or_default() += pane.summary.rows());
        }
        let total: i64 = events.values().sum();
        self.state.next = Some(end);
        self.state.empty_checks = if total == 0 { self.state.empty_checks.saturating_add(1) } else { 0 };
        self.state_changed = true;

        let view = View { checked_at: Moment(end), versions: Vec::new(), incidents: Vec::new() };
        let mut check = Check { alerts: Vec::new(), results: Vec::new(), view, judged: false };
        let newest = WindowSpan { start: Moment(end - plan.pane()), end: Moment(end), events: total as u64 };
        self.check_traffic(plan, newest, with_figures, &mut check);
        for retired in self.follow_versions(plan, &events, total) {
            let ending = |alert: &Alert| (alert.kind != Kind::Traffic).then_some(Resolution::Retired);
            check
                .alerts
                .extend(self.state.incidents.update(&occasion(&self.model, &retired, newest, &ending), Vec::new()));
        }
        for (name, version) in &mut self.state.versions {
            let windows = self.series.entry((name.clone(), version.profile)).or_default();
            let Assessment { concerns, silenced, judged, newest, blocks, ratios } =
                plan.edition(name).judge(&plan.model).check(windows, end, &mut version.memory, with_figures);
            let ending = |alert: &Alert| match alert.kind {
                Kind::Traffic => None,
                kind if plan.model.alerts.off.contains(&kind) => Some(Resolution::Silenced),
                kind if silenced.contains(&(kind, alert.segment.clone().pop_first())) => Some(Resolution::Silenced),
                _ => judged.then_some(Resolution::Recovered),
            };
            check.alerts.extend(self.state.incidents.update(&occasion(&self.model, name, newest, &ending), concerns));
            check.judged |= judged;
            check.view.versions.push(VersionView::new(named(name), &blocks, ratios));
            check.results.push(Results {
                model: self.model.clone(),
                version: named(name).map(str::to_owned),
                checked_at: Moment(end),
                blocks,
            });
        }
        for ((name, profile), windows) in &mut self.series {
            if self.state.versions.get(name).is_none_or(|version| version.profile != *profile) {
                windows.forget_before(end);
                windows.rest();
            }
        }
        check.view.incidents = self.state.incidents.standing().to_vec();
        check
    }

    fn check_traffic(&mut self, plan: &Plan, newest: WindowSpan, with_figures: bool, check: &mut Check) {
        let (windows, calendar) = (plan.model.window_lengths(), Calendar::named_or_utc(&plan.model.timezone));
        let context = traffic::Context {
            pane: plan.pane(),
            windows: &windows,
            calendar: &calendar,
            activity: plan.edition("").profile.activity.as_ref(),
        };
        let (blocks, concern) = self.state.traffic.check(newest.end.0, newest.events, &context);
        let is_on = !plan.model.alerts.off.contains(&Kind::Traffic);
        let ending = |alert: &Alert| {
            (alert.kind == Kind::Traffic).then_some(if is_on { Resolution::Recovered } else { Resolution::Silenced })
        };
        let concerns = concern.into_iter().filter(|_| is_on).collect();
        check.alerts.extend(self.state.incidents.update(&occasion(&self.model, "", newest, &ending), concerns));
        if with_figures && is_on {
            check.view.versions.push(VersionView::new(None, &blocks, Vec::new()));
            check.results.push(Results { model: self.model.clone(), version: None, checked_at: newest.end, blocks });
        }
    }

    /// Starts watching new versions, moves each to the plan's profile, and returns those that have retired.
    fn follow_versions(&mut self, plan: &Plan, events: &BTreeMap<String, i64>, total: i64) -> Vec<String> {
        let versions = &mut self.state.versions;
        let mut newcomers: Vec<_> = events.iter().filter(|(name, _)| !versions.contains_key(*name)).collect();
        newcomers.sort_by_key(|(_, events)| std::cmp::Reverse(**events));
        for (name, _) in newcomers.into_iter().take(limits::VERSIONS.saturating_sub(versions.len())) {
            let profile = plan.edition(name).profile.id;
            let elder = versions
                .values()
                .filter(|version| version.profile == profile)
                .max_by(|a, b| a.share.total_cmp(&b.share));
            let memory = elder.map(|elder| elder.memory.inherited()).unwrap_or_default();
            versions
                .insert(name.clone(), Version { profile, memory, share: 0.0, missed_checks: 0, missed_events: 0.0 });
        }
        for (name, version) in versions.iter_mut() {
            let profile = plan.edition(name).profile.id;
            if version.profile != profile {
                (version.profile, version.memory) = (profile, Memory::default());
            }
            if let Some(&own) = events.get(name) {
                // The last pane before a hand-over has few of its events, so the share falls only slowly.
                let share = (own as f64 / (total as f64 + version.missed_events / version.share.max(1e-12)))
                    .max(0.5 * version.share);
                (version.share, version.missed_checks, version.missed_events) = (share, 0, 0.0);
            } else if total > 0 {
                version.missed_checks += 1;
                version.missed_events += version.share * total as f64;
            }
        }
        let is_retired = |_: &String, version: &mut Version| {
            version.missed_checks >= RETIRE_AFTER_CHECKS && version.missed_events >= RETIRE_AFTER_EVENTS
        };
        versions.extract_if(.., is_retired).map(|(name, _)| name).collect()
    }

    /// Resolves every incident and deletes all that is stored, for a model that has left the config.
    pub fn retire(mut self) -> (Vec<Alert>, Vec<Change>) {
        let end = Moment(self.state.next.unwrap_or_default());
        let versions: std::collections::BTreeSet<_> =
            self.state.incidents.standing().iter().map(|alert| alert.version.clone().unwrap_or_default()).collect();
        let window = WindowSpan { start: end, end, events: 0 };
        let resolve = |version: String| {
            self.state
                .incidents
                .update(&occasion(&self.model, &version, window, &|_| Some(Resolution::Retired)), Vec::new())
        };
        let alerts = versions.into_iter().flat_map(resolve).collect();
        self.series.values_mut().for_each(|windows| windows.forget_before(Millis::MAX));
        self.state_changed = false;
        let mut changes = self.take_changes();
        changes.push((StateKey::Monitor(self.model), None));
        (alerts, changes)
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        for ((version, profile), windows) in &mut self.series {
            let key = |start| StateKey::Pane {
                model: self.model.clone(),
                version: version.clone(),
                profile: *profile,
                start,
            };
            changes.extend(windows.take_changes().map(|(start, summary)| (key(start), summary.map(codec::encode))));
        }
        self.series.retain(|_, windows| !windows.is_empty());
        if std::mem::take(&mut self.state_changed) {
            changes.push((StateKey::Monitor(self.model.clone()), Some(codec::encode(&self.state))));
        }
        changes
    }

    pub fn restore(&mut self, key: StateKey, value: &[u8]) -> Result<(), DecodeError> {
        match key {
            StateKey::Pane { version, profile, start, .. } => {
                self.series.entry((version, profile)).or_default().restore(start, codec::decode(value)?)
            }
            _ => self.state = codec::decode(value)?,
        }
        Ok(())
    }
}

fn occasion<'a>(
    model: &'a str,
    version: &'a str,
    window: WindowSpan,
    ending: &'a dyn Fn(&Alert) -> Option<Resolution>,
) -> Occasion<'a> {
    Occasion { model, version: named(version), checked_at: window.end, window, ending }
}
