//! Isotonic regression by pooling adjacent violators (Ayer et al., 1955), as a calibration curve.

use serde::{Deserialize, Serialize};

/// A rising curve through the points `(x, y)`, level beyond the outermost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Isotonic {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
}

impl Isotonic {
    /// Each pool becomes one point at its mean score, which makes the curve strictly rising, so it keeps the ranking.
    ///
    /// ```
    /// # use driftline::stats::isotonic::Isotonic;
    /// let curve = Isotonic::fit(&[(0.0, false), (0.25, true), (0.75, false), (1.0, true)]);
    /// assert_eq!([0.0, 0.25, 0.5, 1.0].map(|score| curve.apply(score)), [0.0, 0.25, 0.5, 1.0]);
    /// ```
    pub fn fit(outcomes: &[(f64, bool)]) -> Self {
        let mut sorted = outcomes.to_vec();
        sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        // Rows, the sum of their scores, and their positives.
        let mut pools: Vec<[f64; 3]> = Vec::new();
        for tied in sorted.chunk_by(|a, b| a.0 == b.0) {
            let rows = tied.len() as f64;
            let mut pool = [rows, rows * tied[0].0, tied.iter().filter(|outcome| outcome.1).count() as f64];
            while let Some(lower) = pools.pop_if(|lower| lower[2] * pool[0] >= pool[2] * lower[0]) {
                pool = [0, 1, 2].map(|sum| pool[sum] + lower[sum]);
            }
            pools.push(pool);
        }
        let (x, y) = pools.iter().map(|[rows, scores, positives]| (scores / rows, positives / rows)).unzip();
        Self { x, y }
    }

    pub fn apply(&self, score: f64) -> f64 {
        match self.x.partition_point(|&x| x <= score) {
            0 => self.y.first().copied().unwrap_or(score),
            above if above == self.x.len() => self.y[above - 1],
            above => {
                let along = (score - self.x[above - 1]) / (self.x[above] - self.x[above - 1]);
                self.y[above - 1] + along * (self.y[above] - self.y[above - 1])
            }
        }
    }
}
