//! `run` against a real Apache Kafka broker.

mod anchor;
mod blindness;
mod chaos;
mod follow_up;
mod profiles;
mod proxy;
mod replicas;
mod scale;
mod secured;
mod upgrade;

use driftline::time::{SECOND, wall_clock};
use rand::seq::SliceRandom;
use rdkafka::Message;
use rdkafka::message::Headers;
use serde_json::{Value, json};

use crate::broker::Broker;
use crate::labels::{detach, scored};
use crate::support::*;

const EVENTS: [&str; 2] = ["driftline_events_total", "accepted"];

fn event(dice: &mut Dice, shift: f64) -> Value {
    let x = dice.normal();
    json!({"x": x + shift, "y": x + dice.normal(), "region": dice.pick(&["n", "s"]), "score": 1.0 / (1.0 + (-x).exp())})
}

/// A reference, and a topic of this name.
fn set_up(name: &str, partitions: i32) -> Project {
    BROKER.create_topic(name, partitions);
    Project::new("", &yesterday(20, |dice| event(dice, 0.0)))
}

fn model(name: &str, topic: &str, settings: &str) -> String {
    format!("{{name: {name}, task: binary, reference: reference.jsonl, topic: {topic}, {settings}}}")
}

/// Two models, each with two versions and a fault that comes and goes.
fn two_models(panes: i64) -> Vec<Value> {
    stream(0..panes, 1200, |dice, pane| {
        let name = dice.pick(&["first", "second"]);
        let mut event = event(dice, if (name == "first") == (pane % 20 < 10) && pane % 10 > 4 { 1.5 } else { 0.0 });
        (event["model"], event["version"]) = (json!(name), json!(dice.below(2)));
        event
    })
}

pub fn sorted(values: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut texts: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    texts.sort();
    texts
}

#[track_caller]
fn assert_equals_backtest(project: &Project, prefix: &str, config: &str, events: &[Value]) {
    project.write_lines("events.jsonl", events);
    assert_topics_equal_backtest(&BROKER, project, prefix, config);
}

/// Every alert and every result on the topics is one of the backtest's, and none is lost or repeated. Returns how many
/// there are of each.
#[track_caller]
fn assert_topics_equal_backtest(broker: &Broker, project: &Project, prefix: &str, config: &str) -> (usize, usize) {
    let labels = if project.path("labels.jsonl").exists() { "--labels labels.jsonl" } else { "" };
    project.run(&format!(
        "backtest events.jsonl {labels} --config {config} --alerts alerts.jsonl --results results.jsonl"
    ));
    let alerts = sorted(project.read_lines("alerts.jsonl"));
    assert!(alerts.len() >= 4);
    assert_eq!(sorted(broker.consume_json(&format!("{prefix}.alerts"))), alerts);
    let rows = broker
        .consume_json(&format!("{prefix}.results"))
        .into_iter()
        .flat_map(|mut array| std::mem::take(array.as_array_mut().unwrap()));
    let (rows, expected) = (sorted(rows), sorted(project.read_lines("results.jsonl")));
    assert_eq!((rows.len(), rows.iter().zip(&expected).find(|(a, b)| a != b)), (expected.len(), None));
    (alerts.len(), rows.len())
}

#[test]
fn run_equals_backtest_and_a_second_run_repeats_nothing() {
    let (project, events) = (set_up("equal", 4), two_models(24));
    let (config, _) =
        project.deploy("equal", &["first", "second"].map(|name| model(name, "equal", "segments: [region]")).join(","));
    for (index, half) in events.chunks(events.len() / 2).enumerate() {
        project.write_lines("half.jsonl", half);
        project.run(&format!("send half.jsonl --topic equal --config {config}"));
        let log = project.run(&format!("run --until-end --config {config}"));
        assert_eq!(log.contains("profiled the reference"), index == 0, "{log}");
    }
    project.run(&format!("run --until-end --config {config}"));
    assert_equals_backtest(&project, "equal", &config, &events);

    let record = consume("equal.alerts").remove(0);
    let alert: Value = serde_json::from_slice(record.payload().unwrap()).unwrap();
    let header =
        |name: &str| record.headers().unwrap().iter().find(|header| header.key == name).and_then(|header| header.value);
    assert_eq!(
        (record.key(), header("ce_id")),
        (alert["incident"].as_str().map(str::as_bytes), alert["id"].as_str().map(str::as_bytes))
    );
    assert_eq!(header("ce_type"), Some(&b"driftline.feature_drift.firing"[..]));
}

