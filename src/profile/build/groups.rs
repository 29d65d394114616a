//! Chooses the groups of columns, and fits each one's PCA and pairs.

use rayon::prelude::*;

use super::columns::tally;
use super::find_column;
use crate::config::{BadSetting, PcaConfig, Scaling};
use crate::limits::GROUP_COLUMNS;
use crate::profile::bins::is_usable;
use crate::profile::column::{Column, FLAWS};
use crate::profile::group::{Group, Member, Pair, Scaler, Term, member_pairs};
use crate::profile::reference::Reference;
use crate::stats::moments::Moments;
use crate::stats::pca::Pca;
use crate::stats::products::inner;
use crate::summary::Allotment;

const SAMPLE_ROWS: usize = 10_000;
const AMPLE_ROWS_PER_COLUMN: usize = 1000;
const CLUSTER_ROWS: usize = 1500;
/// A curved relationship is watched when its correlation is this strong, and the straight one does not explain it.
const CURVED: f64 = 0.25;

pub fn fit_all(
    config: &PcaConfig,
    columns: &[Column],
    slots: &[Vec<u16>],
    reference: &Reference,
    cells: &mut Allotment,
) -> Result<Vec<Group>, BadSetting> {
    let mut chosen = Vec::new();
    for (group, names) in &config.groups {
        let find = |(index, name): (usize, &String)| {
            find_column(columns.iter().map(|column| column.name.as_str()), name, format!("pca.groups.{group}[{index}]"))
        };
        let mut members = names.iter().enumerate().map(find).collect::<Result<Vec<_>, _>>()?;
        members.sort_unstable();
        members.dedup();
        chosen.push((Some(group.clone()), members));
    }
    if chosen.is_empty() {
        let varies = |column: &Column| {
            column.score_moments.sd > 0.0 || (config.scaling == Scaling::Standard && column.bins().is_some())
        };
        let features = (0..columns.len())
            .filter(|&i| !columns[i].is_output && columns[i].centroid().is_none() && varies(&columns[i]));
        let clusters = cluster(features.collect(), columns, slots, reference);
        let name = |number: usize| (clusters.len() > 1).then(|| format!("group {number}"));
        chosen.extend(clusters.iter().zip(1..).map(|(members, number)| (name(number), members.clone())));
    }
    let fit =
        |(name, members): (Option<String>, Vec<usize>)| fit(name, &members, config.scaling, columns, slots, reference);
    let mut groups: Vec<Group> =
        chosen.into_par_iter().filter(|(_, members)| members.len() > 1).filter_map(fit).collect();
    groups.iter_mut().for_each(|group| group.at = cells.take(group.cells()));
    Ok(groups)
}

/// A term over some rows of the reference, with mean 0 and variance 1.
struct Standardised {
    values: Vec<f64>,
    skew: f64,
}

impl Standardised {
    fn of(term: Term, columns: &[Column], slots: &[Vec<u16>], reference: &Reference, rows: usize) -> Self {
        let scores = term.values(&columns[term.column], &reference.thin(&slots[term.column], rows));
        let Moments { mean, sd, skew } = Moments::of(scores.iter().map(|&score| f64::from(score)));
        Self {
            values: scores.iter().map(|&score| if sd > 0.0 { (f64::from(score) - mean) / sd } else { 0.0 }).collect(),
            skew,
        }
    }

    fn correlation(&self, other: &Self) -> f64 {
        inner(&self.values, &other.values) / self.values.len() as f64
    }
}

/// Splits more columns than a group holds into even groups, each grown by adding the most closely related column.
fn cluster(mut left: Vec<usize>, columns: &[Column], slots: &[Vec<u16>], reference: &Reference) -> Vec<Vec<usize>> {
    if left.len() <= GROUP_COLUMNS {
        return vec![left];
    }
    let size = left.len().div_ceil(left.len().div_ceil(GROUP_COLUMNS));
    let sample = |column| Standardised::of(Term { column, folded: false }, columns, slots, reference, CLUSTER_ROWS);
    let samples: Vec<_> = (0..columns.len()).map(sample).collect();
    let mut clusters = Vec::new();
    while !left.is_empty() {
        let (mut members, mut closeness) = (Vec::new(), vec![0.0_f64; left.len()]);
        while members.len() < size
            && let Some(closest) = (0..left.len()).rev().max_by(|&a, &b| closeness[a].total_cmp(&closeness[b]))
        {
            closeness.remove(closest);
            let added = left.remove(closest);
            closeness
                .iter_mut()
                .zip(&left)
                .for_each(|(best, &other)| *best = best.max(samples[added].correlation(&samples[other]).abs()));
            members.push(added);
        }
        members.sort_unstable();
        clusters.push(members);
    }
    clusters
}

fn scaler(scaling: Scaling, column: &Column, slots: &[u16], reference: &Reference) -> Scaler {
    let rows = tally(slots, column.coarse.len());
    let present = rows.len() - FLAWS;
    let usable_sd = |sd: f64| if sd > 0.0 { sd } else { 1.0 };
    let mut coordinates: Vec<f64> = match (scaling, column.bins()) {
        (Scaling::Standard, Some(_)) => {
            let batches: Vec<_> =
                reference.batches.iter().map(|batch| column.source.numbers(batch, &column.input)).collect();
            let Moments { mean, sd, .. } =
                Moments::of(batches.iter().flat_map(|values| values.iter().copied()).filter(|&value| is_usable(value)));
            // Flawed rows take the mean, and so add nothing to the variance.
            let share = rows[..present].iter().sum::<usize>() as f64 / slots.len() as f64;
            return Scaler::Standard { mean, sd: usable_sd(sd * share.sqrt()) };
        }
        (Scaling::Standard, None) => rows.iter().map(|&rows| rows as f64).collect(),
        (Scaling::Rank, _) => column.scores.iter().map(|&score| f64::from(score)).collect(),
    };
    if scaling == Scaling::Standard {
        let commonest = coordinates[0];
        coordinates[present..].fill(commonest);
    } else if column.bins().is_some() {
        (coordinates[0], coordinates[present - 1]) = (coordinates[1], coordinates[present - 2]);
    }
    let Moments { mean, sd, .. } =
        Moments::weighted(coordinates.iter().zip(&rows).map(|(&at, &rows)| (at, rows as f64)));
    Scaler::BySlot(coordinates.iter().map(|at| (at - mean) / usable_sd(sd)).collect())
}

