//! The fine bins of a numeric column.
//!
//! Quantile bins follow the mass, equal-width bins cover the gaps, and each common value has a narrow bin of its
//! own. Outside the reference's range there are two bins on each side: near, and beyond a fence.

use std::sync::OnceLock;

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use crate::stats::distance::Bin;
use crate::stats::quantile;
use crate::summary::wide;

const QUANTILES: usize = 128;
const EQUAL_WIDTHS: usize = 64;
/// A value that differs by this share of its size is the same value, rounded another way.
const ROUNDING: f64 = 1e-5;
/// A value's place within its bin is kept to one part in this many.
const STEPS: f64 = 1024.0;
const GRID_CELLS: usize = 2048;
/// A search ends by comparing with this many edges at once.
const LAST_EDGES: usize = 4;
/// Larger numbers count as infinite, so that no difference or square of values overflows.
pub const LARGEST: f64 = 1e100;

#[derive(Debug, Serialize, Deserialize)]
pub struct Bins {
    /// Bin `i` holds the values from `edges[i - 1]` up to `edges[i]`.
    pub edges: Vec<f64>,
    pub min: f64,
    pub max: f64,
    /// The typical distance between values, the unit of sums beyond the fences.
    pub scale: f64,
    #[serde(skip)]
    index: OnceLock<Index>,
}

/// Finds a value's bin in a few steps: an even grid over the range says where to start.
#[derive(Debug)]
struct Index {
    origin: f64,
    cells_per_unit: f64,
    first_bin: Box<[u16; GRID_CELLS]>,
    first_step: usize,
    padded_edges: Vec<f64>,
    /// Each bin's lower edge and its steps per unit, from the second bin to the last but one.
    rulers: Vec<(f64, f64)>,
}

/// Each value's bin, and whether all values are usable. Each pass is over all values: the steps of one value wait on
/// each other, and those of many do not.
#[multiversion(targets("x86_64+avx2+popcnt"))]
fn search(index: &Index, values: &[f64]) -> (Vec<u16>, bool) {
    let (mut bins, mut unusable) = (vec![0; values.len()], 0_u64);
    for (cell, &value) in bins.iter_mut().zip(values) {
        *cell = grid_cell(value, index.origin, index.cells_per_unit) as u16;
        unusable += u64::from(!is_usable(value));
    }
    let (first_bin, edges, mut step) = (&*index.first_bin, index.padded_edges.as_slice(), index.first_step);
    for bin in &mut bins {
        *bin = first_bin[usize::from(*bin) % GRID_CELLS];
    }
    while step >= LAST_EDGES {
        let ahead = &edges[step - 1..];
        for (bin, &value) in bins.iter_mut().zip(values) {
            *bin += std::hint::select_unpredictable(ahead[usize::from(*bin)] <= value, step as u16, 0);
        }
        step /= 2;
    }
    for (bin, &value) in bins.iter_mut().zip(values) {
        let near = &edges[usize::from(*bin)..usize::from(*bin) + LAST_EDGES];
        *bin += near.iter().map(|&edge| u16::from(edge <= value)).sum::<u16>();
    }
    (bins, unusable == 0)
}

