//! Has a served model judge items of the review queue. Their features are read again from the input topic, so that
//! driftline stores none.

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::sample::{latest_records, records_at};
use super::{Cluster, Formats};
use crate::config::{BadSetting, Config, EndpointConfig, ModelConfig, Role};
use crate::endpoint::{Endpoint, Output, Row, ScoreOrder, are_scores, take_as_scores};
use crate::engine::{Plan, Timeline};
use crate::input::message::{OwnedRecord, Parcel};
use crate::input::{Input, Schema, Type, value};
use crate::lenient_json;
use crate::review::{Entry, ItemName, Verdict};

const KEY: &str = "validator.endpoint";
const REHEARSED: usize = 100;

pub struct Validator {
    settings: EndpointConfig,
    endpoint: Endpoint,
    features: Vec<String>,
    cluster: Cluster,
    formats: Formats,
}

/// How a validator did on some ordinary events.
pub struct Rehearsal {
    pub sent: usize,
    pub answered: usize,
    /// For each class that both it and the model named, whether that was the same.
    pub agreements: Vec<bool>,
}

/// Gives `each` the events of a record in turn. One that cannot be read is null.
fn unpack(
    formats: &mut Formats,
    topic: &str,
    record: &OwnedRecord,
    mut each: impl FnMut(Option<&Parcel>, &Value),
) -> Result<()> {
    let format = formats.of(topic);
    format.unpacker.reads_keys = true;
    format.unpack(record, |parcel| {
        let parcel = parcel.ok();
        each(parcel, &parcel.and_then(|parcel| lenient_json::parse(&parcel.to_json().ok()?)).unwrap_or_default())
    })
}

/// An event's features as it has them, and null for those that it lacks.
fn features_of(parcel: Option<&Parcel>, event: &Value, schema: &Schema, names: &[String]) -> Row {
    let value = |name: &String| {
        let outside = schema.outside.iter().find(|(own, _)| own == name).zip(parcel);
        let outside =
            outside.and_then(|((_, source), parcel)| parcel.record.read(source, |text| value::id_text(text).into()));
        let paths = schema.paths(&Input { name: name.clone(), kind: Type::Text });
        outside.or_else(|| paths.iter().find_map(|path| lenient_json::at(event, path)).cloned()).unwrap_or_default()
    };
    names.iter().map(|name| (name.clone(), value(name))).collect()
}

impl Validator {
    /// `None` unless the model has a validator with an endpoint.
    pub fn new(config: &Config, model: &ModelConfig) -> Result<Option<Self>> {
        let Some((settings, endpoint)) = model.validator.as_ref().and_then(|own| Some((own, own.endpoint.as_ref()?)))
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            settings: endpoint.clone(),
            endpoint: Endpoint::new(endpoint).map_err(|error| BadSetting::found_under(error, KEY))?,
            features: settings.features.clone(),
            cluster: Cluster(config.kafka()?.clone()),
            formats: Formats::new(config)?,
        }))
    }

    /// An item whose event has been deleted, or which the model refuses, gets no verdict.
    pub fn judge(&mut self, items: &[(ItemName, Entry)], timeline: &Timeline) -> Result<Vec<Verdict>> {
        let places =
            items.iter().map(|(_, entry)| ((entry.topic.clone(), entry.position.partition), entry.position.offset));
        let (mut found, mut rows) = (Vec::new(), Vec::new());
        for ((name, entry), record) in items.iter().zip(records_at(&self.cluster, places)?) {
            let (Some(record), mut index) = (record, 0) else { continue };
            unpack(&mut self.formats, &entry.topic, &record, |parcel, event| {
                if index == entry.position.index && !event.is_null() {
                    found.push(*name);
                    rows.push(features_of(parcel, event, &timeline.schema, &self.features));
                }
                index += 1;
            })?;
        }
        self.ask(found, &rows, timeline.newest())
    }

    fn ask(&self, names: Vec<ItemName>, rows: &[Row], plan: &Plan) -> Result<Vec<Verdict>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let classes = &plan.edition("").profile.basis.classes;
        let order = ScoreOrder::new(&self.settings, plan.model.task, classes).map_err(|bad| bad.under(KEY))?;
        let arranged = |(name, output): (_, Option<Output>)| {
            output.map(|output| (name, Output { scores: order.arrange(&output.scores), ..output }))
        };
        let answered = names.into_iter().zip(self.endpoint.predict_some(rows)?);
        let (names, mut outputs): (Vec<_>, Vec<_>) = answered.filter_map(arranged).unzip();
        if are_scores(plan.model.task, &outputs) {
            take_as_scores(&mut outputs);
        }
        let mut read: Vec<_> =
            names.into_iter().zip(&outputs).map(|(name, output)| Verdict::of_output(name, output, plan)).collect();
        if read.iter().any(Result::is_ok) {
            read.retain(Result::is_ok);
        }
        read.into_iter().collect::<Result<_, _>>().map_err(|problem| anyhow!("its answer is of no use: {problem}"))
    }

    /// Sends some of the topic's latest events, doubtful or not.
    pub fn rehearse(&mut self, timeline: &Timeline) -> Result<Rehearsal> {
        let (plan, schema, mut rows, mut said) = (timeline.newest(), &timeline.schema, Vec::new(), Vec::new());
        for topic in plan.model.event_topics() {
            for sampled in latest_records(&self.cluster, topic, REHEARSED)? {
                unpack(&mut self.formats, topic, &sampled.record, |parcel, event| {
                    let role = |role| lenient_json::at(event, schema.path_of(role)).cloned().unwrap_or_default();
                    let output = Output { prediction: role(Role::Prediction), scores: Vec::new() };
                    let is_own = role(Role::Model).as_str().is_none_or(|name| name == timeline.name());
                    let row = features_of(parcel, event, schema, &self.features);
                    if is_own && rows.len() < REHEARSED && !row.values().all(Value::is_null) {
                        said.push(Verdict::of_output(ItemName { check: 0, number: rows.len() }, &output, plan));
                        rows.push(row);
                    }
                })?;
            }
        }
        let verdicts = self.ask((0..rows.len()).map(|number| ItemName { check: 0, number }).collect(), &rows, plan)?;
        let agrees = |verdict: &Verdict| Some(said[verdict.item.number].as_ref().ok()?.label == verdict.label);
        let agreements = verdicts.iter().filter(|_| plan.model.task.is_classifier()).filter_map(agrees).collect();
        Ok(Rehearsal { sent: rows.len(), answered: verdicts.len(), agreements })
    }
}
