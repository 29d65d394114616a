//! The settings of a model's anchor check.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{BadSetting, EndpointConfig, ModelConfig, Task};
use crate::time::{MINUTE, SECOND, Span};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AnchorConfig {
    /// The rows to send, in any format that a reference may have. With labels, their quality is checked too.
    pub data: PathBuf,
    pub endpoint: EndpointConfig,
    /// The time between checks in `run`.
    #[serde(default = "default_every")]
    pub every: Span,
    /// What `anchor record` wrote: a `.json` file, or the folder of `MODEL.anchor.json`. The default is the config's.
    #[serde(default)]
    pub recording: PathBuf,
    /// The columns to send, in order. The default is all that are neither roles nor under `ignore`.
    pub features: Option<Vec<String>>,
    /// By metric, limits in place of the learned ones.
    #[serde(default)]
    pub bounds: BTreeMap<String, Bounds>,
    /// The longest that all the rows may take, in place of the learned limit.
    pub max_duration: Option<Span>,
    /// How far a score or a predicted number may move unnoticed. The default allows for rounding alone.
    pub tolerance: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bounds {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

fn default_every() -> Span {
    Span(15 * MINUTE)
}

impl AnchorConfig {
    pub fn validate(&self, model: &ModelConfig) -> Result<(), BadSetting> {
        self.endpoint.validate().map_err(|bad| bad.under("endpoint"))?;
        for (name, Bounds { min, max }) in &self.bounds {
            let problem = if model.task == Task::None {
                "the task none has no metrics; remove it".to_owned()
            } else if min.or(*max).is_none() || min.iter().chain(max).any(|bound| !bound.is_finite()) {
                "give a number as `min`, `max` or both".to_owned()
            } else if min.zip(*max).is_some_and(|(min, max)| min > max) {
                "`min` is above `max`; swap them".to_owned()
            } else {
                continue;
            };
            return Err(BadSetting::new(format!("bounds.{name}"), problem));
        }
        let is_a_set = |names: &Vec<String>| (0..names.len()).all(|at| !names[..at].contains(&names[at]));
        let (key, problem) = if self.every.0 < SECOND {
            ("every", "give at least 1s")
        } else if self.max_duration.is_some_and(|longest| longest.0 <= 0) {
            ("max_duration", "give a time above 0")
        } else if self.tolerance.is_some_and(|tolerance| !(0.0..f64::INFINITY).contains(&tolerance)) {
            ("tolerance", "give a number from 0 up")
        } else if self.features.as_ref().is_some_and(|names| names.is_empty() || !is_a_set(names)) {
            ("features", "list one or more columns, each once")
        } else {
            return Ok(());
        };
        Err(BadSetting::new(key, problem))
    }

    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.data, &mut self.recording].into_iter().chain(self.endpoint.paths())
    }

    pub fn recording_of(&self, model: &str) -> PathBuf {
        if self.recording.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            return self.recording.clone();
        }
        self.recording.join(format!("{}.anchor.json", model.replace(['/', '\\'], "_")))
    }
}
