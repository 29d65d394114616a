//! Hellinger distance: `√(Σ (√p − √q)² / 2)`.
//!
//! ```
//! # use driftline::stats::distance::{Comparison, hellinger::DISTANCE};
//! let alike = Comparison { reference: &[1.0, 5.0], window: &[100.0, 500.0], fine: None };
//! assert_eq!(DISTANCE.between(&alike), Some(0.0));
//! ```

use super::{Comparison, Distance};

pub static DISTANCE: Distance =
    Distance { name: "hellinger", numeric_only: false, compute, unit: |_| 0.125_f64.sqrt(), power: 1.0 };

fn compute(sides: &Comparison) -> Option<f64> {
    let squares: f64 = sides.shares().map(|(p, q)| (p.sqrt() - q.sqrt()).powi(2)).sum();
    Some((squares / 2.0).min(1.0).sqrt())
}
