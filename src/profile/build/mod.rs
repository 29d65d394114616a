//! Builds a profile from a file of reference events.

mod columns;
mod groups;
mod suspects;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::column::{Column, Source};
use super::confidence::Confidence;
use super::reference::Reference;
use super::track::Activity;
use super::vocabulary::Vocabulary;
use super::{Basis, Profile, Recipe, Segment, Shape, inputs, replay};
use crate::config::{BadSetting, ModelConfig, Role, Task, nearest};
use crate::input::file::{self, Dataset};
use crate::input::value::{self, NO_TIME};
use crate::input::{Input, Schema, Type};
use crate::quality::{self, Labelled, Scorecard, Truths};
use crate::summary::{Allotment, Packed, Summary};
use crate::time::{Millis, pane_start};
use crate::{checks, limits};

/// A segment with fewer reference rows has no distribution to compare with.
const FEWEST_SEGMENT_ROWS: usize = 50;

fn read(model: &ModelConfig, files: &Dataset, progress: &dyn Fn(u64)) -> Result<(Reference, Basis, Vec<String>)> {
    let chosen = inputs::choose(model, &files.survey()?)?;
    let reference = Reference::read(files, Schema::new(&chosen.reading, chosen.inputs.clone()), progress)?;
    let mut notes = [chosen.notes, reference.notes.clone()].concat();
    let basis = basis(&Recipe::of(model), chosen.inputs, &reference, &mut notes)?;
    Ok((reference, basis, notes))
}

pub fn profile(id: u64, model: &ModelConfig, files: &Dataset, progress: &dyn Fn(u64)) -> Result<Profile> {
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
    let classes = classes(recipe, &mut inputs, reference)?;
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
    let segments = segments(recipe, &columns, &slots, notes)?;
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

/// The classes in the order of the scores. Names the elements of a list of scores, so that events may send a map.
fn classes(recipe: &Recipe, inputs: &mut [Input], reference: &Reference) -> Result<Vec<String>, BadSetting> {
    if !recipe.task.is_classifier() {
        return Ok(Vec::new());
    }
    let outcomes = [Role::Prediction, Role::Label].into_iter().flat_map(|role| {
        reference
            .batches
            .iter()
            .map(move |batch| (Source::Input.categories(batch, role.name()), &batch.times.values()[..]))
    });
    let mut seen = Vocabulary::fit(outcomes, false).names;
    inputs::sort_classes(&mut seen);
    if recipe.task == Task::Binary && seen.len() > 2 {
        let problem = format!("the reference has more than two classes ({}, …); use multiclass", seen[..3].join(", "));
        return Err(BadSetting::new("task", problem));
    }
    if recipe.task == Task::Binary && seen.iter().all(|class| class == "0" || class == "1") {
        seen = vec!["0".to_owned(), "1".to_owned()];
    }
    if recipe.task == Task::Binary && seen.len() == 2 && scores_favour(&seen[0], reference) {
        seen.reverse();
    }
    let canonical = |names: &Vec<String>| names.iter().map(|name| value::category(name).to_owned()).collect::<Vec<_>>();
    let given = recipe.classes.as_ref().map(canonical);
    if let Some(stranger) = given.as_ref().and_then(|given| seen.iter().find(|class| !given.contains(class))) {
        return Err(BadSetting::new("classes", format!("the reference also has the class `{stranger}`; add it")));
    }
    let score = inputs.iter_mut().find(|input| input.as_role() == Some(Role::Score));
    let Some(Input { kind: Type::Vector { width, keys }, .. }) = score else { return Ok(given.unwrap_or(seen)) };
    if *width > limits::CLASSES {
        return Err(BadSetting::new(
            "reference",
            format!("it scores {width} classes and the limit is {}", limits::CLASSES),
        ));
    }
    if recipe.task == Task::Binary && *width == 1 {
        return Ok(given.unwrap_or(seen));
    }
    if keys.is_empty() {
        let positions: Vec<String> = (0..*width).map(|position| position.to_string()).collect();
        let are_positions = seen.iter().all(|class| positions.contains(class));
        *keys = recipe.classes.clone().unwrap_or(if are_positions { positions } else { seen });
    }
    if keys.len() != *width {
        let problem = format!(
            "the reference has {width} scores a row and {} classes; list the classes in the scores' order",
            keys.len()
        );
        return Err(BadSetting::new("classes", problem));
    }
    Ok(canonical(keys))
}

/// Whether the rows of a class have the higher scores, which makes it the positive one whatever its name.
fn scores_favour(class: &str, reference: &Reference) -> bool {
    let mut sums = [(0.0, 0.0); 2];
    for batch in &reference.batches {
        let classes = batch.categories(Role::Prediction.name()).or(batch.categories(Role::Label.name()));
        let sides =
            classes.map(|classes| classes.map(|_, name| name.map(|name| usize::from(value::category(name) == class))));
        for (side, score) in sides.into_iter().flatten().zip(batch.numbers(Role::Score.name()).unwrap_or_default()) {
            side.filter(|_| score.is_finite())
                .into_iter()
                .for_each(|side| sums[side] = (sums[side].0 + score, sums[side].1 + 1.0));
        }
    }
    sums[1].0 * sums[0].1 > sums[0].0 * sums[1].1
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

fn segments(
    recipe: &Recipe,
    columns: &[Column],
    slots: &[Vec<u16>],
    notes: &mut Vec<String>,
) -> Result<Vec<Segment>, BadSetting> {
    let mut candidates = BTreeMap::new();
    for (index, name) in recipe.segments.iter().enumerate() {
        let key = format!("segments[{index}]");
        let column = find_column(columns.iter().map(|column| column.name.as_str()), name, key.clone())?;
        let Some(vocabulary) = columns[column].vocabulary() else {
            return Err(BadSetting::new(key, format!("`{name}` has no categories to split by; remove it")));
        };
        let rows = columns::tally(&slots[column], columns[column].coarse.len());
        for (slot, value) in (0..).zip(&vocabulary.names) {
            candidates
                .insert((column, slot), (rows[usize::from(slot)], Segment { column, slot, value: value.clone() }));
        }
    }
    let mut kept: Vec<_> = candidates.values().filter(|(rows, _)| *rows >= FEWEST_SEGMENT_ROWS).collect();
    kept.sort_by_key(|(rows, _)| std::cmp::Reverse(*rows));
    kept.truncate(recipe.max_segments);
    kept.sort_by_key(|(_, segment)| (segment.column, segment.slot));
    if kept.len() < candidates.len() || (kept.is_empty() && !recipe.segments.is_empty()) {
        notes.push(format!(
            "{} segments are watched alone; the other values have under {FEWEST_SEGMENT_ROWS} rows or are past max_segments",
            kept.len()
        ));
    }
    Ok(kept.into_iter().map(|(_, segment)| segment.clone()).collect())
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
