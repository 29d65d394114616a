//! One replica: prepares the topics, publishes the plans, and runs each stage on a thread of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use rand::seq::SliceRandom;
use rdkafka::consumer::BaseConsumer;

use super::client::{Cluster, Logger, Partition, partition_count};
use super::errands::{Errands, Owned};
use super::evaluate::Evaluate;
use super::fold::Fold;
use super::formats::Formats;
use super::join::Join;
use super::member::{Member, Stage};
use super::plans::{Link, PlanStore, REFRESH_EVERY};
use super::publish;
use super::topics::Topics;
use super::trouble::{diagnose, explain, log_trouble};
use super::verdicts::Verdicts;
use super::views;
use crate::alerts::Alert;
use crate::blindness::Blindness;
use crate::codec::DecodeError;
use crate::config::Config;
use crate::web::Board;

const LOOK_FOR_TOPICS_EVERY: Duration = Duration::from_secs(10);

pub struct Options {
    /// Reads what the topics hold, checks the last pane, and returns.
    pub until_end: bool,
    /// Names this replica in its transactional ids. It must differ from every other replica's, and should stay the
    /// same through a restart.
    pub instance: String,
    /// Set it to make [`run`] commit and return.
    pub stop: Arc<AtomicBool>,
    /// Is told of each alert once it is committed.
    pub on_alert: Box<dyn Fn(&Alert) + Send + Sync>,
}

/// What the threads of a replica share.
pub(super) struct Shared {
    pub cluster: Cluster,
    pub topics: Topics,
    pub probe: BaseConsumer<Logger>,
    pub plans: PlanStore,
    pub board: Arc<Board>,
    pub options: Options,
    pub owned: Owned,
    /// The stages that have not finished, in the order in which data passes through them.
    running: Mutex<Vec<&'static str>>,
    /// The end of the last loss that was reported in each partition.
    lost_until: Mutex<BTreeMap<Partition, i64>>,
}

impl Shared {
    pub fn is_stopping(&self) -> bool {
        self.options.stop.load(Ordering::Relaxed)
    }

    pub fn report_loss(&self, at @ (topic, partition): &Partition, lost: Range<i64>) {
        let mut lost_until = self.lost_until.lock().unwrap_or_else(PoisonError::into_inner);
        // A stage that goes back to its last commit meets the same loss again.
        let offsets = lost.end - lost_until.get(at).map_or(lost.start, |&until| until.max(lost.start));
        if offsets > 0 {
            lost_until.insert(at.clone(), lost.end);
            tracing::warn!(topic, partition, offsets, "records were deleted before they were read");
            self.board.count_lost(offsets as u64);
        }
    }

    /// Whether every stage before this one has finished, which happens only under `--until-end`.
    pub fn is_last_running(&self, stage: &str) -> bool {
        self.running.lock().is_ok_and(|running| running.first() == Some(&stage))
    }

    /// Runs a stage. When it fails, even by a panic, or is the last to finish, the others stop too.
    fn drive<S: Stage>(&self, mut stage: S) -> Result<()> {
        let stop = StopOnDrop(&self.options.stop);
        Member::drive(self, &mut stage)?;
        let mut running = self.running.lock().map_err(|_| anyhow!("a stage panicked"))?;
        running.retain(|name| *name != S::NAME);
        if !running.is_empty() {
            std::mem::forget(stop);
        }
        Ok(())
    }

