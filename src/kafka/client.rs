//! Kafka clients, made from the user's settings and driftline's own.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use rdkafka::client::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseRecord, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::outbox::Outbox;
use super::trouble::{blindness_of, explain, log_trouble};
use crate::blindness::Blindness;
use crate::config::KafkaConfig;
use crate::secrets;

pub const TIMEOUT: Duration = Duration::from_secs(10);

/// A partition of a topic.
pub type Partition = (String, i32);

/// Settings that the guarantees rest on.
const RESERVED: [&str; 10] = [
    "acks",
    "auto.offset.reset",
    "bootstrap.servers",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "isolation.level",
    "transactional.id",
];

/// Says what is wrong with one of `kafka.properties`, without quoting its value.
pub fn check_property(key: &str, value: &str) -> Result<(), String> {
    if ["password", "secret", "key.pem", "oauthbearer.config"].iter().any(|ending| key.ends_with(ending)) {
        secrets::remember(value);
    }
    if RESERVED.contains(&key) {
        return Err("driftline sets this itself; remove it".to_owned());
    }
    match ClientConfig::new().set(key, value).create_native_config() {
        Err(KafkaError::ClientConfig(_, problem, _, _)) => {
            let problem = problem.replace(&format!("\"{value}\""), "\"…\"");
            Err(format!(
                "librdkafka refuses it: {}",
                if value.len() > 3 { problem.replace(value, "…") } else { problem }
            ))
        }
        Err(_) => Err("librdkafka refuses it".to_owned()),
        Ok(_) => Ok(()),
    }
}

/// Sends librdkafka's messages to the log, and keeps the first delivery that failed.
#[derive(Default)]
pub struct Logger {
    undelivered: Mutex<Option<KafkaError>>,
}

impl Logger {
    pub fn take_failure(&self) -> Result<(), KafkaError> {
        self.undelivered.lock().ok().and_then(|mut failure| failure.take()).map_or(Ok(()), Err)
    }
}

impl ClientContext for Logger {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // Each client is given all properties, and would complain of those meant for the other sort.
        if facility != "CONFWARN" && (level as u8) <= RDKafkaLogLevel::Warning as u8 {
            log_trouble(message);
        } else {
            tracing::debug!("Kafka: {}", secrets::scrub(message));
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::PartitionEOF) {
            log_trouble(reason);
        }
        error.rdkafka_error_code().and_then(blindness_of).into_iter().for_each(Blindness::report);
    }
}

impl ConsumerContext for Logger {}

impl ProducerContext for Logger {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let (Err((error, _)), Ok(mut failure)) = (result, self.undelivered.lock()) {
            failure.get_or_insert_with(|| error.clone());
        }
    }
}

pub struct Producer(pub(super) Arc<ThreadedProducer<Logger>>);

impl Producer {
    /// Waits while the client's queue is full.
    pub fn send(&self, mut record: BaseRecord<'_, [u8], [u8]>) -> Result<()> {
        loop {
            match self.0.send(record) {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), returned)) => record = returned,
                sent => {
                    return sent.map_err(|(error, record)| {
                        anyhow::Error::new(error).context(format!("cannot write to {}", record.topic))
                    });
                }
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Writes an outbox, and waits until the brokers have it.
    pub(super) fn deliver(&self, outbox: &Outbox, timeout: Duration) -> Result<()> {
        outbox.records().try_for_each(|record| self.send(record))?;
        self.flush(timeout)
    }

    /// Adds offsets to the open transaction. The library's call has no deadline of its own, and can wait for ever after
    /// a lost connection, so it runs on a thread that can be left behind. The next producer fences this one.
    pub fn send_offsets(&self, offsets: TopicPartitionList, group: ConsumerGroupMetadata) -> Result<()> {
        use rdkafka::producer::Producer as _;
        let (producer, (done, outcome)) = (self.0.clone(), mpsc::sync_channel(1));
        let send = move || done.send(producer.send_offsets_to_transaction(&offsets, &group, TIMEOUT));
        std::thread::Builder::new().name("offsets".to_owned()).spawn(send)?;
        Ok(outcome.recv_timeout(TIMEOUT).context("the brokers did not take the offsets in time")??)
    }

    /// Waits until every record is acknowledged, and fails if one was not.
    pub fn flush(&self, timeout: Duration) -> Result<()> {
        use rdkafka::producer::Producer as _;
        let started = Instant::now();
        // The library's own flush polls in steps of 100 ms, which would be added to every alert's delay.
        while self.0.flush(Duration::ZERO).is_err() {
            anyhow::ensure!(started.elapsed() < timeout, "the brokers did not acknowledge a write within {timeout:?}");
            std::thread::sleep(Duration::from_millis(1));
        }
        self.0.context().take_failure().context("the brokers refused a write")
    }
}

/// The way to a cluster.
#[derive(Clone)]
pub struct Cluster(pub KafkaConfig);

