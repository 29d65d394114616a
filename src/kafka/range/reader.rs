//! Reads a model's events and labels from a time on, each as JSON that also holds what its record says.

use std::collections::{BTreeMap, HashMap};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use anyhow::Result;
use rdkafka::Offset;
use serde_json::Value;

use crate::config::{Config, ModelConfig, Role};
use crate::input::message::Parcel;
use crate::input::{Decoder, Input, Reason, Refusal, Schema, Type, value};
use crate::kafka::client::look_up;
use crate::kafka::sample::{Sampled, records_since};
use crate::kafka::{Cluster, Formats};
use crate::lenient_json;
use crate::time::{self, HOUR, Millis};

/// A partition is left after this many in a row from well past the range. A few wild timestamps must not end it.
const PAST_THE_END: u32 = 1000;

/// An event or a label.
pub struct Found {
    pub time: Millis,
    /// Empty if it has none, as is the version.
    pub id: String,
    pub version: String,
    pub json: Vec<u8>,
}

pub fn entry(key: &str, value: impl Into<Value>) -> String {
    format!("{}:{}", Value::from(key), value.into())
}

/// Decodes the few roles that choosing and joining need.
struct Roles {
    schema: Arc<Schema>,
    decoder: Decoder,
}

impl Roles {
    /// The models that share the topic are needed to tell whose an event is.
    fn new(own: Schema, others: impl Iterator<Item = Schema>) -> Self {
        let schemas: Vec<_> = [own].into_iter().chain(others).map(Arc::new).collect();
        Self { decoder: Decoder::new(&schemas), schema: schemas[0].clone() }
    }

    fn read(&mut self, parcel: &Parcel, kafka_time: Option<Millis>) -> Result<Found, Refusal> {
        let (record, text) = (parcel.record, |bytes: &[u8]| value::id_text(bytes).into_owned());
        let attribute = |name| record.header(name).filter(|_| parcel.is_cloud_event).map(text);
        let stamp = attribute("ce_time").and_then(|stamp| time::parse(&stamp)).or(kafka_time);
        // The later of two values counts, so these come first and those that `fields` places outside come last.
        let mut entries = Vec::from_iter(stamp.map(|stamp| entry(self.schema.path_of(Role::Timestamp), stamp)));
        entries.extend(attribute("ce_id").map(|id| entry(self.schema.path_of(Role::Id), id)));
        let outside =
            self.schema.outside.iter().filter_map(|(name, source)| Some(entry(name, record.read(source, text)?)));
        let own = parcel.to_json()?;
        let own =
            own.trim_ascii().strip_prefix(b"{").and_then(|rest| rest.strip_suffix(b"}")).ok_or(Reason::NotAnEvent)?;
        let outside: Vec<_> = outside.collect();
        let all =
            entries.iter().map(String::as_bytes).chain([own.trim_ascii()]).chain(outside.iter().map(String::as_bytes));
        let json = [b"{", &all.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&b',')[..], b"}"].concat();
        let event = self.decoder.decode(&json)?;
        if event.model != 0 {
            return Err(Reason::OtherModel.into());
        }
        let row = self.decoder.keep(event).or_else(|| Some(self.decoder.drain().next()?.1)).ok_or(Reason::Empty)?;
        let version = row.categories(Role::Version.name()).and_then(|all| all.name(all.codes.value(0)));
        Ok(Found {
            time: stamp.filter(|_| event.time == value::NO_TIME).unwrap_or(event.time),
            id: row.texts(Role::Id.name()).map_or("", |ids| ids.value(0)).to_owned(),
            version: value::whole_number(version.unwrap_or_default()).to_owned(),
            json,
        })
    }
}

pub struct Reader<'a> {
    config: &'a Config,
    model: &'a ModelConfig,
    cluster: Cluster,
    formats: Formats,
    /// The messages among the events that could not be read.
    pub unreadable: u64,
}

impl<'a> Reader<'a> {
    pub fn new(config: &'a Config, model: &'a ModelConfig) -> Result<Self> {
        Ok(Self {
            config,
            model,
            cluster: Cluster(config.kafka()?.clone()),
            formats: Formats::new(config)?,
            unreadable: 0,
        })
    }

    fn roles(&self, topic: &String, of_labels: bool) -> Roles {
        let others = self.config.models.iter().filter(|other| other.name != self.model.name);
        if of_labels {
            let sharing = others.filter(|other| other.labels.topic.as_ref() == Some(topic));
            return Roles::new(Schema::for_labels(self.model), sharing.map(Schema::for_labels));
        }
        let sharing = others.filter(|other| other.event_topics().contains(topic));
        // The outputs tell an event with its label inline from a label alone.
        let roles = [(Role::Id, Type::Text), (Role::Prediction, Type::Items), (Role::Score, Type::Number)];
        let own = Schema::new(self.model, roles.map(|(role, kind)| Input::role(role, kind)));
        Roles::new(own, sharing.map(|other| Schema::new(other, [])))
    }

