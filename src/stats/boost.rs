//! Gradient boosting (Friedman, 2001) of oblivious trees over binned columns.
//!
//! Every level of such a tree asks one question, so a row's leaf is a few comparisons that vectorise over a batch.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::calibration::is_gain;

const DEPTH: usize = 5;
const MOST_TREES: usize = 150;
const LEARNING_RATE: f64 = 0.2;
const RIDGE: f64 = 10.0;
/// Fitting stops after this many trees without a gain on the held-out rows, or sooner if none has had any.
const PATIENCE: usize = 10;
const FIRST_PATIENCE: usize = 3;
/// A smaller share of the loss is not worth the time for each event, and seldom survives a shift of the features.
const MATERIAL_GAIN: f64 = 0.02;
/// Ordered bins are split only at every so many, which is quicker and fits less noise.
const STRIDE_BITS: u32 = 2;

pub struct Feature {
    /// The bin of each row.
    pub bins: Vec<u16>,
    pub is_ordered: bool,
}

/// For a row and its outputs, writes each output's negative gradient and curvature, and returns the loss.
pub type Loss<'a> = dyn Fn(usize, &[f64], &mut [[f64; 2]]) -> f64 + Sync + 'a;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Question {
    feature: usize,
    /// It asks whether the bin is from `low` to `high`.
    low: u16,
    high: u16,
}

impl Question {
    fn descend(self, bins: &[u16], leaves: &mut [u8]) {
        leaves
            .iter_mut()
            .zip(bins)
            .for_each(|(leaf, bin)| *leaf = 2 * *leaf + u8::from((self.low..=self.high).contains(bin)));
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Tree {
    questions: Vec<Question>,
    /// By leaf, then output.
    values: Vec<f32>,
}

impl Tree {
    fn add(&self, leaves: &[u8], outputs: &mut [f64]) {
        let width = self.values.len() >> self.questions.len();
        for (outputs, &leaf) in outputs.chunks_exact_mut(width).zip(leaves) {
            outputs
                .iter_mut()
                .zip(&self.values[usize::from(leaf) * width..])
                .for_each(|(output, &value)| *output += f64::from(value));
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Forest(Vec<Tree>);

fn is_held_out(row: usize, rows: usize) -> bool {
    row / (rows / 200).max(1) % 5 == 4
}

impl Forest {
    /// Improves on `outputs`, which has `width` numbers a row. `None` unless the gain on held-out rows is clear and
    /// material.
    pub fn fit(features: &[Feature], mut outputs: Vec<f64>, width: usize, loss: &Loss) -> Option<Self> {
        let rows = outputs.len() / width;
        let (mut trees, mut slopes) = (Vec::new(), vec![[0.0; 2]; outputs.len()]);
        let (mut first, mut best, mut kept) = (Vec::new(), Vec::new(), 0);
        loop {
            let mut losses = Vec::with_capacity(rows / 4);
            for (row, (outputs, slopes)) in outputs.chunks(width).zip(slopes.chunks_mut(width)).enumerate() {
                let loss = loss(row, outputs, slopes);
                if is_held_out(row, rows) {
                    losses.push(loss);
                    slopes.fill([0.0; 2]);
                }
            }
            if trees.is_empty() {
                (first, best) = (losses.clone(), losses);
            } else if losses.iter().sum::<f64>() < best.iter().sum() {
                (best, kept) = (losses, trees.len());
            }
            let patience =
                if is_gain(&first, &best) { kept + PATIENCE } else { (kept + 1).clamp(FIRST_PATIENCE, PATIENCE) };
            if trees.len() >= patience.min(MOST_TREES) {
                trees.truncate(kept);
                let is_material = best.iter().sum::<f64>() < (1.0 - MATERIAL_GAIN) * first.iter().sum::<f64>();
                return (is_material && is_gain(&first, &best)).then_some(Self(trees));
            }
            let (tree, leaves) = grow(features, &slopes, width)?;
            tree.add(&leaves, &mut outputs);
            trees.push(tree);
        }
    }

    /// Adds its corrections to the outputs of a batch. `bins` gives a feature's bin in every row.
    pub fn add<'a>(&self, bins: impl Fn(usize) -> &'a [u16], outputs: &mut [f64]) {
        let mut leaves = vec![0; bins(0).len()];
        for tree in &self.0 {
            leaves.fill(0);
            tree.questions.iter().for_each(|question| question.descend(bins(question.feature), &mut leaves));
            tree.add(&leaves, outputs);
        }
    }
}

fn accumulate(sums: &mut [[f64; 2]], added: &[[f64; 2]]) {
    sums.iter_mut().zip(added).for_each(|(sum, added)| *sum = [sum[0] + added[0], sum[1] + added[1]]);
}

fn grow(features: &[Feature], slopes: &[[f64; 2]], width: usize) -> Option<(Tree, Vec<u8>)> {
    let (mut questions, mut leaves) = (Vec::new(), vec![0; slopes.len() / width]);
    for depth in 0..DEPTH {
        let best = |(index, feature)| best_question(index, feature, &leaves, slopes, width << depth);
        let candidates: Vec<_> = features.par_iter().enumerate().filter_map(best).collect();
        let (_, question) = candidates.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        question.descend(&features[question.feature].bins, &mut leaves);
        questions.push(question);
    }
    let mut sums = vec![[0.0; 2]; width << DEPTH];
    slopes
        .chunks(width)
        .zip(&leaves)
        .for_each(|(slopes, &leaf)| accumulate(&mut sums[usize::from(leaf) * width..], slopes));
    let values = sums
        .iter()
        .map(|[gradient, curvature]| (LEARNING_RATE * gradient / (curvature + RIDGE)).clamp(-1.0, 1.0) as f32)
        .collect();
    Some((Tree { questions, values }, leaves))
}

/// The question about one feature that gains most over all leaves, which have `sums` outputs together.
fn best_question(
    index: usize,
    feature: &Feature,
    leaves: &[u8],
    slopes: &[[f64; 2]],
    sums: usize,
) -> Option<(f64, Question)> {
    let (shift, width) = (if feature.is_ordered { STRIDE_BITS } else { 0 }, slopes.len() / leaves.len().max(1));
    let mut histogram = vec![[0.0; 2]; (usize::from(feature.bins.iter().max()? >> shift) + 1) * sums];
    for ((&bin, &leaf), slopes) in feature.bins.iter().zip(leaves).zip(slopes.chunks_exact(width)) {
        accumulate(&mut histogram[usize::from(bin >> shift) * sums + usize::from(leaf) * width..][..width], slopes);
    }
    let (mut totals, mut inside) = (vec![[0.0; 2]; sums], vec![[0.0; 2]; sums]);
    histogram.chunks(sums).for_each(|bin| accumulate(&mut totals, bin));
    let candidate = |(bin, sums): (u16, &[[f64; 2]])| {
        if !feature.is_ordered {
            inside.fill([0.0; 2]);
        }
        accumulate(&mut inside, sums);
        let gain = |(inside, total): (&[f64; 2], &[f64; 2])| {
            inside[0].powi(2) / (inside[1] + RIDGE) + (total[0] - inside[0]).powi(2) / (total[1] - inside[1] + RIDGE)
        };
        let (low, high) = (if feature.is_ordered { 0 } else { bin }, ((bin + 1) << shift) - 1);
        (inside.iter().zip(&totals).map(gain).sum::<f64>(), Question { feature: index, low, high })
    };
    (0..).zip(histogram.chunks(sums)).map(candidate).max_by(|a, b| a.0.total_cmp(&b.0))
}
