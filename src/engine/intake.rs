//! The fold stage of one topic: decodes its records, judges their times, and folds them.

use std::sync::Arc;

use super::{Counts, Folder, Message, Plans, Timeline};
use crate::input::json::{Decoder, Event};
use crate::input::value::NO_TIME;
use crate::input::{Reason, Refusal};
use crate::time::{Millis, pane_start};

const OPEN_PANE_BYTES: usize = 32 << 20;

pub struct Intake {
    timelines: Vec<Arc<Timeline>>,
    decoder: Decoder,
    folder: Folder,
    /// One for each model, then one for the events of none.
    counts: Vec<Counts>,
}

impl Intake {
    pub fn new(plans: &Plans, topic: &str) -> Self {
        let timelines: Vec<_> =
            plans.values().filter(|timeline| timeline.newest().model.topic == topic).cloned().collect();
        let schemas: Vec<_> = timelines.iter().map(|timeline| timeline.schema.clone()).collect();
        let counts = vec![Counts::default(); timelines.len() + 1];
        Self { decoder: Decoder::new(&schemas), folder: Folder::new(OPEN_PANE_BYTES), counts, timelines }
    }

    pub fn timelines(&self) -> &[Arc<Timeline>] {
        &self.timelines
    }

    /// Takes one record, and raises its partition's `watermark`. A refused record is counted too.
    #[inline]
    pub fn record(
        &mut self,
        payload: &[u8],
        kafka_time: Option<Millis>,
        now: Millis,
        watermark: &mut Millis,
    ) -> Result<(), Refusal> {
        let event = self.decoder.decode(payload).and_then(|event| self.timed(event, kafka_time, now));
        let event = event.inspect_err(|refusal| {
            self.counts[refusal.model.unwrap_or(self.timelines.len())].refuse(refusal.reason, 1)
        })?;
        let (timeline, counts) = (&self.timelines[event.model], &mut self.counts[event.model]);
        let plan = timeline.at(event.time);
        let closed_until = watermark.saturating_sub(plan.model.lateness.0);
        if event.time < closed_until && pane_start(event.time, plan.pane()) + plan.pane() <= closed_until {
            counts.late += 1;
        } else {
            counts.accepted += 1;
        }
        *watermark = event.time.min(now).max(*watermark);
        if let Some(batch) = self.decoder.keep(event) {
            self.folder.add(timeline, &batch);
        }
        Ok(())
    }

    #[inline]
    fn timed(&self, event: Event, kafka_time: Option<Millis>, now: Millis) -> Result<Event, Refusal> {
        let refuse = |reason: Reason| Refusal::from(reason).of_model(event.model);
        let kafka_time = kafka_time.and_then(crate::time::checked);
        let time =
            if event.time == NO_TIME { kafka_time.ok_or_else(|| refuse(Reason::NoTimestamp))? } else { event.time };
        let latest = kafka_time.map_or(now, |written| written.min(now))
            + self.timelines[event.model].at(now).model.clock_tolerance();
        if time > latest { Err(refuse(Reason::FutureTimestamp)) } else { Ok(Event { time, ..event }) }
    }

    /// Whether a watermark that rose from `before` to `after` lets a check run.
    pub fn closes_a_pane(&self, before: Millis, after: Millis) -> bool {
        let closed = |timeline: &Timeline, watermark: Millis| {
            let plan = timeline.at(after);
            watermark.saturating_sub(plan.model.lateness.0).div_euclid(plan.pane())
        };
        after > before && self.timelines.iter().any(|timeline| closed(timeline, after) > closed(timeline, before))
    }

    pub fn has_overflowed(&self) -> bool {
        self.folder.has_overflowed()
    }

    /// Everything taken since the last flush.
    pub fn flush(&mut self) -> Vec<Message> {
        self.decoder.drain().for_each(|(model, batch)| self.folder.add(&self.timelines[model], &batch));
        let names = self.timelines.iter().map(|timeline| timeline.name()).chain([""]);
        let counted = names.zip(&mut self.counts).filter(|(_, counts)| **counts != Counts::default());
        let counts =
            counted.map(|(model, counts)| Message::Counts { model: model.to_owned(), counts: std::mem::take(counts) });
        self.folder.take_all().into_iter().map(Message::Part).chain(counts).collect()
    }
}
