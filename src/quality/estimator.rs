//! What is believed of each prediction before its label comes.
//!
//! For a classifier that is each class's calibrated probability (confidence-based estimation). For a regression it is
//! the expected absolute and squared error (direct loss estimation). Both lean on the features only where that did
//! better on held-out reference rows.

use serde::{Deserialize, Serialize};

use super::Card;
use super::classes::{BEFORE_SCORES, ClassCard, is_scored};
use super::truths::{item_codes, name_code};
use crate::config::Role;
use crate::input::Batch;
use crate::profile::bins::is_usable;
use crate::profile::column::element;
use crate::profile::confidence::is_probability;
use crate::stats::boost::Forest;
use crate::stats::calibration::Calibrator;

#[derive(Debug, Serialize, Deserialize)]
pub struct Estimator {
    pub calibrator: Calibrator,
    /// Corrects the logarithms of the beliefs.
    pub forest: Option<Forest>,
    /// The beliefs without scores: for each predicted class, or for every prediction of a regression.
    pub usual: Vec<Vec<f64>>,
}

/// The answers of a batch and the beliefs about them, row after row. An answer that begins with NaN is none.
pub struct Answers {
    pub(super) answers: Vec<f64>,
    pub(super) width: usize,
    pub(super) beliefs: Vec<f64>,
    pub(super) belief_width: usize,
}

impl Answers {
    /// A row's answer and beliefs, if it has a usable prediction.
    #[inline]
    pub fn row(&self, row: u32) -> Option<(&[f64], &[f64])> {
        let answer = &self.answers[row as usize * self.width..][..self.width];
        (!answer[0].is_nan()).then(|| (answer, &self.beliefs[row as usize * self.belief_width..][..self.belief_width]))
    }

    /// Gives `each` the answer and the beliefs of those of `rows` that have a usable prediction.
    #[inline(always)]
    pub(super) fn for_each(&self, rows: &[u32], mut each: impl FnMut(&[f64], &[f64])) {
        const BINARY: usize = BEFORE_SCORES + 2;
        if (self.width, self.belief_width) != (BINARY, 2) {
            return rows.iter().filter_map(|&row| self.row(row)).for_each(|(answer, beliefs)| each(answer, beliefs));
        }
        // With the lengths known, the loops over the classes fall away.
        let (answers, beliefs) = (self.answers.as_chunks::<BINARY>().0, self.beliefs.as_chunks::<2>().0);
        for &row in rows {
            if !answers[row as usize][0].is_nan() {
                each(&answers[row as usize], &beliefs[row as usize]);
            }
        }
    }
}

/// The floor of a belief whose logarithm is taken, so that the features can overrule a score of 0.
const LEAST_BELIEF: f64 = 1e-3;

pub(super) fn to_logarithms(beliefs: &mut [f64]) {
    beliefs.iter_mut().for_each(|belief| *belief = belief.max(LEAST_BELIEF).ln());
}

pub(super) fn softmax(logarithms: &mut [f64]) {
    logarithms.iter_mut().for_each(|value| *value = value.exp());
    let total: f64 = logarithms.iter().sum();
    logarithms.iter_mut().for_each(|value| *value /= total);
}

impl Estimator {
    /// `slots` gives a column's slot in every row.
    pub fn answer<'a>(&self, card: &Card, batch: &Batch, slots: impl Fn(usize) -> &'a [u16]) -> Answers {
        let (answers, width) = answers(card, batch);
        let belief_width = self.usual.first().map_or(0, Vec::len);
        let mut beliefs = vec![0.0; batch.rows() * belief_width];
        let mut all = Answers { answers, width, beliefs: Vec::new(), belief_width };
        if belief_width == 0 {
            return all;
        }
        let is_classifier = matches!(card, Card::Classes(_));
        for (answer, beliefs) in all.answers.chunks_exact(width).zip(beliefs.chunks_exact_mut(belief_width)) {
            match answer.get(BEFORE_SCORES..).filter(|scores| is_scored(scores)) {
                Some(scores) => {
                    beliefs.iter_mut().zip(scores).for_each(|(belief, score)| *belief = *score);
                    self.calibrator.apply(beliefs);
                }
                None => beliefs.copy_from_slice(&self.usual[if is_classifier { answer[0] as usize } else { 0 }]),
            }
        }
        if let Some(forest) = &self.forest {
            to_logarithms(&mut beliefs);
            forest.add(slots, &mut beliefs);
            let exponentiate = |row: &mut [f64]| row.iter_mut().for_each(|value| *value = value.exp());
            beliefs
                .chunks_exact_mut(belief_width)
                .for_each(|row| if is_classifier { softmax(row) } else { exponentiate(row) });
        }
        for (answer, beliefs) in all.answers.chunks_exact_mut(width).zip(beliefs.chunks_exact(belief_width)) {
            answer[1] = beliefs[if is_classifier { answer[0] as usize } else { 0 }];
        }
        all.beliefs = beliefs;
        all
    }
}

