//! How far each signal strays, in each window, beyond its cycle and chance.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Replay, Rest};
use crate::checks::{Family, Signal};
use crate::profile::Recipe;
use crate::profile::cycle::{Cycle, Table};
use crate::profile::track::{Baseline, Nature, Variation};
use crate::summary::{Packed, Unseen};
use crate::time::Millis;

/// Fewer independent windows than this say nothing about variation.
const FEWEST_WINDOWS: f64 = 3.0;

/// Sums over the replayed windows of one signal.
#[derive(Clone, Copy, Default)]
struct Errors {
    windows: f64,
    squares: f64,
    weights: f64,
    worst_square: f64,
}

impl Replay<'_> {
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
    pub(super) fn baseline(&self, recipe: &Recipe, whole: &Baseline) -> Baseline {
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
