//! A classifier's tally. Its sums are kept by true class, so that a class whose labels lag can be given its due weight.
//!
//! An answer is the index of the logged prediction, the belief that it is right, and each class's score.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::metric::{Metric, Score, metric};
use super::{ONE, Place, fixed};
use crate::stats::calibration::{BINS, brier, claim};
use crate::stats::ratio;

pub const BEFORE_SCORES: usize = 2;

/// The cells of one true class. The rows by predicted class follow them.
const ROWS: usize = 0;
const SCORED: usize = 1;
const LOSS: usize = 2;
const LOSS_SQUARES: usize = 3;
const BRIER: usize = 4;
const CONFIDENCE: usize = 5;
const FORESEEN: usize = 6;
/// Rows, claimed probability and hits, for each bin of the reliability curve.
const RELIABILITY: usize = 7;
const PREDICTED: usize = RELIABILITY + 3 * BINS;

static METRICS: [Metric; 9] = [
    metric!("accuracy", "accuracy", Higher, Headline, estimated),
    metric!("precision", "precision", Higher, FollowsMix, estimated),
    metric!("recall", "recall", Higher, FollowsMix, estimated),
    metric!("f1", "F1", Higher, FollowsMix, estimated),
    metric!("roc_auc", "ROC AUC", Higher, Decides, estimated),
    metric!("average_precision", "average precision", Higher, FollowsMix, estimated),
    metric!("log_loss", "log loss", Lower, Decides, estimated),
    metric!("brier", "the Brier score", Lower, Describes, estimated),
    metric!("business_value", "the value of a prediction", Higher, Decides, estimated),
];

#[derive(Debug, Serialize, Deserialize)]
pub struct ClassCard {
    pub names: Vec<String>,
    pub(super) codes: Vec<f64>,
    pub has_scores: bool,
    /// The edges between the reliability curve's bins, which hold equal shares of the reference.
    pub(super) reliability_edges: Vec<f64>,
    /// One for the positive class of two, or one for each of more.
    pub(super) curves: Vec<Curve>,
    /// What a prediction is worth, by true and then predicted class.
    pub(super) values: Option<Vec<Vec<f64>>>,
}

/// The bins of one class's score. Each has the rows of other classes and the rows of that class.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Curve {
    pub class: usize,
    pub edges: Vec<f64>,
    /// Whether the scores within a bin differ, as against being ties.
    pub is_smooth: bool,
    pub at: usize,
    /// For each of `GRID` equal steps of the score, the edges under it. It leaves little to search.
    #[serde(skip)]
    pub under: OnceLock<Vec<u16>>,
}

impl Curve {
    const GRID: usize = 4096;

    #[inline]
    fn bin(&self, score: f64) -> usize {
        let count = |step: usize| self.edges.partition_point(|&edge| edge * (Self::GRID as f64) < step as f64) as u16;
        let under = self.under.get_or_init(|| (0..Self::GRID + 2).map(count).collect());
        let step = ((score * Self::GRID as f64) as u32 as usize).min(Self::GRID);
        let (first, end) = (usize::from(under[step]), usize::from(under[step + 1]));
        first + self.edges[first..end].partition_point(|&edge| edge <= score)
    }

    pub fn cells(&self) -> usize {
        2 * (self.edges.len() + 1)
    }
}

impl ClassCard {
    pub(super) fn cells(&self) -> (usize, usize) {
        (self.names.len() * self.block(), self.curves.iter().map(Curve::cells).sum())
    }

    fn block(&self) -> usize {
        PREDICTED + self.names.len()
    }

