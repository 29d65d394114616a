//! The rows of some files that were refused.

use std::collections::BTreeMap;

use crate::input::{Reason, Refusal};

#[derive(Default)]
pub struct LeftOut {
    /// By reason, and by the index of their model's schema if that is known.
    pub rows: BTreeMap<(Reason, Option<usize>), u64>,
    /// For each reason the first: the index of its file, and its row there.
    firsts: BTreeMap<Reason, ((usize, u64), Refusal)>,
}

impl LeftOut {
    pub(super) fn add(&mut self, file: usize, row: u64, refusal: Refusal) {
        *self.rows.entry((refusal.reason, refusal.model)).or_default() += 1;
        self.keep_first((file, row), refusal);
    }

    fn keep_first(&mut self, at: (usize, u64), refusal: Refusal) {
        if self.firsts.get(&refusal.reason).is_none_or(|(first, _)| at < *first) {
            self.firsts.insert(refusal.reason, (at, refusal));
        }
    }

    pub(super) fn and(mut self, other: Self) -> Self {
        other.rows.into_iter().for_each(|(key, rows)| *self.rows.entry(key).or_default() += rows);
        other.firsts.into_values().for_each(|(at, refusal)| self.keep_first(at, refusal));
        self
    }

    /// For each reason: how many rows, the number of the first, and why that was refused.
    pub fn reasons(&self) -> impl Iterator<Item = (u64, u64, &Refusal)> {
        self.firsts.iter().map(|(reason, ((_, row), refusal))| {
            let own = self.rows.iter().filter(|((of, _), _)| of == reason);
            (own.map(|(_, rows)| rows).sum(), *row, refusal)
        })
    }
}
