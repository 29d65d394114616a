//! Versions side by side: through the engine, the command and the API, and in simulation.

mod race;

use std::sync::Arc;

use driftline::codec;
use driftline::compare::Comparison;
use driftline::config::Config;
use driftline::engine::LabelOutcome::{Early, Joined, JoinedEarly, RepeatedPrediction};
use driftline::engine::{Replay, View};
use driftline::join::store::Store;
use driftline::time::{DAY, HOUR, Millis};
use driftline::web::{self, Board, Site};
use serde_json::{Value, json};

use self::race::{RACES, Race};
use crate::advice::{monitored_views, timeline};
use crate::labels::{detach, scored};
use crate::support::*;

const JOINED: &str = "labels: {topic: labels}";

fn project(settings: &str) -> Project {
    Project::new(&format!("task: binary, windows: [5m, 1h], {settings}"), &rows(2000, |dice| scored(dice, 1.0, 0.0)))
}

fn served(dice: &mut Dice, version: &str, flipped: f64) -> Value {
    let mut event = scored(dice, 1.0, flipped);
    event["version"] = json!(version);
    event
}

/// `old` has two thirds of the traffic, and is some twenty points worse than `new`.
fn split(panes: i64) -> Vec<Value> {
    stream(
        0..panes,
        120,
        |dice, _| if dice.below(3) > 0 { served(dice, "old", 0.35) } else { served(dice, "new", 0.0) },
    )
}

/// The view of each check.
fn views(project: &Project, events: &[Value], labels: &[Value]) -> Vec<View> {
    let mut replay = Replay::new(project.plan(), Some(Store::open(&project.path("join"), 0).unwrap()));
    decode(&replay.schema().clone(), events.iter().map(Value::to_string), |batch| replay.add(batch).unwrap());
    let labels = labels.iter().map(Value::to_string);
    decode(&replay.label_schema().clone(), labels, |batch| replay.add_labels(&batch).unwrap());
    replay.checks(false).map(|check| check.view).collect()
}

fn looks(project: &Project, events: &[Value], labels: &[Value]) -> Vec<Comparison> {
    views(project, events, labels).into_iter().filter_map(|view| view.comparison).collect()
}

fn accuracy<'a>(events: impl Iterator<Item = &'a Value> + Clone, version: &str) -> f64 {
    let own = events.filter(|event| event["version"] == version);
    own.clone().filter(|event| event["label"] == event["prediction"]).count() as f64 / own.count() as f64
}

#[test]
fn equal_versions_seldom_get_a_winner_in_a_month_and_two_points_are_found() {
    let races = [0, 4, 5, 6].map(|index| RACES[index].1);
    let winners = (0..40).filter(|&seed| races[seed % races.len()].run(seed as u64).is_some()).count();
    assert!(winners <= 2, "{winners} of 40");
    for (seed, (name, race)) in (0..).zip(RACES) {
        assert!(matches!(Race { lead: 0.02, ..race }.run(seed), Some((true, _))), "{name}");
    }
}

#[test]
fn the_better_version_wins_once_there_is_enough_and_a_restart_changes_nothing() {
    let (project, events) = (project(""), split(90));
    let looks = looks(&project, &events, &[]);
    assert!(looks[..47].iter().all(|look| look.winner.is_none() && look.summary.starts_with("too early to say")));
    let last = looks.last().unwrap();
    assert_eq!((last.summary.as_str(), last.winner.as_deref()), ("version new wins on accuracy", Some("new")));
    let (pair, exact) = (&last.pairs[0], ["old", "new"].map(|version| accuracy(events.iter(), version)));
    assert!(pair.versions == ["old", "new"] && (pair.shares[1] - 1.0 / 3.0).abs() < 0.02, "{pair:#?}");
    assert_eq!((pair.events.iter().sum::<u64>(), pair.labelled_to), (90 * 120, Some(pair.to)));
    let figure = pair.figure("accuracy").unwrap();
    let [lower, upper] = figure.interval.unwrap();
    assert!((0..2).all(|side| (figure.values[side] - exact[side]).abs() < 0.005) && lower < 0.2 && 0.2 < upper);
    assert_eq!(pair.figure("log_loss").unwrap().better.as_deref(), Some("new"));
    assert!(pair.figure("overconfidence").unwrap().difference < -0.15);
    assert!(pair.figure("mean_confidence").unwrap().difference.abs() < 0.01);
    assert_eq!(monitored_views(&timeline(&project), &events).pop().unwrap().comparison.as_ref(), Some(last));
}

