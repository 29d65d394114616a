//! What the fold and join stages tell the evaluate stage.

use serde::{Deserialize, Serialize};

use super::clock::Progress;
use super::{Counts, Plans, Report};
use crate::summary::Packed;
use crate::time::Millis;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Part(Part),
    /// The model is empty for events that belong to none.
    Counts {
        model: String,
        counts: Counts,
    },
    Report {
        model: String,
        report: Report,
    },
    /// Follows the parts that it covers.
    Progress(Progress),
}

/// What a summary is of. A pane of predictions has one of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sheet {
    Events,
    Labels,
    /// Labels from the join, which count from the check of the pane that starts at this time.
    Arriving(Millis),
}

/// Some of the events of one pane.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub model: String,
    /// Empty when the events have none.
    pub version: String,
    pub profile: u64,
    pub sheet: Sheet,
    pub start: Millis,
    pub summary: Packed,
}

impl Message {
    /// The model whose evaluator it is for. Progress is for every model of its topic.
    pub fn model(&self) -> &str {
        match self {
            Self::Part(Part { model, .. }) | Self::Counts { model, .. } | Self::Report { model, .. } => model,
            Self::Progress(_) => "",
        }
    }

    /// Whether `plans` has what this was folded under.
    pub fn is_planned(&self, plans: &Plans) -> bool {
        match self {
            Self::Part(part) => plans
                .get(&part.model)
                .is_some_and(|timeline| timeline.at(part.start).edition(&part.version).profile.id == part.profile),
            Self::Counts { model, .. } => model.is_empty() || plans.contains_key(model),
            Self::Report { model, .. } => plans.contains_key(model),
            Self::Progress(_) => true,
        }
    }
}

impl Part {
    /// A part of labels has none.
    pub fn events(&self) -> u64 {
        if self.sheet == Sheet::Events { self.summary.rows() as u64 } else { 0 }
    }
}