fn fit(
    name: Option<String>,
    chosen: &[usize],
    scaling: Scaling,
    columns: &[Column],
    slots: &[Vec<u16>],
    reference: &Reference,
) -> Option<Group> {
    let member =
        |&column: &usize| Member { column, scaler: scaler(scaling, &columns[column], &slots[column], reference) };
    let members: Vec<_> = chosen.iter().map(member).collect();
    let scaled = |batch| {
        members.iter().map(|member| member.scaler.apply(&columns[member.column].encode(batch))).collect::<Vec<_>>()
    };
    let width = members.len();
    // By half of each batch.
    let mut products = [0, 1].map(|_| vec![0.0; width * width]);
    for batch in reference.batches.iter().map(scaled) {
        for (half, products) in products.iter_mut().enumerate() {
            let part = |i: usize| half_of(&batch[i], half);
            (0..width).for_each(|i| (0..=i).for_each(|j| products[i * width + j] += inner(part(i), part(j))));
        }
    }
    let fitted = |halves: &[Vec<f64>]| {
        Some(
            Pca::of(width, |i, j| halves.iter().map(|products| products[i.max(j) * width + i.min(j)]).sum())?.leading(),
        )
    };
    let errors_of =
        |pca: &Pca| reference.batches.iter().map(|batch| pca.reconstruction_errors(&scaled(batch))).collect::<Vec<_>>();
    let pca = fitted(&products)?;
    let error = Moments::of(errors_of(&pca).concat().iter().copied());

    // With few rows for each column, the components fit the reference's own noise, and any other rows seem to drift.
    let held_out = |half: usize| {
        let errors = errors_of(&fitted(&products[1 - half..][..1])?);
        Some(errors.iter().flat_map(|errors| half_of(errors, half)).sum::<f64>())
    };
    let is_thin = reference.rows < AMPLE_ROWS_PER_COLUMN * width;
    let held_out = is_thin.then(|| Some((held_out(0)? + held_out(1)?) / reference.rows as f64)).flatten();
    let optimism = held_out.map_or(0.0, |held_out| (held_out - error.mean).max(0.0));
    let (terms, pairs) = relationships(chosen, columns, slots, reference);
    Some(Group { name, members, pca, error, optimism, terms, pairs, at: 0 })
}

fn half_of(values: &[f64], half: usize) -> &[f64] {
    let (first, second) = values.split_at(values.len() / 2);
    [first, second][half]
}

fn relationships(
    members: &[usize],
    columns: &[Column],
    slots: &[Vec<u16>],
    reference: &Reference,
) -> (Vec<Term>, Vec<Pair>) {
    let width = members.len();
    let all: Vec<Term> =
        [false, true].iter().flat_map(|&folded| members.iter().map(move |&column| Term { column, folded })).collect();
    let samples: Vec<_> =
        all.iter().map(|&term| Standardised::of(term, columns, slots, reference, SAMPLE_ROWS)).collect();
    let strength = |[a, b]: [usize; 2]| samples[a].correlation(&samples[b]).abs();
    let needed = CURVED.max(8.0 / (samples[0].values.len() as f64).sqrt());
    let strongest_curve = |[a, b]: [usize; 2]| {
        let curves = [[a, b + width], [a + width, b], [a + width, b + width]].map(|terms| (strength(terms), terms));
        let best = curves.into_iter().max_by(|x, y| x.0.total_cmp(&y.0))?;
        (best.0 > needed && best.0 > 1.2 * strength([a, b])).then_some(best)
    };
    let mut curves: Vec<_> = member_pairs(width).filter_map(strongest_curve).collect();
    curves.sort_by(|x, y| y.0.total_cmp(&x.0));
    curves.truncate(2 * width);

    let mut terms = all[..width].to_vec();
    let mut keep = |term: Term| {
        terms.iter().position(|&kept| kept == term).unwrap_or_else(|| {
            terms.push(term);
            terms.len() - 1
        })
    };
    let pair = |[a, b]: [usize; 2]| {
        let (sd, skew) = influence(&samples[a], &samples[b]);
        Pair { terms: [keep(all[a]), keep(all[b])], sd: sd as f32, skew: skew as f32 }
    };
    let pairs = member_pairs(width).chain(curves.into_iter().map(|(_, terms)| terms)).map(pair).collect();
    (terms, pairs)
}

/// The spread and skew of one row's effect on a correlation. Two rare values may never meet in the sample, so
/// neither is taken to be less than for independent columns.
fn influence(a: &Standardised, b: &Standardised) -> (f64, f64) {
    const SMALLEST_SD: f64 = 0.05;
    let r = a.correlation(b);
    let seen = Moments::of(a.values.iter().zip(&b.values).map(|(x, y)| x * y - r * (x * x + y * y) / 2.0));
    let loose = 1.0 - r * r;
    (seen.sd.max(loose).max(SMALLEST_SD), seen.skew.abs().max(loose * (a.skew * b.skew).abs()))
}
