//! What a model once answered, as a file that a person can review and keep under version control.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Run;
use super::data::Data;
use super::grader::{Grade, Grader};
use super::outputs::{Recorded, Tolerance};
use crate::checks::words::number;
use crate::config::{AnchorConfig, BadSetting, ModelConfig, Task, nearest};
use crate::endpoint;
use crate::input::file::{Dataset, is_address, shown};
use crate::stats::moments::Moments;
use crate::stats::quantile;
use crate::time::{Moment, wall_clock};

const FORMAT: u64 = 1;
pub const USUAL_RUNS: usize = 20;
pub const FEWEST_RUNS: usize = 5;

/// A metric's range reaches this many standard deviations of the runs, and at least this share of its size.
const DEVIATIONS: f64 = 3.0;
const NARROWEST: f64 = 0.005;
/// A run is slow from this many times the usual on, and never by less than the pauses of a busy machine.
const SLOWER: f64 = 3.0;
const PAUSE_SECONDS: f64 = 0.25;

const RECORD_AGAIN: &str = "if that is meant, run `driftline anchor record`";

#[derive(Debug, Serialize, Deserialize)]
pub struct Recording {
    format: u64,
    model: String,
    pub recorded_at: Moment,
    endpoint: String,
    made_of: Origin,
    pub runs: usize,
    /// Whether the endpoint's one output was taken as the score.
    pub(super) predicts_scores: bool,
    pub seconds: Range,
    pub metrics: Vec<Range>,
    pub(super) outputs: Vec<Recorded>,
}

