//! Whether the model is still right: with labels that come late, unevenly or never.

use driftline::alerts::Kind::{self, Calibration, EstimatedPerformance, FeatureDrift, Performance};
use driftline::alerts::{Alert, Quality, Resolution, Severity, Stage};
use driftline::engine::LabelOutcome;
use driftline::results::Status;
use driftline::time::{DAY, HOUR, Millis};
use serde_json::{Value, json};

use crate::support::*;

fn sigmoid(odds: f64) -> f64 {
    1.0 / (1.0 + (-odds).exp())
}

/// A calibrated model whose odds are scaled by `sharpness`, and of whose labels a share is flipped.
pub fn scored(dice: &mut Dice, sharpness: f64, flipped: f64) -> Value {
    let score = sigmoid(sharpness * (2.0 * dice.normal() - 0.8));
    let label = dice.chance(score) != dice.chance(flipped);
    json!({"x": dice.normal(), "shop": dice.pick(&["a", "a", "a", "b"]), "score": score, "prediction": u8::from(score > 0.5), "label": u8::from(label)})
}

fn project(settings: &str) -> Project {
    Project::new(&format!("task: binary, {settings}"), &yesterday(60, |dice| scored(dice, 1.0, 0.0)))
}

/// Takes the labels out of the events. `delay` says how late each comes, if it does.
pub fn detach(events: &mut [Value], mut delay: impl FnMut(&mut Dice, &Value) -> Option<Millis>) -> Vec<Value> {
    let mut dice = Dice::new(7);
    let label = |(id, event): (usize, &mut Value)| {
        event["id"] = json!(id);
        let label = event.as_object_mut().unwrap().remove("label").unwrap();
        Some(
            json!({"id": id, "timestamp": event["timestamp"].as_i64().unwrap() + delay(&mut dice, &label)?, "label": label, "model": event["model"]}),
        )
    };
    events.iter_mut().enumerate().filter_map(label).collect()
}

fn of_kind(outcome: &Outcome, kind: Kind) -> Vec<&Alert> {
    outcome.fired().into_iter().filter(|alert| alert.kind == kind).collect()
}

/// 300 predictions a pane, of which a fifth of the labels are flipped from the pane `from` on.
fn concept_drift(panes: i64, from: i64) -> Vec<Value> {
    stream(0..panes, 300, |dice, pane| scored(dice, 1.0, if pane >= from { 0.2 } else { 0.0 }))
}

#[test]
fn labels_a_week_late_raise_performance_for_the_time_of_their_predictions() {
    let mut events = concept_drift(60, 30);
    let labels = detach(&mut events, |dice, _| Some(7 * DAY + dice.below(2 * HOUR as usize) as Millis - HOUR));
    let outcome = project("labels: {topic: labels}").backtest_joined(&events, &labels);
    let [alert] = of_kind(&outcome, Performance)[..] else { panic!("{:#?}", outcome.alerts) };
    assert!((7 * DAY + 18 * PANE..7 * DAY + 48 * PANE).contains(&(alert.checked_at.0 - START)), "{alert:#?}");
    assert!(
        (31 * PANE..48 * PANE).contains(&(alert.window.end.0 - START)) && alert.window.coverage < Some(1.0),
        "{alert:#?}"
    );
    assert_eq!(alert.severity, Severity::Critical);
}

#[test]
fn a_daily_batch_of_labels_hides_no_hour() {
    let mut events =
        stream(0..288, 100, |dice, pane| scored(dice, 1.0, if (100..118).contains(&pane) { 0.3 } else { 0.0 }));
    let mut labels = detach(&mut events, |_, _| Some(0));
    labels.iter_mut().for_each(|label| label["timestamp"] = json!(START + DAY + HOUR));
    let outcome = project("labels: {topic: labels}").backtest_joined(&events, &labels);
    let stages: Vec<_> =
        outcome.alerts.iter().filter(|alert| alert.kind == Performance).map(|alert| alert.status).collect();
    assert_eq!(stages, [Stage::Firing, Stage::Resolved]);
}

#[test]
fn labels_that_come_sooner_for_one_class_raise_nothing_and_hide_nothing() {
    for (sooner, lag) in [(1, 6 * HOUR), (0, 6 * HOUR), (1, HOUR)] {
        for (from, incidents) in [(i64::MAX, 0), (80, 1)] {
            let mut events = concept_drift(160, from);
            let labels = detach(&mut events, |dice, label| {
                Some(dice.below(if *label == sooner { PANE } else { lag } as usize) as Millis)
            });
            let outcome = project("labels: {topic: labels}").backtest_joined(&events, &labels);
            assert_eq!(of_kind(&outcome, Performance).len(), incidents, "class {sooner} sooner: {:#?}", outcome.alerts);
            assert!(incidents > 0 || outcome.alerts.is_empty(), "class {sooner} sooner: {:#?}", outcome.alerts);
        }
    }
}

