//! A reference's rows in memory.

use std::sync::Arc;

use anyhow::{Result, bail};

use crate::input::file::Dataset;
use crate::input::value::NO_TIME;
use crate::input::{Batch, Reason, Refusal, Sample, Schema};
use crate::limits::{self, FEWEST_REFERENCE_ROWS};
use crate::time::{Millis, YEAR};

const EARLIEST_EPOCH_NUMBER: Millis = 3 * YEAR;

pub struct Reference {
    pub batches: Vec<Batch>,
    pub rows: usize,
    /// Whether nearly every row has a time.
    pub timed: bool,
    pub notes: Vec<String>,
}

impl Reference {
    pub fn read(files: &Dataset, schema: Schema, progress: &(dyn Fn(u64) + Sync)) -> Result<Self> {
        let mut sample = Sample::new(&schema, limits::REFERENCE_ROWS, limits::REFERENCE_VALUES);
        let refused =
            files.read_in_lanes(&[Arc::new(schema)], std::slice::from_mut(&mut sample), |sample, _, batch| {
                sample.add(batch);
                progress(sample.seen);
                Ok(())
            })?;

        let left_out = |(count, row, why): (u64, u64, &Refusal)| {
            if count == 1 {
                return format!("row {row} is left out: {why}");
            }
            format!("{count} rows are left out, the first at row {row}: {why}")
        };
        let mut notes: Vec<_> = refused.reasons().map(left_out).collect();
        let Sample { batches, rows, seen, .. } = sample;
        if rows < FEWEST_REFERENCE_ROWS {
            if refused.reasons().any(|(.., why)| why.reason == Reason::OtherModel) {
                notes.push(
                    "if its column `model` is a feature, say so with columns: {features.model: {field: model}}"
                        .to_owned(),
                );
            }
            notes.insert(
                0,
                format!("it has {rows} usable rows, and a reference needs at least {FEWEST_REFERENCE_ROWS}"),
            );
            bail!("{}: {}", files.name, notes.join("; "));
        }
        if seen > rows as u64 {
            notes.push(format!("an even sample of {rows} of its {seen} rows is used"));
        }
        let times = || batches.iter().flat_map(|batch| batch.times.values());
        if times().all(|time| (0..EARLIEST_EPOCH_NUMBER).contains(time)) {
            notes.push(
                "its timestamps fall in the early 1970s, as row numbers, 20260309 and a spreadsheet's day numbers do; \
                 write them as 2026-03-09T04:05:00Z"
                    .to_owned(),
            );
        }
        let untimed = times().filter(|&&time| time == NO_TIME).count();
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
