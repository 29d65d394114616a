//! Jensen-Shannon distance in base 2 (Endres and Schindelin, 2003): `√((KL(p‖m) + KL(q‖m)) / 2)`, where `m = (p + q) / 2`.
//!
//! ```
//! # use driftline::stats::distance::{Comparison, jensen_shannon::DISTANCE};
//! let apart = Comparison { reference: &[9.0, 0.0], window: &[0.0, 4.0], fine: None };
//! assert_eq!(DISTANCE.between(&apart), Some(1.0));
//! ```

use super::{Comparison, Distance};

/// The distance for each standard deviation of a small shift: `1 / √(8 ln 2)`.
pub const PER_SHIFT: f64 = 0.424_660_900_144_009_5;

pub static DISTANCE: Distance =
    Distance { name: "jensen_shannon", numeric_only: false, compute, unit: |_| PER_SHIFT, power: 1.0 };

fn compute(sides: &Comparison) -> Option<f64> {
    let term = |share: f64, middle: f64| if share > 0.0 { share * (share / middle).log2() } else { 0.0 };
    let divergence: f64 = sides.shares().map(|(p, q)| term(p, (p + q) / 2.0) + term(q, (p + q) / 2.0)).sum();
    Some((divergence / 2.0).clamp(0.0, 1.0).sqrt())
}