#[test]
fn positives_only_labels_raise_nothing_false_with_or_without_an_assumed_label() {
    let assuming = "labels: {topic: labels, assume: {label: 0, after: 1h}}";
    for (settings, from, incidents) in
        [("labels: {topic: labels}", i64::MAX, 0), (assuming, i64::MAX, 0), (assuming, 30, 1)]
    {
        let mut events = concept_drift(60, from);
        let whole = project("").backtest(&events);
        let labels = detach(&mut events, |dice, label| (*label == 1).then(|| dice.below(HOUR as usize) as Millis));
        let outcome = project(settings).backtest_joined(&events, &labels);
        assert_eq!(of_kind(&outcome, Performance).len(), incidents, "{:#?}", outcome.alerts);
        assert!(incidents > 0 || outcome.alerts.is_empty(), "{:#?}", outcome.alerts);
        if settings == assuming {
            assert_eq!(
                ["f1", "log_loss"].map(|metric| outcome.value(20, metric, "")),
                ["f1", "log_loss"].map(|metric| whole.value(20, metric, ""))
            );
        }
    }
}

#[test]
fn every_label_is_counted_once_whatever_became_of_it() {
    let event = |id: &str| json!({"id": id, "timestamp": START, "score": 0.9});
    let label = |id: &str, label: Value, delay: Millis| json!({"id": id, "label": label, "timestamp": START + delay});
    let events =
        [event("once"), event("twice"), event("twice"), event("late"), event("never"), event("odd"), event("")];
    let labels = [
        label("once", json!(true), 1),
        label("twice", json!("1.0"), 1),
        label("twice", json!(0), 2),
        label("late", json!(1), 2 * HOUR),
        label("orphan", json!(1), 1),
        label("odd", json!("maybe"), 1),
    ];
    let outcome = project("labels: {topic: labels, max_delay: 1h}").backtest_joined(&events, &labels);
    use LabelOutcome::*;
    let expected = [
        (Joined, 2),
        (Early, 1),
        (Duplicate, 1),
        (TooLate, 1),
        (Unusable, 1),
        (RepeatedPrediction, 1),
        (PredictionWithoutId, 1),
    ];
    assert_eq!(outcome.counts.labels, expected.into());
    assert_eq!(outcome.value(0, "accuracy", ""), 1.0);
}

#[test]
fn figures_are_of_the_rows_with_labels_and_carry_their_coverage() {
    let mut events = stream(0..1, 400, |dice, _| scored(dice, 1.0, 0.0));
    events.iter_mut().skip(100).for_each(|event| event["label"] = Value::Null);
    let right = events[..100].iter().filter(|event| event["label"] == event["prediction"]).count();
    let outcome = project("").backtest(&events);
    let row = outcome.figure(0, "accuracy", None);
    assert_eq!((row.value, row.coverage, row.events), (Some(right as f64 / 100.0), Some(0.25), 400));
}

#[test]
fn a_window_with_one_class_has_the_figures_that_are_defined() {
    let outcome =
        project("").backtest(&stream(0..1, 50, |_, _| json!({"x": 0.1, "score": 0.1, "prediction": 0, "label": 0})));
    let values = ["accuracy", "precision", "recall", "roc_auc"].map(|metric| outcome.figure(0, metric, None).value);
    assert_eq!(values, [Some(1.0), None, None, None]);
    assert_eq!(
        (outcome.value(0, "confusion", "0 as 0"), outcome.figure(0, "roc_auc", None).status),
        (50.0, Status::Insufficient)
    );
}

#[test]
fn only_deterioration_alerts() {
    let outcome = project("").backtest(&stream(0..12, 500, |dice, _| scored(dice, 2.0, 0.0)));
    assert!(outcome.fired().iter().all(|alert| alert.kind == Kind::PredictionDrift), "{:#?}", outcome.alerts);
}

#[test]
fn an_alert_says_whether_the_estimate_foresaw_the_fall() {
    let summary = |sharpness, flipped| {
        let outcome = project("").backtest(&stream(0..4, 3000, |dice, _| scored(dice, sharpness, flipped)));
        (of_kind(&outcome, Performance)[0].summary.clone(), of_kind(&outcome, EstimatedPerformance).len())
    };
    let (changed, harder) = (summary(1.0, 0.2), summary(0.4, 0.0));
    assert!(
        changed.0.starts_with("accuracy fell from 0.7")
            && changed.0.ends_with("the relationship between inputs and outcome changed")
            && changed.1 == 0,
        "{changed:?}"
    );
    assert!(harder.0.ends_with("in the inputs or the predictions") && harder.1 == 1, "{harder:?}");
}

