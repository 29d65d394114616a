//! `driftline export` against a real Apache Kafka broker.

use driftline::input::file;
use driftline::time::{DAY, HOUR, Moment};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::labels::{detach, scored};
use crate::support::*;

fn model(topic: &str, settings: &str) -> String {
    format!("{{name: m, task: binary, reference: reference.jsonl, topic: {topic}, {settings}}}")
}

fn range(panes: std::ops::Range<i64>) -> String {
    format!("--from {} --to {}", Moment(START + panes.start * PANE), Moment(START + panes.end * PANE))
}

fn read(project: &Project, name: &str) -> Vec<Value> {
    let mut rows = Vec::new();
    let mut keep = |row: &[u8]| {
        rows.push(serde_json::from_slice(row)?);
        Ok(())
    };
    file::messages(&project.path(name), &mut keep).unwrap();
    rows
}

fn types(project: &Project, name: &str) -> Value {
    let file = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(project.path(name)).unwrap()).unwrap();
    file.schema().fields().iter().map(|field| (field.name().clone(), field.data_type().to_string())).collect()
}

#[test]
fn a_range_with_its_labels_serves_as_the_same_events_would_in_backtest_and_as_a_reference() {
    ["exported", "exported-labels"].into_iter().for_each(|topic| BROKER.create_topic(topic, 3));
    let mut events = stream(0..10, 150, |dice, _| {
        let mut event = scored(dice, 1.0, 0.1);
        let mut take = |name| event.as_object_mut().unwrap().remove(name).unwrap();
        let (features, score) = (json!({"x": take("x"), "shop": take("shop")}), take("score"));
        (event["features"], event["output"], event["version"]) = (features, json!({"p": score}), json!(dice.below(2)));
        event
    });
    let (project, wanted) = (Project::new("", &events), events[300..1200].to_vec());
    let mut labels = detach(&mut events, |_, _| Some(HOUR));
    labels.push(json!({"id": 400, "label": 7, "timestamp": START + DAY}));
    labels.insert(0, json!({"id": 500, "label": "pending", "timestamp": START + 4 * PANE}));
    // Neither a wild time nor a late event may cost a partition its rest.
    events.insert(500, json!({"score": 0.5, "timestamp": START + 10 * PANE + HOUR}));
    events.swap(310, 1400);
    produce_events("exported", 3, &events);
    produce("exported", [(0, b"not JSON".to_vec())]);
    produce_events("exported-labels", 3, &labels);
    let settings = "fields: {score: output.p}";
    let (config, _) =
        project.deploy("exported", &model("exported", &format!("{settings}, labels: {{topic: exported-labels}}")));

    let printed = project.run(&format!("export {} --output range.parquet --config {config}", range(2..8)));
    assert!(printed.contains("900 events") && printed.contains("900 (100%) have a label"), "{printed}");
    assert!(printed.contains("left out 1 message") && !printed.contains("retention"), "{printed}");
    let mut rows = read(&project, "range.parquet");
    rows.sort_by_key(|row| row["id"].as_i64());
    for ((row, event), id) in rows.iter().zip(&wanted).zip(300..) {
        assert_eq!([&row["id"], &row["label"], &row["x"]], [&json!(id), &event["label"], &event["features"]["x"]]);
        assert_eq!(driftline::time::parse(row["timestamp"].as_str().unwrap()), event["timestamp"].as_i64());
    }

    project.write_lines("range.jsonl", &wanted);
    let results = |reference: &str, events: &str| {
        project.configure(&format!("reference: {reference}, task: binary, {settings}"));
        project.run(&format!("backtest {events} --results results.jsonl"));
        project.read_lines("results.jsonl")
    };
    let expected = results("reference.jsonl", "range.jsonl");
    assert!(results("reference.jsonl", "range.parquet") == expected);
    let distances = |rows: Vec<Value>| {
        let rows = rows.iter().filter(|row| row["metric"] == "wasserstein" || row["metric"] == "accuracy");
        crate::kafka::sorted(rows.map(|row| json!([row["column"], row["value"].as_f64().map(|at| (at * 1e6).round())])))
    };
    assert_eq!(distances(results("range.parquet", "range.jsonl")), distances(results("range.jsonl", "range.jsonl")));

    project.run(&format!("export {} --version 1 --output one.parquet --config {config}", range(2..8)));
    assert_eq!(read(&project, "one.parquet").len(), wanted.iter().filter(|event| event["version"] == 1).count());
}

