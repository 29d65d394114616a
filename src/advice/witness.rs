//! Which findings are separate evidence of a fall in quality.

use serde::{Deserialize, Serialize};

use crate::alerts::{Cause, Kind};
use crate::time::Millis;

/// Metrics that say nearly the same are one witness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Witness {
    /// How good a typical prediction is.
    Typical,
    /// How well the positive class, each class or the relevant items are found.
    Retrieval,
    Ranking,
    /// Losses that weigh the worst mistakes most.
    Loss,
    Bias,
    Calibration,
    /// All that is inferred without labels, which has the model's own outputs as its only source.
    Estimate,
    Validator,
}

/// Whether incidents of this kind speak of quality.
pub fn is_witness(kind: Kind) -> bool {
    kind.needs_labels() || matches!(kind, Kind::EstimatedPerformance | Kind::Validator)
}

impl Witness {
    pub fn of(kind: Kind, metric: &str) -> Option<Self> {
        Some(match (kind, metric) {
            (Kind::Validator, _) => Self::Validator,
            (Kind::EstimatedPerformance, _) => Self::Estimate,
            (Kind::Calibration, _) => Self::Calibration,
            (Kind::Performance, "accuracy" | "business_value" | "mae" | "mape" | "ndcg_at_k") => Self::Typical,
            (Kind::Performance, "precision" | "recall" | "f1" | "average_precision") => Self::Retrieval,
            (Kind::Performance, "precision_at_k" | "recall_at_k") => Self::Retrieval,
            (Kind::Performance, "roc_auc") => Self::Ranking,
            (Kind::Performance, "log_loss" | "brier" | "mse" | "rmse") => Self::Loss,
            (Kind::Performance, "bias") => Self::Bias,
            _ => return None,
        })
    }
}

/// What one witness has said without a break. Its times are those of the predictions, however late their labels are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Testimony {
    pub kind: Kind,
    /// When the trouble is thought to have begun, and the ends of the first and the latest window that showed it.
    pub began: Millis,
    pub since: Millis,
    pub until: Millis,
    /// Its strongest finding in that latest window.
    pub cause: Cause,
}
