//! One replica: prepares the topics, publishes the plans, and runs each stage on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use rdkafka::consumer::BaseConsumer;

use super::client::{Cluster, Logger, log_trouble, partition_count};
use super::evaluate::{self, Evaluate};
use super::fold::{self, Fold};
use super::member::Member;
use super::plans::{PlanStore, REFRESH_EVERY};
use super::topics::Topics;
use crate::alerts::Alert;
use crate::codec::DecodeError;
use crate::config::Config;
use crate::web::Board;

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
    folded_all: AtomicBool,
}

impl Shared {
    pub fn is_stopping(&self) -> bool {
        self.options.stop.load(Ordering::Relaxed)
    }

    pub fn has_folded_all(&self) -> bool {
        self.folded_all.load(Ordering::Acquire)
    }

    fn follow_plans(&self) -> Result<()> {
        let mut refreshed = Instant::now();
        while !self.is_stopping() {
            // Polling also hands the probe's log to its context.
            drop(self.probe.poll(Duration::from_millis(100)));
            if refreshed.elapsed() >= REFRESH_EVERY {
                refreshed = Instant::now();
                match self.plans.refresh(self) {
                    Err(error) if error.is::<DecodeError>() => return Err(error),
                    Err(error) if !self.is_stopping() => log_trouble(&format!("{error:#}")),
                    _ => {}
                }
            }
        }
        Ok(())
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
    for model in &config.models {
        crate::profile::identify(model, &model.reference).map_err(|error| config.locate(model, error))?;
    }
    let probe = cluster.probe()?;
    let topics = Topics::prepare(&cluster, &probe).inspect_err(|_| drop(probe.poll(Duration::from_millis(100))))?;
    for topic in config.models.iter().map(|model| &model.topic).collect::<std::collections::BTreeSet<_>>() {
        if partition_count(&probe, topic)?.is_none() {
            ensure!(!options.until_end, "the topic {topic} does not exist; set `topic` to where the predictions are");
            tracing::warn!(topic, "the topic does not exist yet; waiting for it");
        }
    }
    let plans = PlanStore::new(&cluster, &topics.plans)?;
    let shared = &Shared { cluster, topics, probe, plans, board, options, folded_all: AtomicBool::new(false) };
    let published = shared.plans.publish(shared, config);
    if shared.is_stopping() {
        return Ok(());
    }
    published?;

    let stop = || StopOnDrop(&shared.options.stop);
    let fold = || {
        let stop = stop();
        Member::drive(shared, &mut Fold::new(shared), fold::SETTINGS)?;
        // Evaluate has yet to read what was folded.
        std::mem::forget(stop);
        shared.folded_all.store(true, Ordering::Release);
        Ok(())
    };
    let evaluate = || {
        let _stop = stop();
        Member::drive(shared, &mut Evaluate::new(shared), evaluate::SETTINGS)
    };
    std::thread::scope(|scope| {
        let _stop = stop();
        let named = |name: &str| std::thread::Builder::new().name(name.to_owned());
        let stages = [named("fold").spawn_scoped(scope, fold)?, named("evaluate").spawn_scoped(scope, evaluate)?];
        shared.follow_plans()?;
        stages.into_iter().try_for_each(|stage| stage.join().map_err(|_| anyhow!("a stage panicked"))?)
    })
}