/// The answers, without what is believed of them yet, and their width.
fn answers(card: &Card, batch: &Batch) -> (Vec<f64>, usize) {
    let (prediction, rows) = (Role::Prediction.name(), batch.rows());
    match card {
        Card::Classes(card) => class_answers(card, batch),
        Card::Errors(_) => {
            let mut answers = vec![f64::NAN; 2 * rows];
            let given = answers.iter_mut().step_by(2).zip(batch.numbers(prediction).unwrap_or_default());
            given
                .filter(|(_, prediction)| is_usable(**prediction))
                .for_each(|(answer, prediction)| *answer = *prediction);
            (answers, 2)
        }
        Card::Ranks(card) => {
            let mut answers = vec![f64::NAN; card.k * rows];
            for (answer, items) in answers.chunks_exact_mut(card.k).zip(batch.texts(prediction).into_iter().flatten()) {
                answer.iter_mut().zip(item_codes(items.unwrap_or_default())).for_each(|(item, code)| *item = code);
            }
            (answers, card.k)
        }
    }
}

/// The logged prediction is respected, whatever cut-off made it. Only without one does the likeliest class stand in.
fn class_answers(card: &ClassCard, batch: &Batch) -> (Vec<f64>, usize) {
    let width = BEFORE_SCORES + if card.has_scores { card.names.len() } else { 0 };
    let mut answers = vec![f64::NAN; width * batch.rows()];
    let (score, rows) =
        (Role::Score.name(), answers.chunks_exact_mut(width).map(|answer| &mut answer[BEFORE_SCORES..]));
    let put_positive = |scores: &mut [f64], positive: f64| {
        if let ([negative, own], true) = (scores, is_probability(positive)) {
            *own = positive.clamp(0.0, 1.0);
            *negative = 1.0 - *own;
        }
    };
    match (batch.numbers(score), batch.vectors(score)) {
        (Some(given), _) => rows.zip(given).for_each(|(scores, &positive)| put_positive(scores, positive)),
        (_, Some(given)) if card.names.len() == 2 => {
            rows.zip(given).for_each(|(scores, given)| put_positive(scores, element(given, given.len() - 1)))
        }
        (_, Some(given)) => {
            let is_sound = |given: &[f64]| (0..card.names.len()).all(|class| is_probability(element(given, class)));
            for (scores, given) in rows.zip(given).filter(|(_, given)| is_sound(given)) {
                scores.iter_mut().enumerate().for_each(|(class, score)| *score = element(given, class).clamp(0.0, 1.0));
            }
        }
        _ => {}
    }
    let logged = batch
        .categories(Role::Prediction.name())
        .map(|names| names.map(|_, name| name.map(|name| card.class_of(&[name_code(name)]))));
    for (row, answer) in answers.chunks_exact_mut(width).enumerate() {
        let scores = answer[BEFORE_SCORES..].iter().enumerate().filter(|(_, score)| !score.is_nan());
        let likeliest =
            || scores.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(class, _)| class);
        let class = logged.as_ref().and_then(|logged| logged[row]).unwrap_or_else(likeliest);
        answer[0] = class.map_or(f64::NAN, |class| class as f64);
    }
    (answers, width)
}
