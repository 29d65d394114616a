//! The settings of the review queue and of the validator.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::EndpointConfig;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ReviewConfig {
    /// The most predictions that one check sends to the queue.
    pub per_check: usize,
    /// The columns whose values the queue may hold.
    pub columns: BTreeSet<String>,
}

impl Default for ReviewConfig {
    fn default() -> Self {
        Self { per_check: 10, columns: BTreeSet::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ValidatorConfig {
    /// Where it is served. Without one, it answers on the topic of verdicts.
    // It holds credentials, so it stays out of the plans.
    #[serde(skip_serializing)]
    pub endpoint: Option<EndpointConfig>,
    /// The features that the endpoint is sent, in the order that its model takes them.
    pub features: Vec<String>,
    /// The confidence from which its disagreement is published as a correction.
    pub correct_from: f64,
    /// How far from a regression's prediction it may be and still agree. The default is a tenth of the span
    /// of the middle 80% of the reference's predictions.
    pub tolerance: Option<f64>,
}

impl Default for ValidatorConfig {
    fn default() -> Self {
        Self { endpoint: None, features: Vec::new(), correct_from: 0.9, tolerance: None }
    }
}

/// A key with nothing under it switches its feature on, with the defaults.
pub(super) fn switched_on<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}
