//! `driftline profile`: builds a profile once, from a file or from the topic, and can give it to the running replicas.

use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::console::{count, load_profile, progress, say};
use super::times::{self, time_or_age};
use crate::config::{Config, ModelConfig, UsageError, nearest};

use crate::kafka::{Extract, Selection, publish_profile};
use crate::output::extension;
use crate::profile::Profile;
use crate::profile::track::Evidence;
use crate::time::{Millis, Moment, wall_clock};

#[derive(clap::Args)]
pub struct Arguments {
    /// The reference. The default is the model's own.
    file: Option<PathBuf>,
    /// Use the topic's events from this time on: 2026-03-09T04:00:00Z, or 7d for that long ago.
    #[arg(long, value_name = "TIME", conflicts_with = "file", value_parser = time_or_age)]
    from: Option<Millis>,
    /// And only those before this time. The default is now.
    #[arg(long, value_name = "TIME", requires = "from", value_parser = time_or_age)]
    to: Option<Millis>,
    /// The model whose settings apply, when the config has several.
    #[arg(long)]
    model: Option<String>,
    /// Build the profile of a version that has its own reference.
    #[arg(long, value_name = "NAME")]
    version: Option<String>,
    /// Where to write. The default is MODEL.profile.
    #[arg(long, short)]
    output: Option<PathBuf>,
    /// Make it the running replicas' new normal, with no restart.
    #[arg(long)]
    publish: bool,
}

pub fn run(config: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let config = Config::load(config)?;
    let (model, version) = (config.model(arguments.model.as_deref())?, arguments.version.as_deref());
    let source = match &arguments.file {
        Some(file) => file,
        None => reference_of(model, version)?,
    };
    let name = [Some(model.name.as_str()), version].into_iter().flatten().collect::<Vec<_>>().join("-");
    let output =
        arguments.output.clone().unwrap_or_else(|| format!("{}.profile", name.replace(['/', '\\'], "_")).into());
    if arguments.publish {
        config.kafka()?;
    }
    // A new profile may replace the one that the config names.
    let kept = config.files().filter(|file| extension(file) != "profile");
    super::refuse_overwriting(&output, kept.chain([source]))?;
    let profile = match arguments.from {
        Some(from) => from_topic(
            &config,
            &Selection { model, times: times::range(from, arguments.to.unwrap_or_else(wall_clock))?, version },
        ),
        None => load_profile(model, source),
    };
    let profile = profile.map_err(|error| config.locate(model, error))?;
    std::fs::write(&output, profile.to_bytes()).with_context(|| format!("cannot write {}", output.display()))?;
    describe(&profile);
    if arguments.publish {
        say(format!("Wrote {}.", output.display()));
        let from = publish_profile(&config, &model.name, version, profile)?;
        say(format!("Published. It holds from {} until the config's reference changes.", Moment(from)));
    } else {
        say(format!("Wrote {}. Set `reference` to it, or give it to `profile --publish`.", output.display()));
    }
    Ok(ExitCode::SUCCESS)
}

fn reference_of<'a>(model: &'a ModelConfig, version: Option<&str>) -> Result<&'a PathBuf, UsageError> {
    let Some(name) = version else { return Ok(&model.reference) };
    let unknown = || {
        let known = nearest(name, model.versions.keys().map(String::as_str));
        UsageError(format!("the version `{name}` has no reference of its own under `versions`; {known}"))
    };
    model.versions.get(name).map(|version| &version.reference).ok_or_else(unknown)
}

fn from_topic(config: &Config, selection: &Selection) -> Result<Arc<Profile>> {
    let (from, to) = (Moment(selection.times.start), Moment(selection.times.end));
    let (topics, folder) = (selection.model.event_topics().join(", "), tempfile::tempdir()?);
    let bar = progress(format!("reading {topics}"), "events");
    let extract = Extract::read(config, selection, &|events| bar.set_position(events))?;
    drop(bar);
    ensure!(extract.seen > 0, "{topics} holds no event of {} from {from} to {to}", selection.model.name);
    let sample = if extract.kept() < extract.seen {
        format!(", and kept {}", count(extract.kept(), "event"))
    } else {
        String::new()
    };
    say(format!("Found {} from {from} to {to}{sample}.", count(extract.seen, "event")));
    let path = folder.path().join("events.jsonl");
    extract
        .write(BufWriter::new(std::fs::File::create(&path)?))
        .with_context(|| format!("cannot write {}", path.display()))?;
    load_profile(selection.model, &path)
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
