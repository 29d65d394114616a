//! The body of an answer as one output for each row. No problem quotes the answer.

use serde_json::Value;

use crate::config::{EndpointConfig, Protocol, Task};
use crate::lenient_json;

/// The key of the answers of KServe's v1 and MLflow, and the name of their one output when it has no other.
const PREDICTIONS: &str = "predictions";
const PREDICTION_NAMES: [&str; 7] = ["prediction", "predict", "label", "output_label", "class", "classes", "items"];
const SCORE_NAMES: [&str; 6] =
    ["score", "scores", "predict_proba", "probability", "probabilities", "output_probability"];

/// What a model answered for one row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    /// Null if only scores came.
    pub prediction: Value,
    /// Empty if none came. One that is no number is NaN.
    pub scores: Vec<f64>,
}

/// Whether a binary model gives the positive class's probability as its one output, as boosters do.
pub fn are_scores(task: Task, outputs: &[Output]) -> bool {
    let numbers = || outputs.iter().filter_map(|output| output.prediction.as_f64());
    task == Task::Binary
        && outputs.iter().all(|output| output.scores.is_empty())
        && numbers().any(|number| number.fract() != 0.0)
}

pub fn take_as_scores(outputs: &mut [Output]) {
    for output in outputs.iter_mut().filter(|output| output.scores.is_empty()) {
        output.scores.push(output.prediction.take().as_f64().unwrap_or(f64::NAN));
    }
}

/// One named output, with a value for each row.
struct Column {
    name: String,
    values: Vec<Value>,
}

fn leaves<'a>(value: &'a Value, found: &mut Vec<&'a Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| leaves(item, found)),
        Value::Object(entries) => entries.values().for_each(|item| leaves(item, found)),
        _ => found.push(value),
    }
}

fn flat(value: &Value) -> Vec<&Value> {
    let mut found = Vec::new();
    leaves(value, &mut found);
    found
}

/// A tensor's data may be flat or nested. Some servers write a float that is whole as an integer.
fn tensors(answer: &Value, rows: usize) -> Result<Vec<Column>, String> {
    let column = |output: &Value| {
        let is_float = output["datatype"].as_str().is_some_and(|datatype| datatype.starts_with("FP"));
        let typed = |value: &&Value| value.as_f64().filter(|_| is_float).map_or_else(|| (*value).clone(), Value::from);
        let data = if output["data"].is_array() { flat(&output["data"]) } else { Vec::new() };
        let is_by_row = output["shape"][0].as_u64().is_none_or(|first| first == rows as u64 || rows == 1);
        let values = match data.len() / rows {
            width if width == 0 || data.len() % rows != 0 || !is_by_row => Vec::new(),
            width => data.chunks(width).map(|row| row.iter().map(typed).collect()).collect(),
        };
        Column { name: output["name"].as_str().unwrap_or_default().to_owned(), values }
    };
    Ok(answer["outputs"]
        .as_array()
        .ok_or("its answer has no `outputs`; check `protocol`")?
        .iter()
        .map(column)
        .collect())
}

/// A list of values, a list of objects, or an object of lists. MLflow before version 2 gives the bare list.
fn predictions(answer: &Value) -> Result<Vec<Column>, String> {
    let column = |name: &str, values: Vec<Value>| Column { name: name.to_owned(), values };
    match if answer.is_array() { answer } else { &answer[PREDICTIONS] } {
        Value::Array(rows) => Ok(match rows.first() {
            Some(Value::Object(first)) => {
                first.keys().map(|name| column(name, rows.iter().map(|row| row[name].clone()).collect())).collect()
            }
            _ => vec![column(PREDICTIONS, rows.clone())],
        }),
        Value::Object(lists) => {
            Ok(lists.iter().map(|(name, list)| column(name, list.as_array().cloned().unwrap_or_default())).collect())
        }
        _ => Err(format!("its answer has no `{PREDICTIONS}`; check `protocol`")),
    }
}

impl Column {
    fn is_fractional(&self) -> bool {
        let all: Vec<_> = self.values.iter().flat_map(flat).collect();
        all.iter().any(|value| value.is_f64()) && all.iter().all(|value| value.is_number() || value.is_null())
    }

    fn is_wide(&self) -> bool {
        self.values.iter().any(|value| flat(value).len() > 1)
    }
}

/// The output that is the prediction, and those that are scores.
fn choose<'a>(config: &EndpointConfig, columns: &'a [Column]) -> Result<(Option<&'a Column>, Vec<&'a Column>), String> {
    let named = |names: &[&str]| columns.iter().find(|column| names.contains(&column.name.as_str()));
    if config.prediction.is_some() || config.score.is_some() {
        let find = |key: &str, name: &Option<String>| {
            let lacking = |name| format!("its answer has no output `{name}` with a value for each row; check `{key}`");
            name.as_ref().map(|name| named(&[name]).ok_or_else(|| lacking(name))).transpose()
        };
        return Ok((find("prediction", &config.prediction)?, Vec::from_iter(find("score", &config.score)?)));
    }
    let is_scores = |column: &&Column| column.is_fractional() && column.is_wide();
    let prediction = named(&PREDICTION_NAMES).filter(|column| !is_scores(column));
    let scores = named(&SCORE_NAMES).or_else(|| columns.iter().find(is_scores));
    if prediction.is_none() && scores.is_none() && columns.len() > 1 && columns.iter().all(Column::is_fractional) {
        return Ok((None, columns.iter().collect()));
    }
    let others = || columns.iter().filter(|column| scores.is_none_or(|scores| scores.name != column.name));
    let prediction = prediction.or_else(|| others().find(|column| !column.is_fractional())).or_else(|| others().next());
    Ok((prediction, Vec::from_iter(scores)))
}

pub fn outputs(config: &EndpointConfig, protocol: Protocol, answer: &[u8], rows: usize) -> Result<Vec<Output>, String> {
    let answer = lenient_json::parse(answer).ok_or("its answer is not JSON; check `url`")?;
    let mut columns = if protocol == Protocol::Oip { tensors(&answer, rows) } else { predictions(&answer) }?;
    columns.retain(|column| column.values.len() == rows);
    if columns.is_empty() {
        return Err(format!("its answer does not have one value for each of the {rows} rows sent"));
    }
    let (prediction, scores) = choose(config, &columns)?;
    let output = |row: usize| Output {
        prediction: match prediction.map(|column| &column.values[row]) {
            Some(Value::Array(only)) if only.len() == 1 => only[0].clone(),
            other => other.cloned().unwrap_or_default(),
        },
        scores: (scores.iter().flat_map(|column| flat(&column.values[row])))
            .map(|score| score.as_f64().unwrap_or(f64::NAN))
            .collect(),
    };
    Ok((0..rows).map(output).collect())
}
