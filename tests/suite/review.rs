//! The review queue and the verdicts on it, in the engine alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use driftline::alerts::{Alert, Cause, Kind, Resolution, Stage};
use driftline::anchor::Outcome as AnchorOutcome;
use driftline::config::{ModelConfig, Task};
use driftline::engine::clock::{Mark, Progress};
use driftline::engine::{Evaluator, Intake, Message, Notice, Plans, Report, StateKey, Timeline};
use driftline::results::{Figure, Status};
use driftline::review::{Agreements, Correction, Doubt, Item, Position, Referee, Verdict};
use driftline::time::{DAY, Millis, YEAR};
use rand::seq::SliceRandom;
use serde_json::{Value, json};

use crate::support::*;

fn event(dice: &mut Dice) -> Value {
    let (x, id) = (dice.normal(), format!("e{}", dice.below(1 << 60)));
    let score = 1.0 / (1.0 + (-2.0 * x).exp());
    json!({"id": id, "x": x, "y": x + 0.3 * dice.normal(), "city": dice.pick(&["Ely", "Ayr"]), "note": "7", "score": score})
}

/// An evaluator that is restored from its stored state after every step.
struct Desk {
    plans: Plans,
    stored: BTreeMap<StateKey, Vec<u8>>,
    items: Vec<Item>,
    alerts: Vec<Alert>,
    corrections: Vec<Correction>,
}

impl Desk {
    fn new(settings: &str) -> Self {
        Self::of(&Project::new(&format!("task: binary, ignore: [note], {settings}"), &yesterday(30, event)))
    }

    fn of(project: &Project) -> Self {
        let plans = [("m".to_owned(), Arc::new(Timeline::new(Vec::new(), Arc::new(project.plan()))))].into();
        Self { plans, stored: BTreeMap::new(), items: Vec::new(), alerts: Vec::new(), corrections: Vec::new() }
    }

    fn restored(&self) -> Evaluator {
        let mut evaluator = Evaluator::default();
        self.stored.iter().for_each(|(key, value)| evaluator.restore(key.clone(), value).unwrap());
        evaluator
    }

    fn step(&mut self, messages: impl IntoIterator<Item = Message>) {
        let mut evaluator = self.restored();
        self.alerts.extend(evaluator.retire_removed(&self.plans));
        for message in messages {
            evaluator.apply(driftline::codec::decode(&driftline::codec::encode(&message)).unwrap(), &self.plans);
            while evaluator.check_next(&self.plans).is_some() {}
        }
        for notice in std::mem::take(&mut evaluator.notices) {
            match notice {
                Notice::Item(item) => self.items.push(*item),
                Notice::Alert(alert) => self.alerts.push(*alert),
                Notice::Correction(correction) => self.corrections.push(*correction),
                Notice::Results(_) => {}
            }
        }
        for (key, value) in evaluator.take_changes() {
            drop(if let Some(value) = value { self.stored.insert(key, value) } else { self.stored.remove(&key) });
        }
    }

    /// Folds events, each with its offset, in flushes of `flush` events.
    fn fold(&self, events: &[(i64, &Value)], flush: usize) -> Vec<Message> {
        let mut intake = Intake::new(&self.plans, "predictions");
        let some = |events: &[(i64, &Value)]| {
            for &(offset, event) in events {
                intake.position = Position { partition: 0, offset, index: 0 };
                take_event(&mut intake, &event.to_string(), START + YEAR, &mut START.clone());
            }
            intake.flush().0
        };
        events.chunks(flush).flat_map(some).collect()
    }

    fn check(&mut self, events: &[Value], until_pane: i64) {
        let messages = self.fold(&(0..).zip(events).collect::<Vec<_>>(), 10_000);
        self.step(messages.into_iter().chain([progress(until_pane)]));
    }

    fn read(&self, verdict: &Value) -> Result<Option<Verdict>, &'static str> {
        let read = Verdict::read(verdict.to_string().as_bytes(), self.plans.values().map(|timeline| timeline.newest()));
        Ok(read?.map(|(_, verdict)| verdict))
    }

    fn report(&mut self, reports: impl IntoIterator<Item = Report>) {
        self.step(reports.into_iter().map(|report| Message::Report { model: "m".to_owned(), report }));
    }

    fn answer(&mut self, verdicts: &[Value]) {
        let read: Vec<_> = verdicts.iter().filter_map(|verdict| self.read(verdict).unwrap()).collect();
        self.report(read.into_iter().map(Report::Verdict));
    }

    fn story(&self) -> Vec<(Kind, Stage, Option<Resolution>)> {
        self.alerts.iter().map(|alert| (alert.kind, alert.status, alert.resolution)).collect()
    }
}

