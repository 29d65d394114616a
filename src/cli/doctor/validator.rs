//! Tries a model's served validator on the latest events.

use super::{Findings, causes};
use crate::cli::console::count;
use crate::config::{Config, ModelConfig};
use crate::endpoint::Failure;
use crate::engine::Timeline;
use crate::kafka::{Rehearsal, Validator};

pub fn check(config: &Config, model: &ModelConfig, timeline: &Timeline, findings: &mut Findings) {
    let Some(validator) = Validator::new(config, model).transpose() else { return };
    findings.heading(format!("Validator of {}", model.name));
    let Rehearsal { sent, answered, agreements } = match validator.and_then(|mut own| own.rehearse(timeline)) {
        Ok(rehearsal) => rehearsal,
        Err(error) => {
            let answer = error.downcast_ref().and_then(Failure::answer).map(|answer| format!("; it said: {answer}"));
            return findings.fail(causes(&config.locate(model, error)) + &answer.unwrap_or_default());
        }
    };
    let events = count(sent as u64, "event");
    match sent {
        0 => findings.warn("no recent event has its `features`; run this again when one does"),
        _ if answered < sent => {
            findings.warn(format!("it answers {answered} of the latest {events}, and refuses the others"))
        }
        _ => findings.ok(format!("it answers the latest {events}")),
    }
    let (agreed, compared) = (agreements.iter().filter(|&&agrees| agrees).count(), agreements.len());
    let share = format!("it names the model's class for {agreed} of {compared}");
    if 2 * agreed < compared {
        findings.warn(share + "; check the order of its `features` and of its endpoint's `classes`");
    } else if compared > 0 {
        findings.ok(share);
    }
}
