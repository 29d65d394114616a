//! `feature_drift` and `prediction_drift`: a column's values moved, spread or changed shape.

use std::sync::Arc;

use super::quoting::{Shape, coarse_bin_in_words};
use super::words::{self, change, contrast, share_change};
use super::{Family, Law, Measure, Rank, Reading, Scale, Scene, Sides, Signal, Story};
use crate::alerts::Kind;
use crate::profile::column::{Cells, Column, ScoreMoments};
use crate::stats::distance::{Comparison, Distance, jensen_shannon};

/// Figures that also feel a shift need a larger least effect than the shift's own, which they would only echo.
const LEAST_SHAPE: f64 = 0.2;
/// With fewer coarse bins in use, the spread follows from the mean.
const BINS_FOR_SPREAD: usize = 4;

#[derive(Clone, Copy)]
pub struct Method {
    pub distance: &'static Distance,
    pub threshold: Option<f64>,
}

pub fn signals(index: usize, column: &Arc<Column>, method: Option<&Method>, reference: &Arc<[f64]>) -> Vec<Signal> {
    let kind = if column.is_output { Kind::PredictionDrift } else { Kind::FeatureDrift };
    let own = |signal: Signal, family, rank| Signal {
        family: Some(family),
        in_whole: method.is_none(),
        ..signal.of_column(index, &column.name, Some(rank))
    };
    let divergence = Divergence { column: column.clone(), distance: &jensen_shannon::DISTANCE, reference: None };
    let shape =
        own(Signal::new(kind, jensen_shannon::DISTANCE.name, Sides::Up, divergence), Family::Divergence, Rank::Shape);
    let mut signals = vec![Signal { least: LEAST_SHAPE, weight: 0.7, ..shape }];

    let bins_in_use = column.read(reference).counts().iter().filter(|&&rows| rows > 0.0).count();
    if column.bins().is_some() && bins_in_use > 1 {
        signals.push(own(
            Signal::new(kind, "mean_shift", Sides::Both, Location(column.clone())),
            Family::Mean,
            Rank::Moved,
        ));
    }
    if column.bins().is_some() && bins_in_use >= BINS_FOR_SPREAD {
        let spread =
            own(Signal::new(kind, "spread_ratio", Sides::Both, Spread(column.clone())), Family::Square, Rank::Moved);
        signals.push(Signal { least: LEAST_SHAPE, weight: 0.8, ..spread });
    }
    if column.centroid().is_some_and(|centroid| centroid.main_variance > 0.0) {
        let centre = Signal::new(kind, "centroid_shift", Sides::Up, Centre(column.clone()));
        signals.push(own(centre, Family::Divergence, Rank::Moved));
    }
    if let Some(&Method { distance, threshold }) = method {
        let chosen = Divergence { column: column.clone(), distance, reference: Some(reference.clone()) };
        let chosen =
            Signal::new(kind, distance.name, Sides::Up, chosen).of_column(index, &column.name, Some(Rank::Moved));
        signals.push(Signal { key: !chosen.key, least: LEAST_SHAPE, fixed: threshold, in_segments: false, ..chosen });
    }
    signals
}

/// Gives `compare` a column's distribution on both sides, with the fine bins if `fine` and both have them.
pub fn with_sides<T>(window: Cells, usual: Cells, fine: bool, compare: impl FnOnce(&Comparison) -> T) -> T {
    let fine = fine.then(|| usual.fine().zip(window.fine())).flatten();
    let fine = fine.as_ref().map(|(usual, window)| (usual.as_slice(), window.as_slice()));
    compare(&Comparison { reference: &usual.distribution(), window: &window.distribution(), fine })
}

struct Divergence {
    column: Arc<Column>,
    distance: &'static Distance,
    /// A chosen method compares with the whole reference, as its definition says.
    reference: Option<Arc<[f64]>>,
}

