//! The commands that need no broker.

use rand::seq::SliceRandom;
use serde_json::{Value, json};

use crate::support::*;

fn event(dice: &mut Dice, shift: f64) -> Value {
    json!({"x": dice.normal() + shift, "=c": dice.pick(&["a", "b"])})
}

fn drifting() -> (Project, Vec<Value>) {
    let project = Project::new("", &yesterday(20, |dice| event(dice, 0.0)));
    let events = stream(0..8, 300, |dice, pane| event(dice, if pane >= 5 { 1.0 } else { 0.0 }));
    project.write_lines("events.jsonl", &events);
    (project, events)
}

fn outputs(project: &Project, files: &str) -> (String, String) {
    project.run(&format!("backtest {files} --alerts alerts.jsonl --results results.jsonl"));
    (project.read("alerts.jsonl"), project.read("results.jsonl"))
}

#[test]
fn shuffled_files_and_a_built_profile_give_the_same_bytes() {
    let (project, mut events) = drifting();
    let sorted = outputs(&project, "events.jsonl");
    assert_eq!(sorted.0.lines().count(), 1);
    events.shuffle(&mut Dice::new(0).0);
    project.write_lines("one.jsonl", &events[..1000]);
    project.write_lines("two.jsonl", &events[1000..]);
    assert!(outputs(&project, "two.jsonl one.jsonl") == sorted);

    project.run("profile");
    project.configure("reference: m.profile");
    assert!(outputs(&project, "events.jsonl") == sorted);
    project.configure("reference: m.profile, check_every: 1m");
    let (code, printed) = project.attempt("backtest events.jsonl");
    assert!(code == 2 && printed.contains("m.profile was built with check_every: \"5m\""), "{printed}");
}

#[test]
fn a_damaged_profile_is_refused() {
    let (project, _) = drifting();
    project.run("profile");
    let mut bytes = std::fs::read(project.path("m.profile")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    project.write("m.profile", bytes);
    project.configure("reference: m.profile");
    let (code, printed) = project.attempt("backtest events.jsonl");
    assert!(code == 1 && printed.contains("it is damaged"), "{printed}");
}

#[test]
fn a_bad_line_is_reported_and_costs_no_other() {
    let (project, _) = drifting();
    let clean = outputs(&project, "events.jsonl");
    project.write(
        "dirty.jsonl",
        format!(
            "\u{feff}{{\"x\": oops}}\r\n\r\n{}{{\"x\":1}}\n{{\"timestamp\":\"noon\",\"x\":1}}",
            project.read("events.jsonl")
        ),
    );
    assert!(outputs(&project, "dirty.jsonl") == clean);
    let printed = project.run("backtest dirty.jsonl");
    for expected in
        ["rejected 1 event: it cannot be parsed", "(first at dirty.jsonl:1)", "it has no timestamp", "neither RFC 3339"]
    {
        assert!(printed.contains(expected), "{printed}");
    }
}

#[test]
fn exit_codes_tell_usage_failure_and_the_gate_apart() {
    let (project, _) = drifting();
    let code = |arguments| project.attempt(arguments).0;
    assert_eq!(
        ["backtest events.jsonl --fail-on critical", "backtest events.jsonl --fail-on warning"].map(code),
        [0, 3]
    );
    assert_eq!(["backtest gone.jsonl", "backtest driftline.yaml"].map(code), [1, 1]);
    let misuses = [
        "run",
        "backtest events.jsonl --model n",
        "backtest events.jsonl --results r.xls",
        "backtest events.jsonl --alerts events.jsonl",
        "profile --config gone.yaml",
    ];
    assert_eq!(misuses.map(code), [2; 5]);
}

#[test]
fn a_load_that_cannot_be_made_is_refused_before_any_broker_is_asked() {
    let (project, _) = drifting();
    let send = |options: &str| project.attempt(&format!("send --brokers 127.0.0.1:1 {options}"));
    let misuses = ["--resample --topic other", "--resample --generate --topic t", "events.jsonl --count 5 --topic t"];
    assert_eq!(misuses.map(|options| send(options).0), [2; 3]);
    project.run("profile");
    project.configure("reference: m.profile");
    let (code, printed) = send("--resample --topic predictions");
    assert!(code == 1 && printed.contains("a FILE takes the reference's place"), "{printed}");
}

#[test]
fn results_keep_text_as_text_in_every_format() {
    let (project, _) = drifting();
    let rows = outputs(&project, "events.jsonl").1.lines().count();
    project.run("backtest events.jsonl --results results.csv");
    project.run("backtest events.jsonl --results results.parquet");
    let csv = project.read("results.csv");
    assert!(csv.starts_with(
        "model,version,segment,checked_at,window_start,window_end,events,metric,column,value,lower,upper,status,coverage\n"
    ));
    assert!(csv.contains(",'=c,") && !csv.contains(",=c,") && csv.lines().count() == rows + 1);
    let parquet = parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder::try_new(
        std::fs::File::open(project.path("results.parquet")).unwrap(),
    );
    assert_eq!(parquet.unwrap().metadata().file_metadata().num_rows(), rows as i64);
}

#[test]
fn the_demo_needs_nothing_and_finds_its_first_fault() {
    use std::io::BufRead;
    let project = Project::empty();
    let mut demo = project.command("demo --for 2m").stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    let first_alert = lines.find(|line| line.contains("firing"));
    demo.kill().and_then(|()| demo.wait()).unwrap();
    assert!(
        first_alert.as_ref().is_some_and(|line| line.contains("feature_drift on fraud version 3: amount:")),
        "{first_alert:?}"
    );
    assert!(project.run("demo --for 1s").contains("/metrics"));
}
