//! The keys under which an evaluator's state is stored. Each value is written only when it has changed.

use serde::{Deserialize, Serialize};

use super::Sheet;
use crate::time::Millis;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateKey {
    /// Of a topic.
    Clock(String),
    /// The models that may have a check due.
    Due,
    /// These three are of a model.
    Counts(String),
    Monitor(String),
    View(String),
    /// These three are of a model too: with the start of a pane, and with the time of a check.
    FollowUp(String),
    Sample(String, Millis),
    Queue(String, Millis),
    Pane {
        model: String,
        version: String,
        profile: u64,
        sheet: Sheet,
        start: Millis,
    },
}

/// A key with its new value, or with `None` when it is deleted.
pub type Change = (StateKey, Option<Vec<u8>>);
