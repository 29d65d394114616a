//! A bounded, fair sample that comes out the same however its events are split and merged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Doubt, Item};
use crate::codec;

const PIECE_BYTES: usize = 256 << 10;

/// Each version and reason takes its turn, and gives the item with the smallest draw that it has left. So a small
/// version or a rare reason is not crowded out, and within each all candidates have the same chance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    drawn: Vec<Drawn>,
    /// The predictions that could have been drawn.
    pub candidates: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Drawn {
    draw: u64,
    profile: u64,
    item: Item,
}

impl Sample {
    /// The draw from which a candidate of this version and reason is sure to be left out.
    pub fn bar(&self, version: Option<&str>, reason: Doubt, most: usize) -> u64 {
        let own = self.drawn.iter().filter(|own| (own.item.version.as_deref(), own.item.reason) == (version, reason));
        let (count, largest) = own.fold((0, 0), |(count, largest), own| (count + 1, own.draw.max(largest)));
        // A newcomer with a larger draw waits for one more turn than any of its fellows has had.
        let last_turn = self.turns().max().unwrap_or_default();
        if self.drawn.len() >= most && count > last_turn { largest } else { u64::MAX }
    }

    /// `profile` is the one under which the item was picked. [`Self::trim`] must follow.
    pub fn offer(&mut self, draw: u64, profile: u64, item: Item) {
        self.drawn.push(Drawn { draw, profile, item });
    }

    pub fn merge(&mut self, other: Self, most: usize) {
        self.candidates += other.candidates;
        self.drawn.extend(other.drawn);
        self.trim(most);
    }

    pub fn trim(&mut self, most: usize) {
        self.drawn.sort_by_key(|own| own.draw);
        let turns: Vec<_> = self.turns().collect();
        let mut ranked: Vec<_> = turns.into_iter().zip(self.drawn.drain(..)).collect();
        ranked.sort_by_key(|(turn, own)| (*turn, own.draw));
        self.drawn.extend(ranked.into_iter().take(most).map(|(_, own)| own));
    }

    /// For each item, how many of its version and reason come before it.
    fn turns(&self) -> impl Iterator<Item = usize> {
        self.drawn.iter().scan(BTreeMap::new(), |taken, Drawn { item, .. }| {
            Some(*taken.entry((&item.version, item.reason)).and_modify(|turn| *turn += 1).or_insert(0))
        })
    }

    /// Into pieces that merge to it, and are each small enough for one record.
    pub fn split(mut self) -> impl Iterator<Item = Self> {
        let widest = self.drawn.iter().map(|own| codec::encode(own).len()).max().unwrap_or(1);
        let (each, mut candidates) = ((PIECE_BYTES / widest).max(1), Some(self.candidates));
        std::iter::from_fn(move || {
            let drawn = self.drawn.split_off(self.drawn.len().saturating_sub(each));
            let candidates = candidates.take().or((!drawn.is_empty()).then_some(0))?;
            Some(Self { drawn, candidates })
        })
    }

    /// Each with its profile.
    pub fn into_items(self) -> impl Iterator<Item = (u64, Item)> {
        self.drawn.into_iter().map(|own| (own.profile, own.item))
    }
}
