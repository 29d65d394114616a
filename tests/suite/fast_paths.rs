//! What is there for speed alone changes no result: the search for bins, sums over whole runs of rows, and threads.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use driftline::engine::Timeline;
use driftline::profile::bins::{Bins, is_usable};
use driftline::summary::Summary;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::seq::SliceRandom;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_value_is_in_the_bin_that_a_plain_search_finds() {
    let laws: [fn(f64) -> f64; 5] = [|x| x, |x| (3.0 * x).exp(), f64::round, |x| 1e9 + x.powi(3), |_| 7.0];
    let mut dice = Dice::new(0);
    for (law, rows) in laws.into_iter().flat_map(|law| [3, 40, 5000].map(|rows| (law, rows))) {
        let mut sorted: Vec<_> = (0..rows).map(|_| law(dice.normal())).collect();
        sorted.sort_by(f64::total_cmp);
        let (bins, _) = Bins::fit(&sorted);
        let mut values: Vec<_> = (0..2000).map(|_| law(2.0 * dice.normal())).collect();
        values.extend(bins.edges.iter().flat_map(|edge| [edge.next_down(), *edge, edge.next_up()]));
        values.extend([f64::NAN, f64::INFINITY, -1e101, 1e100, -1e100]);
        let plain = |&value: &f64| {
            if is_usable(value) { bins.edges.partition_point(|&edge| edge <= value) as u16 } else { u16::MAX }
        };
        assert_eq!(bins.locate(&values, |_| u16::MAX), values.iter().map(plain).collect::<Vec<_>>());
    }
}

fn scored(dice: &mut Dice, spread: f64) -> Value {
    let (x, kinds) = (spread * dice.normal(), (6.0 * spread) as usize);
    let score = 1.0 / (1.0 + (-x).exp());
    json!({
        "x": x, "y": if dice.chance(0.1) { json!(null) } else { json!(x.exp()) }, "kind": format!("k{}", dice.below(kinds)),
        "score": score, "prediction": u8::from(score > 0.5), "label": u8::from(dice.chance(score)),
    })
}

#[test]
fn rows_add_up_alike_as_one_run_shuffled_and_one_by_one() {
    let plan = Project::new("task: binary, segments: [kind]", &rows(1500, |dice| scored(dice, 1.0))).plan();
    let timeline = Timeline::new(Vec::new(), Arc::new(plan));
    let basis = &timeline.newest().edition("").profile.basis;
    decode(&timeline.schema, stream(0..1, 3000, |dice, _| scored(dice, 3.0)).iter().map(Value::to_string), |batch| {
        let (encoded, mut rows) = (basis.encode(&batch), Vec::from_iter(5..batch.rows() as u32));
        let sum = |rows: &[u32], at_a_time: usize| {
            let mut summary = Summary::empty(basis.shape.cells());
            rows.chunks(at_a_time).for_each(|rows| encoded.add(rows, &mut summary));
            summary
        };
        let whole = sum(&rows, usize::MAX);
        assert!(whole.cells[0] == rows.len() as i64 && !whole.unseen.is_empty());
        assert!(sum(&rows, 1) == whole);
        rows.shuffle(&mut Dice::new(0).0);
        assert!(sum(&rows, usize::MAX) == whole);
    });
}

const ROWS: usize = 12_000;
/// Rows with a time that is none, far enough apart to fall to different threads.
const BAD_ROWS: [usize; 3] = [4321, 8000, 11_999];

struct Row {
    time: i64,
    x: f64,
    kind: String,
    /// Not watched. It makes a text of several stretches, and has all that can hide the end of a row.
    note: String,
}

fn table() -> Vec<Row> {
    let mut dice = Dice::new(0);
    let row = |row: usize| Row {
        time: if BAD_ROWS.contains(&row) { 20_260_309_120_518 } else { START + dice.below(6) as i64 * PANE },
        x: dice.normal(),
        kind: if dice.chance(0.001) { format!("new{row}") } else { format!("k{}", dice.below(6)) },
        note: (0..dice.below(120)).map(|_| dice.pick(&["\n", "\"", ",", "\r\n", "words "])).collect(),
    };
    (0..ROWS).map(row).collect()
}

