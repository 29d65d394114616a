//! Turns troubles into concerns: one for each kind and slice, at the level where the fault lies, with ranked causes.

use std::collections::{BTreeMap, BTreeSet};

use super::Memory;
use super::hearing::Hearing;
use super::sight::Sight;
use super::trouble::Trouble;
use crate::alerts::{Concern, Kind, Onset, Shape};
use crate::checks::Signal;
use crate::stats::{median, onset};
use crate::time::Moment;

/// The panes that are searched for a change's beginning, at the least.
const ONSET_PANES: i64 = 96;

/// About the standard errors at which a deviation would alert by itself.
const PLAIN: f64 = 5.5;

type Silenced = BTreeSet<(Kind, Option<(String, String)>)>;

/// Each column's weight among the causes. Once some have an importance, the others rank below those.
pub fn weights(importance: &[Option<f64>]) -> Vec<f64> {
    const LEAST: f64 = 0.02;
    let given = || importance.iter().flatten().map(|weight| weight.max(0.0));
    let Some(largest) = given().reduce(f64::max).filter(|&largest| largest > 0.0) else {
        return vec![1.0; importance.len()];
    };
    let unlisted = given().fold(largest, f64::min) / 2.0;
    importance.iter().map(|weight| (weight.unwrap_or(unlisted) / largest).max(LEAST)).collect()
}

