//! Pearson's two-sample chi-squared statistic, without continuity correction: `Σ m n (p − q)² / (m p + n q)`.
//!
//! ```
//! # use driftline::stats::distance::{Comparison, chi_squared::DISTANCE};
//! let apart = Comparison { reference: &[10.0, 0.0], window: &[0.0, 10.0], fine: None };
//! assert_eq!(DISTANCE.between(&apart), Some(20.0));
//! ```

use super::{Comparison, Distance};

pub static DISTANCE: Distance = Distance { name: "chi2", numeric_only: false, compute, unit, power: 2.0 };

fn compute(sides: &Comparison) -> Option<f64> {
    let (m, n) = sides.totals();
    Some(sides.shares().filter(|(p, q)| p + q > 0.0).map(|(p, q)| m * n * (p - q).powi(2) / (m * p + n * q)).sum())
}

fn unit(sides: &Comparison) -> f64 {
    let (m, n) = sides.totals();
    m * n / (m + n)
}
