//! Fits the scale and the caps of a regression's errors, and the errors to expect from its features.

use super::{Row, Source, features, sorted};
use crate::quality::errors::ErrorCard;
use crate::quality::estimator::{Estimator, to_logarithms};
use crate::stats::boost::Forest;
use crate::stats::calibration::Calibrator;
use crate::stats::moments::Moments;
use crate::stats::{median, quantile};

pub(super) fn fit(card: &mut ErrorCard, rows: &[Row], has_labels: bool, source: &Source) -> Estimator {
    let (labelled, errors): (Vec<&Row>, Vec<f64>) =
        rows.iter().filter_map(|row| Some((row, (row.answer[0] - row.truth.as_ref()?[0]).abs()))).unzip();
    let typical = |values: Vec<f64>| median(&mut values.into_iter().filter(|&value| value > 0.0).collect::<Vec<_>>());
    card.scale = typical(errors.clone())
        .or_else(|| typical(rows.iter().map(|row| row.answer[0].abs() / 10.0).collect()))
        .unwrap_or(1.0);
    let relative = labelled
        .iter()
        .zip(&errors)
        .filter_map(|(row, error)| crate::stats::ratio(*error, row.truth.as_ref()?[0].abs()));
    let cap = |sorted: Vec<f64>| {
        quantile(&sorted, 0.99).filter(|&large| large > 0.0).map_or(f64::MAX, |large| (2.0 * large).min(f64::MAX))
    };
    card.caps = [cap(sorted(errors.iter().copied())), cap(sorted(relative))];
    let losses = |row: usize| [errors[row] / card.scale, (errors[row] / card.scale).powi(2)];
    let moments = [0, 1].map(|loss| Moments::of((0..errors.len()).map(|row| losses(row)[loss])));
    // Each loss counts by its precision, or the squared one's noise would choose every split.
    let (usual, weights) = (moments.map(|loss| loss.mean), moments.map(|loss| loss.mean / loss.sd.powi(2).max(1e-9)));
    let mut outputs = usual.repeat(errors.len());
    to_logarithms(&mut outputs);
    // The Poisson deviance keeps the means right, which is all that an estimate of a mean loss needs.
    let deviance = |row: usize, logarithms: &[f64], slopes: &mut [[f64; 2]]| {
        let mut deviance = 0.0;
        for (((slope, logarithm), loss), weight) in slopes.iter_mut().zip(logarithms).zip(losses(row)).zip(weights) {
            *slope = [weight * (loss - logarithm.exp()), weight * logarithm.exp()];
            deviance += weight * (logarithm.exp() - loss + loss * (loss.max(f64::MIN_POSITIVE).ln() - logarithm));
        }
        deviance
    };
    let forest = has_labels.then(|| Forest::fit(&features(source, &labelled), outputs, 2, &deviance)).flatten();
    Estimator { calibrator: Calibrator::None, forest, usual: vec![usual.to_vec()] }
}
