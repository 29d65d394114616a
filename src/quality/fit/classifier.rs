//! Fits a classifier's curves, its calibration and the correction by its features.

use super::{FEWEST_LABELS, Row, Source, features, scored, sorted};
use crate::quality::classes::{BEFORE_SCORES, ClassCard, Curve};
use crate::quality::estimator::{Estimator, softmax, to_logarithms};
use crate::stats::boost::Forest;
use crate::stats::calibration::{BINS, Calibrator, Trial, claim};
use crate::stats::quantile;

const MOST_FOREST_CLASSES: usize = 20;

/// Just under the quantiles, so that rounding moves no tied score across.
fn edges(sorted: &[f64], bins: usize) -> impl Iterator<Item = f64> {
    (1..bins).filter_map(move |bin| quantile(sorted, bin as f64 / bins as f64)).map(|edge| edge * (1.0 - 1e-6))
}

/// Bins that hold little of the class's own rows and little of the others', wherever either crowd, and that an even
/// grid of log-odds keeps narrow wherever scores may drift to.
fn curve(card: &ClassCard, class: usize, rows: &[Row], at: usize) -> Curve {
    let bins = if card.names.len() <= 10 { 96 } else { 24 };
    let score = |row: &Row| row.answer[BEFORE_SCORES + class];
    let all = sorted(rows.iter().map(score));
    let own = sorted(
        rows.iter().filter(|row| row.truth.as_ref().and_then(|truth| card.class_of(truth)) == Some(class)).map(score),
    );
    let grid = (0..bins).map(|bin| 1.0 / (1.0 + (12.0 - 24.0 * (bin as f64 + 0.37) / bins as f64).exp()));
    let distinct = all.chunk_by(|a, b| a == b).count();
    let is_smooth = distinct > 4 * bins;
    let few = all.chunk_by(|a, b| a == b).filter(|_| !is_smooth).map(|tied| tied[0] * (1.0 - 1e-6));
    let mut edges = sorted(edges(&all, bins).chain(edges(&own, bins)).chain(grid).chain(few));
    edges.dedup();
    Curve { class, edges, is_smooth, at, under: Default::default() }
}

pub(super) fn fit(card: &mut ClassCard, rows: &[Row], has_labels: bool, source: &Source) -> Estimator {
    let classes = card.names.len();
    let mut usual = vec![vec![0.5 / classes as f64; classes]; classes];
    for row in rows {
        let predicted = row.answer[0] as usize;
        usual[predicted][row.truth.as_ref().and_then(|truth| card.class_of(truth)).unwrap_or(predicted)] += 1.0;
    }
    for counts in &mut usual {
        let total: f64 = counts.iter().sum();
        counts.iter_mut().for_each(|count| *count /= total);
    }
    let mut estimator = Estimator { calibrator: Calibrator::None, forest: None, usual };
    if !card.has_scores {
        return estimator;
    }
    card.reliability_edges =
        edges(&sorted(rows.iter().map(|row| claim(&row.answer[BEFORE_SCORES..]).1)), BINS).collect();
    for class in usize::from(classes == 2)..classes {
        card.curves.push(curve(card, class, rows, card.cells().1));
    }
    let (rows, labelled): (Vec<&Row>, Vec<_>) = rows.iter().filter_map(|row| Some((row, scored(card, row)?))).unzip();
    if !has_labels || labelled.len() < FEWEST_LABELS {
        return estimator;
    }

    let [none, platt, isotonic] = Calibrator::trials(&labelled);
    let better = Trial::better(&platt, &isotonic);
    if better.beats(&none) {
        estimator.calibrator = better.fit(&labelled);
    }
    let mut beliefs: Vec<f64> = labelled.iter().flat_map(|(scores, _)| *scores).copied().collect();
    beliefs.chunks_exact_mut(classes).for_each(|beliefs| estimator.calibrator.apply(beliefs));
    to_logarithms(&mut beliefs);
    let log_loss = |row: usize, logarithms: &[f64], slopes: &mut [[f64; 2]]| {
        let (mut beliefs, truth) = ([0.0; MOST_FOREST_CLASSES], labelled[row].1);
        beliefs[..classes].copy_from_slice(logarithms);
        softmax(&mut beliefs[..classes]);
        for (class, (slope, belief)) in slopes.iter_mut().zip(beliefs).enumerate() {
            *slope = [f64::from(u8::from(class == truth)) - belief, belief * (1.0 - belief)];
        }
        -beliefs[truth].ln()
    };
    estimator.forest = (classes <= MOST_FOREST_CLASSES)
        .then(|| Forest::fit(&features(source, &rows), beliefs, classes, &log_loss))
        .flatten();
    estimator
}
