//! `driftline init`: a commented config from a file of events, a topic, or both.

mod connections;
mod draft;
mod features;
mod roles;
mod table;
mod topic;
mod yaml;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use self::connections::Connections;
use self::draft::{Draft, Given};
use self::table::Table;
use self::topic::Events;
use super::console::{count, progress, say};
use crate::config::{Config, Role, Task, UsageError};
use crate::input::file::{is_address, shown};
use crate::limits::FEWEST_REFERENCE_ROWS;

#[derive(clap::Args)]
pub struct Arguments {
    /// Normal events, which become the reference. Without it, the topic's latest events do.
    #[arg(required_unless_present = "topic")]
    file: Option<PathBuf>,
    /// The topic of the model's events.
    #[arg(long)]
    topic: Option<String>,
    /// The default with --topic is localhost:9092.
    #[arg(long, value_name = "HOST:PORT")]
    brokers: Option<String>,
    /// The address of the schema registry.
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
    /// The .avsc or .proto file that the topic's messages are written with, when there is no registry.
    #[arg(long, value_name = "FILE", requires = "topic")]
    schema: Option<PathBuf>,
    /// The model's name. The default is the one that the events carry, or else the topic's or the file's.
    #[arg(long)]
    name: Option<String>,
    /// The model's task, in place of a guess.
    #[arg(long)]
    task: Option<Task>,
    /// How many of the topic's latest events to read.
    #[arg(long, default_value_t = 100_000, value_name = "N", requires = "topic", value_parser = clap::value_parser!(u32).range(1..=2_000_000))]
    events: u32,
    /// Replace the models of a config, and a reference saved from the topic. With --brokers, --registry or --schema,
    /// replace the whole config.
    #[arg(long)]
    force: bool,
}

fn exists(path: &Path) -> UsageError {
    UsageError(format!("{} exists; replace it with --force, or name another config with --config", path.display()))
}

/// A path from the working folder as a config must have it.
fn as_seen_from(config: &Path, path: &Path) -> Result<PathBuf> {
    if is_address(path) {
        return Ok(path.to_owned());
    }
    let (config, path) = (std::path::absolute(config)?, std::path::absolute(path)?);
    Ok(config.parent().and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(&path).to_owned())
}

pub fn run(config: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let mut connections = Connections::new(config, arguments)?;
    connections.parse()?;
    let topic = arguments.topic.as_deref();
    let reference = arguments
        .file
        .clone()
        .unwrap_or_else(|| config.with_file_name(format!("{}.reference.jsonl", topic.unwrap_or_default())));
    if arguments.file.is_none() && !arguments.force && reference.exists() {
        return Err(exists(&reference).into());
    }
    super::refuse_overwriting(config, [&reference])?;
    let events = topic.map(|topic| connections.read(topic, arguments.events as usize)).transpose()?;

    let file_name = shown(&reference).trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
    let stem = file_name.split(['.', '*']).next().filter(|stem| !stem.is_empty()).unwrap_or("model");
    let given = Given { name: arguments.name.as_deref(), task: arguments.task, source: topic.unwrap_or(stem) };
    let mut draft = guess(&reference, arguments.file.is_some(), events.as_ref(), &given)?;
    draft.model.reference = as_seen_from(config, &reference)?;

    let text = connections.text + &yaml::models(&draft, topic);
    let written = Config::parse(&text, config, |name| std::env::var(name).ok())?;
    std::fs::write(config, text).with_context(|| format!("cannot write {}", config.display()))?;
    events.iter().flat_map(|events| &events.left_out).for_each(say);
    if let Some(events) = events.as_ref().filter(|_| arguments.file.is_none()) {
        say(format!(
            "Saved {} as the reference {}. It holds your data: keep it out of version control.",
            count(events.count(), "event"),
            reference.display()
        ));
    }
    describe(&draft);
    let option =
        if config == Path::new("driftline.yaml") { String::new() } else { format!(" --config {}", config.display()) };
    let last = match (&written.kafka, draft.roles.contains_key(&Role::Timestamp)) {
        (Some(_), _) => format!("`driftline run{option}`"),
        (None, true) => format!("`driftline backtest {}{option}`", shown(&reference)),
        (None, false) => format!("set `kafka` and `driftline run{option}`"),
    };
    say(format!("Wrote {}. Next: `driftline doctor{option}`, then {last}.", config.display()));
    Ok(ExitCode::SUCCESS)
}

fn guess(reference: &Path, exists: bool, events: Option<&Events>, given: &Given) -> Result<Draft> {
    let _bar = progress(format!("reading {}", shown(reference)), "rows");
    let from_file = || {
        let table = Table::read(reference)?;
        let (name, rows) = (shown(reference), count(table.rows, "row"));
        ensure!(
            table.rows >= FEWEST_REFERENCE_ROWS as u64,
            "{name} has {rows}, and a reference needs at least {FEWEST_REFERENCE_ROWS}"
        );
        Ok(Draft::guess(table, given))
    };
    match events {
        None => from_file(),
        Some(events) if exists => {
            let (mut draft, live) = (from_file()?, tempfile::Builder::new().suffix(".jsonl").tempfile()?);
            events.save(live.path(), false)?;
            draft.find_in(&Table::read(live.path())?);
            Ok(draft)
        }
        Some(events) => {
            let found = count(events.count(), "event");
            ensure!(
                events.count() >= FEWEST_REFERENCE_ROWS as u64,
                "the topic has {found}, and a reference needs at least {FEWEST_REFERENCE_ROWS}"
            );
            events.save(reference, false)?;
            let mut draft: Draft = from_file()?;
            if !draft.roles.contains_key(&Role::Timestamp) {
                events.save(reference, true)?;
                draft = from_file()?;
            }
            draft.reasons.insert("reference".to_owned(), "the topic's latest events, taken to be normal".to_owned());
            Ok(draft)
        }
    }
}

fn describe(draft: &Draft) {
    const LISTED: usize = 12;
    let (model, reason) =
        (&draft.model, |key: &str| draft.reasons.get(key).map(|why| format!(": {why}")).unwrap_or_default());
    let row = |key: &str, value: &str| say(format!("  {key:12} {value}"));
    say("Guessed:");
    row("name", &(model.name.clone() + &reason("name")));
    row("task", &(model.task.name().to_owned() + &reason("task")));
    draft.roles.iter().for_each(|(role, path)| row(role.name(), &format!("in `{path}`")));
    if !draft.roles.contains_key(&Role::Timestamp) {
        row("timestamp", "none; `run` takes each record's Kafka time");
    }
    row("check_every", &(model.check_every.to_string() + &reason("check_every")));
    let more = if draft.watched.len() > LISTED { ", …" } else { "" };
    row(
        "features",
        &format!("{}: {}{more}", draft.watched.len(), draft.watched[..LISTED.min(draft.watched.len())].join(", ")),
    );
    for (key, names) in [
        ("ignore", &model.ignore),
        ("categorical", &model.categorical),
        ("numeric", &model.numeric),
        ("missing", &model.missing),
    ] {
        names.iter().take(LISTED).for_each(|name| row(key, &(name.clone() + &reason(&format!("{key}.{name}")))));
        if names.len() > LISTED {
            row(key, &format!("{} more", names.len() - LISTED));
        }
    }
    if draft.watched.is_empty() && model.task == Task::None {
        say("note: nothing is left to watch; take a column off `ignore`, or set the task and `fields`");
    }
    draft.doubts.iter().for_each(|doubt| say(format!("note: {doubt}")));
}
