//! `driftline profile`: builds a profile once, so that replicas need neither the reference nor the time to read it.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::console::{count, load_profile, say};
use crate::config::Config;
use crate::profile::Profile;
use crate::profile::track::Evidence;

#[derive(clap::Args)]
pub struct Arguments {
    /// The reference. The default is the model's own.
    file: Option<PathBuf>,
    /// The model whose settings apply, when the config has several.
    #[arg(long)]
    model: Option<String>,
    /// Where to write. The default is MODEL.profile.
    #[arg(long, short)]
    output: Option<PathBuf>,
}

pub fn run(config: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let config = Config::load(config)?;
    let model = config.model(arguments.model.as_deref())?;
    let source = arguments.file.as_ref().unwrap_or(&model.reference);
    let output =
        arguments.output.clone().unwrap_or_else(|| format!("{}.profile", model.name.replace(['/', '\\'], "_")).into());
    if arguments.file.is_some() {
        std::fs::metadata(source).with_context(|| format!("cannot read {}", source.display()))?;
    }
    super::refuse_overwriting(&output, [source.as_path()])?;
    let profile = load_profile(model, source).map_err(|error| config.locate(model, error))?;
    std::fs::write(&output, profile.to_bytes()).with_context(|| format!("cannot write {}", output.display()))?;
    describe(&profile);
    say(format!("Wrote {}. Set `reference` to it.", output.display()));
    Ok(ExitCode::SUCCESS)
}

fn describe(profile: &Profile) {
    let columns = &profile.basis.columns;
    let numeric = columns.iter().filter(|column| column.bins().is_some()).count();
    say(format!(
        "{}, {} ({numeric} numeric, {} categorical), {}",
        count(profile.rows() as u64, "row"),
        count(columns.len() as u64, "column"),
        columns.len() - numeric,
        count(profile.basis.segments.len() as u64, "segment"),
    ));
    say(match profile.drift.evidence {
        Evidence::None => {
            "It does not show a full day of timed traffic, so bursts and cycles will be learned from the live events."
        }
        Evidence::Day => {
            "It shows less than a week of traffic, so a weekly cycle will be learned from the live events."
        }
        Evidence::Week => "It shows a week or more of traffic, with its bursts and cycles.",
    });
}
