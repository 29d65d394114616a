//! One watched column: how its values become slots, and how slots are counted in a summary.

use std::borrow::Cow;

use arrow::array::StringArray;
use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::bins::{Bins, is_usable};
pub use super::cells::{Cells, ScoreMoments};
use super::centroid::Centroid;
use super::selection::Selection;
use super::vocabulary::Vocabulary;
use crate::input::value::{self, ITEM_SEPARATOR, MISSING, WRONG_TYPE_CODE};
use crate::input::{Batch, Categories};
use crate::stats::moments::Moments;
use crate::summary::Unseen;
use crate::time::Span;

/// Normal scores are kept in steps of this share of 1.
pub const SCORE_STEPS: f64 = 64.0;

/// The slots and counts that follow the bins or categories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Missing,
    WrongType,
    Infinite,
}

pub const FLAWS: usize = 3;
/// After the counts: the sums of the normal score's first four powers, then of a hash of the value and its square.
pub(super) const POWERS: usize = 4;
pub(super) const HASHES: usize = 2;

/// Where a column's values come from.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Input,
    /// One class's score.
    Element(usize),
    /// The first item of a ranking.
    TopItem,
    /// A vector's distance from the reference's centre.
    Vector(Centroid),
}

impl Source {
    pub fn numbers<'a>(&self, batch: &'a Batch, input: &str) -> Cow<'a, [f64]> {
        let numbers = match self {
            Self::Input | Self::TopItem => batch.numbers(input).map(Cow::from),
            Self::Element(index) => batch.vectors(input).map(|rows| rows.map(|row| element(row, *index)).collect()),
            Self::Vector(centroid) => batch.vectors(input).map(|rows| rows.map(|row| centroid.distance(row)).collect()),
        };
        numbers.unwrap_or_else(|| vec![MISSING; batch.rows()].into())
    }

    pub fn categories(&self, batch: &Batch, input: &str) -> Categories {
        let categories = match self {
            Self::TopItem => batch.texts(input).map(top_items),
            _ => batch.categories(input).cloned(),
        };
        categories.unwrap_or_else(|| Categories::missing(batch.rows()))
    }
}

/// A class that a map of scores leaves out has the score 0, as long as the map has others.
pub fn element(scores: &[f64], index: usize) -> f64 {
    let score = scores.get(index).copied().unwrap_or(MISSING);
    let is_left_out = score.is_nan() && !value::is_wrong_type(score) && scores.iter().any(|other| !other.is_nan());
    if is_left_out { 0.0 } else { score }
}

fn top_items(lists: &StringArray) -> Categories {
    Categories::of(lists.iter().map(|list| list.and_then(|list| list.split(ITEM_SEPARATOR).next())))
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binning {
    Numeric(Bins),
    Categorical(Vocabulary),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub input: String,
    pub source: Source,
    /// Whether the model produces it, as against reading it.
    pub is_output: bool,
    pub binning: Binning,
    /// For each slot, its coarse bin. A numeric column has about ten inside the reference's range and two on each
    /// side of it. A category is its own.
    pub coarse: Vec<u16>,
    /// For each slot, its normal score. That of a flaw, or of a value beyond the fences, is 0.
    pub scores: Vec<i16>,
    /// The normal scores over the whole reference.
    pub score_moments: Moments,
    /// The period of the calendar field that its values resemble, such as 24h for 0 to 23.
    pub calendar: Option<Span>,
    /// Its first cell in every slice, and its fine bins' first cell in the whole.
    pub at: usize,
    pub fine_at: usize,
}

/// A batch's values of one column, with their slots.
pub struct Slotted<'a> {
    pub slots: Vec<u16>,
    pub numbers: Cow<'a, [f64]>,
    categories: Option<Categories>,
}

impl Binning {
    pub fn slots(&self) -> usize {
        match self {
            Self::Numeric(bins) => bins.count(),
            Self::Categorical(vocabulary) => vocabulary.count(),
        }
    }

    pub fn encode<'a>(&self, source: &Source, batch: &'a Batch, input: &str) -> Slotted<'a> {
        let flaw = |flaw: Flaw| (self.slots() + flaw as usize) as u16;
        match self {
            Self::Numeric(bins) => {
                let numbers = source.numbers(batch, input);
                let unusual = |number: f64| match number {
                    _ if value::is_wrong_type(number) => flaw(Flaw::WrongType),
                    _ if number.is_nan() => flaw(Flaw::Missing),
                    _ => flaw(Flaw::Infinite),
                };
                Slotted { slots: bins.locate(&numbers, unusual), numbers, categories: None }
            }
            Self::Categorical(vocabulary) => {
                let categories = source.categories(batch, input);
                let slots = categories.map(|code, name| match name {
                    Some(name) => vocabulary.slot(name),
                    None if code == WRONG_TYPE_CODE => flaw(Flaw::WrongType),
                    None => flaw(Flaw::Missing),
                });
                Slotted { slots, numbers: Cow::default(), categories: Some(categories) }
            }
        }
    }
}

