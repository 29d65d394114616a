//! Mean, standard deviation and skewness.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    pub mean: f64,
    /// The population's standard deviation.
    pub sd: f64,
    pub skew: f64,
}

impl Moments {
    /// In two passes, so that a large offset costs no precision.
    ///
    /// ```
    /// # use driftline::stats::moments::Moments;
    /// assert_eq!(Moments::of([1e9 - 1.0, 1e9 + 1.0].into_iter()).sd, 1.0);
    /// ```
    pub fn of(values: impl Iterator<Item = f64> + Clone) -> Self {
        Self::weighted(values.map(|value| (value, 1.0)))
    }

    pub fn weighted(values: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let values = values.filter(|&(_, weight)| weight > 0.0);
        let Some((origin, _)) = values.clone().next() else { return Self::default() };
        let (sum, total) = values.clone().fold((0.0, 0.0), |(sum, total), (x, w)| (sum + w * (x - origin), total + w));
        let offset = sum / total;
        let (second, third) = values.fold((0.0, 0.0), |(second, third), (x, w)| {
            let d = x - origin - offset;
            (second + w * d * d, third + w * d * d * d)
        });
        let sd = (second / total).sqrt();
        let skew = third / total / sd.powi(3);
        Self { mean: origin + offset, sd, skew: if skew.is_finite() { skew } else { 0.0 } }
    }
}