#[test]
fn values_keep_their_types_and_a_column_of_mixed_ones_loses_none() {
    BROKER.create_topic("typed", 1);
    let events = [
        r#""id": "007", "version": 1.10, "score": 1, "n": 1, "yes": true, "v": [1, 2], "odd": 5, "user": null, "features": {"model": "x"}"#,
        r#""id": "008", "score": 0.5, "n": 9007199254740993, "yes": null, "v": [0.5, NaN], "odd": "five", "user": {"age": Infinity}"#,
    ];
    produce("typed", events.map(|fields| (0, format!(r#"{{"timestamp": {START}, {fields}}}"#).into_bytes())));
    let project = Project::empty();
    let (config, _) = project.deploy("typed", &model("typed", ""));
    project.run(&format!("export {} --output typed.parquet --config {config}", range(0..1)));
    assert_eq!(
        types(&project, "typed.parquet"),
        json!({"timestamp": "Timestamp(ms, \"UTC\")", "id": "Utf8", "version": "Utf8", "score": "Float64", "n": "Int64",
            "yes": "Boolean", "v": "List(Float64)", "odd": "Utf8", "features.model": "Utf8", "user.age": "Float64"})
    );
    let rows = read(&project, "typed.parquet");
    assert_eq!(
        json!([rows[0]["id"], rows[0]["version"], rows[0]["odd"], rows[1]["n"]]),
        json!(["007", "1.10", "5", 9007199254740993_i64])
    );
}

#[test]
fn a_range_that_retention_has_cut_says_so() {
    BROKER.create_topic("cut", 2);
    let scores = [json!(0.5), json!([0.5, 0.5]), json!({"0": 0.5, "1": 0.5})];
    produce_events("cut", 2, &stream(0..6, 20, |dice, _| json!({"score": dice.pick(&scores), "label": 1})));
    BROKER.delete_records("cut", 1, 20);
    let project = Project::empty();
    let (config, _) = project.deploy("cut", &model("cut", ""));
    let export = |panes| project.attempt(&format!("export {} --output cut.parquet --config {config}", range(panes)));
    let (code, printed) = export(1..4);
    let warning = format!("records of cut from before {}", Moment(START + 2 * PANE + PANE / 20));
    assert!(code == 0 && printed.contains("50 (100%) have a label") && printed.contains(&warning), "{printed}");
    assert!(!export(3..6).1.contains("retention"));
    let (code, printed) = export(10..11);
    assert!(code == 1 && printed.contains("holds no event"), "{printed}");
    assert_eq!(read(&project, "cut.parquet").len(), 60, "a failed export leaves the old file");
    assert_eq!([export(3..3).0, project.attempt("export --from 1d --output cut.csv").0], [2, 2]);
}

#[test]
fn the_review_queue_goes_to_a_person_and_comes_back_as_verdicts() {
    ["sheet.review", "sheet.verdicts"].into_iter().for_each(|topic| BROKER.create_topic(topic, 1));
    let item = |pane: i64| {
        json!({"item": format!("r{}-0", (START + pane * PANE) / 1000), "model": "m", "version": null, "id": "=1+1",
            "checked_at": Moment(START + pane * PANE), "timestamp": Moment(START), "reason": "outlier", "prediction": "-1",
            "score": [0.25, 0.75], "confidence": 0.75, "outlier_score": 6.5, "outlying": ["by"], "topic": "events",
            "partition": 3, "offset": 17, "index": 0, "features": {"by": "Zoë, \"Z\"", "amount": -2.5}})
    };
    produce_events("sheet.review", 1, &[item(0), item(1), item(2), json!({"stray": 1})]);
    let project = Project::empty();
    let (config, _) = project.deploy("sheet", &model("events", "review: {}"));
    let export = |more: &str| project.attempt(&format!("export --review --config {config} {more}"));

    assert!(export("--output all.parquet").1.contains("Wrote 3 items"));
    assert_eq!(types(&project, "all.parquet")["label"], "Utf8");
    assert!(export(&format!("{} --output sheet.csv", range(1..3))).1.contains("--topic sheet.verdicts"));
    let sheet = project.read("sheet.csv");
    assert!(sheet.contains(",'=1+1,") && sheet.contains(",,-1,") && sheet.contains(",-2.5"), "{sheet}");
    project.write("sheet.csv", sheet.replacen(",m,,", ",m,1,", 1));
    assert_eq!(export("--output sheet.csv").0, 2, "a person's labels are not overwritten");

    project.run(&format!("send sheet.csv --topic sheet.verdicts --config {config}"));
    let fields = |row: Value| json!([row["item"], row["model"], row["label"], row["by"], row["features.by"]]);
    assert_eq!(
        Value::from_iter(consume_json("sheet.verdicts").into_iter().map(fields)),
        json!([
            [item(1)["item"], "m", 1, "person", "Zoë, \"Z\""],
            [item(2)["item"], "m", null, "person", "Zoë, \"Z\""]
        ])
    );
}
