//! What a release has stored must open in every later one. The fixtures are never made again.

use crate::support::Project;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

#[test]
fn a_profile_of_format_1_gives_the_figures_that_it_gave() {
    let project = Project::empty();
    std::fs::copy(format!("{FIXTURES}/figures/events.parquet"), project.path("events.parquet")).unwrap();
    project.configure(&format!("reference: '{FIXTURES}/stored/format-1.profile', task: binary, segments: [colour]"));
    project.run("backtest events.parquet --results results.jsonl");
    let rows = project.read_lines("results.jsonl");
    let value =
        |metric: &str| rows.iter().find(|row| row["metric"] == metric).and_then(|row| row["value"].as_f64()).unwrap();
    let figures = ["wasserstein", "pca_reconstruction_error", "estimated_accuracy"]
        .map(|metric| (value(metric) * 1e4).round() / 1e4);
    assert_eq!(figures, [0.5904, 1.4846, 0.7542]);
}
