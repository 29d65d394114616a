//! From a fault to its end, by way of the review queue, a validator, advice and an export.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;

/// Values of columns that are not opted in.
const SECRET_TEXT: &str = "s3cret";
const SECRET_NUMBER: &str = "7319.2468";

fn sigmoid(odds: f64) -> f64 {
    1.0 / (1.0 + (-odds).exp())
}

/// The model knows `x` alone. That is enough for as long as `y` stays low.
fn true_chance(x: f64, y: f64) -> f64 {
    sigmoid(if y > 1.5 { -3.0 * x.signum() } else { 2.0 * x })
}

fn sale(dice: &mut Dice, shift: f64) -> Value {
    let (x, y) = (dice.normal(), dice.normal() + shift);
    let balance = if dice.chance(0.5) { SECRET_NUMBER.parse().unwrap() } else { 7000.0 + 100.0 * dice.normal() };
    let email = dice.pick(&[format!("{SECRET_TEXT}@a"), format!("{}@A", SECRET_TEXT.to_uppercase())]);
    let (features, label) =
        (json!({"x": x, "y": y, "email": email, "balance": balance}), dice.chance(true_chance(x, y)));
    json!({"id": format!("s{}", dice.below(1 << 60)), "features": features, "score": sigmoid(2.0 * x), "label": u8::from(label)})
}

/// A model that knows `y` too, behind the KServe v1 protocol. When it is broken it quotes the request, as servers do.
fn stronger_model(is_broken: Arc<AtomicBool>) -> String {
    let address = serve(move |request| {
        if is_broken.load(Relaxed) {
            return Response::new(400, request.body.clone());
        }
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let chance = |row: &Value| true_chance(row[0].as_f64().unwrap(), row[1].as_f64().unwrap());
        let scores = body["instances"].as_array().unwrap().iter().map(chance).map(|chance| [1.0 - chance, chance]);
        Response::new(200, json!({"predictions": scores.collect::<Vec<_>>()}).to_string())
    });
    format!("{address}/v1/models/strong:predict")
}

#[track_caller]
fn assert_nothing_leaks(prefix: &str, log: &str) {
    let mut texts = vec![log.to_owned()];
    for topic in ["review", "corrections", "dead-letters"] {
        let records = consume(&format!("{prefix}.{topic}"));
        assert!(!records.is_empty(), "{topic} is empty");
        texts.extend(records.iter().map(|own| {
            String::from_utf8_lossy(&[own.key().unwrap_or_default(), own.payload().unwrap()].concat()).into_owned()
        }));
    }
    let leak = texts.iter().find(|text| text.to_lowercase().contains(SECRET_TEXT) || text.contains(SECRET_NUMBER));
    assert_eq!(leak, None);
}

