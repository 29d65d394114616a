//! The anchor check: a fixed set of rows, sent to a deployed model and compared with what it once answered.

mod check;
mod data;
mod grader;
mod outcome;
mod outputs;
mod recording;
#[cfg(test)]
mod simulation;

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use self::check::Judge;
use self::data::Data;
pub use self::outcome::Outcome;
pub use self::recording::{FEWEST_RUNS, Recording, USUAL_RUNS};
use crate::config::{AnchorConfig, BadSetting, ModelConfig};
use crate::endpoint::{Endpoint, Failure, Output};

pub const UNSET: &str = "it is missing; add `anchor: {data: FILE, endpoint: {url: ADDRESS}}`";

/// What the model answered to all the rows, once.
struct Run {
    outputs: Vec<Output>,
    seconds: f64,
}

/// The rows, and where they go.
struct Probe {
    data: Data,
    endpoint: Endpoint,
}

fn settings_of(model: &ModelConfig) -> Result<&AnchorConfig, BadSetting> {
    model.anchor.as_ref().ok_or_else(|| BadSetting::new("anchor", UNSET))
}

impl Probe {
    fn new(model: &ModelConfig, config: &AnchorConfig) -> Result<Self> {
        let endpoint =
            Endpoint::new(&config.endpoint).map_err(|error| BadSetting::found_under(error, "anchor.endpoint"))?;
        Ok(Self { data: Data::read(model, config)?, endpoint })
    }

    fn run(&self) -> Result<Run, Failure> {
        let (outputs, took) = self.endpoint.predict(&self.data.rows)?;
        Ok(Run { outputs, seconds: took.as_secs_f64() })
    }
}

/// Sends the rows `runs` times, and learns what the model answers. `progress` is told the runs that are done.
pub fn record(model: &ModelConfig, runs: usize, progress: &dyn Fn(u64)) -> Result<(Recording, Vec<String>)> {
    let config = settings_of(model)?;
    let probe = Probe::new(model, config)?;
    // The first answer of a server is often slow, and is not kept.
    outputs::vet(&probe.run()?.outputs)?;
    let runs = (1..=runs as u64).map(|done| probe.run().inspect(|_| progress(done))).collect::<Result<_, _>>()?;
    Recording::learn(model, config, &probe.data, runs)
}

pub struct Anchor {
    probe: Probe,
    judge: Judge,
    had_moved: AtomicBool,
}

impl Anchor {
    /// Reads the rows and the recording. It is a [`BadSetting`] if there is none, or it was made of other rows.
    pub fn load(model: &ModelConfig) -> Result<Self> {
        let config = settings_of(model)?;
        let probe = Probe::new(model, config)?;
        let recording = Recording::read(&config.recording_of(&model.name))?;
        recording.vet(model, config, &probe.data)?;
        Ok(Self { judge: Judge::new(model, config, &probe.data, recording)?, probe, had_moved: AtomicBool::new(false) })
    }

    pub fn recording(&self) -> &Recording {
        &self.judge.recording
    }

    /// Sends the rows once, and again for as long as it takes to be sure of anything amiss.
    pub fn check(&self) -> Outcome {
        self.check_aloud().0
    }

    /// Also gives the endpoint's failure, whose answer a person at a terminal may see.
    pub fn check_aloud(&self) -> (Outcome, Option<Failure>) {
        let had_moved = self.had_moved.load(Ordering::Relaxed);
        match self.judge.check(had_moved, &mut || self.probe.run(), &mut std::thread::sleep) {
            Ok(outcome) => {
                let has_moved = outcome.causes.iter().any(|cause| cause.metric == check::MOVED);
                self.had_moved.store(has_moved, Ordering::Relaxed);
                (outcome, None)
            }
            Err(failure) => (self.judge.failed(&failure), Some(failure)),
        }
    }
}
