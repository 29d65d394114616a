//! A batch of one model's events, as Arrow arrays.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, Float64Array, Int64Array, StringArray, UInt32Array};
use arrow::compute::{FilterBuilder, FilterPredicate};

use super::Schema;
use super::dictionary::Dictionary;
use super::value::MISSING_CODE;

/// Dictionary-encoded text. The first two names are null: they stand for a missing value and for a wrong type.
#[derive(Clone, Debug)]
pub struct Categories {
    pub codes: UInt32Array,
    pub names: StringArray,
}

impl Categories {
    pub fn missing(rows: usize) -> Self {
        Self { codes: UInt32Array::from(vec![MISSING_CODE; rows]), names: StringArray::new_null(2) }
    }

    pub fn of<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> Self {
        Self::without(&[], texts)
    }

    /// `missing` are the texts that stand for a missing value.
    pub fn without<'a>(missing: &[String], texts: impl Iterator<Item = Option<&'a str>>) -> Self {
        let mut dictionary = Dictionary::new(missing);
        let mut codes = Vec::with_capacity(texts.size_hint().0);
        for text in texts {
            codes.push(dictionary.code(text.unwrap_or_default().as_bytes()));
        }
        dictionary.finish(codes)
    }

    /// The same for rows that are indexes into `texts`.
    pub(super) fn keyed(missing: &[String], keys: &UInt32Array, texts: &StringArray) -> Self {
        const UNMET: u32 = u32::MAX;
        let (mut dictionary, mut known) = (Dictionary::new(missing), vec![UNMET; texts.len()]);
        let mut code = |key: u32| match known.get_mut(key as usize) {
            Some(code) if *code != UNMET => *code,
            Some(code) if texts.is_valid(key as usize) => {
                *code = dictionary.look_up(texts.value(key as usize).as_bytes());
                *code
            }
            _ => MISSING_CODE,
        };
        let codes = match keys.null_count() {
            0 => keys.values().iter().map(|&key| code(key)).collect(),
            _ => keys.iter().map(|key| key.map_or(MISSING_CODE, &mut code)).collect(),
        };
        dictionary.finish(codes)
    }

    pub fn name(&self, code: u32) -> Option<&str> {
        self.names.is_valid(code as usize).then(|| self.names.value(code as usize))
    }

    /// Maps every row by its name, asking `map` once for each name.
    pub fn map<T: Copy>(&self, mut map: impl FnMut(u32, Option<&str>) -> T) -> Vec<T> {
        let mapped: Vec<T> = (0..self.names.len() as u32).map(|code| map(code, self.name(code))).collect();
        self.codes.values().iter().map(|&code| mapped[code as usize]).collect()
    }
}

#[derive(Clone, Debug)]
pub enum Values {
    /// No nulls: the NaNs of [`super::value`] mark what is missing or of a wrong type.
    Numbers(Float64Array),
    Categories(Categories),
    /// Empty where missing.
    Texts(StringArray),
    /// Row after row, each of this width.
    Vectors(Float64Array, usize),
}

#[derive(Clone, Debug)]
pub struct Batch {
    pub schema: Arc<Schema>,
    pub times: Int64Array,
    /// One for each input of the schema.
    pub columns: Vec<Values>,
}

impl Batch {
    pub fn rows(&self) -> usize {
        self.times.len()
    }

    pub fn column(&self, name: &str) -> Option<&Values> {
        self.columns.get(self.schema.position(name)?)
    }

    pub fn numbers(&self, name: &str) -> Option<&[f64]> {
        if let Values::Numbers(numbers) = self.column(name)? { Some(numbers.values()) } else { None }
    }

    pub fn categories(&self, name: &str) -> Option<&Categories> {
        if let Values::Categories(categories) = self.column(name)? { Some(categories) } else { None }
    }

    pub fn texts(&self, name: &str) -> Option<&StringArray> {
        if let Values::Texts(texts) = self.column(name)? { Some(texts) } else { None }
    }

    pub fn vectors(&self, name: &str) -> Option<std::slice::ChunksExact<'_, f64>> {
        let Values::Vectors(numbers, width) = self.column(name)? else { return None };
        Some(numbers.values().chunks_exact(*width))
    }

    /// The rows for which `keep` is true.
    pub fn filter(&self, keep: &[bool]) -> Self {
        let predicate = |repeat: usize| {
            let mask: BooleanArray = keep.iter().flat_map(|&kept| std::iter::repeat_n(Some(kept), repeat)).collect();
            FilterBuilder::new(&mask).optimize().build()
        };
        let apply =
            |predicate: &FilterPredicate, array: &dyn Array| predicate.filter(array).expect("a mask has a flag a row");
        let rows = predicate(1);
        let column = |values: &Values| match values {
            Values::Numbers(numbers) => Values::Numbers(apply(&rows, numbers).as_primitive().clone()),
            Values::Categories(Categories { codes, names }) => Values::Categories(Categories {
                codes: apply(&rows, codes).as_primitive().clone(),
                names: names.clone(),
            }),
            Values::Texts(texts) => Values::Texts(apply(&rows, texts).as_string().clone()),
            Values::Vectors(numbers, width) => {
                Values::Vectors(apply(&predicate(*width), numbers).as_primitive().clone(), *width)
            }
        };
        Self {
            schema: self.schema.clone(),
            times: apply(&rows, &self.times).as_primitive().clone(),
            columns: self.columns.iter().map(column).collect(),
        }
    }
}