#[test]
fn a_canary_that_ramps_up_while_the_world_gets_harder_does_not_lose() {
    let event = |dice: &mut Dice, pane: i64| {
        let progress = pane as f64 / 150.0;
        let version = if dice.chance(0.03 + 0.94 * progress) { "new" } else { "old" };
        served(dice, version, 0.5 * progress)
    };
    let events = stream(0..150, 100, event);
    assert!(accuracy(events.iter(), "old") > accuracy(events.iter(), "new") + 0.07);
    let looks = looks(&project(""), &events, &[]);
    assert!(looks.iter().all(|look| look.winner.is_none()));
    let figure = looks.last().unwrap().pairs[0].figure("accuracy").unwrap();
    assert!(figure.difference.abs() < 0.025 && figure.interval.is_some(), "{figure:?}");
}

#[test]
fn labels_that_come_sooner_for_one_class_favour_no_version() {
    // Both are right four times in five: one finds every positive, and the other every negative.
    let event = |dice: &mut Dice, _| {
        let (label, leaning) = (dice.below(2), dice.below(2));
        let prediction = if dice.chance(0.4) { leaning } else { label };
        json!({"version": leaning, "x": dice.normal(), "score": 0.2 + 0.6 * prediction as f64, "prediction": prediction, "label": label})
    };
    let mut events = stream(0..200, 100, event);
    let labels = detach(&mut events, |dice, label| {
        dice.chance(0.8).then(|| if *label == 1 { 0 } else { dice.below(6 * HOUR as usize) as Millis })
    });
    let looks = looks(&project(JOINED), &events, &labels);
    let figures: Vec<_> = looks.iter().filter_map(|look| look.pairs[0].figure("accuracy")).collect();
    let bounded: Vec<_> = figures.iter().filter(|figure| figure.interval.is_some()).collect();
    assert!(
        bounded.len() > 100 && bounded.iter().all(|figure| figure.difference.abs() < 0.03),
        "{} {:?}",
        bounded.len(),
        bounded.first()
    );
    assert!(looks.iter().all(|look| look.winner.is_none()));
    assert!(looks.last().unwrap().pairs[0].figure("recall").unwrap().better.as_deref() == Some("1"));
}

#[test]
fn a_trial_that_ended_before_its_labels_came_is_still_decided() {
    let mut events = split(90);
    events.extend(stream(90..450, 10, |dice, _| served(dice, "new", 0.0)));
    let labels = detach(&mut events, |dice, _| dice.chance(0.7).then_some(DAY));
    let looks = looks(&project(JOINED), &events, &labels);
    assert_eq!(looks[200].summary, "too early to say: no labels have been counted yet");
    let Comparison { winner, pairs, .. } = looks.last().unwrap();
    assert!(
        winner.as_deref() == Some("new") && pairs[0].over && pairs[0].labelled_to == Some(pairs[0].to),
        "{pairs:#?}"
    );
}

#[test]
fn a_redeployment_leaves_no_comparison_and_many_versions_a_bounded_one() {
    let project = project("");
    let handed_over = |dice: &mut Dice, pane| {
        let version = if pane < 5 || (pane == 5 && dice.chance(0.5)) { "old" } else { "new" };
        served(dice, version, 0.0)
    };
    let shown: Vec<_> = views(&project, &stream(0..24, 50, handed_over), &[]);
    assert_eq!([4, 5, 23].map(|pane| shown[pane].comparison.is_some()), [false, true, false]);
    let crowd = stream(0..3, 400, |dice, _| {
        let version = dice.below(20).to_string();
        served(dice, &version, 0.0)
    });
    let last = looks(&project, &crowd, &[]).pop().unwrap();
    assert!(last.pairs.len() == 28 && codec::encode(&last).len() < 40_000);
}

#[test]
fn a_regression_is_won_on_its_error_in_spite_of_a_wild_label() {
    let event = |dice: &mut Dice, version: usize| json!({"version": version, "x": dice.normal(), "prediction": 50, "label": 50.0 + dice.normal() / (1 + version) as f64});
    let mut events = stream(0..80, 60, |dice, _| {
        let version = dice.below(2);
        event(dice, version)
    });
    events[100]["label"] = json!(99_999);
    let project = Project::new("task: regression, windows: [5m]", &rows(1000, |dice| event(dice, 0)));
    assert_eq!(looks(&project, &events, &[]).pop().unwrap().summary, "version 1 wins on mae");
}

/// Each event is answered by both versions, and `shadow` is wrong on `worse` more of them.
fn shadowed(panes: i64, worse: f64) -> (Vec<Value>, Vec<Value>) {
    let (mut events, mut dice) = (stream(0..panes, 60, |dice, _| served(dice, "live", 0.0)), Dice::new(3));
    let labels = detach(&mut events, |_, _| Some(PANE));
    let mut shadows = events.clone();
    for (shadow, label) in shadows.iter_mut().zip(&labels) {
        shadow["version"] = json!("shadow");
        if dice.chance(worse) {
            shadow["prediction"] = json!(u8::from(label["label"] == 0));
        }
    }
    ([events, shadows].concat(), labels)
}

