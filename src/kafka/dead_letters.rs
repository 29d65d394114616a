//! What is written of a rejected message.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use super::client::Partition;
use super::outbox::Outbox;
use super::reader::Record;
use super::service::Shared;
use super::trouble::Throttle;
use crate::input::message::Record as _;
use crate::input::{Reason, Refusal};
use crate::limits;

#[derive(Serialize)]
struct DeadLetter<'a> {
    reason: &'static str,
    explanation: String,
    topic: &'a str,
    partition: i32,
    offset: i64,
    bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_base64: Option<String>,
}

pub struct DeadLetters<'a> {
    shared: &'a Shared,
    /// What the log calls a message.
    noun: &'static str,
    throttles: BTreeMap<Reason, Throttle>,
}

impl<'a> DeadLetters<'a> {
    pub fn new(shared: &'a Shared, noun: &'static str) -> Self {
        Self { shared, noun, throttles: BTreeMap::new() }
    }

    /// Puts a letter in the outbox, and now and then a line in the log.
    #[cold]
    pub fn write(&mut self, refusal: &Refusal, (topic, partition): &Partition, record: &Record, outbox: &mut Outbox) {
        let (reason, offset, payload) = (refusal.reason.name(), record.offset(), record.payload());
        let quoted = || STANDARD.encode(&payload[..payload.len().min(limits::DEAD_LETTER_BYTES)]);
        let letter = DeadLetter {
            reason,
            explanation: refusal.to_string(),
            topic,
            partition: *partition,
            offset,
            bytes: payload.len(),
            payload_base64: self.shared.cluster.0.dead_letter_payloads.then(quoted),
        };
        outbox.json(&self.shared.topics.dead_letters, "", &letter);
        if let Some(unlogged) = self.throttles.entry(refusal.reason).or_default().admit() {
            tracing::warn!(topic, partition, offset, reason, unlogged, "rejected {}: {refusal}", self.noun);
        }
    }
}
