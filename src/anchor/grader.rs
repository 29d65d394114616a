//! The metrics of one run: the model's quality where the rows have labels, and the mean of its outputs.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::StringArray;
use serde_json::Value;

use super::outputs::text;
use crate::config::{BadSetting, ModelConfig, Role, Task};
use crate::endpoint::{Output, ScoreOrder};
use crate::input::value::{NO_TIME, category, number_from_text};
use crate::input::{Batch, Categories, Input, Schema, Type, Values};
use crate::profile::confidence::is_probability;
use crate::profile::{Recipe, sort_classes};
use crate::quality::metric::{Better, Use};
use crate::quality::{Scorecard, Source, Tallied, Truths};
use crate::stats::moments::Moments;

const MEAN_SCORE: &str = "mean_score";
const MEAN_CONFIDENCE: &str = "mean_confidence";
const MEAN_PREDICTION: &str = "mean_prediction";

/// A fall in quality under this share of the way to a perfect model hurts nobody.
const HARMLESS: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct Grade {
    pub name: &'static str,
    pub words: &'static str,
    pub value: f64,
    /// The size beside which a change of it is small or large.
    pub unit: f64,
    /// Which way is better, if it is a measure of quality.
    pub better: Option<Better>,
    /// How much worse it has to get for the model to count as hurt.
    pub harm: f64,
}

pub struct Grader {
    task: Task,
    schema: Arc<Schema>,
    order: ScoreOrder,
    labels: Vec<Value>,
    scorecard: Option<Scorecard>,
}

/// The classes in the order of the scores, as far as the labels and the outputs show them.
fn classes_of(model: &ModelConfig, labels: &[Value], outputs: &[Output]) -> Vec<String> {
    if let Some(given) = &model.classes {
        return given.iter().map(|name| category(name).to_owned()).collect();
    }
    let values = labels.iter().chain(outputs.iter().map(|output| &output.prediction));
    let mut seen = Vec::from_iter(values.map(text).filter(|name| !name.is_empty()).collect::<BTreeSet<_>>());
    sort_classes(&mut seen);
    let numbered: Vec<_> = (0..width_of(outputs).max(2)).map(|class| class.to_string()).collect();
    if seen.iter().all(|name| numbered.contains(name)) { numbered } else { seen }
}

fn width_of(outputs: &[Output]) -> usize {
    outputs.iter().map(|output| output.scores.len()).max().unwrap_or(0)
}

impl Grader {
    /// `usual` are the recorded outputs. They fix the classes and the bins, so that every run is graded alike.
    pub fn new(
        model: &ModelConfig,
        labels: &[Value],
        usual: &[Output],
        notes: &mut Vec<String>,
    ) -> Result<Self, BadSetting> {
        let task = model.task;
        let classes = if task.is_classifier() { classes_of(model, labels, usual) } else { Vec::new() };
        let (width, mut scores) = (width_of(usual), usual.iter().flat_map(|output| &output.scores));
        let has_confidence = task.is_classifier()
            && (width == classes.len() || (width == 1 && task == Task::Binary))
            && scores.all(|&score| score.is_nan() || is_probability(score));
        let outcomes = task
            .outcome()
            .into_iter()
            .flat_map(|kind| [Role::Prediction, Role::Label].map(|role| Input::role(role, kind.clone())));
        let score = has_confidence.then(|| Input::role(Role::Score, Type::Vector { width, keys: Vec::new() }));
        let schema = Arc::new(Schema::new(model, outcomes.chain(score)));
        let order = model.anchor.as_ref().map(|anchor| ScoreOrder::new(&anchor.endpoint, task, &classes));
        let order = order.transpose().map_err(|bad| bad.under("anchor.endpoint"))?.unwrap_or_default();
        let mut grader = Self { task, schema, order, labels: Vec::new(), scorecard: None };

        if task.is_classifier() && width > 0 && !has_confidence {
            notes.push(format!(
                "the scores are not the probabilities of the classes {}, so no metric uses them; if they are, set `classes`",
                classes.join(", ")
            ));
        }
        if task == Task::Binary && classes.len() > 2 {
            notes.push("quality is not checked: the labels and the predictions name more than two classes".to_owned());
        } else if labels.iter().all(Value::is_null) {
            notes.extend((task != Task::None).then(|| "quality is not checked: the data has no `label`".to_owned()));
        } else {
            let mut recipe = Recipe::of(model);
            recipe.labels.assumed = None;
            recipe.labels.value_matrix.retain(|truth, _| classes.iter().any(|class| class == category(truth)));
            for row in recipe.labels.value_matrix.values_mut() {
                row.retain(|predicted, _| classes.iter().any(|class| class == category(predicted)));
            }
            // It is fitted without the labels, with which it would train an estimator that is of no use here.
            let (inputs, batches) = (&grader.schema.inputs, &[grader.batch(usual)]);
            let (recipe, classes) = (&recipe, &classes[..]);
            let source =
                Source { recipe, inputs, classes, has_confidence, batches, columns: &[], slots: &[], slices: 1 };
            grader.scorecard = Scorecard::fit(&source, &mut Vec::new())?;
            grader.labels = labels.to_vec();
        }
        Ok(grader)
    }

