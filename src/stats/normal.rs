//! The tails of the normal and chi-squared distributions.

use statrs::distribution::{ContinuousCDF, Normal};

/// The value that a standard normal variable stays under with this probability.
///
/// ```
/// assert!((driftline::stats::normal::quantile(0.975) - 1.959964).abs() < 1e-6);
/// ```
pub fn quantile(probability: f64) -> f64 {
    Normal::standard().inverse_cdf(probability.clamp(1e-300, 1.0 - f64::EPSILON))
}

/// The value that a standard normal variable exceeds with this probability.
pub fn exceeded_with(probability: f64) -> f64 {
    -quantile(probability)
}

/// The value that a chi-squared variable exceeds as rarely as a normal one exceeds `z` (Wilson and Hilferty, 1931).
/// Far in the tail and with few degrees of freedom it errs upwards.
pub fn chi_squared_bound(freedom: f64, z: f64) -> f64 {
    let variance = 2.0 / (9.0 * freedom);
    freedom * (1.0 - variance + z * variance.sqrt()).powi(3)
}
