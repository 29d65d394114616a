//! One check: gauges every signal in every window of every slice.

use super::course::Ending;
use super::gauge::{Gauge, Standing};
use super::limits::{self, Case};
use super::scatter::{self, Estimate};
use super::sight::{Coverage, Sight};
use super::{Judge, Memory, trouble};
use crate::checks::{Inflation, Signal, column_subject};
use crate::profile::track::Evidence;
use crate::summary::Windows;
use crate::time::Millis;

/// A reference is taken to have the live traffic's bursts, which it may be too thin to show, up to this inflation.
const LARGEST_REFERENCE_INFLATION: f64 = 12.0;
/// A column that had several values in this many panes in a row is no calendar field.
const MIXED_PANES: u8 = 3;

pub struct Hearing<'a> {
    pub judge: &'a Judge,
    pub windows: &'a Windows,
    pub now: Millis,
    pub slices: Vec<SliceHearing<'a>>,
    age: Millis,
    /// For each window.
    coverage: Vec<Option<Coverage>>,
    with_figures: bool,
    /// For each signal.
    pub inflation: Vec<Inflation>,
    /// For each column, the window length under which it is taken for a calendar field.
    calendar_periods: Vec<Millis>,
}

pub struct SliceHearing<'a> {
    pub sights: Vec<Sight<'a>>,
    /// By signal, then window. Empty for a signal that does not apply.
    pub gauges: Vec<Vec<Gauge>>,
}

/// What the signals of single columns found, for the joint signals that follow them.
struct Marginals {
    /// By column, then window.
    moved: Vec<Vec<f64>>,
    troubled: Vec<bool>,
    clean_since: Vec<Millis>,
}

impl<'a> Hearing<'a> {
    pub fn hold(judge: &'a Judge, windows: &'a Windows, memory: &mut Memory, with_figures: bool) -> Self {
        let now = windows.end();
        // A reference is often a sample, and a sample has lost its bursts. So they are presumed until they are ruled out.
        if let Some(is_alike) = memory.scatter.is_like_reference(&judge.signals, &judge.inflation) {
            memory.set_likeness(is_alike, now);
        }
        let inflation = |(estimate, &known): (Option<Estimate>, &f64)| {
            let live = match memory.is_like_reference {
                true => estimate.map_or(known, |estimate| estimate.beyond(known)),
                false => estimate.map_or(scatter::PRESUMED, Estimate::cautious).max(known),
            };
            (live, known.max(live.min(LARGEST_REFERENCE_INFLATION)))
        };
        let factors: Vec<_> =
            memory.scatter.estimates(&judge.signals).into_iter().zip(&judge.inflation).map(inflation).collect();
        let inflation = scatter::with_peaks(&judge.signals, &factors);
        let since = memory.since.unwrap_or(Millis::MAX).min(now - judge.pane);
        let age = now - *memory.since.insert(since);
        let mut hearing = Self {
            judge,
            windows,
            now,
            slices: Vec::new(),
            age,
            coverage: judge.windows.iter().map(|&length| Coverage::of(judge, now - length.min(age)..now)).collect(),
            with_figures,
            inflation,
            calendar_periods: Vec::new(),
        };
        hearing.calendar_periods = hearing.find_calendar_fields(memory);
        let mut endings = Vec::new();
        // Segments come first, because their troubles explain changed relationships in the whole.
        hearing.slices = (0..judge.shape.slices).rev().map(|slice| hearing.hear(slice, memory, &mut endings)).collect();
        hearing.slices.reverse();
        endings.iter().for_each(|ending| hearing.recover(ending, memory));
        hearing
    }

    /// An untimed reference mixes all hours and weekdays, and a short window has only one of each. A column that looks
    /// like such a field, and so far has had one value in each pane, is judged only over its whole period.
    fn find_calendar_fields(&self, memory: &mut Memory) -> Vec<Millis> {
        let columns = &self.judge.profile.basis.columns;
        let has_candidates =
            self.judge.evidence == Evidence::None && columns.iter().any(|column| column.calendar.is_some());
        if !has_candidates || self.judge.signals.iter().all(|signal| signal.columns.is_empty()) {
            return vec![0; columns.len()];
        }
        let newest = Sight::pane(self.judge, self.windows, 0, self.now - self.judge.pane);
        let period = |(index, column): (usize, &std::sync::Arc<crate::profile::column::Column>)| {
            let period = column.calendar?;
            let mixed = memory.mixed_panes.entry(index).or_default();
            if let Some(cells) =
                newest.as_ref().map(|pane| column.read(&pane.cells)).filter(|cells| cells.present() >= 5.0)
            {
                let is_mixed = cells.counts().iter().all(|&count| count < 0.9 * cells.present());
                *mixed = if is_mixed || *mixed >= MIXED_PANES { MIXED_PANES.min(*mixed + 1) } else { 0 };
            }
            (*mixed < MIXED_PANES).then_some(period.0)
        };
        columns.iter().enumerate().map(period).map(Option::unwrap_or_default).collect()
    }

