//! A numeric column's bins as the values that an alert quotes.

use super::words::{self, contrast};
use crate::profile::column::Column;
use crate::stats::distance::Bin;

fn coarse_bounds(column: &Column, bin: usize) -> (f64, f64) {
    let Some(bins) = column.bins() else { return (f64::NAN, f64::NAN) };
    let fine = &column.coarse[..bins.count()];
    let (first, last) =
        (fine.partition_point(|&of| usize::from(of) < bin), fine.partition_point(|&of| usize::from(of) <= bin) - 1);
    (bins.bounds(first).0, bins.bounds(last).1)
}

pub fn coarse_bin_in_words(column: &Column, bin: usize) -> String {
    let ((lower, upper), bins) = (coarse_bounds(column, bin), column.coarse_bins());
    let Some(range) = column.bins() else { return String::new() };
    let noun = if column.centroid().is_some() { "distances from the centre" } else { "values" };
    let (from, to) = contrast(lower.max(range.min), upper.min(range.max));
    match bin {
        0 | 1 => format!("{noun} under {}", words::number(range.min)),
        _ if bin + 2 >= bins => format!("{noun} over {}", words::number(range.max)),
        _ if upper - lower < 1e-4 * (range.max - range.min).max(lower.abs())
            && range.max - range.min > 1e-3 * lower.abs() =>
        {
            format!("the value {}", words::number(range.tidy(lower.midpoint(upper))))
        }
        _ => format!("{noun} from {from} to {to}"),
    }
}

/// A column's distribution for quoting from: the fine bins, or else the coarse ones with their middles.
pub struct Shape(Vec<Bin>);

impl Shape {
    pub fn of(column: &Column, slice: &[f64]) -> Self {
        let Some(range) = column.bins() else { return Self(Vec::new()) };
        let coarse = |(bin, &count): (usize, &f64)| {
            let (lower, upper) = coarse_bounds(column, bin);
            let (lower, upper) = (lower.clamp(range.min, range.max), upper.clamp(range.min, range.max));
            // The outer tenths thin out towards the ends of the range, so their inner edge is the better guess.
            let mean = if lower == range.min {
                upper
            } else if upper == range.max {
                lower
            } else {
                lower.midpoint(upper)
            };
            Bin { lower, upper, count, mean }
        };
        let cells = column.read(slice);
        let mut bins = cells.fine().unwrap_or_else(|| cells.counts().iter().enumerate().map(coarse).collect());
        bins.iter_mut().for_each(|bin| bin.mean = range.tidy(bin.mean));
        Self(bins)
    }

    fn rows(&self) -> f64 {
        self.0.iter().map(|bin| bin.count).sum()
    }

    pub fn quantile(&self, share: f64) -> f64 {
        Bin::quantile(&self.0, share).unwrap_or(f64::NAN)
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().map(|bin| bin.count * bin.mean).sum::<f64>() / self.rows()
    }
}
