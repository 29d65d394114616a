//! Retraining advice: when it is given, what it says, and when it ends.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use driftline::alerts::Stage::{Firing, Resolved, Updated};
use driftline::alerts::{Alert, Kind, Resolution, Severity, Stage};
use driftline::engine::clock::Time;
use driftline::engine::{Check, Counts, Folder, Monitor, Timeline, Times, View};
use driftline::time::{DAY, HOUR, Moment};
use serde_json::{Value, json};

use crate::labels::{detach, scored, too_sure};
use crate::support::*;

const HASTY: &str = "windows: [5m, 15m, 1h], retrain: {after: 1h}";

fn project(settings: &str) -> Project {
    Project::new(&format!("task: binary, {settings}"), &yesterday(30, |dice| scored(dice, 1.0, 0.0)))
}

/// 300 predictions a pane. In the `faulty` panes, three labels in ten are flipped.
fn concept_drift(panes: i64, faulty: Range<i64>) -> Vec<Value> {
    stream(0..panes, 300, |dice, pane| scored(dice, 1.0, if faulty.contains(&pane) { 0.3 } else { 0.0 }))
}

fn advice(alerts: &[Alert]) -> Vec<&Alert> {
    alerts.iter().filter(|alert| alert.kind == Kind::Retrain).collect()
}

fn story(alerts: &[Alert]) -> Vec<(Stage, &str)> {
    advice(alerts).into_iter().map(|alert| (alert.status, alert.causes[0].metric.as_str())).collect()
}

fn has(outcome: &Outcome, kind: Kind) -> bool {
    outcome.fired().iter().any(|alert| alert.kind == kind)
}

pub fn reported(kind: Kind) -> Alert {
    let (time, cause) =
        (Moment(START), json!({"columns": [], "metric": "agreement", "value": 0.5, "threshold": 0.8, "summary": ""}));
    let alert = json!({
        "id": "", "incident": "", "status": "firing", "kind": kind, "severity": "critical", "model": "m", "segment": {},
        "checked_at": time, "opened_at": time, "window": {"start": time, "end": time, "events": 0}, "summary": "it fell",
        "causes": [cause],
    });
    serde_json::from_value(alert).unwrap()
}

/// Drives a monitor that is restored from its stored state before every check, beside an incident judged elsewhere.
fn checks(timeline: &Timeline, events: &[Value], elsewhere: Option<(Kind, Range<i64>)>) -> Vec<Check> {
    let (mut folder, mut monitor) = (Folder::new(usize::MAX), Monitor::new("m"));
    let lines = events.iter().map(Value::to_string);
    decode(&timeline.schema, lines, |batch| folder.add(timeline, &batch, &mut Counts::default()));
    folder.panes.take_all().into_iter().for_each(|part| assert!(monitor.absorb(part)));
    let (mut stored, mut checks) = (BTreeMap::new(), Vec::new());
    for pane in 0.. {
        stored.extend(monitor.take_changes());
        monitor = Monitor::new("m");
        for (key, value) in &stored {
            value.iter().for_each(|value| monitor.restore(key.clone(), value).unwrap());
        }
        if let Some((kind, _)) = elsewhere.as_ref().filter(|(_, panes)| panes.contains(&pane)) {
            let mut alert = reported(*kind);
            alert.window.end = Moment(START + (pane + 1) * PANE);
            monitor.followed_up.push(alert);
        }
        let Some(check) = monitor.check_next(timeline, Times::both(Time::End), false) else { break };
        checks.push(check);
    }
    checks
}

fn monitored(timeline: &Timeline, events: &[Value], elsewhere: Option<(Kind, Range<i64>)>) -> Vec<Alert> {
    checks(timeline, events, elsewhere).into_iter().flat_map(|check| check.alerts).collect()
}

pub fn monitored_views(timeline: &Timeline, events: &[Value]) -> Vec<View> {
    checks(timeline, events, None).into_iter().map(|check| check.view).collect()
}

pub fn timeline(project: &Project) -> Timeline {
    Timeline::new(Vec::new(), Arc::new(project.plan()))
}