#[test]
fn drift_is_critical_only_while_quality_is_hurt() {
    let event = |dice: &mut Dice, pane| {
        let mut event = scored(dice, 1.0, if (8..16).contains(&pane) { 0.3 } else { 0.0 });
        event["x"] = json!(dice.normal() + 1.0);
        event
    };
    let outcome = project("").backtest(&stream(0..24, 1000, event));
    let drift = outcome.alerts.iter().filter(|alert| alert.kind == FeatureDrift);
    let story: Vec<_> =
        drift.map(|alert| (pane_of(alert) / 4 * 4, alert.severity, alert.quality.as_ref().unwrap().state)).collect();
    assert_eq!(
        story,
        [
            (0, Severity::Warning, Quality::Steady),
            (8, Severity::Critical, Quality::Hurt),
            (16, Severity::Warning, Quality::Steady)
        ]
    );
}

#[test]
fn a_segment_whose_results_are_hurt_is_named() {
    let event = |dice: &mut Dice, _| {
        let (mut event, other) = (scored(dice, 1.0, 0.0), dice.chance(0.5));
        event["label"] = if event["shop"] == "b" { json!(u8::from(other)) } else { event["label"].take() };
        event
    };
    let outcome = project("segments: [shop]").backtest(&stream(0..20, 1000, event));
    assert_eq!(
        of_kind(&outcome, Performance).iter().map(|alert| alert.segment.get("shop").cloned()).collect::<Vec<_>>(),
        [Some("b".to_owned())],
        "{:?}",
        outcome
            .alerts
            .iter()
            .map(|alert| (pane_of(alert), alert.status, &alert.segment, &alert.summary))
            .collect::<Vec<_>>()
    );
}

pub fn too_sure(dice: &mut Dice) -> Value {
    let mut event = scored(dice, 1.0, 0.0);
    let score = event["score"].as_f64().unwrap();
    event["score"] = json!(sigmoid(2.5 * (score / (1.0 - score)).ln()));
    event
}

#[test]
fn overconfidence_raises_calibration() {
    let outcome = project("").backtest(&stream(0..10, 1000, |dice, _| too_sure(dice)));
    assert!(of_kind(&outcome, Calibration)[0].summary.contains("come true"), "{:#?}", outcome.alerts);
    assert!(outcome.value(0, "overconfidence", "") > 0.08);
    assert!(
        outcome.value(0, "reliability_claimed", "bin 10") > outcome.value(0, "reliability_observed", "bin 10") + 0.05
    );
}

#[test]
fn calibrate_finds_the_correction_and_estimates_apply_it() {
    let project = Project::new("task: binary", &rows(20_000, too_sure));
    assert!(project.run("calibrate").contains("It lowers the log loss by"));
    let correction: Value = serde_json::from_str(&project.read("calibration.json")).unwrap();
    assert!(
        correction["method"] == "platt" && (correction["curves"][0]["slope"].as_f64().unwrap() - 0.4).abs() < 0.02,
        "{correction}"
    );
    let outcome = project.backtest(&stream(0..1, 20_000, |dice, _| too_sure(dice)));
    assert!(
        (outcome.value(0, "estimated_accuracy", "") - outcome.value(0, "accuracy", "")).abs()
            < outcome.value(0, "estimated_accuracy_band", "")
    );
    assert!(self::project("").run("calibrate").contains("the scores need no correction"));
}

#[test]
fn the_positive_class_is_the_one_that_the_scores_favour() {
    let event = |dice: &mut Dice| {
        let mut event = scored(dice, 1.0, 0.0);
        ["prediction", "label"]
            .into_iter()
            .for_each(|role| event[role] = json!(if event[role] == 1 { "fraud" } else { "ok" }));
        event
    };
    assert!(
        Project::new("task: binary", &rows(3000, event))
            .backtest(&stream(0..1, 2000, |dice, _| event(dice)))
            .value(0, "roc_auc", "")
            > 0.8
    );
}

#[test]
fn a_regressions_error_is_estimated_from_its_features() {
    let event = |dice: &mut Dice, shift: f64| {
        let (x, prediction) = ((dice.normal() + shift).clamp(-2.0, 2.0), 100.0 + 10.0 * dice.normal());
        json!({"x": x, "prediction": prediction, "label": prediction + (0.5 * x).exp() * dice.normal()})
    };
    let outcome = Project::new("task: regression", &yesterday(100, |dice| event(dice, 0.0))).backtest(&stream(
        0..2,
        5000,
        |dice, pane| event(dice, pane as f64),
    ));
    for (pane, metric) in [(0, "mae"), (1, "mae"), (1, "rmse")] {
        assert!(
            (outcome.value(pane, &format!("estimated_{metric}"), "") / outcome.value(pane, metric, "") - 1.0).abs()
                < 0.05,
            "{metric} in pane {pane}"
        );
    }
    assert_eq!(of_kind(&outcome, EstimatedPerformance).iter().map(|alert| pane_of(alert)).collect::<Vec<_>>(), [1]);
}

