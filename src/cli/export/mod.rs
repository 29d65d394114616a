//! `driftline export`: the events of a time range with their labels, or the review queue, as a file.

mod events;
mod queue;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::times::{self, time_or_age};
use crate::config::{Config, UsageError};
use crate::kafka::Selection;
use crate::output::extension;
use crate::time::{Millis, wall_clock};

#[derive(clap::Args)]
pub struct Arguments {
    /// Take the events from this time on: 2026-03-09T04:00:00Z, or 7d for that long ago.
    #[arg(long, value_name = "TIME", value_parser = time_or_age, required_unless_present = "review")]
    from: Option<Millis>,
    /// And only those before this time. The default is now.
    #[arg(long, value_name = "TIME", value_parser = time_or_age)]
    to: Option<Millis>,
    /// Write the review queue for a person to label. The times are then those at which items were queued.
    #[arg(long)]
    review: bool,
    /// The model, when the config has several. The queue is of all models by default.
    #[arg(long)]
    model: Option<String>,
    /// Take only this version.
    #[arg(long, value_name = "NAME")]
    version: Option<String>,
    /// The file to write: .parquet, or for the queue also .csv.
    #[arg(long, short)]
    output: PathBuf,
}

pub fn run(config: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { from, to, review, model, version, output } = arguments;
    let endings: &[_] = if *review { &["csv", "parquet"] } else { &["parquet"] };
    if !endings.contains(&extension(output).as_str()) {
        return Err(UsageError(format!("{}: end the name in .{}", output.display(), endings.join(" or ."))).into());
    }
    let to = to.unwrap_or_else(|| if *review { Millis::MAX } else { wall_clock() });
    let times = times::range(from.unwrap_or(0), to)?;
    let (config, version) = (Config::load(config)?, version.as_deref());
    super::refuse_overwriting(output, config.files())?;
    if *review {
        let model = model.as_deref().map(|name| config.model(Some(name))).transpose()?;
        queue::write(
            &config,
            &queue::Wanted { model: model.map(|model| model.name.as_str()), version, times },
            output,
        )?;
    } else {
        events::write(&config, &Selection { model: config.model(model.as_deref())?, times, version }, output)?;
    }
    Ok(ExitCode::SUCCESS)
}
