//! The figures that are compared. Each is a mean, so that panes can be weighed against each other.

use crate::profile::confidence::Confidence;
use crate::quality::metric::Score;
use crate::quality::{Card, Scorecard, Tallied};
use crate::stats::ratio;
use crate::stats::sequence::Sample;
use crate::summary::{Packed, floats};

/// One version's figures in one pane, by name.
pub type Readings = Vec<(&'static str, Sample)>;

/// In the order in which they are shown, each with the sign of an improvement if it has one.
pub const MEASURES: [(&str, Option<f64>); 15] = [
    ("business_value", Some(1.0)),
    ("accuracy", Some(1.0)),
    ("mae", Some(-1.0)),
    ("ndcg_at_k", Some(1.0)),
    ("precision", Some(1.0)),
    ("recall", Some(1.0)),
    ("roc_auc", Some(1.0)),
    ("precision_at_k", Some(1.0)),
    ("recall_at_k", Some(1.0)),
    ("mse", Some(-1.0)),
    ("log_loss", Some(-1.0)),
    ("brier", Some(-1.0)),
    ("bias", None),
    ("overconfidence", None),
    ("mean_confidence", None),
];

/// The first of these that a model has names the winner. Letting any figure do so would give chance several tries.
pub const DECIDING: usize = 4;

pub fn largest_difference(metric: &str) -> f64 {
    match metric {
        "business_value" | "mae" | "mse" | "log_loss" | "bias" => f64::INFINITY,
        "brier" | "overconfidence" => 2.0,
        _ => 1.0,
    }
}

fn sample(score: Score) -> Sample {
    Sample { mean: score.value, rows: score.rows, variance: score.variance }
}

pub fn of_events(confidence: &Confidence, pane: &Packed) -> Readings {
    let cells = confidence.read(&floats(&pane.unpack(confidence.at + Confidence::CELLS)));
    let sample = |mean| Sample { mean, rows: cells.rows, variance: confidence.moments.sd.powi(2) };
    ratio(cells.sum, cells.rows).map(|mean| ("mean_confidence", sample(mean))).into_iter().collect()
}

/// `may_cap` keeps one wild label from widening a regression's intervals for good. It is fair only if all versions
/// have the same caps.
pub fn of_labels(scorecard: &Scorecard, pane: &Packed, may_cap: bool) -> Readings {
    let slice = floats(&pane.unpack(scorecard.shape.whole));
    let (tallied, is_multiclass) = match &scorecard.card {
        Card::Classes(card) => (Tallied::Realized, card.names.len() > 2),
        _ => (if may_cap { Tallied::Balanced } else { Tallied::Realized }, false),
    };
    // An average over the classes that happen to occur in a pane depends on its size.
    let is_compared = |name: &str| {
        MEASURES.iter().any(|(known, _)| *known == name)
            && !(is_multiclass && matches!(name, "precision" | "recall" | "roc_auc"))
    };
    let metrics = scorecard.card.metrics().into_iter().filter(|metric| is_compared(metric.name));
    let scores = metrics.filter_map(|metric| Some((metric.name, sample(scorecard.score(metric, &slice, tallied)?))));
    let overconfidence = scorecard.classes(&slice, tallied).and_then(|tally| {
        let accuracy = sample(tally.accuracy()?);
        Some(("overconfidence", Sample { mean: tally.mean_confidence()? - accuracy.mean, ..accuracy }))
    });
    scores.chain(overconfidence).collect()
}