#[test]
fn a_lasting_fall_gets_one_piece_of_advice_with_its_range_and_command() {
    let outcome = project(HASTY).backtest(&concept_drift(60, 12..44));
    assert_eq!(story(&outcome.alerts), [(Firing, "retrain"), (Resolved, "retrain")]);
    let (fired, resolved) = (advice(&outcome.alerts)[0], advice(&outcome.alerts)[1]);
    assert!((24..30).contains(&pane_of(fired)) && (44..52).contains(&pane_of(resolved)), "{:?}", outcome.story());
    assert_eq!((fired.severity, resolved.resolution), (Severity::Warning, Some(Resolution::Recovered)));
    let (start, end) = (fired.window.start, fired.window.end);
    assert_eq!(
        (start.0, end, fired.window.events as i64),
        (START + HOUR, fired.checked_at, 300 * (end.0 - start.0) / PANE)
    );
    let command = format!("driftline export --model m --from {start} --to {end} --output retrain.parquet");
    assert!(fired.causes[0].summary == command && fired.summary.contains(&command), "{fired:#?}");
    assert!(fired.causes.iter().any(|cause| cause.metric == "log_loss"), "{fired:#?}");
}

#[test]
fn a_short_fall_the_default_patience_and_alerts_off_get_none() {
    for (settings, faulty) in
        [(HASTY, 12..18), ("windows: [5m, 1h]", 0..40), ("retrain: {after: 1h}, alerts: {off: [retrain]}", 0..40)]
    {
        let outcome = project(settings).backtest(&concept_drift(40, faulty));
        assert!(has(&outcome, Kind::Performance) && !has(&outcome, Kind::Retrain), "{settings}");
    }
}

#[test]
fn the_default_patience_is_288_checks() {
    let events = stream(0..300, 100, |dice, _| scored(dice, 1.0, 0.4));
    let outcome = project("windows: [15m]").backtest(&events);
    let [fired] = advice(&outcome.alerts)[..] else { panic!("{:?}", outcome.story()) };
    assert!((288..296).contains(&pane_of(fired)), "{fired:#?}");
}

#[test]
fn one_metric_and_its_near_duplicates_are_not_enough() {
    // A few large errors move the squared error, and hardly the absolute one.
    let event = |dice: &mut Dice, wild: f64| {
        let error = if dice.chance(wild) { dice.pick(&[-3.5, 3.5]) } else { dice.normal() };
        json!({"x": dice.normal(), "prediction": 50, "label": 50.0 + error})
    };
    let project = Project::new(&format!("task: regression, {HASTY}"), &yesterday(60, |dice| event(dice, 0.0)));
    let outcome = project.backtest(&stream(0..24, 3000, |dice, _| event(dice, 0.04)));
    assert!(has(&outcome, Kind::Performance) && !has(&outcome, Kind::Retrain), "{:#?}", outcome.alerts);
    let outcome = project.backtest(&stream(0..24, 500, |dice, _| event(dice, 0.4)));
    assert_eq!(story(&outcome.alerts), [(Firing, "retrain")]);
}

#[test]
fn estimates_need_the_validator_beside_them() {
    let unlabelled = |sharpness: f64| {
        let mut events = stream(0..30, 500, |dice, _| scored(dice, sharpness, 0.0));
        events.iter_mut().for_each(|event| event["label"] = Value::Null);
        events
    };
    let (timeline, validator) = (timeline(&project(HASTY)), Some((Kind::Validator, 0..30)));
    let alone = monitored(&timeline, &unlabelled(0.3), None);
    assert!(alone.iter().any(|alert| alert.kind == Kind::EstimatedPerformance) && story(&alone).is_empty());
    assert_eq!(story(&monitored(&timeline, &unlabelled(1.0), validator.clone())), []);
    assert_eq!(story(&monitored(&timeline, &unlabelled(0.3), validator)), [(Firing, "retrain")]);
}

#[test]
fn scores_that_still_rank_are_to_be_recalibrated_until_they_do_not() {
    let event = |dice: &mut Dice, pane| {
        let mut event = too_sure(dice);
        if pane >= 20 && dice.chance(0.5) {
            event["label"] = json!(dice.below(2));
        }
        event
    };
    let outcome = project(HASTY).backtest(&stream(0..40, 600, event));
    assert_eq!(story(&outcome.alerts), [(Firing, "recalibrate"), (Updated, "retrain")]);
    assert!(advice(&outcome.alerts)[0].summary.contains("`driftline calibrate --model m recalibrate.parquet`"));
}

