//! Platt scaling (Platt, 1999) on the score's log-odds: `sigmoid(slope × logit(score) + intercept)`.

use serde::{Deserialize, Serialize};

/// Scores are kept this far from 0 and 1, where the log-odds are infinite.
pub const MARGIN: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Platt {
    pub slope: f64,
    pub intercept: f64,
}

fn logit(score: f64) -> f64 {
    let score = score.clamp(MARGIN, 1.0 - MARGIN);
    (score / (1.0 - score)).ln()
}

fn sigmoid(odds: f64) -> f64 {
    1.0 / (1.0 + (-odds).exp())
}

impl Platt {
    /// By Newton's method, with steps limited so that it cannot overshoot from a poor start.
    ///
    /// ```
    /// # use driftline::stats::platt::Platt;
    /// let too_sure: Vec<_> = (0..400).map(|row| if row % 2 == 0 { (0.99, row % 8 != 0) } else { (0.01, row % 8 == 1) }).collect();
    /// assert!((Platt::fit(&too_sure).apply(0.99) - 0.75).abs() < 1e-3);
    /// ```
    pub fn fit(outcomes: &[(f64, bool)]) -> Self {
        const RIDGE: f64 = 1e-3;
        let points: Vec<_> =
            outcomes.iter().map(|&(score, positive)| (logit(score), f64::from(u8::from(positive)))).collect();
        let (mut slope, mut intercept) = (0.5, 0.0);
        for _ in 0..100 {
            let (mut by_slope, mut by_intercept, mut xx, mut x1, mut ones) =
                (RIDGE * (1.0 - slope), -RIDGE * intercept, RIDGE, 0.0, RIDGE);
            for &(x, y) in &points {
                let p = sigmoid(slope * x + intercept);
                let weight = p * (1.0 - p);
                (by_slope, by_intercept) = (by_slope + (y - p) * x, by_intercept + y - p);
                (xx, x1, ones) = (xx + weight * x * x, x1 + weight * x, ones + weight);
            }
            let determinant = xx * ones - x1 * x1;
            let step = (
                (ones * by_slope - x1 * by_intercept) / determinant,
                (xx * by_intercept - x1 * by_slope) / determinant,
            );
            let size = (step.0 / (0.5 * slope.abs()).max(0.05)).abs().max(step.1.abs());
            if size.is_nan() || size < 1e-6 {
                break;
            }
            (slope, intercept) = (slope + step.0 / size.max(1.0), intercept + step.1 / size.max(1.0));
        }
        Self { slope, intercept }
    }

    pub fn apply(&self, score: f64) -> f64 {
        sigmoid(self.slope * logit(score) + self.intercept)
    }
}
