//! Decides from a reference's columns which inputs a model has, and of what type.

use std::collections::BTreeSet;

use crate::config::{BadSetting, ModelConfig, Role, Task, nearest};
use crate::input::survey::{Content, Survey};
use crate::input::{Input, Type};
use crate::limits;

pub struct Inputs {
    pub inputs: Vec<Input>,
    /// The model's settings as they apply to the reference, which may keep a role under its own name although
    /// events have it elsewhere.
    pub reading: ModelConfig,
    pub notes: Vec<String>,
}

/// The part of `path` that stands for a key of the vector at `pattern`.
fn key_in<'a>(path: &'a str, pattern: &str) -> Option<&'a str> {
    let key = match pattern.split_once('*') {
        Some((before, after)) => path.strip_prefix(before)?.strip_suffix(after),
        None => path.strip_prefix(pattern)?.strip_prefix('.'),
    };
    key.filter(|key| !key.is_empty())
}

/// Numbers in numeric order, before any text.
pub fn sort_classes(classes: &mut [String]) {
    let number = |class: &String| class.parse::<f64>().unwrap_or(f64::INFINITY);
    classes.sort_by(|a, b| number(a).total_cmp(&number(b)).then_with(|| a.cmp(b)));
}

pub fn choose(model: &ModelConfig, survey: &Survey) -> Result<Inputs, BadSetting> {
    let has = |pattern: &str| survey.iter().any(|(path, _)| path == pattern || key_in(path, pattern).is_some());
    let mut reading = model.clone();
    reading.fields.retain(|role, path| has(path) || !has(role.name()));
    let is_role = |path: &str| {
        Role::ALL.into_iter().any(|role| reading.path_of(role) == path)
            || key_in(path, reading.path_of(Role::Score)).is_some()
    };

    let (mut inputs, mut notes, mut names) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (path, content) in survey.iter().filter(|(path, _)| !is_role(path) && !is_row_index(path)) {
        let name = Input::feature_name(path);
        let is_parent = *content == Content::Nothing && survey.iter().any(|(other, _)| key_in(other, path).is_some());
        if is_parent || !names.insert(name.clone()) || model.ignore.contains(&name) {
            continue;
        }
        let is_coded = model.categorical.contains(&name) || model.segments.contains(&name);
        match *content {
            Content::Numbers if !is_coded => inputs.push(Input { name, kind: Type::Number }),
            Content::Numbers | Content::Categories | Content::Nothing => {
                inputs.push(Input { name, kind: Type::Category })
            }
            Content::Vectors(width) if width <= limits::VECTOR_WIDTH => {
                inputs.push(Input { name, kind: Type::Vector { width, keys: Vec::new() } });
            }
            _ => notes.push(format!(
                "`{name}` is not watched: it holds neither numbers, categories nor vectors of one length"
            )),
        }
    }
    if inputs.len() > limits::COLUMNS {
        let problem =
            format!("it has {} columns and the limit is {}; list some under ignore", inputs.len(), limits::COLUMNS);
        return Err(BadSetting::new("reference", problem));
    }
    inputs.extend(outputs(&reading, survey)?);
    let roles = Role::ALL.map(|role| role.name().to_owned());
    names.extend(roles.into_iter().filter(|role| inputs.iter().any(|input| input.name == *role)));
    for (setting, listed) in [("ignore", &model.ignore), ("categorical", &model.categorical)] {
        if let Some((index, name)) = listed.iter().enumerate().find(|(_, name)| !names.contains(*name)) {
            let advice = nearest(name, names.iter().map(String::as_str));
            return Err(BadSetting::new(
                format!("{setting}[{index}]"),
                format!("the reference has no feature `{name}`; {advice}"),
            ));
        }
    }
    inputs.retain(|input| !model.ignore.contains(&input.name));
    Ok(Inputs { inputs, reading, notes })
}

/// The names that pandas and R give to the row index when they save it.
fn is_row_index(path: &str) -> bool {
    path.is_empty() || path.starts_with("Unnamed: ") || path.starts_with("__index_level_")
}

fn outputs(model: &ModelConfig, survey: &Survey) -> Result<Vec<Input>, BadSetting> {
    let content = |role| survey.iter().find(|(path, _)| path == model.path_of(role)).map(|&(_, content)| content);
    let Some(outcome) = model.task.outcome() else { return Ok(Vec::new()) };
    if model.task == Task::Regression && content(Role::Prediction).is_some_and(|content| content == Content::Categories)
    {
        return Err(BadSetting::new("task", "the reference's predictions are not numbers; use binary or multiclass"));
    }
    let present = [Role::Prediction, Role::Label]
        .into_iter()
        .filter(|&role| content(role).is_some_and(|c| c != Content::Nothing));
    let mut outputs: Vec<_> = present.map(|role| Input::role(role, outcome.clone())).collect();

    let mut keys: Vec<_> =
        survey.iter().filter_map(|(path, _)| key_in(path, model.path_of(Role::Score))).map(str::to_owned).collect();
    sort_classes(&mut keys);
    let score = match content(Role::Score) {
        _ if !keys.is_empty() && model.task.is_classifier() => {
            let keys = model.classes.clone().unwrap_or(keys);
            Some(Type::Vector { width: keys.len(), keys })
        }
        Some(Content::Numbers) => Some(Type::Number),
        Some(Content::Vectors(width)) if model.task.is_classifier() => Some(Type::Vector { width, keys: Vec::new() }),
        Some(Content::Categories) => {
            let problem =
                format!("the reference's `{}` is not numeric; name the column of scores", model.path_of(Role::Score));
            return Err(BadSetting::new("fields.score", problem));
        }
        _ => None,
    };
    outputs.extend(score.map(|kind| Input::role(Role::Score, kind)));
    Ok(outputs)
}
