//! The evaluate stage: summaries in; alerts, results and its own state out.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::{Message as _, Offset};

use super::chunks::{Assembler, Chunker};
use super::client::{Partition, TIMEOUT, look_up, partition_list};
use super::errands::Standing;
use super::member::{Flow, Member, Stage};
use super::outbox::Outbox;
use super::reader::Content;
use super::service::Shared;
use crate::alerts::Alert;
use crate::codec::{self, DecodeError};
use crate::engine::{Evaluator, Message, Notice, Plans, StateKey};
use crate::web::ModelStatus;

/// Without a check to publish, state is stored this often. What is lost in between is read again.
const COMMIT_EVERY: Duration = Duration::from_secs(10);
const TRANSACTION_BYTES: usize = 8 << 20;
const STEP: Duration = Duration::from_millis(500);
const READ_WAIT: Duration = Duration::from_millis(100);

pub struct Evaluate<'a> {
    shared: &'a Shared,
    shards: BTreeMap<i32, Shard>,
    /// Messages that are read and not yet applied, with their partitions and offsets.
    inbox: VecDeque<(i32, i64, Message)>,
    outbox: Outbox,
    /// The alerts in the outbox.
    alerts: Vec<Alert>,
    committed_at: Instant,
}

/// One partition of the summaries and of the state.
struct Shard {
    evaluator: Evaluator,
    chunker: Chunker,
}

impl<'a> Evaluate<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        let (inbox, outbox) = (VecDeque::new(), Outbox::default());
        Self { shared, shards: BTreeMap::new(), inbox, outbox, alerts: Vec::new(), committed_at: Instant::now() }
    }

    /// All committed state of these partitions, once no transaction that was open at the call still is.
    fn read_state(&self, partitions: &[Partition]) -> Result<BTreeMap<i32, Assembler>> {
        let mut states: BTreeMap<_, _> = partitions.iter().map(|(_, number)| (*number, Assembler::default())).collect();
        let mut unread = look_up(&self.shared.probe, partitions, Offset::End)?;
        unread.retain(|_, end| *end > 0);
        if unread.is_empty() {
            return Ok(states);
        }
        let (scanner, mut progressed) = (self.shared.cluster.scanner()?, Instant::now());
        let is_patient = |progressed: Instant| progressed.elapsed() < 3 * TIMEOUT && !self.shared.is_stopping();
        while look_up(&scanner, unread.keys(), Offset::End)?
            .iter()
            .any(|(partition, stable)| *stable < unread[partition])
        {
            ensure!(is_patient(progressed), "a transaction on {} is still open", self.shared.topics.state);
            std::thread::sleep(READ_WAIT);
        }
        scanner.assign(&partition_list(unread.keys().map(|partition| (partition, Offset::Beginning)))?)?;
        while !unread.is_empty() {
            ensure!(is_patient(progressed), "cannot read {} to its end", self.shared.topics.state);
            self.shared.board.beat(Self::NAME, false);
            match scanner.poll(READ_WAIT) {
                Some(Ok(record)) => {
                    _ = states
                        .entry(record.partition())
                        .or_default()
                        .add(record.key().unwrap_or_default(), record.payload())
                }
                Some(Err(KafkaError::PartitionEOF(number))) => unread.retain(|(_, other), _| *other != number),
                Some(Err(error)) => {
                    return Err(error).with_context(|| format!("cannot read {}", self.shared.topics.state));
                }
                None => continue,
            }
            progressed = Instant::now();
        }
        Ok(states)
    }

    fn send_alerts(&mut self, alerts: Vec<Alert>) {
        alerts.iter().for_each(|alert| self.outbox.alert(&self.shared.topics, alert));
        self.alerts.extend(alerts);
    }

    fn send_notices(&mut self) {
        let notices: Vec<_> = self.shards.values_mut().flat_map(|shard| shard.evaluator.notices.drain(..)).collect();
        let topics = &self.shared.topics;
        for notice in notices {
            match notice {
                Notice::Alert(alert) => self.send_alerts(vec![*alert]),
                Notice::Results(results) => self.outbox.results(topics, &results),
                Notice::Item(item) => self.outbox.json(&topics.review, &item.model, &item),
                Notice::Correction(fix) => {
                    self.outbox.json(&topics.corrections, fix.id.as_ref().unwrap_or(&fix.item), &fix)
                }
            }
        }
    }

    /// Tells the errands what is committed.
    fn hand_over(&self) {
        let standing = |name: &String| {
            let shard = self.shards.get(&self.shared.topics.partition_of(name))?;
            Some((name.clone(), shard.evaluator.follow_ups.get(name).map(Standing::of).unwrap_or_default()))
        };
        *self.shared.owned.lock() = self.shared.plans.latest().0.keys().filter_map(standing).collect();
    }

    /// Runs the checks that are due and applies the messages that wait, until neither is left or a commit is due.
    /// Returns whether neither is left.
    fn work(&mut self, plans: &Plans) -> bool {
        let started = Instant::now();
        while self.outbox.bytes() < TRANSACTION_BYTES && started.elapsed() < STEP {
            if let Some(check) = self.shards.values_mut().find_map(|shard| shard.evaluator.check_next(plans)) {
                check.results.iter().for_each(|results| self.outbox.results(&self.shared.topics, results));
                self.send_alerts(check.alerts);
            } else if let Some((partition, _, message)) = self.inbox.pop_front() {
                self.shards.entry(partition).and_modify(|shard| shard.evaluator.apply(message, plans));
            } else {
                return true;
            }
            self.send_notices();
        }
        false
    }

    /// Counts follow from committed summaries alone, so they may be shown before this stage commits. Views may not.
    fn publish(&self, plans: &Plans) {
        let mut models = BTreeMap::new();
        for name in plans.keys().map(String::as_str).chain([""]) {
            let Some(Shard { evaluator, .. }) = self.shards.get(&self.shared.topics.partition_of(name)) else {
                continue;
            };
            let time = plans.get(name).and_then(|timeline| Some(evaluator.times(timeline)?.events));
            let (counts, view) =
                (evaluator.counts.get(name).cloned().unwrap_or_default(), evaluator.views.get(name).cloned());
            models.insert(name.to_owned(), ModelStatus { counts, view, time, checked: Instant::now() });
        }
        self.shared.board.set_models(models);
    }
}

