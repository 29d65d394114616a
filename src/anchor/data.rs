//! The anchor's rows, with the types that their file gives them.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::codec::stable_hash;
use crate::config::{AnchorConfig, BadSetting, ModelConfig, Role, nearest};
use crate::endpoint::Row;
use crate::input::Input;
use crate::input::file::{self, Dataset, is_address, shown};
use crate::input::survey::{Content, Survey, key_in, own_columns};
use crate::input::value::{boolean, is_wrong_type, number_from_text};
use crate::lenient_json;

const MOST_ROWS: usize = 10_000;
const MOST_BYTES: usize = 64 << 20;

pub struct Data {
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
    /// Null where a row has none.
    pub labels: Vec<Value>,
}

/// One row of the file, by dotted path.
type Fields = HashMap<String, Value>;

/// Where a role is. A file may keep it under its own name although events have it elsewhere.
fn paths_of(model: &ModelConfig, role: Role) -> impl Iterator<Item = &str> {
    let is_a_feature = model.moved_features().any(|(_, path)| path == role.name());
    [model.path_of(role)].into_iter().chain((!is_a_feature).then_some(role.name()))
}

fn role_in<'a>(model: &ModelConfig, fields: &'a Fields, role: Role) -> Option<&'a Value> {
    paths_of(model, role).find_map(|path| fields.get(path)).filter(|value| !value.is_null())
}

fn read_rows(model: &ModelConfig, config: &AnchorConfig) -> Result<(Survey, Vec<Fields>)> {
    let (mut rows, mut seen, mut bytes) = (Vec::new(), 0, 0);
    file::messages(&config.data, &mut |json| {
        seen += 1;
        let row = lenient_json::parse(json).filter(Value::is_object);
        let mut fields = Fields::new();
        let row = row.with_context(|| format!("row {seen} is not a JSON object"))?;
        lenient_json::for_each_leaf(row, &mut |path, value| _ = fields.insert(path, value));
        let name = role_in(model, &fields, Role::Model).map(super::outputs::text);
        if name.is_none_or(|name| name == model.name) {
            bytes += json.len();
            rows.push(fields);
        }
        ensure!(
            rows.len() <= MOST_ROWS && bytes <= MOST_BYTES,
            "an anchor has at most {MOST_ROWS} rows and {} MB; a few hundred rows are enough",
            MOST_BYTES >> 20
        );
        Ok(())
    })?;
    ensure!(!rows.is_empty(), "{} has no row of {}", shown(&config.data), model.name);
    Ok((Dataset::open(&config.data)?.survey()?, rows))
}

/// The name, path and content of each column to send.
fn choose<'a>(
    model: &ModelConfig,
    config: &AnchorConfig,
    survey: &'a Survey,
) -> Result<Vec<(String, &'a str, Content)>, BadSetting> {
    let is_role = |path: &str| {
        Role::ALL.into_iter().flat_map(|role| paths_of(model, role)).any(|own| own == path)
            || paths_of(model, Role::Score).any(|scores| key_in(path, scores).is_some())
    };
    let is_feature = |(path, _): &&(String, Content)| !is_role(path);
    let named = |(path, content): &'a (String, Content)| (Input::feature_name(model, path), path.as_str(), *content);
    let mut all: Vec<_> = own_columns(survey).filter(is_feature).map(named).collect();
    let Some(wanted) = &config.features else {
        all.retain(|(name, ..)| !model.ignore.contains(name));
        return if all.is_empty() { Err(BadSetting::new("anchor.data", "it has no feature to send")) } else { Ok(all) };
    };
    let find = |(index, name): (usize, &String)| {
        all.iter().find(|(known, ..)| known == name).cloned().ok_or_else(|| {
            let advice = nearest(name, all.iter().map(|(known, ..)| known.as_str()));
            BadSetting::new(format!("anchor.features[{index}]"), format!("the data has no feature `{name}`; {advice}"))
        })
    };
    wanted.iter().enumerate().map(find).collect()
}

/// Reads what CSV leaves as text: truth values, and numbers such as `NA` and `+1`.
fn restore_types(values: &mut [Value], is_numeric: bool) {
    let truth = |value: &Value| boolean(value.as_str()?.as_bytes());
    let are_truths = values.iter().all(|value| value.is_null() || truth(value).is_some());
    for value in values {
        let number = value.as_str().filter(|_| is_numeric).map(|text| number_from_text(text.as_bytes()));
        if are_truths {
            *value = truth(value).into();
        } else if let Some(number) = number.filter(|&number| !is_wrong_type(number)) {
            *value = number.into();
        }
    }
}

impl Data {
    pub fn read(model: &ModelConfig, config: &AnchorConfig) -> Result<Self> {
        let (survey, fields) = read_rows(model, config).map_err(|error| {
            // An address may only be out of reach for now.
            if is_address(&config.data) { error } else { BadSetting::new("anchor.data", format!("{error:#}")).into() }
        })?;
        let (mut columns, mut rows) = (Vec::new(), vec![Row::new(); fields.len()]);
        for (name, path, content) in choose(model, config, &survey)? {
            let mut values: Vec<_> = fields.iter().map(|row| row.get(path).cloned().unwrap_or_default()).collect();
            restore_types(&mut values, content == Content::Numbers || model.numeric.contains(&name));
            rows.iter_mut().zip(values).for_each(|(row, value)| _ = row.insert(name.clone(), value));
            columns.push(name);
        }
        let labels = fields.iter().map(|row| role_in(model, row, Role::Label).cloned().unwrap_or_default()).collect();
        Ok(Self { columns, rows, labels })
    }

    /// Of the values, so that saving the file again or in another format does not change it.
    pub fn fingerprint(&self) -> String {
        let values = self.rows.iter().flat_map(Row::values).chain(&self.labels);
        format!("{:016x}", stable_hash(values.map(|value| super::outputs::text(value) + "\n").collect::<String>()))
    }
}
