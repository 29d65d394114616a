//! Fits a scorecard to a reference.

use std::collections::BTreeSet;

use super::classes::{BEFORE_SCORES, ClassCard, Curve, is_scored};
use super::errors::ErrorCard;
use super::estimator::{Estimator, softmax, to_logarithms};
use super::ranks::{BUCKETS, RankCard};
use super::truths::item_codes;
use super::{Card, EXPECTED, Place, Scorecard, Truths, name_code};
use crate::config::{BadSetting, Role, Task, nearest};
use crate::input::{Batch, Input, Type, value};
use crate::limits;
use crate::profile::column::Column;
use crate::profile::{Recipe, Shape};
use crate::stats::boost::{Feature, Forest};
use crate::stats::calibration::{BINS, Calibrator, Trial, claim};
use crate::stats::moments::Moments;
use crate::stats::{median, quantile};

const FEWEST_LABELS: usize = 100;
/// An estimator is fitted on at most this many rows, and on fewer of a wide reference.
const SAMPLE_ROWS: usize = 60_000;
const SAMPLE_VALUES: usize = 1_500_000;
const MOST_FOREST_CLASSES: usize = 20;

/// One reference row with a usable prediction.
struct Row {
    /// Its place in the whole reference.
    index: usize,
    answer: Vec<f64>,
    truth: Option<Vec<f64>>,
}

/// Every so many rows, evenly, of those with a usable prediction. Those with labels are preferred.
fn sample(card: &Card, batches: &[Batch], most: usize) -> Vec<Row> {
    let plain = Estimator { calibrator: Calibrator::None, forest: None, usual: Vec::new() };
    let truths: Vec<_> = batches.iter().map(Truths::of).collect();
    let labelled: usize = batches
        .iter()
        .zip(&truths)
        .map(|(batch, truths)| (0..batch.rows() as u32).filter_map(|row| truths.row(row)).count())
        .sum();
    let needs_label = labelled >= FEWEST_LABELS;
    let stride = if needs_label { labelled } else { batches.iter().map(Batch::rows).sum() }.div_ceil(most).max(1);
    let (mut rows, mut first, mut seen) = (Vec::new(), 0, 0_usize);
    for (batch, truths) in batches.iter().zip(&truths) {
        let answers = plain.answer(card, batch, |_| &[]);
        for row in (0..batch.rows() as u32).filter(|&row| !needs_label || truths.row(row).is_some()) {
            seen += 1;
            let answer = answers.row(row).filter(|_| seen.is_multiple_of(stride));
            rows.extend(answer.map(|(answer, _)| Row {
                index: first + row as usize,
                answer: answer.to_vec(),
                truth: truths.row(row).map(<[f64]>::to_vec),
            }));
        }
        first += batch.rows();
    }
    rows
}

fn scored<'a>(card: &ClassCard, row: &'a Row) -> Option<(&'a [f64], usize)> {
    let scores = Some(&row.answer[BEFORE_SCORES..]).filter(|scores| is_scored(scores))?;
    Some((scores, card.class_of(row.truth.as_ref()?)?))
}

/// A row's score for each class, and its true class.
pub type Labelled = (Vec<f64>, usize);

/// Every row that has both.
pub fn labelled_scores(scorecard: &Scorecard, batches: &[Batch]) -> Vec<Labelled> {
    let Card::Classes(card) = &scorecard.card else { return Vec::new() };
    let rows = sample(&scorecard.card, batches, usize::MAX);
    rows.iter().filter_map(|row| scored(card, row)).map(|(scores, class)| (scores.to_vec(), class)).collect()
}

/// What a scorecard is fitted from.
pub struct Source<'a> {
    pub recipe: &'a Recipe,
    pub inputs: &'a [Input],
    pub classes: &'a [String],
    /// Whether the scores are probabilities.
    pub has_confidence: bool,
    pub batches: &'a [Batch],
    pub columns: &'a [Column],
    /// By column, the slot of every row.
    pub slots: &'a [Vec<u16>],
    pub slices: usize,
}

