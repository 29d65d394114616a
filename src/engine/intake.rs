//! The fold stage of one topic: decodes its records, judges their times, and folds them.

use std::sync::Arc;

use super::{Counts, Folder, LabelOutcome, Message, Plans, Timeline};
use crate::config::Outside;
use crate::input::message::Parcel;
use crate::input::value::NO_TIME;
use crate::input::{Batch, Decoder, Event, Reason, Refusal, Schema};
use crate::join::Entries;
use crate::review::Position;
use crate::time::{Millis, pane_start};

const OPEN_PANE_BYTES: usize = 32 << 20;

/// A flush is due once this much waits to go to the join topic.
const ENTRY_BYTES: usize = 4 << 20;

pub struct Intake {
    topic: String,
    /// Of the next event.
    pub position: Position,
    /// For each model with a review queue, those of the rows that wait to be folded.
    positions: Vec<Option<Vec<Position>>>,
    events: Source,
    labels: Source,
    folder: Folder,
    /// The events of no model.
    unowned: Counts,
}

/// The models whose events, or whose labels, are on the topic.
struct Source {
    timelines: Vec<Arc<Timeline>>,
    decoder: Decoder,
    counts: Vec<Counts>,
}

impl Source {
    fn new(plans: &Plans, schema: impl Fn(&Timeline) -> Option<&Arc<Schema>>) -> Self {
        let (timelines, schemas): (Vec<_>, Vec<_>) =
            plans.values().filter_map(|timeline| Some((timeline.clone(), schema(timeline)?.clone()))).unzip();
        Self { decoder: Decoder::new(&schemas), counts: vec![Counts::default(); timelines.len()], timelines }
    }

    #[inline]
    fn decode(&mut self, parcel: &Parcel, kafka_time: Option<Millis>, now: Millis) -> Result<Event, Refusal> {
        let event = self.decoder.decode_parcel(parcel)?;
        Intake::timed(event, &self.timelines[event.model], kafka_time, now)
    }
}

impl Intake {
    pub fn new(plans: &Plans, topic: &str) -> Self {
        let events = Source::new(plans, |timeline| timeline.events_on(topic));
        let labels = Source::new(plans, |timeline| timeline.labels_on(topic));
        let positions = events
            .timelines
            .iter()
            .map(|timeline| timeline.newest().model.review.as_ref().map(|_| Vec::new()))
            .collect();
        Self {
            topic: topic.to_owned(),
            position: Position::default(),
            positions,
            events,
            labels,
            folder: Folder::new(OPEN_PANE_BYTES),
            unowned: Counts::default(),
        }
    }

    /// The models whose events are on the topic.
    pub fn timelines(&self) -> &[Arc<Timeline>] {
        &self.events.timelines
    }

    /// The event with the time that it counts at, unless it has none that can be believed.
    #[inline]
    pub fn timed(event: Event, timeline: &Timeline, kafka_time: Option<Millis>, now: Millis) -> Result<Event, Refusal> {
        let refuse = |reason: Reason| Refusal::from(reason).of_model(event.model);
        let kafka_time = kafka_time.and_then(crate::time::checked);
        let time =
            if event.time == NO_TIME { kafka_time.ok_or_else(|| refuse(Reason::NoTimestamp))? } else { event.time };
        let latest = kafka_time.map_or(now, |written| written.min(now)) + timeline.at(now).model.clock_tolerance();
        if time > latest { Err(refuse(Reason::FutureTimestamp)) } else { Ok(Event { time, ..event }) }
    }

    /// Whether any model takes a value from the records' keys.
    pub fn reads_keys(&self) -> bool {
        let events = self.events.timelines.iter().map(|timeline| &timeline.schema);
        let schemas = events.chain(self.labels.timelines.iter().map(|timeline| &timeline.label_schema));
        schemas.flat_map(|schema| &schema.outside).any(|(_, source)| matches!(source, Outside::Key(_)))
    }

