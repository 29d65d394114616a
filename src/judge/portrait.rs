//! One column's distribution in a window beside the reference's, as a few bars.

use serde::{Deserialize, Serialize};

use crate::alerts::WindowSpan;
use crate::checks::FEWEST_ROWS;
use crate::profile::bins::Bins;
use crate::profile::column::{Binning, Cells, Column};
use crate::stats::distance::Bin;

/// About this many bars span a numeric column, and at most this many categories are named.
const BARS: f64 = 16.0;
const NAMED_CATEGORIES: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Portrait {
    pub column: String,
    /// `column=value`, or null for the whole model.
    pub segment: Option<String>,
    pub window: WindowSpan,
    pub axis: Axis,
    pub reference: Side,
    pub current: Side,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    /// A bar below the first, one between every two, and one from the last up.
    Edges(Vec<f64>),
    /// A bar for each, one for the reference's other categories, and one for those that it lacks.
    Categories(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    /// Shares of all rows, which add up to 1 with `flawed`.
    pub shares: Vec<f32>,
    /// Missing, infinite or of the wrong type.
    pub flawed: f32,
    pub mean: Option<f64>,
}

impl Portrait {
    /// `slices` are the reference's cells and the window's. A window of a few rows would give their values away, and
    /// has no portrait.
    pub fn of(column: &Column, segment: Option<String>, window: WindowSpan, slices: [&[f64]; 2]) -> Option<Self> {
        if slices.iter().any(|slice| slice[0] < FEWEST_ROWS) {
            return None;
        }
        let cells = slices.map(|slice| column.read(slice));
        let fine = segment.is_none().then(|| cells[0].fine().zip(cells[1].fine())).flatten().map(<[_; 2]>::from);
        let (axis, mut bars) = match (&column.binning, &fine) {
            (Binning::Categorical(vocabulary), _) => by_category(&vocabulary.names, cells),
            (Binning::Numeric(bins), Some(fine)) => evenly(bins, fine).unwrap_or_else(|| coarsely(column, bins, cells)),
            (Binning::Numeric(bins), None) => coarsely(column, bins, cells),
        };
        let [reference, current] = [0, 1].map(|side| {
            let (rows, present) = (slices[side][0], cells[side].present());
            let sum = fine.as_ref().map(|fine| fine[side].iter().map(|bin| bin.count * bin.mean).sum::<f64>());
            Side {
                shares: bars[side].drain(..).map(|count| (count / rows) as f32).collect(),
                flawed: (1.0 - present / rows) as f32,
                mean: sum.filter(|_| present >= FEWEST_ROWS).map(|sum| sum / present),
            }
        });
        Some(Self { column: column.name.clone(), segment, window, axis, reference, current })
    }
}

/// Names the categories that are commonest on either side.
fn by_category(names: &[String], cells: [Cells; 2]) -> (Axis, [Vec<f64>; 2]) {
    let totals = cells.map(|cells| cells.present().max(1.0));
    let size = |slot: usize| (cells[0].counts()[slot] / totals[0]).max(cells[1].counts()[slot] / totals[1]);
    let mut named: Vec<usize> = (0..names.len()).collect();
    named.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
    named.truncate(NAMED_CATEGORIES);
    named.sort_unstable();
    let bars = cells.map(|cells| {
        let mut bars: Vec<f64> = named.iter().map(|&slot| cells.counts()[slot]).collect();
        bars.extend([cells.present() - cells.strangers() - bars.iter().sum::<f64>(), cells.strangers()]);
        bars
    });
    (Axis::Categories(named.iter().map(|&slot| names[slot].clone()).collect()), bars)
}

/// The coarse bins, which are all that a segment has.
fn coarsely(column: &Column, bins: &Bins, cells: [Cells; 2]) -> (Axis, [Vec<f64>; 2]) {
    let between = bins.edges.iter().zip(column.coarse.windows(2)).filter(|(_, sides)| sides[0] != sides[1]);
    (Axis::Edges(between.map(|(&edge, _)| bins.tidy(edge)).collect()), cells.map(|cells| cells.counts().to_vec()))
}

/// Bars of one round width over the bulk of the reference. `None` when that has no width to divide.
fn evenly(bins: &Bins, fine: &[Vec<Bin>; 2]) -> Option<(Axis, [Vec<f64>; 2])> {
    const TAIL: f64 = 0.005;
    const FAR_OUT: f64 = 4.0;
    let [low, first, third, high] =
        [TAIL, 0.25, 0.75, 1.0 - TAIL].map(|share| bins.tidy(Bin::quantile(&fine[0], share).unwrap_or(0.0)));
    let reach = if third > first { FAR_OUT * (third - first) } else { f64::INFINITY };
    let (low, high) = (low.max(first - reach), high.min(third + reach));
    // Whole numbers get no narrower bars than 1, which would leave gaps.
    let values = || fine[0].iter().filter(|bin| bin.count > 0.0).map(|bin| bin.mean);
    let spacing = values().zip(values().skip(1)).map(|(a, b)| b - a).reduce(f64::min)?;
    let width =
        round_up(spacing.max((high - low) / BARS)).filter(|width| *width > 1e-12 * high.abs().max(low.abs()))?;
    // A common value is known only to within its own narrow bin, and must not slip under the edge that it lies on.
    let nudge = width / 50.0;
    let [start, end] = [low, high].map(|value| ((value + nudge) / width).floor());
    let edges: Vec<f64> = (0..=(end - start) as usize + 1).map(|step| (start + step as f64) * width).collect();

    let bars = fine.each_ref().map(|side| {
        let mut bars = vec![0.0; edges.len() + 1];
        let bar_of = |value: f64| edges.partition_point(|&edge| edge <= value);
        for bin in side.iter().filter(|bin| bin.count > 0.0) {
            // The rows are taken to lie evenly on both sides of their mean, as far as the bin's nearer end.
            let reach = (bin.mean - bin.lower).min(bin.upper - bin.mean);
            if !(bin.upper - bin.lower).is_finite() || reach < nudge {
                bars[bar_of(bin.mean + nudge)] += bin.count;
                continue;
            }
            let (mut from, to) = (bin.mean - reach, bin.mean + reach);
            for (bar, rows) in bars.iter_mut().enumerate().take(bar_of(to) + 1).skip(bar_of(from)) {
                let until = edges.get(bar).map_or(to, |edge| edge.min(to));
                *rows += bin.count * (until - from) / (2.0 * reach);
                from = until;
            }
        }
        bars
    });
    Some((Axis::Edges(edges), bars))
}

/// 1, 2 or 5 times a power of ten, at least about `width`.
fn round_up(width: f64) -> Option<f64> {
    let unit = 10_f64.powf(width.log10().floor());
    [1.0, 2.0, 5.0, 10.0].into_iter().map(|factor| factor * unit).find(|&round| round > 0.0 && round >= 0.7 * width)
}
