//! How many times more consecutive panes differ than independent rows would.
//!
//! Events come in bursts: retries, sessions, batches of one customer. A thousand such events carry the information
//! of far fewer, and every threshold must widen by that factor.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::checks::{Family, Inflation, Law, Rank, Signal};
use crate::stats::median;
use crate::time::{HOUR, Millis};

/// What bursts are presumed to do before anything is known of them.
pub const PRESUMED: f64 = 4.0;
/// One pair of panes counts as at most this many times the usual scatter, so that a real change teaches little.
const CLIP: f64 = 15.0;
const FEWEST_ROWS: f64 = 5.0;
/// The median of a squared standard normal variable.
const MEDIAN_SQUARE: f64 = 0.455;
/// Signals of one family are correlated, so together they know less than their number suggests.
const INDEPENDENT_SHARE: f64 = 0.5;

/// Whether a stretch of panes is long enough to be compared with the next. A few rows cannot show their bursts, and a
/// long stretch shows cycles too.
pub fn is_stretch(rows: i64, length: Millis) -> bool {
    rows >= 150 || (rows >= 60 && length >= 2 * HOUR) || (rows >= 15 && length >= 12 * HOUR)
}

/// For each signal: the sum of its ratios, weighted by their degrees of freedom; those degrees; and the same two of
/// its largest ratio alone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scatter(Vec<[f32; 4]>);

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    ratio: f64,
    freedom: f64,
}

impl Estimate {
    fn error(self) -> f64 {
        (2.0 / self.freedom).sqrt()
    }

    /// The ratio, raised as Student's t exceeds the normal this far out in the tail.
    pub fn cautious(self) -> f64 {
        const TYPICAL_Z_SQUARED: f64 = 32.0;
        let x = TYPICAL_Z_SQUARED / self.freedom;
        (self.ratio * x.exp_m1() / x).min(PRESUMED.max(2.0 * self.ratio)).max(1.0)
    }

    /// `known`, unless the ratio is clearly larger.
    pub fn beyond(self, known: f64) -> f64 {
        if self.stands_out_from(Self { ratio: 1.05 * known, ..self }) { self.cautious() } else { known }
    }

    fn pooled(members: impl Iterator<Item = Self>) -> Option<Self> {
        let (sum, freedom, count) =
            members.fold((0.0, 0.0, 0), |all, own| (all.0 + own.ratio * own.freedom, all.1 + own.freedom, all.2 + 1));
        (count > 0)
            .then(|| Self { ratio: sum / freedom, freedom: freedom * INDEPENDENT_SHARE.max(1.0 / f64::from(count)) })
    }

    fn is_well_under(self, pooled: Self) -> bool {
        self.freedom >= 50.0 && 2.0 * self.cautious() < pooled.ratio
    }

    fn stands_out_from(self, pooled: Self) -> bool {
        self.ratio > pooled.ratio.max(1.0) * (1.0 + 3.0 * self.error() + self.error().powi(2))
    }
}

impl Scatter {
    fn own(&self, signal: usize) -> Option<Estimate> {
        let [sum, freedom, largest, its_freedom] = self.0.get(signal).filter(|sums| sums[1] > 1e-3)?.map(f64::from);
        // A step that has not alerted yet is one large ratio, and must not pass for bursts and so hide itself.
        let rest = crate::stats::ratio(sum - largest, freedom - its_freedom).filter(|_| freedom > 2.5 * its_freedom);
        let likely = rest
            .map_or(f64::INFINITY, |rest| rest.max(1.0) * (its_freedom + 2.0 * (its_freedom.sqrt() * freedom.ln_1p())));
        Some(Estimate { ratio: (sum - largest + largest.min(likely)).max(0.0) / freedom, freedom })
    }

    /// Learns from two consecutive stretches. What was learned before keeps the weight `kept`.
    pub fn observe(
        &mut self,
        signals: &[Signal],
        panes: [&[f64]; 2],
        reference: &[f64],
        kept: f32,
        is_calm: impl Fn(&Signal) -> bool,
    ) {
        self.0.resize(signals.len(), [0.0; 4]);
        let mut families: BTreeMap<Family, Vec<(usize, f64, f64)>> = BTreeMap::new();
        for (index, signal) in signals.iter().enumerate() {
            if let Some((family, (ratio, freedom))) =
                signal.family.filter(|_| is_calm(signal)).zip(ratio(signal, panes, reference))
            {
                families.entry(family).or_default().push((index, ratio, freedom));
            }
        }
        for members in families.values() {
            let mut ratios: Vec<f64> = members.iter().map(|&(_, ratio, _)| ratio).collect();
            let typical = median(&mut ratios).filter(|_| members.len() >= 5).map(|median| median / MEDIAN_SQUARE);
            for &(index, ratio, freedom) in members {
                let own = self.own(index).map_or(PRESUMED, Estimate::cautious);
                let clip = (1.0 + (CLIP - 1.0) / freedom.sqrt()) * own.max(typical.unwrap_or(1.0));
                let (added, freedom) = ((freedom * ratio.min(clip)) as f32, freedom as f32);
                let [sum, weight, largest, its_weight] = self.0[index].map(|sum| kept * sum);
                let (largest, its_weight) = if added > largest { (added, freedom) } else { (largest, its_weight) };
                self.0[index] = [sum + added, weight + freedom, largest, its_weight];
            }
        }
    }