#[test]
fn replicas_that_join_leave_and_crash_count_every_event_once() {
    let (project, events) = (set_up("crash", 6), two_models(40));
    let models = ["first", "second"].map(|name| model(name, "crash", "")).join(",");
    let mut replicas = vec![project.start("crash", &models)];
    let mut sent = 0;
    // Each stretch ends inside a pane, so a replica holds an open one when it goes.
    for (round, stretch) in events.chunks(9900).enumerate() {
        produce_events("crash", 6, stretch);
        sent += stretch.len();
        replicas.push(project.start("crash", &models));
        replicas[1].await_ready();
        let mut leaving = replicas.remove(0);
        if round % 2 == 1 {
            assert_eq!(leaving.stop(), Some(0));
        }
    }
    assert_eq!(replicas[0].await_metric(&EVENTS, sent as f64), sent as f64);
    assert_eq!(replicas[0].stop(), Some(0));
    let (config, _) = project.deploy("crash", &models);
    project.run(&format!("run --until-end --config {config}"));
    assert_equals_backtest(&project, "crash", &config, &events);
}

#[test]
fn bad_late_and_foreign_messages_are_counted_and_cost_no_other() {
    let project = set_up("mixed", 1);
    let at = |time: i64| json!({"timestamp": time, "x": 0.5, "secret": "hunter2"}).to_string();
    let bad =
        ["", "{\"x\": hunter2", "[]", r#"{"model":"other","x":1}"#, r#"{"timestamp":"2099-01-01T00:00:00Z","x":1}"#];
    let good =
        [at(START), at(START + PANE + 29 * SECOND), at(START + 1), at(START + PANE + 30 * SECOND), at(START + 2)];
    let messages = bad.iter().cycle().take(500).map(|bad| bad.to_string()).chain(good);
    produce("mixed", messages.map(|message| (0, message.into_bytes())));

    let mut service = project.start("mixed", &model("m", "mixed", ""));
    service.await_metric(&["driftline_last_check_timestamp_seconds"], 1.0);
    let outcome = |name| service.metric(&["driftline_events_total", name]).unwrap();
    assert_eq!(["accepted", "late", "rejected", "ignored"].map(outcome), [4.0, 1.0, 400.0, 100.0]);
    assert_eq!(service.metric(&["refused_events_total", "future_timestamp"]), Some(100.0));
    assert_eq!(service.metric(&["driftline_last_check_timestamp_seconds"]), Some((START + PANE) as f64 / 1e3));
    assert_eq!(
        (service.metric(&["driftline_consumer_lag_records"]), service.get("/healthz").unwrap().0),
        (Some(0.0), 200)
    );
    assert_eq!(service.stop(), Some(0));

    let log: Vec<Value> = service.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(log.iter().filter(|line| line["reason"] == "malformed").count(), 1);
    assert!(!service.log().contains("hunter2"));

    let letters = consume_json("mixed.dead-letters");
    let place = |letter: &Value| json!([letter["reason"], letter["topic"], letter["partition"], letter["offset"]]);
    assert_eq!((letters.len(), place(&letters[3])), (400, json!(["future_timestamp", "mixed", 0, 4])));
    assert!(
        letters.iter().all(|letter| letter.get("payload_base64").is_none() && !letter.to_string().contains("hunter2"))
    );
}

#[test]
fn a_dead_letter_holds_its_message_on_request() {
    let project = set_up("payloads", 1);
    produce("payloads", [b"\xff{".to_vec(), vec![b'['; 900_000]].map(|message| (0, message)));
    let kafka = kafka_settings(&BROKER.address, "payloads", "") + ", dead_letter_payloads: true";
    let config = project.deploy_on(crate::broker::free_port(), &kafka, &model("m", "payloads", ""));
    project.run(&format!("run --until-end --config {config}"));
    let [small, large] = &consume_json("payloads.dead-letters")[..] else { panic!("not two dead letters") };
    assert_eq!((&small["payload_base64"], &large["bytes"]), (&json!("/3s="), &json!(900_000)));
    assert!(large["payload_base64"].as_str().unwrap().len() < 400_000);
}

#[test]
fn an_idle_partition_holds_no_check_and_a_silent_topic_raises_traffic() {
    let project = set_up("idle", 2);
    let service = project.start("idle", &model("m", "idle", "check_every: 1s, lateness: 1s"));
    let (mut dice, first) = (Dice::new(0), wall_clock() / SECOND * SECOND - 3600 * SECOND);
    let stamped = |index: i64| {
        let mut event = event(&mut dice, 0.0);
        event["timestamp"] = json!(first + index * 20);
        event
    };
    produce_events("idle", 1, &(0..1000).map(stamped).collect::<Vec<_>>());
    service.await_metric(&["driftline_alert", "kind=\"traffic\"", "severity=\"critical\""], 1.0);
    let checked = service.metric(&["driftline_last_check_timestamp_seconds"]).unwrap() as i64 * SECOND;
    assert!(checked < first + 600 * SECOND, "event time must not jump to now");
}

#[test]
fn a_removed_model_leaves_the_metrics_and_its_incidents_resolve() {
    let project = set_up("removal", 1);
    produce_events("removal", 1, &two_models(9));
    let mut both = project.start("removal", &["first", "second"].map(|name| model(name, "removal", "")).join(","));
    assert_eq!(both.await_metric(&["driftline_alert", "model=\"first\"", "feature_drift"], 2.0), 2.0);
    assert!(both.metric(&["driftline_drift_ratio", "model=\"first\"", "version=\"0\"", "column=\"x\""]) > Some(1.0));
    assert!(both.metric(&["driftline_drift_ratio", "model=\"second\"", "version=\"0\"", "column=\"x\""]) < Some(1.0));
    both.stop();

    let second = project.start("removal", &model("second", "removal", ""));
    second.await_metric(&["driftline_check_value", "model=\"second\"", "metric=\"psi\""], 0.0);
    assert_eq!(second.metric(&["model=\"first\""]), None);
    eventually("the resolutions", || {
        (consume_json("removal.alerts").iter().filter(|alert| alert["resolution"] == "retired").count() == 2)
            .then_some(())
    });
}

#[test]
fn a_new_reference_takes_over_at_a_pane_boundary_and_loses_no_event() {
    let project = set_up("change", 1);
    let models = model("m", "change", "check_every: 2s, lateness: 1s, alerts: {off: [traffic]}");
    let (mut service, mut dice, mut sent) = (project.start("change", &models), Dice::new(0), 0);
    let mut send_until = |service: &Service, stands: bool| {
        eventually("the incident to change", || {
            produce_events("change", 1, &(0..100).map(|_| event(&mut dice, 3.0)).collect::<Vec<_>>());
            sent += 100;
            service
                .metric(&["driftline_last_check"])
                .filter(|_| service.metric(&["driftline_alert"]).is_some() == stands)
        })
    };
    send_until(&service, true);
    service.stop();
    project.write_lines("reference.jsonl", &yesterday(20, |dice| event(dice, 3.0)));
    let service = project.start("change", &models);
    send_until(&service, true);
    send_until(&service, false);

    assert_eq!(
        consume_json("change.alerts").iter().map(|alert| alert["status"].clone()).collect::<Vec<_>>(),
        ["firing", "resolved"]
    );
    let in_panes = || {
        let rows = consume_json("change.results")
            .into_iter()
            .flat_map(|mut array| std::mem::take(array.as_array_mut().unwrap()));
        let mut panes = std::collections::BTreeMap::new();
        rows.for_each(|row| {
            panes.entry(row["checked_at"].to_string()).or_insert(row["events"].as_u64().unwrap());
        });
        panes.values().sum::<u64>()
    };
    eventually("every event to be in a pane", || (in_panes() == sent).then_some(()));
}

#[test]
fn send_restamps_and_generates() {
    let project = set_up("sent", 1);
    project.write("rows.csv", "timestamp,zip,x\n2001-01-01,007,1.10\n");
    let (before, to) = (wall_clock(), format!("--topic sent --brokers {}", BROKER.address));
    project.run(&format!("send rows.csv --restamp {to}"));
    project.run(&format!("send --generate --count 2 --fault cents {to}"));
    let [row, generated, _] = &consume_json("sent")[..] else { panic!("not three events") };
    assert!(row["timestamp"].as_i64() >= Some(before) && row["zip"] == "007" && row["x"] == 1.1, "{row}");
    assert_eq!(generated["model"], "fraud");
    assert!(
        project
            .attempt(&format!("send rows.csv --topic none --brokers {}", BROKER.address))
            .1
            .contains("does not exist")
    );
}

#[test]
fn a_resampled_load_is_accepted_whole() {
    let project = set_up("load", 2);
    let (config, _) = project.deploy("load", &model("m", "load", ""));
    let before = wall_clock();
    project.run(&format!("send --resample --count 500 --rate 100000 --topic load --config {config}"));
    let events = consume_json("load");
    assert!(events.len() == 500 && events.iter().all(|event| event["timestamp"].as_i64() >= Some(before)));
    assert_eq!(project.start("load", &model("m", "load", "")).await_metric(&EVENTS, 500.0), 500.0);
}

#[test]
fn shuffled_late_and_repeated_labels_give_the_backtests_results_through_the_loss_of_the_store() {
    ["joined", "joined-labels"]
        .into_iter()
        .zip([4, 3])
        .for_each(|(topic, partitions)| BROKER.create_topic(topic, partitions));
    let project = Project::new("", &yesterday(40, |dice| scored(dice, 1.0, 0.0)));
    let models = model("m", "joined", "segments: [shop], labels: {topic: joined-labels}");
    let mut events =
        stream(0..48, 500, |dice, pane| scored(dice, 1.0, if (10..22).contains(&pane) { 0.3 } else { 0.0 }));
    let mut labels =
        detach(&mut events, |dice, _| dice.chance(0.9).then(|| 6 * PANE + dice.below(4 * PANE as usize) as i64));
    labels.extend_from_within(..3000);
    labels.sort_by_key(|label| label["timestamp"].as_i64());
    project.write_lines("labels.jsonl", &labels);

    // At the stop, the labels of the first 20 panes' time have come, and many predictions still wait for theirs.
    let split = labels.partition_point(|label| label["timestamp"].as_i64() < Some(START + 20 * PANE));
    let (early_labels, late_labels) = labels.split_at_mut(split);
    let (early_events, late_events) = events.split_at(20 * 500 + 100);
    early_labels.shuffle(&mut Dice::new(0).0);
    late_labels.shuffle(&mut Dice::new(0).0);
    produce_events("joined-labels", 3, early_labels);
    produce_events("joined", 4, early_events);
    let crashing = project.start("joined", &models);
    crashing.await_metric(&["driftline_check_value", "metric=\"accuracy\""], 0.0);
    drop(crashing);
    std::fs::remove_dir_all(project.path("cache/driftline")).unwrap();

    produce_events("joined-labels", 3, late_labels);
    produce_events("joined", 4, late_events);
    let (config, _) = project.deploy("joined", &models);
    project.run(&format!("run --until-end --config {config}"));
    assert_equals_backtest(&project, "joined", &config, &events);

    let service = project.start("joined", &models);
    let joined = service.await_metric(&["driftline_labels_total", "outcome=\"joined"], 1.0);
    assert_eq!(
        (joined as usize, service.metric(&["driftline_labels_total", "duplicate"])),
        (labels.len() - 3000, Some(3000.0))
    );
}

#[test]
fn models_that_share_a_reference_are_each_judged_by_their_own_rows() {
    BROKER.create_topic("shared", 1);
    let either = |dice: &mut Dice| {
        let (name, shift) = dice.pick(&[("low", 0.0), ("high", 50.0)]);
        let mut event = event(dice, shift);
        event["model"] = json!(name);
        event
    };
    let (project, events) = (Project::new("", &rows(8000, either)), stream(0..3, 600, |dice, _| either(dice)));
    let (config, _) = project.deploy("shared", &["low", "high"].map(|name| model(name, "shared", "")).join(","));
    produce_events("shared", 1, &events);
    project.run(&format!("run --until-end --config {config}"));
    assert!(!consume("shared.results").is_empty());
    assert_eq!(consume_json("shared.alerts"), [] as [Value; 0]);
    project.write_lines("events.jsonl", &events);
    project.run(&format!("backtest events.jsonl --fail-on warning --config {config}"));
}
