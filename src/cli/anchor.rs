//! `driftline anchor`: records what a deployed model answers to a fixed set of rows, and checks that it still does.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};

use super::console::{count, progress, say};
use crate::anchor::{self, Anchor, FEWEST_RUNS, Outcome, Recording, USUAL_RUNS};
use crate::checks::words::{contrast, number};
use crate::config::{AnchorConfig, BadSetting, Config, ModelConfig, UsageError};
use crate::endpoint::Failure;
use crate::input::file::{is_address, shown};
use crate::output::Draft;
use crate::results::Status;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// The model. `check` takes every model that has an anchor by default.
    #[arg(long, global = true)]
    model: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Send the rows several times, and store the outputs, the range of each metric and the duration.
    Record {
        /// How often to send them.
        #[arg(long, default_value_t = USUAL_RUNS as u64, value_name = "N",
            value_parser = clap::value_parser!(u64).range(FEWEST_RUNS as u64..=100))]
        runs: u64,
        /// Where to write, when not to the config's `recording`.
        #[arg(long, short)]
        output: Option<PathBuf>,
    },
    /// Send the rows and compare the answers with the recording. Exits with 3 if they differ, are slow or fail.
    Check {
        /// Print each model's outcome as a line of JSON.
        #[arg(long)]
        json: bool,
    },
}

type Anchored<'a> = (&'a ModelConfig, &'a AnchorConfig);

pub fn run(config: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let config = Config::load(config)?;
    let models = anchored(&config, arguments.model.as_deref())?;
    match (&arguments.action, &models[..]) {
        (Action::Record { runs, output }, &[only]) => {
            record(&config, only, *runs as usize, output.as_deref()).map_err(|error| config.locate(only.0, error))?;
            Ok(ExitCode::SUCCESS)
        }
        (Action::Record { .. }, _) => {
            let names: Vec<_> = models.iter().map(|(model, _)| model.name.as_str()).collect();
            Err(UsageError(format!("several models have an anchor; choose one with --model: {}", names.join(", ")))
                .into())
        }
        (&Action::Check { json }, _) => check(&config, &models, json),
    }
}

fn anchored<'a>(config: &'a Config, name: Option<&str>) -> Result<Vec<Anchored<'a>>> {
    let chosen = if name.is_some() { std::slice::from_ref(config.model(name)?) } else { &config.models[..] };
    let models: Vec<_> = chosen.iter().filter_map(|model| Some((model, model.anchor.as_ref()?))).collect();
    match chosen.first().filter(|_| models.is_empty()) {
        Some(model) => Err(config.locate(model, BadSetting::new("anchor", anchor::UNSET).into())),
        None => Ok(models),
    }
}

fn record(config: &Config, (model, settings): Anchored, runs: usize, output: Option<&Path>) -> Result<()> {
    let path = output.map_or_else(|| settings.recording_of(&model.name), Path::to_owned);
    if is_address(&path) {
        return Err(UsageError(format!(
            "{} is an address; write to a file with --output, and upload that",
            shown(&path)
        ))
        .into());
    }
    super::refuse_overwriting(&path, config.files())?;
    let draft = Draft::beside(&path)?;
    let bar = progress(format!("asking {}", settings.endpoint.shown()), "runs");
    let (recording, notes) =
        anchor::record(model, runs, &|done| bar.set_position(done)).map_err(|error| {
            match error.downcast_ref::<Failure>().and_then(Failure::answer) {
                Some(answer) => anyhow!("{error}; it said: {answer}"),
                None => error,
            }
        })?;
    drop(bar);
    std::io::Write::write_all(&mut draft.file()?, recording.to_json()?.as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))?;
    draft.keep()?;
    describe(&recording, recording.unsteady_rows(model.task, settings.tolerance));
    notes.iter().for_each(|note| say(format!("note: {note}")));
    say(format!("Wrote {}. Keep it with the config.", path.display()));
    Ok(())
}

fn describe(recording: &Recording, unsteady: usize) {
    let sent = format!("Sent {} {} times", count(recording.rows() as u64, "row"), recording.runs);
    say(match unsteady {
        0 => format!("{sent}. The answers were the same each time, so any change counts."),
        _ => format!(
            "{sent}. The answers to {} varied, so a change has to stand out from that.",
            number(unsteady as f64)
        ),
    });
    for range in recording.metrics.iter().chain([&recording.seconds]) {
        say(line("", &range.metric, Some(range.usual), Some(range.lower), Some(range.upper)));
    }
}

fn line(mark: &str, metric: &str, value: Option<f64>, lower: Option<f64>, upper: Option<f64>) -> String {
    let limits = match (lower, upper) {
        (Some(lower), Some(upper)) => {
            let (from, to) = contrast(lower, upper);
            format!("{from} to {to}")
        }
        (_, upper) => upper.map(|upper| format!("at most {}", number(upper))).unwrap_or_default(),
    };
    format!("  {mark:4}  {metric:18} {:>10}   {limits}", value.map_or("undefined".to_owned(), number))
}

fn check(config: &Config, models: &[Anchored], json: bool) -> Result<ExitCode> {
    let load = |(model, _): &Anchored| Anchor::load(model).map_err(|error| config.locate(model, error));
    let (anchors, mut has_trouble) = (models.iter().map(load).collect::<Result<Vec<_>>>()?, false);
    for ((model, settings), anchor) in models.iter().zip(anchors) {
        let bar = progress(format!("asking {}", settings.endpoint.shown()), "rows");
        bar.set_position(anchor.recording().rows() as u64);
        let (outcome, failure) = anchor.check_aloud();
        drop(bar);
        has_trouble |= !outcome.causes.is_empty();
        if json {
            let mut whole = serde_json::to_value(&outcome)?;
            whole["model"] = model.name.as_str().into();
            say(whole.to_string());
        } else {
            report(&model.name, anchor.recording(), &outcome);
            failure.iter().filter_map(Failure::answer).for_each(|answer| say(format!("  It said: {answer}")));
        }
    }
    Ok(super::gate(has_trouble))
}

fn report(model: &str, recording: &Recording, outcome: &Outcome) {
    say(format!("{model}: {}, recorded at {}", count(outcome.rows, "row"), recording.recorded_at));
    for figure in &outcome.figures {
        let mark = match figure.status {
            Status::Ok => "ok",
            Status::Alert => "FAIL",
            Status::Insufficient => "",
        };
        say(line(mark, &figure.metric, figure.value, figure.lower, figure.upper));
    }
    say(match (outcome.causes.is_empty(), outcome.is_critical) {
        (true, _) => "It answers as recorded.",
        (false, true) => "critical:",
        (false, false) => "warning:",
    });
    outcome.causes.iter().for_each(|cause| say(format!("  {}", cause.summary)));
}