    /// Whether the events have shown that they have no more bursts than the reference, whose inflations are `known`.
    /// Divergences show that soonest, having many degrees of freedom. `None` when there are none to go by.
    pub fn is_like_reference(&self, signals: &[Signal], known: &[f64]) -> Option<bool> {
        const CONVINCING: f64 = 10.0;
        let mut divergences = signals
            .iter()
            .zip(known)
            .enumerate()
            .filter(|(_, (signal, _))| signal.family == Some(Family::Divergence))
            .peekable();
        divergences.peek()?;
        let relative = divergences
            .filter_map(|(index, (_, known))| self.own(index).map(|own| Estimate { ratio: own.ratio / known, ..own }));
        Some(
            Estimate::pooled(relative)
                .is_some_and(|all| all.freedom >= CONVINCING && all.ratio < 1.1 + 1.5 * all.error()),
        )
    }

    /// A signal has its family's estimate, unless its own stands out. One that is too seldom informative, such as
    /// the share of missing values, has at least its column's.
    pub fn estimates(&self, signals: &[Signal]) -> Vec<Option<Estimate>> {
        let mut families: BTreeMap<Family, Vec<Estimate>> = BTreeMap::new();
        for (index, signal) in signals.iter().enumerate() {
            signal
                .family
                .zip(self.own(index))
                .into_iter()
                .for_each(|(family, own)| families.entry(family).or_default().push(own));
        }
        let pool = |(&family, members): (&Family, &Vec<Estimate>)| {
            let all = Estimate::pooled(members.iter().copied())?;
            Some((family, Estimate::pooled(members.iter().copied().filter(|own| !own.stands_out_from(all)))?))
        };
        let pooled: BTreeMap<_, _> = families.iter().filter_map(pool).collect();
        let learned = |(index, signal): (usize, &Signal)| {
            let pooled = *pooled.get(&signal.family?)?;
            let own = self.own(index).filter(|own| own.stands_out_from(pooled) || own.is_well_under(pooled));
            if signal.family == Some(Family::Share) {
                self.own(index).map(|_| own.unwrap_or(pooled))
            } else {
                own.or(Some(pooled))
            }
        };
        let mut estimates: Vec<_> = signals.iter().enumerate().map(learned).collect();

        let larger = |a: Option<Estimate>, b: Option<Estimate>| {
            a.into_iter().chain(b).max_by(|a, b| a.ratio.total_cmp(&b.ratio))
        };
        let borrows = |signal: &Signal| matches!(signal.family, None | Some(Family::Share));
        let mut by_column: BTreeMap<&[usize], Option<Estimate>> = BTreeMap::new();
        for (signal, &estimate) in
            signals.iter().zip(&estimates).filter(|(signal, _)| !borrows(signal) && !signal.is_joint())
        {
            let known = by_column.entry(&signal.columns).or_default();
            *known = larger(*known, estimate);
        }
        for (signal, estimate) in signals.iter().zip(&mut estimates).filter(|(signal, _)| borrows(signal)) {
            *estimate = larger(*estimate, by_column.get(signal.columns.as_slice()).copied().flatten());
        }
        estimates
    }
}

/// Completes each signal's live and usual inflation with the peak of its column.
pub fn with_peaks(signals: &[Signal], inflations: &[(f64, f64)]) -> Vec<Inflation> {
    let mut peaks: BTreeMap<&[usize], f64> = BTreeMap::new();
    for (signal, &(live, _)) in signals.iter().zip(inflations).filter(|(signal, _)| signal.rank == Some(Rank::Moved)) {
        let peak = peaks.entry(&signal.columns).or_default();
        *peak = peak.max(live);
    }
    let inflation = |(signal, &(live, usual)): (&Signal, &(f64, f64))| {
        let columns = signal.columns.chunks(1).filter(|_| signal.rank.is_some() || signal.is_joint());
        let peak = columns.filter_map(|column| peaks.get(column).copied()).reduce(f64::max);
        Inflation { live, usual, peak: peak.map_or(1.0, |peak| (peak / live).max(1.0)) }
    };
    signals.iter().zip(inflations).map(inflation).collect()
}

/// The squared deviation between two panes over what chance gives, and its degrees of freedom.
fn ratio(signal: &Signal, [later, earlier]: [&[f64]; 2], reference: &[f64]) -> Option<(f64, f64)> {
    let read =
        |window, usual| signal.measure.read(window, usual).filter(|reading| reading.rows >= signal.fewest_rows / 4.0);
    if signal.family == Some(Family::Divergence) {
        let between =
            read(later, earlier).filter(|reading| reading.usual_rows >= FEWEST_ROWS && reading.deviation > 0.0)?;
        let Law::Divergence { freedom } = between.law else { return None };
        return Some((between.deviation.powi(2) / between.noise(Inflation::NONE).mean_square()?, freedom.min(40.0)));
    }
    // Each is read against the reference, whose spread is the unit that thresholds use.
    let (later, earlier) = (read(later, reference)?, read(earlier, reference)?);
    let share = if matches!(later.law, Law::Share { .. }) { later.value.midpoint(earlier.value) } else { 0.5 };
    let is_informative = 2.0 * share.min(1.0 - share) * later.rows.min(earlier.rows) >= FEWEST_ROWS;
    let ratio = (later.deviation - earlier.deviation).powi(2) / (1.0 / later.rows + 1.0 / earlier.rows);
    (is_informative && ratio.is_finite()).then_some((ratio, 1.0))
}