    pub(super) fn metrics(&self) -> Vec<&'static Metric> {
        let applies = |metric: &&Metric| match metric.name {
            "roc_auc" | "average_precision" | "log_loss" | "brier" => self.has_scores,
            "business_value" => self.values.is_some(),
            _ => true,
        };
        METRICS.iter().filter(applies).collect()
    }

    pub(super) fn class_of(&self, truth: &[f64]) -> Option<usize> {
        self.codes.iter().position(|code| Some(code) == truth.first())
    }

    pub(super) fn add(&self, answer: &[f64], truth: &[f64], sign: i64, place: Place, slice: &mut [i64]) -> bool {
        let Some(class) = self.class_of(truth) else { return false };
        let (scores, block) = (&answer[BEFORE_SCORES..], &mut slice[place.common + class * self.block()..]);
        add_to_block(answer, class, 1.0, sign, block);
        block[FORESEEN] += sign * fixed(answer[1]);
        if is_scored(scores) {
            let (claimed, probability) = claim(scores);
            let bin = &mut block
                [RELIABILITY + 3 * self.reliability_edges.iter().filter(|&&edge| edge <= probability).count()..];
            bin.iter_mut()
                .zip([1.0, probability, f64::from(u8::from(claimed == class))])
                .for_each(|(cell, added)| *cell += sign * fixed(added));
            block[CONFIDENCE] += sign * fixed(scores.iter().copied().fold(0.0, f64::max));
            self.add_to_curves(scores, |of| f64::from(u8::from(of == class)), sign, place, slice);
        }
        true
    }

    /// Adds a row to every class, in the measure in which it is believed to be of that class.
    #[inline(always)]
    pub(super) fn add_believed(&self, answer: &[f64], beliefs: &[f64], place: Place, slice: &mut [i64]) {
        if is_scored(&answer[BEFORE_SCORES..]) {
            for (class, &belief) in beliefs.iter().enumerate() {
                if belief * ONE >= 0.5 {
                    add_to_block(answer, class, belief, 1, &mut slice[place.common + class * self.block()..]);
                }
            }
            self.add_to_curves(&answer[BEFORE_SCORES..], |class| beliefs[class], 1, place, slice);
        }
    }

    #[inline(always)]
    fn add_to_curves(&self, scores: &[f64], belief: impl Fn(usize) -> f64, sign: i64, place: Place, slice: &mut [i64]) {
        let Some(detail) = slice.get_mut(place.detail..).filter(|detail| !detail.is_empty()) else { return };
        for curve in &self.curves {
            let (bin, own) = (curve.at + 2 * curve.bin(scores[curve.class]), fixed(belief(curve.class)));
            detail[bin] += sign * (ONE as i64 - own);
            detail[bin + 1] += sign * own;
        }
    }

    pub(super) fn read<'a>(&'a self, slice: &'a [f64], place: Place) -> Tally<'a> {
        let detail = slice.get(place.detail..).filter(|detail| !detail.is_empty());
        Tally { card: self, blocks: &slice[place.common..], detail, weights: vec![1.0; self.names.len()] }
    }
}

fn is_scored(scores: &[f64]) -> bool {
    scores.first().is_some_and(|score| !score.is_nan())
}

#[inline(always)]
fn add_to_block(answer: &[f64], class: usize, weight: f64, sign: i64, block: &mut [i64]) {
    let (rows, scores) = (sign * fixed(weight), &answer[BEFORE_SCORES..]);
    block[ROWS] += rows;
    block[PREDICTED + answer[0] as usize] += rows;
    if is_scored(scores) {
        // Single precision is twice as fast, and finer than the tally.
        let loss = -f64::from((scores[class].max(f64::EPSILON) as f32).ln());
        block[SCORED] += rows;
        block[LOSS] += sign * fixed(weight * loss);
        block[LOSS_SQUARES] += sign * fixed(weight * loss * loss);
        block[BRIER] += sign * fixed(weight * brier(scores, class));
    }
}

pub struct Tally<'a> {
    card: &'a ClassCard,
    blocks: &'a [f64],
    detail: Option<&'a [f64]>,
    /// Of each true class.
    weights: Vec<f64>,
}

/// One bin of the reliability curve.
#[derive(Clone, Copy, Debug)]
pub struct Reliability {
    pub rows: f64,
    pub claimed: f64,
    pub observed: f64,
}

