//! A ranking's tally. An answer is the codes of its first k items, and a truth those of the relevant ones.

use serde::{Deserialize, Serialize};

use super::metric::{Metric, Score, metric};
use super::{ONE, fixed};

/// The rows, then each metric's sum and sum of squares.
pub const CELLS: usize = 1 + 2 * METRICS.len();
/// Recommended items are counted in this many buckets by hash, from which their number follows (Whang et al., 1990).
pub const BUCKETS: usize = 4096;

pub static METRICS: [Metric; 3] = [
    metric!("ndcg_at_k", "NDCG", Higher, Headline),
    metric!("precision_at_k", "precision", Higher, Decides),
    metric!("recall_at_k", "recall", Higher, Decides),
];

#[derive(Debug, Serialize, Deserialize)]
pub struct RankCard {
    pub k: usize,
    /// The items that could be recommended.
    pub(super) catalogue: f64,
    /// One item in this many is counted, so that the buckets stay far from full.
    pub(super) one_in: u64,
}

impl RankCard {
    pub(super) fn add(&self, answer: &[f64], truth: &[f64], sign: i64, cells: &mut [i64]) -> bool {
        let is_first = |items: &[f64], index: usize| !items[..index].contains(&items[index]);
        let relevant = (0..truth.len()).filter(|&index| is_first(truth, index)).count();
        let hits = (0..answer.len()).filter(|&rank| truth.contains(&answer[rank]) && is_first(answer, rank));
        let gain = |rank: usize| 1.0 / (rank as f64 + 2.0).log2();
        let ndcg = hits.clone().map(gain).sum::<f64>() / (0..relevant.min(self.k)).map(gain).sum::<f64>();
        let hits = hits.count() as f64;
        let sums =
            [ndcg, hits / self.k as f64, hits / relevant as f64].into_iter().flat_map(|value| [value, value * value]);
        cells.iter_mut().zip([1.0].into_iter().chain(sums)).for_each(|(cell, value)| *cell += sign * fixed(value));
        true
    }

    pub(super) fn add_recommended(&self, answer: &[f64], buckets: &mut [i64]) {
        for code in answer.iter().filter(|code| !code.is_nan()).map(|&code| code as u64) {
            if let Some(bucket) =
                buckets.get_mut(code as usize % BUCKETS).filter(|_| (code / BUCKETS as u64).is_multiple_of(self.one_in))
            {
                *bucket += 1;
            }
        }
    }

    /// The share of the catalogue that was recommended, when this many buckets are in use.
    pub fn coverage(&self, used_buckets: f64) -> f64 {
        let items = -(BUCKETS as f64) * (1.0 - used_buckets.min(BUCKETS as f64 - 1.0) / BUCKETS as f64).ln();
        items * self.one_in as f64 / self.catalogue
    }
}

pub(super) fn score(metric: &Metric, cells: &[f64]) -> Option<Score> {
    let at = 1 + 2 * METRICS.iter().position(|known| known.name == metric.name)?;
    let mean = Score::loss(cells[at] / ONE, cells[at + 1] / ONE, cells[0] / ONE)?;
    // These are often small, and then a fall is measured against their own size.
    Some(Score { gap: mean.value.min(1.0 - mean.value), ..mean })
}
