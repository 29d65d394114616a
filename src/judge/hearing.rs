//! One check: gauges every signal in every window of every slice, and follows its trouble.

use super::gauge::{Gauge, Standing};
use super::limits::{self, Case};
use super::memory::Recovery;
use super::scatter::{self, Estimate};
use super::sight::{Coverage, Sight};
use super::trouble::{self, Finding, Trouble, Verdict};
use super::{Judge, Memory};
use crate::alerts::Cause;
use crate::checks::{Inflation, Scene, Signal, column_subject};
use crate::profile::track::Evidence;
use crate::summary::{Windows, floats};
use crate::time::Millis;

/// How fast what is known of bursts gives way to newer panes: by half in about 140 checks.
const SCATTER_KEPT: f32 = 0.995;
/// A reference is taken to have the live traffic's bursts, which it may be too thin to show, up to this inflation.
const LARGEST_REFERENCE_INFLATION: f64 = 12.0;
/// A column that had several values in this many panes in a row is no calendar field.
const MIXED_PANES: u8 = 3;
/// Troubles that began within this many checks of each other are taken for one fault.
const TOGETHER: i64 = 12;

/// A window with fewer rows must rule a trouble out for one check more.
const THIN_WINDOW: f64 = 50.0;
/// A trouble speaks for the end of a fault only if it showed the fault at least this well, beside the best.
const TELLING: f64 = 0.8;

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

/// A reported trouble that has ended.
struct Ending {
    slice: usize,
    signal: usize,
    since: Millis,
    peak: f64,
    /// The window that ruled it out, unless it faded.
    ruled_out_by: Option<usize>,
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

    fn follow(
        &self,
        slice: usize,
        index: usize,
        verdict: Verdict,
        sights: &[Sight],
        gauges: &[Gauge],
        memory: &mut Memory,
    ) -> Option<Ending> {
        let signal = &self.judge.signals[index];
        let key = (slice, signal.key);
        match verdict {
            Verdict::Alerts { strongest, shortest } => {
                let gauge = &gauges[strongest];
                let finding = self.finding(index, gauge, &sights[strongest])?;
                let fresh = Trouble {
                    peak: finding.ratio,
                    since: self.now,
                    direction: gauge.direction(),
                    level: gauge.level(),
                    past: gauge.past,
                    window: strongest,
                    shortest,
                    calm: 0,
                    calm_needed: memory.calm_needed(signal.subject, self.now, self.judge.pane),
                    shown: false,
                    finding,
                    onset: None,
                };
                let trouble = match memory.troubles.remove(&key) {
                    Some(old) => Trouble {
                        past: if old.direction == fresh.direction { old.past } else { fresh.past },
                        // Severity that fell again with the next window's luck would page over and over.
                        finding: Finding { critical: old.finding.critical || fresh.finding.critical, ..fresh.finding },
                        peak: old.peak.max(fresh.peak),
                        since: old.since,
                        calm_needed: old.calm_needed,
                        shown: old.shown,
                        onset: old.onset,
                        ..fresh
                    },
                    None => fresh,
                };
                memory.troubles.insert(key, trouble);
                None
            }
            Verdict::RuledOut(_) | Verdict::Calm => {
                let trouble = memory.troubles.get_mut(&key)?;
                trouble.calm += 1;
                let ruled_out_by = if let Verdict::RuledOut(window) = verdict { Some(window) } else { None };
                let is_thin = ruled_out_by.is_some_and(|window| sights[window].cells[0] < THIN_WINDOW);
                let ended = (trouble.calm >= trouble.calm_needed + u8::from(is_thin))
                    .then(|| memory.troubles.remove(&key))
                    .flatten()?;
                ended.shown.then_some(Ending {
                    slice,
                    signal: index,
                    since: ended.since,
                    peak: ended.peak,
                    ruled_out_by,
                })
            }
            Verdict::Unknown => None,
        }
    }

