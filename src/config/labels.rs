//! The settings of labels and of their join.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Role;
use crate::time::{DAY, Millis, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LabelsConfig {
    /// The topic of labels that come apart from their predictions. It may be the model's own.
    pub topic: Option<String>,
    /// The longest time between a prediction and its label.
    pub max_delay: Span,
    /// Where `id`, `label`, `timestamp` and `model` are found in a label, when not where they are in an event.
    pub fields: BTreeMap<Role, String>,
    /// For outcomes of which only one sort is ever reported, such as clicks or chargebacks.
    pub assume: Option<Assumption>,
    /// What a classifier's prediction is worth, by true and then predicted class. Costs are negative, and the rest 0.
    pub value_matrix: BTreeMap<String, BTreeMap<String, f64>>,
    /// The leading items of a ranking that are judged. The default is 10.
    pub top_k: Option<usize>,
    /// The items that a ranking could recommend. The default is the number in the reference.
    pub catalogue_size: Option<u64>,
}

impl Default for LabelsConfig {
    fn default() -> Self {
        // Labels that come after a week come after a little more than a week as often as not.
        let max_delay = Span(8 * DAY);
        let (fields, value_matrix) = Default::default();
        Self { topic: None, max_delay, fields, assume: None, value_matrix, top_k: None, catalogue_size: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assumption {
    /// The label of a prediction for which none has come.
    #[schemars(with = "serde_json::Value")]
    pub label: String,
    /// How long to wait for one.
    pub after: Span,
}

/// The store in which predictions wait for their labels.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct JoinConfig {
    /// The default is `driftline` in the user's cache folder. What is lost there is rebuilt from Kafka.
    pub directory: Option<PathBuf>,
    /// The gigabytes that one replica may use. Past half of it, a shrinking sample of the ids is joined.
    pub disk_budget_gb: f64,
}

impl Default for JoinConfig {
    fn default() -> Self {
        Self { directory: None, disk_budget_gb: 10.0 }
    }
}

impl LabelsConfig {
    /// For how long after a prediction its label may yet be settled.
    pub fn wait(&self) -> Millis {
        self.topic
            .as_ref()
            .map(|_| self.max_delay)
            .max(self.assume.as_ref().map(|assume| assume.after))
            .unwrap_or_default()
            .0
    }
}