impl Bins {
    /// `sorted` is finite and not empty. Also returns, for each bin, whether it is a single common value.
    pub fn fit(sorted: &[f64]) -> (Self, Vec<bool>) {
        let (rows, min, max) = (sorted.len(), sorted[0], sorted[sorted.len() - 1]);
        let middle = quantile(sorted, 0.9).unwrap_or(max) - quantile(sorted, 0.1).unwrap_or(min);
        let scale = [middle, max - min, max.abs()].into_iter().find(|&size| size > 1e-200).unwrap_or(1.0);
        let slack = |value: f64| ROUNDING * value.abs().max(scale);
        // An edge keeps clear of the values on both sides, so that rounding moves none of them across it.
        let between = |below: f64, above: f64, wanted: f64| {
            let clearance = slack(above).min((above - below) / 4.0);
            wanted.min(above - clearance).max((below + clearance).max(below.next_up()))
        };

        let runs: Vec<&[f64]> = sorted.chunk_by(|a, b| a == b).collect();
        let is_common = |run: &[f64]| run.len() > 1 && run.len() * 2 * QUANTILES >= rows;
        let (mut edges, mut in_bin) = (Vec::new(), 0);
        for pair in runs.windows(2) {
            let (below, above) = (pair[0][0], pair[1][0]);
            in_bin += pair[0].len();
            let before = edges.len();
            edges.extend(is_common(pair[0]).then(|| between(below, above, below)));
            edges.extend(is_common(pair[1]).then(|| between(below, above, above)));
            if edges.len() == before && in_bin * QUANTILES >= rows {
                edges.push(between(below, above, below.midpoint(above)));
            }
            in_bin *= usize::from(edges.len() == before);
        }
        for step in 1..EQUAL_WIDTHS {
            let wanted = min + (max - min) * step as f64 / EQUAL_WIDTHS as f64;
            let above = sorted.partition_point(|&value| value < wanted);
            edges.extend((1..rows).contains(&above).then(|| between(sorted[above - 1], sorted[above], wanted)));
        }

        // The fences stand as far outside the range as the outermost rows are spread inside it.
        let outermost = (rows / 200).max(10.min(rows / 10));
        let clearance = |value: f64| slack(value).min(if min < max { (max - min) / 64.0 } else { f64::INFINITY });
        let (lowest, highest) = ((min - clearance(min)).next_down(), (max + clearance(max)).next_up());
        let low_fence = (lowest - (sorted[outermost] - min)).next_down();
        let high_fence = (highest + (max - sorted[rows - 1 - outermost])).next_up();
        edges.extend([low_fence, lowest, highest, high_fence]);
        edges.sort_unstable_by(f64::total_cmp);
        edges.dedup();

        let bins = Self { edges, min, max, scale, index: OnceLock::new() };
        let mut common = vec![false; bins.count()];
        runs.iter()
            .filter(|run| is_common(run))
            .for_each(|run| common[bins.edges.partition_point(|&edge| edge <= run[0])] = true);
        (bins, common)
    }

    pub fn count(&self) -> usize {
        self.edges.len() + 1
    }

