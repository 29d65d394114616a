//! Records of a topic, read without joining a group or committing an offset.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Offset};

use super::client::{Cluster, Logger, Partition, TIMEOUT, look_up, partition_list};
use super::trouble::{blindness_of, explain};
use crate::input::message::OwnedRecord;
use crate::time::Millis;

const MOST_BYTES: usize = 256 << 20;

type Offsets = BTreeMap<Partition, i64>;

pub struct Sampled {
    pub record: OwnedRecord,
    pub partition: i32,
    pub offset: i64,
    pub kafka_time: Option<Millis>,
}

impl Sampled {
    fn of(message: &BorrowedMessage) -> Self {
        let bytes = |bytes: Option<&[u8]>| bytes.unwrap_or_default().to_vec();
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        let record = OwnedRecord {
            topic: message.topic().to_owned(),
            key: bytes(message.key()),
            headers: headers.map(|header| (header.key.to_owned(), bytes(header.value))).collect(),
            payload: bytes(message.payload()),
        };
        let kafka_time = message.timestamp().to_millis().filter(|&time| time > 0);
        Self { record, partition: message.partition(), offset: message.offset(), kafka_time }
    }
}

/// Up to about `most` records, an equal share from each partition, which keeps its order.
pub fn latest_records(cluster: &Cluster, topic: &str, most: usize) -> Result<Vec<Sampled>> {
    let starts = |consumer: &BaseConsumer<Logger>, ends: &Offsets| {
        let mut firsts = look_up(consumer, ends.keys(), Offset::Beginning)?;
        firsts.retain(|at, first| *first < ends[at]);
        let share = most.div_ceil(firsts.len().max(1)) as i64;
        Ok(firsts.into_iter().map(|(at, first)| (at.clone(), first.max(ends[&at] - share))).collect())
    };
    let (mut records, mut bytes) = (Vec::new(), 0);
    scan(cluster, topic, starts, |sampled| {
        bytes += sampled.record.payload.len() + sampled.record.key.len();
        records.push(sampled);
        Ok(if bytes < MOST_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    Ok(records)
}

/// Gives `each` the records from a Kafka time on. A break ends the record's partition.
pub fn records_since(
    cluster: &Cluster,
    topic: &str,
    since: Millis,
    each: impl FnMut(Sampled) -> Result<ControlFlow<()>>,
) -> Result<()> {
    scan(cluster, topic, |consumer, ends| look_up(consumer, ends.keys(), Offset::Offset(since.max(0))), each)
}

/// The record at each of these offsets, unless it has been deleted.
pub fn records_at(
    cluster: &Cluster,
    places: impl Iterator<Item = (Partition, i64)>,
) -> Result<Vec<Option<OwnedRecord>>> {
    let settings = [("fetch.wait.max.ms", "10"), ("max.partition.fetch.bytes", "16384"), ("queued.min.messages", "1")];
    let consumer = cluster.consumer("scan", &settings, Logger::default())?;
    let read = |(partition, offset): (Partition, i64)| {
        consumer.assign(&partition_list([(&partition, Offset::Offset(offset))])?)?;
        let found = match consumer.poll(TIMEOUT).context("the brokers did not send it") {
            Ok(Err(KafkaError::PartitionEOF(_))) => Ok(None),
            found => found.and_then(|found| Ok(Some(Sampled::of(&found?)))),
        };
        let found = found.with_context(|| format!("cannot read {} [{}] at {offset}", partition.0, partition.1))?;
        Ok(found.filter(|found| found.offset == offset).map(|found| found.record))
    };
    places.map(read).collect()
}

/// Reads the partitions that `starts` chooses, up to where they end now.
fn scan(
    cluster: &Cluster,
    topic: &str,
    starts: impl FnOnce(&BaseConsumer<Logger>, &Offsets) -> Result<Offsets>,
    mut each: impl FnMut(Sampled) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let partitions: Vec<_> = (0..cluster.partitions(topic)?).map(|number| (topic.to_owned(), number)).collect();
    let consumer = cluster.scanner()?;
    let read = || {
        let ends = look_up(&consumer, &partitions, Offset::End)?;
        let starts = starts(&consumer, &ends)?;
        consumer.assign(&partition_list(starts.iter().map(|(at, &start)| (at, Offset::Offset(start))))?)?;
        let mut unread: BTreeMap<i32, i64> = starts.keys().map(|at| (at.1, ends[at])).collect();
        let mut progressed = Instant::now();
        while !unread.is_empty() {
            match consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    let (number, offset) = (message.partition(), message.offset());
                    let Some(&end) = unread.get(&number) else { continue };
                    if each(Sampled::of(&message))?.is_break() || offset + 1 >= end {
                        unread.remove(&number);
                        consumer.pause(&partition_list([(&(topic.to_owned(), number), Offset::Invalid)])?)?;
                    }
                    progressed = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => _ = unread.remove(&partition),
                Some(Err(error)) if error.rdkafka_error_code().and_then(blindness_of).is_some() => {
                    return Err(error.into());
                }
                _ if progressed.elapsed() > 2 * TIMEOUT => bail!("the brokers stopped sending its records"),
                _ => {}
            }
        }
        Ok(())
    };
    read().map_err(|error| explain(error, &consumer)).with_context(|| format!("cannot read {topic}"))
}
