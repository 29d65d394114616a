//! The whole pipeline for one model without Kafka: all events first, in any order, and then all checks.

use std::sync::Arc;

use super::clock::Time;
use super::{Check, Counts, Folder, Monitor, Plan, Timeline};
use crate::input::value::NO_TIME;
use crate::input::{Batch, Reason, Schema};

/// Unsorted events keep many panes open at once.
const OPEN_PANE_BYTES: usize = 256 << 20;

pub struct Replay {
    timeline: Timeline,
    folder: Folder,
    monitor: Monitor,
    pub counts: Counts,
}

impl Replay {
    pub fn new(plan: Plan) -> Self {
        let monitor = Monitor::new(&plan.model.name);
        Self {
            timeline: Timeline::new(Vec::new(), Arc::new(plan)),
            folder: Folder::new(OPEN_PANE_BYTES),
            monitor,
            counts: Counts::default(),
        }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.timeline.schema
    }

    pub fn add(&mut self, mut batch: Batch) {
        if batch.times.values().contains(&NO_TIME) {
            let timed = batch.filter(&batch.times.values().iter().map(|&time| time != NO_TIME).collect::<Vec<_>>());
            self.counts.refuse(Reason::NoTimestamp, (batch.rows() - timed.rows()) as u64);
            batch = timed;
        }
        self.counts.accepted += batch.rows() as u64;
        self.folder.add(&self.timeline, &batch);
        self.folder.take_overflow().into_iter().for_each(|part| self.monitor.absorb(part));
    }

    /// Checks every pane from the first that is not yet checked to the last that has events.
    pub fn checks(&mut self, with_figures: bool) -> impl Iterator<Item = Check> {
        self.checks_until(Time::End, with_figures)
    }

    pub fn checks_until(&mut self, time: Time, with_figures: bool) -> impl Iterator<Item = Check> {
        self.folder.take_all().into_iter().for_each(|part| self.monitor.absorb(part));
        std::iter::from_fn(move || self.monitor.check_next(&self.timeline, time, with_figures))
    }
}
