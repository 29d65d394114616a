//! Tells whoever sends verdicts which of them the service will refuse.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::cli::console::{count, say};
use crate::config::Config;
use crate::engine::Plan;
use crate::kafka::Topics;
use crate::profile::Profile;
use crate::review::Verdict;
use crate::time::Millis;

const NAMED_ROWS: usize = 20;

pub struct Sheet {
    plans: Vec<Plan>,
    rows: u64,
    /// The rows with each problem.
    refused: BTreeMap<&'static str, Vec<String>>,
}

impl Sheet {
    /// `None` unless this is the config's topic of verdicts, and its references are at hand.
    pub fn for_topic(config: &Config, topic: &str) -> Option<Self> {
        config.kafka.as_ref().filter(|kafka| Topics::of(config, &kafka.prefix).verdicts == topic)?;
        let plans = config.models.iter().filter(|model| model.review.is_some()).map(|model| {
            Plan::new(model.clone(), Millis::MIN, |_, path| Ok(Profile::load(model, path, &|_| {})?.into()))
        });
        let note = |_: &_| say("note: a reference cannot be read, so the verdicts are sent unchecked");
        Some(Self { plans: plans.collect::<Result<_>>().inspect_err(note).ok()?, rows: 0, refused: BTreeMap::new() })
    }

    pub fn see(&mut self, row: &[u8]) {
        self.rows += 1;
        if let Err(problem) = Verdict::read(row, self.plans.iter()) {
            self.refused.entry(problem).or_default().push(self.rows.to_string());
        }
    }

    pub fn finish(self) -> Result<()> {
        for (problem, rows) in &self.refused {
            let more = if rows.len() > NAMED_ROWS { " and others" } else { "" };
            say(format!("row {}{more}: {problem}", rows[..rows.len().min(NAMED_ROWS)].join(", ")));
        }
        let refused = self.refused.values().map(Vec::len).sum::<usize>() as u64;
        ensure!(refused == 0, "{} will not count; mend the file and send all of it again", count(refused, "verdict"));
        Ok(())
    }
}
