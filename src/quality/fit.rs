//! Fits a scorecard to a reference.

mod classifier;
mod regression;

use std::collections::BTreeSet;

use super::classes::{BEFORE_SCORES, ClassCard, is_scored};
use super::errors::ErrorCard;
use super::estimator::Estimator;
use super::ranks::{BUCKETS, RankCard};
use super::truths::item_codes;
use super::{Card, EXPECTED, Place, Scorecard, Truths, name_code};
use crate::config::{BadSetting, Role, Task, nearest};
use crate::input::{Batch, Input, Type, value};
use crate::limits;
use crate::profile::column::Column;
use crate::profile::{Recipe, Shape};
use crate::stats::boost::Feature;
use crate::stats::calibration::Calibrator;

const FEWEST_LABELS: usize = 100;
/// An estimator is fitted on at most this many rows, and on fewer of a wide reference.
const SAMPLE_ROWS: usize = 60_000;
const SAMPLE_VALUES: usize = 1_500_000;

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
            Card::Classes(card) => (classifier::fit(card, &rows, has_labels, source), card.has_scores),
            Card::Errors(card) => (regression::fit(card, &rows, has_labels, source), has_labels),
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

fn features(source: &Source, rows: &[&Row]) -> Vec<Feature> {
    let feature = |(column, slots): (&Column, &Vec<u16>)| Feature {
        bins: rows.iter().map(|row| slots[row.index]).collect(),
        is_ordered: column.bins().is_some(),
    };
    source.columns.iter().zip(source.slots).map(feature).collect()
}
