//! The messages of the alert topic.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::{Millis, Moment};

/// One step in the life of an incident: one kind of trouble on one model, version and segment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Alert {
    /// Names this message. A replay gives the same one.
    pub id: String,
    /// The same in every message of the incident, and the record's key.
    pub incident: String,
    pub status: Stage,
    pub kind: Kind,
    pub severity: Severity,
    pub model: String,
    /// Null when events have none, and for `traffic`, which is judged across versions.
    pub version: Option<String>,
    /// Empty for the whole model.
    pub segment: BTreeMap<String, String>,
    /// The event time of the check that sent the message.
    pub checked_at: Moment,
    /// The data judged.
    pub window: WindowSpan,
    pub summary: String,
    /// The worst first.
    pub causes: Vec<Cause>,
    /// For an incident about the data, what has happened to the model's quality.
    pub quality: Option<Impact>,
    /// The check at which the incident fired.
    pub opened_at: Moment,
    pub onset: Option<Onset>,
    /// Earlier incidents of this kind with the same leading cause, if there were any.
    pub previous: Option<Recurrence>,
    /// Why it ended, once it has.
    pub resolution: Option<Resolution>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Firing,
    /// Its severity or its leading causes changed.
    Updated,
    Resolved,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Firing => "firing",
            Self::Updated => "updated",
            Self::Resolved => "resolved",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    FeatureDrift,
    MultivariateDrift,
    PredictionDrift,
    DataQuality,
    Traffic,
    LowConfidence,
    EstimatedPerformance,
    Performance,
    Calibration,
    Anchor,
    Validator,
    Retrain,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::FeatureDrift => "feature_drift",
            Self::MultivariateDrift => "multivariate_drift",
            Self::PredictionDrift => "prediction_drift",
            Self::DataQuality => "data_quality",
            Self::Traffic => "traffic",
            Self::LowConfidence => "low_confidence",
            Self::EstimatedPerformance => "estimated_performance",
            Self::Performance => "performance",
            Self::Calibration => "calibration",
            Self::Anchor => "anchor",
            Self::Validator => "validator",
            Self::Retrain => "retrain",
        }
    }

    pub fn needs_labels(self) -> bool {
        matches!(self, Self::Performance | Self::Calibration)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The data moved.
    Warning,
    /// The model's results are hurt, or its input is broken.
    Critical,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WindowSpan {
    pub start: Moment,
    pub end: Moment,
    pub events: u64,
    /// The share of them that have a label, where labels were judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<f64>,
}

impl WindowSpan {
    pub fn new(span: std::ops::Range<Millis>, events: u64) -> Self {
        Self { start: Moment(span.start), end: Moment(span.end), events, coverage: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Impact {
    pub state: Quality,
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Quality {
    Hurt,
    Steady,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    /// At most two.
    pub columns: Vec<String>,
    pub metric: String,
    pub value: f64,
    pub threshold: f64,
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Onset {
    pub shape: Shape,
    /// An estimate, to the nearest pane.
    pub began_at: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Sudden,
    Gradual,
    /// It was there in the oldest events looked at, as when training and serving differ.
    FromTheStart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Recurrence {
    pub times: u32,
    pub last_resolved_at: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    /// The data is normal again.
    Recovered,
    /// Its columns were muted, its kind was switched off, or an incident of the whole model covers it.
    Silenced,
    /// Its version or model is no longer watched.
    Retired,
}
