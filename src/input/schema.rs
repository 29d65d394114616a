//! What to read from a model's events, and where each value is found.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::config::{ModelConfig, Outside, Role};

pub const FEATURES: &str = "features.";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Number,
    Category,
    /// Text that is seldom repeated, such as an id.
    Text,
    /// An ordered list of names.
    Items,
    /// A list of numbers. With `keys`, it may also come as an object by those keys.
    Vector {
        width: usize,
        keys: Vec<String>,
    },
}

/// A feature or a role. A feature that shares a role's name is called `features.<name>`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub kind: Type,
}

impl Input {
    pub fn role(role: Role, kind: Type) -> Self {
        Self { name: role.name().to_owned(), kind }
    }

    pub fn as_role(&self) -> Option<Role> {
        Role::ALL.into_iter().find(|role| role.name() == self.name)
    }

    /// The name of a model's feature at this dotted path.
    pub fn feature_name(config: &ModelConfig, path: &str) -> String {
        if let Some((name, _)) = config.moved_features().find(|(_, field)| *field == path) {
            return name.clone();
        }
        let below = config.features_under.as_ref().and_then(|under| path.strip_prefix(under)?.strip_prefix('.'));
        let name = below.or(path.strip_prefix(FEATURES)).unwrap_or(path);
        if Role::ALL.iter().any(|role| role.name() == name) { format!("{FEATURES}{name}") } else { name.to_owned() }
    }

    /// Whether a message that has it is a prediction, and not only a label.
    pub fn marks_a_prediction(&self) -> bool {
        matches!(self.as_role(), None | Some(Role::Prediction | Role::Score))
    }
}

#[derive(Debug)]
pub struct Schema {
    pub model: String,
    /// Whether it reads labels that come apart from their predictions.
    pub is_for_labels: bool,
    /// Where such a label has its value.
    pub later_label_path: String,
    /// The first is always the version.
    pub inputs: Vec<Input>,
    /// The texts that stand for a missing category.
    pub missing: Vec<String>,
    /// Columns that are read only to be shown in the review queue.
    pub ignored: Vec<String>,
    /// The values that a record holds outside its payload, by the name of their role or feature.
    pub outside: Vec<(String, Outside)>,
    role_paths: [String; Role::ALL.len()],
    features_under: Option<String>,
    moved_features: HashMap<String, String>,
    by_name: HashMap<String, usize>,
}

impl Schema {
    /// Of two inputs with one name, the later is kept.
    pub fn new(config: &ModelConfig, wanted: impl IntoIterator<Item = Input>) -> Self {
        let (mut inputs, mut by_name) = (Vec::new(), HashMap::default());
        for input in std::iter::once(Input::role(Role::Version, Type::Category)).chain(wanted) {
            match *by_name.entry(input.name.clone()).or_insert(inputs.len()) {
                known if known < inputs.len() => inputs[known] = input,
                _ => inputs.push(input),
            }
        }
        let roles = config.fields.iter().map(|(role, path)| (role.name(), path));
        let placed = roles.chain(config.moved_features().map(|(name, path)| (name.as_str(), path)));
        let in_payload = config.moved_features().filter(|(_, path)| Outside::parse(path).is_none());
        Self {
            missing: config.missing.clone(),
            ignored: config.ignore.clone(),
            outside: placed.filter_map(|(name, path)| Some((name.to_owned(), Outside::parse(path)?))).collect(),
            features_under: config.features_under.clone(),
            moved_features: in_payload.map(|(name, path)| (name.clone(), path.clone())).collect(),
            model: config.name.clone(),
            is_for_labels: false,
            later_label_path: config
                .labels
                .fields
                .get(&Role::Label)
                .map_or(config.path_of(Role::Label), String::as_str)
                .to_owned(),
            inputs,
            role_paths: Role::ALL.map(|role| config.path_of(role).to_owned()),
            by_name,
        }
    }

    pub fn for_labels(config: &ModelConfig) -> Self {
        let mut reading = config.clone();
        reading.fields.extend(config.labels.fields.clone());
        let label = config.task.outcome().map(|kind| Input::role(Role::Label, kind));
        Self {
            is_for_labels: true,
            ..Self::new(&reading, label.into_iter().chain([Input::role(Role::Id, Type::Text)]))
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn path_of(&self, role: Role) -> &str {
        &self.role_paths[role as usize]
    }

    /// The dotted paths at which an input may stand.
    pub fn paths(&self, input: &Input) -> Vec<String> {
        if let Some(role) = input.as_role() {
            return vec![self.path_of(role).to_owned()];
        }
        let flat = input.name.strip_prefix(FEATURES).unwrap_or(&input.name);
        let under = self.features_under.iter().map(|under| format!("{under}.{flat}"));
        let usual = under.chain([format!("{FEATURES}{flat}"), flat.to_owned()]);
        let is_free =
            |path: &String| !self.role_paths.iter().chain(self.moved_features.values()).any(|taken| taken == path);
        self.moved_features.get(&input.name).cloned().into_iter().chain(usual.filter(is_free)).collect()
    }
}

/// Where one key of a vector stands when the vector is not a list.
pub fn element_path(path: &str, key: &str) -> String {
    if path.contains('*') { path.replacen('*', key, 1) } else { format!("{path}.{key}") }
}