/// The degrees of freedom that the Jensen-Shannon statistic behaves as if it had. A bin that expects well under one
/// row adds less than one degree, and a bin that expects a few adds more. The constants follow the
/// statistic's mean over Poisson counts.
fn freedom(sides: &Comparison) -> f64 {
    let (m, n) = sides.totals();
    let of_bin = |(p, q): (f64, f64)| {
        let expected = (m * p + n * q) / (m + n) * m.min(n);
        (5.5 * expected / (1.0 + 2.8 * expected)).min(1.0 + 0.5 / expected.max(1.0).sqrt())
    };
    (sides.shares().map(of_bin).sum::<f64>() - 1.0).max(1.0)
}

impl Measure for Divergence {
    fn read(&self, window: &[f64], usual: &[f64]) -> Option<Reading> {
        let usual = self.column.read(self.reference.as_deref().unwrap_or(usual));
        with_sides(self.column.read(window), usual, self.distance.numeric_only, |sides| {
            let (value, (usual_rows, rows)) = (self.distance.between(sides)?, sides.totals());
            let scale = Scale::Power { unit: (self.distance.unit)(sides), power: self.distance.power };
            Some(Reading::new(value, scale, Law::Divergence { freedom: freedom(sides) }, rows, usual_rows))
        })
    }

    fn explain(&self, scene: &Scene) -> Story {
        largest_change(&self.column, scene)
    }
}

/// Names the category or bin whose share changed most.
fn largest_change(column: &Column, scene: &Scene) -> Story {
    let (window, usual) = (column.read(scene.window), column.read(scene.usual));
    let shares: Vec<_> = with_sides(window, usual, false, |sides| sides.shares().collect());
    let size = |bin: &usize| (shares[*bin].0.max(0.0).sqrt() - shares[*bin].1.sqrt()).abs();
    let bin = (0..shares.len()).max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or_default();
    let which = match column.vocabulary() {
        Some(vocabulary) => {
            vocabulary.names.get(bin).map_or("rare categories".to_owned(), |name| format!("\"{name}\""))
        }
        None => coarse_bin_in_words(column, bin),
    };
    Story::of(&column.name, format!("the share of {which} {}", share_change(shares[bin].0, shares[bin].1)))
}

/// The variance that changes are measured against. A segment, or one hour, may hardly vary, or have too few rows to
/// show how it does, least of all where a column has rare values. The whole reference then sets a floor.
fn unit_variance(column: &Column, usual: ScoreMoments) -> f64 {
    const TRUSTED_ROWS: f64 = 200.0;
    let overall = column.score_moments;
    let floor = (TRUSTED_ROWS / usual.rows).max(overall.skew.powi(2)).clamp(0.25, 1.0);
    usual.variance.max(floor * overall.sd.powi(2)).max(f64::MIN_POSITIVE)
}

/// The mean normal score.
struct Location(Arc<Column>);

impl Measure for Location {
    fn read(&self, window: &[f64], usual: &[f64]) -> Option<Reading> {
        let (now, usual) = (self.0.read(window).score_moments()?, self.0.read(usual).score_moments()?);
        let (overall, sd) = (self.0.score_moments, unit_variance(&self.0, usual).sqrt());
        let skew = [usual.third / sd.powi(3), overall.skew].into_iter().max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
        let (scale, law) = (Scale::Linear { origin: 0.0, unit: 1.0 }, Law::Mean { skew });
        Some(Reading::new((now.mean - usual.mean) / sd, scale, law, now.rows, usual.rows))
    }

