//! Learns natural variation by replaying a timed reference through the model's windows.
//!
//! Each window is compared with the reference less the days that the window touches, never with itself.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rayon::prelude::*;

use super::cycle::{Cycle, Grain, Table, hour_of};
use super::track::{Baseline, Evidence, Nature, Track, Variation};
use super::{Recipe, Shape};
use crate::checks::{Family, Inflation, Signal};
use crate::judge::{Scatter, is_stretch, with_peaks};
use crate::summary::{Packed, Unseen, floats};
use crate::time::{Calendar, DAY, HOUR, Millis, WEEK};

/// Windows of one length that are replayed. More would find little that these miss.
const MOST_WINDOWS: i64 = 2500;
/// Fewer independent windows than this say nothing about variation.
const FEWEST_WINDOWS: f64 = 3.0;
/// A cycle is followed when it leaves at most this share of the squared error that the simpler choice leaves.
const BETTER_FIT: f64 = 0.8;
const CYCLE_ROWS: f64 = 1000.0;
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

/// Sums over the replayed windows of one signal.
#[derive(Clone, Copy, Default)]
struct Errors {
    windows: f64,
    squares: f64,
    weights: f64,
    worst_square: f64,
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

    /// For each signal, the simplest cycle that no other beats clearly on held-out days.
    fn choose_cycles(&self) -> Vec<Option<Cycle>> {
        let days = (self.length() + HOUR) / DAY;
        let fits = |grain: &Grain| days >= [2, 6, 14][*grain as usize];
        let smoothness = if self.pane < HOUR { &[true, false][..] } else { &[false] };
        let cycles = Grain::ALL
            .into_iter()
            .filter(fits)
            .flat_map(|grain| smoothness.iter().map(move |&smooth| Some(Cycle { grain, smooth })));
        let candidates: Vec<_> = [None].into_iter().chain(cycles).collect();
        let mut squares = vec![vec![0.0; candidates.len()]; self.signals.len()];
        let mut windows = vec![0; self.signals.len()];
        // Sampling noise would hide a cycle in windows with few rows.
        let rows_per_pane = self.panes.iter().map(|pane| pane.rows).sum::<f64>() / (self.length() / self.pane) as f64;
        let length = (((CYCLE_ROWS / rows_per_pane.max(1e-3)) as i64 * self.pane).clamp(HOUR, 4 * HOUR) / self.pane)
            .max(1)
            * self.pane;
        if candidates.len() > 1 {
            let cycles = candidates.iter().copied().collect();
            self.windows(length, &cycles, self.whole(&cycles), |window, usual| {
                for ((&(signal, _), squares), windows) in self.signals.iter().zip(&mut squares).zip(&mut windows) {
                    let readings: Option<Vec<_>> =
                        candidates.iter().map(|cycle| signal.measure.read(window, &usual[cycle])).collect();
                    *windows += usize::from(readings.is_some());
                    squares
                        .iter_mut()
                        .zip(readings.iter().flatten())
                        .for_each(|(sum, reading)| *sum += window[0] * reading.deviation.powi(2));
                }
            });
        }
        let best = |(squares, windows): (&Vec<f64>, usize)| {
            let fits = candidates.iter().copied().zip(squares.iter().copied());
            let margin = BETTER_FIT.min(1.0 - 2.0 / (windows as f64).sqrt());
            let better = |best: (Option<Cycle>, f64), next: (Option<Cycle>, f64)| {
                if next.1 < best.1 * margin { next } else { best }
            };
            fits.reduce(better).and_then(|(cycle, _)| cycle)
        };
        let own: Vec<_> = squares.iter().zip(windows).map(best).collect();
        // A cycle shows most clearly in a column's mean, and the column's other figures have it too.
        let clearest = self.signals.iter().zip(&own).filter(|((signal, _), _)| signal.family == Some(Family::Mean));
        let by_subject: BTreeMap<_, _> =
            clearest.filter_map(|((signal, _), cycle)| Some((signal.subject, (*cycle)?))).collect();
        self.signals
            .iter()
            .zip(&own)
            .map(|((signal, _), own)| (*own).max(by_subject.get(&signal.subject).copied()))
            .collect()
    }