impl Hearing<'_> {
    fn signal(&self, key: u64) -> &Signal {
        &self.judge.signals[self.judge.by_key[&key]]
    }

    pub fn blame(&self, memory: &mut Memory) -> (Vec<Concern>, Silenced) {
        let mut by_subject: BTreeMap<u64, Vec<(usize, u64)>> = BTreeMap::new();
        memory
            .troubles
            .keys()
            .for_each(|&(slice, key)| by_subject.entry(self.signal(key).subject).or_default().push((slice, key)));
        let (mut reported, mut silenced) = (BTreeMap::<(usize, Kind), Vec<u64>>::new(), Silenced::new());
        for mut fellows in by_subject.into_values() {
            fellows.sort_by_key(|&(slice, key)| (slice, self.signal(key).rank));
            for &(slice, key) in &fellows {
                let is_shown =
                    memory.troubles[&(slice, key)].shown || self.deserves_showing((slice, key), &fellows, memory);
                memory.troubles.entry((slice, key)).and_modify(|trouble| trouble.shown = is_shown);
                let signal = self.signal(key);
                let shown_fellows = || fellows.iter().filter(|fellow| memory.troubles[*fellow].shown);
                let is_covered = slice > 0 && shown_fellows().any(|fellow| fellow.0 == 0);
                if shown_fellows().any(|&(of, other)| of == slice && self.takes_over((of, other), signal, memory)) {
                    memory.troubles.entry((slice, key)).and_modify(|trouble| trouble.shown = false);
                    silenced.insert((signal.kind, self.judge.segment(slice)));
                } else if is_shown && (is_covered || self.judge.is_muted(signal, self.now)) {
                    silenced.insert((signal.kind, self.judge.segment(slice)));
                } else if is_shown {
                    reported.entry((slice, signal.kind)).or_default().push(key);
                }
            }
        }
        (
            reported.into_iter().filter_map(|((slice, kind), keys)| self.concern(slice, kind, &keys, memory)).collect(),
            silenced,
        )
    }

    /// A column has one incident, unless its input then turns out to be broken.
    fn takes_over(&self, trouble: (usize, u64), other: &Signal, memory: &Memory) -> bool {
        let signal = self.signal(trouble.1);
        signal.kind != other.kind && signal.rank < other.rank && memory.troubles[&trouble].finding.critical
    }

    fn deserves_showing(&self, (slice, key): (usize, u64), fellows: &[(usize, u64)], memory: &Memory) -> bool {
        let (signal, trouble) = (self.signal(key), &memory.troubles[&(slice, key)]);
        let shown_here = || {
            fellows
                .iter()
                .filter(|fellow| fellow.0 == slice && memory.troubles[*fellow].shown)
                .map(|fellow| self.signal(fellow.1))
        };
        if trouble.calm > 0
            || shown_here().any(|other| other.kind != signal.kind && !self.takes_over((slice, key), other, memory))
        {
            return false;
        }
        // The whole model's figure gets many chances to look as if the rest had strayed too, so that must be plain.
        let is_confined_to = |slices: &[usize]| {
            let is_reported = fellows.iter().any(|fellow| slices.contains(&fellow.0) && memory.troubles[fellow].shown);
            self.rest_deviation(key, trouble, slices).is_some_and(|(rest, sd)| {
                rest < trouble.level / 2.0 || (slice == 0 && is_reported && rest < PLAIN * sd)
            })
        };
        if shown_here().next().is_some() {
            return true;
        } else if slice > 0 {
            return !fellows.iter().any(|fellow| fellow.0 == 0 && memory.troubles[fellow].shown)
                && is_confined_to(&[slice]);
        }
        // A fault in a few segments can move the whole model's figure, but is still theirs.
        !self.judge.profile.basis.segmentations().any(|(first, segments)| {
            let troubled =
                (first..first + segments.len()).filter(|slice| fellows.iter().any(|fellow| fellow.0 == *slice));
            let troubled: Vec<_> = troubled.collect();
            let are_few = (1..=(segments.len() / 3).clamp(1, 3)).contains(&troubled.len());
            are_few && (!signal.in_segments || is_confined_to(&troubled))
        })
    }

    /// How far a signal strays, in a trouble's window and direction, in the traffic outside some segments, and the
    /// standard error of that. `None` when they hold nearly all of it.
    fn rest_deviation(&self, key: u64, trouble: &Trouble, slices: &[usize]) -> Option<(f64, f64)> {
        let (judge, index) = (self.judge, self.judge.by_key[&key]);
        let whole = &self.slices[0].sights[trouble.window];
        let (mut cells, mut usual) =
            (whole.cells[..judge.shape.segment].to_vec(), whole.usual(index)[..judge.shape.segment].to_vec());
        let usual_rows = usual[0];
        for &slice in slices {
            let segment = &self.slices[slice].sights[trouble.window];
            let share = judge.norms[slice].reference[0] / judge.norms[0].reference[0];
            let factor = share * usual_rows / segment.usual(index)[0];
            cells.iter_mut().zip(&segment.cells).for_each(|(cell, own)| *cell -= own);
            usual.iter_mut().zip(segment.usual(index)).for_each(|(cell, own)| *cell -= factor * own);
        }
        let signal = &judge.signals[index];
        let reading =
            signal.measure.read(&cells, &usual).filter(|reading| signal.suffices(reading, self.inflation[index]))?;
        let noise = reading.noise(self.inflation[index]);
        Some((trouble.direction * noise.net(reading.deviation), noise.sd()))
    }

    fn concern(&self, slice: usize, kind: Kind, keys: &[u64], memory: &mut Memory) -> Option<Concern> {
        let strength = |key: u64| {
            let signal = self.signal(key);
            let importance =
                signal.columns.iter().map(|&column| self.judge.importance[column]).reduce(f64::max).unwrap_or(1.0);
            memory.troubles[&(slice, key)].finding.ratio * signal.weight * importance
        };
        let mut ranked: Vec<_> = keys.iter().map(|&key| (key, strength(key))).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let finding = |key: u64| &memory.troubles[&(slice, key)].finding;
        let critical = keys.iter().any(|&key| finding(key).critical);
        let mut named = BTreeSet::new();
        ranked.retain(|&(key, _)| {
            named.insert((&finding(key).cause.columns, self.signal(key).columns.is_empty().then_some(key)))
        });

        let causes: Vec<_> = ranked.iter().map(|&(key, strength)| (finding(key).cause.clone(), strength)).collect();
        let (leader, window) = (ranked.first()?.0, finding(ranked[0].0).window);
        let summary = summarise(kind, &causes.iter().map(|(cause, _)| cause).collect::<Vec<_>>());
        let trouble = &memory.troubles[&(slice, leader)];
        let onset = trouble.onset.or_else(|| self.onset(slice, leader, trouble, memory));
        memory.troubles.entry((slice, leader)).and_modify(|trouble| trouble.onset = onset);
        Some(Concern {
            kind,
            segment: self.judge.segment(slice),
            critical,
            window,
            summary,
            causes,
            onset,
            quality: None,
        })
    }

    fn onset(&self, slice: usize, key: u64, trouble: &Trouble, memory: &Memory) -> Option<Onset> {
        let (judge, index) = (self.judge, self.judge.by_key[&key]);
        let reach = (ONSET_PANES * judge.pane).max(2 * judge.windows[trouble.window]);
        let from = (self.now - reach).max(memory.clean_since(judge.signals[index].subject));
        let point = |start| {
            let reading = Sight::pane(judge, self.windows, slice, start)?.read(judge, index)?;
            let noise = reading.noise(self.inflation[index]);
            Some((start, (trouble.direction * noise.net(reading.deviation) - trouble.past, 1.0 / noise.own)))
        };
        let (starts, mut points): (Vec<_>, Vec<_>) =
            self.windows.panes(from..self.now).filter_map(|(start, _)| point(start)).unzip();
        // The figure may have stood a little off zero all along.
        let before = median(&mut points[..points.len() / 4].iter().map(|point| point.0).collect::<Vec<_>>());
        let before = before.filter(|&before| points.len() >= 24 && before < trouble.level / 2.0).unwrap_or(0.0);
        points.iter_mut().for_each(|point| point.0 -= before);
        let fit = onset::fit(&points)?;
        let shape = match fit {
            onset::Fit { gradual: true, .. } => Shape::Gradual,
            onset::Fit { start: 0, .. } if from > self.now - reach => Shape::Sudden,
            onset::Fit { start: 0, .. } if memory.since >= Some(from) => Shape::FromTheStart,
            onset::Fit { start: 0, .. } => Shape::Gradual,
            _ => Shape::Sudden,
        };
        Some(Onset { shape, began_at: Moment(starts[fit.start]) })
    }
}

