//! Decides from a reference's columns which inputs a model has, and of what type.

use std::collections::BTreeSet;

use crate::config::{BadSetting, ModelConfig, Role, Task, nearest};
use crate::input::survey::{Content, Survey, is_role_path, is_row_index, key_in, own_columns};
use crate::input::{Input, Type};
use crate::limits;

pub struct Inputs {
    pub inputs: Vec<Input>,
    /// The model's settings as they apply to the reference, which may keep a role under its own name although
    /// events have it elsewhere.
    pub reading: ModelConfig,
    pub notes: Vec<String>,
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

    let (mut inputs, mut notes, mut names) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (path, content) in own_columns(survey).filter(|(path, _)| !is_role_path(&reading, path)) {
        let name = Input::feature_name(model, path);
        if !names.insert(name.clone()) || model.ignore.contains(&name) {
            continue;
        }
        let is_coded = model.categorical.contains(&name) || model.segments.contains(&name);
        let is_numeric = model.numeric.contains(&name);
        if let Some(role) = Role::ALL
            .into_iter()
            .find(|&role| path != role.name() && path.eq_ignore_ascii_case(role.name()) && !has(reading.path_of(role)))
        {
            let role = role.name();
            notes.push(format!(
                "`{path}` is not taken as the role `{role}`; if it is that, set fields: {{{role}: {path}}}"
            ));
        }
        notes.extend(doubt(*content).filter(|_| !is_coded && !is_numeric).map(|doubt| format!("`{name}` {doubt}")));
        match *content {
            Content::Numbers if !is_coded => inputs.push(Input { name, kind: Type::Number }),
            Content::Numbers
            | Content::Categories
            | Content::Digits
            | Content::Quantities
            | Content::Dates
            | Content::Nothing => {
                inputs.push(Input { name, kind: if is_numeric { Type::Number } else { Type::Category } })
            }
            Content::Other if is_coded => inputs.push(Input { name, kind: Type::Category }),
            Content::Other => notes.push(format!(
                "`{name}` is not watched: it holds bytes or another such type; if those are text, list it under `categorical`"
            )),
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
    names.extend(survey.iter().map(|(path, _)| path.clone()).filter(|path| is_row_index(path)));
    for (setting, listed) in
        [("ignore", &model.ignore), ("categorical", &model.categorical), ("numeric", &model.numeric)]
    {
        if let Some((index, name)) = listed.iter().enumerate().find(|(_, name)| !names.contains(*name)) {
            let advice = nearest(name, names.iter().map(String::as_str));
            return Err(BadSetting::new(
                format!("{setting}[{index}]"),
                format!("the reference has no feature `{name}`; {advice}"),
            ));
        }
    }
    inputs.retain(|input| !model.ignore.contains(&input.name));
    if !survey.is_empty() && !inputs.iter().any(Input::marks_a_prediction) {
        notes.insert(0, "it has no column to watch; it needs a feature, a prediction or a score".to_owned());
        return Err(BadSetting::new("reference", notes.join("; ")));
    }
    Ok(Inputs { inputs, reading, notes })
}

/// Why a column that is watched as categories may not be meant as such.
fn doubt(content: Content) -> Option<&'static str> {
    match content {
        Content::Digits => {
            Some("holds numbers as text, so it is categorical; list it under `numeric` or `categorical`")
        }
        Content::Quantities => Some(
            "holds numbers with units or marks beside them, so it is categorical; write plain numbers, or list it under `categorical`",
        ),
        Content::Dates => {
            Some("holds dates, which drift by nature; list it under `ignore`, or name it in fields.timestamp")
        }
        _ => None,
    }
}

fn outputs(model: &ModelConfig, survey: &Survey) -> Result<Vec<Input>, BadSetting> {
    let content = |role| survey.iter().find(|(path, _)| path == model.path_of(role)).map(|&(_, content)| content);
    let Some(outcome) = model.task.outcome() else { return Ok(Vec::new()) };
    let is_text = |role| matches!(content(role), Some(Content::Categories | Content::Quantities | Content::Dates));
    if model.task == Task::Regression && is_text(Role::Prediction) {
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
        Some(Content::Numbers | Content::Digits) => Some(Type::Number),
        Some(Content::Vectors(width)) if model.task.is_classifier() => Some(Type::Vector { width, keys: Vec::new() }),
        _ if is_text(Role::Score) => {
            let problem =
                format!("the reference's `{}` is not numeric; name the column of scores", model.path_of(Role::Score));
            return Err(BadSetting::new("fields.score", problem));
        }
        _ => None,
    };
    outputs.extend(score.map(|kind| Input::role(Role::Score, kind)));
    Ok(outputs)
}
