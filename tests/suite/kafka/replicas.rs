//! How replicas share the work, and what each shows.

use std::collections::BTreeSet;

use driftline::codec;
use driftline::engine::clock::{Clock, Time};

use super::*;
use crate::broker::free_port;

#[test]
fn each_model_has_one_owner_that_exports_it_and_every_replica_shows_all() {
    let (project, names) = (set_up("owners", 2), ["ant", "bee", "cow", "dog", "elk", "fox", "gnu", "hen"]);
    let models = names.map(|name| model(name, "owners", "")).join(",");
    let first = project.start("owners", &models);
    let events = stream(
        0..4,
        400,
        |dice, _| json!({"model": dice.pick(&names), "x": 5.0 + dice.normal(), "y": dice.normal(), "region": "n", "score": 0.5}),
    );
    produce_events("owners", 2, &events);
    first.await_metric(&["driftline_last_check_timestamp_seconds"], 8.0 * (START + 3 * PANE) as f64 / 1e3);

    let replicas = [first, project.start("owners", &models)];
    let owned = |replica: &Service| {
        BTreeSet::from_iter(
            names
                .into_iter()
                .filter(|name| replica.metric(&["driftline_alert", &format!("model=\"{name}\"")]).is_some()),
        )
    };
    eventually("the models to be shared", || {
        let [first, second] = replicas.each_ref().map(owned);
        (!first.is_empty() && !second.is_empty() && first.is_disjoint(&second) && first.len() + second.len() == 8)
            .then_some(())
    });
    for replica in &replicas {
        assert_eq!(replica.metric(&["driftline_model_info", "task=\"binary\""]), Some(8.0));
        eventually("the page to show every model", || {
            let overview: Value = serde_json::from_str(&replica.get("/api/models")?.1).unwrap();
            let troubled = overview["models"].as_array()?.iter().filter(|model| model["incident"].is_string());
            (troubled.count() == names.len()).then_some(())
        });
    }
}

#[test]
fn a_partition_that_is_added_is_read_from_its_first_record() {
    let project = set_up("grown", 1);
    let kafka = kafka_settings(&BROKER.address, "grown", "") + ", start: latest";
    let (models, events) = (model("m", "grown", ""), stream(0..1, 100, |dice, _| event(dice, 0.0)));
    let config = project.deploy_on(free_port(), &kafka, &models);
    produce_events("grown", 1, &events);
    project.run(&format!("run --until-end --config {config}"));

    BROKER.add_partitions("grown", 3);
    let producer = BROKER.producer("none");
    for (partition, event) in (0..3).cycle().zip(&events) {
        let record = rdkafka::producer::BaseRecord::<[u8], _>::to("grown").partition(partition).timestamp(START);
        producer.send(record.payload(&event.to_string())).unwrap();
    }
    send(&producer, "grown", []);
    assert_eq!(project.start_on(free_port(), &kafka, &models).await_metric(&EVENTS, 100.0), 100.0);
}

/// The most panes that were summarised and still waited for their check.
fn most_waiting_panes(prefix: &str) -> usize {
    let (mut clock, mut waiting, mut most) = (Clock::default(), BTreeSet::new(), 0);
    for record in consume(&format!("{prefix}.summaries")) {
        match codec::decode(record.payload().unwrap()).unwrap() {
            driftline::engine::Message::Part(part) => _ = waiting.insert(part.start),
            driftline::engine::Message::Progress(progress) => {
                clock.report(&progress);
                waiting.retain(|&start| Time::Until(start) >= clock.time);
                most = most.max(waiting.len());
            }
            _ => {}
        }
    }
    most
}

#[test]
fn a_backlog_on_uneven_partitions_is_read_in_step_and_nothing_in_it_is_late() {
    let (project, models) = (set_up("backlog", 4), model("m", "backlog", ""));
    let events = stream(0..288, 2000, |dice, pane| event(dice, if pane % 100 > 90 { 1.0 } else { 0.0 }));
    let mut dice = Dice::new(0);
    // The last has a few events in all, and the others' sizes are as 100 to 10 to 2.
    let mut partition = || {
        [100_000, 110_000, 112_000].partition_point({
            let draw = dice.below(112_004);
            move |&end| end <= draw
        }) as i32
    };
    produce("backlog", events.iter().map(|event| (partition(), event.to_string().into_bytes())));

    let mut replicas = [0, 1].map(|_| project.start("backlog", &models));
    let total = |parts: &[&str]| replicas.iter().filter_map(|replica| replica.metric(parts)).sum::<f64>();
    eventually("the backlog", || (total(&["driftline_events_total"]) >= events.len() as f64).then_some(()));
    assert_eq!([total(&EVENTS), total(&["driftline_events_after_check_total"])], [events.len() as f64, 0.0]);
    println!("peak memory {:?} MB", replicas.each_ref().map(Service::peak_memory));
    replicas.iter_mut().for_each(|replica| _ = replica.stop());

    let (config, _) = project.deploy("backlog", &models);
    project.run(&format!("run --until-end --config {config}"));
    assert_equals_backtest(&project, "backlog", &config, &events);
    // A partition may lead by 72 panes and one batch of records.
    let waiting = most_waiting_panes("backlog");
    println!("at most {waiting} panes waited");
    assert!(waiting < 144, "{waiting} panes waited");
}

#[test]
fn every_compression_codec_is_read() {
    let (project, events) = (set_up("codecs", 1), stream(0..1, 200, |dice, _| event(dice, 0.0)));
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        send(&BROKER.producer(codec), "codecs", events.iter().map(|event| (0, event.to_string().into_bytes())));
    }
    assert_eq!(project.start("codecs", &model("m", "codecs", "")).await_metric(&EVENTS, 800.0), 800.0);
}

#[test]
fn a_partition_whose_timestamps_lag_is_named_and_keeps_no_other_from_being_read() {
    let project = set_up("skewed", 2);
    let (service, mut dice, mut sent) = (project.start("skewed", &model("m", "skewed", "")), Dice::new(0), 0);
    service.await_ready();
    eventually("the reading to keep up", || {
        for (partition, time) in [(0, START), (1, START + 200 * PANE)] {
            let mut event = event(&mut dice, 0.0);
            event["timestamp"] = json!(time);
            produce("skewed", [(partition, event.to_string().into_bytes())]);
        }
        sent += 2;
        service
            .metric(&EVENTS)
            .filter(|&read| read >= 20.0 && read > 0.75 * f64::from(sent) && service.log().contains("timestamps lag"))
    });
}
