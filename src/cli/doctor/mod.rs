//! `driftline doctor`: checks all that `run` needs, and says how to mend what fails.

mod anchor;
mod brokers;
mod comparison;
mod events;
mod reference;
mod validator;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::console::{count, say};
use crate::config::Config;
use crate::engine::Plans;
use crate::kafka::{Cluster, Formats};

#[derive(clap::Args)]
pub struct Arguments {
    /// How many of each topic's latest records to read.
    #[arg(long, default_value_t = 10_000, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    records: u32,
}

/// Prints findings as they are made, and counts the bad ones.
#[derive(Default)]
struct Findings {
    warnings: u64,
    failures: u64,
}

impl Findings {
    fn heading(&self, text: impl AsRef<str>) {
        say("");
        say(text);
    }

    fn ok(&self, text: impl std::fmt::Display) {
        say(format!("  ok    {text}"));
    }

    fn warn(&mut self, text: impl std::fmt::Display) {
        self.warnings += 1;
        say(format!("  warn  {text}"));
    }

    fn fail(&mut self, text: impl std::fmt::Display) {
        self.failures += 1;
        say(format!("  FAIL  {text}"));
    }
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let (config, mut findings) = (Config::load(path)?, Findings::default());
    let mut formats = Formats::new(&config)?;
    say(format!("{} is valid, with {}.", path.display(), count(config.models.len() as u64, "model")));
    let plans: Plans =
        config.models.iter().filter_map(|model| reference::check(&config, model, &mut findings)).collect();
    for model in config.models.iter().filter(|model| model.anchor.is_some()) {
        anchor::check(&config, model, &mut findings);
    }

    findings.heading("Kafka");
    match config.kafka.clone().map(Cluster) {
        None => findings
            .warn("the config names no brokers; `backtest` needs none, and `run` needs kafka: {brokers: HOST:9092}"),
        Some(cluster) => {
            let readable = brokers::check(&config, &cluster, &mut findings);
            match formats.ping_registry() {
                Some(Ok(())) => findings.ok("the schema registry answers"),
                Some(Err(error)) => findings.fail(causes(&error)),
                None => {}
            }
            for &topic in &readable {
                findings.heading(format!("Topic {topic}"));
                if let Err(error) =
                    events::check(&cluster, topic, formats.of(topic), &plans, arguments.records as usize, &mut findings)
                {
                    findings.fail(causes(&error));
                }
            }
            for model in config.models.iter().filter(|model| model.topics().all(|own| readable.contains(&own.as_str())))
            {
                plans.get(&model.name).into_iter().for_each(|own| validator::check(&config, model, own, &mut findings));
            }
            brokers::print_request(&config, &cluster, &findings);
        }
    }
    findings.heading(format!("{} and {}.", count(findings.failures, "failure"), count(findings.warnings, "warning")));
    Ok(if findings.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// An error with its causes. Kafka's errors repeat theirs, which are given once.
fn causes(error: &anyhow::Error) -> String {
    let add = |told: String, cause: String| if told.contains(&cause) { told } else { format!("{told}: {cause}") };
    error.chain().map(ToString::to_string).reduce(add).unwrap_or_default()
}

/// A size as a person would write it.
fn size(bytes: f64) -> String {
    let (unit, name) =
        [(1e12, "TB"), (1e9, "GB"), (1e6, "MB")].into_iter().find(|&(unit, _)| bytes >= unit).unwrap_or((1e3, "kB"));
    format!("{} {name}", crate::checks::words::number(bytes / unit))
}