    /// Gives `each` what every record holds. A break ends the record's partition.
    fn scan(
        &mut self,
        topic: &str,
        roles: &mut Roles,
        since: Millis,
        mut each: impl FnMut(&Sampled, Vec<Result<Found, Refusal>>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let format = self.formats.of(topic);
        format.unpacker.reads_keys = true;
        records_since(&self.cluster, topic, since, |sampled| {
            let mut held = Vec::new();
            format.unpack(&sampled.record, |parcel| {
                held.push(parcel.and_then(|parcel| roles.read(parcel, sampled.kafka_time)))
            })?;
            each(&sampled, held)
        })
    }

    pub fn events(&mut self, times: &Range<Millis>, mut each: impl FnMut(Found) -> Result<()>) -> Result<()> {
        // No event is accepted that is further ahead of its record's time.
        let (since, mut unreadable) = (times.start - self.model.clock_tolerance(), 0);
        for topic in self.model.event_topics() {
            let mut end = End::at(times.end + self.model.lateness.0.max(HOUR));
            self.scan(topic, &mut self.roles(topic, false), since, |sampled, held| {
                for found in held {
                    match found {
                        Ok(found) if end.sees(sampled, found.time) && times.contains(&found.time) => each(found)?,
                        Ok(_) => {}
                        Err(refusal) => unreadable += u64::from(!refusal.reason.is_ignored()),
                    }
                }
                Ok(end.flow(sampled))
            })?;
        }
        self.unreadable += unreadable;
        Ok(())
    }

    /// The labels that may belong to the events of `times`, each with its value. A break ends a partition.
    pub fn labels(
        &mut self,
        times: &Range<Millis>,
        mut each: impl FnMut(Found, Value) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let Some(topic) = &self.model.labels.topic else { return Ok(()) };
        let (mut roles, mut end) = (self.roles(topic, true), End::at(times.end + self.model.labels.max_delay.0 + HOUR));
        let path = roles.schema.path_of(Role::Label).to_owned();
        // A label may be written a little before its prediction.
        self.scan(topic, &mut roles, times.start - HOUR, |sampled, held| {
            for found in held.into_iter().flatten().filter(|found| end.sees(sampled, found.time)) {
                if let Some(label) = value_at(&found.json, &path).filter(|_| !found.id.is_empty())
                    && each(found, label)?.is_break()
                {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(end.flow(sampled))
        })
    }

    /// If retention has deleted some of a topic, the time from which it is surely whole.
    pub fn whole_since(&mut self, topic: &String) -> Result<Option<Millis>> {
        let partitions: Vec<_> = (0..self.cluster.partitions(topic)?).map(|number| (topic.clone(), number)).collect();
        let firsts = look_up(&self.cluster.scanner()?, &partitions, Offset::Beginning)?;
        // A partition that has lost every record may have lost them until now.
        let cut =
            firsts.into_iter().filter(|&(_, first)| first > 0).map(|((_, number), _)| (number, time::wall_clock()));
        let mut oldest: BTreeMap<_, _> = cut.collect();
        if !oldest.is_empty() {
            let mut roles = self.roles(topic, !self.model.event_topics().contains(topic));
            self.scan(topic, &mut roles, 0, |sampled, held| {
                let time = held.into_iter().flatten().map(|found| found.time).min().or(sampled.kafka_time);
                oldest.entry(sampled.partition).and_modify(|oldest| *oldest = time.unwrap_or(*oldest));
                Ok(ControlFlow::Break(()))
            })?;
        }
        Ok(oldest.into_values().max())
    }
}

/// Tells when a partition has moved past a time for good.
struct End {
    time: Millis,
    /// By partition, how many in a row were past it.
    past: HashMap<i32, u32>,
}

impl End {
    fn at(time: Millis) -> Self {
        Self { time, past: HashMap::new() }
    }

    /// Whether this time is before the end.
    fn sees(&mut self, sampled: &Sampled, time: Millis) -> bool {
        let past = self.past.entry(sampled.partition).or_default();
        *past = if time < self.time { 0 } else { *past + 1 };
        *past == 0
    }

    fn flow(&self, sampled: &Sampled) -> ControlFlow<()> {
        let is_over = self.past.get(&sampled.partition).is_some_and(|&past| past >= PAST_THE_END);
        if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

fn value_at(event: &[u8], path: &str) -> Option<Value> {
    lenient_json::at(&lenient_json::parse(event)?, path).filter(|value| !value.is_null()).cloned()
}
