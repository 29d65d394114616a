//! Reads a topic's latest records as `run` would, and reports what becomes of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::{Findings, comparison, size};
use crate::checks::FEWEST_ROWS;
use crate::checks::words::{number, percent};
use crate::cli::console::count;
use crate::config::{ModelConfig, Role};
use crate::engine::{Intake, Plans, Timeline};
use crate::input::message::Parcel;
use crate::input::{Batch, Decoder, Reason, Refusal, Schema};
use crate::kafka::{Cluster, Format, Sampled, latest_records};
use crate::time::{Millis, SECOND, Span, wall_clock};

/// Batches in one record can make the events many more than the records.
const EVENTS_PER_RECORD: usize = 20;
/// The first events, whose fields are offered for a column that is not found.
const SURVEYED_EVENTS: usize = 100;
/// What a binary model's prediction takes in the join store.
const JOIN_ENTRY_BYTES: f64 = 65.0;

/// The events, or the labels, of the models that have them on the topic.
struct Readers<'a> {
    timelines: Vec<&'a Timeline>,
    decoder: Decoder,
    seen: Vec<Seen>,
}

#[derive(Default)]
struct Seen {
    batches: Vec<Batch>,
    /// By partition: the events' times in the order of their offsets.
    times: BTreeMap<i32, Vec<Millis>>,
}

impl<'a> Readers<'a> {
    fn new(plans: &'a Plans, schema: impl Fn(&Timeline) -> Option<&Arc<Schema>>) -> Self {
        let (timelines, schemas): (Vec<&Timeline>, Vec<_>) =
            plans.values().filter_map(|timeline| Some((&**timeline, schema(timeline)?.clone()))).unzip();
        Self { seen: timelines.iter().map(|_| Seen::default()).collect(), decoder: Decoder::new(&schemas), timelines }
    }

    fn take(&mut self, parcel: &Parcel, sampled: &Sampled, now: Millis) -> Result<(), Refusal> {
        let event = self.decoder.decode_parcel(parcel)?;
        let event = Intake::timed(event, self.timelines[event.model], sampled.kafka_time, now)?;
        let seen = &mut self.seen[event.model];
        seen.times.entry(sampled.partition).or_default().push(event.time);
        seen.batches.extend(self.decoder.keep(event));
        Ok(())
    }

    fn finish(mut self) -> impl Iterator<Item = (&'a Timeline, Seen)> {
        self.decoder.drain().for_each(|(model, batch)| self.seen[model].batches.push(batch));
        self.timelines.into_iter().zip(self.seen)
    }
}

impl Seen {
    fn count(&self) -> usize {
        self.times.values().map(Vec::len).sum()
    }

    /// Events a millisecond. Each partition's sample spans a time of its own.
    fn rate(&self) -> Option<f64> {
        let rate = |times: &Vec<Millis>| {
            crate::stats::ratio(times.len() as f64 - 1.0, (times.iter().max()? - times.iter().min()?) as f64)
        };
        self.times.values().filter_map(rate).reduce(|a, b| a + b)
    }

    /// How far each event is behind the latest before it in its partition, sorted.
    fn delays(&self) -> Vec<f64> {
        let behind = |latest: &mut Millis, &time: &Millis| {
            *latest = time.max(*latest);
            Some((*latest - time) as f64)
        };
        let mut delays: Vec<f64> =
            self.times.values().flat_map(|times| times.iter().scan(Millis::MIN, behind)).collect();
        delays.sort_unstable_by(f64::total_cmp);
        delays
    }

    fn with_ids(&self) -> usize {
        let ids = self.batches.iter().filter_map(|batch| batch.texts(Role::Id.name())).flatten();
        ids.filter(|id| id.is_some_and(|id| !id.is_empty())).count()
    }
}