    /// Takes one event or label, and raises its partition's `watermark`. What is refused is counted too.
    #[inline]
    pub fn take(
        &mut self,
        parcel: Result<&Parcel, Refusal>,
        kafka_time: Option<Millis>,
        now: Millis,
        watermark: &mut Millis,
    ) -> Result<(), Refusal> {
        let position = self.position;
        self.position.index += 1;
        let parcel = parcel.inspect_err(|refusal| self.count_unopened(refusal.reason))?;
        if self.events.timelines.is_empty() {
            return self.label(parcel, kafka_time, now).map(|time| *watermark = time.min(now).max(*watermark));
        }
        let event = match self.events.decode(parcel, kafka_time, now) {
            Ok(event) => event,
            Err(refusal)
                if matches!(refusal.reason, Reason::Label | Reason::OtherModel)
                    && !self.labels.timelines.is_empty() =>
            {
                return self.label(parcel, kafka_time, now).map(drop);
            }
            Err(refusal) => {
                refusal
                    .model
                    .map_or(&mut self.unowned, |model| &mut self.events.counts[model])
                    .refuse(refusal.reason, 1);
                return Err(refusal);
            }
        };
        let (timeline, counts) = (&self.events.timelines[event.model], &mut self.events.counts[event.model]);
        let plan = timeline.at(event.time);
        let closed_until = watermark.saturating_sub(plan.model.lateness.0);
        if event.time < closed_until && pane_start(event.time, plan.pane()) + plan.pane() <= closed_until {
            counts.late += 1;
        } else {
            counts.accepted += 1;
        }
        *watermark = event.time.min(now).max(*watermark);
        if let Some(positions) = &mut self.positions[event.model] {
            positions.push(position);
        }
        if let Some(batch) = self.events.decoder.keep(event) {
            self.fold(event.model, &batch);
        }
        Ok(())
    }

    fn fold(&mut self, model: usize, batch: &Batch) {
        let positions = self.positions[model].as_mut().map(std::mem::take);
        let origin = positions.as_deref().map(|positions| (self.topic.as_str(), positions));
        self.folder.add_from(origin, &self.events.timelines[model], batch, &mut self.events.counts[model]);
    }

    /// A record that could not be opened names no model, so it is a model's only if the topic has no other.
    fn count_unopened(&mut self, reason: Reason) {
        match (self.events.counts.as_mut_slice(), self.labels.counts.as_mut_slice()) {
            ([only], _) => only.refuse(reason, 1),
            ([], [only]) => only.label(LabelOutcome::Unusable, 1),
            _ => self.unowned.refuse(reason, 1),
        }
    }

    /// Returns the label's time.
    fn label(&mut self, parcel: &Parcel, kafka_time: Option<Millis>, now: Millis) -> Result<Millis, Refusal> {
        let label = self.labels.decode(parcel, kafka_time, now).inspect_err(|refusal| match refusal.model {
            Some(model) => self.labels.counts[model].label(LabelOutcome::Unusable, 1),
            None => self.unowned.refuse(refusal.reason, 1),
        })?;
        if let Some(batch) = self.labels.decoder.keep(label) {
            self.folder.add_labels(&self.labels.timelines[label.model], &batch, &mut self.labels.counts[label.model]);
        }
        Ok(label.time)
    }

    /// Whether a watermark that rose from `before` to `after` lets a check run.
    pub fn closes_a_pane(&self, before: Millis, after: Millis) -> bool {
        let closed = |timeline: &Timeline, watermark: Millis| {
            let plan = timeline.at(after);
            watermark.saturating_sub(plan.model.lateness.0).div_euclid(plan.pane())
        };
        after > before
            && self.events.timelines.iter().any(|timeline| closed(timeline, after) > closed(timeline, before))
    }

    pub fn has_overflowed(&self) -> bool {
        self.folder.panes.has_overflowed() || self.folder.entry_bytes() >= ENTRY_BYTES
    }

    /// Everything taken since the last flush: what goes to the evaluators, and what goes to the join.
    pub fn flush(&mut self) -> (Vec<Message>, Vec<Entries>) {
        for (model, batch) in self.events.decoder.drain().collect::<Vec<_>>() {
            self.fold(model, &batch);
        }
        let Self { events, labels, folder, unowned, .. } = self;
        labels
            .decoder
            .drain()
            .for_each(|(model, batch)| folder.add_labels(&labels.timelines[model], &batch, &mut labels.counts[model]));
        let owned = [events, labels]
            .into_iter()
            .flat_map(|source| source.timelines.iter().map(|timeline| timeline.name()).zip(&mut source.counts));
        let counted = owned.chain([("", unowned)]).filter(|(_, counts)| **counts != Counts::default());
        let counts =
            counted.map(|(model, counts)| Message::Counts { model: model.to_owned(), counts: std::mem::take(counts) });
        (
            folder.panes.take_all().into_iter().map(Message::Part).chain(folder.take_samples()).chain(counts).collect(),
            folder.take_entries().collect(),
        )
    }
}
