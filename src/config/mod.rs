//! `driftline.yaml` as validated types.

mod anchor;
mod endpoint;
mod formats;
mod http;
mod kafka;
mod labels;
mod model;
mod outside;
mod retrain;
mod review;
mod topic_names;
mod validate;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

pub use anchor::*;
pub use endpoint::*;
pub use formats::*;
pub use http::*;
pub use kafka::*;
pub use labels::*;
pub use model::*;
pub use outside::Outside;
pub use retrain::*;
pub use review::*;
pub use topic_names::TopicNames;
pub use validate::nearest;

/// The settings of one driftline deployment.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Where events are read and alerts are written. Files need no broker.
    pub kafka: Option<KafkaConfig>,
    /// Where the schemas of Avro and Protobuf messages are looked up.
    pub schema_registry: Option<RegistryConfig>,
    /// By topic: a schema file, or an envelope. JSON, Arrow IPC and a registry's formats need neither.
    #[serde(default)]
    pub formats: BTreeMap<String, FormatConfig>,
    #[serde(default)]
    pub http: HttpConfig,
    #[serde(default)]
    pub join: JoinConfig,
    /// The models to watch.
    #[serde(default)]
    pub models: Vec<ModelConfig>,
    #[serde(skip)]
    source: yaml::Source,
    #[serde(skip)]
    path: PathBuf,
}

/// A mistake in the config or on the command line. The process exits with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// A setting that cannot apply, before its line is looked up.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct BadSetting {
    /// The path below its model, or below the top of the file.
    pub key: String,
    pub problem: String,
}

impl BadSetting {
    pub fn new(key: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { key: key.into(), problem: problem.into() }
    }

    /// [`Self::under`] for an error that may be a bad setting. Any other passes through.
    pub fn found_under(error: anyhow::Error, parent: &str) -> anyhow::Error {
        error.downcast::<Self>().map_or_else(|other| other, |bad| bad.under(parent).into())
    }

    /// With its key named from one level up.
    pub fn under(self, parent: &str) -> Self {
        Self { key: format!("{parent}.{}", self.key), ..self }
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, UsageError> {
        let text = std::fs::read_to_string(path).map_err(|error| {
            UsageError(format!("cannot read the config {}: {error}; name another with --config", path.display()))
        })?;
        Self::parse(&text, path, |name| std::env::var(name).ok())
    }

    /// `path` names the text in messages, and its folder anchors the relative paths.
    pub fn parse(text: &str, path: &Path, environment: impl Fn(&str) -> Option<String>) -> Result<Self, UsageError> {
        let config = Self::parse_unfinished(text, path, environment)?;
        validate::models(&config).map_err(|bad| config.explain(&bad))?;
        Ok(config)
    }

    /// As [`Self::parse`], for a config that may not have its models yet.
    pub fn parse_unfinished(
        text: &str,
        path: &Path,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, UsageError> {
        let (mut config, source) = yaml::read::<Self>(text, path, environment)?;
        (config.source, config.path) = (source, path.to_owned());
        validate::deployment(&config).map_err(|bad| config.explain(&bad))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let anchor = |path: &mut PathBuf| {
            if !crate::input::file::is_address(path) {
                *path = folder.join(&path);
            }
        };
        config.join.directory.iter_mut().for_each(anchor);
        if let Some(registry) = &mut config.schema_registry {
            registry.ca_file.iter_mut().chain(&mut registry.identity_file).for_each(anchor);
        }
        for format in config.formats.values_mut() {
            format.schema.iter_mut().chain(&mut format.imports).for_each(anchor);
        }
        for model in &mut config.models {
            anchor(&mut model.reference);
            if let Some(validator) = &mut model.validator {
                validator.endpoint.iter_mut().flat_map(EndpointConfig::paths).for_each(anchor);
                model.review.get_or_insert_default();
            }
            model.anchor.iter_mut().flat_map(AnchorConfig::paths).for_each(anchor);
            model.versions.values_mut().for_each(|version| anchor(&mut version.reference));
        }
        let mut readers = BTreeMap::<PathBuf, BTreeSet<usize>>::new();
        for (index, model) in config.models.iter().enumerate() {
            model.references().for_each(|path| _ = readers.entry(path.clone()).or_default().insert(index));
        }
        let sharers = readers.into_values().filter(|models| models.len() > 1).flatten();
        sharers.for_each(|index| config.models[index].shares_a_reference = true);
        Ok(config)
    }

    /// The config itself, and the data that it names.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let data = self
            .models
            .iter()
            .flat_map(|model| model.references().chain(model.anchor.as_ref().map(|anchor| &anchor.data)));
        data.chain([&self.path])
    }

    /// Gives a bad setting, named from the top of the file, its file and line.
    pub fn explain(&self, bad: &BadSetting) -> UsageError {
        self.source.locate(&bad.key, &bad.problem)
    }

    pub fn kafka(&self) -> Result<&KafkaConfig, UsageError> {
        let missing = || self.source.locate("kafka", "this command needs a broker; add `kafka: {brokers: HOST:9092}`");
        self.kafka.as_ref().ok_or_else(missing)
    }

    /// The model with this name, or the only one.
    pub fn model(&self, name: Option<&str>) -> Result<&ModelConfig, UsageError> {
        let names = || self.models.iter().map(|model| model.name.as_str());
        match (name, self.models.as_slice()) {
            (None, [only]) => Ok(only),
            (None, _) => Err(UsageError(format!(
                "the config has several models; choose one with --model: {}",
                names().collect::<Vec<_>>().join(", ")
            ))),
            (Some(name), models) => models
                .iter()
                .find(|model| model.name == name)
                .ok_or_else(|| UsageError(format!("the config has no model `{name}`; {}", nearest(name, names())))),
        }
    }

    /// Gives a model's bad setting its file and line. Any other error passes through.
    pub fn locate(&self, model: &ModelConfig, error: anyhow::Error) -> anyhow::Error {
        let index = self.models.iter().position(|listed| listed.name == model.name).unwrap_or_default();
        match error.downcast_ref::<BadSetting>() {
            Some(bad) => self.source.locate(&format!("models[{index}].{}", bad.key), &bad.problem).into(),
            None => error,
        }
    }
}