    fn finding(&self, index: usize, gauge: &Gauge, sight: &Sight) -> Option<Finding> {
        let (signal, reading) = (&self.judge.signals[index], gauge.reading?);
        let unseen = || self.windows.unseen(sight.span.clone());
        let story = signal.measure.explain(&Scene {
            reading: &reading,
            window: &sight.cells,
            usual: sight.usual(index),
            unseen: &unseen,
        });
        let threshold =
            signal.fixed.unwrap_or_else(|| reading.scale.value(gauge.direction() * gauge.limit(gauge.direction())));
        let cause = Cause {
            columns: story.columns,
            metric: signal.metric.to_owned(),
            value: reading.value,
            threshold,
            summary: story.sentence,
        };
        Some(Finding { cause, ratio: gauge.ratio(), window: sight.window_span(self.judge), critical: story.critical })
    }

    /// Long windows hold a fault for a day after it has ended. Once a short window has shown its end, they may neither
    /// keep its other troubles standing nor raise new ones.
    fn recover(&self, ending: &Ending, memory: &mut Memory) {
        let (judge, ended) = (self.judge, &self.judge.signals[ending.signal]);
        let signal = |key: &u64| &judge.signals[judge.by_key[key]];
        // One broken column disturbs all its relationships, and its group's reconstruction error.
        let is_fellow = |key: &u64| {
            signal(key).subject == ended.subject
                || signal(key).explained_by.iter().any(|column| ended.explained_by.contains(column))
        };
        let mut others = memory
            .troubles
            .iter()
            .filter(|((slice, key), other)| *slice == ending.slice && other.shown && is_fellow(key));
        if others.any(|(_, other)| TELLING * other.peak > ending.peak) {
            return;
        }
        let is_over = |&(slice, key): &(usize, u64), other: &mut Trouble| {
            let is_covered =
                (ending.slice == 0 || ending.slice == slice) && other.since >= ending.since - TOGETHER * judge.pane;
            let is_stale = ending.ruled_out_by.is_some_and(|window| other.calm > 0 || other.shortest > window);
            is_fellow(&key) && is_stale && (is_covered || !other.shown)
        };
        let subjects: Vec<_> =
            memory.troubles.extract_if(.., is_over).map(|((_, key), _)| signal(&key).subject).collect();
        for subject in subjects.into_iter().chain([ended.subject]) {
            let clean_since = ending.ruled_out_by.map_or(Millis::MIN, |window| self.now - judge.windows[window]);
            memory
                .recoveries
                .insert(subject, Recovery { at: self.now, clean_since: clean_since.max(memory.clean_since(subject)) });
        }
    }

    /// Updates what is known of bursts and of the model's own daily pattern.
    pub fn learn(&self, memory: &mut Memory) {
        let judge = self.judge;
        let [earlier, later] = memory
            .stretches
            .get_or_insert([self.now - judge.pane; 2])
            .map(|start| start.clamp(self.now - judge.reach(), self.now));
        let rows = self.windows.panes(later..self.now).map(|(_, pane)| pane.rows[0]).sum();
        if scatter::is_stretch(rows, self.now - later) || 2 * (self.now - later) >= judge.reach() {
            memory.stretches = Some([later, self.now]);
            let [later, earlier] = [later..self.now, earlier..later].map(|span| {
                let mut cells = vec![0; judge.shape.coarse];
                self.windows.panes(span).for_each(|(_, pane)| pane.summary.add_to(&mut cells, 1));
                floats(&cells)
            });
            let troubled = memory.troubles.keys();
            let troubled: std::collections::BTreeSet<_> =
                troubled.map(|(_, key)| judge.signals[judge.by_key[key]].subject).collect();
            memory.scatter.observe(
                &judge.signals,
                [&later, &earlier],
                &judge.norms[0].reference,
                SCATTER_KEPT,
                |signal| !troubled.contains(&signal.subject),
            );
        }
        memory.habits.forget_old(self.now);
        for (index, gauges) in
            self.slices[0].gauges.iter().enumerate().filter(|&(index, _)| !judge.signals[index].is_joint())
        {
            let shortest = gauges.iter().find(|gauge| gauge.standing != Standing::Insufficient);
            shortest.into_iter().for_each(|gauge| memory.habits.record(self.now, index, gauge.sure_deviation()));
        }
    }
}