/// The leading cause, and what the others add to it.
fn summarise(kind: Kind, causes: &[&crate::alerts::Cause]) -> String {
    let (leader, others) = (causes[0], &causes[1..]);
    if kind == Kind::MultivariateDrift {
        let pairs: Vec<_> =
            causes.iter().filter(|cause| cause.metric == leader.metric).map(|cause| &cause.columns).collect();
        if let Some(culprits) = culprits(&pairs) {
            let (verb, pronoun) = if culprits.len() == 1 { ("goes", "it") } else { ("go", "they") };
            return format!(
                "{} no longer {verb} with other columns as {pronoun} did. {}",
                culprits.join(" and "),
                leader.summary
            );
        }
    }
    let columns: BTreeSet<_> =
        others.iter().flat_map(|cause| &cause.columns).filter(|column| !leader.columns.contains(column)).collect();
    match columns.len() {
        0 => leader.summary.clone(),
        1 => format!("{} (and 1 more column)", leader.summary),
        more => format!("{} (and {more} more columns)", leader.summary),
    }
}

/// The one column that is in all of several broken pairs, or the two that are between them, as when they were swapped.
fn culprits<'a>(pairs: &[&'a Vec<String>]) -> Option<Vec<&'a str>> {
    let without = |column: &String| pairs.iter().filter(|pair| !pair.contains(column)).collect::<Vec<_>>();
    let with_one_more = |first: &'a String| {
        let rest = without(first);
        let second =
            rest.first()?.iter().find(|second| rest.len() > 1 && rest.iter().all(|pair| pair.contains(second)))?;
        (pairs.len() > rest.len() + 1).then(|| vec![first.as_str(), second.as_str()])
    };
    let alone = pairs.first()?.iter().find(|column| pairs.len() > 1 && without(column).is_empty());
    alone.map(|column| vec![column.as_str()]).or_else(|| pairs[0].iter().find_map(with_one_more))
}
