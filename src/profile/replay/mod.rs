//! Learns natural variation by replaying a timed reference through the model's windows.
//!
//! Each window is compared with the reference less the days that the window touches, never with itself.

mod cycles;
mod variation;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rayon::prelude::*;

use super::cycle::{Cycle, Grain, Table, hour_of};
use super::track::{Baseline, Evidence, Track};
use super::{Recipe, Shape};
use crate::checks::{Inflation, Signal};
use crate::judge::{Scatter, is_stretch, with_peaks};
use crate::summary::{Packed, Unseen, floats};
use crate::time::{Calendar, DAY, HOUR, Millis, WEEK};

/// Windows of one length that are replayed. More would find little that these miss.
const MOST_WINDOWS: i64 = 2500;
/// With fewer rows in a typical pane, a reference shows neither bursts nor short swings.
const DENSE_PANE: i64 = 10;

pub fn learn(
    recipe: &Recipe,
    shape: Shape,
    signals: &[Signal],
    reference: Packed,
    panes: &BTreeMap<Millis, Packed>,
) -> Track {
    let pane = recipe.check_every.0;
    let (Some(&first), Some(&last)) = (panes.keys().next(), panes.keys().next_back()) else {
        let baselines = (0..shape.slices).map(|_| Baseline::default()).collect();
        return Track { shape, reference, evidence: Evidence::None, inflation: BTreeMap::new(), baselines };
    };
    let span = first..last + pane;
    let inflation = inflation(signals, &floats(&reference.unpack(shape.coarse)), panes, pane);
    let calendar = Calendar::named_or_utc(&recipe.timezone);
    let mut slices: Vec<Vec<Pane>> = (0..shape.slices).map(|_| Vec::new()).collect();
    for (&start, summary) in panes {
        let (cells, hour) = (summary.unpack(shape.cells()), hour_of(&calendar, start, pane));
        for (slice, own) in slices.iter_mut().enumerate() {
            let cells = &cells[shape.slice(slice)];
            own.extend((cells[0] > 0).then(|| Pane {
                start,
                hour,
                rows: cells[0] as f64,
                cells: Packed::new(cells, Unseen::default()),
            }));
        }
    }
    let baseline = |slice: usize, whole: &Baseline| {
        let panes = &slices[slice];
        let signals = signals
            .iter()
            .zip(inflation.iter().copied())
            .filter(|(signal, _)| signal.decides && (slice == 0 || signal.in_segments));
        let (cells, coarse) = (shape.slice(slice).len(), shape.coarse_cells(slice));
        Replay { panes, pane, span: span.clone(), cells, coarse, signals: signals.collect() }.baseline(recipe, whole)
    };
    let whole = baseline(0, &Baseline::default());
    let mut baselines: Vec<_> = (1..shape.slices).into_par_iter().map(|slice| baseline(slice, &whole)).collect();
    baselines.insert(0, whole);

    let is_dense = 2 * panes.values().filter(|summary| summary.rows() >= DENSE_PANE).count() > panes.len();
    let evidence = match span.end - span.start + HOUR {
        _ if !is_dense || panes.len() < 8 => Evidence::None,
        WEEK.. => Evidence::Week,
        DAY.. => Evidence::Day,
        _ => Evidence::None,
    };
    let inflated = signals
        .iter()
        .zip(inflation)
        .map(|(signal, inflation)| (signal, inflation.live))
        .filter(|&(_, factor)| factor > 1.0);
    Track {
        shape,
        reference,
        evidence,
        inflation: inflated.map(|(signal, factor)| (signal.key, factor as f32)).collect(),
        baselines,
    }
}

fn inflation(signals: &[Signal], reference: &[f64], panes: &BTreeMap<Millis, Packed>, pane: Millis) -> Vec<Inflation> {
    let mut scatter = Scatter::default();
    let (mut earlier, mut sums, mut since) = (None::<Vec<f64>>, vec![0; reference.len()], None);
    for (&start, summary) in panes.iter().take(8 * MOST_WINDOWS as usize) {
        summary.add_to(&mut sums, 1);
        if is_stretch(sums[0], start + pane - *since.get_or_insert(start)) {
            let later = floats(&std::mem::replace(&mut sums, vec![0; reference.len()]));
            earlier.iter().for_each(|earlier| scatter.observe(signals, [&later, earlier], reference, 1.0, |_| true));
            (earlier, since) = (Some(later), None);
        }
    }
    let factors =
        scatter.estimates(signals).into_iter().map(|estimate| estimate.map_or(1.0, |estimate| estimate.beyond(1.0)));
    with_peaks(signals, &factors.map(|factor| (factor, factor)).collect::<Vec<_>>())
}

