//! Has a served model judge items of the review queue. Their features are read again from the input topic, so that
//! driftline stores none.

use anyhow::{Result, anyhow};
use serde_json::{Map, Value};

use super::sample::records_at;
use super::{Cluster, Formats};
use crate::config::{BadSetting, Config, ModelConfig};
use crate::endpoint::{Endpoint, are_scores, take_as_scores};
use crate::engine::Timeline;
use crate::input::message::Parcel;
use crate::input::{Input, Schema, Type, value};
use crate::lenient_json;
use crate::review::{Entry, ItemName, Verdict};

pub struct Validator {
    endpoint: Endpoint,
    features: Vec<String>,
    cluster: Cluster,
    formats: Formats,
}

/// An event's features as it has them, and null for those that it lacks.
fn features_of(parcel: &Parcel, schema: &Schema, names: &[String]) -> Option<Map<String, Value>> {
    let event = lenient_json::parse(&parcel.to_json().ok()?)?;
    let value = |name: &String| {
        let outside = schema.outside.iter().find(|(own, _)| own == name);
        let outside = outside.and_then(|(_, source)| parcel.record.read(source, |text| value::id_text(text).into()));
        let paths = schema.paths(&Input { name: name.clone(), kind: Type::Text });
        outside.or_else(|| paths.iter().find_map(|path| lenient_json::at(&event, path)).cloned()).unwrap_or_default()
    };
    Some(names.iter().map(|name| (name.clone(), value(name))).collect())
}

impl Validator {
    /// `None` unless the model has a validator with an endpoint.
    pub fn new(config: &Config, model: &ModelConfig) -> Result<Option<Self>> {
        let Some((settings, endpoint)) = model.validator.as_ref().and_then(|own| Some((own, own.endpoint.as_ref()?)))
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            endpoint: Endpoint::new(endpoint).map_err(|error| BadSetting::found_under(error, "validator.endpoint"))?,
            features: settings.features.clone(),
            cluster: Cluster(config.kafka()?.clone()),
            formats: Formats::new(config)?,
        }))
    }

    /// An item whose event has been deleted, or which the model refuses, gets no verdict.
    pub fn judge(&mut self, items: &[(ItemName, Entry)], timeline: &Timeline) -> Result<Vec<Verdict>> {
        let plan = timeline.newest();
        let basis = &plan.edition("").profile.basis;
        let places =
            items.iter().map(|(_, entry)| ((entry.topic.clone(), entry.position.partition), entry.position.offset));
        let (mut found, mut rows) = (Vec::new(), Vec::new());
        for ((name, entry), record) in items.iter().zip(records_at(&self.cluster, places)?) {
            let (Some(record), mut index) = (record, 0) else { continue };
            let format = self.formats.of(&entry.topic);
            format.unpacker.reads_keys = true;
            format.unpack(&record, |parcel| {
                let own = parcel.ok().filter(|_| index == entry.position.index);
                if let Some(row) = own.and_then(|parcel| features_of(parcel, &timeline.schema, &self.features)) {
                    found.push(*name);
                    rows.push(row);
                }
                index += 1;
            })?;
        }
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let answered = found.into_iter().zip(self.endpoint.predict_some(&rows)?);
        let (names, mut outputs): (Vec<_>, Vec<_>) =
            answered.filter_map(|(name, output)| Some((name, output?))).unzip();
        if are_scores(plan.model.task, &outputs) {
            take_as_scores(&mut outputs);
        }
        let mut read: Vec<_> = names
            .into_iter()
            .zip(&outputs)
            .map(|(name, output)| Verdict::of_output(name, output, &basis.classes, plan))
            .collect();
        if read.iter().any(Result::is_ok) {
            read.retain(Result::is_ok);
        }
        read.into_iter().collect::<Result<_, _>>().map_err(|problem| anyhow!("its answer is of no use: {problem}"))
    }
}
