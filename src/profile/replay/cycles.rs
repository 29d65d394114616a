//! Chooses the daily or weekly cycle that each signal follows.

use std::collections::BTreeMap;

use super::Replay;
use crate::checks::Family;
use crate::profile::cycle::{Cycle, Grain};
use crate::time::{DAY, HOUR};

/// A cycle is followed when it leaves at most this share of the squared error that the simpler choice leaves.
const BETTER_FIT: f64 = 0.8;
const CYCLE_ROWS: f64 = 1000.0;

impl Replay<'_> {
    /// For each signal, the simplest cycle that no other beats clearly on held-out days.
    pub(super) fn choose_cycles(&self) -> Vec<Option<Cycle>> {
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
}