impl Scorecard {
    /// `None` when the task or the reference gives nothing to be right or wrong about.
    pub fn fit(source: &Source, notes: &mut Vec<String>) -> Result<Option<Self>, BadSetting> {
        let Some(mut card) = blank_card(source, notes)? else { return Ok(None) };
        let rows =
            sample(&card, source.batches, SAMPLE_ROWS.min(SAMPLE_VALUES / source.columns.len().max(1)).max(5000));
        let has_labels = rows.iter().filter(|row| row.truth.is_some()).count() >= FEWEST_LABELS;
        if !has_labels {
            notes.push(format!("it has under {FEWEST_LABELS} labels, too few to say what quality is normal"));
        }
        let (estimator, has_estimates) = match &mut card {
            Card::Classes(card) => (fit_classes(card, &rows, has_labels, source), card.has_scores),
            Card::Errors(card) => (fit_errors(card, &rows, has_labels, source), has_labels),
            Card::Ranks(_) => (Estimator { calibrator: Calibrator::None, forest: None, usual: Vec::new() }, false),
        };
        let (common, (segment, detail)) = (EXPECTED + card.classes(), card.cells());
        let (segment, whole) = (common + segment, common + segment + detail);
        Ok(Some(Self {
            assumed: source.recipe.labels.assumed.as_deref().map(|label| assumed_truth(&card, label)).transpose()?,
            card,
            estimator,
            estimated: has_estimates.then(Place::default),
            realized: Place { common, detail: segment },
            shape: Shape { segment, coarse: whole, whole, slices: source.slices },
        }))
    }
}

fn class_index(names: &[String], name: &str, key: String) -> Result<usize, BadSetting> {
    let unknown = || {
        BadSetting::new(key, format!("`{name}` is not a class; {}", nearest(name, names.iter().map(String::as_str))))
    };
    names.iter().position(|known| known == value::category(name)).ok_or_else(unknown)
}

fn assumed_truth(card: &Card, label: &str) -> Result<Vec<f64>, BadSetting> {
    let key = "labels.assume.label".to_owned();
    match card {
        Card::Classes(card) => Ok(vec![card.codes[class_index(&card.names, label, key)?]]),
        _ => label
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
            .map(|number| vec![number])
            .ok_or_else(|| BadSetting::new(key, "give a number")),
    }
}

