//! What a file's columns hold, judged from their values or their declared types.

use foldhash::HashMap;
use jiter::JsonValue;

use super::value::{boolean, is_wrong_type, number_from_text};

/// A column of text is numeric when this share of its values are numbers. The rest are counted as of a wrong type.
const NUMERIC_SHARE: f64 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Numbers,
    Categories,
    /// Lists of numbers, nearly all of this length.
    Vectors(usize),
    Lists,
    /// Nothing but nulls.
    Nothing,
    /// Dates, bytes and whatever else has no distribution worth watching.
    Other,
}

/// The columns of a file by dotted path, in the file's order.
pub type Survey = Vec<(String, Content)>;

#[derive(Default)]
pub struct Evidence {
    numbers: usize,
    categories: usize,
    lists: usize,
    vector_widths: HashMap<usize, usize>,
}

impl Evidence {
    /// A field of CSV, which has no types.
    pub fn see_untyped(&mut self, text: &[u8]) {
        let number = number_from_text(text);
        if let Some(list) = text.starts_with(b"[").then(|| JsonValue::parse(text, true).ok()).flatten() {
            self.see(&list);
        } else if is_wrong_type(number) || boolean(text).is_some() {
            self.categories += 1;
        } else if !number.is_nan() {
            self.numbers += 1;
        }
    }

    pub fn see(&mut self, value: &JsonValue) {
        let is_number = |value: &JsonValue| matches!(value, JsonValue::Int(_) | JsonValue::Float(_) | JsonValue::Null);
        match value {
            JsonValue::Null | JsonValue::Object(_) => {}
            JsonValue::Float(number) if number.is_nan() => {}
            JsonValue::Str(text) if text.is_empty() => {}
            JsonValue::Str(_) | JsonValue::Bool(_) => self.categories += 1,
            JsonValue::Array(items) => self.see_list(items.len(), items.iter().all(is_number)),
            _ => self.numbers += 1,
        }
    }

    pub fn see_list(&mut self, length: usize, numeric: bool) {
        self.lists += usize::from(length > 0);
        if numeric && length > 0 {
            *self.vector_widths.entry(length).or_default() += 1;
        }
    }

    pub fn content(&self) -> Content {
        let all = self.numbers + self.categories + self.lists;
        let prevails = |count: usize| count as f64 >= NUMERIC_SHARE * all as f64;
        match self.vector_widths.iter().find(|&(_, &count)| prevails(count)) {
            _ if all == 0 => Content::Nothing,
            Some((&width, _)) => Content::Vectors(width),
            None if prevails(self.numbers) => Content::Numbers,
            None if 2 * self.lists > all => Content::Lists,
            None => Content::Categories,
        }
    }
}

/// Whether a row of a text file is surveyed: all of the first, then a thinning sample.
pub fn is_sampled(row: usize) -> bool {
    row < 2000 || row.is_multiple_of(if row < 200_000 { 37 } else { 499 })
}
