//! Calls to the endpoints of the models that this replica owns: anchor checks, and the validator.
//!
//! Each call has a thread that nothing waits for, so no endpoint can slow a stage or a shutdown. The evaluator's
//! committed state says what is still to do, and counts a report once. So each errand is run at least once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::client::TIMEOUT;
use super::outbox::Outbox;
use super::service::Shared;
use super::trouble::{Throttle, log_trouble};
use super::validator::Validator;
use crate::anchor::Anchor;
use crate::config::{AnchorConfig, Config, ModelConfig};
use crate::engine::{FollowUp, Message, Report};
use crate::review::{Entry, ItemName};
use crate::time::{Millis, pane_start, wall_clock};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// Of each sort, so that slow validators hold up no anchor check.
const CALLS_AT_ONCE: usize = 8;
/// A validator that falls further behind than this many checks skips the older items.
const VALIDATED_CHECKS: usize = 12;
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// What an evaluator has committed of a model.
#[derive(Clone, Default)]
pub struct Standing {
    anchored_at: Option<Millis>,
    unanswered: Vec<(ItemName, Entry)>,
}

impl Standing {
    pub fn of(follow_up: &FollowUp) -> Self {
        let unanswered = follow_up.queue.unanswered(VALIDATED_CHECKS).map(|(name, entry)| (name, entry.clone()));
        Self { anchored_at: follow_up.anchored_at(), unanswered: unanswered.collect() }
    }
}

/// The models that this replica owns.
#[derive(Default)]
pub struct Owned(Mutex<BTreeMap<String, Standing>>);

impl Owned {
    pub fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Standing>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One sort of call for one model. `T` names a piece of its work.
struct Errand<T> {
    call: Option<JoinHandle<Result<Vec<Report>>>>,
    /// The work that was begun, and that the evaluator may not have heard of yet.
    begun: Vec<T>,
    failed_at: Option<Instant>,
    warnings: Throttle,
}

impl<T> Default for Errand<T> {
    fn default() -> Self {
        Self { call: None, begun: Vec::new(), failed_at: None, warnings: Throttle::default() }
    }
}

impl<T> Errand<T> {
    fn is_free(&self) -> bool {
        self.call.is_none() && self.failed_at.is_none_or(|failed_at| failed_at.elapsed() >= RETRY_AFTER)
    }

    fn begin(&mut self, call: impl FnOnce() -> Result<Vec<Report>> + Send + 'static) -> Result<()> {
        self.call = Some(std::thread::Builder::new().name("errand".to_owned()).spawn(call)?);
        Ok(())
    }

    /// Sends the reports of a call that has ended.
    fn settle(&mut self, shared: &Shared, model: &str, what: &str) {
        let Some(call) = self.call.take_if(|call| call.is_finished()) else { return };
        let reports = call.join().unwrap_or_else(|_| Err(anyhow!("it panicked")));
        self.failed_at = None;
        if let Err(error) = reports.and_then(|reports| send(shared, model, reports)) {
            (self.begun, self.failed_at) = (Vec::new(), Some(Instant::now()));
            if let Some(unlogged) = self.warnings.admit() {
                tracing::warn!(
                    model,
                    unlogged,
                    "{what} will be tried again: {}",
                    crate::secrets::scrub(&format!("{error:#}"))
                );
            }
        }
    }
}

fn send(shared: &Shared, model: &str, reports: Vec<Report>) -> Result<()> {
    let (mut outbox, topics) = (Outbox::default(), &shared.topics);
    for report in reports {
        outbox.message(topics, topics.partition_of(model), Message::Report { model: model.to_owned(), report });
    }
    shared.cluster.producer(&[])?.deliver(&outbox, TIMEOUT)
}

struct Model {
    name: String,
    /// With the time between its checks.
    anchor: Option<(Arc<Anchor>, Millis)>,
    validator: Option<Arc<Mutex<Validator>>>,
    anchor_checks: Errand<Option<Millis>>,
    validations: Errand<ItemName>,
}

impl Model {
    fn check_anchor(&mut self, standing: &Standing) -> Result<()> {
        let (now, anchor) = (wall_clock(), self.anchor.clone());
        let due = anchor.as_ref().map(|(_, every)| pane_start(now, *every));
        let is_done = if due.is_some() { due <= standing.anchored_at } else { standing.anchored_at.is_none() };
        if is_done || self.anchor_checks.begun.contains(&due) {
            return Ok(());
        }
        self.anchor_checks.begun = vec![due];
        self.anchor_checks
            .begin(move || Ok(vec![Report::Anchor(due.unwrap_or(now), anchor.map(|(own, _)| own.check()))]))
    }