pub fn check(
    cluster: &Cluster,
    topic: &str,
    format: &mut Format,
    plans: &Plans,
    most: usize,
    findings: &mut Findings,
) -> Result<()> {
    let mut events = Readers::new(plans, |timeline| timeline.events_on(topic));
    let mut labels = Readers::new(plans, |timeline| timeline.labels_on(topic));
    if events.timelines.is_empty() && labels.timelines.is_empty() {
        findings.warn("its records are not tried until its model's failure above is mended");
        return Ok(());
    }
    let records = latest_records(cluster, topic, most)?;
    if records.is_empty() {
        findings.warn("it holds no records yet; run this again when it does");
        return Ok(());
    }
    format.unpacker.reads_keys = Intake::new(plans, topic).reads_keys();
    let (mut refused, mut paths, mut all, mut envelopes, now) = (BTreeMap::new(), BTreeSet::new(), 0, 0, wall_clock());
    for sampled in &records {
        let mut take = |parcel: &Parcel, is_surveyed: bool| {
            if is_surveyed {
                comparison::collect_paths(parcel, &mut paths);
                envelopes += usize::from(parcel.looks_like_a_cloud_event());
            }
            let taken =
                if events.timelines.is_empty() { Err(Reason::Label.into()) } else { events.take(parcel, sampled, now) };
            match taken {
                Err(refusal) if refusal.reason.is_ignored() && !labels.timelines.is_empty() => {
                    labels.take(parcel, sampled, now)
                }
                _ => taken,
            }
        };
        format.unpack(&sampled.record, |parcel| {
            all += 1;
            if let Err(refusal) = parcel.and_then(|parcel| take(parcel, all <= SURVEYED_EVENTS)) {
                refused.entry(refusal.reason).or_insert((0, sampled, refusal)).0 += 1;
            }
        })?;
        if all >= EVENTS_PER_RECORD * most {
            break;
        }
    }

    if envelopes > 0 {
        findings.warn(format!("its messages are CloudEvents; to read their data, id and time, set formats: {{{topic}: {{envelope: cloudevents}}}}"));
    }
    for (messages, Sampled { partition, offset, .. }, refusal) in refused.values() {
        let outcome = if refusal.reason.is_ignored() { "ignored" } else { "rejected" };
        let line = format!(
            "{messages} of {all} would be {outcome}: {refusal} (first at partition {partition}, offset {offset})"
        );
        match refusal.reason {
            reason if reason.is_ignored() => findings.ok(line),
            _ if 10 * messages > all => findings.fail(line),
            _ => findings.warn(line),
        }
    }
    for (timeline, seen) in events.finish() {
        if seen.count() == 0 {
            findings.fail(format!(
                "{}: none of the latest records is its event; check its name, `fields` and `features_under`",
                timeline.name()
            ));
            continue;
        }
        findings.ok(format!("{}: {} read", timeline.name(), count(seen.count() as u64, "event")));
        pace(&timeline.newest().model, &seen, findings);
        lateness(&timeline.newest().model, &seen, findings);
        comparison::check(timeline.newest(), &seen.batches, &paths, findings);
    }
    for (timeline, seen) in labels.finish() {
        match (seen.count(), seen.with_ids()) {
            (0, _) => findings.warn(format!("{}: none of the latest records is its label", timeline.name())),
            (_, 0) => {
                findings.fail(format!("{}: its labels have no id to join by; set labels.fields.id", timeline.name()))
            }
            (_, labels) => findings.ok(format!("{}: {} read", timeline.name(), count(labels as u64, "label"))),
        }
    }
    Ok(())
}

fn pace(model: &ModelConfig, seen: &Seen, findings: &mut Findings) {
    let name = &model.name;
    if model.labels.topic.is_some() && seen.with_ids() == 0 {
        findings.fail(format!("{name}: its events have no id to join labels by; set fields.id"));
    }
    let Some(rate) = seen.rate() else { return };
    let per_check = rate * model.check_every.0 as f64;
    let line = format!(
        "{name}: about {} events come between checks, which are {} apart",
        number(per_check.round()),
        model.check_every
    );
    if per_check < FEWEST_ROWS {
        findings.warn(format!("{line}; a window needs {FEWEST_ROWS}, so only the longer ones will judge"));
    } else {
        findings.ok(line);
    }
    if model.labels.topic.is_some() {
        let waiting = size(rate * model.labels.max_delay.0 as f64 * JOIN_ENTRY_BYTES);
        findings.ok(format!("{name}: predictions that wait for labels take about {waiting}; past half of join.disk_budget_gb a sample is joined"));
    }
}

fn lateness(model: &ModelConfig, seen: &Seen, findings: &mut Findings) {
    let (name, delays, allowed) = (&model.name, seen.delays(), model.lateness);
    // One event in a thousand may be late, so that a stray one does not hold back every check.
    let needed = crate::stats::quantile(&delays, 0.999).unwrap_or_default();
    let needed = Span((needed / SECOND as f64).ceil() as Millis * SECOND);
    if needed <= allowed {
        findings.ok(format!("{name}: the order of its events needs a lateness of {needed}, and it has {allowed}"));
    } else {
        let share = delays.iter().filter(|&&delay| delay > allowed.0 as f64).count() as f64 / delays.len() as f64;
        findings.warn(format!(
            "{name}: {} of its events are more than {allowed} out of order; set lateness: {needed}",
            percent(share)
        ));
    }
}
