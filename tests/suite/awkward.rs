//! Ordinary data on which drift tools have given wrong answers.

use driftline::alerts::Kind;
use driftline::results::Status;
use driftline::stats::moments::Moments;
use serde_json::{Value, json};

use crate::support::*;

fn normal(dice: &mut Dice) -> Value {
    json!({"x": dice.normal()})
}

/// Three panes of 1,000 live values of `x`, against 5,000 in the reference.
fn compare(mut before: impl FnMut(&mut Dice) -> Value, mut after: impl FnMut(&mut Dice) -> Value) -> Outcome {
    Project::new("", &rows(5000, |dice| json!({"x": before(dice)}))).backtest(&stream(
        0..3,
        1000,
        |dice, _| json!({"x": after(dice)}),
    ))
}

fn ten_columns(dice: &mut Dice, null: Option<usize>) -> Value {
    Value::Object(
        (0..10).map(|column| (format!("x{column}"), json!((null != Some(column)).then(|| dice.normal())))).collect(),
    )
}

#[test]
fn the_reference_replayed_is_quiet() {
    let day =
        yesterday(100, |dice| json!({"x": dice.normal().exp(), "y": dice.below(7), "c": dice.pick(&["a", "a", "b"])}));
    Project::new("", &day).backtest(&day).assert_quiet();
}