impl Column {
    pub fn encode<'a>(&self, batch: &'a Batch) -> Slotted<'a> {
        self.binning.encode(&self.source, batch, &self.input)
    }

    pub fn bins(&self) -> Option<&Bins> {
        if let Binning::Numeric(bins) = &self.binning { Some(bins) } else { None }
    }

    pub fn vocabulary(&self) -> Option<&Vocabulary> {
        if let Binning::Categorical(vocabulary) = &self.binning { Some(vocabulary) } else { None }
    }

    pub fn centroid(&self) -> Option<&Centroid> {
        if let Source::Vector(centroid) = &self.source { Some(centroid) } else { None }
    }

    /// The number of coarse bins, without the flaws.
    pub fn coarse_bins(&self) -> usize {
        usize::from(self.coarse[self.binning.slots()])
    }

    /// The number of its cells in every slice.
    pub fn cells(&self) -> usize {
        self.coarse_bins() + FLAWS + POWERS + HASHES + self.centroid().map_or(0, |centroid| centroid.centre.len())
    }

    /// Adds some rows to the cells of a slice. Only the whole model's reach to the fine bins.
    pub(super) fn add(&self, values: &Slotted, batch: &Batch, rows: &Selection, slice: &mut [i64]) {
        let (common, fine) = slice.split_at_mut(self.fine_at.min(slice.len()));
        let (counts, rest) = common[self.at..].split_at_mut(self.coarse_bins() + FLAWS);
        let (sums, vector_sums) = rest.split_at_mut(POWERS + HASHES);
        let mut powers = [0; POWERS];
        let mut count = |slot: usize, rows: i64| {
            counts[usize::from(self.coarse[slot])] += rows;
            let (score, mut term) = (i64::from(self.scores[slot]), rows);
            for power in &mut powers {
                term *= score;
                *power += term;
            }
        };
        let slots = rows.of(&values.slots);
        let numbers = self.bins().map(|_| rows.of(&values.numbers)).unwrap_or_default();
        if let Some(bins) = self.bins().filter(|_| !fine.is_empty()) {
            let mut has_tails = false;
            tally(self.coarse.len(), bins.places(&numbers, &slots), |slot, rows, places| {
                count(slot, rows);
                bins.add(slot, rows, places, fine);
                has_tails |= rows > 0 && bins.is_outermost(slot);
            });
            if has_tails {
                bins.add_tails(&numbers, &slots, fine);
            }
        } else {
            tally(self.coarse.len(), slots.iter().map(|&slot| (slot, 0)), |slot, rows, _| count(slot, rows));
        }
        let (power_sums, hash_sums) = sums.split_at_mut(POWERS);
        power_sums.iter_mut().zip(powers).for_each(|(sum, added)| *sum += added);
        hash_sums.iter_mut().zip(hashes(&numbers)).for_each(|(sum, added)| *sum += added);

        if let Some((centroid, vectors)) = self.centroid().and_then(|own| Some((own, batch.vectors(&self.input)?))) {
            let whole = rows.rows.iter().filter(|&&row| usize::from(values.slots[row as usize]) < self.binning.slots());
            whole
                .filter_map(|&row| vectors.clone().nth(row as usize))
                .for_each(|vector| centroid.add(vector, vector_sums));
        }
    }

    /// Adds the names of unseen categories, as those of the column with this index.
    pub(super) fn add_unseen(&self, index: usize, values: &Slotted, rows: &Selection, unseen: &mut Unseen) {
        let Some((vocabulary, categories)) = self.vocabulary().zip(values.categories.as_ref()) else { return };
        if rows.of(&values.slots).contains(&vocabulary.unseen_slot()) {
            let novel = rows.rows.iter().filter(|&&row| values.slots[row as usize] == vocabulary.unseen_slot());
            let names = novel.filter_map(|&row| categories.name(categories.codes.value(row as usize)));
            names.for_each(|name| unseen.add(index, value::category(name), 1));
        }
    }

    pub fn read<'a>(&'a self, slice: &'a [f64]) -> Cells<'a> {
        Cells::new(self, slice)
    }
}

/// Gives `add` the rows in each of so many `slots` and the sum of their places: at once, unless the rows are few.
#[inline(always)]
fn tally(slots: usize, rows: impl ExactSizeIterator<Item = (u16, u16)>, mut add: impl FnMut(usize, i64, i64)) {
    if rows.len() <= slots {
        return rows.for_each(|(slot, place)| add(slot.into(), 1, place.into()));
    }
    let mut sums = vec![(0, 0); slots];
    for (slot, place) in rows {
        let (count, places) = &mut sums[usize::from(slot)];
        *count += 1;
        *places += i64::from(place);
    }
    sums.into_iter().enumerate().for_each(|(slot, (count, places))| add(slot, count, places));
}

/// The sum of one byte's hash of each usable value, and of its square.
#[multiversion(targets("x86_64+avx2"))]
fn hashes(values: &[f64]) -> [i64; HASHES] {
    let (mut sum, mut squares) = (0, 0);
    for &value in values {
        let hash = (if is_usable(value) { value.to_bits() } else { 0 }).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
        (sum, squares) = (sum + hash, squares + hash * hash);
    }
    [sum as i64, squares as i64]
}
