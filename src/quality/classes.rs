//! A classifier's tally. Its sums are kept by true class, so that a class whose labels lag can be given its due weight.
//!
//! An answer is the index of the logged prediction, the belief that it is right, and each class's score.

mod tally;

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

pub use self::tally::{Reliability, Tally};
use super::{ONE, Place, fixed};
use crate::stats::calibration::{BINS, brier, claim};

pub const BEFORE_SCORES: usize = 2;

/// The cells of one true class. The rows by predicted class follow them.
const ROWS: usize = 0;
const SCORED: usize = 1;
const LOSS: usize = 2;
const LOSS_SQUARES: usize = 3;
const BRIER: usize = 4;
const CONFIDENCE: usize = 5;
const FORESEEN: usize = 6;
/// Rows, claimed probability and hits, for each bin of the reliability curve.
const RELIABILITY: usize = 7;
const PREDICTED: usize = RELIABILITY + 3 * BINS;

#[derive(Debug, Serialize, Deserialize)]
pub struct ClassCard {
    pub names: Vec<String>,
    pub(super) codes: Vec<f64>,
    pub has_scores: bool,
    /// The edges between the reliability curve's bins, which hold equal shares of the reference.
    pub(super) reliability_edges: Vec<f64>,
    /// One for the positive class of two, or one for each of more.
    pub(super) curves: Vec<Curve>,
    /// What a prediction is worth, by true and then predicted class.
    pub(super) values: Option<Vec<Vec<f64>>>,
}

/// The bins of one class's score. Each has the rows of other classes and the rows of that class.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Curve {
    pub class: usize,
    pub edges: Vec<f64>,
    /// Whether the scores within a bin differ, as against being ties.
    pub is_smooth: bool,
    pub at: usize,
    /// For each of `GRID` equal steps of the score, the edges under it. It leaves little to search.
    #[serde(skip)]
    pub under: OnceLock<Vec<u16>>,
}

impl Curve {
    const GRID: usize = 4096;

    #[inline]
    fn bin(&self, score: f64) -> usize {
        let count = |step: usize| self.edges.partition_point(|&edge| edge * (Self::GRID as f64) < step as f64) as u16;
        let under = self.under.get_or_init(|| (0..Self::GRID + 2).map(count).collect());
        let step = ((score * Self::GRID as f64) as u32 as usize).min(Self::GRID);
        let (first, end) = (usize::from(under[step]), usize::from(under[step + 1]));
        first + self.edges[first..end].partition_point(|&edge| edge <= score)
    }

    pub fn cells(&self) -> usize {
        2 * (self.edges.len() + 1)
    }
}

impl ClassCard {
    pub(super) fn cells(&self) -> (usize, usize) {
        (self.names.len() * self.block(), self.curves.iter().map(Curve::cells).sum())
    }

    fn block(&self) -> usize {
        PREDICTED + self.names.len()
    }

    pub(super) fn class_of(&self, truth: &[f64]) -> Option<usize> {
        self.codes.iter().position(|code| Some(code) == truth.first())
    }

    pub(super) fn add(&self, answer: &[f64], truth: &[f64], sign: i64, place: Place, slice: &mut [i64]) -> bool {
        let Some(class) = self.class_of(truth) else { return false };
        let (scores, block) = (&answer[BEFORE_SCORES..], &mut slice[place.common + class * self.block()..]);
        add_to_block(answer, class, 1.0, sign, block);
        block[FORESEEN] += sign * fixed(answer[1]);
        if is_scored(scores) {
            let (claimed, probability) = claim(scores);
            let bin = &mut block
                [RELIABILITY + 3 * self.reliability_edges.iter().filter(|&&edge| edge <= probability).count()..];
            bin.iter_mut()
                .zip([1.0, probability, f64::from(u8::from(claimed == class))])
                .for_each(|(cell, added)| *cell += sign * fixed(added));
            block[CONFIDENCE] += sign * fixed(scores.iter().copied().fold(0.0, f64::max));
            self.add_to_curves(scores, |of| f64::from(u8::from(of == class)), sign, place, slice);
        }
        true
    }

    /// Adds a row to every class, in the measure in which it is believed to be of that class.
    #[inline(always)]
    pub(super) fn add_believed(&self, answer: &[f64], beliefs: &[f64], place: Place, slice: &mut [i64]) {
        if is_scored(&answer[BEFORE_SCORES..]) {
            for (class, &belief) in beliefs.iter().enumerate() {
                if belief * ONE >= 0.5 {
                    add_to_block(answer, class, belief, 1, &mut slice[place.common + class * self.block()..]);
                }
            }
            self.add_to_curves(&answer[BEFORE_SCORES..], |class| beliefs[class], 1, place, slice);
        }
    }

    #[inline(always)]
    fn add_to_curves(&self, scores: &[f64], belief: impl Fn(usize) -> f64, sign: i64, place: Place, slice: &mut [i64]) {
        let Some(detail) = slice.get_mut(place.detail..).filter(|detail| !detail.is_empty()) else { return };
        for curve in &self.curves {
            let (bin, own) = (curve.at + 2 * curve.bin(scores[curve.class]), fixed(belief(curve.class)));
            detail[bin] += sign * (ONE as i64 - own);
            detail[bin + 1] += sign * own;
        }
    }
}

pub(super) fn is_scored(scores: &[f64]) -> bool {
    scores.first().is_some_and(|score| !score.is_nan())
}

#[inline(always)]
fn add_to_block(answer: &[f64], class: usize, weight: f64, sign: i64, block: &mut [i64]) {
    let (rows, scores) = (sign * fixed(weight), &answer[BEFORE_SCORES..]);
    block[ROWS] += rows;
    block[PREDICTED + answer[0] as usize] += rows;
    if is_scored(scores) {
        // Single precision is twice as fast, and finer than the tally.
        let loss = -f64::from((scores[class].max(f64::EPSILON) as f32).ln());
        block[SCORED] += rows;
        block[LOSS] += sign * fixed(weight * loss);
        block[LOSS_SQUARES] += sign * fixed(weight * loss * loss);
        block[BRIER] += sign * fixed(weight * brier(scores, class));
    }
}
