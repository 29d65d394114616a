//! Rows as the body of a request.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Failure, Row};
use crate::config::{Datatype, EndpointConfig, Layout, Protocol};
use crate::input::value::{is_wrong_type, number_from_text};

/// What is decided once for all rows, so that every batch has the same form.
pub struct Plan<'a> {
    config: &'a EndpointConfig,
    protocol: Protocol,
    layout: Layout,
    columns: Vec<Column<'a>>,
}

struct Column<'a> {
    name: &'a str,
    datatype: Datatype,
    /// The length of its lists, if it holds lists.
    width: Option<usize>,
}

/// The items of a list, or the value itself.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn cell<'a>(row: &'a Row, name: &str) -> &'a Value {
    row.get(name).unwrap_or(&Value::Null)
}

/// The narrowest type that holds them all. Of the numeric ones, only a float can be missing.
fn datatype_of<'a>(mut values: impl Iterator<Item = &'a Value> + Clone) -> Datatype {
    if values.clone().any(Value::is_string) {
        Datatype::Bytes
    } else if values.clone().all(Value::is_boolean) {
        Datatype::Bool
    } else if values.all(Value::is_i64) {
        Datatype::Int64
    } else {
        Datatype::Fp64
    }
}

fn convert(value: &Value, datatype: Datatype) -> Option<Value> {
    let number = match (value, datatype) {
        (Value::Array(items), _) => return items.iter().map(|item| convert(item, datatype)).collect(),
        (Value::Null, _) | (Value::String(_), Datatype::Bytes) => return Some(value.clone()),
        (_, Datatype::Bytes) => return Some(value.to_string().into()),
        (Value::String(text), _) => Some(number_from_text(text.as_bytes())).filter(|&read| !is_wrong_type(read))?,
        (Value::Bool(truth), _) => f64::from(u8::from(*truth)),
        _ => value.as_f64()?,
    };
    match datatype {
        _ if number.is_nan() => Some(Value::Null),
        Datatype::Fp32 | Datatype::Fp64 => Some(number.into()),
        Datatype::Bool => (number == 0.0 || number == 1.0).then(|| (number == 1.0).into()),
        _ if value.is_i64() || value.is_u64() => Some(value.clone()),
        _ => (number.fract() == 0.0).then(|| (number as i64).into()),
    }
}

impl Column<'_> {
    fn value(&self, row: &Row) -> Result<Value, Failure> {
        let unfit = |what: String| Failure::of_a_row(format!("a value of `{}` cannot be sent {what}", self.name));
        let value = convert(cell(row, self.name), self.datatype)
            .ok_or_else(|| unfit(format!("as {}; check `datatypes`", json!(self.datatype))))?;
        match self.width {
            Some(width) if value.is_null() => Ok(vec![Value::Null; width].into()),
            _ => Ok(value),
        }
    }
}

/// The Open Inference Protocol's form of a matrix, given row by row.
fn tensor(name: &str, datatype: Datatype, rows: &[Value]) -> Result<Value, Failure> {
    let width = rows.first().map_or(0, |row| items(row).len());
    if rows.iter().any(|row| items(row).len() != width) {
        return Err(Failure::new(format!("the rows of `{name}` differ in length, so they make no tensor")));
    }
    let data: Vec<_> = rows.iter().flat_map(items).collect();
    let mut tensor = json!({"name": name, "shape": [rows.len(), width], "datatype": datatype, "data": data});
    if datatype == Datatype::Bytes {
        // Without it, MLServer hands the model bytes.
        tensor["parameters"] = json!({"content_type": "str"});
    }
    Ok(tensor)
}

impl<'a> Plan<'a> {
    pub fn new(config: &'a EndpointConfig, protocol: Protocol, rows: &'a [Row]) -> Self {
        let mut seen = HashSet::new();
        let column = |name: &'a String| {
            let cells = rows.iter().map(|row| cell(row, name));
            let datatype = config.datatypes.get(name).copied();
            Column {
                name,
                datatype: datatype.unwrap_or_else(|| datatype_of(cells.clone().flat_map(items))),
                width: cells.filter_map(Value::as_array).map(Vec::len).next(),
            }
        };
        let mut columns: Vec<_> =
            rows.iter().flat_map(Row::keys).filter(|name| seen.insert(*name)).map(column).collect();
        let has_text = columns.iter().any(|column| column.datatype == Datatype::Bytes);
        let usual = if has_text || protocol == Protocol::Mlflow { Layout::Columns } else { Layout::Tensor };
        let layout = config.layout.unwrap_or(usual);
        // A tensor of the Open Inference Protocol has one type. A list in JSON need not.
        let inferred = if has_text { Datatype::Bytes } else { Datatype::Fp64 };
        let common = config.datatypes.get(&config.input).copied().or((protocol == Protocol::Oip).then_some(inferred));
        if let Some(common) = common.filter(|_| layout == Layout::Tensor) {
            columns.iter_mut().for_each(|column| column.datatype = common);
        }
        Self { config, protocol, layout, columns }
    }

    pub fn body(&self, rows: &[Row]) -> Result<Value, Failure> {
        let values = |row| self.columns.iter().map(|column| column.value(row)).collect();
        let table: Vec<Vec<Value>> = rows.iter().map(values).collect::<Result<_, _>>()?;
        let names = || self.columns.iter().map(|column| column.name);
        let column = |index: usize| table.iter().map(|row| row[index].clone()).collect::<Vec<_>>();
        let matrix = || table.iter().map(|row| row.iter().flat_map(items).cloned().collect()).collect::<Vec<Value>>();
        let records = || table.iter().map(|row| names().zip(row.iter().cloned()).collect()).collect::<Vec<Value>>();
        let mut body = match (self.protocol, self.layout) {
            (Protocol::Oip, Layout::Tensor) => {
                let datatype = self.columns.first().map_or(Datatype::Fp64, |column| column.datatype);
                json!({"inputs": [tensor(&self.config.input, datatype, &matrix())?]})
            }
            (Protocol::Oip, _) => {
                let input = |(index, own): (usize, &Column)| tensor(own.name, own.datatype, &column(index));
                let inputs = self.columns.iter().enumerate().map(input).collect::<Result<Vec<_>, _>>()?;
                json!({"inputs": inputs, "parameters": {"content_type": "pd"}})
            }
            (Protocol::KserveV1, Layout::Tensor) => json!({"instances": matrix()}),
            (Protocol::KserveV1, Layout::Records) => json!({"instances": records()}),
            // KServe's own runtimes make a data frame of each instance, which takes a list for each column.
            (Protocol::KserveV1, Layout::Columns) => {
                let frame = |row: &Vec<Value>| names().zip(row.iter().map(|value| json!([value]))).collect();
                json!({"instances": table.iter().map(frame).collect::<Vec<Value>>()})
            }
            (Protocol::Mlflow, Layout::Tensor) => json!({"inputs": matrix()}),
            (Protocol::Mlflow, Layout::Records) => json!({"dataframe_records": records()}),
            (Protocol::Mlflow, Layout::Columns) => {
                json!({"dataframe_split": {"columns": names().collect::<Vec<_>>(), "data": table}})
            }
        };
        let key = if self.protocol == Protocol::Mlflow { "params" } else { "parameters" };
        self.config.parameters.iter().for_each(|(name, value)| body[key][name] = value.clone());
        let chosen = self.config.prediction.iter().chain(&self.config.score);
        let outputs: Vec<_> = chosen.map(|name| json!({"name": name})).collect();
        if self.protocol == Protocol::Oip && !outputs.is_empty() {
            body["outputs"] = outputs.into();
        }
        Ok(body)
    }
}