#[test]
fn a_broken_column_is_to_be_mended_and_its_late_labels_blame_no_model() {
    let mut events = concept_drift(70, 6..40);
    events[6 * 300..40 * 300].iter_mut().for_each(|event| event["x"] = Value::Null);
    let outcome = project(HASTY).backtest(&events);
    assert_eq!(story(&outcome.alerts), [(Firing, "mend_pipeline"), (Resolved, "mend_pipeline")]);
    assert_eq!(advice(&outcome.alerts)[0].causes[0].columns, ["x"]);

    let labels = detach(&mut events, |_, _| Some(4 * HOUR));
    let outcome = project(&format!("{HASTY}, labels: {{topic: labels}}")).backtest_joined(&events, &labels);
    assert!(has(&outcome, Kind::Performance) && !has(&outcome, Kind::Retrain), "{:?}", outcome.story());
}

#[test]
fn a_fall_that_outlasts_the_mending_is_the_models_and_leaves_out_the_broken_time() {
    let alerts = monitored(&timeline(&project(HASTY)), &concept_drift(60, 0..60), Some((Kind::Anchor, 0..20)));
    assert_eq!(story(&alerts), [(Firing, "mend_pipeline"), (Updated, "retrain")]);
    assert_eq!(advice(&alerts)[1].window.start.0, START + 21 * PANE);
}

#[test]
fn late_labels_count_in_the_time_of_their_predictions() {
    let mut events = concept_drift(40, 12..40);
    let labels = detach(&mut events, |_, _| Some(DAY));
    let outcome = project(&format!("{HASTY}, labels: {{topic: labels}}")).backtest_joined(&events, &labels);
    let [fired] = advice(&outcome.alerts)[..] else { panic!("{:?}", outcome.story()) };
    assert!(fired.checked_at.0 > START + DAY + 2 * HOUR && fired.window.end.0 < START + 3 * HOUR, "{fired:#?}");
}

#[test]
fn two_falls_in_two_batches_of_labels_are_not_one_long_fall() {
    let is_faulty = |pane| (18..36).contains(&pane) || (84..108).contains(&pane);
    let mut events = stream(0..108, 200, |dice, pane| scored(dice, 1.0, if is_faulty(pane) { 0.4 } else { 0.0 }));
    let mut labels = detach(&mut events, |_, _| Some(0));
    for (index, label) in labels.iter_mut().enumerate() {
        label["timestamp"] = json!(START + if index < 24 * 200 { 2 * HOUR } else { 10 * HOUR });
    }
    let outcome =
        project("windows: [5m, 15m], retrain: {after: 3h}, labels: {topic: labels}").backtest_joined(&events, &labels);
    assert!(has(&outcome, Kind::Performance) && !has(&outcome, Kind::Retrain), "{:?}", outcome.story());
}

#[test]
fn advice_ends_with_a_new_profile_a_new_version_or_a_silencing() {
    let (events, before) = (concept_drift(60, 0..60), Arc::new(project(HASTY).plan()));
    let refreshed = Project::new(&format!("task: binary, {HASTY}"), &yesterday(30, |dice| scored(dice, 1.0, 0.3)));
    let silenced = |kinds: &str| project(&format!("{HASTY}, alerts: {{off: [{kinds}]}}"));
    for (project, resolution) in [
        (refreshed, Resolution::Recovered),
        (silenced("retrain"), Resolution::Silenced),
        (silenced("performance, calibration"), Resolution::Silenced),
    ] {
        let mut plan = project.plan();
        plan.from = START + 2 * HOUR;
        let alerts = monitored(&Timeline::new(vec![before.clone()], Arc::new(plan)), &events, None);
        let endings: Vec<_> = advice(&alerts).iter().map(|alert| alert.resolution).collect();
        assert_eq!(endings, [None, Some(resolution)]);
    }
    let mut events = concept_drift(50, 0..30);
    events.iter_mut().enumerate().for_each(|(index, event)| event["version"] = json!(usize::from(index >= 30 * 300)));
    let outcome = project(HASTY).backtest(&events);
    let endings: Vec<_> =
        advice(&outcome.alerts).iter().map(|alert| (alert.version.as_deref(), alert.resolution)).collect();
    assert_eq!(endings, [(Some("0"), None), (Some("0"), Some(Resolution::Retired))]);
}
