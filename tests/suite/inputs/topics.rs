//! On a real broker: formats through `run`, an outage of the registry, `init --topic` and `doctor`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use driftline::config::{Role, Task};
use driftline::input::message::OwnedRecord;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use super::fixtures::*;
use crate::broker::free_port;
use crate::support::*;
use crate::support::{Response, serve};

fn send<'a>(topic: &str, records: impl IntoIterator<Item = &'a OwnedRecord>) {
    let producer: BaseProducer = BROKER.client().set("enable.idempotence", "true").create().unwrap();
    for OwnedRecord { key, headers, payload, .. } in records {
        let headers = headers
            .iter()
            .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(value) }));
        producer.send(BaseRecord::to(topic).partition(0).key(key).headers(headers).payload(payload)).unwrap();
    }
    producer.flush(Duration::from_secs(60)).unwrap();
}

fn new_topic<'a>(topic: &str, records: impl IntoIterator<Item = &'a OwnedRecord>) {
    BROKER.create_topic(topic, 1);
    send(topic, records);
}

fn connection(prefix: &str) -> String {
    format!(
        "kafka: {{brokers: '{}', prefix: {prefix}}}\nhttp: {{listen: '127.0.0.1:{}'}}\n",
        BROKER.address,
        free_port()
    )
}

fn results(prefix: &str) -> BTreeSet<String> {
    consume_json(&format!("{prefix}.results"))
        .iter()
        .flat_map(|rows| rows.as_array().unwrap())
        .map(Value::to_string)
        .collect()
}

#[test]
fn one_model_on_topics_of_several_formats_gives_what_backtest_gives() {
    let share = |format: &str, which: usize| RECORDS[format].iter().skip(which).step_by(5);
    new_topic("formats-a", [&RECORDS["arrow"][0]]);
    for (which, format) in
        ["avro-guid", "protobuf-nested", "cloudevents-binary", "avro-bare", "outside"].into_iter().enumerate()
    {
        new_topic(&format!("formats-{format}"), share(format, which).skip(10));
    }
    let project = project();
    let formats = settings_for("avro-bare")
        .replace("{predictions", "{formats-cloudevents-binary: {envelope: cloudevents}, formats-avro-bare");
    let topics = "formats-a, formats-avro-guid, formats-protobuf-nested, formats-cloudevents-binary, formats-avro-bare, formats-outside";
    let model = format!("{{name: m, task: binary, reference: reference.jsonl, topic: [{topics}], {OUTSIDE}}}");
    project.write(
        "driftline.yaml",
        format!("{}{}\n{formats}\nmodels: [{model}]", connection("formats"), settings_for("avro")),
    );
    project.run("run --until-end");
    project.run("backtest reference.jsonl --results results.jsonl");
    let expected: BTreeSet<_> = project.read_lines("results.jsonl").iter().map(Value::to_string).collect();
    assert!(expected.len() > 100 && results("formats") == expected);
}

#[test]
fn an_outage_of_the_registry_pauses_reading_and_drops_nothing() {
    let is_up = Arc::new(AtomicBool::new(false));
    let switch = is_up.clone();
    let url = serve(
        move |request| if switch.load(Ordering::Relaxed) { registry_answer(request) } else { Response::new(503, "") },
    );
    new_topic("outage-events", &RECORDS["json"][..30]);
    let (project, model) = (project(), "{name: m, task: binary, reference: reference.jsonl, topic: outage-events}");
    // `start` ends the config with the bracket that closes its models.
    let service = project
        .start("outage", &format!("{model}]\nschema_registry: {{url: '{url}', username: u, password: hunter2}}\n#"));
    let counted = || service.metric(&["driftline_events_total"]);
    assert_eq!(service.await_metric(&["driftline_events_total"], 30.0), 30.0);

    send("outage-events", RECORDS["avro"][30..60].iter().chain(&RECORDS["json"][60..]));
    service.await_metric(&["registry_unreachable"], 1.0);
    eventually("the log to name the wait", || service.log().contains("reading waits for schema").then_some(()));
    assert_eq!(counted(), Some(30.0));
    is_up.store(true, Ordering::Relaxed);
    service.await_metric(&["driftline_events_total", "accepted"], EVENTS as f64);
    assert!(counted() == Some(EVENTS as f64) && !service.log().contains("hunter2"));
}

