//! Corrections that turn a classifier's scores into true probabilities, and their gain on held-out rows.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::isotonic::Isotonic;
use super::moments::Moments;
use super::platt::{MARGIN, Platt};

const FOLDS: usize = 5;
pub const BINS: usize = 10;

/// Labelled rows: the probability of every class, and the index of the true one.
pub type Rows<'a> = [(&'a [f64], usize)];

/// One curve for the positive class of two, or one for each of more, whose results are then scaled to add up to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "method", content = "curves", rename_all = "snake_case")]
pub enum Calibrator {
    None,
    Platt(Vec<Platt>),
    Isotonic(Vec<Isotonic>),
}

/// A way to fit a calibrator, and how it did on rows that it was not fitted on.
pub struct Trial {
    pub name: &'static str,
    fit: fn(&Rows) -> Calibrator,
    losses: Vec<f64>,
    pub brier: f64,
    pub ece: f64,
}

fn curves<T>(rows: &Rows, fit: impl Fn(&[(f64, bool)]) -> T) -> Vec<T> {
    let classes = rows.first().map_or(0, |(scores, _)| scores.len());
    let curve =
        |class: usize| fit(&rows.iter().map(|&(scores, truth)| (scores[class], truth == class)).collect::<Vec<_>>());
    (usize::from(classes == 2)..classes).map(curve).collect()
}

impl Calibrator {
    #[inline]
    pub fn apply(&self, scores: &mut [f64]) {
        let curve = |index: usize, score: f64| match self {
            Self::None => score,
            Self::Platt(curves) => curves[index].apply(score),
            Self::Isotonic(curves) => curves[index].apply(score),
        };
        if let [negative, positive] = scores {
            *positive = curve(0, *positive);
            *negative = 1.0 - *positive;
        } else {
            scores
                .iter_mut()
                .enumerate()
                .for_each(|(class, score)| *score = curve(class, *score).max(f64::MIN_POSITIVE));
            let total: f64 = scores.iter().sum();
            scores.iter_mut().for_each(|score| *score /= total);
        }
    }

    /// Cross-validates no correction, Platt scaling and isotonic regression, in that order.
    pub fn trials(rows: &Rows) -> [Trial; 3] {
        [
            Trial::run("none", |_| Self::None, rows),
            Trial::run("platt", |rows| Self::Platt(curves(rows, Platt::fit)), rows),
            Trial::run("isotonic", |rows| Self::Isotonic(curves(rows, Isotonic::fit)), rows),
        ]
    }
}

/// The Brier score of one row: of the positive class when there are two, and else summed over the classes.
#[inline]
pub fn brier(scores: &[f64], truth: usize) -> f64 {
    let error = |(class, score): (usize, &f64)| (score - f64::from(u8::from(class == truth))).powi(2);
    scores.iter().enumerate().skip(usize::from(scores.len() == 2)).map(error).sum()
}

/// The claim that calibration is judged on, as its class and probability: the positive class of two, or the likeliest.
pub fn claim(scores: &[f64]) -> (usize, f64) {
    let likeliest =
        || scores.iter().copied().enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best });
    if let [_, positive] = scores { (1, *positive) } else { likeliest().unwrap_or_default() }
}

impl Trial {
    fn run(name: &'static str, fit: fn(&Rows) -> Calibrator, rows: &Rows) -> Self {
        // Neighbouring rows stay in one fold, since events of one burst would vouch for each other.
        let stretch = (rows.len() / (20 * FOLDS)).max(1);
        let held_out = |fold: usize| {
            let split = |inside: bool| {
                rows.iter()
                    .enumerate()
                    .filter(move |(row, _)| (row / stretch % FOLDS == fold) == inside)
                    .map(|(_, row)| *row)
            };
            let calibrator = fit(&split(false).collect::<Vec<_>>());
            let judge = |(scores, truth): (&[f64], usize)| {
                let mut scores = scores.to_vec();
                calibrator.apply(&mut scores);
                let (class, probability) = claim(&scores);
                (
                    -scores[truth].max(MARGIN).ln(),
                    brier(&scores, truth),
                    probability,
                    f64::from(u8::from(class == truth)),
                )
            };
            split(true).map(judge).collect::<Vec<_>>()
        };
        let mut judged: Vec<_> = (0..FOLDS).into_par_iter().flat_map_iter(held_out).collect();
        let (losses, count) = (judged.iter().map(|row| row.0).collect(), judged.len().max(1) as f64);
        judged.sort_by(|a, b| a.2.total_cmp(&b.2));
        let gaps = judged
            .chunks(judged.len().div_ceil(BINS).max(1))
            .map(|bin| bin.iter().map(|row| row.2 - row.3).sum::<f64>().abs());
        Self {
            name,
            fit,
            losses,
            brier: judged.iter().map(|row| row.1).sum::<f64>() / count,
            ece: gaps.sum::<f64>() / count,
        }
    }

    pub fn log_loss(&self) -> f64 {
        Moments::of(self.losses.iter().copied()).mean
    }

    /// Whether its log loss is under the other's by more than chance explains.
    pub fn beats(&self, other: &Self) -> bool {
        is_gain(&other.losses, &self.losses)
    }

    /// Of the two corrections, the one with the lower log loss.
    pub fn better<'a>(a: &'a Self, b: &'a Self) -> &'a Self {
        if b.log_loss() < a.log_loss() { b } else { a }
    }

    pub fn fit(&self, rows: &Rows) -> Calibrator {
        (self.fit)(rows)
    }
}

/// Whether the same rows' losses fell by over two and a half standard errors.
pub fn is_gain(before: &[f64], after: &[f64]) -> bool {
    let gain = Moments::of(before.iter().zip(after).map(|(before, after)| before - after));
    gain.mean > 2.5 * gain.sd / (before.len() as f64).sqrt()
}
