//! The settings of retraining advice.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::{Millis, Span};

/// A day at the default `check_every`, so that a trouble of some hours of the day alone leads to no advice.
const DEFAULT_CHECKS: i64 = 288;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RetrainConfig {
    /// How long several quality metrics must agree, in the time of the predictions. The default is 288 times
    /// `check_every`.
    pub after: Option<Span>,
}

impl RetrainConfig {
    pub fn patience(&self, check_every: Span) -> Millis {
        self.after.map_or(DEFAULT_CHECKS * check_every.0, |after| after.0)
    }
}