#[test]
fn shadow_traffic_gives_both_versions_the_label_and_gains_from_the_pairing() {
    let (project, (events, labels)) = (project(JOINED), shadowed(100, 0.02));
    let outcome = project.backtest_joined(&[&events[..], &events[..10]].concat(), &labels);
    assert_eq!(outcome.counts.labels, [(Joined, 6000), (RepeatedPrediction, 10)].into());
    let coverage = outcome.rows().filter(|row| (row.metric, row.version) == ("label_coverage", Some("shadow")));
    assert_eq!(coverage.map(|row| row.value).collect::<Vec<_>>(), [Some(1.0); 200]);
    let last = looks(&project, &events, &labels).pop().unwrap();
    // Apart, 6,000 events each would leave the difference open by three points either way.
    let [lower, upper] = last.pairs[0].figure("accuracy").unwrap().interval.unwrap();
    assert!(last.winner.as_deref() == Some("live") && upper - lower < 0.03, "{last:#?}");
}

#[test]
fn a_label_that_comes_first_reaches_both_versions_but_not_an_id_that_is_used_again() {
    let (project, (mut events, labels)) = (project(JOINED), shadowed(1, 0.0));
    let mut reused = events[0].clone();
    (reused["version"], reused["timestamp"]) = (json!("next"), json!(START + 2 * HOUR));
    events.push(reused);
    let mut replay = Replay::new(project.plan(), Some(Store::open(&project.path("join"), 0).unwrap()));
    let labels = labels.iter().map(Value::to_string);
    decode(&replay.label_schema().clone(), labels, |batch| replay.add_labels(&batch).unwrap());
    decode(&replay.schema().clone(), events.iter().map(Value::to_string), |batch| replay.add(batch).unwrap());
    let last = replay.checks(false).filter_map(|check| check.view.comparison).last().unwrap();
    assert_eq!(last.pairs[0].figure("accuracy").unwrap().difference, 0.0);
    assert_eq!(replay.counts.labels, [(Early, 60), (JoinedEarly, 60), (RepeatedPrediction, 1)].into());
}

#[test]
fn compare_prints_a_table_writes_json_and_gates_a_release() {
    let (project, mut events) = (project(""), split(90));
    let labels = detach(&mut events, |dice, _| dice.chance(0.8).then_some(DAY));
    project.write_lines("events.jsonl", &events);
    project.write_lines("labels.jsonl", &labels);
    let printed = project.run("compare events.jsonl --labels labels.jsonl --json out.json --require new");
    let line = |start: &str| printed.lines().find(|line| line.trim_start().starts_with(start)).unwrap();
    assert_eq!(line("m:"), "m: version new wins on accuracy");
    assert!(line("accuracy").contains(" to +0.") && line("accuracy").ends_with("version new"), "{printed}");
    assert_eq!(line("traffic share").find("33%"), line("version old").find("version new"), "{printed}");
    let written: Comparison = serde_json::from_str(&project.read("out.json")).unwrap();
    assert_eq!(written.pairs[0].labelled_to, Some(written.pairs[0].to));

    project.write_lines("short.jsonl", &events[..500]);
    project.write_lines("one.jsonl", &events[..1]);
    for (arguments, code, says) in [
        ("short.jsonl --require new", 3, "no labels have been counted"),
        ("one.jsonl", 1, "no two versions"),
        ("short.jsonl --json short.jsonl", 2, "is an input"),
        ("--labels labels.jsonl", 2, "required"),
        ("--url localhost:9464", 2, "give an address"),
    ] {
        let (got, printed) = project.attempt(&format!("compare {arguments}"));
        assert!(got == code && printed.contains(says), "{arguments}: {got} {printed}");
    }
}

#[test]
fn compare_asks_a_running_deployment_with_its_password() {
    let (project, board) = (project(""), Arc::new(Board::default()));
    let view = views(&project, &split(90), &[]).pop().unwrap();
    board.set_view("m".to_owned(), Some(Arc::new(view.clone())));
    let models = project.read("driftline.yaml");
    project.write("served.yaml", format!("http: {{password: sesame}}\n{models}"));
    let site = Site::new(&Config::load(&project.path("served.yaml")).unwrap(), board, || START);
    let address = web::serve(([127, 0, 0, 1], 0).into(), site).unwrap();

    let (code, printed) = project.attempt(&format!("compare --url http://{address}/"));
    assert!(code == 1 && printed.contains("wants a password"), "{printed}");
    project.write("driftline.yaml", format!("http: {{listen: '{address}', password: sesame}}\n{models}"));
    assert!(project.run("compare --json out.json").starts_with("m: version new wins on accuracy\n"));
    let written: Comparison = serde_json::from_str(&project.read("out.json")).unwrap();
    assert_eq!(written.pairs[0].events, view.comparison.unwrap().pairs[0].events);
}
