//! Builds a profile from a file of reference events.

mod classes;
mod columns;
mod groups;
mod segments;
mod suspects;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::confidence::Confidence;
use super::reference::Reference;
use super::track::Activity;
use super::{Basis, Profile, Recipe, Shape, inputs, replay};
use crate::checks;
use crate::config::{BadSetting, ModelConfig, Role, nearest};
use crate::input::file::{self, Dataset};
use crate::input::value::NO_TIME;
use crate::input::{Input, Schema};
use crate::quality::{self, Labelled, Scorecard, Truths};
use crate::summary::{Allotment, Packed, Summary};
use crate::time::{Millis, pane_start};

fn read(
    model: &ModelConfig,
    files: &Dataset,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<(Reference, Basis, Vec<String>)> {
    let chosen = inputs::choose(model, &files.survey()?)?;
    let reference = Reference::read(files, Schema::new(&chosen.reading, chosen.inputs.clone()), progress)?;
    let mut notes = [chosen.notes, reference.notes.clone()].concat();
    let basis = basis(&Recipe::of(model), chosen.inputs, &reference, &mut notes)?;
    Ok((reference, basis, notes))
}

pub fn profile(id: u64, model: &ModelConfig, files: &Dataset, progress: &(dyn Fn(u64) + Sync)) -> Result<Profile> {
    let ((reference, basis, notes), recipe) = (read(model, files, progress)?, Recipe::of(model));
    let encoded: Vec<_> = reference.batches.par_iter().map(|batch| (basis.encode(batch), Truths::of(batch))).collect();
    let learn_drift = || {
        let (total, panes) =
            summarise(&reference, &recipe, basis.shape, |batch, rows, summary| encoded[batch].0.add(rows, summary));
        let signals = checks::drift_signals(&basis, &total, &checks::learned_methods(&basis, &recipe.columns)?);
        anyhow::Ok((replay::learn(&recipe, basis.shape, &signals, total, &panes), Activity::of(&recipe, &panes)))
    };
    let learn_labels = |scorecard: &Arc<Scorecard>| {
        let add = |batch: usize, rows: &[u32], summary: &mut Summary| {
            _ = encoded[batch].0.add_outcomes(rows, &encoded[batch].1, true, summary)
        };
        let (total, panes) = summarise(&reference, &recipe, scorecard.shape, add);
        replay::learn(&recipe, scorecard.shape, &checks::label_signals(scorecard), total, &panes)
    };
    let (drift, labels) = rayon::join(learn_drift, || basis.scorecard.as_ref().map(learn_labels));
    let (drift, activity) = drift?;
    drop(encoded);
    Ok(Profile { id, recipe, basis, drift, labels, activity, notes })
}

/// A classifier's classes, and the scores and true class of each row of a file that has both.
pub fn labelled_scores(model: &ModelConfig, path: &Path) -> Result<(Vec<String>, Vec<Labelled>)> {
    let (reference, basis, _) = read(model, &file::open(path)?, &|_| {})?;
    let rows = basis.scorecard.map(|scorecard| quality::labelled_scores(&scorecard, &reference.batches));
    Ok((basis.classes, rows.unwrap_or_default()))
}

fn basis(
    recipe: &Recipe,
    mut inputs: Vec<Input>,
    reference: &Reference,
    notes: &mut Vec<String>,
) -> Result<Basis, BadSetting> {
    let classes = classes::find(recipe, &mut inputs, reference)?;
    let (mut columns, slots) = columns::fit_all(recipe.task, &inputs, &classes, reference, notes);
    notes.extend(columns.iter().flat_map(suspects::spellings));
    notes.extend(suspects::leaks(recipe.task, &columns, &slots, reference));

    let mut cells = Allotment::default();
    cells.take(1);
    columns.iter_mut().for_each(|column| column.at = cells.take(column.cells()));
    let has_score = inputs.iter().any(|input| input.as_role() == Some(Role::Score));
    let mut confidence = None;
    if recipe.task.is_classifier() && has_score {
        confidence = Confidence::fit(recipe.task, recipe.low_confidence, reference, cells.take(Confidence::CELLS));
    }
    if confidence.is_none() && recipe.low_confidence.is_some() {
        return Err(BadSetting::new(
            "low_confidence",
            "the reference has no scores from 0 to 1; add them, or remove this",
        ));
    } else if confidence.is_none() && recipe.task.is_classifier() {
        notes.push("confidence is not watched: it has no `score` with probabilities".to_owned());
    }
    let segments = segments::choose(recipe, &columns, &slots, notes)?;
    let (has_confidence, batches, slices) = (confidence.is_some(), &reference.batches, 1 + segments.len());
    let source = quality::Source {
        recipe,
        inputs: &inputs,
        classes: &classes,
        has_confidence,
        batches,
        columns: &columns,
        slots: &slots,
        slices,
    };
    let mut scorecard = Scorecard::fit(&source, notes)?;
    let estimate =
        scorecard.as_mut().and_then(|scorecard| Some((scorecard.estimated.as_mut()?, scorecard.card.cells())));
    let mut segment = cells.taken();
    if let Some((place, (common, detail))) = estimate {
        (place.common, place.detail) = (cells.take(common), cells.take(detail));
        segment = place.detail;
    }
    let groups = groups::fit_all(&recipe.pca, &columns, &slots, reference, &mut cells)?;
    let coarse = cells.taken();
    columns.iter_mut().for_each(|column| column.fine_at = cells.take(column.bins().map_or(0, |bins| bins.cells())));

    Ok(Basis {
        inputs,
        columns: columns.into_iter().map(Arc::new).collect(),
        classes,
        confidence: confidence.map(Arc::new),
        scorecard: scorecard.map(Arc::new),
        groups: groups.into_iter().map(Arc::new).collect(),
        shape: Shape { segment, coarse, whole: cells.taken(), slices },
        segments,
    })
}

/// The position of a column that a setting names.
pub(crate) fn find_column<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    name: &str,
    key: String,
) -> Result<usize, BadSetting> {
    let unknown = || BadSetting::new(key, format!("no column `{name}` is watched; {}", nearest(name, names.clone())));
    names.clone().position(|known| known == name).ok_or_else(unknown)
}

/// The summary of the whole reference, and of each of its panes if it is timed.
fn summarise(
    reference: &Reference,
    recipe: &Recipe,
    shape: Shape,
    add: impl Fn(usize, &[u32], &mut Summary),
) -> (Packed, BTreeMap<Millis, Packed>) {
    let pane = recipe.check_every.0;
    let mut rows = Vec::with_capacity(reference.rows);
    for (index, batch) in reference.batches.iter().enumerate() {
        let start = |&time: &Millis| if reference.timed && time != NO_TIME { pane_start(time, pane) } else { NO_TIME };
        rows.extend(batch.times.values().iter().map(start).zip(0_u32..).map(|(start, row)| (start, index as u32, row)));
    }
    rows.sort_unstable();

    let (mut total, mut panes) = (Summary::empty(shape.cells()), BTreeMap::new());
    for in_pane in rows.chunk_by(|a, b| a.0 == b.0) {
        let mut summary = Summary::empty(shape.cells());
        for in_batch in in_pane.chunk_by(|a, b| a.1 == b.1) {
            add(in_batch[0].1 as usize, &in_batch.iter().map(|&(_, _, row)| row).collect::<Vec<_>>(), &mut summary);
        }
        let packed = summary.pack();
        total.merge(&packed);
        panes.insert(in_pane[0].0, packed);
    }
    panes.remove(&NO_TIME);
    (total.pack(), panes)
}
