//! A model's settings and profiles, and which of them hold at each event time.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::checks;
use crate::config::{BadSetting, ModelConfig, Role};
use crate::input::{Input, Schema, Type};
use crate::judge::Judge;
use crate::limits;
use crate::profile::{Profile, find_column};
use crate::quality::Scorecard;
use crate::time::Millis;

/// The timeline of every model, by name.
pub type Plans = BTreeMap<String, Arc<Timeline>>;

pub struct Plan {
    pub model: ModelConfig,
    /// The pane boundary from which it holds.
    pub from: Millis,
    default: Edition,
    by_version: BTreeMap<String, Edition>,
}

/// One profile under a plan's settings.
pub struct Edition {
    pub profile: Arc<Profile>,
    methods: checks::Methods,
    /// Made on first use, since only a model's owner judges it.
    judge: OnceLock<Judge>,
    grader: OnceLock<Judge>,
}

impl Edition {
    fn new(profile: Arc<Profile>, model: &ModelConfig) -> Result<Self, BadSetting> {
        Ok(Self {
            methods: checks::chosen_methods(&profile.basis, model)?,
            profile,
            judge: OnceLock::new(),
            grader: OnceLock::new(),
        })
    }

    /// The judge of labels, if quality is watched.
    pub fn grader(&self, model: &ModelConfig) -> Option<(&Scorecard, &Judge)> {
        let (scorecard, track) = self.profile.basis.scorecard.as_ref().zip(self.profile.labels.as_ref())?;
        Some((
            scorecard,
            self.grader.get_or_init(|| Judge::new(&self.profile, track, checks::label_signals(scorecard), model)),
        ))
    }

    pub fn judge(&self, model: &ModelConfig) -> &Judge {
        self.judge.get_or_init(|| {
            let Profile { basis, drift, .. } = &*self.profile;
            Judge::new(&self.profile, drift, checks::drift_signals(basis, &drift.reference, &self.methods), model)
        })
    }
}

impl Plan {
    /// `profile` is asked for the model's own reference, and then for each version's that has one.
    pub fn new(
        model: ModelConfig,
        from: Millis,
        mut profile: impl FnMut(Option<&str>, &Path) -> anyhow::Result<Arc<Profile>>,
    ) -> anyhow::Result<Self> {
        let default = Edition::new(profile(None, &model.reference)?, &model)?;
        let mut by_version = BTreeMap::new();
        for (name, version) in &model.versions {
            let edition = Edition::new(profile(Some(name), &version.reference)?, &model)?;
            by_version.insert(crate::input::value::whole_number(name).to_owned(), edition);
        }
        let plan = Self { model, from, default, by_version };
        let columns: Vec<&str> =
            plan.profiles().flat_map(|profile| &profile.basis.columns).map(|column| column.name.as_str()).collect();
        if plan.model.labels.topic.is_some() && plan.profiles().all(|profile| profile.basis.scorecard.is_none()) {
            return Err(BadSetting::new(
                "labels",
                "the reference has no `prediction` or `score` to judge by labels; add one",
            )
            .into());
        }
        for name in plan.model.columns.keys() {
            find_column(columns.iter().copied(), name, format!("columns.{name}"))?;
        }
        plan.vet_review()?;
        Ok(plan)
    }

    /// The features that any of its profiles reads.
    fn features(&self) -> impl Iterator<Item = &Input> {
        self.profiles().flat_map(|profile| &profile.basis.inputs).filter(|input| input.as_role().is_none())
    }

    fn vet_review(&self) -> Result<(), BadSetting> {
        let known: Vec<&str> =
            self.features().map(|input| &input.name).chain(&self.model.ignore).map(String::as_str).collect();
        let sent = self.model.validator.iter().flat_map(|validator| &validator.features);
        for name in sent {
            find_column(known.iter().copied(), name, "validator.features".to_owned())?;
        }
        let mut values = 0;
        for name in self.model.review.iter().flat_map(|review| &review.columns) {
            find_column(known.iter().copied(), name, "review.columns".to_owned())?;
            let kind = self.features().find(|input| input.name == *name).map(|input| &input.kind);
            values += if let Some(Type::Vector { width, .. }) = kind { *width } else { 1 };
        }
        let problem =
            format!("they hold {values} values an event, and the most is {}; list fewer", limits::REVIEW_VALUES);
        if values > limits::REVIEW_VALUES { Err(BadSetting::new("review.columns", problem)) } else { Ok(()) }
    }

    /// The empty version is that of events without one.
    pub fn edition(&self, version: &str) -> &Edition {
        self.by_version.get(version).unwrap_or(&self.default)
    }

    pub fn profiles(&self) -> impl Iterator<Item = &Arc<Profile>> {
        self.by_version.values().chain([&self.default]).map(|edition| &edition.profile)
    }

    pub fn pane(&self) -> Millis {
        self.model.check_every.0
    }
}

/// The plans of one model, oldest first.
pub struct Timeline {
    plans: Vec<Arc<Plan>>,
    /// Reads what any of them needs, from where the newest says it is.
    pub schema: Arc<Schema>,
    pub label_schema: Arc<Schema>,
}

impl Timeline {
    pub fn new(mut plans: Vec<Arc<Plan>>, newest: Arc<Plan>) -> Self {
        plans.push(newest.clone());
        let inputs = plans.iter().flat_map(|plan| plan.profiles()).flat_map(|profile| &profile.basis.inputs);
        let (model, joins) = (&newest.model, plans.iter().any(|plan| plan.model.labels.topic.is_some()));
        let roles = [
            model.task.outcome().map(|kind| Input::role(Role::Label, kind)),
            (joins || model.review.is_some()).then(|| Input::role(Role::Id, Type::Text)),
        ];
        // These come first, so that a column which is also watched keeps its type.
        let shown = model
            .review
            .iter()
            .flat_map(|review| &review.columns)
            .map(|name| Input { name: name.clone(), kind: Type::Category });
        let schema = Schema::new(model, shown.chain(inputs.cloned()).chain(roles.into_iter().flatten()));
        Self { schema: Arc::new(schema), label_schema: Arc::new(Schema::for_labels(model)), plans }
    }

    /// The topics of its events and of its labels.
    pub fn topics(&self) -> impl Iterator<Item = &String> {
        self.newest().model.topics()
    }

    /// What reads its events, if they are on this topic.
    pub fn events_on(&self, topic: &str) -> Option<&Arc<Schema>> {
        self.newest().model.event_topics().iter().any(|own| own == topic).then_some(&self.schema)
    }

    pub fn labels_on(&self, topic: &str) -> Option<&Arc<Schema>> {
        (self.newest().model.labels.topic.as_deref() == Some(topic)).then_some(&self.label_schema)
    }

    pub fn joins_from(&self, topic: &str) -> bool {
        self.newest().model.labels.topic.is_some() && self.topics().any(|own| own == topic)
    }

    #[inline]
    pub fn at(&self, time: Millis) -> &Plan {
        self.plans.iter().rev().find(|plan| plan.from <= time).unwrap_or(&self.plans[0])
    }

    pub fn newest(&self) -> &Plan {
        self.at(Millis::MAX)
    }

    pub fn name(&self) -> &str {
        &self.schema.model
    }
}
