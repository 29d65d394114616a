//! Single outputs: what each row was answered, and whether an answer lies outside that.
//!
//! Any output is compared as a few numbers: its scores, and then its prediction if that is a quantity, or else how
//! like the recorded prediction it is.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Task;
use crate::endpoint::Output;
use crate::input::value::{ITEM_SEPARATOR, category};

const MOST_NUMBERS: usize = 1_000_000;
/// What the order of a sum may change, beside the size of the outputs: about a hundred roundings in single precision,
/// and millions in double precision.
const SINGLE_ROUNDING: f64 = 1e-5;
const DOUBLE_ROUNDING: f64 = 1e-9;

/// What one row was answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recorded {
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub prediction: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scores: Vec<Option<f64>>,
    /// The least and the most of each of its numbers, if the runs differed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranges: Vec<Option<[f64; 2]>>,
    /// Whether it lacked a number in some runs and had it in others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_gaps: bool,
}

/// How one of a row's numbers lies outside its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Under(usize),
    Over(usize),
    /// A number is missing or new.
    Shape,
}

#[derive(Clone, Debug, Default)]
pub struct Move {
    pub ways: Vec<Way>,
    /// The furthest that a score or a quantity lies outside its range.
    pub distance: f64,
    /// Whether its class or its list is another.
    pub is_another: bool,
    pub is_blank: bool,
}

/// A value as the rest of driftline names it, so that `1`, `1.0` and `true` agree.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => category(text).to_owned(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(ITEM_SEPARATOR.encode_utf8(&mut [0; 4])),
        other => category(&other.to_string()).to_owned(),
    }
}

pub fn is_blank(output: &Output) -> bool {
    let are_scores_lost = output.scores.iter().all(|score| score.is_nan());
    are_scores_lost && (output.prediction.is_null() || !output.scores.is_empty())
}

pub fn vet(outputs: &[Output]) -> Result<()> {
    ensure!(!outputs.iter().all(is_blank), "the endpoint answers only nulls or NaN; check `prediction` and `score`");
    let numbers: usize = outputs.iter().map(|output| output.scores.len()).sum();
    ensure!(
        numbers <= MOST_NUMBERS,
        "the answers hold {numbers} scores and the limit is {MOST_NUMBERS}; send fewer rows"
    );
    Ok(())
}

/// From 0 to 1, which only the same value reaches. The leading items of a list count most.
fn likeness(usual: &Value, given: &Value) -> f64 {
    let (usual, given) = (text(usual), text(given));
    if usual == given {
        return 1.0;
    }
    let [usual, given] = [&usual, &given].map(|list| list.split(ITEM_SEPARATOR).collect::<Vec<_>>());
    let weight = |rank: usize| 1.0 / (rank + 1) as f64;
    let shared = usual.iter().enumerate().filter_map(|(rank, item)| {
        let found = given.iter().position(|other| other == item)?;
        Some(weight(rank.max(found)))
    });
    shared.sum::<f64>() / (0..=usual.len().max(given.len())).map(weight).sum::<f64>()
}

impl Recorded {
    /// `outputs` are one row's, from every run.
    pub fn learn(task: Task, outputs: &[&Output]) -> Self {
        let names: Vec<_> = outputs.iter().map(|output| text(&output.prediction)).collect();
        let rank = |&run: &usize| (!is_blank(outputs[run]), names.iter().filter(|name| **name == names[run]).count());
        let usual = outputs[(0..outputs.len()).max_by_key(rank).unwrap_or_default()];
        let scores = usual.scores.iter().map(|&score| Some(score).filter(|score| score.is_finite())).collect();
        let mut recorded = Self { prediction: usual.prediction.clone(), scores, ranges: Vec::new(), has_gaps: false };
        let own = recorded.numbers(task, usual);
        let runs: Vec<_> = outputs.iter().map(|output| recorded.numbers(task, output)).collect();
        let has_shape = |run: &&Vec<f64>| run.iter().map(|at| at.is_nan()).eq(own.iter().map(|at| at.is_nan()));
        let whole: Vec<_> = runs.iter().filter(has_shape).collect();
        let range = |index: usize| {
            let all = || whole.iter().map(|run| run[index]).filter(|number| !number.is_nan());
            Some([all().reduce(f64::min)?, all().reduce(f64::max)?])
        };
        let ranges: Vec<_> = (0..own.len()).map(range).collect();
        recorded.has_gaps = whole.len() < runs.len();
        if ranges.iter().flatten().any(|[least, most]| least < most) {
            recorded.ranges = ranges;
        }
        recorded
    }

