//! The whole pipeline for one model without Kafka: all events and labels first, in any order, and then all checks.

use std::io;
use std::sync::Arc;

use super::clock::Time;
use super::{Check, Counts, Folder, Message, Monitor, Plan, Timeline, Times};
use crate::input::value::NO_TIME;
use crate::input::{Batch, Reason, Schema};
use crate::join::Joiner;
use crate::join::store::Store;

/// Unsorted events keep many panes open at once.
const OPEN_PANE_BYTES: usize = 256 << 20;

pub struct Replay {
    timeline: Timeline,
    folder: Folder,
    monitor: Monitor,
    join: Option<Join>,
    pub counts: Counts,
}

struct Join {
    joiner: Joiner,
    store: Store,
    records: i64,
}

impl Replay {
    /// Labels are joined with their predictions if there is a `store`, and the plan has a topic of labels.
    pub fn new(plan: Plan, store: Option<Store>) -> Self {
        let mut monitor = Monitor::new(&plan.model.name);
        monitor.with_pictures = false;
        Self {
            monitor,
            timeline: Timeline::new(Vec::new(), Arc::new(plan)),
            folder: Folder::new(OPEN_PANE_BYTES),
            join: store.map(|store| Join { joiner: Joiner::new(OPEN_PANE_BYTES), store, records: 0 }),
            counts: Counts::default(),
        }
    }

    /// Makes the checks with figures leave views that a report can draw.
    pub fn draw_pictures(&mut self) {
        self.monitor.with_pictures = true;
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.timeline.schema
    }

    pub fn plan(&self) -> &Plan {
        self.timeline.newest()
    }

    pub fn classes(&self) -> &[String] {
        &self.timeline.newest().edition("").profile.basis.classes
    }

    pub fn label_schema(&self) -> &Arc<Schema> {
        &self.timeline.label_schema
    }

    pub fn add(&mut self, mut batch: Batch) -> io::Result<()> {
        if batch.times.values().contains(&NO_TIME) {
            let timed = batch.filter(&batch.times.values().iter().map(|&time| time != NO_TIME).collect::<Vec<_>>());
            self.counts.refuse(Reason::NoTimestamp, (batch.rows() - timed.rows()) as u64);
            batch = timed;
        }
        self.counts.accepted += batch.rows() as u64;
        self.folder.add(&self.timeline, &batch, &mut self.counts);
        self.folder.panes.take_overflow().into_iter().for_each(|part| _ = self.monitor.absorb(part));
        self.join()
    }

    /// A label without a time is taken to have come with its prediction.
    pub fn add_labels(&mut self, batch: &Batch) -> io::Result<()> {
        self.folder.add_labels(&self.timeline, batch, &mut self.counts);
        self.join()
    }

    fn join(&mut self) -> io::Result<()> {
        for entries in self.folder.take_entries() {
            let Some(Join { joiner, store, records }) = &mut self.join else { continue };
            let max_delay = self.timeline.newest().model.labels.max_delay.0;
            joiner.take(&entries, crate::join::first_position(*records), max_delay, 0, Some(&self.timeline), store)?;
            *records += 1;
            store.settle(*records, 0)?;
        }
        if self.join.as_ref().is_some_and(|join| join.joiner.has_overflowed()) {
            self.flush_join();
        }
        Ok(())
    }

    fn flush_join(&mut self) {
        for message in self.join.iter_mut().flat_map(|join| join.joiner.flush()) {
            match message {
                Message::Part(part) => _ = self.monitor.absorb(part),
                Message::Counts { counts, .. } => self.counts.merge(&counts),
                Message::Progress(_) | Message::Report { .. } => {}
            }
        }
    }

    /// Checks every pane from the first that is not yet checked to the last that has events or arriving labels.
    pub fn checks(&mut self, with_figures: bool) -> impl Iterator<Item = Check> {
        self.checks_until(Time::End, with_figures)
    }

    pub fn checks_until(&mut self, time: Time, with_figures: bool) -> impl Iterator<Item = Check> {
        self.folder.panes.take_all().into_iter().for_each(|part| _ = self.monitor.absorb(part));
        self.flush_join();
        std::iter::from_fn(move || {
            self.monitor.discard_changes();
            self.monitor.check_next(&self.timeline, Times::both(time), with_figures)
        })
    }
}
