//! Columns that are watched together: the reference's PCA basis, and the co-moments of their normal scores.
//!
//! The co-moments are the incremental PCA state. They add up like counts, and give any window's covariance.

use std::sync::Arc;

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::bins::is_usable;
use super::column::{Column, Slotted};
use super::selection::Selection;
use crate::stats::moments::Moments;
use crate::stats::pca::Pca;
use crate::stats::products::dot;
use crate::summary::wide;

#[derive(Debug, Serialize, Deserialize)]
pub struct Group {
    /// `None` for the one group of all columns.
    pub name: Option<String>,
    pub members: Vec<Member>,
    pub pca: Pca,
    /// The reconstruction error over the reference.
    pub error: Moments,
    /// How much larger that is on rows to which the components were not fitted, at most.
    #[serde(default)]
    pub optimism: f64,
    /// The members' normal scores, then the sizes of some of them.
    pub terms: Vec<Term>,
    /// Every two members, then the curved relationships that the reference shows.
    pub pairs: Vec<Pair>,
    pub at: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Member {
    pub column: usize,
    pub scaler: Scaler,
}

/// Turns a value into its centred and scaled coordinate. A flawed value gets the usual one.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scaler {
    BySlot(Vec<f64>),
    Standard { mean: f64, sd: f64 },
}

impl Scaler {
    pub fn apply(&self, values: &Slotted) -> Vec<f64> {
        match *self {
            Self::BySlot(ref coordinates) => look_up(coordinates, &values.slots),
            Self::Standard { mean, sd } => standardised(&values.numbers, mean, sd),
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn standardised(values: &[f64], mean: f64, sd: f64) -> Vec<f64> {
    let mut scaled = values.to_vec();
    for value in &mut scaled {
        *value = if is_usable(*value) { (*value - mean) / sd } else { 0.0 };
    }
    scaled
}

fn look_up<T: Copy>(by_slot: &[T], slots: &[u16]) -> Vec<T> {
    slots.iter().map(|&slot| by_slot[usize::from(slot)]).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    pub column: usize,
    /// The score's absolute value, which turns a U shape into a slope.
    pub folded: bool,
}

impl Term {
    pub fn values(self, column: &Column, slots: &[u16]) -> Vec<i16> {
        let mut scores = look_up(&column.scores, slots);
        if self.folded {
            scores.iter_mut().for_each(|score| *score = score.abs());
        }
        scores
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pair {
    pub terms: [usize; 2],
    /// The standard deviation and skewness of one row's influence on their correlation.
    pub sd: f32,
    pub skew: f32,
}

impl Group {
    /// The error's sum, each term's sum and sum of squares, and each pair's sum of products.
    pub fn cells(&self) -> usize {
        wide::CELLS + 2 * self.terms.len() + self.pairs.len()
    }

    pub fn errors(&self, columns: &[Slotted]) -> Vec<f64> {
        let scaled: Vec<_> = self.members.iter().map(|member| member.scaler.apply(&columns[member.column])).collect();
        self.pca.reconstruction_errors(&scaled)
    }

    pub(super) fn add(
        &self,
        columns: &[Arc<Column>],
        values: &[Slotted],
        errors: &[f64],
        rows: &Selection,
        cells: &mut [i64],
    ) {
        let (error, rest) = cells[self.at..].split_at_mut(wide::CELLS);
        wide::add_all(error, rows.of(errors).iter().copied());
        let scores = |term: &Term| term.values(&columns[term.column], &rows.of(&values[term.column].slots));
        let terms: Vec<_> = self.terms.iter().map(scores).collect();
        let (own, joint) = rest.split_at_mut(2 * terms.len());
        let ones = vec![1; rows.rows.len()];
        for (term, [sum, squares]) in terms.iter().zip(own.as_chunks_mut().0) {
            *sum += dot(term, &ones);
            *squares += dot(term, term);
        }
        for (&Pair { terms: [first, second], .. }, sum) in self.pairs.iter().zip(joint) {
            *sum += dot(&terms[first], &terms[second]);
        }
    }

    pub fn mean_error(&self, cells: &[f64]) -> Option<f64> {
        crate::stats::ratio(wide::read(&cells[self.at..]), cells[0])
    }

    fn mean_and_variance(&self, cells: &[f64], term: usize) -> (f64, f64) {
        let at = self.at + wide::CELLS + 2 * term;
        let mean = cells[at] / cells[0];
        (mean, (cells[at + 1] / cells[0] - mean * mean).max(0.0))
    }

    /// `None` when either term is all but constant.
    pub fn correlation(&self, cells: &[f64], pair: usize) -> Option<f64> {
        let [(mean_a, variance_a), (mean_b, variance_b)] =
            self.pairs[pair].terms.map(|term| self.mean_and_variance(cells, term));
        let product = cells[self.at + wide::CELLS + 2 * self.terms.len() + pair] / cells[0];
        (variance_a > 1e-6 && variance_b > 1e-6)
            .then(|| ((product - mean_a * mean_b) / (variance_a * variance_b).sqrt()).clamp(-1.0, 1.0))
    }

    /// All principal components of the members' normal scores in these cells.
    pub fn own_pca(&self, cells: &[f64]) -> Option<Pca> {
        Pca::of(self.members.len(), |i, j| match i.cmp(&j) {
            std::cmp::Ordering::Equal => f64::from(u8::from(self.mean_and_variance(cells, i).1 > 1e-6)),
            _ => self.correlation(cells, pair_index(i.min(j), i.max(j))).unwrap_or(0.0),
        })
    }
}

/// The pairs of `width` members, in the order of their cells.
pub fn member_pairs(width: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..width).flat_map(|second| (0..second).map(move |first| [first, second]))
}

fn pair_index(first: usize, second: usize) -> usize {
    second * (second - 1) / 2 + first
}