    fn explain(&self, scene: &Scene) -> Story {
        let (usual, now) = (Shape::of(&self.0, scene.usual), Shape::of(&self.0, scene.window));
        let medians = (usual.quantile(0.5), now.quantile(0.5));
        // Outside the reference's range the bins are too wide to place a median in.
        let is_placed = self.0.bins().is_some_and(|bins| (bins.min..=bins.max).contains(&medians.1));
        let tells = is_placed && (medians.1 - medians.0) * scene.reading.deviation > 0.0;
        let (figure, (before, after)) = if tells { ("median", medians) } else { ("mean", (usual.mean(), now.mean())) };
        if !tells && (self.0.read(scene.window).fine().is_none() || (after - before) * scene.reading.deviation <= 0.0) {
            return largest_change(&self.0, scene);
        }
        let typical = usual.quantile(0.1) * usual.quantile(0.9) > 0.0;
        let factor = match after / before {
            ratio if typical && ratio >= 5.0 => format!(" (about {} times)", words::number(round_to_two_digits(ratio))),
            ratio if typical && ratio > 0.0 && ratio <= 0.2 => {
                format!(" (about 1/{})", words::number(round_to_two_digits(1.0 / ratio)))
            }
            _ => String::new(),
        };
        let of = if self.0.centroid().is_some() { " distance from the centre" } else { "" };
        Story::of(&self.0.name, format!("{figure}{of} {}{factor}", change(before, after)))
    }
}

fn round_to_two_digits(value: f64) -> f64 {
    let unit = 10_f64.powf(value.log10().floor() - 1.0);
    (value / unit).round() * unit
}

/// The standard deviation of the normal scores, over the usual one.
struct Spread(Arc<Column>);

impl Measure for Spread {
    fn read(&self, window: &[f64], usual: &[f64]) -> Option<Reading> {
        let (now, usual) = (self.0.read(window).score_moments()?, self.0.read(usual).score_moments()?);
        let variance = unit_variance(&self.0, usual);
        // A few rows understate the tails, so they are taken to be at least normal.
        let floor = 1.5 + 1.5 * (1000.0 / usual.rows).min(1.0) + self.0.score_moments.skew.powi(2);
        let kurtosis = (usual.fourth / (variance * variance)).max(floor);
        let unbiased = now.variance * crate::stats::ratio(now.rows, now.rows - 1.0)?;
        let scale = Scale::Root { origin: usual.variance / variance, unit: (kurtosis - 1.0).sqrt() };
        // The skewness of a squared normal score, carried over to other kurtoses.
        let law = Law::Mean { skew: 1.65 * kurtosis.sqrt() };
        Some(Reading::new((unbiased / variance).sqrt(), scale, law, now.rows, usual.rows))
    }

    fn explain(&self, scene: &Scene) -> Story {
        let middle = |slice| {
            let shape = Shape::of(&self.0, slice);
            let (from, to) = contrast(shape.quantile(0.1), shape.quantile(0.9));
            format!("{from} to {to}")
        };
        if middle(scene.usual) == middle(scene.window) || self.0.read(scene.window).fine().is_none() {
            return largest_change(&self.0, scene);
        }
        let verb = if scene.reading.deviation > 0.0 { "widened" } else { "narrowed" };
        let noun = if self.0.centroid().is_some() { "distances from the centre" } else { "values" };
        let what = format!(
            "the spread {verb}: 80% of {noun} lay from {}, and now from {}",
            middle(scene.usual),
            middle(scene.window)
        );
        Story::of(&self.0.name, what)
    }
}

/// How far the mean vector moved, in standard deviations along the reference's main direction.
struct Centre(Arc<Column>);

impl Measure for Centre {
    fn read(&self, window: &[f64], usual: &[f64]) -> Option<Reading> {
        let (centroid, now, usual) = (self.0.centroid()?, self.0.read(window), self.0.read(usual));
        let square: f64 =
            now.vector_offset()?.zip(usual.vector_offset()?).map(|(now, usual)| (now - usual).powi(2)).sum();
        let law = Law::Divergence { freedom: (centroid.total_variance / centroid.main_variance).max(1.0) };
        let scale = Scale::Power { unit: 1.0, power: 1.0 };
        Some(Reading::new((square / centroid.main_variance).sqrt(), scale, law, now.present(), usual.present()))
    }

    fn explain(&self, scene: &Scene) -> Story {
        Story::of(
            &self.0.name,
            format!("the mean vector moved by {} standard deviations", words::number(scene.reading.value)),
        )
    }
}
