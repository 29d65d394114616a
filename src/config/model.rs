//! The settings of one model.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::review::switched_on;
use super::{AnchorConfig, LabelsConfig, Outside, RetrainConfig, ReviewConfig, TopicNames, ValidatorConfig};
use crate::alerts::Kind;
use crate::input::Type;
use crate::time::{HOUR, MINUTE, Millis, Moment, SECOND, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    /// The name that events carry under `model`, and that alerts and metrics show.
    pub name: String,
    pub task: Task,
    /// Normal traffic to compare with: Parquet, CSV, JSON Lines, Arrow IPC, or a built profile. It may be a folder, a
    /// pattern with `*`, or an s3://, gs://, az:// or https:// address.
    pub reference: PathBuf,
    /// The topic of its prediction events, or a list of them.
    #[serde(default = "default_topic")]
    pub topic: TopicNames,
    /// The time between checks, which is also the length of a pane.
    #[serde(default = "default_check_every")]
    pub check_every: Span,
    /// The window lengths. The default is 1, 3, 12, 72 and 288 times `check_every`.
    pub windows: Option<Vec<Span>>,
    /// How long a check waits for events that are out of order.
    #[serde(default = "default_lateness")]
    pub lateness: Span,
    /// The IANA time zone that its daily and weekly cycles follow.
    #[serde(default = "default_timezone")]
    pub timezone: String,
    /// Each value of each of these columns is also watched alone.
    #[serde(default)]
    pub segments: Vec<String>,
    /// The most segments to watch. The largest in the reference are kept.
    #[serde(default = "default_max_segments")]
    pub max_segments: usize,
    /// Columns whose numbers are codes.
    #[serde(default)]
    pub categorical: Vec<String>,
    /// Columns whose numbers the reference holds as text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub numeric: Vec<String>,
    /// Texts that stand for a missing category, such as `NA`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// Columns of the reference that are not watched.
    #[serde(default)]
    pub ignore: Vec<String>,
    /// Where a role is found, when not under its own name: a dotted path, `$key`, `$key.<path>`, `$header.<name>` or
    /// `$topic`. In the path of `score`, `*` stands for the class.
    #[serde(default)]
    pub fields: BTreeMap<Role, String>,
    /// The path of the object that holds the features, when that is not `features`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub features_under: Option<String>,
    /// A classifier's classes, in the order of its list of scores; for a binary one, the negative and then the
    /// positive. The default is the reference's classes, sorted.
    #[schemars(with = "Option<Vec<serde_json::Value>>")]
    pub classes: Option<Vec<String>>,
    /// The confidence under which a prediction counts as unsure. The default is the reference's 10th percentile.
    pub low_confidence: Option<f64>,
    #[serde(default)]
    pub pca: PcaConfig,
    #[serde(default)]
    pub labels: LabelsConfig,
    #[serde(default)]
    pub alerts: AlertsConfig,
    /// Settings of single columns, by name.
    #[serde(default)]
    pub columns: BTreeMap<String, ColumnConfig>,
    /// Versions that have a reference of their own.
    #[serde(default)]
    pub versions: BTreeMap<String, VersionConfig>,
    /// A fixed set of rows that is sent to the deployed model on a schedule.
    // It holds credentials, so it stays out of the plans.
    #[serde(default, skip_serializing)]
    pub anchor: Option<AnchorConfig>,
    /// Sends a sample of unsure predictions and outliers to the review topic.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "switched_on")]
    pub review: Option<ReviewConfig>,
    /// A stronger model that judges that sample. It switches `review` on.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "switched_on")]
    pub validator: Option<ValidatorConfig>,
    /// When a lasting fall in quality leads to advice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retrain: RetrainConfig,
    /// Whether another model of the config reads one of its references.
    #[serde(skip)]
    pub shares_a_reference: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn default_topic() -> TopicNames {
    TopicNames(vec!["predictions".to_owned()])
}

fn default_check_every() -> Span {
    Span(5 * MINUTE)
}

fn default_lateness() -> Span {
    Span(30 * SECOND)
}

fn default_timezone() -> String {
    "UTC".to_owned()
}

fn default_max_segments() -> usize {
    200
}

impl ModelConfig {
    /// With every other setting at its default.
    pub fn new(name: &str, task: Task) -> Self {
        serde_json::from_value(serde_json::json!({"name": name, "task": task, "reference": ""}))
            .expect("the other settings have defaults")
    }

    /// Its own, and those of its versions.
    pub fn references(&self) -> impl Iterator<Item = &PathBuf> {
        self.versions.values().map(|version| &version.reference).chain([&self.reference])
    }

    /// The window lengths, shortest first.
    pub fn window_lengths(&self) -> Vec<Span> {
        match &self.windows {
            Some(windows) => windows.iter().copied().collect::<BTreeSet<_>>().into_iter().collect(),
            None => [1, 3, 12, 72, 288].map(|panes| Span(panes * self.check_every.0)).to_vec(),
        }
    }

    pub fn longest_window(&self) -> Millis {
        self.window_lengths().last().map_or(0, |window| window.0)
    }

    /// How far a timestamp may lie ahead of the wall clock and of its record's Kafka time.
    pub fn clock_tolerance(&self) -> Millis {
        self.check_every.max(self.lateness).0.min(HOUR)
    }

    /// The topics of its predictions. There is at least one.
    pub fn event_topics(&self) -> &[String] {
        &self.topic.0
    }

    /// The topics of its predictions and of its labels.
    pub fn topics(&self) -> impl Iterator<Item = &String> + Clone {
        self.event_topics().iter().chain(&self.labels.topic)
    }

    /// Where a role stands in a payload or a file. One that comes from outside the payload keeps its own name there.
    pub fn path_of(&self, role: Role) -> &str {
        const NOWHERE: &str = "\0";
        match self.fields.get(&role).filter(|path| Outside::parse(path).is_none()) {
            Some(path) => path,
            None if self.moved_features().any(|(_, path)| path == role.name()) => NOWHERE,
            None => role.name(),
        }
    }

    /// The features that do not stand under their own names, and where each is found.
    pub fn moved_features(&self) -> impl Iterator<Item = (&String, &String)> {
        self.columns.iter().filter_map(|(name, column)| Some((name, column.field.as_ref()?)))
    }
}

/// What the model predicts. `none` watches the features alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Binary,
    Multiclass,
    Regression,
    Ranking,
    None,
}

