//! Finds the doubtful rows of a batch, and describes those that are drawn.

use serde_json::Value;

use super::{Doubt, Item, Position, Sample};
use crate::codec::stable_hash;
use crate::config::{ReviewConfig, Role};
use crate::input::value::ITEM_SEPARATOR;
use crate::input::{Batch, Values};
use crate::profile::column::{Binning, Column};
use crate::profile::{Encoded, Profile};
use crate::quality::Card;
use crate::time::Moment;

/// A reconstruction error this many standard deviations above the reference's mean makes an outlier.
const OUTLYING_ERROR: f64 = 4.0;
/// Where more of normal traffic than this is in categories that the reference lacks, such a category is no outlier.
const USUAL_NOVELTY: f64 = 0.001;
const NAMED_COLUMNS: usize = 5;
const LISTED_ITEMS: usize = 20;

/// One batch, as one profile sees it.
pub struct Picker<'a> {
    pub settings: &'a ReviewConfig,
    pub profile: &'a Profile,
    pub batch: &'a Batch,
    pub encoded: &'a Encoded<'a>,
    pub topic: &'a str,
    /// Of each row.
    pub positions: &'a [Position],
}

/// The slots of a feature that hold values unlike any in the reference.
fn strange_slots(column: &Column) -> Option<[u16; 2]> {
    match &column.binning {
        _ if column.is_output => None,
        Binning::Numeric(bins) => Some([0, bins.count() as u16 - 1]),
        Binning::Categorical(known) => (known.novelty <= USUAL_NOVELTY).then(|| [known.unseen_slot(); 2]),
    }
}

/// A row's value of one input, or null.
fn value_of(batch: &Batch, name: &str, row: usize) -> Value {
    match batch.column(name) {
        Some(Values::Numbers(numbers)) => numbers.value(row).into(),
        Some(Values::Categories(categories)) => categories.name(categories.codes.value(row)).into(),
        Some(Values::Texts(texts)) => {
            texts.value(row).split(ITEM_SEPARATOR).filter(|item| !item.is_empty()).take(LISTED_ITEMS).collect()
        }
        Some(Values::Vectors(numbers, width)) => numbers.values()[row * width..][..*width].into(),
        None => Value::Null,
    }
}

impl Picker<'_> {
    /// Offers the doubtful ones among `rows`, which are of one version, to the sample.
    pub fn pick(&self, version: &str, rows: &[u32], doubts: &[Option<Doubt>], sample: &mut Sample) {
        let (version, most) = (Some(version).filter(|name| !name.is_empty()), self.settings.per_check);
        for reason in [Doubt::LowConfidence, Doubt::Outlier] {
            let (bar, own) = (sample.bar(version, reason, most), rows.iter().map(|&row| row as usize));
            let candidates = own.filter(|&row| doubts[row] == Some(reason)).inspect(|_| sample.candidates += 1);
            let mut drawn: Vec<_> =
                candidates.map(|row| (self.draw(row), row)).filter(|(draw, _)| *draw < bar).collect();
            drawn.sort_unstable();
            for &(draw, row) in drawn.iter().take(most) {
                sample.offer(draw, self.profile.id, self.describe(row, version, reason));
            }
            sample.trim(most);
        }
    }

    /// By the position alone, so that a replay draws the same and no value makes an event likelier.
    fn draw(&self, row: usize) -> u64 {
        let Position { partition, offset, index } = self.positions[row];
        let words = [stable_hash(self.topic), partition as u64, offset as u64, index.into()];
        stable_hash(words.map(u64::to_le_bytes).as_flattened())
    }

    /// For each row.
    pub fn doubts(&self) -> Vec<Option<Doubt>> {
        let (basis, mut is_outlier) = (&self.profile.basis, vec![false; self.batch.rows()]);
        for (column, values) in basis.columns.iter().zip(&self.encoded.columns) {
            let Some([low, high]) = strange_slots(column) else { continue };
            is_outlier.iter_mut().zip(&values.slots).for_each(|(flag, &slot)| *flag |= (slot == low) | (slot == high));
        }
        let level = basis.confidence.as_ref().map_or(f64::NEG_INFINITY, |confidence| confidence.low_under());
        // Unsure comes first, so that a drift which makes every row an outlier does not end that part of the sample.
        let doubt = |(row, is_outlier): (usize, bool)| match self.confidence(row) {
            Some(confidence) if confidence < level => Some(Doubt::LowConfidence),
            _ => (is_outlier || self.outlier_score(row) > Some(OUTLYING_ERROR)).then_some(Doubt::Outlier),
        };
        is_outlier.into_iter().enumerate().map(doubt).collect()
    }

    fn outlier_score(&self, row: usize) -> Option<f64> {
        let groups = self.profile.basis.groups.iter().zip(&self.encoded.errors);
        let varied = groups.filter(|(group, _)| group.error.sd > 1e-9);
        varied
            .map(|(group, errors)| (errors[row] - group.error.mean - group.optimism) / group.error.sd)
            .reduce(f64::max)
    }

    fn confidence(&self, row: usize) -> Option<f64> {
        self.encoded.confidences.get(row).copied().filter(|confidence| !confidence.is_nan())
    }

    /// As the quality checks take it, so that a classifier that logs only scores has one too.
    fn prediction(&self, row: usize) -> Value {
        let answer = self.encoded.answers.as_ref().and_then(|answers| answers.row(row as u32));
        match self.profile.basis.scorecard.as_ref().map(|scorecard| &scorecard.card).zip(answer) {
            Some((Card::Classes(card), (answer, _))) => card.names[answer[0] as usize].as_str().into(),
            _ => value_of(self.batch, Role::Prediction.name(), row),
        }
    }

    /// The item has its name and its check once it is queued.
    fn describe(&self, row: usize, version: Option<&str>, reason: Doubt) -> Item {
        let (Position { partition, offset, index }, batch) = (self.positions[row], self.batch);
        let outlying = self.profile.basis.columns.iter().zip(&self.encoded.columns).filter(|(column, values)| {
            strange_slots(column).is_some_and(|strange| strange.contains(&values.slots[row]))
        });
        Item {
            item: String::new(),
            model: batch.schema.model.clone(),
            version: version.map(str::to_owned),
            id: batch.texts(Role::Id.name()).map(|ids| ids.value(row).to_owned()).filter(|id| !id.is_empty()),
            checked_at: Moment::default(),
            timestamp: Moment(batch.times.value(row)),
            reason,
            prediction: self.prediction(row),
            score: value_of(batch, Role::Score.name(), row),
            confidence: self.confidence(row),
            outlier_score: self.outlier_score(row).map(|score| (score * 100.0).round() / 100.0),
            outlying: outlying.take(NAMED_COLUMNS).map(|(column, _)| column.name.clone()).collect(),
            topic: self.topic.to_owned(),
            partition,
            offset,
            index,
            features: self.settings.columns.iter().map(|name| (name.clone(), value_of(batch, name, row))).collect(),
        }
    }
}
