//! The categories of a backtest's events that the reference lacks. A few are no incident, but may be misspellings.

use std::collections::{BTreeMap, BTreeSet};

use crate::checks::words::some_of;
use crate::engine::Plan;
use crate::input::Batch;

/// One more than a note names.
const KEPT_NAMES: usize = 4;
/// A column whose reference promises more newcomers than this is one of endless categories.
const OPEN_ENDED: f64 = 0.01;

/// By model and column.
#[derive(Default)]
pub struct Newcomers(BTreeMap<(String, String), BTreeSet<String>>);

impl Newcomers {
    pub fn see(&mut self, plan: &Plan, batch: &Batch) {
        for column in &plan.edition("").profile.basis.columns {
            let namesakes =
                plan.profiles().flat_map(|profile| &profile.basis.columns).filter(|other| other.name == column.name);
            let Some(categories) = batch.categories(&column.input) else { continue };
            let known: Vec<_> = namesakes.filter_map(|column| column.vocabulary()).collect();
            let is_new = |name: &str| {
                known.iter().all(|known| known.novelty < OPEN_ENDED && known.slot(name) == known.unseen_slot())
            };
            let mut is_unmet: Vec<_> = categories.names.iter().map(|name| name.is_some_and(is_new)).collect();
            if !is_unmet.contains(&true) {
                continue;
            }
            let codes = categories.codes.values().iter().filter(|&&code| std::mem::take(&mut is_unmet[code as usize]));
            let names = codes.filter_map(|&code| categories.name(code)).map(str::to_owned).collect();
            self.add((plan.model.name.clone(), column.name.clone()), names);
        }
    }

    /// Keeps the first names in the alphabet, which do not depend on the order of the events.
    fn add(&mut self, column: (String, String), mut names: BTreeSet<String>) {
        if !names.is_empty() {
            let kept = self.0.entry(column).or_default();
            names.append(kept);
            kept.extend(names.into_iter().take(KEPT_NAMES));
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(column, names)| self.add(column, names));
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|((model, column), names)| {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            format!("note: {model}: `{column}` has categories that the reference lacks: {}", some_of(&names))
        })
    }
}
