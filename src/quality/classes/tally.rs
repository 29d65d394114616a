//! Reads a classifier's tally as metrics.

use super::{BRIER, CONFIDENCE, ClassCard, Curve, FORESEEN, LOSS, LOSS_SQUARES, PREDICTED, RELIABILITY, ROWS, SCORED};
use crate::quality::metric::{Metric, Score, metric};
use crate::quality::{ONE, Place};
use crate::stats::calibration::BINS;
use crate::stats::ratio;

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

impl ClassCard {
    pub(in crate::quality) fn metrics(&self) -> Vec<&'static Metric> {
        let applies = |metric: &&Metric| match metric.name {
            "roc_auc" | "average_precision" | "log_loss" | "brier" => self.has_scores,
            "business_value" => self.values.is_some(),
            _ => true,
        };
        METRICS.iter().filter(applies).collect()
    }

    pub(in crate::quality) fn read<'a>(&'a self, slice: &'a [f64], place: Place) -> Tally<'a> {
        let detail = slice.get(place.detail..).filter(|detail| !detail.is_empty());
        Tally { card: self, blocks: &slice[place.common..], detail, weights: vec![1.0; self.names.len()] }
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
    pub(in crate::quality) fn balanced(mut self, predictions: f64, expected: &[f64]) -> Option<Self> {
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

    pub(in crate::quality) fn foreseen_accuracy(&self) -> Option<f64> {
        ratio(self.total(FORESEEN), self.total(ROWS))
    }

    /// Whether the labelled rows were expected to be right about as often as all were. They are not when only
    /// flagged or doubtful cases get a label.
    pub(in crate::quality) fn is_typical(&self, foreseen_of_all: f64) -> bool {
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

    pub(in crate::quality) fn score(&self, metric: &Metric) -> Option<Score> {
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
