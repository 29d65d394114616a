//! Fits each column's bins or categories, coarse bins and normal scores.

use rayon::prelude::*;

use crate::config::{Role, Task};
use crate::input::{Input, Type};
use crate::profile::bins::{Bins, is_usable};
use crate::profile::centroid::Centroid;
use crate::profile::column::{Binning, Column, FLAWS, SCORE_STEPS, Source};
use crate::profile::reference::Reference;
use crate::profile::vocabulary::Vocabulary;
use crate::stats::moments::Moments;
use crate::stats::normal;
use crate::time::{DAY, Span, WEEK, YEAR};

const COARSE_BINS: usize = 10;
const LARGEST_SCORE: f64 = 3.5;
/// The classes whose scores are watched one by one.
const SCORED_CLASSES: usize = 32;
const SAMPLE_ROWS: usize = 4000;
/// The share of a numeric column's variance that a categorical one must explain to be ordered by it.
const RELATED: f64 = 0.05;

/// The columns, and the slot of every reference row in each.
pub fn fit_all(
    task: Task,
    inputs: &[Input],
    classes: &[String],
    reference: &Reference,
    notes: &mut Vec<String>,
) -> (Vec<Column>, Vec<Vec<u16>>) {
    let fit_input = |input: &Input| {
        sources(task, input, classes, reference)
            .into_iter()
            .map(|(name, source)| fit(name, input, source, reference))
            .collect::<Vec<_>>()
    };
    let (mut columns, slots): (Vec<Column>, Vec<Vec<u16>>) = inputs.par_iter().flat_map_iter(fit_input).unzip();
    order_categories(&mut columns, &slots, reference);
    let is_empty =
        |column: &&Column| column.vocabulary().is_some_and(|known| known.names.is_empty() && known.novelty == 1.0);
    notes.extend(
        columns
            .iter()
            .filter(is_empty)
            .map(|column| format!("`{}` has no value that repeats or none at all, so it cannot drift", column.name)),
    );
    (columns, slots)
}

fn sources(task: Task, input: &Input, classes: &[String], reference: &Reference) -> Vec<(String, Source)> {
    let source = match (input.as_role(), &input.kind) {
        (Some(Role::Label), _) => return Vec::new(),
        (Some(Role::Score), &Type::Vector { width, .. }) if task == Task::Binary => Source::Element(width - 1),
        (Some(Role::Score), Type::Vector { .. }) => {
            let named = classes.iter().take(SCORED_CLASSES).enumerate();
            return named.map(|(index, class)| (format!("{}.{class}", input.name), Source::Element(index))).collect();
        }
        (_, &Type::Vector { width, .. }) => {
            let vectors: Vec<_> =
                reference.batches.iter().filter_map(|batch| batch.vectors(&input.name)).flatten().collect();
            Source::Vector(Centroid::fit(width, &vectors, &reference.thin(&vectors, SAMPLE_ROWS)))
        }
        (_, Type::Items) => Source::TopItem,
        _ => Source::Input,
    };
    vec![(input.name.clone(), source)]
}

pub fn tally(slots: &[u16], count: usize) -> Vec<usize> {
    let mut rows = vec![0; count];
    slots.iter().for_each(|&slot| rows[usize::from(slot)] += 1);
    rows
}

fn fit(name: String, input: &Input, mut source: Source, reference: &Reference) -> (Column, Vec<u16>) {
    let mut sorted = Vec::new();
    if matches!(input.kind, Type::Number | Type::Vector { .. }) {
        for batch in &reference.batches {
            sorted.extend(source.numbers(batch, &input.name).iter().filter(|&&value| is_usable(value)));
        }
        sorted.sort_unstable_by(f64::total_cmp);
    }
    let (binning, common) = if sorted.is_empty() {
        source = if input.kind == Type::Items { source } else { Source::Input };
        let batches =
            reference.batches.iter().map(|batch| (source.categories(batch, &input.name), &batch.times.values()[..]));
        (Binning::Categorical(Vocabulary::fit(batches, reference.timed)), None)
    } else {
        let (bins, common) = Bins::fit(&sorted);
        (Binning::Numeric(bins), Some(common))
    };
    let slots: Vec<u16> =
        reference.batches.iter().flat_map(|batch| binning.encode(&source, batch, &input.name).slots).collect();
    let rows = &tally(&slots, binning.slots() + FLAWS)[..binning.slots()];

    let mut coarse = common.map_or_else(|| (0..rows.len() as u16).collect(), |common| coarse_bins(rows, &common));
    let next = coarse[coarse.len() - 1] + 1;
    coarse.extend(next..next + FLAWS as u16);
    let calendar = calendar_period(&binning, &sorted, rows);
    let mut column = Column {
        name,
        input: input.name.clone(),
        source,
        is_output: input.as_role().is_some(),
        binning,
        coarse,
        scores: Vec::new(),
        score_moments: Moments::default(),
        calendar,
        at: 0,
        fine_at: 0,
    };
    // The outermost bins and the unseen categories keep the score 0.
    let ordered = usize::from(column.bins().is_some())..rows.len() - 1;
    set_scores(&mut column, rows, ordered);
    (column, slots)
}

