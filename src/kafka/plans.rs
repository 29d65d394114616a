//! The plans topic: every replica reads the same records in the same order, and so reaches the same plans.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message as _, Offset};
use serde::{Deserialize, Serialize};

use super::chunks::Assembler;
use super::client::{Cluster, Logger, TIMEOUT, look_up, partition_list};
use super::trouble::log_trouble;
use crate::codec::{self, fingerprint};
use crate::config::ModelConfig;
use crate::engine::{Plan, Plans, Timeline};
use crate::profile::Profile;
use crate::time::{Millis, SECOND};

/// A replica folds only while it has read the plans within `FRESH`, and a new plan is published at least `NOTICE`
/// before any event can fall under it. So no replica folds an event under a plan that has been replaced.
const FRESH: Duration = Duration::from_secs(6);
pub const NOTICE: Millis = 10 * SECOND;
pub const REFRESH_EVERY: Duration = Duration::from_secs(2);
/// Older events than these cover fall under the oldest.
const KEPT_PLANS: usize = 8;
pub const PLAN: &str = "plan/";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Plan(Box<Published>),
    Removal { model: String },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Published {
    /// Without its paths, which differ from replica to replica.
    pub model: ModelConfig,
    /// The profile of each version that has its own, and under the empty name that of the others.
    pub profiles: BTreeMap<String, u64>,
    /// Where a profile was published by hand, that of the config's file. It stands in until that file changes.
    #[serde(default)]
    pub replaced: BTreeMap<String, u64>,
    pub from: Millis,
}

impl Published {
    pub fn is_like(&self, other: &Self) -> bool {
        // Settings that are never published do not count.
        let published = |plan: &Self| fingerprint(&(&plan.model, &plan.profiles, &plan.replaced));
        published(self) == published(other)
    }
}

pub fn profile_key(id: u64) -> String {
    format!("profile/{id:016x}")
}

/// The way to the plans topic.
pub struct Link<'a> {
    pub cluster: &'a Cluster,
    pub probe: &'a BaseConsumer<Logger>,
    pub topic: &'a str,
    pub stop: &'a AtomicBool,
}

impl Link<'_> {
    pub fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

pub struct PlanStore {
    log: Mutex<Log>,
    latest: Mutex<(Arc<Plans>, Option<Instant>)>,
}

struct Log {
    consumer: BaseConsumer<Logger>,
    next: i64,
    published: BTreeMap<String, Vec<Published>>,
    profiles: Assembler,
    /// The profiles that any plan so far has named.
    named: BTreeSet<u64>,
    /// By the fingerprint of what was published.
    opened: BTreeMap<u64, Arc<Plan>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Log {
    fn new(cluster: &Cluster, topic: &str) -> Result<Self> {
        let consumer = cluster.consumer("scan", &[("enable.partition.eof", "false")], Logger::default())?;
        consumer.assign(&partition_list([(&(topic.to_owned(), 0), Offset::Beginning)])?)?;
        let (published, profiles, named, opened) = Default::default();
        Ok(Self { consumer, next: 0, published, profiles, named, opened })
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Removal { model } => drop(self.published.remove(&model)),
            Record::Plan(plan) => {
                self.named.extend(plan.profiles.values());
                let plans = self.published.entry(plan.model.name.clone()).or_default();
                // Replicas that start together all publish; the first record wins.
                if plans.last().is_none_or(|last| !last.is_like(&plan) && plan.from > Millis::MIN) {
                    plans.retain(|earlier| earlier.from < plan.from);
                    plans.push(*plan);
                    plans.drain(..plans.len().saturating_sub(KEPT_PLANS));
                }
            }
        }
    }

    fn profile(&self, id: u64) -> Result<Arc<Profile>> {
        if let Some(open) = self.opened.values().flat_map(|plan| plan.profiles()).find(|profile| profile.id == id) {
            return Ok(open.clone());
        }
        let bytes = self
            .profiles
            .get(&profile_key(id))
            .context("a plan's profile is missing; the plans topic must have cleanup.policy=compact")?;
        Ok(Arc::new(codec::decompress(&bytes).context("cannot read a published profile")?))
    }

