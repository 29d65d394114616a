//! The plans topic: every replica reads the same records in the same order, and so reaches the same plans.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message as _, Offset};
use serde::{Deserialize, Serialize};

use super::chunks::{Assembler, Chunker};
use super::client::{Cluster, Logger, TIMEOUT, look_up, partition_list};
use super::outbox::Outbox;
use super::service::Shared;
use crate::codec::{self, fingerprint};
use crate::config::{Config, ModelConfig};
use crate::engine::{Plan, Plans, Timeline};
use crate::profile::{self, Profile};
use crate::time::{Millis, Moment, SECOND, pane_start, wall_clock};

/// A replica folds only while it has read the plans within `FRESH`, and a new plan is published at least `NOTICE`
/// before any event can fall under it. So no replica folds an event under a plan that has been replaced.
const FRESH: Duration = Duration::from_secs(6);
const NOTICE: Millis = 10 * SECOND;
pub const REFRESH_EVERY: Duration = Duration::from_secs(2);
/// Older events than these cover fall under the oldest.
const KEPT_PLANS: usize = 8;
const PLAN: &str = "plan/";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    Plan(Box<Published>),
    Removal { model: String },
}

#[derive(Clone, Serialize, Deserialize)]
struct Published {
    /// Without its paths, which differ from replica to replica.
    model: ModelConfig,
    /// The profile of each version that has its own, and under the empty name that of the others.
    profiles: BTreeMap<String, u64>,
    from: Millis,
}

impl Published {
    fn is_like(&self, other: &Self) -> bool {
        self.model == other.model && self.profiles == other.profiles
    }
}

