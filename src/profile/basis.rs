//! How events become summaries.
//!
//! A summary's cells are the whole model's slice and then one slice for each segment. Every slice begins with the
//! same cells: its rows, each column's coarse counts and sums, confidence and estimated quality. The whole model's
//! goes on with the groups' co-moments and the estimated ROC curves, and ends with the fine bins.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::column::{Column, Slotted};
use super::confidence::Confidence;
use super::group::Group;
use super::selection::Selection;
use crate::input::{Batch, Input};
use crate::quality::{Answers, Scorecard, Truths};
use crate::summary::Summary;

#[derive(Debug, Serialize, Deserialize)]
pub struct Basis {
    pub inputs: Vec<Input>,
    pub columns: Vec<Arc<Column>>,
    /// A classifier's classes, in the order of its scores.
    pub classes: Vec<String>,
    pub confidence: Option<Arc<Confidence>>,
    pub scorecard: Option<Arc<Scorecard>>,
    pub groups: Vec<Arc<Group>>,
    pub segments: Vec<Segment>,
    pub shape: Shape,
}

/// The rows that have one value of one column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub column: usize,
    pub slot: u16,
    pub value: String,
}

/// Where the slices of a summary lie. Slice 0 is the whole model, and slice `i + 1` is segment `i`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Shape {
    /// The cells of a segment, and of the whole without and with its fine bins.
    pub segment: usize,
    pub coarse: usize,
    pub whole: usize,
    pub slices: usize,
}

impl Shape {
    pub fn cells(&self) -> usize {
        self.whole + (self.slices - 1) * self.segment
    }

    pub fn slice(&self, slice: usize) -> Range<usize> {
        match slice.checked_sub(1) {
            None => 0..self.whole,
            Some(segment) => self.whole + segment * self.segment..self.whole + slice * self.segment,
        }
    }

    /// The leading cells of a slice, which have a usual value for each hour.
    pub fn coarse_cells(&self, slice: usize) -> usize {
        if slice == 0 { self.coarse } else { self.segment }
    }
}

/// A batch with all the work done that does not depend on which pane a row falls in.
pub struct Encoded<'a> {
    basis: &'a Basis,
    batch: &'a Batch,
    pub columns: Vec<Slotted<'a>>,
    /// For each group, each row's reconstruction error.
    pub errors: Vec<Vec<f64>>,
    /// Empty for a model without confidence.
    pub confidences: Vec<f64>,
    pub answers: Option<Answers>,
}

impl Basis {
    pub fn encode<'a>(&'a self, batch: &'a Batch) -> Encoded<'a> {
        let columns: Vec<_> = self.columns.iter().map(|column| column.encode(batch)).collect();
        Encoded {
            basis: self,
            batch,
            errors: self.groups.iter().map(|group| group.errors(&columns)).collect(),
            confidences: self.confidence.as_ref().map(|confidence| confidence.encode(batch)).unwrap_or_default(),
            answers: self.scorecard.as_ref().map(|scorecard| scorecard.answer(batch, &columns)),
            columns,
        }
    }

    /// A slice's column and value, unless it is the whole model.
    pub fn segment_of(&self, slice: usize) -> Option<(&str, &str)> {
        let segment = &self.segments[slice.checked_sub(1)?];
        Some((&self.columns[segment.column].name, &segment.value))
    }

    /// The runs of segments that share a column, each with its first slice. A row is in at most one of a run.
    pub fn segmentations(&self) -> impl Iterator<Item = (usize, &[Segment])> {
        let runs = self.segments.chunk_by(|a, b| a.column == b.column);
        runs.scan(1, |next, run| Some((std::mem::replace(next, *next + run.len()), run)))
    }
}

impl Encoded<'_> {
    /// Adds the rows with these indices.
    pub fn add(&self, rows: &[u32], summary: &mut Summary) {
        let Basis { columns, groups, shape, .. } = self.basis;
        for (slice, rows) in self.by_segment(rows) {
            self.add_to_slice(&Selection::new(&rows), &mut summary.cells[shape.slice(slice)]);
        }
        let rows = &Selection::new(rows);
        self.add_to_slice(rows, &mut summary.cells);
        for (index, (column, values)) in columns.iter().zip(&self.columns).enumerate() {
            column.add_unseen(index, values, rows, &mut summary.unseen);
        }
        for (group, errors) in groups.iter().zip(&self.errors) {
            group.add(columns, &self.columns, errors, rows, &mut summary.cells);
        }
    }

    /// Adds the rows to a summary of labels, with the labels that they carry. With `assumes`, the others get the assumed
    /// label, if there is one. Returns how many of their own labels were of use.
    pub fn add_outcomes(&self, rows: &[u32], truths: &Truths, assumes: bool, summary: &mut Summary) -> u64 {
        let Some((scorecard, answers)) = self.basis.scorecard.as_ref().zip(self.answers.as_ref()) else { return 0 };
        let mut add = |slice: usize, rows: &[u32]| {
            let (cells, assumed) =
                (&mut summary.cells[scorecard.shape.slice(slice)], scorecard.assumed.as_deref().filter(|_| assumes));
            scorecard.add_predictions(answers, rows, cells);
            let is_tallied = |&&row: &&u32| {
                let labelled = truths.row(row).or(assumed).and_then(|truth| Some((answers.row(row)?.0, truth)));
                labelled.is_some_and(|(answer, truth)| {
                    scorecard.add_label(answer, truth, 1, cells) && truths.row(row).is_some()
                })
            };
            rows.iter().filter(is_tallied).count() as u64
        };
        self.by_segment(rows).into_iter().for_each(|(slice, rows)| _ = add(slice, &rows));
        add(0, rows)
    }

    /// Those of `rows` that are in each segment, with its slice.
    pub fn by_segment(&self, rows: &[u32]) -> Vec<(usize, Vec<u32>)> {
        let mut slices = Vec::new();
        for (first, segments) in self.basis.segmentations() {
            let column = segments[0].column;
            let mut by_slot = vec![Vec::new(); self.basis.columns[column].coarse.len()];
            rows.iter().for_each(|&row| by_slot[usize::from(self.columns[column].slots[row as usize])].push(row));
            let own = segments.iter().map(|segment| std::mem::take(&mut by_slot[usize::from(segment.slot)]));
            slices.extend((first..).zip(own).filter(|(_, rows)| !rows.is_empty()));
        }
        slices
    }

    fn add_to_slice(&self, rows: &Selection, slice: &mut [i64]) {
        slice[0] += rows.rows.len() as i64;
        for (column, values) in self.basis.columns.iter().zip(&self.columns) {
            column.add(values, self.batch, rows, slice);
        }
        if let Some(confidence) = &self.basis.confidence {
            confidence.add(&self.confidences, rows.rows, slice);
        }
        if let Some((scorecard, answers)) = self.basis.scorecard.as_ref().zip(self.answers.as_ref()) {
            scorecard.add_estimates(answers, rows.rows, slice);
        }
    }
}
