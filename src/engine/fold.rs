//! Batches of events to the summaries of their panes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Part, Timeline};
use crate::config::Role;
use crate::input::{Batch, value};
use crate::profile::Profile;
use crate::summary::Summary;
use crate::time::{Millis, pane_start};

pub struct Folder {
    /// By model, version, profile and the pane's start.
    open: BTreeMap<(String, String, u64, Millis), Summary>,
    open_cells: usize,
    most_cells: usize,
    closed: Vec<Part>,
}

/// The rows of a batch that share a version and a pane.
pub(super) struct Run<'a> {
    pub version: &'a str,
    pub start: Millis,
    pub profile: &'a Arc<Profile>,
    pub rows: Vec<u32>,
}

pub(super) fn runs<'a>(timeline: &'a Timeline, batch: &'a Batch) -> Vec<Run<'a>> {
    let Some(versions) = batch.categories(Role::Version.name()) else { return Vec::new() };
    let (times, codes) = (batch.times.values(), versions.codes.values());
    let (mut by_pane, mut first) = (BTreeMap::<(u32, Millis), Vec<u32>>::new(), 0);
    while let Some((&time, &code)) = times.get(first).zip(codes.get(first)) {
        let pane = timeline.at(time).pane();
        let span = pane_start(time, pane)..pane_start(time, pane) + pane;
        let length = times[first..]
            .iter()
            .zip(&codes[first..])
            .take_while(|&(time, &other)| other == code && span.contains(time))
            .count();
        by_pane.entry((code, span.start)).or_default().extend(first as u32..(first + length) as u32);
        first += length;
    }
    let run = |((code, start), rows)| {
        let version = value::whole_number(versions.name(code).unwrap_or_default());
        Run { version, start, profile: &timeline.at(start).edition(version).profile, rows }
    };
    let mut runs: Vec<_> = by_pane.into_iter().map(run).collect();
    runs.sort_by_key(|run| run.profile.id);
    runs
}

impl Folder {
    /// Open panes are packed away whenever they take more than `most_bytes`.
    pub fn new(most_bytes: usize) -> Self {
        Self { open: BTreeMap::new(), open_cells: 0, most_cells: most_bytes / size_of::<i64>(), closed: Vec::new() }
    }

    /// Every event of the batch must have a time.
    pub fn add(&mut self, timeline: &Timeline, batch: &Batch) {
        for runs in runs(timeline, batch).chunk_by(|a, b| a.profile.id == b.profile.id) {
            let Profile { id, basis, .. } = &**runs[0].profile;
            let encoded = basis.encode(batch);
            for run in runs {
                let summary = self
                    .open
                    .entry((timeline.name().to_owned(), run.version.to_owned(), *id, run.start))
                    .or_insert_with(|| {
                        self.open_cells += basis.shape.cells();
                        Summary::empty(basis.shape.cells())
                    });
                encoded.add(&run.rows, summary);
                if self.open_cells > self.most_cells && self.open.len() > 2 {
                    self.close();
                }
            }
        }
    }

    fn close(&mut self) {
        let part = |((model, version, profile, start), summary): (_, Summary)| Part {
            model,
            version,
            profile,
            start,
            summary: summary.pack(),
        };
        self.closed.extend(std::mem::take(&mut self.open).into_iter().map(part));
        self.open_cells = 0;
    }

    /// Whether parts are waiting to be taken.
    pub fn has_overflowed(&self) -> bool {
        !self.closed.is_empty()
    }

    pub fn take_overflow(&mut self) -> Vec<Part> {
        std::mem::take(&mut self.closed)
    }

    pub fn take_all(&mut self) -> Vec<Part> {
        self.close();
        self.take_overflow()
    }
}