fn profile_key(id: u64) -> String {
    format!("profile/{id:016x}")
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
    /// By the fingerprint of what was published.
    opened: BTreeMap<u64, Arc<Plan>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Log {
    fn apply(&mut self, record: Record) {
        match record {
            Record::Removal { model } => drop(self.published.remove(&model)),
            Record::Plan(plan) => {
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
        Ok(plans)
    }
}

impl PlanStore {
    pub fn new(cluster: &Cluster, topic: &str) -> Result<Self> {
        let consumer = cluster.consumer("scan", &[("enable.partition.eof", "false")], Logger::default())?;
        consumer.assign(&partition_list([(&(topic.to_owned(), 0), Offset::Beginning)])?)?;
        let log = Log {
            consumer,
            next: 0,
            published: BTreeMap::new(),
            profiles: Assembler::default(),
            opened: BTreeMap::new(),
        };
        Ok(Self { log: Mutex::new(log), latest: Mutex::default() })
    }

    /// The plans as last read, and whether that was recently enough to fold under them.
    pub fn latest(&self) -> (Arc<Plans>, bool) {
        let latest = lock(&self.latest);
        (latest.0.clone(), latest.1.is_some_and(|read_at| read_at.elapsed() < FRESH))
    }

    /// Reads the topic to its end.
    pub fn refresh(&self, shared: &Shared) -> Result<Arc<Plans>> {
        let (mut log, topic) = (lock(&self.log), &shared.topics.plans);
        let (started, partition) = (Instant::now(), (topic.clone(), 0));
        let offset =
            |which| anyhow::Ok(look_up(&shared.probe, [&partition], which)?.remove(&partition).unwrap_or_default());
        let end = offset(Offset::End)?;
        if log.next == 0 {
            log.next = offset(Offset::Beginning)?;
        }
        let (is_stale, mut progressed) = (log.next < end || lock(&self.latest).1.is_none(), Instant::now());
        if is_stale {
            lock(&self.latest).1 = None;
        }
        while log.next < end {
            ensure!(progressed.elapsed() < 3 * TIMEOUT && !shared.is_stopping(), "cannot read {topic} to its end");
            let Some(record) = log.consumer.poll(Duration::from_millis(100)) else { continue };
            let record = record.with_context(|| format!("cannot read {topic}"))?.detach();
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
                key => log.profiles.add(key, record.payload()),
            }
            (log.next, progressed) = (record.offset() + 1, Instant::now());
        }
        let plans = if is_stale { Arc::new(log.open()?) } else { self.latest().0 };
        *lock(&self.latest) = (plans.clone(), Some(started));
        Ok(plans)
    }

    /// Publishes the models of `config` that differ from their plans, and the removal of those that it lacks.
    pub fn publish(&self, shared: &Shared, config: &Config) -> Result<()> {
        self.refresh(shared)?;
        let (producer, topic) = (shared.cluster.producer(&[])?, &shared.topics.plans);
        let send = |outbox: &Outbox| {
            outbox.records().try_for_each(|record| producer.send(record)).and_then(|()| producer.flush(3 * TIMEOUT))
        };
        let announce = |model: &str, record: &Record| {
            let mut outbox = Outbox::default();
            outbox.push(
                topic,
                Some(0),
                format!("{PLAN}{model}/{}/{}", wall_clock(), shared.options.instance),
                Some(codec::encode(record)),
            );
            send(&outbox)
        };
        for model in config.models.iter().take_while(|_| !shared.is_stopping()) {
            let Some((mut published, profiles)) = self.draft(model).map_err(|error| config.locate(model, error))?
            else {
                continue;
            };
            send(&profiles.into_iter().fold(Outbox::default(), |mut outbox, profile| {
                Chunker::default().write(
                    &mut outbox,
                    topic,
                    0,
                    profile_key(profile.id),
                    Some(&codec::compress(&*profile)),
                );
                outbox
            }))?;
            if let Some(current) = self.settings_of(&model.name) {
                published.from = first_safe_boundary(&current, model, wall_clock());
                tracing::info!(model = model.name, from = %Moment(published.from), "publishing a changed plan");
            }
            announce(&model.name, &Record::Plan(Box::new(published)))?;
        }
        let known: Vec<String> = lock(&self.log).published.keys().cloned().collect();
        for model in known.into_iter().filter(|name| config.models.iter().all(|model| model.name != *name)) {
            tracing::info!(model, "removing a model that has left the config");
            announce(&model, &Record::Removal { model: model.clone() })?;
        }
        self.refresh(shared).map(drop)
    }

    /// The settings of every plan that a model has.
    fn settings_of(&self, model: &str) -> Option<Vec<ModelConfig>> {
        lock(&self.log).published.get(model).map(|plans| plans.iter().map(|plan| plan.model.clone()).collect())
    }

    /// The plan that a model's files make and the profiles to publish with it, unless that plan is the latest.
    fn draft(&self, model: &ModelConfig) -> Result<Option<(Published, Vec<Arc<Profile>>)>> {
        let mut published = Published { model: model.clone(), profiles: BTreeMap::new(), from: Millis::MIN };
        let own = published.model.versions.iter_mut().map(|(name, version)| (name.as_str(), &mut version.reference));
        for (version, path) in own.chain([("", &mut published.model.reference)]) {
            published.profiles.insert(version.to_owned(), profile::identify(model, &std::mem::take(path))?);
        }
        let log = lock(&self.log);
        if log.published.get(&model.name).and_then(|plans| plans.last()).is_some_and(|last| last.is_like(&published)) {
            return Ok(None);
        }
        let mut built = Vec::new();
        let profile = |version: Option<&str>, path: &_| {
            log.profile(published.profiles[version.unwrap_or_default()]).or_else(|_| {
                let profile = Arc::new(Profile::load(model, path, &|_| {})?);
                profile.notes.iter().for_each(|note| tracing::warn!(model = model.name, "in the reference: {note}"));
                tracing::info!(
                    model = model.name,
                    rows = profile.rows(),
                    columns = profile.basis.columns.len(),
                    "profiled the reference"
                );
                built.push(profile.clone());
                Ok(profile)
            })
        };
        Plan::new(model.clone(), Millis::MIN, profile)?;
        Ok(Some((published, built)))
    }
}

/// The first time that is a pane boundary under every plan, and that no accepted event can have reached before all
/// replicas know of the new one.
fn first_safe_boundary(current: &[ModelConfig], new: &ModelConfig, now: Millis) -> Millis {
    let earliest = now + NOTICE + current.iter().map(ModelConfig::clock_tolerance).max().unwrap_or_default();
    let recent = &current[current.len().saturating_sub(2)..];
    let mut boundary = pane_start(earliest, new.check_every.0) + new.check_every.0;
    while recent.iter().any(|model| boundary % model.check_every.0 != 0) {
        boundary += new.check_every.0;
    }
    boundary
}