fn progress(until_pane: i64) -> Message {
    let marks = [(0, Mark { watermark: START + until_pane * PANE + PANE / 2, ..Mark::new(0) })].into();
    Message::Progress(Progress { topic: "predictions".to_owned(), partitions: 1, at: 0, marks, lane: None })
}

fn other_class(item: &Item) -> u8 {
    u8::from(item.prediction == "0")
}

#[test]
fn the_queue_holds_what_is_doubtful_and_of_the_features_only_those_listed() {
    let mut desk = Desk::new("review: {per_check: 60, columns: [x, note]}");
    let mut events = stream(0..1, 2000, |dice, _| event(dice));
    events[5] = json!({"id": "far", "x": 40, "y": 40, "city": "Ely", "score": 1, "timestamp": START});
    events[6] = json!({"id": "new", "x": 2, "y": 2, "city": "Hull", "score": 0.98, "timestamp": START});
    desk.check(&events, 1);

    assert_eq!(desk.items.len(), 60);
    for item in &desk.items {
        let event = &events[item.offset as usize];
        assert_eq!((item.id.as_deref(), item.score.as_f64()), (event["id"].as_str(), event["score"].as_f64()));
        assert_eq!(item.prediction, u8::from(event["score"].as_f64() > Some(0.5)).to_string());
        assert_eq!(item.features.keys().collect::<Vec<_>>(), ["note", "x"]);
        assert_eq!((item.features["x"].as_f64(), &item.features["note"]), (event["x"].as_f64(), &event["note"]));
        assert!(item.reason == Doubt::Outlier || item.confidence < Some(0.6), "{item:?}");
    }
    let outlying = |id: &str| &desk.items.iter().find(|item| item.id.as_deref() == Some(id)).unwrap().outlying;
    assert_eq!((outlying("far").join(","), outlying("new").join(",")), ("x,y".to_owned(), "city".to_owned()));
}

#[test]
fn the_sample_is_the_same_in_any_order_and_in_any_flushes() {
    let (mut desk, mut dice) = (Desk::new("review: {per_check: 7}"), Dice::new(3));
    let events = stream(0..2, 1500, |dice, _| {
        let mut event = event(dice);
        (event["version"], event["y"]) = (json!(dice.pick(&[1, 1, 1, 2, 3])), json!(3.0 * dice.normal()));
        event
    });
    let mut placed: Vec<_> = (0..).zip(&events).collect();
    let samples: Vec<_> = [3000, 700, 40, 3]
        .map(|flush| {
            placed.shuffle(&mut dice.0);
            desk.stored.clear();
            let mut messages = desk.fold(&placed, flush);
            messages.shuffle(&mut dice.0);
            desk.step(messages.into_iter().chain([progress(2)]));
            std::mem::take(&mut desk.items)
        })
        .into();
    assert!(samples[0].len() == 14 && samples.iter().all(|sample| *sample == samples[0]));
}

#[test]
fn a_small_version_gets_its_turn_and_no_part_of_a_pane_is_favoured() {
    let mut desk = Desk::new("review: ");
    let events = stream(0..40, 500, |dice, _| {
        let mut event = event(dice);
        event["version"] = json!(if dice.chance(0.15) { "canary" } else { "main" });
        event
    });
    desk.check(&events, 40);
    let share = |is_it: &dyn Fn(&Item) -> bool| desk.items.iter().filter(|item| is_it(item)).count() as f64 / 400.0;
    assert_eq!(desk.items.iter().map(|item| &item.item).collect::<BTreeSet<_>>().len(), 400);
    // Nearly half, for the larger version has more of the few outliers.
    let canary = share(&|item| item.version.as_deref() == Some("canary"));
    assert!((0.35..=0.5).contains(&canary), "{canary}");
    assert!((0.42..0.58).contains(&share(&|item| item.offset % 500 < 250)));
}

#[test]
fn a_verdict_counts_once_and_only_a_sure_disagreement_is_a_correction() {
    let mut desk = Desk::new("validator: ");
    desk.check(&stream(0..1, 500, |dice, _| event(dice)), 1);
    let items = desk.items.clone();
    let against = |at: usize, confidence: f64| json!({"item": items[at].item, "label": other_class(&items[at]), "label_confidence": confidence});
    desk.answer(&[
        against(0, 0.95),
        against(0, 0.95),
        against(1, 0.6),
        json!({"item": items[2].item, "label": items[2].prediction, "label_confidence": 1}),
        json!({"item": "r5-0", "label": 1, "by": "person"}),
    ]);
    desk.answer(&[against(0, 0.99), json!({"item": items[1].item, "label": other_class(&items[1]), "by": "person"})]);
    let corrected: Vec<_> = desk.corrections.iter().map(|own| (&own.id, own.offset, own.by)).collect();
    assert_eq!(
        corrected,
        [(0, Referee::Validator), (1, Referee::Person)].map(|(at, by)| (&items[at].id, items[at].offset, by))
    );
}

