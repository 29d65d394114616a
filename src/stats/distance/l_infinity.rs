//! The L-infinity distance: the largest change in any one bin's share, `max |p − q|`.
//!
//! ```
//! # use driftline::stats::distance::{Comparison, l_infinity::DISTANCE};
//! let sides = Comparison { reference: &[2.0, 2.0], window: &[1.0, 3.0], fine: None };
//! assert_eq!(DISTANCE.between(&sides), Some(0.25));
//! ```

use super::{Comparison, Distance};

pub static DISTANCE: Distance = Distance { name: "l_infinity", numeric_only: false, compute, unit, power: 1.0 };

fn compute(sides: &Comparison) -> Option<f64> {
    Some(sides.shares().map(|(p, q)| (p - q).abs()).fold(0.0, f64::max))
}

/// The standard deviation of the bin that varies most.
fn unit(sides: &Comparison) -> f64 {
    sides.shares().map(|(p, _)| (p * (1.0 - p)).sqrt()).fold(0.1, f64::max)
}
