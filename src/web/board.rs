//! Where the stages post what the HTTP side shows.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::blindness::Blindness;
use crate::engine::clock::Time;
use crate::engine::{Counts, Plans, View};

/// Every call to Kafka times out well within this, so a stage that is silent for longer is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(300);
const STALLED_AFTER: Duration = Duration::from_secs(60);
const UNREADY_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct ModelStatus {
    pub counts: Counts,
    pub view: Option<Arc<View>>,
    pub time: Option<Time>,
    /// When its latest check ran, or else when this replica took it over.
    pub checked: Instant,
}

#[derive(Clone, Copy)]
pub struct StageStatus {
    pub beat: Instant,
    pub is_working: bool,
    /// When it last was working, or else when it started.
    pub worked: Instant,
    pub restarts: u64,
}

#[derive(Clone, Default)]
pub struct Snapshot {
    /// The models that this replica owns. The empty name has the events of no model.
    pub models: Arc<BTreeMap<String, ModelStatus>>,
    /// The latest committed view of every model, whichever replica owns it.
    pub views: BTreeMap<String, Arc<View>>,
    pub plans: Arc<Plans>,
    pub stages: BTreeMap<&'static str, StageStatus>,
    pub lag: Option<i64>,
    pub lost_records: u64,
    /// The join store's bytes, and its sampling level.
    pub join: Option<(u64, u8)>,
}

impl Snapshot {
    pub fn blindness(&self) -> Vec<Blindness> {
        let is_stalled = self.stages.values().any(|stage| stage.worked.elapsed() > STALLED_AFTER);
        Blindness::standing().into_iter().chain(is_stalled.then_some(Blindness::StageStalled)).collect()
    }

    pub fn why_unhealthy(&self) -> Option<String> {
        self.stages
            .iter()
            .find(|(_, stage)| stage.beat.elapsed() > STUCK_AFTER)
            .map(|(name, _)| format!("the {name} stage is stuck"))
    }

    pub fn why_unready(&self) -> Option<String> {
        let waiting = self.stages.iter().find(|(_, stage)| !stage.is_working || stage.beat.elapsed() > UNREADY_AFTER);
        let cause: String = Blindness::standing().iter().take(1).map(|cause| format!(": {}", cause.advice())).collect();
        let waiting = waiting.map(|(name, _)| format!("the {name} stage is waiting for Kafka{cause}"));
        waiting.or_else(|| (self.stages.len() < 2).then(|| "starting".to_owned()))
    }
}

#[derive(Default)]
pub struct Board(Mutex<Snapshot>);

impl Board {
    fn lock(&self) -> MutexGuard<'_, Snapshot> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn snapshot(&self) -> Snapshot {
        self.lock().clone()
    }

    pub fn beat(&self, stage: &'static str, is_working: bool) {
        let (mut board, now) = (self.lock(), Instant::now());
        let status =
            board.stages.entry(stage).or_insert(StageStatus { beat: now, is_working, worked: now, restarts: 0 });
        (status.beat, status.is_working, status.worked) =
            (now, is_working, if is_working { now } else { status.worked });
    }

    pub fn set_plans(&self, plans: Arc<Plans>) {
        self.lock().plans = plans;
    }

    pub fn set_view(&self, model: String, view: Option<Arc<View>>) {
        let views = &mut self.lock().views;
        match view {
            Some(view) => views.insert(model, view),
            None => views.remove(&model),
        };
    }

    pub fn count_restart(&self, stage: &'static str) {
        self.lock().stages.entry(stage).and_modify(|status| status.restarts += 1);
    }

    /// Returns whether it samples more thinly than before.
    pub fn set_join(&self, bytes: u64, level: u8) -> bool {
        level > self.lock().join.replace((bytes, level)).map_or(0, |(_, before)| before)
    }

    pub fn count_lost(&self, records: u64) {
        self.lock().lost_records += records;
    }

    pub fn set_lag(&self, records: i64) {
        self.lock().lag = Some(records);
    }

    /// A model that is being read again after a rollback keeps its status until it is back where it was, so that no
    /// counter is seen to fall.
    pub fn set_models(&self, mut models: BTreeMap<String, ModelStatus>) {
        let mut board = self.lock();
        for (name, status) in &mut models {
            let Some(shown) = board.models.get(name) else { continue };
            if shown.counts.total() > status.counts.total() {
                status.counts = shown.counts.clone();
            }
            let checked_at =
                |status: &ModelStatus| status.view.as_ref().map(|view| view.checked_at).unwrap_or_default();
            if checked_at(shown) == checked_at(status) {
                status.checked = shown.checked;
            }
        }
        board.models = Arc::new(models);
    }

    pub fn keep_models(&self, is_owned: impl Fn(&str) -> bool) {
        Arc::make_mut(&mut self.lock().models).retain(|name, _| is_owned(name));
    }
}