#[test]
fn verdicts_are_read_as_people_type_them_and_refused_with_a_reason() {
    let reference = rows(200, |dice| json!({"x": dice.normal(), "prediction": dice.pick(&["spam", "ham", "007"])}));
    let desk = Desk::of(&Project::new("task: multiclass, review: {}", &reference));
    let label = |label: Value| {
        desk.read(&json!({"item": "r300-1", "model": "m", "label": label})).map(|own| own.map(|own| own.label))
    };
    assert_eq!(label(json!(" Spam ")), Ok(Some(json!("spam"))));
    assert_eq!(label(json!("007")), Ok(Some(json!("007"))));
    assert_eq!([json!(""), json!(null)].map(label), [Ok(None), Ok(None)]);
    for (verdict, problem) in [
        (json!({"item": "r300-1", "label": "eggs"}), "not one of the model's classes"),
        (json!({"item": "300", "label": "ham"}), "`item`"),
        (json!({"item": "r300-1", "model": "other", "label": "ham"}), "`model`"),
        (json!({"item": "r300-1", "label": "ham", "label_confidence": 95}), "0 to 1"),
        (json!([1]), "a JSON object"),
        (json!({"item": "r300-1"}), "needs a `label`"),
        (json!({"Item": "r300-1", "Label": "eggs"}), "not one of the model's classes"),
    ] {
        assert!(desk.read(&verdict).unwrap_err().contains(problem), "{verdict}");
    }
}

#[test]
fn a_regression_agrees_within_a_tolerance_in_its_own_units() {
    let event = |dice: &mut Dice, spread: f64| json!({"x": spread * dice.normal(), "prediction": 5000.0 + 1000.0 * dice.normal()});
    let mut desk = Desk::of(&Project::new("task: regression, review: {}", &rows(3000, |dice| event(dice, 1.0))));
    desk.check(&stream(0..1, 100, |dice, _| event(dice, 50.0)), 1);
    let off_by = |(item, error): (&Item, f64)| json!({"item": item.item, "by": "person", "label": item.prediction.as_f64().unwrap() + error});
    desk.answer(&desk.items.iter().zip([200.0, -200.0, 320.0]).map(off_by).collect::<Vec<_>>());
    assert_eq!(desk.corrections.iter().map(|own| &own.item).collect::<Vec<_>>(), [&desk.items[2].item]);
}

#[test]
fn a_fall_in_agreement_fires_once_and_resolves_when_it_is_over() {
    let (mut desk, mut dice) = (Desk::new("validator: {}, review: {per_check: 30}"), Dice::new(4));
    for pane in 0..40 {
        desk.check(&stream(pane..pane + 1, 400, |dice, _| event(dice)), pane + 1);
        let disagrees = if (15..28).contains(&pane) { 0.6 } else { 0.15 };
        let verdict =
            |item: Item| json!({"item": item.item, "label": other_class(&item) ^ u8::from(!dice.chance(disagrees))});
        let verdicts: Vec<_> = std::mem::take(&mut desk.items).into_iter().map(verdict).collect();
        desk.answer(&verdicts);
    }
    let recovered = Some(Resolution::Recovered);
    assert_eq!(desk.story(), [(Kind::Validator, Stage::Firing, None), (Kind::Validator, Stage::Resolved, recovered)]);
    let panes: Vec<_> = desk.alerts.iter().map(pane_of).collect();
    assert!((16..20).contains(&panes[0]) && (29..34).contains(&panes[1]), "{panes:?}");
}

#[test]
fn steady_agreement_is_quiet_for_months_however_the_mix_of_reasons_swings() {
    let model = ModelConfig::new("m", Task::Binary);
    for (seed, usual) in (0..).zip([0.5, 0.7, 0.99]) {
        let (mut agreements, mut dice) = (Agreements::new(0), Dice::new(seed));
        for check in 0..20 * DAY / PANE {
            let reason = if check % 288 < 144 { Doubt::Outlier } else { Doubt::LowConfidence };
            let share = if reason == Doubt::Outlier { 0.95 } else { usual };
            (0..10).for_each(|_| agreements.add(Referee::Validator, reason, dice.chance(share)));
            assert_eq!(agreements.judge(&model).falls, [], "at check {check}");
        }
    }
}

#[test]
fn a_fall_that_no_verdict_follows_stops_counting_and_is_let_go() {
    let (model, mut agreements) = (ModelConfig::new("m", Task::Binary), Agreements::new(0));
    (0..400).for_each(|number| agreements.add(Referee::Person, Doubt::Outlier, number < 300));
    assert_eq!((agreements.judge(&model).falls.len(), agreements.fall_heard()), (1, Some(0)));
    let standing = std::iter::repeat_with(|| agreements.judge(&model)).take(3000).filter(|look| !look.falls.is_empty());
    assert_eq!(standing.count(), 2015);
    assert_eq!(agreements.judge(&model).ending, Some(Resolution::Retired));
}