#[test]
fn a_ranking_alerts_when_it_misses_or_narrows() {
    let event = |dice: &mut Dice, catalogue: usize, hits: f64| {
        let items: Vec<_> = (0..5).map(|_| dice.below(catalogue)).collect();
        json!({"x": 1, "label": [if dice.chance(hits) { dice.pick(&items) } else { 9999 }], "prediction": items})
    };
    let project = Project::new("task: ranking, labels: {top_k: 5}", &yesterday(40, |dice| event(dice, 2000, 0.5)));
    for (catalogue, hits, metric) in [(2000, 0.5, None), (2000, 0.2, Some("at_k")), (300, 0.5, Some("coverage"))] {
        let outcome = project.backtest(&stream(0..12, 500, |dice, _| event(dice, catalogue, hits)));
        assert_eq!(
            of_kind(&outcome, Performance).first().map(|alert| alert.causes[0].metric.split_once('_').unwrap().1),
            metric,
            "{:#?}",
            outcome.alerts
        );
    }
}

#[test]
fn slow_labels_are_judged_although_some_came_at_once() {
    let mut events = stream(0..700, 60, |dice, _| scored(dice, 1.0, 0.0));
    let mut labels = detach(&mut events, |_, _| Some(0));
    for (index, label) in labels.iter_mut().enumerate().filter(|(index, _)| index % 3 > 0) {
        (label["timestamp"], label["label"]) =
            (json!(label["timestamp"].as_i64().unwrap() + 2 * DAY), json!(index / 3 % 2));
    }
    let outcome = project("labels: {topic: labels}").backtest_joined(&events, &labels);
    let alert = of_kind(&outcome, Performance)[0];
    assert!(
        (2 * DAY..2 * DAY + 6 * HOUR).contains(&(alert.checked_at.0 - START)) && alert.window.end.0 < START + 6 * HOUR,
        "{alert:#?}"
    );
}

#[test]
fn a_version_is_graded_after_its_redeployment_and_then_retires() {
    let mut events = stream(0..200, 100, |dice, pane| scored(dice, 1.0, if pane < 40 { 0.4 } else { 0.0 }));
    events.iter_mut().enumerate().for_each(|(index, event)| event["version"] = json!(usize::from(index >= 4000)));
    let labels = detach(&mut events, |_, _| Some(8 * HOUR));
    let outcome = project("labels: {topic: labels}").backtest_joined(&events, &labels);
    let story: Vec<_> = outcome
        .alerts
        .iter()
        .filter(|alert| alert.kind == Performance)
        .map(|alert| (alert.version.as_deref(), alert.resolution))
        .collect();
    assert_eq!(story, [(Some("0"), None), (Some("0"), Some(Resolution::Retired))]);
}

#[test]
fn a_stray_ancient_event_or_a_placeholder_label_costs_nothing() {
    let mut events = concept_drift(3, i64::MAX);
    let labels = detach(&mut events, |_, _| Some(PANE));
    let pending = labels.iter().map(|label| json!({"id": label["id"], "label": "pending"}));
    events.push(json!({"id": "stray", "timestamp": "0001-01-01T00:00:00Z", "score": 0.5}));
    let outcome = project("windows: [5m], labels: {topic: labels}")
        .backtest_joined(&events, &pending.chain(labels.clone()).collect::<Vec<_>>());
    assert_eq!(outcome.figure(2, "label_coverage", None).value, Some(1.0));
}

#[test]
fn labels_of_flagged_cases_alone_raise_nothing() {
    let mut events = concept_drift(80, i64::MAX);
    events
        .iter_mut()
        .filter(|event| event["score"].as_f64() < Some(0.3))
        .for_each(|event| event["label"] = Value::Null);
    let outcome = project("").backtest(&events);
    outcome.assert_quiet();
    assert!(outcome.value(79, "accuracy", "") < 0.76);
}

#[test]
fn one_wild_label_shows_in_the_figures_and_pages_no_one() {
    let event = |dice: &mut Dice| json!({"x": dice.normal(), "prediction": 50, "label": 50.0 + dice.normal().exp()});
    let mut events = stream(0..40, 40, |dice, _| event(dice));
    events[20 * 40]["label"] = json!(99_999);
    let outcome = Project::new("task: regression", &yesterday(40, event)).backtest(&events);
    outcome.assert_quiet();
    assert!(outcome.value(20, "mae", "") > 2000.0);
}