    fn variation(&self, length: Millis, cycles: &[Option<Cycle>], all: &Rest) -> Vec<Option<Variation>> {
        let mut errors = vec![Errors::default(); self.signals.len()];
        let stride = self.stride(length);
        // The largest of this many noisy windows is expected to reach about this far by chance.
        let chance = (2.0 * ((self.length() / stride).max(2) as f64).ln()).sqrt() + 0.7;
        if 3 * length <= self.length() {
            self.windows(length, &cycles.iter().copied().collect(), all.clone(), |window, usual| {
                for ((&(signal, inflation), cycle), errors) in self.signals.iter().zip(cycles).zip(&mut errors) {
                    let Some(reading) = signal
                        .measure
                        .read(window, &usual[cycle])
                        .filter(|reading| signal.suffices(reading, inflation))
                    else {
                        continue;
                    };
                    let (noise, square) = (reading.noise(inflation), reading.deviation.powi(2));
                    errors.windows += 1.0;
                    if let Some(mean_square) = noise.mean_square() {
                        // By precision, or the noise of the quiet hours would drown what the busy ones show.
                        errors.weights += 1.0 / mean_square;
                        errors.squares += square / mean_square;
                    }
                    let direction = reading.deviation.signum();
                    if signal.sides.directions().contains(&direction) {
                        errors.worst_square =
                            errors.worst_square.max(square - noise.reach(0.0, chance, direction).powi(2));
                    }
                }
            });
        }
        let variation = |errors: Errors| {
            let independent = errors.windows * (stride as f64 / length as f64).min(1.0);
            // Only what noise cannot explain counts, and few windows may have missed the larger swings.
            let explained = errors.windows * (1.1 + 2.5 * (2.0 / independent).sqrt());
            let variance = (errors.squares - explained).max(0.0) / errors.weights.max(f64::MIN_POSITIVE)
                * (1.0 + 8.0 / independent);
            (independent >= FEWEST_WINDOWS)
                .then(|| Variation { sd: variance.sqrt() as f32, worst: errors.worst_square.sqrt() as f32 })
        };
        errors.into_iter().map(variation).collect()
    }

    /// A segment has at least the cycles and the variation of the `whole`, which it may be too thin to show.
    fn baseline(&self, recipe: &Recipe, whole: &Baseline) -> Baseline {
        let inherited = |signal: &Signal| whole.natures.get(&signal.key);
        let own = self.signals.iter().zip(self.choose_cycles());
        let cycles: Vec<_> =
            own.map(|((signal, _), own)| own.max(inherited(signal).and_then(|nature| nature.cycle))).collect();
        let all = self.whole(&cycles.iter().copied().collect());
        let by_window: Vec<_> =
            recipe.windows.par_iter().map(|window| self.variation(window.0, &cycles, &all)).collect();
        let mut natures = BTreeMap::new();
        for (index, (&(signal, _), &cycle)) in self.signals.iter().zip(&cycles).enumerate() {
            // A window that the reference cannot fill takes the variation of the nearest shorter one that it can.
            let mut nearest = by_window.iter().find_map(|signals| signals[index]).unwrap_or_default();
            let fill = |signals: &Vec<Option<Variation>>| {
                nearest = signals[index].unwrap_or(nearest);
                nearest
            };
            let mut variation: Vec<_> = by_window.iter().map(fill).collect();
            // What moves a long window moves the short ones in it, even where their noise hides that.
            for shorter in (0..variation.len() - 1).rev() {
                variation[shorter] = variation[shorter].at_least(variation[shorter + 1]);
            }
            let least = inherited(signal).into_iter().flat_map(|nature| &nature.variation);
            variation.iter_mut().zip(least).for_each(|(own, least)| *own = own.at_least(*least));
            if cycle.is_some() || variation.iter().any(|&variation| variation != Variation::default()) {
                natures.insert(signal.key, Nature { cycle, variation });
            }
        }
        // What moves a column's mean changes its shape as much, though a divergence needs far more rows to show that.
        let of_family =
            |family| self.signals.iter().map(|&(signal, _)| signal).filter(move |signal| signal.family == Some(family));
        let means: BTreeMap<_, _> =
            of_family(Family::Mean).filter_map(|mean| Some((mean.subject, natures.get(&mean.key)?.clone()))).collect();
        for (shape, mean) in of_family(Family::Divergence).filter_map(|shape| Some((shape, means.get(&shape.subject)?)))
        {
            let own = natures.entry(shape.key).or_insert_with(|| mean.clone());
            own.variation.iter_mut().zip(&mean.variation).for_each(|(own, least)| *own = own.at_least(*least));
        }
        let pack = |table: Table| table.iter().map(|cells| Packed::new(cells, Unseen::default())).collect();
        Baseline { tables: all.tables.into_iter().map(|(grain, table)| (grain, pack(table))).collect(), natures }
    }
}
