//! The two-sample Kolmogorov-Smirnov statistic, `max |F − G|`, taken at the edges of the fine bins. It is short of
//! the exact figure by at most the reference's share of one bin that holds several values.

use super::{Comparison, Distance};

pub static DISTANCE: Distance =
    Distance { name: "kolmogorov_smirnov", numeric_only: true, compute, unit: |_| 0.4, power: 1.0 };

fn compute(sides: &Comparison) -> Option<f64> {
    let gaps = sides.fine_shares()?.scan(0.0, |gap: &mut f64, (p, q)| {
        *gap += p.count - q.count;
        Some(gap.abs())
    });
    Some(gaps.fold(0.0, f64::max).min(1.0))
}
