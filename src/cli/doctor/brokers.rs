//! Checks the brokers, the topics and the rights, and lists what to ask an administrator for.

use std::collections::BTreeSet;

use super::{Findings, causes};
use crate::cli::console::{count, say};
use crate::config::{Config, ModelConfig};
use crate::kafka::{Cluster, Inspector, Topics, Wanted};

fn inputs(config: &Config) -> BTreeSet<&str> {
    config.models.iter().flat_map(ModelConfig::topics).map(String::as_str).collect()
}

/// Returns the input topics that exist.
pub fn check<'a>(config: &'a Config, cluster: &Cluster, findings: &mut Findings) -> Vec<&'a str> {
    let (inspector, brokers) = match Inspector::connect(cluster) {
        Ok(connected) => connected,
        Err(error) => {
            findings.fail(format!("{}; kafka.brokers is {}", causes(&error), cluster.0.brokers));
            return Vec::new();
        }
    };
    findings.ok(format!("{} answers, with {}", cluster.0.brokers, count(brokers as u64, "broker")));
    let mut existing = Vec::new();
    for topic in inputs(config) {
        match inspector.partitions(topic) {
            Ok(Some(partitions)) => {
                findings.ok(format!("{topic} has {}", count(partitions as u64, "partition")));
                existing.push(topic);
            }
            Ok(None) => {
                findings.fail(format!("the topic {topic} does not exist; create it, or name another in the config"))
            }
            Err(error) => findings.fail(format!("{}; ask for the rights below", causes(&error))),
        }
    }
    own_topics(config, cluster, &inspector, findings);
    let prefix = &cluster.0.prefix;
    match existing.first().map(|topic| {
        ["fold", "join", "verdicts", "evaluate", "scan"].iter().try_for_each(|stage| inspector.try_group(stage, topic))
    }) {
        Some(Ok(())) => findings.ok(format!("the groups {prefix}.* can be read")),
        Some(Err(error)) => {
            findings.fail(format!("cannot use the groups {prefix}.*: {}; ask for the rights below", causes(&error)))
        }
        None => {}
    }
    match inspector.try_transactions() {
        Ok(()) => findings.ok("transactions can be started"),
        Err(error) => findings.fail(format!(
            "cannot start transactions: {error}; ask for the rights below, and with fewer than three brokers lower their \
             transaction.state.log.replication.factor and transaction.state.log.min.isr"
        )),
    }
    existing
}

fn own_topics(config: &Config, cluster: &Cluster, inspector: &Inspector, findings: &mut Findings) {
    let (topics, failures, mut lacking) = (Topics::of(config, &cluster.0.prefix), findings.failures, Vec::new());
    for wanted in topics.wanted() {
        let name = wanted.name;
        match inspector.partitions(name) {
            Ok(Some(_)) => vet_settings(&wanted, inspector, findings),
            Ok(None) => lacking.push(inspector.try_creating(name, wanted.partitions).map_err(|error| (name, error))),
            Err(error) => lacking.push(Err((name, error))),
        }
    }
    let [summaries, state] = [&topics.summaries, &topics.state].map(|topic| inspector.partitions(topic).ok().flatten());
    if summaries.zip(state).is_some_and(|(summaries, state)| summaries != state) {
        findings.fail(format!("{} and {} must have as many partitions as each other", topics.summaries, topics.state));
    }
    let refused: Vec<_> = lacking.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    match refused.first() {
        Some((_, error)) => {
            let names: Vec<_> = refused.iter().map(|(name, _)| *name).collect();
            findings.fail(format!(
                "cannot use or create {}: {}; ask for the topics and rights below",
                names.join(", "),
                causes(error)
            ));
        }
        None if !lacking.is_empty() => {
            findings.ok(format!("`run` can create the {} that it lacks", count(lacking.len() as u64, "topic")))
        }
        None if failures == findings.failures => findings.ok("driftline's own topics exist"),
        None => {}
    }
}

fn vet_settings(wanted: &Wanted, inspector: &Inspector, findings: &mut Findings) {
    for (key, needed) in wanted.settings() {
        let Some(found) = inspector.setting(wanted.name, key) else { continue };
        let is_longer = found
            .parse::<i64>()
            .is_ok_and(|found| found < 0 || needed.parse().is_ok_and(|needed: i64| found >= needed));
        if found != needed && !is_longer {
            findings.fail(format!("{} has {key}={found}; set it to {needed}", wanted.name));
        }
    }
}

pub fn print_request(config: &Config, cluster: &Cluster, findings: &Findings) {
    let prefix = &cluster.0.prefix;
    findings.heading("To request from a Kafka administrator, if the cluster is restricted");
    say("  Topics, unless it may create them:");
    for wanted in Topics::of(config, prefix).wanted() {
        let settings: String = wanted.settings().map(|(key, value)| format!(" --config {key}={value}")).collect();
        say(format!(
            "    kafka-topics.sh --create --topic {} --partitions {}{settings}",
            wanted.name, wanted.partitions
        ));
    }
    say("  Rights (the right to write is not tried above):");
    let grant = |rights: String| say(format!("    kafka-acls.sh --add --allow-principal User:NAME {rights}"));
    let prefixed = format!("{prefix}. --resource-pattern-type prefixed");
    grant(inputs(config).iter().fold("--operation Read".to_owned(), |all, topic| all + " --topic " + topic));
    grant(format!("--operation Read --operation Write --operation Create --topic {prefixed}"));
    grant(format!("--operation Read --group {prefixed}"));
    grant(format!("--operation Write --transactional-id {prefixed}"));
}