impl Cluster {
    /// The user's properties replace any of `settings` that is not reserved.
    pub(super) fn config(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.0.brokers)
            .set("client.id", &self.0.prefix)
            .set("enable.metrics.push", "false");
        // The bundled OpenSSL does not know where this system keeps its authorities.
        for (location, inline) in [("ssl.ca.location", "ssl.ca.pem"), ("https.ca.location", "https.ca.pem")] {
            if !self.0.properties.contains_key(inline) {
                config.set(location, "probe");
            }
        }
        config.extend(
            settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).chain(self.0.properties.clone()),
        );
        config.set_log_level(RDKafkaLogLevel::Info);
        config
    }

    pub fn producer(&self, settings: &[(&str, &str)]) -> Result<Producer> {
        let own =
            [("enable.idempotence", "true"), ("queue.buffering.max.kbytes", "32768"), ("message.timeout.ms", "10000")];
        Ok(Producer(Arc::new(self.config(&[&own, settings].concat()).create_with_context(Logger::default())?)))
    }

    pub(super) fn consumer<C: ConsumerContext>(
        &self,
        group: &str,
        settings: &[(&str, &str)],
        context: C,
    ) -> Result<BaseConsumer<C>> {
        let group = format!("{}.{group}", self.0.prefix);
        let own = [
            ("group.id", group.as_str()),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "earliest"),
            ("enable.partition.eof", "true"),
            ("fetch.queue.backoff.ms", "5"),
            ("queued.max.messages.kbytes", "8192"),
        ];
        Ok(self.config(&[&own, settings].concat()).create_with_context(context)?)
    }

    /// A consumer that joins no group, for reading a topic from its start.
    pub fn scanner(&self) -> Result<BaseConsumer<Logger>> {
        self.consumer("scan", &[("fetch.wait.max.ms", "100")], Logger::default())
    }

    /// The number of partitions of a topic that must exist.
    pub fn partitions(&self, topic: &str) -> Result<i32> {
        let probe = self.probe()?;
        let found = partition_count(&probe, topic)
            .with_context(|| format!("the brokers are {}", self.0.brokers))
            .map_err(|error| explain(error, &probe))?;
        found.with_context(|| format!("the topic {topic} does not exist; create it first"))
    }

    /// A client that sees past open transactions, and so knows where partitions truly end.
    pub(super) fn probe(&self) -> Result<BaseConsumer<Logger>> {
        Ok(self.config(&[("isolation.level", "read_uncommitted")]).create_with_context(Logger::default())?)
    }
}

pub fn partition_list<'a>(offsets: impl IntoIterator<Item = (&'a Partition, Offset)>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), offset) in offsets {
        list.add_partition_offset(topic, *partition, offset)?;
    }
    Ok(list)
}

/// Asks the brokers for each partition's beginning, its end, or the first offset from a time given as an offset.
/// A partition with nothing from that time on is left out.
pub fn look_up<'a, C: ConsumerContext>(
    client: &BaseConsumer<C>,
    partitions: impl IntoIterator<Item = &'a Partition>,
    which: Offset,
) -> Result<BTreeMap<Partition, i64>> {
    let (asked, mut found) =
        (partition_list(partitions.into_iter().map(|partition| (partition, which)))?, BTreeMap::new());
    if asked.count() == 0 {
        return Ok(found);
    }
    let started = Instant::now();
    let answers = loop {
        match client.offsets_for_times(asked.clone(), TIMEOUT) {
            // A partition that is new, or is changing its leader, refuses for a moment.
            Err(_) if started.elapsed() < TIMEOUT => std::thread::sleep(Duration::from_millis(100)),
            answers => break answers.context("cannot look up offsets")?,
        }
    };
    for answer in answers.elements() {
        answer.error().with_context(|| format!("cannot look up the offsets of {}", answer.topic()))?;
        if let Offset::Offset(offset) = answer.offset() {
            found.insert((answer.topic().to_owned(), answer.partition()), offset);
        }
    }
    Ok(found)
}

/// The number of a topic's partitions, or `None` when it does not exist.
pub fn partition_count<C: ConsumerContext>(client: &BaseConsumer<C>, topic: &str) -> Result<Option<i32>> {
    let metadata = client.fetch_metadata(Some(topic), TIMEOUT).context("cannot reach the brokers")?;
    match metadata.topics().first().map(|found| (found.error().map(RDKafkaErrorCode::from), found.partitions().len())) {
        Some((None, partitions @ 1..)) => Ok(Some(partitions as i32)),
        Some((Some(error), _))
            if !matches!(error, RDKafkaErrorCode::UnknownTopicOrPartition | RDKafkaErrorCode::LeaderNotAvailable) =>
        {
            Err(KafkaError::MetadataFetch(error)).with_context(|| format!("cannot describe the topic {topic}"))
        }
        _ => Ok(None),
    }
}
