//! What a file's columns hold, judged from their values or their declared types.

use foldhash::{HashMap, HashSet};
use jiter::JsonValue;

use super::value::{boolean, is_wrong_type, number_from_text};
use crate::config::{ModelConfig, Role};
use crate::time;

/// A column of text is numeric when this share of its values are numbers. The rest are counted as of a wrong type.
const NUMERIC_SHARE: f64 = 0.95;
/// Text with no more values than this may well be codes, whatever they look like.
const FEW_VALUES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Numbers,
    Categories,
    /// Text that holds numbers which may be codes: whole ones, or a few different ones.
    Digits,
    /// Text of many numbers with a unit or a currency beside each.
    Quantities,
    /// Dates or times as text.
    Dates,
    /// Dates or times of a type of their own.
    Instants,
    /// Lists of numbers, nearly all of this length.
    Vectors(usize),
    Lists,
    /// Nothing but nulls.
    Nothing,
    /// Bytes, and whatever else has no distribution worth watching.
    Other,
}

/// The columns of a file by dotted path, in the file's order.
pub type Survey = Vec<(String, Content)>;

/// The columns that hold data: neither a row index nor an object that is null in some rows.
pub fn own_columns(survey: &Survey) -> impl Iterator<Item = &(String, Content)> {
    let is_parent = |path: &str| survey.iter().any(|(other, _)| key_in(other, path).is_some());
    survey
        .iter()
        .filter(move |(path, content)| !is_row_index(path) && (*content != Content::Nothing || !is_parent(path)))
}

/// Whether a role stands at this path, or one class's score.
pub fn is_role_path(model: &ModelConfig, path: &str) -> bool {
    Role::ALL.into_iter().any(|role| model.path_of(role) == path) || key_in(path, model.path_of(Role::Score)).is_some()
}

#[derive(Default)]
pub struct Evidence {
    numbers: usize,
    /// Texts of every sort, of which the next four are some.
    categories: usize,
    digits: usize,
    fractions: usize,
    quantities: usize,
    dates: usize,
    /// The first few different texts.
    texts: HashSet<Box<[u8]>>,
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
            self.see_text(text);
        } else if !number.is_nan() {
            self.numbers += 1;
        }
    }

    pub fn see(&mut self, value: &JsonValue) {
        let is_number = |value: &JsonValue| matches!(value, JsonValue::Int(_) | JsonValue::Float(_) | JsonValue::Null);
        match value {
            JsonValue::Null | JsonValue::Object(_) => {}
            JsonValue::Float(number) if number.is_nan() => {}
            JsonValue::Str(text) => self.see_text(text.as_bytes()),
            JsonValue::Bool(_) => self.categories += 1,
            JsonValue::Array(items) => self.see_list(items.len(), items.iter().all(is_number)),
            _ => self.numbers += 1,
        }
    }

    pub fn see_text(&mut self, text: &[u8]) {
        let number = number_from_text(text);
        // `NA` among numbers that are written as text says nothing against them.
        if text.is_empty() || (number.is_nan() && !is_wrong_type(number) && self.digits > 0) {
            return;
        }
        self.categories += 1;
        if self.texts.len() <= FEW_VALUES {
            self.texts.insert(text.into());
        }
        let text = std::str::from_utf8(text).unwrap_or_default();
        if !number.is_nan() && boolean(text.as_bytes()).is_none() {
            self.digits += 1;
            self.fractions += usize::from(text.contains('.'));
        } else if text.starts_with(|first: char| first.is_ascii_digit()) && time::parse(text).is_some() {
            self.dates += 1;
        } else {
            self.quantities += usize::from(is_quantity(text));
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
        let (are_numbers, are_many) = (prevails(self.numbers + self.digits), self.texts.len() > FEW_VALUES);
        match self.vector_widths.iter().find(|&(_, &count)| prevails(count)) {
            _ if all == 0 => Content::Nothing,
            Some((&width, _)) => Content::Vectors(width),
            None if prevails(self.numbers) || (are_numbers && are_many && self.fractions > 0) => Content::Numbers,
            None if are_numbers => Content::Digits,
            None if are_many && prevails(self.numbers + self.digits + self.quantities) => Content::Quantities,
            None if prevails(self.dates) => Content::Dates,
            None if 2 * self.lists > all => Content::Lists,
            None => Content::Categories,
        }
    }
}

/// Such as `$1,200`, `41.5 kg` or `12%`, and not a code such as `A12`.
fn is_quantity(text: &str) -> bool {
    let number =
        text.trim_start_matches(['$', '€', '£', '¥', ' ']).trim_end_matches(|last: char| !last.is_ascii_digit());
    number.replace([',', ' '], "").parse::<f64>().is_ok()
}

/// The names that pandas and R give to the row index when they save it.
pub fn is_row_index(path: &str) -> bool {
    matches!(path, "" | "...1") || path.starts_with("Unnamed: ") || path.starts_with("__index_level_")
}

/// The part of `path` that stands for a key of the vector at `pattern`.
pub fn key_in<'a>(path: &'a str, pattern: &str) -> Option<&'a str> {
    let key = match pattern.split_once('*') {
        Some((before, after)) => path.strip_prefix(before)?.strip_suffix(after),
        None => path.strip_prefix(pattern)?.strip_prefix('.'),
    };
    key.filter(|key| !key.is_empty())
}

/// Whether a row of a text file is surveyed: all of the first, then a thinning sample.
pub fn is_sampled(row: usize) -> bool {
    row < 2000 || row.is_multiple_of(if row < 200_000 { 37 } else { 499 })
}