fn as_json(rows: &[Row]) -> Vec<Value> {
    rows.iter().map(|row| json!({"timestamp": row.time, "x": row.x, "kind": row.kind, "note": row.note})).collect()
}

fn as_csv(rows: &[Row]) -> String {
    let line = |Row { time, x, kind, note }: &Row| match note.len() % 7 {
        0 => format!("{kind},{time},{x},a 5\" disk\n"),
        _ => format!("{kind},{time}, {x} ,\"{}\"\n", note.replace('"', "\"\"")),
    };
    format!("kind,timestamp,x,note\n{}Total,{START},1,\n\n", rows.iter().map(line).collect::<String>())
}

fn as_parquet(rows: &[Row]) -> Vec<u8> {
    let columns: [(&str, ArrayRef); 3] = [
        ("timestamp", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.time)))),
        ("x", Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.x)))),
        ("kind", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.kind)))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let groups = WriterProperties::builder().set_max_row_group_row_count(Some(5000)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(groups)).unwrap();
    writer.write(&batch).and_then(|()| writer.into_inner()).unwrap()
}

#[test]
fn any_number_of_threads_gives_the_same_results_and_words() {
    let reference = rows(1000, |dice| json!({"x": dice.normal(), "kind": format!("k{}", dice.below(6))}));
    let (project, table) = (Project::new("", &reference), table());
    project.write_lines("all.jsonl", &as_json(&table));
    project.write("all.csv", as_csv(&table));
    project.write("all.parquet", as_parquet(&table));
    std::fs::create_dir(project.path("parts")).unwrap();
    for (index, rows) in table.chunks(500).enumerate() {
        project.write_lines(&format!("parts/{index:02}.jsonl"), &as_json(rows));
    }
    let outputs = |file: &str, threads: usize| {
        let words = project.run(&format!("backtest {file} --threads {threads} --results results.jsonl"));
        (words, project.read("results.jsonl"))
    };
    let (_, results) = outputs("all.jsonl", 1);
    let breaks = |row: &Row| if row.note.len().is_multiple_of(7) { 1 } else { 1 + row.note.matches('\n').count() };
    let csv_line = 2 + table[..BAD_ROWS[0]].iter().map(breaks).sum::<usize>();
    for (file, first) in [("all.jsonl", 4322), ("all.csv", csv_line), ("all.parquet", 4322), ("parts", 322)] {
        let (words, own_results) = outputs(file, 1);
        assert!(words.contains("11,997 events") && words.contains(&format!("(first at {file}:{first})")), "{words}");
        assert_eq!(words.contains("a row of totals"), file == "all.csv", "{words}");
        assert!(own_results == results, "{file}");
        for threads in [2, 5] {
            let (shared_words, shared_results) = outputs(file, threads);
            assert_eq!(shared_words, words);
            assert!(shared_results == results, "{file} on {threads} threads");
        }
    }
}

#[test]
fn a_line_over_the_limit_costs_no_other_and_keeps_the_count_of_lines() {
    let project = Project::new("", &rows(100, |dice| json!({"x": dice.normal()})));
    let good = format!("{}\n", json!({"x": 1, "timestamp": START})).repeat(1000);
    project.write("events.jsonl", format!("{good}{}\n{good}broken\n{good}", "x".repeat(20 << 20)));
    let words = project.run("backtest events.jsonl --threads 2");
    assert!(
        ["3,000 events", "events.jsonl:1001)", "events.jsonl:2002)"].iter().all(|part| words.contains(part)),
        "{words}"
    );
}

#[test]
fn a_bad_row_of_a_csv_file_has_one_line_number_with_either_line_ending() {
    let project = Project::new("", &rows(200, |dice| json!({"x": dice.normal(), "note": "a"})));
    for ending in ["\n", "\r\n"] {
        let row = |number: i64| {
            format!("{},{},\"a\nb\"", if number == 20 { "soon".into() } else { START.to_string() }, number)
        };
        let lines: Vec<_> = ["timestamp,x,note".to_owned()].into_iter().chain((0..40).map(row)).collect();
        project.write("events.csv", lines.join(ending));
        let printed = project.run("backtest events.csv");
        assert!(printed.contains("events.csv:42)"), "{printed}");
    }
}