    fn open(&mut self) -> Result<Plans> {
        let (mut plans, mut kept) = (Plans::new(), BTreeMap::new());
        for (name, published) in &self.published {
            let mut timeline = Vec::new();
            for published in published {
                let profile = |version: Option<&str>, _: &_| {
                    self.profile(
                        *published.profiles.get(version.unwrap_or_default()).context("a plan lacks a profile")?,
                    )
                };
                let key = fingerprint(published);
                let plan = self
                    .opened
                    .get(&key)
                    .cloned()
                    .map_or_else(|| Plan::new(published.model.clone(), published.from, profile).map(Arc::new), Ok)?;
                self.opened.insert(key, plan.clone());
                kept.insert(key, plan.clone());
                timeline.push(plan);
            }
            plans.extend(timeline.pop().map(|newest| (name.clone(), Arc::new(Timeline::new(timeline, newest)))));
        }
        self.opened = kept;
        let needed: BTreeSet<_> = self.published.values().flatten().flat_map(|plan| plan.profiles.values()).collect();
        self.named.extract_if(.., |id| !needed.contains(id)).for_each(|id| self.profiles.remove(&profile_key(id)));
        Ok(plans)
    }
}

impl PlanStore {
    pub fn new(cluster: &Cluster, topic: &str) -> Result<Self> {
        Ok(Self { log: Mutex::new(Log::new(cluster, topic)?), latest: Mutex::default() })
    }

    /// The plans as last read, and whether that was recently enough to fold under them.
    pub fn latest(&self) -> (Arc<Plans>, bool) {
        let latest = lock(&self.latest);
        (latest.0.clone(), latest.1.is_some_and(|read_at| read_at.elapsed() < FRESH))
    }

    /// Reads the topic to its end.
    pub fn refresh(&self, link: &Link) -> Result<Arc<Plans>> {
        let (mut log, topic) = (lock(&self.log), link.topic);
        let (started, partition) = (Instant::now(), (topic.to_owned(), 0));
        let offset =
            |which| anyhow::Ok(look_up(link.probe, [&partition], which)?.remove(&partition).unwrap_or_default());
        let end = offset(Offset::End)?;
        if log.next == 0 {
            log.next = offset(Offset::Beginning)?;
        }
        let (is_stale, mut progressed) = (log.next < end || lock(&self.latest).1.is_none(), Instant::now());
        if is_stale {
            lock(&self.latest).1 = None;
        }
        while log.next < end {
            ensure!(progressed.elapsed() < 3 * TIMEOUT && !link.is_stopping(), "cannot read {topic} to its end");
            let record = match log.consumer.poll(Duration::from_millis(100)) {
                Some(Ok(record)) => record.detach(),
                // It may be from an outage that is long over, since this client is polled only for news.
                Some(Err(error)) => {
                    log_trouble(&format!("cannot read {topic}: {error}"));
                    continue;
                }
                None => continue,
            };
            match record.key().unwrap_or_default() {
                key if key.starts_with(PLAN.as_bytes()) => {
                    record
                        .payload()
                        .map(codec::decode)
                        .transpose()
                        .context("cannot read a plan")?
                        .into_iter()
                        .for_each(|record| log.apply(record));
                }
                key => _ = log.profiles.add(key, record.payload()),
            }
            (log.next, progressed) = (record.offset() + 1, Instant::now());
        }
        let plans = match is_stale.then(|| log.open()) {
            None => self.latest().0,
            Some(Ok(plans)) => Arc::new(plans),
            // A plan may name a profile that was let go a moment before, which the topic still has.
            Some(Err(error)) => {
                *log = Log::new(link.cluster, topic)?;
                return Err(error);
            }
        };
        *lock(&self.latest) = (plans.clone(), Some(started));
        Ok(plans)
    }

    /// Every plan that each model has, oldest first.
    pub(super) fn published(&self) -> BTreeMap<String, Vec<Published>> {
        lock(&self.log).published.clone()
    }

    pub(super) fn profile(&self, id: u64) -> Result<Arc<Profile>> {
        lock(&self.log).profile(id)
    }
}
