//! What to do about a lasting fall in quality. `docs/retraining.md` has the rules.
//!
//! Advice adds no test of its own. It listens to incidents that stand already, so it cannot be a new false alarm.

mod dossier;
mod witness;
mod wording;

pub use dossier::{Case, Dossier};
use serde::{Deserialize, Serialize};
pub use witness::is_witness;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    MendPipeline,
    Recalibrate,
    Retrain,
}

impl Action {
    /// The `metric` of the first cause of a `retrain` alert.
    pub fn name(self) -> &'static str {
        match self {
            Self::MendPipeline => "mend_pipeline",
            Self::Recalibrate => "recalibrate",
            Self::Retrain => "retrain",
        }
    }
}