struct Pane {
    start: Millis,
    hour: f64,
    rows: f64,
    cells: Packed,
}

/// The replay of one slice.
struct Replay<'a> {
    panes: &'a [Pane],
    pane: Millis,
    span: Range<Millis>,
    cells: usize,
    coarse: usize,
    /// Each with its inflation.
    signals: Vec<(&'a Signal, Inflation)>,
}

/// The reference less some of its panes.
#[derive(Clone)]
struct Rest {
    overall: Vec<i64>,
    tables: BTreeMap<Grain, Table>,
}

impl Rest {
    fn add(&mut self, panes: &[Pane], times: i64) {
        if self.tables.is_empty() {
            return panes.iter().for_each(|pane| pane.cells.add_to(&mut self.overall, times));
        }
        for pane in panes {
            let cells = pane.cells.unpack(self.overall.len());
            let phases = self.tables.iter_mut().map(|(grain, table)| &mut table[grain.phase(pane.hour)]);
            for sums in phases.chain([&mut self.overall]) {
                sums.iter_mut().zip(&cells).for_each(|(sum, cell)| *sum += times * cell);
            }
        }
    }
}

/// Moves a range of panes forwards, telling `add` which ones enter and leave.
fn slide(range: &mut Range<usize>, to: Range<usize>, panes: &[Pane], mut add: impl FnMut(&[Pane], i64)) {
    add(&panes[range.start..to.start.min(range.end)], -1);
    add(&panes[range.end.max(to.start)..to.end], 1);
    *range = to;
}

impl Replay<'_> {
    fn length(&self) -> Millis {
        self.span.end - self.span.start
    }

    fn between(&self, start: Millis, end: Millis) -> Range<usize> {
        self.panes.partition_point(|pane| pane.start < start)..self.panes.partition_point(|pane| pane.start < end)
    }

    fn whole(&self, cycles: &BTreeSet<Option<Cycle>>) -> Rest {
        let tables =
            cycles.iter().flatten().map(|cycle| (cycle.grain, vec![vec![0; self.coarse]; cycle.grain.phases()]));
        let mut rest = Rest { overall: vec![0; self.coarse], tables: tables.collect() };
        rest.add(self.panes, 1);
        rest
    }

    fn stride(&self, length: Millis) -> Millis {
        (length / self.pane / 2).max(self.length() / self.pane / MOST_WINDOWS).max(1) * self.pane
    }

    /// Gives `each` every window's cells, and what each cycle expects of them. `rest` begins as the whole.
    fn windows(
        &self,
        length: Millis,
        cycles: &BTreeSet<Option<Cycle>>,
        mut rest: Rest,
        mut each: impl FnMut(&[f64], &BTreeMap<Option<Cycle>, Vec<f64>>),
    ) {
        let block = if self.length() + HOUR >= 2 * DAY { DAY } else { (self.length() / 8).max(self.pane) };
        let block_start = |time: Millis| time - (time - self.span.start) % block;
        let mut sums = vec![0; self.cells];
        let (all_rows, mut held_out, mut inside) = (rest.overall[0], 0..0, 0..0);
        for start in (self.span.start..=self.span.end - length).step_by(self.stride(length) as usize) {
            let window = self.between(start, start + length);
            if window.is_empty() {
                continue;
            }
            slide(&mut inside, window, self.panes, |panes, times| {
                panes.iter().for_each(|pane| pane.cells.add_to(&mut sums, times))
            });
            let touched = self.between(block_start(start), block_start(start + length - 1) + block);
            slide(&mut held_out, touched, self.panes, |panes, times| rest.add(panes, -times));
            if sums[0] as f64 >= crate::checks::FEWEST_ROWS && 4 * rest.overall[0] >= all_rows {
                let hours = || self.panes[inside.clone()].iter().map(|pane| (pane.hour, pane.rows));
                let usual = |cycle: Cycle| cycle.mix(&rest.tables[&cycle.grain], &rest.overall, hours());
                each(
                    &floats(&sums),
                    &cycles.iter().map(|&cycle| (cycle, cycle.map_or_else(|| floats(&rest.overall), usual))).collect(),
                );
            }
        }
    }
}