/// All that the answers depend on, apart from the model.
#[derive(Debug, Serialize, Deserialize)]
struct Origin {
    rows: usize,
    columns: Vec<String>,
    fingerprint: String,
    settings: serde_json::Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Range {
    pub metric: String,
    pub usual: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Origin {
    fn of(model: &ModelConfig, config: &AnchorConfig, data: &Data) -> Self {
        let settings: [(&str, Value); 8] = [
            ("task", model.task.name().into()),
            ("classes", model.classes.clone().into()),
            ("labels.top_k", model.labels.top_k.into()),
            ("labels.value_matrix", serde_json::json!(model.labels.value_matrix)),
            ("anchor.endpoint.batch", config.endpoint.batch.into()),
            ("anchor.endpoint.prediction", config.endpoint.prediction.clone().into()),
            ("anchor.endpoint.classes", config.endpoint.classes.clone().into()),
            ("anchor.endpoint.score", config.endpoint.score.clone().into()),
        ];
        let settings = settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        Self { rows: data.rows.len(), columns: data.columns.clone(), fingerprint: data.fingerprint(), settings }
    }
}

/// `None` unless every run has the metric.
fn metric_range(grade: &Grade, runs: &[Vec<Grade>]) -> Option<Range> {
    let value = |run: &Vec<Grade>| Some(run.iter().find(|other| other.name == grade.name)?.value);
    let values: Vec<f64> = runs.iter().map(value).collect::<Option<_>>()?;
    let Moments { mean, sd, .. } = Moments::of(values.iter().copied());
    let usual = if values.iter().all(|&value| value == grade.value) { grade.value } else { mean };
    let reach = (DEVIATIONS * sd).max(NARROWEST * grade.unit);
    let lower = values.iter().copied().fold(usual - reach, f64::min);
    let upper = values.iter().copied().fold(usual + reach, f64::max);
    (upper - lower).is_finite().then(|| Range { metric: grade.name.to_owned(), usual, lower, upper })
}

fn duration_range(runs: &[Run]) -> Range {
    let mut seconds: Vec<_> = runs.iter().map(|run| run.seconds).collect();
    seconds.sort_unstable_by(f64::total_cmp);
    let [usual, long] = [0.5, 0.9].map(|share| quantile(&seconds, share).unwrap_or_default());
    let upper = (SLOWER * usual).max(long + PAUSE_SECONDS).max(2.0 * long);
    Range { metric: super::check::SECONDS.to_owned(), usual, lower: 0.0, upper }
}

impl Recording {
    /// Also gives notes on what it cannot check.
    pub(super) fn learn(
        model: &ModelConfig,
        config: &AnchorConfig,
        data: &Data,
        mut runs: Vec<Run>,
    ) -> Result<(Self, Vec<String>)> {
        ensure!(runs.len() >= FEWEST_RUNS, "a recording takes at least {FEWEST_RUNS} runs");
        let predicts_scores = endpoint::are_scores(model.task, &runs[0].outputs);
        runs.iter_mut().filter(|_| predicts_scores).for_each(|run| endpoint::take_as_scores(&mut run.outputs));
        let row = |row: usize| Recorded::learn(model.task, &Vec::from_iter(runs.iter().map(|run| &run.outputs[row])));
        let outputs: Vec<_> = (0..data.rows.len()).map(row).collect();

        let (usual, mut notes): (Vec<_>, _) = (outputs.iter().map(Recorded::output).collect(), Vec::new());
        if model.task.is_classifier() && usual.iter().all(|output| output.scores.is_empty()) {
            notes.push(
                "the endpoint gives no scores, so a change shows only once a class flips; \
                 name its output of scores as anchor.endpoint.score"
                    .to_owned(),
            );
        }
        let grader = Grader::new(model, &data.labels, &usual, &mut notes)?;
        let grades: Vec<_> = runs.iter().map(|run| grader.grade(&run.outputs)).collect();
        if grades[0].iter().any(|grade| grade.name == "roc_auc" && grade.value < 0.5) {
            notes.push(
                "the scores rank worse than chance, so they may be taken for the wrong classes; give a list's order as \
                 anchor.endpoint.classes, and for a single score end `classes` with its class"
                    .to_owned(),
            );
        }
        let recording = Self {
            format: FORMAT,
            model: model.name.clone(),
            recorded_at: Moment(wall_clock()),
            endpoint: config.endpoint.shown(),
            made_of: Origin::of(model, config, data),
            runs: runs.len(),
            predicts_scores,
            seconds: duration_range(&runs),
            metrics: grades[0].iter().filter_map(|grade| metric_range(grade, &grades)).collect(),
            outputs,
        };
        recording.vet(model, config, data)?;
        for range in &recording.metrics {
            let Some(bounds) = config.bounds.get(&range.metric) else { continue };
            if bounds.min.is_some_and(|min| range.usual < min) || bounds.max.is_some_and(|max| range.usual > max) {
                let (metric, usual) = (&range.metric, number(range.usual));
                notes.push(format!("{metric} is {usual}, which is outside its bounds, so every check will fail"));
            }
        }
        Ok((recording, notes))
    }

    pub fn rows(&self) -> usize {
        self.outputs.len()
    }

    /// The rows that were not answered alike in every run.
    pub fn unsteady_rows(&self, task: Task, tolerance: Option<f64>) -> usize {
        let tolerance = Tolerance::new(task, &self.outputs, tolerance);
        self.outputs.iter().filter(|row| !row.is_steady(task, tolerance)).count()
    }

    /// Fails unless it was made of this data, with these settings.
    pub(super) fn vet(&self, model: &ModelConfig, config: &AnchorConfig, data: &Data) -> Result<(), BadSetting> {
        let (then, now, at) = (&self.made_of, Origin::of(model, config, data), self.recorded_at);
        let changed = |how: String| {
            Err(BadSetting::new(
                "anchor.data",
                format!("it has changed since it was recorded at {at}: {how}; {RECORD_AGAIN}"),
            ))
        };
        if self.model != model.name {
            return Err(BadSetting::new(
                "anchor.recording",
                format!("it is of the model `{}`; {RECORD_AGAIN}", self.model),
            ));
        } else if then.rows != now.rows || self.outputs.len() != now.rows {
            return changed(format!("it had {} rows and has {}", self.outputs.len(), now.rows));
        } else if then.columns != now.columns {
            return changed("its columns or their order differ".to_owned());
        } else if then.fingerprint != now.fingerprint {
            return changed("its values or the order of its rows differ".to_owned());
        }
        if let Some((key, value)) = then.settings.iter().find(|(key, value)| now.settings.get(*key) != Some(value)) {
            let was = if value.is_null() { "unset".to_owned() } else { value.to_string() };
            return Err(BadSetting::new(key, format!("it was {was} when the anchor was recorded; {RECORD_AGAIN}")));
        }
        let known = || self.metrics.iter().map(|range| range.metric.as_str());
        let Some(name) = config.bounds.keys().find(|name| known().all(|known| known != *name)) else { return Ok(()) };
        let problem = format!("this anchor's labels and scores give no such metric; {}", nearest(name, known()));
        Err(BadSetting::new(format!("anchor.bounds.{name}"), problem))
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        let read = || {
            let files = Dataset::open(path).context("run `driftline anchor record` to make it; it cannot be read")?;
            Self::parse(&std::fs::read(files.files().next().context("it is no file")?)?)
        };
        read().with_context(|| shown(path)).map_err(|error| {
            if is_address(path) { error } else { BadSetting::new("anchor.recording", format!("{error:#}")).into() }
        })
    }

    fn parse(json: &[u8]) -> Result<Self> {
        let damaged = "it is not a whole recording; restore it, or run `driftline anchor record`";
        let whole: Value =
            serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)).context(damaged)?;
        let format = whole["format"].as_u64().context(damaged)?;
        ensure!(
            format == FORMAT,
            "it has the format {format}, and this release reads {FORMAT}; upgrade, or record again"
        );
        let recording: Self = serde_json::from_value(whole).context(damaged)?;
        ensure!(recording.runs >= FEWEST_RUNS, damaged);
        Ok(recording)
    }

    /// JSON with a line for each metric and each row, so that a diff shows which of them changed.
    pub fn to_json(&self) -> Result<String> {
        let entry = |(key, value): (&String, &Value)| match value.as_array().filter(|items| !items.is_empty()) {
            Some(items) => {
                let lines: Vec<_> = items.iter().map(|item| format!("    {item}")).collect();
                format!("  \"{key}\": [\n{}\n  ]", lines.join(",\n"))
            }
            None => format!("  \"{key}\": {value}"),
        };
        let whole = serde_json::to_value(self)?;
        let entries: Vec<_> = whole.as_object().into_iter().flatten().map(entry).collect();
        Ok(format!("{{\n{}\n}}\n", entries.join(",\n")))
    }
}
