//! One watched column: how its values become slots, and what its cells in a summary mean.

use std::borrow::Cow;

use arrow::array::StringArray;
use serde::{Deserialize, Serialize};

use super::bins::Bins;
use super::centroid::Centroid;
use super::vocabulary::Vocabulary;
use crate::input::value::{self, ITEM_SEPARATOR, MISSING, WRONG_TYPE_CODE};
use crate::input::{Batch, Categories};
use crate::stats::distance::Bin;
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
const POWERS: usize = 4;
const HASHES: usize = 2;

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

    /// Adds some rows to the cells of a slice.
    pub fn add(&self, values: &Slotted, batch: &Batch, rows: &[u32], slice: &mut [i64]) {
        let (counts, rest) = slice[self.at..].split_at_mut(self.coarse_bins() + FLAWS);
        let (powers, rest) = rest.split_at_mut(POWERS);
        let mut count = |slot: usize, rows: i64| {
            counts[usize::from(self.coarse[slot])] += rows;
            let (score, mut term) = (i64::from(self.scores[slot]), rows);
            for power in powers.iter_mut() {
                term *= score;
                *power += term;
            }
        };
        let slots = rows.iter().map(|&row| usize::from(values.slots[row as usize]));
        if rows.len() > self.coarse.len() {
            let mut tally = vec![0_u32; self.coarse.len()];
            slots.for_each(|slot| tally[slot] += 1);
            tally.into_iter().enumerate().for_each(|(slot, rows)| count(slot, rows.into()));
        } else {
            slots.for_each(|slot| count(slot, 1));
        }

        let (hashes, vector_sums) = rest.split_at_mut(HASHES);
        if self.bins().is_some() {
            let hash = |value: f64| {
                if super::bins::is_usable(value) {
                    value.to_bits().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56
                } else {
                    0
                }
            };
            let all = rows.iter().map(|&row| hash(values.numbers[row as usize]) as i64);
            let (sum, squares) = all.fold((0, 0), |(sum, squares), hash| (sum + hash, squares + hash * hash));
            hashes[0] += sum;
            hashes[1] += squares;
        }
        if let (Some(centroid), Some(vectors)) = (self.centroid(), batch.vectors(&self.input)) {
            let whole = rows.iter().filter(|&&row| usize::from(values.slots[row as usize]) < self.binning.slots());
            whole
                .filter_map(|&row| vectors.clone().nth(row as usize))
                .for_each(|vector| centroid.add(vector, vector_sums));
        }
    }

    /// Adds what is kept for the whole model only: the fine bins, or the names of unseen categories.
    pub fn add_detail(&self, index: usize, values: &Slotted, rows: &[u32], cells: &mut [i64], unseen: &mut Unseen) {
        match (&self.binning, &values.categories) {
            (Binning::Numeric(bins), _) => bins.add(&values.numbers, &values.slots, rows, &mut cells[self.fine_at..]),
            (Binning::Categorical(vocabulary), Some(categories)) => {
                let novel = rows.iter().filter(|&&row| values.slots[row as usize] == vocabulary.unseen_slot());
                let names = novel.filter_map(|&row| categories.name(categories.codes.value(row as usize)));
                names.for_each(|name| unseen.add(index, value::category(name), 1));
            }
            (Binning::Categorical(_), None) => {}
        }
    }

    pub fn read<'a>(&'a self, slice: &'a [f64]) -> Cells<'a> {
        Cells { column: self, slice }
    }
}

/// A column's cells in one slice.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    column: &'a Column,
    slice: &'a [f64],
}

impl<'a> Cells<'a> {
    /// The rows in each coarse bin.
    pub fn counts(self) -> &'a [f64] {
        &self.slice[self.column.at..][..self.column.coarse_bins()]
    }

    fn after_counts(self, skipped: usize) -> &'a [f64] {
        &self.slice[self.column.at + self.column.coarse_bins() + skipped..]
    }

    /// The counts that distances are taken over. Rare and unseen categories count as one, because a rare category
    /// is unseen only by the luck of the reference.
    pub fn distribution(self) -> Cow<'a, [f64]> {
        match (self.column.vocabulary(), self.counts()) {
            (Some(_), [named @ .., rare, unseen]) => named.iter().copied().chain([rare + unseen]).collect(),
            (_, counts) => counts.into(),
        }
    }

    /// The rows without a flaw.
    pub fn present(self) -> f64 {
        self.counts().iter().sum()
    }

    pub fn flawed(self, flaw: Flaw) -> f64 {
        self.after_counts(0)[flaw as usize]
    }

    /// The values beyond the fences, or in unseen categories.
    pub fn strangers(self) -> f64 {
        let counts = self.counts();
        counts[counts.len() - 1] + if self.column.bins().is_some() { counts[0] } else { 0.0 }
    }

    /// The mean and the second to fourth central moments of the normal scores, without the strangers.
    pub fn score_moments(self) -> Option<ScoreMoments> {
        let rows = Some(self.present() - self.strangers()).filter(|&rows| rows > 0.5)?;
        let sums = self.after_counts(FLAWS);
        let [mean, two, three, four] =
            [0, 1, 2, 3].map(|power| sums[power] / rows / SCORE_STEPS.powi(power as i32 + 1));
        Some(ScoreMoments {
            rows,
            mean,
            variance: (two - mean * mean).max(0.0),
            third: three - 3.0 * mean * two + 2.0 * mean.powi(3),
            fourth: (four - 4.0 * mean * three + 6.0 * mean * mean * two - 3.0 * mean.powi(4)).max(0.0),
        })
    }

    /// The coarse bin of the one value that every present row has, if there is such a value.
    pub fn only_value(self) -> Option<usize> {
        let (rows, sums) = (self.present(), self.after_counts(FLAWS + POWERS));
        let bin = self.counts().iter().position(|&count| count == rows && rows > 0.0)?;
        let is_one_value = match self.column.vocabulary() {
            Some(vocabulary) => bin < vocabulary.names.len(),
            None => rows * sums[1] - sums[0] * sums[0] <= 1e-12 * rows * sums[1],
        };
        is_one_value.then_some(bin)
    }

    /// The mean vector's offset from the reference's centre.
    pub fn vector_offset(self) -> Option<impl Iterator<Item = f64> + 'a> {
        let centroid = self.column.centroid()?;
        let per_row = crate::stats::ratio(centroid.step(), self.present())?;
        Some(self.after_counts(FLAWS + POWERS + HASHES)[..centroid.centre.len()].iter().map(move |sum| sum * per_row))
    }

    fn fine_cells(self) -> Option<&'a [f64]> {
        self.slice.get(self.column.fine_at..self.column.fine_at + self.column.bins()?.cells())
    }

    /// The fine bins, which only the whole model's cells reach to.
    pub fn fine(self) -> Option<Vec<Bin>> {
        Some(self.column.bins()?.read(self.fine_cells()?))
    }

    pub fn fine_counts(self) -> Option<impl Iterator<Item = f64> + 'a> {
        Some(self.fine_cells()?.iter().copied().step_by(2).take(self.column.binning.slots()))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ScoreMoments {
    pub rows: f64,
    pub mean: f64,
    pub variance: f64,
    pub third: f64,
    pub fourth: f64,
}
