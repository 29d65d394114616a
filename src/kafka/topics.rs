//! The topics that driftline writes.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rdkafka::admin::AdminOptions;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::RDKafkaErrorCode;

use super::admin;
use super::client::{Cluster, Logger, TIMEOUT, partition_count};
use crate::codec::stable_hash;
use crate::config::Config;
use crate::time::{DAY, Millis};

/// The models are spread over this many partitions, and so over at most this many replicas.
const MODEL_PARTITIONS: i32 = 12;

#[derive(Clone, Debug)]
pub struct Topics {
    pub plans: String,
    pub summaries: String,
    pub state: String,
    pub alerts: String,
    pub results: String,
    pub views: String,
    pub dead_letters: String,
    pub review: String,
    pub verdicts: String,
    pub corrections: String,
    has_review: bool,
    pub join: String,
    /// The partitions of `join`, and how long it must keep its records if any model needs it.
    pub lanes: i32,
    join_retention: Option<Millis>,
    model_partitions: i32,
}

pub struct Wanted<'a> {
    pub name: &'a str,
    pub partitions: i32,
    pub compacted: bool,
    retention: Option<String>,
}

impl Wanted<'_> {
    pub fn settings(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let policy = ("cleanup.policy", if self.compacted { "compact" } else { "delete" });
        [policy].into_iter().chain(self.retention.as_deref().map(|retention| ("retention.ms", retention)))
    }
}

impl fmt::Display for Wanted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings: String = self.settings().map(|(key, value)| format!(", {key}={value}")).collect();
        write!(out, "{} ({} partitions{settings})", self.name, self.partitions)
    }
}

impl Topics {
    pub fn of(config: &Config, prefix: &str) -> Self {
        let [plans, summaries, state, alerts, results, views, dead_letters, join] =
            ["plans", "summaries", "state", "alerts", "results", "views", "dead-letters", "join"]
                .map(|name| format!("{prefix}.{name}"));
        let [review, verdicts, corrections] =
            ["review", "verdicts", "corrections"].map(|name| format!("{prefix}.{name}"));
        let joined = config.models.iter().filter(|model| model.labels.topic.is_some());
        let join_retention = joined.map(|model| model.labels.max_delay.0 + DAY).max();
        Self {
            plans,
            summaries,
            state,
            alerts,
            results,
            views,
            dead_letters,
            review,
            verdicts,
            corrections,
            has_review: config.models.iter().any(|model| model.review.is_some()),
            join,
            lanes: MODEL_PARTITIONS,
            join_retention,
            model_partitions: MODEL_PARTITIONS,
        }
    }

    pub fn wanted(&self) -> Vec<Wanted<'_>> {
        let wanted = |name, partitions, compacted| Wanted { name, partitions, compacted, retention: None };
        let always = [
            wanted(&self.plans, 1, true),
            wanted(&self.summaries, self.model_partitions, false),
            wanted(&self.state, self.model_partitions, true),
            wanted(&self.alerts, 1, true),
            wanted(&self.results, 3, false),
            wanted(&self.views, 1, true),
            wanted(&self.dead_letters, 1, false),
        ];
        let join = self.join_retention.map(|retention| Wanted {
            retention: Some(retention.to_string()),
            ..wanted(&self.join, self.lanes, false)
        });
        let review = [&self.review, &self.verdicts, &self.corrections].map(|name| wanted(name, 1, false));
        always.into_iter().chain(join).chain(review.into_iter().filter(|_| self.has_review)).collect()
    }

    pub fn has_review(&self) -> bool {
        self.has_review
    }

    pub fn has_join(&self) -> bool {
        self.join_retention.is_some()
    }

    /// The partition of `summaries` and of `state` that holds a model.
    pub fn partition_of(&self, model: &str) -> i32 {
        (stable_hash(model) % self.model_partitions as u64) as i32
    }

    /// Creates the topics that do not exist, and adopts those that do.
    pub(super) fn prepare(config: &Config, cluster: &Cluster, probe: &BaseConsumer<Logger>) -> Result<Self> {
        let mut topics = Self::of(config, &cluster.0.prefix);
        let count = |topic: &str| {
            partition_count(probe, topic).with_context(|| format!("kafka.brokers is {}", cluster.0.brokers))
        };
        topics.model_partitions = count(&topics.summaries)?.or(count(&topics.state)?).unwrap_or(MODEL_PARTITIONS);
        topics.lanes = count(&topics.join)?.unwrap_or(topics.lanes);
        let mut missing = Vec::new();
        for wanted in topics.wanted() {
            missing.extend(count(wanted.name)?.is_none().then_some(wanted));
        }
        if !missing.is_empty() {
            create(cluster, &missing)?;
        }
        let started = Instant::now();
        for wanted in &missing {
            while count(wanted.name)?.is_none() {
                ensure!(started.elapsed() < 3 * TIMEOUT, "the topic {} was created but has not appeared", wanted.name);
                std::thread::sleep(Duration::from_millis(50));
            }
        }
        ensure!(
            count(&topics.state)? == count(&topics.summaries)?,
            "{} and {} must have as many partitions as each other",
            topics.state,
            topics.summaries
        );
        Ok(topics)
    }
}

fn create<'a>(cluster: &Cluster, missing: &'a [Wanted]) -> Result<()> {
    let client = admin::client(cluster)?;
    let request = |wanted: &'a Wanted| {
        let topic = admin::new_topic(wanted.name, wanted.partitions);
        wanted.settings().fold(topic, |topic, (key, value)| topic.set(key, value))
    };
    let requests: Vec<_> = missing.iter().map(request).collect();
    let options = AdminOptions::new().operation_timeout(Some(TIMEOUT)).request_timeout(Some(3 * TIMEOUT));
    let answers = admin::finish(client.create_topics(&requests, &options));
    for answer in answers.context("cannot create driftline's topics")? {
        match answer {
            Ok(name) => tracing::info!(topic = name, "created a topic"),
            Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
            Err((name, error)) => {
                let described: Vec<_> = missing.iter().map(Wanted::to_string).collect();
                bail!("cannot create the topic {name}: {error}. Have these created: {}", described.join(", "));
            }
        }
    }
    Ok(())
}
