//! The steps of a check: the traffic, each version's events, and each version's labels.

use std::collections::BTreeMap;

use super::{Check, Monitor, named, occasion};
use crate::alerts::{Alert, Incidents, Kind, Resolution, WindowSpan, impact};
use crate::checks::traffic;
use crate::engine::grading::Session;
use crate::engine::{Plan, Sheet, VersionView};
use crate::judge::Assessment;
use crate::time::{Calendar, Millis, Moment};

fn is_about_events(kind: Kind) -> bool {
    !matches!(kind, Kind::Traffic | Kind::Retrain) && !kind.needs_labels()
}

impl Monitor {
    /// Judges the traffic, and which versions it is of.
    pub(super) fn check_arrivals(&mut self, plan: &Plan, end: Millis, check: &mut Check) {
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

    pub(super) fn check_events(&mut self, plan: &Plan, end: Millis, check: &mut Check) {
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

    pub(super) fn grade(&mut self, plan: &Plan, now: Millis, check: &mut Check) {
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
