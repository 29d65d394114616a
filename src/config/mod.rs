//! `driftline.yaml` as validated types.

mod labels;
mod model;
mod validate;
mod yaml;

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

pub use labels::*;
pub use model::*;
pub use validate::nearest;

/// The settings of one driftline deployment.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Where events are read and alerts are written. Files need no broker.
    pub kafka: Option<KafkaConfig>,
    #[serde(default)]
    pub http: HttpConfig,
    #[serde(default)]
    pub join: JoinConfig,
    /// The models to watch.
    pub models: Vec<ModelConfig>,
    #[serde(skip)]
    source: yaml::Source,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaConfig {
    /// Bootstrap brokers, as `host:port`, separated by commas.
    pub brokers: String,
    /// Begins the name of every group, transactional id and topic that driftline makes.
    #[serde(default = "default_prefix")]
    pub prefix: String,
    /// Where a first start reads from. The default is one longest window ago.
    pub start: Option<Start>,
    /// librdkafka settings, passed to each client that they apply to.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub properties: BTreeMap<String, String>,
}

impl KafkaConfig {
    pub fn at(brokers: String) -> Self {
        Self { brokers, prefix: default_prefix(), start: None, properties: BTreeMap::new() }
    }
}

/// Shows no property's value: they hold passwords.
impl fmt::Debug for KafkaConfig {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("KafkaConfig").field("brokers", &self.brokers).finish_non_exhaustive()
    }
}

fn default_prefix() -> String {
    "driftline".to_owned()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Earliest,
    Latest,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct HttpConfig {
    /// The address that serves /metrics, /healthz and /readyz.
    pub listen: SocketAddr,
}

impl Default for HttpConfig {
    fn default() -> Self {
        Self { listen: SocketAddr::from(([127, 0, 0, 1], 9464)) }
    }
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
        let (mut config, source) = yaml::read::<Self>(text, path, environment)?;
        config.source = source;
        validate::config(&config).map_err(|bad| config.source.locate(&bad.key, &bad.problem))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        config.join.directory = config.join.directory.map(|directory| folder.join(directory));
        for model in &mut config.models {
            model.reference = folder.join(&model.reference);
            model.versions.values_mut().for_each(|version| version.reference = folder.join(&version.reference));
        }
        Ok(config)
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
