//! JSON as Python writes it, read whole: a bare `NaN` becomes null, and `Infinity` a text.

use jiter::JsonValue;
use serde_json::Value;

pub fn parse(text: &[u8]) -> Option<Value> {
    serde_json::from_slice(text).ok().or_else(|| JsonValue::parse(text, true).ok().as_ref().map(convert))
}

fn convert(value: &JsonValue) -> Value {
    match value {
        JsonValue::Null => Value::Null,
        JsonValue::Bool(truth) => (*truth).into(),
        JsonValue::Int(number) => (*number).into(),
        JsonValue::Float(f64::INFINITY) => "Infinity".into(),
        JsonValue::Float(f64::NEG_INFINITY) => "-Infinity".into(),
        JsonValue::Float(number) => (*number).into(),
        JsonValue::Str(text) => text.as_ref().into(),
        JsonValue::Array(items) => items.iter().map(convert).collect(),
        JsonValue::Object(entries) => entries.iter().map(|(key, value)| (key.as_ref(), convert(value))).collect(),
    }
}

/// The value at a dotted path, whose keys may themselves hold dots.
pub fn at<'a>(whole: &'a Value, path: &str) -> Option<&'a Value> {
    let below = || path.match_indices('.').find_map(|(dot, _)| at(whole.get(&path[..dot])?, &path[dot + 1..]));
    whole.get(path).or_else(below)
}

/// Gives `each` every value that is no object, with its dotted path.
pub fn for_each_leaf(whole: Value, each: &mut dyn FnMut(String, Value)) {
    let Value::Object(entries) = whole else { return each(String::new(), whole) };
    for (key, value) in entries {
        match value {
            Value::Object(_) => for_each_leaf(value, &mut |below, leaf| each(format!("{key}.{below}"), leaf)),
            _ => each(key, value),
        }
    }
}
