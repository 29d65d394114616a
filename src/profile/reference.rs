//! A reference's rows in memory.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::codec::stable_hash;
use crate::input::file::{self, Item};
use crate::input::value::NO_TIME;
use crate::input::{Batch, Reason, Refusal, Schema, Type};
use crate::limits;

/// Fewer rows than this say nothing about a distribution.
pub const FEWEST_ROWS: usize = 20;

pub struct Reference {
    pub batches: Vec<Batch>,
    pub rows: usize,
    /// Whether nearly every row has a time.
    pub timed: bool,
    pub notes: Vec<String>,
}

impl Reference {
    pub fn read(path: &Path, schema: Schema, progress: &dyn Fn(u64)) -> Result<Self> {
        let width: usize =
            schema.inputs.iter().map(|input| if let Type::Vector { width, .. } = input.kind { width } else { 1 }).sum();
        let mut sample =
            Sample { most: limits::REFERENCE_ROWS.min(limits::REFERENCE_VALUES / width), ..Sample::default() };
        let mut refused: BTreeMap<Reason, (u64, u64, Refusal)> = BTreeMap::new();
        file::read(path, &[Arc::new(schema)], &mut |item| {
            match item {
                Item::Batch(_, batch) => sample.add(batch),
                Item::Refused(row, refusal) => refused.entry(refusal.reason).or_insert((0, row, refusal)).0 += 1,
            }
            progress(sample.seen);
            Ok(())
        })?;

        let left_out = |(count, row, why): &(u64, u64, Refusal)| {
            format!("{count} rows are left out, the first at row {row}: {why}")
        };
        let mut notes: Vec<_> = refused.values().map(left_out).collect();
        let Sample { batches, rows, seen, halvings, .. } = sample;
        if rows < FEWEST_ROWS {
            if refused.contains_key(&Reason::OtherModel) {
                notes.push(
                    "if its column `model` is a feature, move that role with fields: {model: model_name}".to_owned(),
                );
            }
            notes.insert(0, format!("it has {rows} usable rows, and a reference needs at least {FEWEST_ROWS}"));
            bail!("{}: {}", path.display(), notes.join("; "));
        }
        if halvings > 0 {
            notes.push(format!("an even sample of {rows} of its {seen} rows is used"));
        }
        let untimed = batches.iter().flat_map(|batch| batch.times.values()).filter(|&&time| time == NO_TIME).count();
        Ok(Self { batches, rows, timed: untimed * 20 < rows, notes })
    }

    /// At most about `most` of the per-row `values`, the same rows on every call.
    pub fn thin<T: Copy>(&self, values: &[T], most: usize) -> Vec<T> {
        let stride = self.rows.div_ceil(most).max(1);
        // A row from each stretch, chosen by a hash, cannot fall in step with a pattern in the rows.
        let pick = |(index, stretch): (usize, &[T])| stretch[(index.wrapping_mul(0x9e37_79b9) >> 16) % stretch.len()];
        values.chunks(stride).enumerate().map(pick).collect()
    }
}

/// Keeps a share of the rows that halves whenever they outgrow `most`.
#[derive(Default)]
struct Sample {
    batches: Vec<Batch>,
    most: usize,
    rows: usize,
    seen: u64,
    halvings: u32,
    draws: u64,
}

impl Sample {
    fn add(&mut self, batch: Batch) {
        self.seen += batch.rows() as u64;
        let kept = self.thin(&batch, self.halvings);
        self.rows += kept.rows();
        self.batches.push(kept);
        if self.rows > self.most {
            self.halvings += 1;
            self.batches = std::mem::take(&mut self.batches).iter().map(|batch| self.thin(batch, 1)).collect();
            self.rows = self.batches.iter().map(Batch::rows).sum();
        }
    }

    fn thin(&mut self, batch: &Batch, halvings: u32) -> Batch {
        if halvings == 0 {
            return batch.clone();
        }
        let draws = self.draws..self.draws + batch.rows() as u64;
        self.draws = draws.end;
        batch.filter(&draws.map(|draw| stable_hash(draw.to_le_bytes()).leading_zeros() >= halvings).collect::<Vec<_>>())
    }
}