    pub fn output(&self) -> Output {
        let scores = self.scores.iter().map(|score| score.unwrap_or(f64::NAN)).collect();
        Output { prediction: self.prediction.clone(), scores }
    }

    fn is_quantity(&self, task: Task) -> bool {
        self.prediction.is_number() && (task == Task::Regression || (task == Task::None && self.prediction.is_f64()))
    }

    fn numbers(&self, task: Task, output: &Output) -> Vec<f64> {
        let last = match self.is_quantity(task) {
            true => output.prediction.as_f64().unwrap_or(f64::NAN),
            false => likeness(&self.prediction, &output.prediction),
        };
        output.scores.iter().copied().chain([last]).collect()
    }

    /// Its scores, and its prediction if that is a quantity.
    fn quantities(&self, task: Task) -> impl Iterator<Item = f64> {
        self.scores.iter().flatten().copied().chain(self.prediction.as_f64().filter(|_| self.is_quantity(task)))
    }

    fn is_likeness(&self, task: Task, index: usize) -> bool {
        index == self.scores.len() && !self.is_quantity(task)
    }

    /// How far one of its numbers may lie outside its range. Between two classes that tie, rounding may pick either.
    fn slack(&self, task: Task, tolerance: Tolerance, index: usize, number: f64) -> f64 {
        if !self.is_likeness(task, index) {
            return tolerance.at(number);
        }
        let mut scores: Vec<_> = self.scores.iter().flatten().copied().collect();
        if let [positive] = scores[..] {
            scores.push(1.0 - positive);
        }
        scores.sort_unstable_by(f64::total_cmp);
        let is_tie = matches!(scores[..], [.., second, best] if best - second <= 2.0 * tolerance.at(best));
        if is_tie && task.is_classifier() { f64::INFINITY } else { 0.0 }
    }

    /// Whether every run gave the same, but for rounding.
    pub fn is_steady(&self, task: Task, tolerance: Tolerance) -> bool {
        let is_narrow = |(index, range): (usize, &Option<[f64; 2]>)| {
            range.is_none_or(|[least, most]| most - least <= self.slack(task, tolerance, index, most))
        };
        !self.has_gaps && self.ranges.iter().enumerate().all(is_narrow)
    }

    pub fn compare(&self, task: Task, tolerance: Tolerance, output: &Output) -> Move {
        let (usual, given) = (self.numbers(task, &self.output()), self.numbers(task, output));
        let mut found = Move::default();
        if !given.iter().map(|number| number.is_nan()).eq(usual.iter().map(|number| number.is_nan())) {
            found.ways.extend((!self.has_gaps).then_some(Way::Shape));
            return Move { is_blank: is_blank(output), ..found };
        }
        for (index, (usual, given)) in usual.into_iter().zip(given).enumerate() {
            let [least, most] = self.ranges.get(index).copied().flatten().unwrap_or([usual; 2]);
            let (distance, is_likeness) = ((least - given).max(given - most), self.is_likeness(task, index));
            if distance > 0.0 && distance > self.slack(task, tolerance, index, usual) {
                found.ways.push(if given < least { Way::Under(index) } else { Way::Over(index) });
                found.is_another |= is_likeness;
                found.distance = found.distance.max(if is_likeness { 0.0 } else { distance });
            }
        }
        Move { is_blank: is_blank(output), ..found }
    }
}

/// How far a number may move by rounding alone.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    least: f64,
    relative: f64,
}

impl Tolerance {
    pub fn new(task: Task, rows: &[Recorded], given: Option<f64>) -> Self {
        if let Some(least) = given {
            return Self { least, relative: 0.0 };
        }
        let mut sizes: Vec<_> = rows.iter().flat_map(|row| row.quantities(task)).map(f64::abs).collect();
        // A server writes a single-precision number either in full or with the fewest digits that name it.
        let is_single = |&size: &f64| f64::from(size as f32) == size || (size as f32).to_string().parse() == Ok(size);
        let relative = if sizes.iter().all(is_single) { SINGLE_ROUNDING } else { DOUBLE_ROUNDING };
        sizes.sort_unstable_by(f64::total_cmp);
        // A number near zero is the difference of larger ones, and carries their rounding.
        Self { least: relative * crate::stats::quantile(&sizes, 0.9).unwrap_or(0.0), relative }
    }

    fn at(self, number: f64) -> f64 {
        self.least.max(self.relative * number.abs())
    }
}