#[test]
fn an_anchor_report_has_figures_of_its_own_and_leaves_the_comparison_in_view() {
    let (mut desk, mut events) = (Desk::new(""), stream(0..3, 300, |dice, _| event(dice)));
    events.iter_mut().zip(0..).for_each(|(event, number)| event["version"] = json!(number % 2));
    desk.check(&events, 3);
    desk.report([("duration_seconds", 1), ("duration_seconds", 2), ("moved_outputs", 3)].map(|(metric, due)| {
        let cause =
            Cause { columns: Vec::new(), metric: metric.into(), value: 9.0, threshold: 2.0, summary: "".into() };
        let figures = vec![Figure { value: Some(0.8), ..Figure::new("accuracy", None, Status::Ok) }];
        Report::Anchor(START + due, Some(AnchorOutcome { rows: 5, causes: vec![cause], is_critical: false, figures }))
    }));
    assert_eq!(desk.story(), [(Kind::Anchor, Stage::Firing, None), (Kind::Anchor, Stage::Updated, None)]);
    let view = &desk.restored().views["m"];
    assert_eq!(&*view.followed_up[0].blocks[0].figures[0].metric, "anchor_accuracy");
    assert!(view.comparison.is_some());
}

#[test]
fn an_anchor_report_counts_once_and_a_removed_model_leaves_nothing() {
    let mut desk = Desk::new("review: {}");
    let report = |due: Millis, fails: bool| {
        let cause =
            Cause { columns: Vec::new(), metric: "seconds".into(), value: 9.0, threshold: 2.0, summary: "slow".into() };
        let causes = fails.then_some(cause).into_iter().collect();
        Report::Anchor(START + due, Some(AnchorOutcome { rows: 5, causes, is_critical: false, figures: Vec::new() }))
    };
    desk.report([report(1000, true), report(1000, false), report(0, false)]);
    desk.report([report(2000, true), report(3000, false), report(4000, true), Report::Anchor(START + 4500, None)]);
    desk.check(&stream(0..2, 300, |dice, _| event(dice)), 1);
    desk.report([report(DAY, true)]);
    desk.plans.clear();
    desk.step([]);
    let endings = [Resolution::Recovered, Resolution::Retired, Resolution::Retired];
    let expected =
        endings.map(|ending| [(Kind::Anchor, Stage::Firing, None), (Kind::Anchor, Stage::Resolved, Some(ending))]);
    assert_eq!(desk.story(), expected.as_flattened());
    assert!(
        desk.stored.keys().all(|key| matches!(key, StateKey::Clock(_) | StateKey::Due)),
        "{:?}",
        desk.stored.keys()
    );
}

#[test]
fn settings_that_cannot_apply_are_refused() {
    for (settings, problem) in [
        ("task: binary, review: {columns: [cty]}", "did you mean `city`?"),
        ("task: binary, review: {per_check: 0}", "from 1 to 200"),
        ("task: binary, validator: {tolerance: 3}", "only to the task regression"),
        ("task: binary, validator: {features: [x]}", "only with `endpoint`"),
        ("task: binary, validator: {endpoint: {url: 'http://127.0.0.1/invocations'}}", "list the features"),
        ("validator: {}", "the task none"),
    ] {
        let (code, printed) = Project::new(settings, &rows(100, event)).attempt("backtest reference.jsonl");
        assert!(code == 2 && printed.contains(problem), "{printed}");
    }
}

/// The fixture is never made again: two versions, a queue, a sample that waits, a verdict and an anchor incident.
#[test]
fn a_follow_up_stored_in_format_1_goes_on() {
    let (mut desk, path) = (
        Desk::new("review: {}"),
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stored/format-1-follow-up.json.zst"),
    );
    let stored = zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap();
    desk.stored = serde_json::from_slice::<Vec<_>>(&stored).unwrap().into_iter().collect();
    assert!(desk.restored().views["m"].comparison.is_some());

    let verdict = |number: usize, label: u8| json!({"item": format!("r{}-{number}", (START + PANE) / 1000), "by": "person", "label": label});
    let predicted =
        |desk: &Desk, number: usize| desk.restored().follow_ups["m"].queue.0[&(START + PANE)][number].prediction == "1";
    desk.answer(&[0, 1].map(|number| verdict(number, u8::from(!predicted(&desk, number)))));
    assert_eq!(desk.corrections.len(), 1, "the first item had its verdict already");
    desk.step([progress(3)]);
    assert_eq!(desk.items.len(), 10);
    desk.report([Report::Anchor(START + 1, None)]);
    assert_eq!(desk.story(), [(Kind::Anchor, Stage::Resolved, Some(Resolution::Retired))]);
}