    fn hear(&self, slice: usize, memory: &mut Memory, endings: &mut Vec<Ending>) -> SliceHearing<'a> {
        let (judge, columns) = (self.judge, &self.judge.profile.basis.columns);
        let sights: Vec<_> =
            judge.windows.iter().map(|&length| Sight::window(judge, self.windows, slice, length)).collect();
        let past = |&length: &Millis| {
            let reach = limits::past_reach(judge.pane, length)?;
            Some(Sight::before(judge, self.windows, slice, length, reach))
        };
        let pasts: Vec<_> = judge.windows.iter().map(past).collect();
        let has_news = self.windows.panes(self.now - judge.pane..self.now).any(|(_, pane)| pane.rows[slice] > 0);
        let clean_since = |name: &str| {
            memory.clean_since(column_subject(name, true)).max(memory.clean_since(column_subject(name, false)))
        };
        let mut marginals = Marginals {
            moved: vec![vec![0.0; sights.len()]; columns.len()],
            troubled: vec![false; columns.len()],
            clean_since: columns.iter().filter(|_| slice == 0).map(|column| clean_since(&column.name)).collect(),
        };

        for &(_, key) in memory.troubles.keys().filter(|&&(of, _)| slice == 0 && of > 0) {
            judge.signals[judge.by_key[&key]].columns.iter().for_each(|&column| marginals.troubled[column] = true);
        }

        let mut all = Vec::with_capacity(judge.signals.len());
        for (index, signal) in judge.signals.iter().enumerate() {
            if !judge.applies(signal, slice) || !(signal.decides || self.with_figures) {
                all.push(Vec::new());
                continue;
            }
            let trouble = memory.troubles.get(&(slice, signal.key));
            let (inflation, deviates) = (self.inflation[index], &judge.deviates[&signal.kind][usize::from(slice > 0)]);
            let case = Case {
                judge,
                memory,
                slice,
                index,
                trouble,
                inflation,
                deviates,
                coverage: &self.coverage,
                with_figures: self.with_figures,
                age: self.age,
            };
            let gauge = |(window, (sight, past)): (usize, (&Sight, &Option<Sight>))| {
                let moved = signal
                    .explained_by
                    .iter()
                    .map(|&column| marginals.moved[column][window].powi(2))
                    .sum::<f64>()
                    .sqrt();
                case.gauge(window, sight, past.as_ref(), signal.leeway * moved)
            };
            let mut gauges: Vec<_> = sights.iter().zip(&pasts).enumerate().map(gauge).collect();
            if let (false, &[column]) = (signal.is_joint(), signal.columns.as_slice()) {
                marginals.moved[column]
                    .iter_mut()
                    .zip(&gauges)
                    .for_each(|(moved, gauge)| *moved = moved.max(gauge.sure_deviation().abs()));
            }
            self.withhold(&case, &marginals, &sights, &mut gauges);
            let verdict = trouble::verdict(&mut gauges, trouble);
            if has_news {
                endings.extend(self.follow(slice, index, verdict, &sights, &gauges, memory));
            } else if trouble.is_none() {
                gauges
                    .iter_mut()
                    .filter(|gauge| gauge.ratio() > 1.0)
                    .for_each(|gauge| gauge.standing = Standing::Insufficient);
            }
            if let (false, &[column]) = (signal.is_joint(), signal.columns.as_slice()) {
                marginals.troubled[column] |= memory.troubles.contains_key(&(slice, signal.key));
            }
            all.push(gauges);
        }
        SliceHearing { sights, gauges: all }
    }

    /// Takes the say from windows that would blame the wrong thing.
    fn withhold(&self, case: &Case, marginals: &Marginals, sights: &[Sight], gauges: &mut [Gauge]) {
        let signal: &Signal = &self.judge.signals[case.index];
        let is_out = !signal.decides
            || self.judge.off.contains(&signal.kind)
            || (case.slice == 0 && !signal.in_whole)
            || signal.explained_by.iter().any(|&column| marginals.troubled[column]);
        let own_clean = if case.trouble.is_some() { Millis::MIN } else { case.memory.clean_since(signal.subject) };
        let clean_since =
            signal.explained_by.iter().map(|&column| marginals.clean_since[column]).fold(own_clean, Millis::max);
        let periods = signal.columns.iter().filter(|_| signal.rank.is_some() || signal.is_joint());
        let period = periods.map(|&column| self.calendar_periods[column]).max().unwrap_or_default();
        for (gauge, sight) in gauges.iter_mut().zip(sights).filter(|(gauge, _)| gauge.standing == Standing::Judged) {
            if is_out || sight.span.start < clean_since {
                gauge.standing = Standing::Withheld;
            } else if self.age.min(self.now - sight.span.start) < period {
                gauge.standing = Standing::Insufficient;
            }
        }
    }
}
