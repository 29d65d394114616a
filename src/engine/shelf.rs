//! All the panes of one model.

use std::collections::{BTreeMap, BTreeSet};

use super::state::{Change, StateKey};
use super::{Part, Sheet};
use crate::codec;
use crate::limits;
use crate::summary::{Packed, Windows};
use crate::time::Millis;

/// A sheet, a version and a profile.
pub type Series = (Sheet, String, u64);

#[derive(Default)]
pub struct Shelf {
    series: BTreeMap<Series, Windows>,
    /// The series that have left the shelf, with the panes that they had.
    removed: Vec<(Series, Millis)>,
}

fn arrived_before(end: Millis) -> std::ops::Range<Series> {
    (Sheet::Arriving(Millis::MIN), String::new(), 0)..(Sheet::Arriving(end), String::new(), 0)
}

impl Shelf {
    /// Keeps nothing of a version that is one too many.
    pub fn absorb(&mut self, part: Part) -> bool {
        let live =
            || self.sheet(Sheet::Events).filter(|(_, _, windows)| !windows.is_empty()).map(|(version, _, _)| version);
        // Versions that wait in a backlog follow each other, so more of them are held than are watched at once.
        let has_room = live().any(|version| version == part.version) || live().count() < 8 * limits::VERSIONS;
        if has_room {
            self.windows(part.sheet, &part.version, part.profile).add(part.start, part.summary);
        }
        has_room
    }

    /// Whether the part would begin a pane from `unchecked` on, where its series has `most` already.
    pub fn is_full_for(&self, part: &Part, unchecked: Millis, most: usize) -> bool {
        let windows = self.series.get(&(part.sheet, part.version.clone(), part.profile));
        windows.filter(|windows| windows.len() >= most && part.start >= unchecked).is_some_and(|windows| {
            windows.panes(part.start..part.start + 1).next().is_none()
                && windows.len() - windows.panes(Millis::MIN..unchecked).count() >= most
        })
    }

    pub fn windows(&mut self, sheet: Sheet, version: &str, profile: u64) -> &mut Windows {
        self.series.entry((sheet, version.to_owned(), profile)).or_default()
    }

    /// Each version and profile that has panes on a sheet.
    pub fn sheet(&self, sheet: Sheet) -> impl Iterator<Item = (&str, u64, &Windows)> {
        let from_here = self.series.range((sheet, String::new(), 0)..).take_while(move |((of, _, _), _)| *of == sheet);
        from_here.map(|((_, version, profile), windows)| (version.as_str(), *profile, windows))
    }

    /// Forgets the old panes of the series that are not being watched.
    pub fn tidy(&mut self, is_watched: impl Fn(Sheet, &str, u64) -> bool, keeps_from: impl Fn(Sheet, &str) -> Millis) {
        for ((sheet, version, profile), windows) in
            self.series.range_mut(..(Sheet::Arriving(Millis::MIN), String::new(), 0))
        {
            if !is_watched(*sheet, version, *profile) {
                windows.rest();
                windows.forget_before(keeps_from(*sheet, version));
            }
        }
    }

    /// The earliest pane in which labels arrived that are not yet counted.
    pub fn first_arrival(&self) -> Option<Millis> {
        let first = self.series.range((Sheet::Arriving(Millis::MIN), String::new(), 0)..).next();
        first.and_then(|((sheet, _, _), _)| if let Sheet::Arriving(arrival) = sheet { Some(*arrival) } else { None })
    }

    /// How late the labels are that arrived before `end` and are not yet counted, each with their number.
    pub fn delays(&self, end: Millis) -> impl Iterator<Item = (Millis, i64)> {
        self.series.range(arrived_before(end)).flat_map(|((sheet, _, _), windows)| {
            let arrival = if let Sheet::Arriving(arrival) = *sheet { arrival } else { Millis::MIN };
            windows.panes(Millis::MIN..arrival + 1).map(move |(start, pane)| (arrival - start, pane.summary.rows()))
        })
    }

    /// Counts the labels that arrived before `end`, and returns by version the panes that gained some.
    pub fn admit_arrivals(&mut self, end: Millis) -> BTreeMap<String, BTreeSet<Millis>> {
        let mut gained: BTreeMap<String, BTreeSet<Millis>> = BTreeMap::new();
        for (series, windows) in self.series.extract_if(arrived_before(end), |_, _| true).collect::<Vec<_>>() {
            for (start, summary) in windows.into_panes() {
                self.windows(Sheet::Labels, &series.1, series.2).add(start, summary);
                gained.entry(series.1.clone()).or_default().insert(start);
                self.removed.push((series.clone(), start));
            }
        }
        gained
    }

    pub fn clear(&mut self) {
        self.series.values_mut().for_each(|windows| windows.forget_before(Millis::MAX));
    }

    /// For a shelf that is never stored.
    pub fn discard_changes(&mut self) {
        self.removed.clear();
    }

    pub fn take_changes(&mut self, model: &str) -> Vec<Change> {
        let key = |(sheet, version, profile): &Series, start| StateKey::Pane {
            model: model.to_owned(),
            version: version.clone(),
            profile: *profile,
            sheet: *sheet,
            start,
        };
        let mut changes: Vec<_> = self.removed.drain(..).map(|(series, start)| (key(&series, start), None)).collect();
        for (series, windows) in &mut self.series {
            changes.extend(
                windows.take_changes().map(|(start, summary)| (key(series, start), summary.map(codec::encode))),
            );
        }
        self.series.retain(|_, windows| !windows.is_empty());
        changes
    }

    pub fn restore(&mut self, series: Series, start: Millis, summary: Packed) {
        self.series.entry(series).or_default().restore(start, summary);
    }
}
