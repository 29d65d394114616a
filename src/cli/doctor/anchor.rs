//! Checks a model's anchor: its data, its recording and its endpoint.

use super::{Findings, causes};
use crate::anchor::Anchor;
use crate::cli::console::count;
use crate::config::{Config, ModelConfig};
use crate::endpoint::Failure;

pub fn check(config: &Config, model: &ModelConfig, findings: &mut Findings) {
    findings.heading(format!("Anchor of {}", model.name));
    let anchor = match Anchor::load(model) {
        Ok(anchor) => anchor,
        Err(error) => return findings.fail(causes(&config.locate(model, error))),
    };
    let (rows, at) = (count(anchor.recording().rows() as u64, "row"), anchor.recording().recorded_at);
    findings.ok(format!("the data is the {rows} that were recorded at {at}"));
    let (outcome, failure) = anchor.check_aloud();
    let Some(worst) = outcome.causes.first() else { return findings.ok("the endpoint answers as recorded") };
    match failure.as_ref().map(Failure::answer) {
        Some(Some(answer)) => findings.fail(format!("{}; it said: {answer}", worst.summary)),
        Some(None) => findings.fail(&worst.summary),
        None => findings.warn(format!("{}; `run` will alert, and `driftline anchor check` shows more", worst.summary)),
    }
}