impl Tally<'_> {
    fn classes(&self) -> std::ops::Range<usize> {
        0..self.weights.len()
    }

    fn cell(&self, class: usize, cell: usize) -> f64 {
        self.weights[class] * self.blocks[class * self.card.block() + cell] / ONE
    }

    fn total(&self, cell: usize) -> f64 {
        self.classes().map(|class| self.cell(class, cell)).sum()
    }

    pub fn rows_of(&self, class: usize) -> f64 {
        self.cell(class, ROWS)
    }

    pub fn confusion(&self, truth: usize, predicted: usize) -> f64 {
        self.cell(truth, PREDICTED + predicted)
    }

    /// Deals the predictions that have no label yet to the classes that are short of what the scores expect, and
    /// weights each class's labels to stand for its own. With every label in, nothing changes.
    pub(super) fn balanced(mut self, predictions: f64, expected: &[f64]) -> Option<Self> {
        const NEGLIGIBLE: f64 = 0.002;
        let unlabelled = predictions - self.total(ROWS);
        let short: Vec<f64> =
            self.classes().map(|class| (expected[class] / ONE - self.rows_of(class)).max(0.0)).collect();
        let Some(share) = ratio(unlabelled, short.iter().sum()).filter(|_| unlabelled > NEGLIGIBLE * predictions)
        else {
            return Some(self);
        };
        let weight = |class: usize| match self.rows_of(class) {
            rows if rows > 0.5 => Some(1.0 + share * short[class] / rows),
            _ => (share * short[class] <= NEGLIGIBLE * predictions).then_some(0.0),
        };
        let weights: Vec<f64> = self.classes().map(weight).collect::<Option<_>>()?;
        // No class may count for more rows than it has, or the figures would seem more precise than they are.
        let largest = weights.iter().copied().fold(1.0, f64::max);
        self.weights = weights.iter().map(|weight| weight / largest).collect();
        Some(self)
    }

    pub(super) fn foreseen_accuracy(&self) -> Option<f64> {
        ratio(self.total(FORESEEN), self.total(ROWS))
    }

    /// Whether the labelled rows were expected to be right about as often as all were. They are not when only
    /// flagged or doubtful cases get a label.
    pub(super) fn is_typical(&self, foreseen_of_all: f64) -> bool {
        const NEGLIGIBLE: f64 = 0.015;
        /// Four times the standard deviation of a belief from one half to one.
        const CHANCE: f64 = 0.6;
        let allowed = NEGLIGIBLE.max(CHANCE / self.total(ROWS).sqrt());
        self.foreseen_accuracy().is_none_or(|foreseen| (foreseen - foreseen_of_all).abs() <= allowed)
    }

    pub fn reliability(&self) -> impl Iterator<Item = Option<Reliability>> {
        (0..BINS).map(|bin| {
            let [rows, claimed, hits] = [0, 1, 2].map(|cell| self.total(RELIABILITY + 3 * bin + cell));
            (rows > 0.0).then(|| Reliability { rows, claimed: claimed / rows, observed: hits / rows })
        })
    }

    pub fn mean_confidence(&self) -> Option<f64> {
        ratio(self.total(CONFIDENCE), self.total(SCORED))
    }

    pub fn accuracy(&self) -> Option<Score> {
        let rows = self.total(ROWS);
        Some(Score::share(ratio(self.classes().map(|class| self.confusion(class, class)).sum(), rows)?, rows))
    }

    pub(super) fn score(&self, metric: &Metric) -> Option<Score> {
        let predicted = |class: usize| self.total(PREDICTED + class);
        let share = |class: usize, of: f64| Some(Score::share(ratio(self.confusion(class, class), of)?, of));
        match metric.name {
            "accuracy" => self.accuracy(),
            "precision" => self.averaged(|class| share(class, predicted(class))),
            "recall" => self.averaged(|class| share(class, self.rows_of(class))),
            "f1" => self.averaged(|class| {
                // F1 is 2J / (1 + J), where J is the share of hits among the rows that are of the class or said to be.
                let Score { value: j, rows, variance, .. } =
                    share(class, self.rows_of(class) + predicted(class) - self.confusion(class, class))?;
                Some(Score { variance: 4.0 * variance / (1.0 + j).powi(4), ..Score::share(2.0 * j / (1.0 + j), rows) })
            }),
            "roc_auc" => mean(self.card.curves.iter().filter_map(|curve| Some(self.areas::<false>(curve)?.0))),
            "average_precision" => mean(self.card.curves.iter().filter_map(|curve| Some(self.areas::<true>(curve)?.1))),
            "log_loss" => Score::loss(self.total(LOSS), self.total(LOSS_SQUARES), self.total(SCORED)),
            // Its square is not kept. A loss from 0 to 1 varies at most like a share.
            "brier" => Score::loss(self.total(BRIER), self.total(BRIER), self.total(SCORED)),
            _ => self.business_value(),
        }
    }

    /// The positive class's score of two. Of more, the mean over the classes that occur, where an undefined score is 0.
    fn averaged(&self, score: impl Fn(usize) -> Option<Score>) -> Option<Score> {
        if self.weights.len() == 2 {
            return score(1);
        }
        let occurring = self.classes().filter(|&class| self.rows_of(class) + self.total(PREDICTED + class) > 0.0);
        mean(occurring.map(|class| score(class).unwrap_or(Score::share(0.0, 1.0))))
    }

    /// The areas under the ROC curve and, for a division in every bin, under the precision-recall curve.
    fn areas<const WITH_PRECISION: bool>(&self, curve: &Curve) -> Option<(Score, Score)> {
        let (bins, _) = self.detail?.get(curve.at..curve.at + curve.cells())?.as_chunks::<2>();
        let others = self.classes().filter(|&class| class != curve.class);
        let other_weight = ratio(
            others.clone().map(|class| self.rows_of(class)).sum(),
            others.map(|class| self.blocks[class * self.card.block()]).sum(),
        )?;
        let own_weight = self.weights[curve.class] / ONE;
        let (mut negatives, mut positives, mut roc, mut precision) = (0.0, 0.0, 0.0, 0.0);
        for &[other, own] in bins.iter().rev() {
            let (other, own) = (other * other_weight, own * own_weight);
            if WITH_PRECISION {
                // Within a bin of differing scores, the average positive has half of the bin above it.
                let (above, among) =
                    if curve.is_smooth && own > 1.0 { ((own + 1.0) / 2.0, other / 2.0) } else { (own, other) };
                precision += own * (positives + above) / (positives + above + negatives + among).max(f64::MIN_POSITIVE);
            }
            roc += other * (positives + own / 2.0);
            (negatives, positives) = (negatives + other, positives + own);
        }
        let roc = Score::share(ratio(roc, negatives * positives)?, negatives * positives / (negatives + positives));
        // The bound for a share holds for any scores. Two overlapping bell curves reach under half of it.
        Some((Score { variance: 0.6 * roc.variance, ..roc }, Score::share(precision / positives, positives)))
    }

    fn business_value(&self) -> Option<Score> {
        let (values, rows) = (self.card.values.as_ref()?, self.total(ROWS));
        let cells = || self.classes().flat_map(|truth| self.classes().map(move |predicted| (truth, predicted)));
        let mean_of = |of: &dyn Fn(usize, usize) -> f64| {
            ratio(cells().map(|(truth, predicted)| of(truth, predicted) * self.confusion(truth, predicted)).sum(), rows)
        };
        let value = mean_of(&|truth, predicted| values[truth][predicted])?;
        let best = mean_of(&|truth, _| values[truth].iter().copied().fold(f64::MIN, f64::max))?;
        Some(Score {
            value,
            rows,
            variance: mean_of(&|truth, predicted| (values[truth][predicted] - value).powi(2))?,
            gap: best - value,
        })
    }
}

fn mean(scores: impl Iterator<Item = Score>) -> Option<Score> {
    let scores: Vec<Score> = scores.collect();
    if let [only] = scores[..] {
        return Some(only);
    }
    let average = |of: fn(&Score) -> f64| ratio(scores.iter().map(of).sum(), scores.len() as f64);
    let rows = scores.len() as f64 / average(|score| 1.0 / score.rows)?;
    // A class with a few rows may look certain by chance, so each is taken to vary as the mean would.
    Some(Score::share(average(|score| score.value)?, rows))
}
