//! The population stability index: `Σ (q − p) ln(q / p)`. A bin that is empty on one side gets half a row of the
//! larger sample there, which keeps the index finite.
//!
//! ```
//! # use driftline::stats::distance::{Comparison, psi::DISTANCE};
//! let sides = Comparison { reference: &[50.0, 50.0], window: &[25.0, 75.0], fine: None };
//! assert!((DISTANCE.between(&sides).unwrap() - 0.25 * 3.0_f64.ln()).abs() < 1e-12);
//! ```

use super::{Comparison, Distance};

pub static DISTANCE: Distance = Distance { name: "psi", numeric_only: false, compute, unit: |_| 1.0, power: 2.0 };

fn compute(sides: &Comparison) -> Option<f64> {
    let (m, n) = sides.totals();
    let floor = 0.5 / m.max(n);
    Some(sides.shares().map(|(p, q)| (p.max(floor), q.max(floor))).map(|(p, q)| (q - p) * (q / p).ln()).sum())
}