impl Stage for Evaluate<'_> {
    const NAME: &'static str = "evaluate";
    const SETTINGS: &'static [(&'static str, &'static str)] = &[("fetch.max.bytes", "4194304")];
    const BATCH_RECORDS: usize = 200;

    fn topics(&self) -> BTreeSet<String> {
        [self.shared.topics.summaries.clone()].into()
    }

    fn reassigned(&mut self, owned: &BTreeSet<Partition>) {
        let topics = &self.shared.topics;
        let is_owned = |model: &str| owned.contains(&(topics.summaries.clone(), topics.partition_of(model)));
        self.shared.board.keep_models(is_owned);
        self.shared.owned.lock().retain(|model, _| is_owned(model));
    }

    fn restart(&mut self, member: &mut Member, _: BTreeMap<Partition, (i64, String)>) -> Result<()> {
        *self = Self::new(self.shared);

        let partitions: Vec<_> =
            member.positions.keys().map(|(_, number)| (self.shared.topics.state.clone(), *number)).collect();
        for (number, stored) in self.read_state(&partitions)? {
            let mut evaluator = Evaluator::default();
            evaluator.in_step = self.shared.options.until_end;
            let restore = |key: &str, value: &[u8]| {
                evaluator
                    .restore(serde_json::from_str(key).map_err(|error| DecodeError::Damaged(error.to_string()))?, value)
            };
            let chunker = stored
                .finish(restore)
                .with_context(|| format!("cannot restore from {} [{number}]", self.shared.topics.state))?;
            self.shards.insert(number, Shard { evaluator, chunker });
        }
        self.hand_over();
        Ok(())
    }

    fn step(&mut self, member: &mut Member) -> Result<Flow> {
        if self.inbox.is_empty() {
            member.read(READ_WAIT, |(topic, number), records| {
                for record in records {
                    let Content::Payload(payload) = record.content() else { continue };
                    let message = codec::decode(payload)
                        .with_context(|| format!("cannot read {topic} [{number}] at {}", record.offset()))?;
                    self.inbox.push_back((*number, record.offset(), message));
                }
                Ok(())
            })?;
        }
        // Another replica may have folded under a plan that this one has yet to read.
        let is_planned = |plans: &Plans| self.inbox.iter().all(|(_, _, message)| message.is_planned(plans));
        let plans: Arc<Plans> = match self.shared.plans.latest() {
            (plans, true) if is_planned(&plans) => plans,
            _ => self.shared.plans.refresh(&self.shared.link())?,
        };
        let retired: Vec<_> =
            self.shards.values_mut().flat_map(|shard| shard.evaluator.retire_removed(&plans)).collect();
        self.send_alerts(retired);
        let is_at_end = self.work(&plans) && member.is_at_end()?;
        if is_at_end || !self.outbox.is_empty() || self.committed_at.elapsed() >= COMMIT_EVERY {
            self.commit(member)?;
        }
        self.publish(&plans);
        Ok(if is_at_end { Flow::Finished } else { Flow::Continue })
    }

    fn commit(&mut self, member: &mut Member) -> Result<()> {
        let mut offsets = member.positions.clone();
        for (number, offset, _) in self.inbox.iter().rev() {
            offsets.insert((self.shared.topics.summaries.clone(), *number), *offset);
        }
        for (&number, Shard { evaluator, chunker }) in &mut self.shards {
            for (key, value) in evaluator.take_changes() {
                let places = [(self.shared.topics.state.as_str(), number), (self.shared.topics.views.as_str(), 0)];
                let places = if matches!(key, StateKey::View(_)) { &places[..] } else { &places[..1] };
                chunker.write(&mut self.outbox, places, serde_json::to_string(&key)?, value.as_deref());
            }
        }
        if !self.outbox.is_empty() {
            member.commit(&std::mem::take(&mut self.outbox), &offsets, |_| String::new())?;
        }
        self.alerts.drain(..).for_each(|alert| (self.shared.options.on_alert)(&alert));
        self.hand_over();
        self.committed_at = Instant::now();
        Ok(())
    }
}
