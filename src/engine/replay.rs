//! The whole pipeline for one model without Kafka: all events and labels first, in any order, and then all checks.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use super::clock::Time;
use super::{Check, Counts, Folder, Message, Monitor, Part, Plan, Timeline, Times};
use crate::input::value::NO_TIME;
use crate::input::{Batch, Reason, Schema};
use crate::join::Joiner;
use crate::join::store::Store;

/// Unsorted events keep many panes open at once.
const OPEN_PANE_BYTES: usize = 256 << 20;

pub struct Replay {
    timeline: Timeline,
    lane: Lane,
    sums: Mutex<Sums>,
    pub counts: Counts,
}

/// One thread's open panes and counts.
pub struct Lane {
    folder: Folder,
    counts: Counts,
}

/// Where all lanes end.
struct Sums {
    monitor: Monitor,
    join: Option<Join>,
    unwatched: u64,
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
        let join = store.map(|store| Join { joiner: Joiner::new(OPEN_PANE_BYTES), store, records: 0 });
        Self {
            timeline: Timeline::new(Vec::new(), Arc::new(plan)),
            lane: Lane::one_of(1),
            sums: Mutex::new(Sums { monitor, join, unwatched: 0 }),
            counts: Counts::default(),
        }
    }

    /// Makes the checks with figures leave views that a report can draw.
    pub fn draw_pictures(&mut self) {
        own(&mut self.sums).monitor.with_pictures = true;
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

    pub fn add(&mut self, batch: Batch) -> io::Result<()> {
        let added = self.lane.add(batch, &self.timeline, &self.sums);
        self.counts.merge(&std::mem::take(&mut self.lane.counts));
        added
    }

    /// The events of versions that were too many to be held.
    pub fn unwatched(&mut self) -> u64 {
        own(&mut self.sums).unwatched
    }

    /// As [`Self::add`], from any thread, to count once the lane is merged. The join takes entries in the order in
    /// which they come, so only a replay without one is the same on any number of lanes.
    pub fn add_in(&self, lane: &mut Lane, batch: Batch) -> io::Result<()> {
        lane.add(batch, &self.timeline, &self.sums)
    }

    pub fn merge(&mut self, lanes: impl IntoIterator<Item = Lane>) {
        let mut parts = Vec::new();
        for mut lane in lanes {
            self.counts.merge(&lane.counts);
            parts.extend(lane.folder.panes.take_all());
        }
        own(&mut self.sums).absorb(parts);
    }

    /// A label without a time is taken to have come with its prediction.
    pub fn add_labels(&mut self, batch: &Batch) -> io::Result<()> {
        self.lane.folder.add_labels(&self.timeline, batch, &mut self.counts);
        own(&mut self.sums).take(&mut self.lane.folder, &self.timeline, &mut self.counts)
    }

    /// Checks every pane from the first that is not yet checked to the last that has events or arriving labels.
    pub fn checks(&mut self, with_figures: bool) -> impl Iterator<Item = Check> {
        self.checks_until(Time::End, with_figures)
    }

    pub fn checks_until(&mut self, time: Time, with_figures: bool) -> impl Iterator<Item = Check> {
        let sums = own(&mut self.sums);
        sums.absorb(self.lane.folder.panes.take_all());
        sums.flush_join(&mut self.counts);
        let timeline = &self.timeline;
        std::iter::from_fn(move || {
            sums.monitor.discard_changes();
            sums.monitor.check_next(timeline, Times::both(time), with_figures)
        })
    }
}

fn own(sums: &mut Mutex<Sums>) -> &mut Sums {
    sums.get_mut().unwrap_or_else(PoisonError::into_inner)
}

impl Lane {
    /// One of so many lanes, which share the memory for open panes.
    pub fn one_of(lanes: usize) -> Self {
        Self { folder: Folder::new(OPEN_PANE_BYTES / lanes), counts: Counts::default() }
    }

    fn add(&mut self, mut batch: Batch, timeline: &Timeline, sums: &Mutex<Sums>) -> io::Result<()> {
        if batch.times.values().contains(&NO_TIME) {
            let timed = batch.filter(&batch.times.values().iter().map(|&time| time != NO_TIME).collect::<Vec<_>>());
            self.counts.refuse(Reason::NoTimestamp, (batch.rows() - timed.rows()) as u64);
            batch = timed;
        }
        self.counts.accepted += batch.rows() as u64;
        self.folder.add(timeline, &batch, &mut self.counts);
        sums.lock().unwrap_or_else(PoisonError::into_inner).take(&mut self.folder, timeline, &mut self.counts)
    }
}

impl Sums {
    /// In an order that no lane decides, since the first versions to come are kept when there are too many.
    fn absorb(&mut self, mut parts: Vec<Part>) {
        parts.sort_by(|a, b| (a.sheet, a.start, &a.version).cmp(&(b.sheet, b.start, &b.version)));
        for part in parts {
            let events = part.events();
            self.unwatched += if self.monitor.absorb(part) { 0 } else { events };
        }
    }

    /// Takes the panes that a folder has no room for, and its entries for the join.
    fn take(&mut self, folder: &mut Folder, timeline: &Timeline, counts: &mut Counts) -> io::Result<()> {
        self.absorb(folder.panes.take_overflow());
        for entries in folder.take_entries() {
            let Some(Join { joiner, store, records }) = &mut self.join else { continue };
            let max_delay = timeline.newest().model.labels.max_delay.0;
            joiner.take(&entries, crate::join::first_position(*records), max_delay, 0, Some(timeline), store)?;
            *records += 1;
            store.settle(*records, 0)?;
        }
        if self.join.as_ref().is_some_and(|join| join.joiner.has_overflowed()) {
            self.flush_join(counts);
        }
        Ok(())
    }

    fn flush_join(&mut self, counts: &mut Counts) {
        for message in self.join.iter_mut().flat_map(|join| join.joiner.flush()) {
            match message {
                Message::Part(part) => _ = self.monitor.absorb(part),
                Message::Counts { counts: joined, .. } => counts.merge(&joined),
                Message::Progress(_) | Message::Report { .. } => {}
            }
        }
    }
}
