//! What a validator or a person says of an item, and whether that is what the model said.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Entry, ItemName};
use crate::config::{Role, Task};
use crate::endpoint::Output;
use crate::engine::Plan;
use crate::input::value;
use crate::lenient_json;
use crate::limits;

/// A regression agrees within this share of the span of the middle 80% of the reference's predictions.
const TOLERANCE: f64 = 0.1;

/// Who gave a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Referee {
    Validator,
    Person,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub item: ItemName,
    pub by: Referee,
    /// A class as the profile spells it, a number, or a list of items.
    pub label: Value,
    pub confidence: Option<f64>,
}

/// A prediction that a person, or a validator that was sure, disagreed with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Correction {
    /// The item of the review queue.
    pub item: String,
    pub model: String,
    pub version: Option<String>,
    /// The event's own id.
    pub id: Option<String>,
    pub prediction: Value,
    /// What it should have been.
    pub label: Value,
    pub label_confidence: Option<f64>,
    pub by: Referee,
    /// Where the event is in Kafka.
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub index: u32,
}

/// A name however it was typed.
fn name_of(value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => return None,
    };
    Some(value::category(&value::bounded_text(text.as_bytes())).to_owned())
}

fn number_of(value: &Value) -> Option<f64> {
    name_of(value)?.parse().ok().filter(|number: &f64| number.is_finite())
}

/// An object with its keys in lower case, since a spreadsheet's header may have been given capitals.
pub fn fields_of(message: &[u8]) -> Option<Value> {
    let Value::Object(fields) = lenient_json::parse(message)? else { return None };
    Some(fields.into_iter().map(|(key, value)| (key.trim().to_lowercase(), value)).collect())
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// The classes of all of a model's versions.
fn classes_of(plan: &Plan) -> impl Iterator<Item = &String> {
    plan.profiles().flat_map(|profile| &profile.basis.classes)
}

/// A label in the one form that is compared and stored.
fn settle(label: &Value, plan: &Plan) -> Result<Value, &'static str> {
    match plan.model.task {
        Task::Binary | Task::Multiclass => {
            let given = name_of(label).unwrap_or_default();
            // People type `Spam` for `spam`, and spreadsheets do it for them.
            let alike = || classes_of(plan).find(|class| class.to_lowercase() == given.to_lowercase());
            let class = classes_of(plan).find(|class| **class == given).or_else(alike);
            Ok(class.ok_or("its label is not one of the model's classes")?.as_str().into())
        }
        Task::Regression => Ok(number_of(label).ok_or("its label is not a number; write it as 1234.5")?.into()),
        Task::Ranking => {
            let parsed = label.as_str().and_then(|text| serde_json::from_str::<Vec<Value>>(text).ok());
            let items = parsed.as_ref().or(label.as_array()).map_or(std::slice::from_ref(label), Vec::as_slice);
            Ok(items.iter().filter_map(name_of).take(limits::RELEVANT_ITEMS).collect())
        }
        Task::None => Err("the model's task is none, so it has no predictions to judge"),
    }
}

impl Verdict {
    /// Reads a message of the verdicts topic, and returns it with its model. A row that was left blank is none. The
    /// error quotes nothing of the message.
    pub fn read<'a>(
        message: &[u8],
        plans: impl Iterator<Item = &'a Plan>,
    ) -> Result<Option<(&'a Plan, Self)>, &'static str> {
        let fields = fields_of(message).ok_or("a verdict is a JSON object")?;
        let label = fields.get("label").ok_or("a verdict needs a `label`")?;
        if is_blank(label) {
            return Ok(None);
        }
        let item = fields["item"].as_str().and_then(ItemName::parse).ok_or("its `item` is not one of the queue's")?;
        let model = name_of(&fields["model"]).filter(|name| !name.is_empty());
        let mut meant =
            plans.filter(|plan| model.as_ref().is_none_or(|name| *name == value::category(&plan.model.name)));
        let (Some(plan), None) = (meant.next(), meant.next()) else {
            return Err("its `model` does not name a model that has a review queue");
        };
        let by = match name_of(&fields["by"]).unwrap_or_default().to_lowercase().as_str() {
            "" | "validator" => Referee::Validator,
            _ => Referee::Person,
        };
        let confidence = Some(&fields["label_confidence"]).filter(|given| !is_blank(given)).map(|given| {
            number_of(given)
                .filter(|share| (0.0..=1.0).contains(share))
                .ok_or("its `label_confidence` is not in 0 to 1")
        });
        Ok(Some((plan, Self { item, by, label: settle(label, plan)?, confidence: confidence.transpose()? })))
    }

    /// From a served validator's answer, whose scores are in the order of the model's classes.
    pub fn of_output(item: ItemName, output: &Output, plan: &Plan) -> Result<Self, &'static str> {
        let classes = &plan.edition("").profile.basis.classes;
        let scores = match output.scores[..] {
            [positive] if classes.len() == 2 => vec![1.0 - positive, positive],
            _ => output.scores.clone(),
        };
        let are_probabilities = scores.len() == classes.len() && scores.iter().all(|score| (0.0..=1.0).contains(score));
        let scored = || classes.iter().zip(&scores).filter(|_| are_probabilities);
        let likeliest = scored().max_by(|a, b| a.1.total_cmp(b.1)).map(|(class, _)| Value::from(class.as_str()));
        let label =
            settle(likeliest.as_ref().filter(|_| output.prediction.is_null()).unwrap_or(&output.prediction), plan)?;
        let confidence = scored().find(|(class, _)| label == **class).map(|(_, score)| *score);
        Ok(Self { item, by: Referee::Validator, label, confidence })
    }

    /// `None` when the event had no prediction.
    pub fn agrees_with(&self, entry: &Entry, plan: &Plan) -> Option<bool> {
        match (&entry.prediction, &self.label) {
            (Value::Array(ranking), Value::Array(items)) => {
                // A person lists what is relevant. A validator ranks, and so may list everything.
                let counted = if self.by == Referee::Person { items.len() } else { 1 };
                let first = Value::from(name_of(ranking.first()?)?);
                Some(items.iter().take(counted).any(|item| *item == first))
            }
            (Value::Number(predicted), Value::Number(said)) => {
                let columns = &plan.edition(entry.version.as_deref().unwrap_or_default()).profile.basis.columns;
                let usual =
                    || Some(TOLERANCE * columns.iter().find(|own| own.name == Role::Prediction.name())?.bins()?.scale);
                let tolerance =
                    plan.model.validator.as_ref().and_then(|validator| validator.tolerance).or_else(usual)?;
                Some((predicted.as_f64()? - said.as_f64()?).abs() <= tolerance)
            }
            (predicted, said) => Some(name_of(predicted)? == name_of(said)?),
        }
    }

    /// What a disagreement leads to, if the referee was sure.
    pub fn correction(self, entry: &Entry, plan: &Plan) -> Option<Correction> {
        let needed = plan.model.validator.clone().unwrap_or_default().correct_from;
        (self.by == Referee::Person || self.confidence >= Some(needed)).then(|| Correction {
            item: self.item.to_string(),
            model: plan.model.name.clone(),
            version: entry.version.clone(),
            id: entry.id.clone(),
            prediction: entry.prediction.clone(),
            label: self.label,
            label_confidence: self.confidence,
            by: self.by,
            topic: entry.topic.clone(),
            partition: entry.position.partition,
            offset: entry.position.offset,
            index: entry.position.index,
        })
    }
}