    fn validate(&mut self, standing: &Standing, shared: &Shared) -> Result<()> {
        let timeline = shared.plans.latest().0.get(&self.name).cloned();
        let Some((validator, timeline)) = self.validator.clone().zip(timeline) else { return Ok(()) };
        let begun = &mut self.validations.begun;
        begun.retain(|name| standing.unanswered.iter().any(|(open, _)| open == name));
        let mut fresh = standing.unanswered.iter().filter(|(name, _)| !begun.contains(name)).peekable();
        let Some(newest) = fresh.peek().map(|(name, _)| name.check) else { return Ok(()) };
        let items: Vec<_> = fresh.take_while(|(name, _)| name.check == newest).cloned().collect();
        begun.extend(items.iter().map(|(name, _)| *name));
        self.validations.begin(move || {
            let verdicts = validator.lock().unwrap_or_else(PoisonError::into_inner).judge(&items, &timeline)?;
            Ok(verdicts.into_iter().map(Report::Verdict).collect())
        })
    }
}

pub struct Errands(Vec<Model>);

impl Errands {
    /// Fails for an anchor or a validator that could never be called.
    pub fn new(config: &Config) -> Result<Self> {
        let prepare = |model: &ModelConfig| {
            let load = |settings: &AnchorConfig| anyhow::Ok((Arc::new(Anchor::load(model)?), settings.every.0));
            let anchor = model.anchor.as_ref().map(load).transpose()?;
            let validator = Validator::new(config, model)?.map(|validator| Arc::new(Mutex::new(validator)));
            let (anchor_checks, validations) = Default::default();
            Ok(Model { name: model.name.clone(), anchor, validator, anchor_checks, validations })
        };
        let models = config.models.iter().map(|model| prepare(model).map_err(|error| config.locate(model, error)));
        models.collect::<Result<_>>().map(Self)
    }

    pub fn run(mut self, shared: &Shared) -> Result<()> {
        while !shared.is_stopping() {
            if let Err(error) = self.look(shared) {
                log_trouble(&format!("cannot start a thread: {error}"));
            }
            std::thread::sleep(LOOK_EVERY);
        }
        Ok(())
    }

    fn look(&mut self, shared: &Shared) -> Result<()> {
        let mut anchor_checks = self.0.iter().filter(|model| model.anchor_checks.call.is_some()).count();
        let mut validations = self.0.iter().filter(|model| model.validations.call.is_some()).count();
        // No model is always the last to be served.
        self.0.rotate_left(1);
        for model in &mut self.0 {
            model.anchor_checks.settle(shared, &model.name, "the anchor check");
            model.validations.settle(shared, &model.name, "the validator");
            let owned = shared.owned.lock();
            let Some(standing) = owned.get(&model.name) else { continue };
            if anchor_checks < CALLS_AT_ONCE && model.anchor_checks.is_free() {
                model.check_anchor(standing)?;
                anchor_checks += usize::from(model.anchor_checks.call.is_some());
            }
            if validations < CALLS_AT_ONCE && model.validations.is_free() {
                model.validate(standing, shared)?;
                validations += usize::from(model.validations.call.is_some());
            }
        }
        Ok(())
    }
}
