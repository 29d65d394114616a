//! The brokers, the registry and the formats: written from the options, or kept from a config that exists.

use std::path::Path;

use anyhow::{Context, Result};

use super::topic::Events;
use super::{Arguments, as_seen_from, exists, yaml};
use crate::cli::console::progress;
use crate::config::{Config, UsageError};
use crate::kafka::{Cluster, Formats, latest_records};

const DEFAULT_BROKERS: &str = "localhost:9092";

/// The part of the config before its models.
pub struct Connections<'a> {
    path: &'a Path,
    pub text: String,
}

impl<'a> Connections<'a> {
    /// All but the models of a config that exists is kept, which is how credentials are given.
    pub fn new(path: &'a Path, arguments: &Arguments) -> Result<Self> {
        if path.exists() {
            let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            let has_options = arguments.brokers.is_some() || arguments.registry.is_some() || arguments.schema.is_some();
            if !arguments.force && (has_options || has_section(&text, "models")) {
                return Err(exists(path).into());
            } else if !has_options && (!arguments.force || has_section(&text, "kafka")) {
                return Ok(Self { path, text: without_section(&text, "models") });
            }
        }
        let mut text =
            "# Written by `driftline init`. The comments say what was guessed; `driftline doctor` checks it.\n"
                .to_owned();
        text += &match arguments.brokers.as_deref().or(arguments.topic.as_ref().map(|_| DEFAULT_BROKERS)) {
            Some(brokers) => format!("kafka:\n  brokers: {}\n", yaml::scalar(brokers)),
            None => yaml::line(&format!("# kafka: {{brokers: \"{DEFAULT_BROKERS}\"}}"), "`run` needs this"),
        };
        text.extend(arguments.registry.iter().map(|url| format!("schema_registry:\n  url: {}\n", yaml::scalar(url))));
        if let Some((topic, schema)) = arguments.topic.as_ref().zip(arguments.schema.as_ref()) {
            text += &format!(
                "formats:\n  {}:\n    schema: {}\n",
                yaml::scalar(topic),
                yaml::path(&as_seen_from(path, schema)?)
            );
        }
        Ok(Self { path, text })
    }

    pub fn parse(&self) -> Result<Config, UsageError> {
        Config::parse_unfinished(&self.text, self.path, |name| std::env::var(name).ok())
    }

    pub fn read(&mut self, topic: &str, most: usize) -> Result<Events> {
        let (config, _bar) = (self.parse()?, progress(format!("reading {topic}"), "events"));
        let mut formats = Formats::new(&config)?;
        let records = latest_records(&Cluster(config.kafka()?.clone()), topic, most)?;
        let unpack = |formats: &mut Formats| {
            Events::unpack(&records, formats.of(topic), most).with_context(|| format!("the topic {topic}"))
        };
        let mut events = unpack(&mut formats)?;
        if events.are_cloud_events && has_section(&self.text, "formats") {
            events.left_out.push(format!("the messages are CloudEvents; set formats.{topic}.envelope to cloudevents"));
        } else if events.are_cloud_events {
            self.text += &format!("formats:\n  {}: {{envelope: cloudevents}}\n", yaml::scalar(topic));
            return unpack(&mut Formats::new(&self.parse()?)?);
        }
        Ok(events)
    }
}

fn has_section(config: &str, name: &str) -> bool {
    config.lines().any(|line| line.strip_prefix(name).is_some_and(|rest| rest.trim_start().starts_with(':')))
}

fn without_section(config: &str, name: &str) -> String {
    let mut is_inside = false;
    let is_kept = |line: &&str| {
        if line.starts_with(char::is_alphabetic) {
            is_inside = has_section(line, name);
        }
        !is_inside
    };
    config.lines().filter(is_kept).flat_map(|line| [line, "\n"]).collect()
}