    fn batch(&self, outputs: &[Output]) -> Batch {
        let column = |input: &Input| {
            let value = |row: usize| match input.as_role() {
                Some(Role::Prediction) => text(&outputs[row].prediction),
                Some(Role::Label) => self.labels.get(row).map(text).unwrap_or_default(),
                _ => String::new(),
            };
            let texts: Vec<_> = (0..outputs.len()).map(value).collect();
            match input.kind {
                Type::Number => Values::Numbers(texts.iter().map(|text| number_from_text(text.as_bytes())).collect()),
                Type::Category => Values::Categories(Categories::of(texts.iter().map(|text| Some(text.as_str())))),
                Type::Text | Type::Items => Values::Texts(StringArray::from(texts)),
                Type::Vector { width, .. } => {
                    let fitting =
                        |output: &Output| Some(self.order.arrange(&output.scores)).filter(|own| own.len() == width);
                    let scores = outputs.iter().flat_map(|output| fitting(output).unwrap_or(vec![f64::NAN; width]));
                    Values::Vectors(scores.collect(), width)
                }
            }
        };
        let columns = self.schema.inputs.iter().map(column).collect();
        Batch { schema: self.schema.clone(), times: vec![NO_TIME; outputs.len()].into(), columns }
    }

    /// A metric that these outputs leave undefined is left out.
    pub fn grade(&self, outputs: &[Output]) -> Vec<Grade> {
        let batch = self.batch(outputs);
        let mut grades = self.scorecard.as_ref().map(|scorecard| quality(scorecard, &batch)).unwrap_or_default();
        let scores = || batch.vectors(Role::Score.name()).into_iter().flatten();
        if self.task == Task::Binary {
            grades.extend(mean(MEAN_SCORE, "the mean score", scores().filter_map(|scores| scores.last().copied())));
        }
        let confidence = |scores: &[f64]| match scores {
            [only] => only.max(1.0 - only),
            _ => scores.iter().copied().fold(f64::NAN, f64::max),
        };
        grades.extend(mean(MEAN_CONFIDENCE, "the mean confidence", scores().map(confidence)));
        let predictions = batch.numbers(Role::Prediction.name()).unwrap_or_default();
        grades.extend(mean(MEAN_PREDICTION, "the mean prediction", predictions.iter().copied()));
        grades
    }
}

fn quality(scorecard: &Scorecard, batch: &Batch) -> Vec<Grade> {
    let (answers, truths) = (scorecard.answer(batch, &[]), Truths::of(batch));
    let mut cells = vec![0; scorecard.shape.whole];
    for ((answer, _), truth) in (0..batch.rows() as u32).filter_map(|row| answers.row(row).zip(truths.row(row))) {
        scorecard.add_label(answer, truth, 1, &mut cells);
    }
    let cells: Vec<_> = cells.into_iter().map(|cell| cell as f64).collect();
    let grades = scorecard.card.metrics().into_iter().filter_map(|metric| {
        let score = scorecard.score(metric, &cells, Tallied::Realized)?;
        let harm = (HARMLESS * score.gap).max((score.variance / score.rows).sqrt());
        Some(Grade {
            name: metric.name,
            words: metric.words,
            value: score.value,
            unit: score.value.abs().max(score.gap),
            better: Some(metric.better),
            harm: if matches!(metric.role, Use::Headline | Use::Decides) { harm } else { f64::INFINITY },
        })
    });
    grades.collect()
}

fn mean(name: &'static str, words: &'static str, values: impl Iterator<Item = f64>) -> Option<Grade> {
    let values: Vec<_> = values.filter(|value| value.is_finite()).collect();
    let Moments { mean, sd, .. } = Moments::of(values.iter().copied());
    let grade = Grade { name, words, value: mean, unit: mean.abs().max(sd), better: None, harm: f64::INFINITY };
    (!values.is_empty() && grade.unit.is_finite()).then_some(grade)
}