#[test]
fn a_fault_goes_through_review_validator_advice_and_export_to_a_new_profile_and_its_end() {
    ["loop", "loop-labels"].into_iter().for_each(|topic| BROKER.create_topic(topic, 2));
    let (project, is_broken) =
        (Project::new("", &rows(20_000, |dice| sale(dice, 0.0))), Arc::new(AtomicBool::new(false)));
    let settings = format!(
        "check_every: 1s, lateness: 1s, windows: [1s, 5s], alerts: {{off: [traffic]}}, labels: {{topic: loop-labels}},
         retrain: {{after: 5s}}, review: {{per_check: 60, columns: [y]}}, validator: {{features: [x, y], endpoint: {{url: '{}'}}}}",
        stronger_model(is_broken.clone())
    );
    let (service, mut dice) = (project.start("loop", &model("m", "loop", &settings)), Dice::new(0));
    let (config, producer) = (format!("--config {}.yaml", service.port), BROKER.producer("none"));
    let mut sell_until = |shift: f64, what: &str, is_reached: &dyn Fn() -> bool| {
        eventually(what, || {
            let mut sales: Vec<_> = (0..200).map(|_| sale(&mut dice, shift)).collect();
            let label =
                |sale: &mut Value| json!({"id": sale["id"], "label": sale.as_object_mut().unwrap().remove("label")});
            let labels: Vec<_> = sales.iter_mut().map(label).collect();
            for (topic, messages) in [("loop", sales), ("loop-labels", labels)] {
                send(&producer, topic, (0..2).cycle().zip(messages.iter().map(|own| own.to_string().into_bytes())));
            }
            is_reached().then_some(())
        })
    };
    let stands = |kind: &str| service.metric(&["driftline_alert", &format!("kind=\"{kind}\"")]).is_some();
    service.await_ready();
    let is_learned = || service.metric(&["driftline_check_threshold", "\"validator_agreement\""]).is_some();
    sell_until(0.0, "the usual agreement to be learned", &is_learned);
    assert_eq!(consume_json("loop.alerts"), [] as [Value; 0]);

    sell_until(2.0, "the validator's alert and advice", &|| stands("validator") && stands("retrain"));
    let advice = consume_json("loop.alerts").into_iter().rfind(|alert| alert["kind"] == "retrain").unwrap();
    assert_eq!(advice["causes"][0]["metric"], "retrain", "{advice:#}");
    let corrections = consume_json("loop.corrections");
    let queued = consume_json("loop.review");
    assert!(!corrections.is_empty());
    for correction in &corrections {
        let item = queued.iter().find(|item| item["item"] == correction["item"]).unwrap();
        assert!(item["id"] == correction["id"] && item["features"]["y"].as_f64() > Some(1.5), "{item} {correction}");
        assert_ne!(correction["prediction"], correction["label"]);
    }

    let [from, to] = ["start", "end"].map(|edge| advice["window"][edge].as_str().unwrap());
    project.run(&format!("export --from {from} --to {to} --output lately.parquet {config}"));
    project.run(&format!("profile lately.parquet --publish {config}"));
    sell_until(2.0, "every incident to end", &|| service.metric(&["driftline_alert"]).is_none());
    let last: std::collections::BTreeMap<_, _> = consume_json("loop.alerts")
        .into_iter()
        .map(|alert| (alert["kind"].to_string(), alert["resolution"].clone()))
        .collect();
    assert!(last.len() >= 4 && last.values().all(|resolution| resolution == "recovered"), "{last:?}");

    // The checks go on without the validator, and neither its complaints nor bad messages show a value.
    is_broken.store(true, Relaxed);
    let bad = [
        format!(r#"{{"features": {{"email": "{SECRET_TEXT}", "balance": {SECRET_NUMBER}"#),
        format!(r#"{{"x": 1, "timestamp": "{SECRET_TEXT}"}}"#),
    ];
    produce("loop", bad.map(|message| (0, message.into_bytes())));
    produce_events("loop.verdicts", 1, &[json!({"item": "r1-1", "label": SECRET_TEXT})]);
    sell_until(2.0, "the validator to fail", &|| service.log().contains("the validator will be tried again"));
    let checked = || service.metric(&["driftline_last_check_timestamp"]).unwrap();
    let before = checked();
    sell_until(2.0, "more checks", &|| checked() >= before + 3.0);
    assert_eq!(consume("loop.dead-letters").len(), 3);
    assert_nothing_leaks("loop", &service.log());
}

#[test]
fn a_person_labels_an_exported_queue_and_realized_quality_does_not_move() {
    BROKER.create_topic("person", 3);
    let project = Project::new("", &yesterday(30, |dice| sale(dice, 0.0)));
    let (config, _) = project.deploy("person", &model("m", "person", "review: {columns: [x]}"));
    let events = stream(0..24, 400, |dice, pane| sale(dice, if (6..12).contains(&pane) { 2.0 } else { 0.0 }));
    // Three events to a record, so that an item's index matters.
    let records: Vec<_> = events.chunks(3).map(|three| json!(three)).collect();
    produce_events("person", 3, &records[..1600]);
    produce("person", [(0, SECRET_TEXT.into())]);
    let mut log = project.run(&format!("run --until-end --config {config}"));

    project.run(&format!("export --review --output queue.csv --config {config}"));
    let mut reader = csv::Reader::from_path(project.path("queue.csv")).unwrap();
    let (names, mut filled) =
        (reader.headers().unwrap().clone(), csv::Writer::from_path(project.path("filled.csv")).unwrap());
    let at = |name: &str| names.iter().position(|own| own == name).unwrap();
    filled.write_record(&names).unwrap();
    let mut wrong = Vec::new();
    for (number, row) in reader.records().enumerate() {
        let mut row: Vec<_> = row.unwrap().iter().map(str::to_owned).collect();
        let [partition, offset, index] =
            ["partition", "offset", "index"].map(|name| row[at(name)].parse::<usize>().unwrap());
        let event = &records[3 * offset + partition][index];
        assert_eq!(event["id"], row[at("id")]);
        // The person gives up half way.
        if number < 60 {
            row[at("label")] = event["label"].to_string();
            wrong.extend((row[at("label")] != row[at("prediction")]).then(|| event["id"].clone()));
        }
        filled.write_record(&row).unwrap();
    }
    filled.flush().unwrap();
    (0..2).for_each(|_| drop(project.run(&format!("send filled.csv --topic person.verdicts --config {config}"))));
    project.write("typo.csv", "Item;Label\nr1-1;\nr1-2;yess\n");
    let (code, printed) = project.attempt(&format!("send typo.csv --topic person.verdicts --config {config}"));
    assert!(code == 1 && printed.contains("row 2: its label is not one of the model's classes"), "{printed}");
    // The verdicts must be in before the checks that are to show them.
    log += &project.run(&format!("run --until-end --config {config}"));
    produce_events("person", 3, &records[1600..]);
    log += &project.run(&format!("run --until-end --config {config}"));

    assert_eq!(sorted(consume_json("person.corrections").into_iter().map(|own| own["id"].clone())), sorted(wrong));
    assert_eq!(consume("person.review").len(), 240);
    assert_nothing_leaks("person", &log);
    project.write_lines("events.jsonl", &events);
    project.run(&format!("backtest events.jsonl --results results.jsonl --config {config}"));
    let rows = consume_json("person.results").into_iter().flat_map(|rows| rows.as_array().unwrap().clone());
    let (own, rest): (Vec<_>, Vec<_>) = rows
        .partition(|row| ["review_", "person_"].iter().any(|start| row["metric"].as_str().unwrap().starts_with(start)));
    assert!(own.iter().any(|row| row["metric"] == "person_agreement"));
    assert!(sorted(rest) == sorted(project.read_lines("results.jsonl")));
}

#[test]
fn a_validator_whose_positive_class_sorts_first_is_read_the_right_way_round() {
    BROKER.create_topic("sorted", 1);
    let event = |dice: &mut Dice| {
        let x = dice.normal();
        json!({"x": x, "y": 0, "score": sigmoid(2.0 * x), "prediction": if x > 0.0 { "fraud" } else { "ok" }})
    };
    let project = Project::new("", &rows(2000, event));
    produce_events("sorted", 1, &stream(0..1, 200, |dice, _| event(dice)));
    // It lists the chance of `fraud` second.
    let url = stronger_model(Arc::default());
    let findings = |order: &str| {
        let validator = format!("validator: {{features: [x, y], endpoint: {{url: '{url}', {order}}}}}");
        project.attempt(&format!("doctor --config {}", project.deploy("sorted", &model("m", "sorted", &validator)).0)).1
    };
    assert!(findings("classes: [ok, fraud]").contains("ok    it names the model's class for 100 of 100"));
    assert!(findings("").contains("warn  it names the model's class for 0 of 100"));
    assert!(findings("classes: [ok, farud]").contains("validator.endpoint.classes: list each once: ok, fraud"));
}
