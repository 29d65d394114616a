//! Labels as numbers, so that one join carries those of every task.

use crate::codec::stable_hash;
use crate::config::Role;
use crate::input::value::{self, ITEM_SEPARATOR};
use crate::input::{Batch, Values};
use crate::limits;
use crate::profile::bins::is_usable;

/// A class or an item as a number that a float holds exactly.
pub fn name_code(name: &str) -> f64 {
    (stable_hash(value::category(name)) >> 11) as f64
}

pub(super) fn item_codes(items: &str) -> impl Iterator<Item = f64> {
    items.split(ITEM_SEPARATOR).filter(|item| !item.is_empty()).map(name_code)
}

/// The truth of each row of a batch: a number, a class's code or the codes of the relevant items.
pub struct Truths {
    values: Vec<f64>,
    /// Where each row's values end, unless every row has one.
    ends: Option<Vec<usize>>,
}

impl Truths {
    pub fn of(batch: &Batch) -> Self {
        let values = match batch.column(Role::Label.name()) {
            Some(Values::Numbers(numbers)) => numbers.values().to_vec(),
            Some(Values::Categories(classes)) => classes.map(|_, name| name.map_or(f64::NAN, name_code)),
            Some(Values::Texts(lists)) => {
                let mut values = Vec::new();
                let end = |items: Option<&str>| {
                    values.extend(item_codes(items.unwrap_or_default()).take(limits::RELEVANT_ITEMS));
                    values.len()
                };
                let ends = Some(lists.iter().map(end).collect());
                return Self { values, ends };
            }
            _ => Vec::new(),
        };
        Self { values, ends: None }
    }

    #[inline]
    pub fn row(&self, row: u32) -> Option<&[f64]> {
        let row = row as usize;
        let span = self
            .ends
            .as_ref()
            .map_or(row..row + 1, |ends| row.checked_sub(1).map_or(0, |before| ends[before])..ends[row]);
        self.values.get(span).filter(|truth| truth.first().is_some_and(|&first| is_usable(first)))
    }
}
