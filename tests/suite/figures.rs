//! Each figure against SciPy's or scikit-learn's. `tests/oracle/make_fixtures.py` writes the fixtures.

use serde_json::Value;

use crate::support::Project;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/figures");

fn results(events: &str, settings: &str) -> Vec<Value> {
    let project = Project::empty();
    for file in ["reference.parquet", events] {
        std::fs::copy(format!("{FIXTURES}/{file}"), project.path(file)).unwrap();
    }
    project.configure(&format!("reference: reference.parquet, task: binary, windows: [5m], {settings}"));
    project.run(&format!("backtest {events} --results results.jsonl"));
    project.read_lines("results.jsonl")
}

#[test]
fn every_figure_agrees_with_scipy_and_scikit_learn() {
    let grouped = results("events.parquet", "pca: {groups: {numbers: [normal, skewed, offset, gapped]}}");
    let rows = [results("events.parquet", "pca: {scaling: standard}"), grouped].concat();
    let expected = std::fs::read_to_string(format!("{FIXTURES}/expected.jsonl")).unwrap();
    let disagreement = |line: &str| {
        let expected: Value = serde_json::from_str(line).unwrap();
        let row = rows.iter().find(|row| row["metric"] == expected["metric"] && row["column"] == expected["column"]);
        let error = row.and_then(|row| Some((row["value"].as_f64()? - expected["value"].as_f64()?).abs()));
        error
            .is_none_or(|error| error > expected["tolerance"].as_f64().unwrap())
            .then(|| format!("{line}: got {:?}", row.map(|row| &row["value"])))
    };
    assert!(expected.lines().count() >= 39);
    assert_eq!(expected.lines().filter_map(disagreement).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn csv_and_arrow_give_what_parquet_gives() {
    let parquet = results("events.parquet", "");
    assert_eq!(results("events.csv", ""), parquet);
    assert_eq!(results("events.arrow", ""), parquet);
}