/// Gives the slots, in this order, the normal scores of their middle ranks.
fn set_scores(column: &mut Column, rows: &[usize], order: impl Iterator<Item = usize>) {
    let (total, mut below) = (rows.iter().sum::<usize>().max(1) as f64, 0.0);
    column.scores = vec![0; column.coarse.len()];
    for slot in order {
        let rank = (below + rows[slot] as f64 / 2.0).clamp(0.25, total - 0.25);
        column.scores[slot] =
            (normal::quantile(rank / total).clamp(-LARGEST_SCORE, LARGEST_SCORE) * SCORE_STEPS).round() as i16;
        below += rows[slot] as f64;
    }
    let scores = column.scores.iter().zip(rows).map(|(&score, &rows)| (f64::from(score) / SCORE_STEPS, rows as f64));
    column.score_moments = Moments::weighted(scores);
}

/// Joins fine bins into tenths of the reference. A value that holds half a tenth stays alone, as do the four bins
/// outside the range.
fn coarse_bins(rows: &[usize], common: &[bool]) -> Vec<u16> {
    let (total, last) = (rows.iter().sum::<usize>(), rows.len() - 1);
    let is_alone = |bin: usize| bin < 2 || bin + 2 > last || (common[bin] && 2 * COARSE_BINS * rows[bin] >= total);
    let (mut coarse, mut below, mut tenth) = (vec![0], 0, 0);
    for bin in 1..=last {
        let middle = (COARSE_BINS * (2 * below + rows[bin]) / (2 * total)).min(COARSE_BINS - 1);
        let starts_anew = is_alone(bin) || is_alone(bin - 1) || (rows[bin] > 0 && middle > tenth);
        coarse.push(coarse[bin - 1] + u16::from(starts_anew));
        tenth = if starts_anew { middle } else { tenth };
        below += rows[bin];
    }
    coarse
}

/// Hours of the day, days of the week or month, and months: that many values, none of them dominant.
fn calendar_period(binning: &Binning, sorted: &[f64], rows: &[usize]) -> Option<Span> {
    let values = match binning {
        Binning::Categorical(vocabulary) => vocabulary.names.len(),
        Binning::Numeric(_) => sorted.chunk_by(|a, b| a == b).take(32).count(),
    };
    let period = match values {
        24 => DAY,
        7 => WEEK,
        28..=31 => 31 * DAY,
        12 => YEAR,
        _ => return None,
    };
    (3 * rows.iter().max()? < rows.iter().sum()).then_some(Span(period))
}

/// Categories have no order, so one that is closely related to a numeric feature takes its order from that. Their
/// correlation then shows when the relationship breaks. The others stay in order of frequency.
fn order_categories(columns: &mut [Column], slots: &[Vec<u16>], reference: &Reference) {
    let samples: Vec<_> = slots.iter().map(|slots| reference.thin(slots, SAMPLE_ROWS)).collect();
    let numeric = columns.iter().zip(&samples).filter(|(column, _)| column.bins().is_some() && !column.is_output);
    let standardised = |(column, sample): (&Column, &Vec<u16>)| {
        let Moments { mean, sd, .. } = column.score_moments;
        let score = |&slot: &u16| (f64::from(column.scores[usize::from(slot)]) / SCORE_STEPS - mean) / sd;
        (sd > 0.0).then(|| sample.iter().map(score).collect::<Vec<_>>())
    };
    let partners: Vec<_> = numeric.filter_map(standardised).collect();
    columns.par_iter_mut().zip(slots).zip(&samples).for_each(|((column, slots), sample)| {
        let Some(count) = column.vocabulary().map(Vocabulary::count) else { return };
        let sampled = tally(sample, column.coarse.len());
        let relate = |scores: &Vec<f64>| {
            let mut means = vec![0.0; sampled.len()];
            sample
                .iter()
                .zip(scores)
                .for_each(|(&slot, score)| means[usize::from(slot)] += score / sampled[usize::from(slot)] as f64);
            let explained: f64 =
                means.iter().zip(&sampled).take(count).map(|(mean, &rows)| rows as f64 * mean * mean).sum();
            (explained / sample.len() as f64, means)
        };
        // Chance alone explains about one row's worth for each category; stay well clear of that.
        let needed = RELATED + 10.0 * count as f64 / sample.len() as f64;
        let best = partners.iter().map(relate).max_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, means)) = best.filter(|(explained, _)| *explained > needed) {
            let mut order: Vec<usize> = (0..count - 1).collect();
            order.sort_by(|&a, &b| means[a].total_cmp(&means[b]));
            set_scores(column, &tally(slots, sampled.len())[..count], order.into_iter());
        }
    });
}