fn blank_card(source: &Source, notes: &mut Vec<String>) -> Result<Option<Card>, BadSetting> {
    let (recipe, names) = (source.recipe, source.classes);
    let kind = |role| source.inputs.iter().find(|input| input.as_role() == Some(role)).map(|input| &input.kind);
    let has_scores = source.has_confidence
        && (recipe.task == Task::Binary || matches!(kind(Role::Score), Some(Type::Vector { .. })));
    if recipe.task == Task::None || (kind(Role::Prediction).is_none() && !has_scores) {
        notes.extend((recipe.task != Task::None).then(|| "quality is not watched: it has no `prediction`".to_owned()));
        return Ok(None);
    }
    if recipe.task.is_classifier() && !(2..=limits::GRADED_CLASSES).contains(&names.len()) {
        notes.push(format!(
            "quality is not watched: that takes 2 to {} classes, and it has {}",
            limits::GRADED_CLASSES,
            names.len()
        ));
        return Ok(None);
    }
    let mut values = None;
    for (truth, row) in &recipe.labels.value_matrix {
        for (predicted, &value) in row {
            let key = || format!("labels.value_matrix.{truth}.{predicted}");
            values.get_or_insert_with(|| vec![vec![0.0; names.len()]; names.len()])
                [class_index(names, truth, key())?][class_index(names, predicted, key())?] = value;
        }
    }
    Ok(Some(match recipe.task {
        Task::Regression => Card::Errors(ErrorCard { scale: 1.0, caps: [f64::MAX; 2] }),
        Task::Ranking => {
            let lists = [Role::Prediction, Role::Label]
                .into_iter()
                .flat_map(|role| source.batches.iter().filter_map(move |batch| batch.texts(role.name())));
            let items: BTreeSet<u64> = lists.flatten().flatten().flat_map(item_codes).map(|code| code as u64).collect();
            let catalogue = recipe.labels.catalogue_size.unwrap_or(items.len() as u64).max(1);
            Card::Ranks(RankCard {
                k: recipe.labels.top_k,
                catalogue: catalogue as f64,
                one_in: catalogue.div_ceil(BUCKETS as u64),
            })
        }
        _ => {
            let codes = names.iter().map(|name| name_code(name)).collect();
            Card::Classes(ClassCard {
                names: names.to_vec(),
                codes,
                has_scores,
                reliability_edges: Vec::new(),
                curves: Vec::new(),
                values,
            })
        }
    }))
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.filter(|value| !value.is_nan()).collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// Just under the quantiles, so that rounding moves no tied score across.
fn edges(sorted: &[f64], bins: usize) -> impl Iterator<Item = f64> {
    (1..bins).filter_map(move |bin| quantile(sorted, bin as f64 / bins as f64)).map(|edge| edge * (1.0 - 1e-6))
}

/// Bins that hold little of the class's own rows and little of the others', wherever either crowd, and that an even
/// grid of log-odds keeps narrow wherever scores may drift to.
fn curve(card: &ClassCard, class: usize, rows: &[Row], at: usize) -> Curve {
    let bins = if card.names.len() <= 10 { 96 } else { 24 };
    let score = |row: &Row| row.answer[BEFORE_SCORES + class];
    let all = sorted(rows.iter().map(score));
    let own = sorted(
        rows.iter().filter(|row| row.truth.as_ref().and_then(|truth| card.class_of(truth)) == Some(class)).map(score),
    );
    let grid = (0..bins).map(|bin| 1.0 / (1.0 + (12.0 - 24.0 * (bin as f64 + 0.37) / bins as f64).exp()));
    let distinct = all.chunk_by(|a, b| a == b).count();
    let is_smooth = distinct > 4 * bins;
    let few = all.chunk_by(|a, b| a == b).filter(|_| !is_smooth).map(|tied| tied[0] * (1.0 - 1e-6));
    let mut edges = sorted(edges(&all, bins).chain(edges(&own, bins)).chain(grid).chain(few));
    edges.dedup();
    Curve { class, edges, is_smooth, at, under: Default::default() }
}

fn features(source: &Source, rows: &[&Row]) -> Vec<Feature> {
    let feature = |(column, slots): (&Column, &Vec<u16>)| Feature {
        bins: rows.iter().map(|row| slots[row.index]).collect(),
        is_ordered: column.bins().is_some(),
    };
    source.columns.iter().zip(source.slots).map(feature).collect()
}

fn fit_classes(card: &mut ClassCard, rows: &[Row], has_labels: bool, source: &Source) -> Estimator {
    let classes = card.names.len();
    let mut usual = vec![vec![0.5 / classes as f64; classes]; classes];
    for row in rows {
        let predicted = row.answer[0] as usize;
        usual[predicted][row.truth.as_ref().and_then(|truth| card.class_of(truth)).unwrap_or(predicted)] += 1.0;
    }
    for counts in &mut usual {
        let total: f64 = counts.iter().sum();
        counts.iter_mut().for_each(|count| *count /= total);
    }
    let mut estimator = Estimator { calibrator: Calibrator::None, forest: None, usual };
    if !card.has_scores {
        return estimator;
    }
    card.reliability_edges =
        edges(&sorted(rows.iter().map(|row| claim(&row.answer[BEFORE_SCORES..]).1)), BINS).collect();
    for class in usize::from(classes == 2)..classes {
        card.curves.push(curve(card, class, rows, card.cells().1));
    }
    let (rows, labelled): (Vec<&Row>, Vec<_>) = rows.iter().filter_map(|row| Some((row, scored(card, row)?))).unzip();
    if !has_labels || labelled.len() < FEWEST_LABELS {
        return estimator;
    }

    let [none, platt, isotonic] = Calibrator::trials(&labelled);
    let better = Trial::better(&platt, &isotonic);
    if better.beats(&none) {
        estimator.calibrator = better.fit(&labelled);
    }
    let mut beliefs: Vec<f64> = labelled.iter().flat_map(|(scores, _)| *scores).copied().collect();
    beliefs.chunks_exact_mut(classes).for_each(|beliefs| estimator.calibrator.apply(beliefs));
    to_logarithms(&mut beliefs);
    let log_loss = |row: usize, logarithms: &[f64], slopes: &mut [[f64; 2]]| {
        let (mut beliefs, truth) = ([0.0; MOST_FOREST_CLASSES], labelled[row].1);
        beliefs[..classes].copy_from_slice(logarithms);
        softmax(&mut beliefs[..classes]);
        for (class, (slope, belief)) in slopes.iter_mut().zip(beliefs).enumerate() {
            *slope = [f64::from(u8::from(class == truth)) - belief, belief * (1.0 - belief)];
        }
        -beliefs[truth].ln()
    };
    estimator.forest = (classes <= MOST_FOREST_CLASSES)
        .then(|| Forest::fit(&features(source, &rows), beliefs, classes, &log_loss))
        .flatten();
    estimator
}

fn fit_errors(card: &mut ErrorCard, rows: &[Row], has_labels: bool, source: &Source) -> Estimator {
    let (labelled, errors): (Vec<&Row>, Vec<f64>) =
        rows.iter().filter_map(|row| Some((row, (row.answer[0] - row.truth.as_ref()?[0]).abs()))).unzip();
    let typical = |values: Vec<f64>| median(&mut values.into_iter().filter(|&value| value > 0.0).collect::<Vec<_>>());
    card.scale = typical(errors.clone())
        .or_else(|| typical(rows.iter().map(|row| row.answer[0].abs() / 10.0).collect()))
        .unwrap_or(1.0);
    let relative = labelled
        .iter()
        .zip(&errors)
        .filter_map(|(row, error)| crate::stats::ratio(*error, row.truth.as_ref()?[0].abs()));
    let cap = |sorted: Vec<f64>| {
        quantile(&sorted, 0.99).filter(|&large| large > 0.0).map_or(f64::MAX, |large| (2.0 * large).min(f64::MAX))
    };
    card.caps = [cap(sorted(errors.iter().copied())), cap(sorted(relative))];
    let losses = |row: usize| [errors[row] / card.scale, (errors[row] / card.scale).powi(2)];
    let moments = [0, 1].map(|loss| Moments::of((0..errors.len()).map(|row| losses(row)[loss])));
    // Each loss counts by its precision, or the squared one's noise would choose every split.
    let (usual, weights) = (moments.map(|loss| loss.mean), moments.map(|loss| loss.mean / loss.sd.powi(2).max(1e-9)));
    let mut outputs = usual.repeat(errors.len());
    to_logarithms(&mut outputs);
    // The Poisson deviance keeps the means right, which is all that an estimate of a mean loss needs.
    let deviance = |row: usize, logarithms: &[f64], slopes: &mut [[f64; 2]]| {
        let mut deviance = 0.0;
        for (((slope, logarithm), loss), weight) in slopes.iter_mut().zip(logarithms).zip(losses(row)).zip(weights) {
            *slope = [weight * (loss - logarithm.exp()), weight * logarithm.exp()];
            deviance += weight * (logarithm.exp() - loss + loss * (loss.max(f64::MIN_POSITIVE).ln() - logarithm));
        }
        deviance
    };
    let forest = has_labels.then(|| Forest::fit(&features(source, &labelled), outputs, 2, &deviance)).flatten();
    Estimator { calibrator: Calibrator::None, forest, usual: vec![usual.to_vec()] }
}
