//! What a column's cells in a summary mean.

use std::borrow::Cow;

use super::column::{Column, FLAWS, Flaw, HASHES, POWERS, SCORE_STEPS};
use crate::stats::distance::Bin;

/// A column's cells in one slice.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    column: &'a Column,
    slice: &'a [f64],
}

impl<'a> Cells<'a> {
    pub(super) fn new(column: &'a Column, slice: &'a [f64]) -> Self {
        Self { column, slice }
    }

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
