//! Writes plans: those of a replica's config when it starts, and a profile that an operator publishes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, ensure};

use super::Topics;
use super::chunks::Chunker;
use super::client::{Cluster, Producer, TIMEOUT, partition_count};
use super::outbox::Outbox;
use super::plans::{Link, NOTICE, PLAN, PlanStore, Published, Record, profile_key};
use super::trouble::explain;
use crate::config::{BadSetting, Config, ModelConfig};
use crate::engine::Plan;
use crate::profile::{self, Profile, Recipe};
use crate::time::{Millis, Moment, pane_start, wall_clock};
use crate::{codec, limits};

struct Publisher<'a> {
    store: &'a PlanStore,
    link: &'a Link<'a>,
    producer: Producer,
    /// As they were before it wrote anything.
    plans: BTreeMap<String, Vec<Published>>,
    /// The profiles that it has used, which models with one reference share.
    profiles: BTreeMap<u64, Arc<Profile>>,
}

impl<'a> Publisher<'a> {
    fn new(store: &'a PlanStore, link: &'a Link<'a>) -> Result<Self> {
        store.refresh(link)?;
        Ok(Self {
            store,
            link,
            producer: link.cluster.producer(&[])?,
            plans: store.published(),
            profiles: BTreeMap::new(),
        })
    }

    fn latest(&self, model: &str) -> Option<&Published> {
        self.plans.get(model)?.last()
    }

    fn send(&self, outbox: &Outbox) -> Result<()> {
        self.producer.deliver(outbox, 3 * TIMEOUT)
    }

    /// The profile of this id. One that the topic lacks is built and written there.
    fn provide(&mut self, id: u64, build: impl FnOnce() -> Result<Arc<Profile>>) -> Result<Arc<Profile>> {
        let profile = match self.profiles.get(&id).cloned().or_else(|| self.store.profile(id).ok()) {
            Some(known) => known,
            None => {
                let (profile, mut outbox) = (build()?, Outbox::default());
                let bytes = codec::compress(&*profile);
                Chunker::default().write(&mut outbox, &[(self.link.topic, 0)], profile_key(id), Some(&bytes));
                self.send(&outbox)?;
                profile
            }
        };
        self.profiles.insert(id, profile.clone());
        Ok(profile)
    }

    fn announce(&self, model: &str, record: &Record) -> Result<()> {
        // Each has a key of its own, so that compaction leaves every replica the same history.
        let (mut outbox, key) =
            (Outbox::default(), format!("{PLAN}{model}/{}/{:x}", wall_clock(), rand::random::<u32>()));
        outbox.push(self.link.topic, Some(0), key, Some(codec::encode(record)));
        self.send(&outbox)
    }

    /// Returns the time from which the plan holds.
    fn announce_plan(&self, mut plan: Published) -> Result<Millis> {
        let (name, current) = (plan.model.name.clone(), self.plans.get(&plan.model.name));
        let from = current.map_or(Millis::MIN, |current| first_safe_boundary(current, &plan.model, wall_clock()));
        plan.from = from;
        self.announce(&name, &Record::Plan(Box::new(plan))).map(|()| from)
    }

    /// The plan that a model's files make.
    fn draft(&self, model: &ModelConfig) -> Result<Published> {
        let (profiles, replaced) = Default::default();
        let mut draft = Published { model: model.clone(), profiles, replaced, from: Millis::MIN };
        let own = draft.model.versions.iter_mut().map(|(name, version)| (name.as_str(), &mut version.reference));
        for (version, path) in own.chain([("", &mut draft.model.reference)]) {
            let id = profile::identify(model, &std::mem::take(path))?;
            let latest = self.latest(&model.name).filter(|latest| latest.replaced.get(version) == Some(&id));
            let stand_in = latest.and_then(|latest| latest.profiles.get(version).copied());
            draft.profiles.insert(version.to_owned(), stand_in.unwrap_or(id));
            draft.replaced.extend(stand_in.map(|_| (version.to_owned(), id)));
        }
        Ok(draft)
    }

    fn model(&mut self, model: &ModelConfig) -> Result<()> {
        let draft = self.draft(model)?;
        match self.latest(&model.name) {
            Some(latest) if latest.is_like(&draft) => return Ok(()),
            Some(latest) if latest.replaced.len() > draft.replaced.len() => tracing::warn!(
                model = model.name,
                "the reference or its settings changed, so it takes over from the profile that was published by hand"
            ),
            _ => {}
        }
        let profile = |version: Option<&str>, path: &_| {
            self.provide(draft.profiles[version.unwrap_or_default()], || {
                let profile = Profile::load(model, path, &|_| {})?;
                for note in &profile.notes {
                    // A note quotes a column's values in double quotes, and the log must hold none.
                    let cut = note.split_once('"').map(|(start, _)| format!("{start}… (`driftline doctor` says more)"));
                    tracing::warn!(model = model.name, "in the reference: {}", cut.as_ref().unwrap_or(note));
                }
                let (rows, columns) = (profile.rows(), profile.basis.columns.len());
                tracing::info!(model = model.name, rows, columns, "profiled the reference");
                window_bytes(model, &profile)?;
                Ok(Arc::new(profile))
            })
        };
        Plan::new(model.clone(), Millis::MIN, profile)?;
        let from = self.announce_plan(draft)?;
        if from > Millis::MIN {
            tracing::info!(model = model.name, from = %Moment(from), "published a changed plan");
        }
        Ok(())
    }
}

