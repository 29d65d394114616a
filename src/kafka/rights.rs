//! Tries what `run` will ask of the brokers, without writing to any topic.

use anyhow::{Context, Result};
use rdkafka::Offset;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::Producer as _;

use super::admin::{self, finish};
use super::client::{Cluster, Logger, TIMEOUT, partition_count, partition_list};
use super::trouble::explain;

pub struct Inspector<'a> {
    cluster: &'a Cluster,
    probe: BaseConsumer<Logger>,
    admin: AdminClient<Logger>,
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT))
}

impl<'a> Inspector<'a> {
    /// Returns the number of brokers too.
    pub fn connect(cluster: &'a Cluster) -> Result<(Self, usize)> {
        let probe = cluster.probe()?;
        let metadata = probe.fetch_metadata(None, TIMEOUT).context("cannot reach the brokers");
        let brokers = metadata.map_err(|error| explain(error, &probe))?.brokers().len();
        Ok((Self { cluster, probe, admin: admin::client(cluster)? }, brokers))
    }

    /// `None` when the topic does not exist.
    pub fn partitions(&self, topic: &str) -> Result<Option<i32>> {
        partition_count(&self.probe, topic)
    }

    /// One of a topic's settings, if the brokers tell.
    pub fn setting(&self, topic: &str, key: &str) -> Option<String> {
        let described = finish(self.admin.describe_configs(&[ResourceSpecifier::Topic(topic)], &options())).ok()?;
        described.into_iter().next()?.ok()?.get(key)?.value.clone()
    }

    /// Asks whether the topic could be created, and does not create it.
    pub fn try_creating(&self, topic: &str, partitions: i32) -> Result<()> {
        let request = admin::new_topic(topic, partitions);
        let answers = finish(self.admin.create_topics([&request], &options().validate_only(true)))?;
        Ok(answers.into_iter().try_for_each(|answer| answer.map(drop).map_err(|(_, code)| code))?)
    }

    /// Reads a stage's offsets, which needs the right to its group and does not join it.
    pub fn try_group(&self, stage: &str, topic: &str) -> Result<()> {
        let consumer = self.cluster.consumer(stage, &[], Logger::default())?;
        let asked = partition_list([(&(topic.to_owned(), 0), Offset::Invalid)])?;
        // A client that is denied its group only times out, and gives the cause in its events.
        consumer.committed_offsets(asked, 2 * TIMEOUT).map(drop).map_err(|error| explain(error.into(), &consumer))
    }

    /// Under an id that no replica has, so that none is fenced.
    pub fn try_transactions(&self) -> Result<()> {
        let id = format!("{}.doctor", self.cluster.0.prefix);
        Ok(self.cluster.producer(&[("transactional.id", &id)])?.0.init_transactions(2 * TIMEOUT)?)
    }
}
