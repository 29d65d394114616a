//! `driftline calibrate`: fits corrections to a classifier's scores, for its serving process to apply.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::console::{count, say};
use crate::config::{Config, UsageError};
use crate::profile;
use crate::stats::calibration::{Calibrator, Trial};

const FEWEST_ROWS: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    /// Predictions with scores and labels. The default is the model's reference.
    file: Option<PathBuf>,
    /// The model whose settings apply, when the config has several.
    #[arg(long)]
    model: Option<String>,
    /// Where to write the better correction, as JSON.
    #[arg(long, short, default_value = "calibration.json")]
    output: PathBuf,
}

#[derive(Serialize)]
struct Correction<'a> {
    model: &'a str,
    classes: &'a [String],
    #[serde(flatten)]
    calibrator: Calibrator,
    rows: usize,
    /// Whether it beats the uncorrected scores by more than chance.
    helps: bool,
    held_out: Vec<HeldOut>,
}

#[derive(Serialize)]
struct HeldOut {
    method: &'static str,
    log_loss: f64,
    brier: f64,
    ece: f64,
}

pub fn run(config: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let config = Config::load(config)?;
    let model = config.model(arguments.model.as_deref())?;
    let source = arguments.file.as_ref().unwrap_or(&model.reference);
    if !model.task.is_classifier() {
        return Err(
            UsageError(format!("`{}` is no classifier, so it has no probabilities to calibrate", model.name)).into()
        );
    }
    super::refuse_overwriting(&arguments.output, config.files().chain([source]))?;
    let (classes, rows) = profile::labelled_scores(model, source).map_err(|error| config.locate(model, error))?;
    let rows: Vec<_> = rows.iter().map(|(scores, class)| (scores.as_slice(), *class)).collect();
    ensure!(
        rows.len() >= FEWEST_ROWS,
        "{} has {} with both probabilities and a label, and it takes {FEWEST_ROWS}",
        crate::input::file::shown(source),
        count(rows.len() as u64, "row")
    );

    let trials = Calibrator::trials(&rows);
    let ([none, platt, isotonic], held_out) = (&trials, |trial: &Trial| HeldOut {
        method: trial.name,
        log_loss: trial.log_loss(),
        brier: trial.brier,
        ece: trial.ece,
    });
    let (better, held_out) = (Trial::better(platt, isotonic), trials.iter().map(held_out).collect());
    let correction = Correction {
        model: &model.name,
        classes: &classes,
        calibrator: better.fit(&rows),
        rows: rows.len(),
        helps: better.beats(none),
        held_out,
    };
    std::fs::write(&arguments.output, serde_json::to_string_pretty(&correction)? + "\n")
        .with_context(|| format!("cannot write {}", arguments.output.display()))?;

    say(format!("On held-out folds of {}:", count(rows.len() as u64, "row")));
    say(format!("  {:10} {:>9} {:>9} {:>9}", "correction", "log loss", "Brier", "ECE"));
    correction.held_out.iter().for_each(|HeldOut { method, log_loss, brier, ece }| {
        say(format!("  {method:10} {log_loss:9.5} {brier:9.5} {ece:9.5}"))
    });
    let gain = format!("{:.1}%", 100.0 * (1.0 - better.log_loss() / none.log_loss()));
    let verdict = if correction.helps {
        format!("It lowers the log loss by {gain}.")
    } else {
        "It gains no more than chance: the scores need no correction.".to_owned()
    };
    say(format!("Wrote the {} correction to {}. {verdict}", better.name, arguments.output.display()));
    Ok(ExitCode::SUCCESS)
}