#[test]
fn init_doctor_and_run_take_a_topic_to_its_first_results() {
    for format in ["avro-evolving", "cloudevents"] {
        let (project, topic) = (Project::empty(), format!("first-{format}"));
        new_topic(&topic, &RECORDS[format]);
        project.write("driftline.yaml", format!("{}{}", connection(&topic), settings_for("avro")));
        assert!(project.run(&format!("init --topic {topic}")).contains("Saved 80 events"));
        let model = project.model();
        assert_eq!((model.name.as_str(), model.task), ("m", Task::Binary));
        let printed = project.run("doctor");
        for expected in [
            "m: 80 events read",
            "like the reference",
            "too short or too thin",
            &format!("--topic {topic}.alerts --partitions 1 --config cleanup.policy=compact"),
        ] {
            assert!(printed.contains(expected), "{expected}: {printed}");
        }
        project.run("run --until-end");
        assert!(
            results(&topic)
                .iter()
                .any(|row| row.contains("\"column\":\"amount\"") && row.contains("\"status\":\"ok\""))
        );
        assert!(project.run("doctor").contains("driftline's own topics exist"));
    }
}

#[test]
fn init_finds_a_files_columns_in_a_topic() {
    BROKER.create_topic("found-events", 2);
    let event = |dice: &mut Dice, _| json!({"req": {"inputs": {"x": dice.normal()}}, "geo": {"city": dice.pick(&["a", "b"])}, "out": {"pred": dice.below(2)}});
    produce_events("found-events", 2, &stream(0..2, 200, event));
    let project = Project::empty();
    project.write_lines(
        "test.jsonl",
        &rows(500, |dice| json!({"x": dice.normal(), "city": dice.pick(&["a", "b"]), "prediction": dice.below(2)})),
    );
    project.run(&format!("init test.jsonl --topic found-events --brokers {}", BROKER.address));
    assert_eq!(project.model().fields[&Role::Prediction], "out.pred");
    assert!(project.run("doctor").contains("like the reference in its 3 columns"));
}

#[test]
fn doctor_names_what_is_wrong_and_the_setting_that_mends_it() {
    BROKER.create_topic("sick-events", 1);
    BROKER.create_topic("sick.state", 1);
    let mut events = stream(
        0..2,
        300,
        |dice, _| json!({"cents": 100.0 * dice.normal().exp(), "user": {"age": 3}, "city": "PARIS", "size": "big", "sound": dice.normal()}),
    );
    events.swap(100, 220);
    events[7]["timestamp"] = json!("noon");
    produce_events("sick-events", 1, &events);
    let reference = rows(
        500,
        |dice| json!({"cents": dice.normal().exp(), "age": dice.below(50), "city": "Paris", "size": dice.normal(), "sound": dice.normal()}),
    );
    let project = Project::new("", &reference);
    let models = "{name: m, task: none, reference: reference.jsonl, topic: [sick-events, sick-gone]}, {name: n, task: none, reference: gone.csv, topic: sick-events}";
    project.write("driftline.yaml", format!("{}models: [{models}]", connection("sick")));
    let (code, printed) = project.attempt("doctor");
    for expected in [
        "FAIL  driftline.yaml:3: models[1].reference: cannot read gone.csv",
        "FAIL  the topic sick-gone does not exist",
        "FAIL  sick.state has cleanup.policy=delete; set it to compact",
        "FAIL  m: `age` is in none of the events; set columns.age.field to `user.age`",
        "warn  1 of 600 would be rejected: its timestamp",
        "out of order; set lateness: 2m",
        "`cents` is far from the reference",
        "`city` has categories that the reference lacks in 100% of the events: \"PARIS\"",
        "`size` has the wrong type in 100%",
        "the state of its windows takes up to",
        "--operation Read --topic sick-events --topic sick-gone",
    ] {
        assert!(printed.contains(expected), "{expected}: {printed}");
    }
    assert!(code == 1 && !printed.contains("`sound`"), "{printed}");
}
