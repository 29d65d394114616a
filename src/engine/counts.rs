//! What became of every event that was read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::input::Reason;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub accepted: u64,
    /// Events whose pane had closed in their own partition. They join it for later checks.
    pub late: u64,
    pub refused: BTreeMap<Reason, u64>,
}

impl Counts {
    pub fn refuse(&mut self, reason: Reason, events: u64) {
        *self.refused.entry(reason).or_default() += events;
    }

    pub fn merge(&mut self, other: &Self) {
        self.accepted += other.accepted;
        self.late += other.late;
        other.refused.iter().for_each(|(&reason, &events)| self.refuse(reason, events));
    }

    pub fn total(&self) -> u64 {
        self.accepted + self.late + self.refused.values().sum::<u64>()
    }

    /// Each event is under exactly one outcome.
    pub fn outcomes(&self) -> [(&'static str, u64); 4] {
        let refused = |ignored: bool| {
            self.refused.iter().filter(|(reason, _)| reason.is_ignored() == ignored).map(|(_, events)| events).sum()
        };
        [("accepted", self.accepted), ("late", self.late), ("rejected", refused(false)), ("ignored", refused(true))]
    }
}
