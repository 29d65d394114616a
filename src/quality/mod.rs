//! Whether the model is right: how predictions and labels become sums, and sums become metrics.
//!
//! A prediction is reduced to its *answer* and a label to its *truth*, each a few numbers. A card tallies the two. The
//! same tally, fed with what is believed of the truth in place of the truth, gives the estimates that need no labels.

pub mod classes;
pub mod errors;
mod estimator;
mod fit;
pub mod metric;
pub mod ranks;
mod truths;

use serde::{Deserialize, Serialize};

use self::classes::ClassCard;
use self::errors::ErrorCard;
pub use self::estimator::Answers;
use self::estimator::Estimator;
pub use self::fit::{Labelled, Source, labelled_scores};
use self::metric::{Metric, Score};
use self::ranks::RankCard;
pub use self::truths::{Truths, name_code};
use crate::input::Batch;
use crate::profile::Shape;
use crate::profile::column::Slotted;
use crate::summary::Packed;

/// The weight of one row in a tally. Fractions of it carry beliefs and losses.
pub const ONE: f64 = (1 << 20) as f64;

/// The first cells of every slice of a summary of labels. How many predictions are expected to be right, and to be
/// of each class, follow them.
pub const LABELLED: usize = 0;
pub const PREDICTIONS: usize = 1;
const FORESEEN: usize = 2;
const EXPECTED: usize = 3;

/// The predictions in a summary of labels. Its rows are those of them that have a label.
pub fn predictions_in(labels: &Packed) -> i64 {
    labels.unpack(PREDICTIONS + 1)[PREDICTIONS]
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Card {
    Classes(ClassCard),
    Errors(ErrorCard),
    Ranks(RankCard),
}

/// Where a tally lies: the part that every slice has, and the part that only the whole model has.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Place {
    pub common: usize,
    pub detail: usize,
}

/// Which tally of a slice to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tallied {
    /// From a summary of events.
    Estimated,
    /// From a summary of labels: as they came.
    Realized,
    /// The same as it is fair to judge: reweighted for a class whose labels lag, or with outlying errors capped.
    Balanced,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Scorecard {
    pub card: Card,
    estimator: Estimator,
    /// In summaries of events, when there are estimates.
    pub estimated: Option<Place>,
    /// In summaries of labels, which have this shape.
    realized: Place,
    pub shape: Shape,
    /// The truth of a prediction that has no label.
    pub assumed: Option<Vec<f64>>,
}

impl Card {
    /// The cells of a tally in every slice, and in the whole model only.
    pub fn cells(&self) -> (usize, usize) {
        match self {
            Self::Classes(card) => card.cells(),
            Self::Errors(_) => (errors::CELLS, 0),
            Self::Ranks(_) => (ranks::CELLS, ranks::BUCKETS),
        }
    }

    pub fn metrics(&self) -> Vec<&'static Metric> {
        match self {
            Self::Classes(card) => card.metrics(),
            Self::Errors(_) => errors::METRICS.iter().collect(),
            Self::Ranks(_) => ranks::METRICS.iter().collect(),
        }
    }

    fn classes(&self) -> usize {
        if let Self::Classes(card) = self { card.names.len() } else { 0 }
    }
}

impl Scorecard {
    pub fn answer(&self, batch: &Batch, columns: &[Slotted]) -> Answers {
        self.estimator.answer(&self.card, batch, |column| &columns[column].slots)
    }

    /// Adds the estimates of some rows to a slice of a summary of events.
    pub fn add_estimates(&self, answers: &Answers, rows: &[u32], slice: &mut [i64]) {
        let Some(place) = self.estimated else { return };
        match &self.card {
            Card::Classes(card) => answers.for_each(
                rows,
                #[inline(always)]
                |answer, beliefs| card.add_believed(answer, beliefs, place, slice),
            ),
            Card::Errors(card) => {
                answers.for_each(rows, |_, beliefs| card.add_believed(beliefs, &mut slice[place.common..]))
            }
            Card::Ranks(_) => {}
        }
    }

    /// Adds predictions, labelled or not, to a slice of a summary of labels.
    pub fn add_predictions(&self, answers: &Answers, rows: &[u32], slice: &mut [i64]) {
        for (answer, beliefs) in rows.iter().filter_map(|&row| answers.row(row)) {
            slice[PREDICTIONS] += 1;
            slice[FORESEEN] += if self.card.classes() > 0 { fixed(answer[1]) } else { 0 };
            let expected = slice[EXPECTED..][..self.card.classes()].iter_mut();
            expected.zip(beliefs).for_each(|(expected, belief)| *expected += fixed(*belief));
            if let (Card::Ranks(card), Some(buckets)) = (&self.card, slice.get_mut(self.realized.detail..)) {
                card.add_recommended(answer, buckets);
            }
        }
    }

