//! Each figure against SciPy's or scikit-learn's. The scripts in `tests/oracle` write the fixtures.

use serde_json::Value;

use crate::support::*;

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

#[test]
fn every_quality_metric_agrees_with_scikit_learn() {
    let fixtures = format!("{FIXTURES}/../quality");
    let expected: Value = serde_json::from_slice(&std::fs::read(format!("{fixtures}/expected.json")).unwrap()).unwrap();
    let binary = "binary, labels: {value_matrix: {0: {1: -1}, 1: {0: -20, 1: 5}}}";
    let (mut compared, mut wrong) = (0, Vec::new());
    for (case, task) in [
        ("binary", binary),
        ("rare", binary),
        ("multiclass", "multiclass"),
        ("regression", "regression"),
        ("ranking", "ranking, labels: {top_k: 5}"),
    ] {
        let project = Project::empty();
        std::fs::copy(format!("{fixtures}/{case}-events.parquet"), project.path("events.parquet")).unwrap();
        project.configure(&format!("reference: '{fixtures}/{case}-reference.parquet', windows: [5m], task: {task}"));
        project.run("backtest events.parquet --results results.jsonl");
        let rows = project.read_lines("results.jsonl");
        for (metric, figure) in expected[case].as_object().unwrap() {
            let got = rows.iter().find(|row| row["metric"] == *metric).and_then(|row| row["value"].as_f64());
            compared += 1;
            if got.is_none_or(|got| (got - figure[0].as_f64().unwrap()).abs() > figure[1].as_f64().unwrap()) {
                wrong.push(format!("{case} {metric}: {figure}, got {got:?}"));
            }
        }
    }
    assert_eq!((compared, wrong), (37, Vec::new()));
}

#[test]
fn rows_that_share_their_rendered_start_equal_rows_rendered_whole() {
    let name = r#"a","metric":"b\"#;
    let event = |dice: &mut Dice| {
        let mut event = crate::labels::scored(dice, 1.0, 0.0);
        (event["version"], event["shop"], event[name]) =
            (name.into(), dice.pick(&[name, "é"]).into(), dice.normal().into());
        event
    };
    let project = Project::new("task: binary, segments: [shop]", &rows(1000, event));
    let outcome = project.backtest(&stream(0..3, 200, |dice, _| event(dice)));
    let mut texts = Vec::new();
    outcome.results.iter().for_each(|results| results.for_each_json(|row| texts.push(row.to_vec())));
    assert!(
        texts.len() > 100 && texts == outcome.rows().map(|row| serde_json::to_vec(&row).unwrap()).collect::<Vec<_>>()
    );
}
