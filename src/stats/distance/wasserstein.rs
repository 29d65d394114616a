//! The first Wasserstein distance, `∫ |F − G|`, in the column's own units. A bin's count and mean give the exact
//! integral of `F − G` across it, so the sum is exact unless the two cross inside a bin.

use super::{Comparison, Distance};
use crate::stats::moments::Moments;

pub static DISTANCE: Distance = Distance { name: "wasserstein", numeric_only: true, compute, unit, power: 1.0 };

fn compute(sides: &Comparison) -> Option<f64> {
    let (mut gap, mut area) = (0.0, 0.0);
    for (p, q) in sides.fine_shares()? {
        let edge = if p.upper.is_finite() { p.upper } else { p.lower };
        let width = if p.lower.is_finite() { edge - p.lower } else { 0.0 };
        area += (gap * width + p.count * (edge - p.mean) - q.count * (edge - q.mean)).abs();
        gap += p.count - q.count;
    }
    Some(area)
}

/// The reference's standard deviation.
fn unit(sides: &Comparison) -> f64 {
    let bins = sides.fine.map_or(&[][..], |(reference, _)| reference);
    Moments::weighted(bins.iter().map(|bin| (bin.mean, bin.count))).sd.max(f64::MIN_POSITIVE)
}
