//! The names of categories that the reference lacks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::codec::stable_hash;

/// Names kept for each column. Keeping those with the smallest hashes gives one answer in any merge order, with
/// exact counts; keeping the first seen would not.
const KEPT: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unseen(BTreeMap<usize, BTreeMap<u64, (String, i64)>>);

impl Unseen {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, column: usize, name: &str, count: i64) {
        let (names, hash) = (self.0.entry(column).or_default(), stable_hash(name));
        if names.len() < KEPT || names.last_key_value().is_some_and(|(&largest, _)| hash <= largest) {
            let total = &mut names.entry(hash).or_insert_with(|| (name.to_owned(), 0)).1;
            *total = total.saturating_add(count);
        }
        if names.len() > KEPT {
            names.pop_last();
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (&column, names) in &other.0 {
            names.values().for_each(|(name, count)| self.add(column, name, *count));
        }
    }

    /// A column's names, the commonest first.
    pub fn of(&self, column: usize) -> Vec<&str> {
        let mut names: Vec<_> = self.0.get(&column).into_iter().flat_map(BTreeMap::values).collect();
        names.sort_by_key(|(name, count)| (std::cmp::Reverse(*count), name));
        names.into_iter().map(|(name, _)| name.as_str()).collect()
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.values().map(column_bytes).sum()
    }

    pub(super) fn split(&self, bytes: usize) -> impl Iterator<Item = Self> + '_ {
        let mut columns = self.0.iter().peekable();
        std::iter::from_fn(move || {
            let (mut piece, mut size) = (BTreeMap::new(), 0);
            while let Some((&column, names)) = columns.next_if(|_| size < bytes.max(1)) {
                size += column_bytes(names);
                piece.insert(column, names.clone());
            }
            (!piece.is_empty()).then_some(Self(piece))
        })
    }
}

fn column_bytes(names: &BTreeMap<u64, (String, i64)>) -> usize {
    const HASH_AND_COUNT: usize = 20;
    names.values().map(|(name, _)| name.len() + HASH_AND_COUNT).sum()
}
