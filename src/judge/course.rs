//! Carries troubles from one check to the next: opens them, renews them, and ends those of one fault together.

use super::Memory;
use super::gauge::Gauge;
use super::hearing::Hearing;
use super::memory::Recovery;
use super::sight::Sight;
use super::trouble::{Finding, Trouble, Verdict};
use crate::alerts::Cause;
use crate::checks::Scene;
use crate::time::Millis;

/// Troubles that began within this many checks of each other are taken for one fault.
const TOGETHER: i64 = 12;

/// A window with fewer rows must rule a trouble out for one check more.
const THIN_WINDOW: f64 = 50.0;
/// A trouble speaks for the end of a fault only if it showed the fault at least this well, beside the best.
const TELLING: f64 = 0.8;

/// A reported trouble that has ended.
pub struct Ending {
    slice: usize,
    signal: usize,
    since: Millis,
    peak: f64,
    /// The window that ruled it out, unless it faded.
    ruled_out_by: Option<usize>,
}

impl Hearing<'_> {
    pub fn follow(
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
    pub fn recover(&self, ending: &Ending, memory: &mut Memory) {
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
}
