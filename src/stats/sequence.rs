//! A confidence sequence for the difference between two groups that are observed side by side, stratum by stratum.
//!
//! A stratum with `a` and `b` rows gives the difference of its two means, with the weight `ab / (a + b)`, so a change
//! that both groups share cancels. The interval comes from a normal mixture over the effect (Robbins, 1970).
//! It holds at all times at once, so it may be looked at after every stratum. The variance is taken from how the strata
//! differ, not from the rows, which allows for bursts and gains from pairing.

use serde::{Deserialize, Serialize};

/// With fewer strata, their variance and their correlation are guesses.
pub const FEWEST_STRATA: u64 = 48;
/// The mixture's precision. The interval is tightest, for its number of strata, at about ten times this. It is cautious
/// before that, while the variance is still uncertain.
const PRECISION: f64 = 300.0;
/// The variance is also taken from runs of this many strata, since neighbours may be correlated.
const RUNS: [u64; 5] = [1, 4, 16, 64, 256];
const FEWEST_RUNS: f64 = 2.5;
/// A correlation that the longest runs show is presumed to go on beyond them, up to this factor of the variance.
const MOST_UNSEEN: f64 = 4.0;

/// One group in one stratum.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub mean: f64,
    pub rows: f64,
    /// Of one row.
    pub variance: f64,
}

/// ```
/// use driftline::stats::sequence::{Difference, Sample};
///
/// let mut difference = Difference::default();
/// for stratum in 0..200 {
///     let sample = |mean| Sample { mean, rows: 100.0, variance: 0.16 };
///     difference.add(sample(0.8), sample(if stratum % 2 == 0 { 0.8 } else { 0.84 }));
/// }
/// let [lower, upper] = difference.interval(0.05).unwrap();
/// assert!(0.0 < lower && lower < 0.02 && 0.02 < upper);
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Difference {
    strata: u64,
    /// The weighted sum of the first group's means.
    first: f64,
    /// What the rows alone say of the variance, in the strata where one group is much the smaller.
    floor: f64,
    runs: [Runs; RUNS.len()],
}

/// The weight `w` and the weighted difference `x` of the open run, and sums over the finished ones.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Runs {
    open: [f64; 2],
    w: f64,
    x: f64,
    ww: f64,
    wx: f64,
    xx: f64,
}

impl Runs {
    fn add(&mut self, w: f64, x: f64, is_last: bool) {
        self.open = [self.open[0] + w, self.open[1] + x];
        if is_last {
            let [w, x] = std::mem::take(&mut self.open);
            (self.w, self.x) = (self.w + w, self.x + x);
            (self.ww, self.wx, self.xx) = (self.ww + w * w, self.wx + w * x, self.xx + x * x);
        }
    }

    /// As many runs of equal weight would say as much.
    fn count(&self) -> f64 {
        self.w * self.w / self.ww
    }

    /// The variance of the weighted sum, for each unit of weight.
    fn variance(&self) -> Option<f64> {
        let (count, mean) = (self.count(), self.x / self.w);
        let squares = (self.xx - 2.0 * mean * self.wx + mean * mean * self.ww).max(0.0);
        (count >= FEWEST_RUNS).then(|| squares / self.w * count / (count - 1.0))
    }
}

impl Difference {
    pub fn add(&mut self, first: Sample, second: Sample) {
        let (rows, difference) = (first.rows + second.rows, second.mean - first.mean);
        let weight = first.rows * second.rows / rows;
        if !(weight > 0.0 && difference.is_finite()) {
            return;
        }
        self.strata += 1;
        self.first += weight * first.mean;
        for (runs, length) in self.runs.iter_mut().zip(RUNS) {
            runs.add(weight, weight * difference, self.strata.is_multiple_of(length));
        }
        // A small group that has had no rare mistake yet would seem better with great certainty. Equal groups are
        // as likely to err either way, and may be the same rows.
        let squares = first.rows * first.variance + second.rows * second.variance + weight * difference * difference;
        let imbalance = (2.0 * (first.rows - second.rows).abs() / rows).min(1.0);
        self.floor += imbalance * weight * squares / rows;
    }

    /// Of the two groups, over the same mix of strata.
    pub fn means(&self) -> Option<[f64; 2]> {
        let Runs { w, x, .. } = self.runs[0];
        (w > 0.0).then(|| [self.first / w, (self.first + x) / w])
    }

    /// For the second mean less the first. The chance that it ever misses is about `alpha` at most. `None` with too
    /// few strata.
    pub fn interval(&self, alpha: f64) -> Option<[f64; 2]> {
        let all = &self.runs[0];
        let single = all.variance().filter(|_| self.strata >= FEWEST_STRATA)?;
        let largest = self.runs.iter().filter_map(Runs::variance).fold(single, f64::max);
        let inflation = if single > 0.0 { largest / single } else { 1.0 };
        let variance = (largest * inflation.min(MOST_UNSEEN)).max(self.floor / all.w);
        let radius = boundary(all.count() / inflation, alpha) * (variance / all.w).sqrt();
        Some([all.x / all.w - radius, all.x / all.w + radius])
    }
}

/// The standard errors at which the mixture's likelihood ratio reaches `1 / alpha`, after `count` observations.
fn boundary(count: f64, alpha: f64) -> f64 {
    let total = count + PRECISION;
    (total / count * (total / PRECISION / (alpha * alpha)).ln()).sqrt()
}