    /// Keeps the plans fresh, and watches for what would blind the stages without making them fail.
    fn keep_watch(&self) -> Result<()> {
        let (mut refreshed, mut looked) = (Instant::now(), None::<Instant>);
        while !self.is_stopping() {
            self.board.set_plans(self.plans.latest().0);
            // Polling also hands the probe's log to its context.
            drop(self.probe.poll(Duration::from_millis(100)));
            let outcome = if refreshed.elapsed() >= REFRESH_EVERY {
                refreshed = Instant::now();
                self.plans.refresh(&self.link()).map(drop)
            } else if looked.is_none_or(|looked| looked.elapsed() >= LOOK_FOR_TOPICS_EVERY) {
                looked = Some(Instant::now());
                self.look_for_input_topics()
            } else {
                continue;
            };
            match outcome {
                Err(error) if error.is::<DecodeError>() => return Err(error),
                Err(error) if !self.is_stopping() => {
                    log_trouble(&format!("{error:#}"));
                    if !diagnose(&error) && error.chain().any(|cause| cause.is::<rdkafka::error::KafkaError>()) {
                        Blindness::BrokersUnreachable.report();
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn look_for_input_topics(&self) -> Result<()> {
        let (plans, started) = (self.plans.latest().0, Instant::now());
        let mut topics: Vec<_> =
            BTreeSet::from_iter(plans.values().flat_map(|timeline| timeline.topics())).into_iter().collect();
        // The plans must not go stale meanwhile, so of many topics some are left for the next time.
        topics.shuffle(&mut rand::rng());
        for topic in topics.into_iter().take_while(|_| started.elapsed() < REFRESH_EVERY) {
            if partition_count(&self.probe, topic)?.is_none() {
                Blindness::TopicMissing.report();
            }
        }
        Ok(())
    }

    pub fn link(&self) -> Link<'_> {
        Link { cluster: &self.cluster, probe: &self.probe, topic: &self.topics.plans, stop: &self.options.stop }
    }
}

/// Stops the other threads when one ends, even by a panic.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub fn run(config: &Config, board: Arc<Board>, options: Options) -> Result<()> {
    let cluster = Cluster(config.kafka()?.clone());
    let formats = Formats::new(config)?;
    for model in &config.models {
        crate::profile::identify(model, &model.reference).map_err(|error| config.locate(model, error))?;
    }
    let errands = (!options.until_end).then(|| Errands::new(config)).transpose()?;
    let probe = cluster.probe()?;
    let topics = Topics::prepare(config, &cluster, &probe).map_err(|error| explain(error, &probe))?;
    for topic in config.models.iter().flat_map(|model| model.topics()).collect::<BTreeSet<_>>() {
        if partition_count(&probe, topic).map_err(|error| explain(error, &probe))?.is_none() {
            ensure!(!options.until_end, "the topic {topic} does not exist; create it, or name another in the config");
            tracing::warn!(topic, "the topic does not exist yet; waiting for it");
        }
    }
    let plans = PlanStore::new(&cluster, &topics.plans)?;
    let stages = [
        (Fold::NAME, true),
        (Join::NAME, topics.has_join()),
        (Verdicts::NAME, topics.has_review()),
        (Evaluate::NAME, true),
    ];
    let running = Mutex::new(stages.into_iter().filter_map(|(name, runs)| runs.then_some(name)).collect());
    let (owned, lost_until) = Default::default();
    let shared = &Shared { cluster, topics, probe, plans, board, options, owned, running, lost_until };
    let published =
        publish::config(&shared.plans, &shared.link(), config).map_err(|error| explain(error, &shared.probe));
    if shared.is_stopping() {
        return Ok(());
    }
    published?;

    let fold = Fold::new(shared, formats)?;
    let fold = || shared.drive(fold);
    let join =
        || shared.drive(Join::new(shared, join_folder(config, shared), (config.join.disk_budget_gb * 1e9) as u64));
    let evaluate = || shared.drive(Evaluate::new(shared));
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&shared.options.stop);
        let named = |name: &str| std::thread::Builder::new().name(name.to_owned());
        let mut stages =
            vec![named(Fold::NAME).spawn_scoped(scope, fold)?, named(Evaluate::NAME).spawn_scoped(scope, evaluate)?];
        stages.extend(shared.topics.has_join().then(|| named(Join::NAME).spawn_scoped(scope, join)).transpose()?);
        let pass_verdicts = || named(Verdicts::NAME).spawn_scoped(scope, || shared.drive(Verdicts::new(shared)));
        stages.extend(shared.topics.has_review().then(pass_verdicts).transpose()?);
        stages.extend(errands.map(|errands| named("errands").spawn_scoped(scope, || errands.run(shared))).transpose()?);
        let follow_views = || named("views").spawn_scoped(scope, || views::follow(shared));
        stages.extend(config.http.page.then(follow_views).transpose()?);
        shared.keep_watch()?;
        stages.into_iter().try_for_each(|stage| stage.join().map_err(|_| anyhow!("a stage panicked"))?)
    })
}

/// This replica's own folder for the join store.
fn join_folder(config: &Config, shared: &Shared) -> PathBuf {
    let cache =
        || std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let root = config.join.directory.clone().unwrap_or_else(|| cache().unwrap_or_default().join("driftline"));
    root.join(format!("{}.{}", shared.cluster.0.prefix, shared.options.instance.replace('/', "_")))
}