    /// Adds a label to a slice of a summary of labels, or with the sign -1 takes it out. False if it is of no use.
    pub fn add_label(&self, answer: &[f64], truth: &[f64], sign: i64, slice: &mut [i64]) -> bool {
        let is_added = match &self.card {
            Card::Classes(card) => card.add(answer, truth, sign, self.realized, slice),
            Card::Errors(card) => card.add(answer, truth, sign, &mut slice[self.realized.common..]),
            Card::Ranks(card) => card.add(answer, truth, sign, &mut slice[self.realized.common..]),
        };
        slice[LABELLED] += sign * i64::from(is_added);
        is_added
    }

    pub fn accepts(&self, truth: &[f64]) -> bool {
        if let Card::Classes(card) = &self.card { card.class_of(truth).is_some() } else { true }
    }

    fn place(&self, reading: Tallied) -> Option<Place> {
        if reading == Tallied::Estimated { self.estimated } else { Some(self.realized) }
    }

    /// A classifier's tally. `None` when it is to be balanced and the labels cannot stand for all the predictions.
    pub fn classes<'a>(&'a self, slice: &'a [f64], reading: Tallied) -> Option<classes::Tally<'a>> {
        let Card::Classes(card) = &self.card else { return None };
        let tally = card.read(slice, self.place(reading)?);
        if reading != Tallied::Balanced {
            return Some(tally);
        }
        let foreseen = crate::stats::ratio(slice[FORESEEN] / ONE, slice[PREDICTIONS])?;
        tally
            .balanced(slice[PREDICTIONS], &slice[EXPECTED..][..card.names.len()])
            .filter(|tally| tally.is_typical(foreseen))
    }

    pub fn score(&self, metric: &Metric, slice: &[f64], reading: Tallied) -> Option<Score> {
        let score = match &self.card {
            Card::Classes(_) => self.classes(slice, reading)?.score(metric),
            Card::Errors(card) => {
                let capped = if reading == Tallied::Balanced { errors::CAPPED } else { 0 };
                card.score(metric, &slice[self.place(reading)?.common + capped..])
            }
            Card::Ranks(_) => ranks::score(metric, &slice[self.realized.common..]),
        };
        score.filter(|score| score.value.is_finite())
    }

    /// The headline metric of the labelled rows as it was estimated before their labels came.
    pub fn foreseen(&self, slice: &[f64]) -> Option<f64> {
        self.estimated?;
        match &self.card {
            Card::Classes(_) => self.classes(slice, Tallied::Balanced)?.foreseen_accuracy(),
            Card::Errors(card) => card.foreseen_error(&slice[self.realized.common..]),
            Card::Ranks(_) => None,
        }
    }

    /// How often each bucket of items was recommended, in the whole model.
    pub fn recommended<'a>(&self, slice: &'a [f64]) -> Option<&'a [f64]> {
        slice.get(self.realized.detail..self.realized.detail + ranks::BUCKETS)
    }

    /// The leading cells of a summary of labels, which are all that [`Self::readiness`] reads.
    pub fn leading_cells(&self) -> usize {
        self.shape.segment
    }

    /// How far the labels of some panes have come, from 0 to 1. For a classifier it is the lesser share of the
    /// commonest class's and of the others', so that panes with labels of one sort only are not ready.
    pub fn readiness(&self, slice: &[f64]) -> f64 {
        const COMPLETE: f64 = 0.95;
        let coverage = crate::stats::ratio(slice[LABELLED], slice[PREDICTIONS]).unwrap_or(0.0).min(1.0);
        let Some(tally) = self.classes(slice, Tallied::Realized).filter(|_| coverage < COMPLETE) else {
            return coverage;
        };
        let expected = &slice[EXPECTED..][..self.card.classes()];
        let common = (0..expected.len()).max_by(|&a, &b| expected[a].total_cmp(&expected[b])).unwrap_or_default();
        let (own, own_expected) = (tally.rows_of(common), expected[common] / ONE);
        let shares = [(own, own_expected), (slice[LABELLED] - own, slice[PREDICTIONS] - own_expected)];
        // A class of which hardly a label is expected cannot be waited for.
        shares
            .into_iter()
            .filter(|(_, expected)| expected * coverage >= 3.0)
            .map(|(rows, expected)| rows / expected)
            .fold(coverage, f64::min)
    }
}

/// A number of rows, or a small amount for each, in the unit of tallies.
#[inline]
fn fixed(value: f64) -> i64 {
    (value * ONE + 0.5) as i64
}