/// Publishes the models of `config` that differ from their plans, and the removal of those that it lacks.
pub(super) fn config(store: &PlanStore, link: &Link, config: &Config) -> Result<()> {
    let mut publisher = Publisher::new(store, link)?;
    for model in config.models.iter().take_while(|_| !link.is_stopping()) {
        publisher.model(model).map_err(|error| config.locate(model, error))?;
    }
    for model in publisher.plans.keys().filter(|name| config.models.iter().all(|model| model.name != **name)) {
        tracing::info!(model, "removing a model that has left the config");
        publisher.announce(model, &Record::Removal { model: model.clone() })?;
    }
    store.refresh(link).map(drop)
}

/// Gives the running replicas a new profile for a model or one of its versions, and returns the time from which it holds.
pub fn publish_profile(config: &Config, model: &str, version: Option<&str>, profile: Arc<Profile>) -> Result<Millis> {
    let cluster = Cluster(config.kafka()?.clone());
    let (probe, topic) = (cluster.probe()?, Topics::of(config, &cluster.0.prefix).plans);
    let not_running = || format!("no replica has run `{model}` under the prefix {}; start one first", cluster.0.prefix);
    partition_count(&probe, &topic).map_err(|error| explain(error, &probe))?.with_context(not_running)?;
    let (store, link) = (
        PlanStore::new(&cluster, &topic)?,
        Link { cluster: &cluster, probe: &probe, topic: &topic, stop: &AtomicBool::new(false) },
    );
    let mut publisher = Publisher::new(&store, &link)?;
    let mut plan = publisher.latest(model).with_context(not_running)?.clone();
    if let Some((key, value)) = Recipe::of(&plan.model).difference(&profile.recipe) {
        anyhow::bail!("the replicas run `{model}` with {key}: {value}; build the profile with their config");
    }
    window_bytes(&plan.model, &profile)?;
    let key = version.unwrap_or_default();
    let before = plan.profiles.insert(key.to_owned(), profile.id);
    ensure!(
        before.is_some(),
        "the version {key} has no reference of its own; give it one under `versions`, or leave out --version"
    );
    before.into_iter().for_each(|before| _ = plan.replaced.entry(key.to_owned()).or_insert(before));
    let provide = |version: Option<&str>, _: &_| match plan.profiles[version.unwrap_or_default()] {
        id if id == profile.id => publisher.provide(id, || Ok(profile.clone())),
        id => store.profile(id),
    };
    Plan::new(plan.model.clone(), Millis::MIN, provide)?;
    publisher.announce_plan(plan)
}

/// What the windows of one version can come to. A size that would outgrow any replica is refused.
pub fn window_bytes(model: &ModelConfig, profile: &Profile) -> Result<usize, BadSetting> {
    // A packed cell takes about two bytes, and each window keeps up to two running sums of eight.
    let panes = (model.longest_window() / model.check_every.0) as usize;
    let bytes = profile.basis.shape.cells() * (2 * panes + 16 * model.window_lengths().len());
    let problem = || {
        let [needed, limit] = [bytes, limits::WINDOW_BYTES].map(|bytes| bytes.div_ceil(1 << 30));
        format!(
            "they could take {needed} GiB, and the limit is {limit}; use fewer segments or columns, or a longer check_every"
        )
    };
    if bytes > limits::WINDOW_BYTES { Err(BadSetting::new("windows", problem())) } else { Ok(bytes) }
}

/// The first time that is a pane boundary under every plan, and that no accepted event can have reached before all
/// replicas know of the new one.
fn first_safe_boundary(current: &[Published], new: &ModelConfig, now: Millis) -> Millis {
    let earliest = now + NOTICE + current.iter().map(|plan| plan.model.clock_tolerance()).max().unwrap_or_default();
    let recent = &current[current.len().saturating_sub(2)..];
    let mut boundary = pane_start(earliest, new.check_every.0) + new.check_every.0;
    while recent.iter().any(|plan| boundary % plan.model.check_every.0 != 0) {
        boundary += new.check_every.0;
    }
    boundary
}