impl Task {
    pub fn name(self) -> &'static str {
        match self {
            Self::Binary => "binary",
            Self::Multiclass => "multiclass",
            Self::Regression => "regression",
            Self::Ranking => "ranking",
            Self::None => "none",
        }
    }

    /// The type of its predictions and labels.
    pub fn outcome(self) -> Option<Type> {
        match self {
            Self::Binary | Self::Multiclass => Some(Type::Category),
            Self::Regression => Some(Type::Number),
            Self::Ranking => Some(Type::Items),
            Self::None => None,
        }
    }

    pub fn is_classifier(self) -> bool {
        matches!(self, Self::Binary | Self::Multiclass)
    }
}

/// A field of an event that is not a feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Id,
    Timestamp,
    Model,
    Version,
    Prediction,
    Score,
    Label,
}

impl Role {
    pub const ALL: [Self; 7] =
        [Self::Id, Self::Timestamp, Self::Model, Self::Version, Self::Prediction, Self::Score, Self::Label];

    pub fn name(self) -> &'static str {
        match self {
            Self::Id => "id",
            Self::Timestamp => "timestamp",
            Self::Model => "model",
            Self::Version => "version",
            Self::Prediction => "prediction",
            Self::Score => "score",
            Self::Label => "label",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct PcaConfig {
    pub scaling: Scaling,
    /// Named groups of columns, each with a PCA of its own in place of the one over all columns.
    pub groups: BTreeMap<String, Vec<String>>,
}

/// How columns are put on one scale before PCA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scaling {
    /// Normal scores, which outliers and heavy tails do not disturb.
    #[default]
    Rank,
    /// Standard deviations from the mean.
    Standard,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AlertsConfig {
    /// How many false incidents a year are acceptable for this model, over all its checks.
    pub false_alarms_per_year: f64,
    pub sensitivity: Sensitivity,
    /// Kinds of alert that this model never sends.
    pub off: BTreeSet<Kind>,
}

impl Default for AlertsConfig {
    fn default() -> Self {
        Self { false_alarms_per_year: 1.0, sensitivity: Sensitivity::Normal, off: BTreeSet::new() }
    }
}

/// The smallest change worth an alert, however many events prove it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sensitivity {
    /// Changes must be two and a half times as large.
    Low,
    /// A shift of 0.1 standard deviations never alerts, and one of 0.3 does.
    Normal,
    /// Changes half as large count.
    High,
}

impl Sensitivity {
    pub fn effect_factor(self) -> f64 {
        match self {
            Self::Low => 2.5,
            Self::Normal => 1.0,
            Self::High => 0.5,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ColumnConfig {
    /// Where the feature is found, when not under its own name. It is written as in `fields`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The one distance that decides this column's drift.
    #[schemars(extend("enum" = crate::stats::distance::names().collect::<Vec<_>>()))]
    pub method: Option<String>,
    /// A fixed threshold for `method`, in place of the learned one.
    pub threshold: Option<f64>,
    /// Leaves the column out of alerts until this time.
    pub mute_until: Option<Moment>,
    /// How much the model leans on the column. It weights the order of causes.
    pub importance: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VersionConfig {
    pub reference: PathBuf,
}
