//! The items that have been sent, kept so that a verdict finds its prediction and counts once.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Doubt, Item, Position, Referee};
use crate::limits;
use crate::time::{Millis, SECOND};

/// An item's check and its place in that check. The letter keeps a spreadsheet from reading it as a number or a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ItemName {
    pub check: Millis,
    pub number: usize,
}

impl ItemName {
    pub fn parse(text: &str) -> Option<Self> {
        let (seconds, number) = text.trim().strip_prefix('r')?.rsplit_once('-')?;
        Some(Self { check: seconds.parse::<i64>().ok()?.checked_mul(SECOND)?, number: number.parse().ok()? })
    }
}

impl fmt::Display for ItemName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "r{}-{}", self.check / SECOND, self.number)
    }
}

/// What is remembered of an item. It holds no feature.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub version: Option<String>,
    pub id: Option<String>,
    pub profile: u64,
    pub reason: Doubt,
    pub prediction: Value,
    pub topic: String,
    pub position: Position,
    pub answered_by: Vec<Referee>,
}

impl Entry {
    pub fn new(profile: u64, item: &Item) -> Self {
        Self {
            version: item.version.clone(),
            id: item.id.clone(),
            profile,
            reason: item.reason,
            prediction: item.prediction.clone(),
            topic: item.topic.clone(),
            position: Position { partition: item.partition, offset: item.offset, index: item.index },
            answered_by: Vec::new(),
        }
    }
}

/// By check.
#[derive(Default)]
pub struct Queue(pub BTreeMap<Millis, Vec<Entry>>);

impl Queue {
    /// Returns the oldest checks, which made room.
    pub fn add(&mut self, check: Millis, entries: Vec<Entry>) -> Vec<Millis> {
        self.0.insert(check, entries);
        let (mut held, mut dropped) = (self.0.values().map(Vec::len).sum::<usize>(), Vec::new());
        while let Some((oldest, entries)) = (held > limits::REVIEW_ITEMS).then(|| self.0.pop_first()).flatten() {
            held -= entries.len();
            dropped.push(oldest);
        }
        dropped
    }

    pub fn entry(&mut self, name: ItemName) -> Option<&mut Entry> {
        self.0.get_mut(&name.check)?.get_mut(name.number)
    }

    /// The items of the latest checks that the validator has not answered, the newest check first.
    pub fn unanswered(&self, checks: usize) -> impl Iterator<Item = (ItemName, &Entry)> {
        let latest = self.0.iter().rev().take(checks).flat_map(|(&check, entries)| {
            entries.iter().enumerate().map(move |(number, entry)| (ItemName { check, number }, entry))
        });
        latest.filter(|(_, entry)| !entry.answered_by.contains(&Referee::Validator))
    }
}
