//! The JSON Schemas of what driftline reads and writes. A test keeps the files in `schemas/` equal to these.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};

use crate::alerts::Alert;
use crate::config::Config;
use crate::results::Row;
use crate::review::{Correction, Item};

/// Each schema by the name of its file.
pub fn all() -> [(&'static str, Schema); 7] {
    fn read<T: JsonSchema>() -> Schema {
        SchemaSettings::draft2020_12().for_deserialize().into_generator().into_root_schema_for::<T>()
    }
    fn written<T: JsonSchema>() -> Schema {
        SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>()
    }
    [
        ("config", read::<Config>()),
        ("event", read::<Event>()),
        ("label", read::<Label>()),
        ("alert", written::<Alert>()),
        ("result", written::<Row>()),
        ("review", written::<Item>()),
        ("correction", written::<Correction>()),
    ]
}

/// One prediction. Every field is optional, and features may also stand flat beside these fields.
#[derive(JsonSchema)]
pub struct Event {
    /// Joins the prediction with a label that comes later.
    pub id: Option<Name>,
    /// Without it, the Kafka record's time is used.
    pub timestamp: Option<Time>,
    /// Needed when the topic carries several models.
    pub model: Option<String>,
    pub version: Option<Name>,
    /// By name. An object's entries are named with dots, and a list of numbers is a vector.
    pub features: Option<BTreeMap<String, serde_json::Value>>,
    pub prediction: Option<Outcome>,
    pub score: Option<Score>,
    pub label: Option<Outcome>,
}

/// The true outcome of an earlier prediction.
#[derive(JsonSchema)]
pub struct Label {
    /// The prediction's id.
    pub id: Name,
    pub label: Outcome,
    /// When the label became known. Without it, the Kafka record's time is used.
    pub timestamp: Option<Time>,
    /// Needed when the topic carries the labels of several models.
    pub model: Option<String>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
pub enum Name {
    Text(String),
    Number(f64),
}

#[derive(JsonSchema)]
#[serde(untagged)]
pub enum Time {
    /// RFC 3339. Without a zone it is UTC.
    Text(String),
    /// Seconds, milliseconds, microseconds or nanoseconds since 1970.
    Epoch(f64),
}

#[derive(JsonSchema)]
#[serde(untagged)]
pub enum Outcome {
    /// A class, or for regression a number.
    Single(Name),
    Flag(bool),
    /// For ranking: the items in order, or the relevant ones.
    Items(Vec<Name>),
}

#[derive(JsonSchema)]
#[serde(untagged)]
pub enum Score {
    /// The probability of the positive class.
    Positive(f64),
    /// The probability of each class, in the order of `classes`.
    List(Vec<f64>),
    ByClass(BTreeMap<String, f64>),
}
