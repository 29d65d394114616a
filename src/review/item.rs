//! The messages of the review topic.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::time::Moment;

/// One prediction that deserves a second look.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    /// Names it among its model's items. A verdict quotes it.
    pub item: String,
    pub model: String,
    pub version: Option<String>,
    /// The event's own id.
    pub id: Option<String>,
    /// The check that queued it.
    pub checked_at: Moment,
    /// The event's time.
    pub timestamp: Moment,
    pub reason: Doubt,
    /// A class as text, a number, or a ranking's items.
    pub prediction: Value,
    pub score: Value,
    pub confidence: Option<f64>,
    /// Its PCA reconstruction error, in standard deviations above the reference's mean.
    pub outlier_score: Option<f64>,
    /// The first columns whose values lie far outside the reference's range, or are categories that it lacks.
    pub outlying: Vec<String>,
    /// Where the event is in Kafka.
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    /// Its place among the events of its record.
    pub index: u32,
    /// The columns that `review.columns` lists.
    pub features: Map<String, Value>,
}

/// Why a prediction was queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    LowConfidence,
    Outlier,
}

impl Doubt {
    pub fn name(self) -> &'static str {
        match self {
            Self::LowConfidence => "low_confidence",
            Self::Outlier => "outlier",
        }
    }
}

/// Where an event is in its topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub partition: i32,
    pub offset: i64,
    pub index: u32,
}
