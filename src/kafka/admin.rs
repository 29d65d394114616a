//! Requests to the brokers that create or describe topics.

use anyhow::Result;
use rdkafka::admin::{AdminClient, NewTopic, TopicReplication};
use rdkafka::error::KafkaError;

use super::client::{Cluster, Logger};

const BROKER_DEFAULT_REPLICATION: i32 = -1;

pub fn client(cluster: &Cluster) -> Result<AdminClient<Logger>> {
    Ok(cluster.config(&[]).create_with_context(Logger::default())?)
}

pub fn new_topic(name: &str, partitions: i32) -> NewTopic<'_> {
    NewTopic::new(name, partitions, TopicReplication::Fixed(BROKER_DEFAULT_REPLICATION))
}

pub fn finish<T>(request: impl Future<Output = Result<T, KafkaError>>) -> Result<T> {
    Ok(tokio::runtime::Builder::new_current_thread().build()?.block_on(request)?)
}