    /// For each bin a count and a sum of places, then the two sums beyond the fences.
    pub fn cells(&self) -> usize {
        2 * self.count() + 2 * wide::CELLS
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let (origin, edges) = (self.edges[0], &self.edges);
            let cells_per_unit = GRID_CELLS as f64 / (edges[edges.len() - 1] - origin);
            let cell = |value: f64| grid_cell(value, origin, cells_per_unit);
            let mut first_bin = Box::new([edges.len() as u16; GRID_CELLS]);
            edges.iter().zip(0..).fold(0, |unset, (&edge, bin)| {
                first_bin[unset..cell(edge) + 1].fill(bin);
                cell(edge) + 1
            });
            let most_in_a_cell = edges.chunk_by(|&a, &b| cell(a) == cell(b)).map(<[f64]>::len).max().unwrap_or(1);
            let first_step = most_in_a_cell.next_power_of_two() / 2;
            let padding = std::iter::repeat_n(f64::NAN, 2 * first_step + LAST_EDGES);
            let padded_edges = edges.iter().copied().chain(padding).collect();
            let rulers = edges.windows(2).map(|bin| (bin[0], (STEPS / (bin[1] - bin[0])).min(f64::MAX))).collect();
            Index { origin, cells_per_unit, first_bin, first_step, padded_edges, rulers }
        })
    }

    /// Each value's bin. `unusual` places those that are NaN or too large.
    pub fn locate(&self, values: &[f64], unusual: impl Fn(f64) -> u16) -> Vec<u16> {
        let (mut bins, are_usable) = search(self.index(), values);
        if !are_usable {
            bins.iter_mut()
                .zip(values)
                .filter(|(_, value)| !is_usable(**value))
                .for_each(|(bin, &value)| *bin = unusual(value));
        }
        bins
    }

    /// Each value's bin, and its place from 0 to [`STEPS`] if that is a bin with two edges.
    pub fn places(&self, values: &[f64], bins: &[u16]) -> impl ExactSizeIterator<Item = (u16, u16)> {
        let rulers = self.index().rulers.as_slice();
        values.iter().zip(bins).map(move |(value, &bin)| match rulers.get(usize::from(bin).wrapping_sub(1)) {
            Some((lower, steps_per_unit)) => (bin, ((value - lower) * steps_per_unit) as u16),
            None => (bin, 0),
        })
    }

    pub fn is_outermost(&self, bin: usize) -> bool {
        bin == 0 || bin == self.edges.len()
    }

    /// Adds some rows of one bin, with the sum of their places.
    #[inline]
    pub fn add(&self, bin: usize, rows: i64, places: i64, cells: &mut [i64]) {
        if bin < self.count() {
            cells[2 * bin] += rows;
            cells[2 * bin + 1] += if self.is_outermost(bin) { 0 } else { places - rows * (STEPS as i64 / 2) };
        }
    }

    /// Adds how far beyond the fences the values in the outermost bins lie.
    pub fn add_tails(&self, values: &[f64], bins: &[u16], cells: &mut [i64]) {
        for (value, &bin) in values.iter().zip(bins).filter(|(_, bin)| self.is_outermost(usize::from(**bin))) {
            let (fence, sum) = self.tail(bin.into());
            wide::add(&mut cells[2 * self.count() + sum..], (value - fence) / self.scale);
        }
    }

    /// The fence of an outermost bin, and where its sum starts.
    fn tail(&self, bin: usize) -> (f64, usize) {
        if bin == 0 { (self.edges[0], 0) } else { (self.edges[bin - 1], wide::CELLS) }
    }

    pub fn bounds(&self, bin: usize) -> (f64, f64) {
        let lower = bin.checked_sub(1).map_or(f64::NEG_INFINITY, |edge| self.edges[edge]);
        (lower, self.edges.get(bin).copied().unwrap_or(f64::INFINITY))
    }

    /// For quoting: 0 in place of a value that differs from it only by the width of a common value's bin.
    pub fn tidy(&self, value: f64) -> f64 {
        if value.abs() < 2.0 * ROUNDING * self.scale { 0.0 } else { value }
    }

    pub fn read(&self, cells: &[f64]) -> Vec<Bin> {
        let bin = |bin: usize| {
            let ((lower, upper), count) = (self.bounds(bin), cells[2 * bin]);
            let mean = if lower.is_finite() && upper.is_finite() {
                lower + (upper - lower) * (0.5 + (cells[2 * bin + 1] / count.max(1.0) + 0.5) / STEPS)
            } else {
                let (fence, sum) = self.tail(bin);
                fence + self.scale * wide::read(&cells[2 * self.count() + sum..]) / count.max(1.0)
            };
            Bin { lower, upper, count, mean }
        };
        (0..self.count()).map(bin).collect()
    }
}

#[inline]
pub fn is_usable(value: f64) -> bool {
    value.abs() <= LARGEST
}

#[inline]
fn grid_cell(value: f64, origin: f64, cells_per_unit: f64) -> usize {
    // Adding 2⁵² leaves the rounded number in the low bits, which is cheaper than a saturating cast.
    const ROUNDER: f64 = (1_u64 << 52) as f64;
    let cell = (value - origin) * cells_per_unit;
    let cell = if cell > 0.0 { cell } else { 0.0 };
    let cell = if cell < (GRID_CELLS - 1) as f64 { cell } else { (GRID_CELLS - 1) as f64 };
    (cell + ROUNDER).to_bits() as usize % GRID_CELLS
}