#[test]
fn a_tiny_shift_is_quiet_at_a_million_rows() {
    let (project, mut dice) = (Project::empty(), Dice::new(0));
    let timed = |row: i64| format!("{},{:.4}\n", START - 1 - row * 87, dice.normal());
    project.write(
        "reference.csv",
        std::iter::once("timestamp,x\n".to_owned()).chain((0..1_000_000).map(timed)).collect::<String>(),
    );
    project.configure("reference: reference.csv");
    let outcome = project
        .backtest_text((0..1_000_000).map(|_| format!(r#"{{"timestamp":{START},"x":{:.4}}}"#, dice.normal() + 0.01)));
    outcome.assert_quiet();
    assert_eq!(outcome.figure(0, "mean_shift", Some("x")).status, Status::Ok);
}

#[test]
fn less_traffic_widens_the_thresholds_and_is_no_drift() {
    let events = [
        stream(0..20, 1000, |dice, _| normal(dice)),
        stream(20..40, 500, |dice, _| normal(dice)),
        stream(40..41, 150, |dice, _| normal(dice)),
        stream(41..42, 50, |dice, _| normal(dice)),
    ];
    let outcome = Project::new("", &yesterday(100, normal)).backtest(&events.concat());
    outcome.assert_quiet();
    let [full, half, few] = [19, 39, 41].map(|pane| outcome.figure(pane, "jensen_shannon", Some("x")).upper.unwrap());
    assert!(full < half && half < few, "{full} {half} {few}");
}

#[test]
fn a_small_reference_is_a_sample_too() {
    let category = |dice: &mut Dice| json!({"c": dice.pick(&["a", "b", "c", "d", "e"])});
    Project::new("windows: [5m, 24h]", &rows(200, category))
        .backtest(&stream(0..12, 5000, |dice, _| category(dice)))
        .assert_quiet();
}

#[test]
fn equal_shares_are_at_distance_zero_at_any_size() {
    let sixth = |count: usize| {
        (0..count).map(|row| json!({"timestamp": START, "c": if row % 6 == 0 { "a" } else { "b" }})).collect::<Vec<_>>()
    };
    let outcome = Project::new("", &sixth(600)).backtest(&sixth(6000));
    for metric in ["jensen_shannon", "hellinger", "chi2", "l_infinity", "psi"] {
        assert_eq!(outcome.value(0, metric, "c"), 0.0, "{metric}");
    }
}

#[test]
fn rounding_is_no_change() {
    let tenths = |dice: &mut Dice| dice.pick(&[0.1, 0.2, 0.3]);
    for change in [|value: f64| value + 1e-7, |value: f64| f64::from(value as f32)] {
        let outcome = compare(|dice| json!(tenths(dice)), |dice| json!(change(tenths(dice))));
        outcome.assert_quiet();
        assert!(outcome.value(0, "kolmogorov_smirnov", "x") < 0.06);
    }
}

#[test]
fn one_outlier_in_the_reference_hides_no_drift() {
    for (mean, sd) in [(0.0, 1.0), (100.0, 10.0)] {
        let mut outlier = Some(1e9);
        let outcome = compare(
            |dice| json!(outlier.take().unwrap_or(mean + sd * dice.normal())),
            |dice| json!(3.0 * (mean + sd * dice.normal())),
        );
        outcome.only_incident(Kind::FeatureDrift, "x");
    }
}

#[test]
fn a_constant_that_changes_alerts() {
    let outcome = compare(|_| json!(1.0), |_| json!(1.4));
    assert!(outcome.only_incident(Kind::DataQuality, "x").summary.contains("always 1, at 1.4"));
}

#[test]
fn a_constant_or_a_single_category_is_at_distance_zero() {
    for value in [json!(0.0), json!(7.5), json!("only")] {
        let outcome = compare(|_| value.clone(), |_| value.clone());
        outcome.assert_quiet();
        assert!(
            outcome
                .rows()
                .filter(|row| row.column == Some("x") && row.metric != "stuck_share")
                .all(|row| row.value == Some(0.0)),
            "{value}"
        );
    }
}

#[test]
fn a_huge_offset_costs_no_precision() {
    let pair = |offset: f64, scale: f64, dice: &mut Dice| {
        let [x, own, z] = [dice.normal(), dice.normal(), dice.normal()];
        json!({"x": offset + scale * x, "y": offset + scale * (x + 0.5 * own), "z": offset + scale * z})
    };
    for scaling in ["rank", "standard"] {
        let [plain, offset] = [(0.0, 1.0), (1e9, 1e-3)].map(|(offset, scale)| {
            let project =
                Project::new(&format!("pca: {{scaling: {scaling}}}"), &rows(3000, |dice| pair(offset, scale, dice)));
            project.backtest(&stream(0..1, 2000, |dice, _| pair(offset, scale, dice)))
        });
        offset.assert_quiet();
        for (metric, column) in
            [("pca_reconstruction_error", ""), ("pca_explained_variance", ""), ("spread_ratio", "x")]
        {
            assert!(
                (plain.value(0, metric, column) - offset.value(0, metric, column)).abs() < 2e-3,
                "{metric}, {scaling}"
            );
        }
    }
    let mut dice = Dice::new(0);
    let values: Vec<f64> = (0..10_000).map(|_| 1e9 + 1e-3 * dice.normal()).collect();
    assert!((Moments::of(values.into_iter()).sd / 1e-3 - 1.0).abs() < 0.03);
}

#[test]
fn no_overlap_is_distance_one() {
    assert!(
        (compare(|dice| json!(dice.normal()), |dice| json!(20.0 + dice.normal())).value(0, "jensen_shannon", "x")
            - 1.0)
            .abs()
            < 1e-9
    );
    assert!(
        (compare(|dice| json!(dice.pick(&["a", "b"])), |_| json!("c")).value(0, "jensen_shannon", "x") - 1.0).abs()
            < 1e-9
    );
}

#[test]
fn a_category_on_one_side_is_named_and_spoils_no_figure() {
    for (before, after) in [(&["a", "b"][..], &["a", "b", "odd"][..]), (&["a", "b", "odd"], &["a", "b"])] {
        let outcome = compare(|dice| json!(dice.pick(before)), |dice| json!(dice.pick(after)));
        assert!(outcome.only_incident(Kind::DataQuality, "x").summary.contains("\"odd\""));
        assert!(outcome.rows().all(|row| row.value.is_some_and(f64::is_finite)));
    }
}

#[test]
fn nulls_or_infinities_are_data_quality_and_not_drift() {
    let project = Project::new("", &rows(5000, normal));
    for (flaw, share, metric) in
        [("null", 0.6, "missing_share"), ("Infinity", 0.3, "infinite_share"), ("\"n/a?\"", 0.1, "wrong_type_share")]
    {
        let mut dice = Dice::new(0);
        let value = |dice: &mut Dice| if dice.chance(share) { flaw.to_owned() } else { dice.normal().to_string() };
        let outcome = project.backtest_text(
            (0..3000).map(|row| format!(r#"{{"timestamp":{},"x":{}}}"#, START + row * 300, value(&mut dice))),
        );
        assert_eq!(outcome.only_incident(Kind::DataQuality, "x").causes[0].metric, metric);
    }
}

#[test]
fn nulls_in_one_column_cost_no_other_column_a_row() {
    let project =
        Project::new("", &rows(3000, |dice| json!({"a": dice.normal(), "b": dice.normal(), "c": dice.normal()})));
    let whole = stream(0..1, 1000, |dice, _| json!({"a": dice.normal(), "b": dice.normal(), "c": dice.normal()}));
    let mut holed = whole.clone();
    holed.iter_mut().enumerate().for_each(|(row, event)| event[if row % 2 == 0 { "a" } else { "b" }] = Value::Null);
    let (whole, holed) = (project.backtest(&whole), project.backtest(&holed));
    assert_eq!(holed.value(0, "wasserstein", "c"), whole.value(0, "wasserstein", "c"));
    assert_eq!([holed.value(0, "missing_share", "a"), holed.value(0, "missing_share", "b")], [0.5, 0.5]);
    assert!(holed.value(0, "pca_reconstruction_error", "") > 0.0);
}

#[test]
fn a_column_that_is_all_null_is_reported_and_the_rest_are_checked() {
    let checked = |outcome: &Outcome| {
        (0..10)
            .filter(|column| outcome.figure(0, "jensen_shannon", Some(&format!("x{column}"))).status == Status::Ok)
            .count()
    };
    let events = stream(0..1, 500, |dice, _| ten_columns(dice, Some(3)));
    let live = Project::new("", &rows(2000, |dice| ten_columns(dice, None))).backtest(&events);
    assert!(live.only_incident(Kind::DataQuality, "x3").summary.contains("the column is gone"));

    let project = Project::new("", &rows(2000, |dice| ten_columns(dice, Some(3))));
    assert!(project.run("profile").contains("`x3` has no value"));
    assert_eq!((checked(&live), checked(&project.backtest(&events))), (9, 9));
}

#[test]
fn one_nan_or_infinity_is_counted_and_spoils_nothing() {
    let event = |dice: &mut Dice| json!({"x": dice.normal(), "y": dice.normal(), "z": dice.normal(), "score": dice.below(1000) as f64 / 1000.0});
    let odd = [r#""x":NaN,"y":1,"z":0,"score":Infinity"#, r#""x":0,"y":-Infinity,"z":0,"score":NaN"#]
        .map(|fields| format!(r#"{{"timestamp":{START},{fields}}}"#));
    for scaling in ["rank", "standard"] {
        let project = Project::new(&format!("task: binary, pca: {{scaling: {scaling}}}"), &rows(3000, event));
        let outcome = project
            .backtest_text(stream(0..1, 998, |dice, _| event(dice)).iter().map(Value::to_string).chain(odd.clone()));
        outcome.assert_quiet();
        assert!(outcome.rows().all(|row| row.value.is_some_and(|value| value.abs() < 1e4)));
        assert_eq!(
            [("missing_share", "x"), ("infinite_share", "y"), ("infinite_share", "score")]
                .map(|(metric, column)| outcome.value(0, metric, column)),
            [0.001; 3]
        );
    }
}

#[test]
fn half_of_many_codes_vanishing_alerts() {
    let project = Project::new("categorical: [code]", &rows(20_000, |dice| json!({"code": dice.below(200)})));
    project
        .backtest(&stream(0..3, 2000, |dice, _| json!({"code": 2 * dice.below(100)})))
        .only_incident(Kind::FeatureDrift, "code");
}

#[test]
fn an_empty_window_is_insufficient() {
    let outcome = Project::new("", &rows(1000, normal))
        .backtest(&[stream(0..1, 100, |dice, _| normal(dice)), stream(2..3, 100, |dice, _| normal(dice))].concat());
    let empty: Vec<_> = outcome.rows().filter(|row| row.events == 0).collect();
    assert!(empty.len() > 7 && empty.iter().all(|row| row.status == Status::Insufficient));
}

#[test]
fn one_row_gives_what_can_be_given() {
    let pair = |dice: &mut Dice| json!({"x": dice.normal(), "y": dice.normal()});
    let outcome = Project::new("", &rows(1000, pair)).backtest(&stream(0..1, 1, |dice, _| pair(dice)));
    assert!(outcome.rows().all(|row| row.status == Status::Insufficient));
    assert!(outcome.value(0, "wasserstein", "x") > 0.0);
    assert_eq!(
        (outcome.figure(0, "spread_ratio", Some("x")).value, outcome.figure(0, "correlation_change", None).value),
        (None, None)
    );
}

#[test]
fn two_events_with_one_timestamp_both_count() {
    let twin = json!({"timestamp": START, "id": "same", "x": 1.0});
    assert_eq!(
        Project::new("", &rows(100, normal)).backtest(&[twin.clone(), twin]).figure(0, "psi", Some("x")).events,
        2
    );
}

#[test]
fn a_lasting_step_is_one_incident() {
    for step in [0.35, 1.0, 4.0, 50.0] {
        let events =
            stream(0..400, 200, |dice, pane| json!({"x": dice.normal() + if pane >= 20 { step } else { 0.0 }}));
        let outcome = Project::new("", &yesterday(100, normal)).backtest(&events);
        assert_eq!(outcome.alerts.len(), 1, "{step}: {:#?}", outcome.alerts);
    }
}
