//! Made-up traffic, and ways to run driftline on it.

mod server;
mod service;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use driftline::alerts::{Alert, Kind, Stage};
use driftline::config::{Config, ModelConfig};
use driftline::engine::{Counts, Intake, Plan, Replay};
use driftline::input::message::{Body, Parcel};
use driftline::input::{Batch, Decoder, Schema};
use driftline::join::store::Store;
use driftline::profile::Profile;
use driftline::results::{Results, Row};
use driftline::time::{DAY, MINUTE, Millis};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
pub use server::*;
pub use service::*;

/// A Monday. Timed references end here, and production begins.
pub const START: Millis = 1_767_571_200_000;
pub const PANE: Millis = 5 * MINUTE;

pub struct Dice(pub SmallRng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(SmallRng::seed_from_u64(seed))
    }

    pub fn normal(&mut self) -> f64 {
        self.0.sample(rand_distr::StandardNormal)
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

/// Rows without timestamps.
pub fn rows(count: usize, mut row: impl FnMut(&mut Dice) -> Value) -> Vec<Value> {
    let mut dice = Dice::new(1);
    (0..count).map(|_| row(&mut dice)).collect()
}

/// Events spread evenly over some panes, which count from the start of production.
pub fn stream(
    panes: std::ops::Range<i64>,
    per_pane: i64,
    mut event: impl FnMut(&mut Dice, i64) -> Value,
) -> Vec<Value> {
    let mut dice = Dice::new(2 + panes.start.unsigned_abs());
    let stamped = |index: i64| {
        let pane = index.div_euclid(per_pane);
        let mut event = event(&mut dice, pane);
        event["timestamp"] = json!(START + pane * PANE + index.rem_euclid(per_pane) * PANE / per_pane);
        event
    };
    (panes.start * per_pane..panes.end * per_pane).map(stamped).collect()
}

/// The day before production.
pub fn yesterday(per_pane: i64, mut event: impl FnMut(&mut Dice) -> Value) -> Vec<Value> {
    stream(-DAY / PANE..0, per_pane, |dice, _| event(dice))
}

/// A folder with a config and its files.
pub struct Project(tempfile::TempDir);

impl Project {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// `settings` are more keys of the model, in YAML's flow style.
    pub fn new(settings: &str, reference: &[Value]) -> Self {
        let project = Self::empty();
        project.write_lines("reference.jsonl", reference);
        project.configure(settings);
        project
    }

    pub fn configure(&self, settings: &str) {
        let task = if settings.contains("task:") { "" } else { "task: none, " };
        let reference = if settings.starts_with("reference:") { "" } else { "reference: reference.jsonl, " };
        self.write("driftline.yaml", format!("models: [{{name: m, {task}{reference}{settings}}}]"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn write_lines(&self, name: &str, values: &[Value]) {
        self.write(name, values.iter().map(|value| format!("{value}\n")).collect::<String>());
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn read_lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command =
            Command::new(std::env::var("DRIFTLINE").as_deref().unwrap_or(env!("CARGO_BIN_EXE_driftline")));
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .env_remove("RUST_LOG")
            .env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    /// The exit code, and all that was printed.
    pub fn attempt(&self, arguments: &str) -> (i32, String) {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        (status.code().unwrap(), String::from_utf8([stdout, stderr].concat()).unwrap())
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        let (code, printed) = self.attempt(arguments);
        assert_eq!(code, 0, "driftline {arguments}:\n{printed}");
        printed
    }

    pub fn model(&self) -> ModelConfig {
        Config::load(&self.path("driftline.yaml")).unwrap().models.remove(0)
    }

    pub fn plan(&self) -> Plan {
        let model = self.model();
        Plan::new(model.clone(), Millis::MIN, |_, path: &Path| Profile::load(&model, path, &|_| {}).map(Arc::new))
            .unwrap()
    }

    pub fn backtest(&self, events: &[Value]) -> Outcome {
        self.backtest_text(events.iter().map(Value::to_string))
    }

    pub fn backtest_text(&self, events: impl Iterator<Item = String>) -> Outcome {
        self.replay(events, &[])
    }

    pub fn backtest_joined(&self, events: &[Value], labels: &[Value]) -> Outcome {
        self.replay(events.iter().map(Value::to_string), labels)
    }

    /// Runs the engine in this process.
    fn replay(&self, events: impl Iterator<Item = String>, labels: &[Value]) -> Outcome {
        let mut replay = Replay::new(self.plan(), Some(Store::open(&self.path("join"), 0).unwrap()));
        decode(&replay.schema().clone(), events, |batch| replay.add(batch).unwrap());
        decode(&replay.label_schema().clone(), labels.iter().map(Value::to_string), |batch| {
            replay.add_labels(&batch).unwrap()
        });
        let mut outcome = Outcome::default();
        for check in replay.checks(true) {
            outcome.alerts.extend(check.alerts);
            outcome.results.extend(check.results);
        }
        Outcome { counts: replay.counts, ..outcome }
    }
}

/// Folds one JSON object that has no record around it.
pub fn take_event(intake: &mut Intake, event: &str, now: Millis, watermark: &mut Millis) {
    let parcel = Parcel { body: Body::Json(event.as_bytes()), record: &event.as_bytes(), is_cloud_event: false };
    intake.take(Ok(&parcel), None, now, watermark).unwrap();
}

pub fn decode(schema: &Arc<Schema>, messages: impl Iterator<Item = String>, mut each: impl FnMut(Batch)) {
    let mut decoder = Decoder::new(std::slice::from_ref(schema));
    for message in messages {
        let event = decoder.decode(message.as_bytes()).unwrap();
        decoder.keep(event).into_iter().for_each(&mut each);
    }
    decoder.drain().for_each(|(_, batch)| each(batch));
}

#[derive(Default)]
pub struct Outcome {
    pub counts: Counts,
    pub alerts: Vec<Alert>,
    pub results: Vec<Results>,
}

/// The pane whose check sent an alert.
pub fn pane_of(alert: &Alert) -> i64 {
    (alert.checked_at.0 - START) / PANE - 1
}

impl Outcome {
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.results.iter().flat_map(Results::rows)
    }

    /// A figure of the whole model over one pane alone.
    #[track_caller]
    pub fn figure(&self, pane: i64, metric: &str, column: Option<&str>) -> Row<'_> {
        let span = (START + pane * PANE, START + (pane + 1) * PANE);
        let is_it = |row: &Row| {
            (row.window_start.0, row.window_end.0) == span
                && (row.metric, row.column, row.segment) == (metric, column, None)
        };
        self.rows().find(is_it).unwrap_or_else(|| panic!("no {metric} of {column:?} in pane {pane}"))
    }

    #[track_caller]
    pub fn value(&self, pane: i64, metric: &str, column: &str) -> f64 {
        self.figure(pane, metric, Some(column).filter(|column| !column.is_empty())).value.unwrap()
    }

    pub fn fired(&self) -> Vec<&Alert> {
        self.alerts.iter().filter(|alert| alert.status == Stage::Firing).collect()
    }

    /// Each message as its pane, stage and kind.
    pub fn story(&self) -> Vec<(i64, Stage, Kind)> {
        self.alerts.iter().map(|alert| (pane_of(alert), alert.status, alert.kind)).collect()
    }

    #[track_caller]
    pub fn assert_quiet(&self) {
        assert!(self.alerts.is_empty(), "{:#?}", self.alerts);
    }

    /// The one incident, whose first cause must name this column.
    #[track_caller]
    pub fn only_incident(&self, kind: Kind, column: &str) -> &Alert {
        let [alert] = self.fired()[..] else { panic!("not one incident: {:#?}", self.alerts) };
        assert!(alert.kind == kind && alert.causes[0].columns.iter().any(|named| named == column), "{alert:#?}");
        alert
    }
}
