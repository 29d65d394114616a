//! A regression's tally. An answer is the prediction, and the absolute error that is expected of it.

use serde::{Deserialize, Serialize};

use super::metric::{Metric, Score, metric};
use crate::summary::wide;

/// Wide sums: of rows, of the error's powers, of the rows, values and squares of the relative error, and of the
/// expected error.
const ROWS: usize = 0;
const SIGNED: usize = 1;
const ABSOLUTE: usize = 2;
const SQUARES: usize = 3;
const FOURTHS: usize = 4;
const RELATIVE_ROWS: usize = 5;
const RELATIVE: usize = 6;
const RELATIVE_SQUARES: usize = 7;
const FORESEEN: usize = 8;
/// The sums are kept twice: of the errors as they are, and of the errors within the caps, on which alerts are decided.
pub const CAPPED: usize = 9 * wide::CELLS;
pub const CELLS: usize = 2 * CAPPED;

/// Errors are presumed to have the kurtosis of a Laplace distribution, for the interval of an estimate.
const KURTOSIS: f64 = 6.0;

pub static METRICS: [Metric; 5] = [
    metric!("mae", "the mean absolute error", Lower, Headline, estimated),
    metric!("mse", "the mean squared error", Lower, Describes, estimated),
    metric!("rmse", "the root mean squared error", Lower, Decides, estimated),
    metric!("mape", "the mean relative error", Lower, Decides),
    metric!("bias", "the mean error", NearerZero, Decides),
];

#[derive(Debug, Serialize, Deserialize)]
pub struct ErrorCard {
    /// The unit of the sums: the reference's typical error.
    pub(super) scale: f64,
    /// The most that one absolute and one relative error count for in a verdict, so that one wild label cannot page.
    pub(super) caps: [f64; 2],
}

fn add(cells: &mut [i64], sum: usize, value: f64) {
    wide::add(&mut cells[sum * wide::CELLS..], value);
}

impl ErrorCard {
    pub(super) fn add(&self, answer: &[f64], truth: &[f64], sign: i64, cells: &mut [i64]) -> bool {
        for (cells, [cap, relative_cap]) in cells.as_chunks_mut::<CAPPED>().0.iter_mut().zip([[f64::MAX; 2], self.caps])
        {
            let error = (answer[0] - truth[0]).clamp(-cap, cap) / self.scale;
            let relative = ((answer[0] - truth[0]) / truth[0]).abs().min(relative_cap);
            let powers = [
                (ROWS, 1.0),
                (SIGNED, error),
                (ABSOLUTE, error.abs()),
                (SQUARES, error.powi(2)),
                (FOURTHS, error.powi(4)),
                (FORESEEN, answer[1]),
            ];
            let relatives = [(RELATIVE_ROWS, 1.0), (RELATIVE, relative), (RELATIVE_SQUARES, relative * relative)];
            let sums = powers.into_iter().chain(relatives.into_iter().filter(|_| truth[0] != 0.0));
            sums.for_each(|(sum, value)| add(cells, sum, sign as f64 * value));
        }
        true
    }

    /// `beliefs` are the expected absolute and squared error, in the unit of the sums.
    pub(super) fn add_believed(&self, beliefs: &[f64], cells: &mut [i64]) {
        let sums =
            [(ROWS, 1.0), (ABSOLUTE, beliefs[0]), (SQUARES, beliefs[1]), (FOURTHS, KURTOSIS * beliefs[1].powi(2))];
        sums.into_iter().for_each(|(sum, value)| add(cells, sum, value));
    }

    pub(super) fn foreseen_error(&self, cells: &[f64]) -> Option<f64> {
        crate::stats::ratio(self.scale * wide::read(&cells[FORESEEN * wide::CELLS..]), wide::read(cells))
    }

    pub(super) fn score(&self, metric: &Metric, cells: &[f64]) -> Option<Score> {
        let sum = |sum: usize| wide::read(&cells[sum * wide::CELLS..]);
        let mean =
            |of: usize, squares: usize, unit: f64| Score::loss(unit * sum(of), unit * unit * sum(squares), sum(ROWS));
        match metric.name {
            "mae" => mean(ABSOLUTE, SQUARES, self.scale),
            "mse" => mean(SQUARES, FOURTHS, self.scale.powi(2)),
            "rmse" => mean(SQUARES, FOURTHS, self.scale.powi(2)).map(|mse| {
                let value = mse.value.sqrt();
                Score { value, variance: mse.variance / (4.0 * mse.value).max(f64::MIN_POSITIVE), gap: value, ..mse }
            }),
            "mape" => Score::loss(sum(RELATIVE), sum(RELATIVE_SQUARES), sum(RELATIVE_ROWS)),
            // A bias is small or large beside the errors' own spread.
            _ => mean(SIGNED, SQUARES, self.scale).map(|bias| Score { gap: 2.0 * bias.variance.sqrt(), ..bias }),
        }
    }
}
