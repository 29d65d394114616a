//! Records that wait for their transaction.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde::Serialize;

use super::Topics;
use super::chunks::RECORD_BYTES;
use crate::alerts::Alert;
use crate::codec;
use crate::engine::{Message, Part};
use crate::results::Results;

struct Outgoing {
    topic: String,
    partition: Option<i32>,
    key: Vec<u8>,
    value: Option<Vec<u8>>,
    headers: Option<OwnedHeaders>,
}

#[derive(Default)]
pub struct Outbox {
    records: Vec<Outgoing>,
    bytes: usize,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, topic: &str, partition: Option<i32>, key: impl Into<Vec<u8>>, value: Option<Vec<u8>>) {
        self.bytes += value.as_ref().map_or(0, Vec::len);
        self.records.push(Outgoing { topic: topic.to_owned(), partition, key: key.into(), value, headers: None });
    }

    pub fn json(&mut self, topic: &str, key: &str, value: &impl Serialize) {
        self.push(
            topic,
            None,
            key,
            Some(serde_json::to_vec(value).expect("driftline's own types serialise into memory")),
        );
    }

    /// A part that is too large for one record goes as several that add up to it.
    pub fn message(&mut self, topics: &Topics, partition: i32, message: Message) {
        let pieces = match message {
            Message::Part(mut part) => {
                let pieces = std::mem::take(&mut part.summary).split(RECORD_BYTES);
                pieces.into_iter().map(|summary| Message::Part(Part { summary, ..part.clone() })).collect()
            }
            whole => vec![whole],
        };
        pieces.iter().for_each(|piece| self.push(&topics.summaries, Some(partition), [], Some(codec::encode(piece))));
    }

    /// In the binary mode of the CloudEvents binding for Kafka.
    pub fn alert(&mut self, topics: &Topics, alert: &Alert) {
        self.json(&topics.alerts, &alert.incident, alert);
        let attributes = [
            ("ce_specversion", "1.0".to_owned()),
            ("ce_id", alert.id.clone()),
            ("ce_source", format!("/driftline/{}", topics.alerts)),
            ("ce_type", format!("driftline.{}.{}", alert.kind.name(), alert.status.name())),
            ("ce_subject", alert.model.clone()),
            ("ce_time", alert.checked_at.to_string()),
            ("content-type", "application/json".to_owned()),
        ];
        let add =
            |headers: OwnedHeaders, (key, value): &(&str, String)| headers.insert(Header { key, value: Some(value) });
        self.records
            .last_mut()
            .into_iter()
            .for_each(|record| record.headers = Some(attributes.iter().fold(OwnedHeaders::new(), add)));
    }

    /// As JSON arrays of rows.
    pub fn results(&mut self, topics: &Topics, results: &Results) {
        let mut arrays: Vec<Vec<u8>> = Vec::new();
        results.for_each_json(|row| match arrays.last_mut().filter(|array| array.len() < RECORD_BYTES) {
            Some(array) => {
                array.push(b',');
                array.extend_from_slice(row);
            }
            None => arrays.push([b"[", row].concat()),
        });
        for mut array in arrays {
            array.push(b']');
            self.push(&topics.results, None, results.model.as_str(), Some(array));
        }
    }

    pub fn records(&self) -> impl Iterator<Item = BaseRecord<'_, [u8], [u8]>> {
        self.records.iter().map(|Outgoing { topic, partition, key, value, headers }| BaseRecord {
            partition: *partition,
            key: Some(key.as_slice()).filter(|key| !key.is_empty()),
            payload: value.as_deref(),
            headers: headers.clone(),
            ..BaseRecord::to(topic)
        })
    }
}
