//! A classifier's confidence: its largest class probability.

use serde::{Deserialize, Serialize};

use super::reference::Reference;
use crate::config::{Role, Task};
use crate::input::Batch;
use crate::stats::moments::Moments;
use crate::stats::quantile;

const STEPS: f64 = (1 << 20) as f64;
const DEFAULT_LOW_SHARE: f64 = 0.1;
/// Keeps scores that tie with the level above it, however they were rounded.
const ROUNDING: f64 = 1e-6;

#[derive(Debug, Serialize, Deserialize)]
pub struct Confidence {
    task: Task,
    /// Confidence under this level is low.
    pub level: f64,
    pub moments: Moments,
    pub at: usize,
}

pub struct ConfidenceCells {
    pub rows: f64,
    pub sum: f64,
    pub low: f64,
}

pub fn is_probability(score: f64) -> bool {
    (-ROUNDING..=1.0 + ROUNDING).contains(&score)
}

/// Each row's confidence, which is NaN where the score is no probability.
fn confidences(task: Task, batch: &Batch) -> Vec<f64> {
    let score = Role::Score.name();
    let single = |score: f64| match task {
        _ if !is_probability(score) => f64::NAN,
        Task::Binary => score.max(1.0 - score),
        _ => score,
    };
    let largest = |scores: &[f64]| {
        let given = scores.iter().copied().filter(|score| !score.is_nan());
        if given.clone().all(is_probability) { given.fold(f64::NAN, f64::max) } else { f64::NAN }
    };
    match (batch.numbers(score), batch.vectors(score)) {
        (Some(scores), _) => scores.iter().copied().map(single).collect(),
        (_, Some(vectors)) => {
            vectors.map(|scores| if let [only] = scores { single(*only) } else { largest(scores) }).collect()
        }
        _ => vec![f64::NAN; batch.rows()],
    }
}

impl Confidence {
    pub const CELLS: usize = 3;

    /// `None` unless most of the reference's scores are probabilities.
    pub fn fit(task: Task, level: Option<f64>, reference: &Reference, at: usize) -> Option<Self> {
        let all = reference.batches.iter().flat_map(|batch| confidences(task, batch));
        let mut values: Vec<f64> = all.filter(|confidence| !confidence.is_nan()).collect();
        let scored = reference.batches.iter().map(|batch| match batch.numbers(Role::Score.name()) {
            Some(scores) => scores.iter().filter(|score| !score.is_nan()).count(),
            None => batch.rows() / 2,
        });
        if values.len() * 100 < scored.sum::<usize>() * 99 {
            return None;
        }
        values.sort_unstable_by(f64::total_cmp);
        let level = level.unwrap_or(quantile(&values, DEFAULT_LOW_SHARE)?);
        Some(Self { task, level, moments: Moments::of(values.iter().copied()), at })
    }

    pub fn encode(&self, batch: &Batch) -> Vec<f64> {
        confidences(self.task, batch)
    }

    /// The level, less what rounding can do to a score that ties with it.
    pub fn low_under(&self) -> f64 {
        self.level - ROUNDING
    }

    pub fn add(&self, confidences: &[f64], rows: &[u32], slice: &mut [i64]) {
        let (mut count, mut sum, mut low) = (0, 0, 0);
        for confidence in rows.iter().map(|&row| confidences[row as usize]).filter(|confidence| !confidence.is_nan()) {
            count += 1;
            sum += (confidence * STEPS + 0.5) as i64;
            low += i64::from(confidence < self.low_under());
        }
        slice[self.at..].iter_mut().zip([count, sum, low]).for_each(|(cell, added)| *cell += added);
    }

    pub fn read(&self, slice: &[f64]) -> ConfidenceCells {
        ConfidenceCells { rows: slice[self.at], sum: slice[self.at + 1] / STEPS, low: slice[self.at + 2] }
    }
}
