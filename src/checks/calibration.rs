//! `calibration`: a classifier's scores no longer mean what they say.

use std::sync::Arc;

use super::words::{change, percent};
use super::{Law, Measure, Reading, Scale, Scene, Sides, Signal, Story};
use crate::alerts::Kind;
use crate::config::Role;
use crate::quality::classes::{Reliability, Tally};
use crate::quality::{Card, Scorecard, Tallied};
use crate::stats::calibration::BINS;
use crate::stats::ratio;

/// In standard deviations of one outcome: about 0.04 for a model that is right four times in five.
const LEAST_ERROR: f64 = 0.1;

type Read = dyn Fn(&Tally) -> Option<f64> + Send + Sync;

pub fn signals(scorecard: &Arc<Scorecard>) -> Vec<Signal> {
    if !matches!(&scorecard.card, Card::Classes(card) if card.has_scores) {
        return Vec::new();
    }
    let describing = |metric, label: Option<&str>, read: Box<Read>| {
        let scorecard = scorecard.clone();
        Signal::describing(Kind::Calibration, metric, label, move |slice| {
            read(&scorecard.classes(slice, Tallied::Realized)?)
        })
    };
    let mut signals = vec![
        Signal { least: LEAST_ERROR, ..Signal::new(Kind::Calibration, "ece", Sides::Up, Ece(scorecard.clone())) },
        describing("overconfidence", None, Box::new(|tally| Some(tally.mean_confidence()? - tally.accuracy()?.value))),
    ];
    for bin in 0..BINS {
        let (label, point) = (format!("bin {}", bin + 1), move |tally: &Tally| tally.reliability().nth(bin).flatten());
        signals.push(describing(
            "reliability_claimed",
            Some(&label),
            Box::new(move |tally| Some(point(tally)?.claimed)),
        ));
        signals.push(describing(
            "reliability_observed",
            Some(&label),
            Box::new(move |tally| Some(point(tally)?.observed)),
        ));
    }
    signals
}

/// The expected calibration error: the mean gap between claimed and observed probability, over the bins.
struct Ece(Arc<Scorecard>);

impl Ece {
    fn bins(&self, slice: &[f64], tallied: Tallied) -> Vec<Reliability> {
        self.0.classes(slice, tallied).map(|tally| tally.reliability().flatten().collect()).unwrap_or_default()
    }
}

fn rows(bins: &[Reliability]) -> f64 {
    bins.iter().map(|bin| bin.rows).sum()
}

fn mean(bins: &[Reliability], of: impl Fn(&Reliability) -> f64) -> Option<f64> {
    ratio(bins.iter().map(|bin| bin.rows * of(bin)).sum(), rows(bins))
}

fn error(bins: &[Reliability]) -> Option<f64> {
    mean(bins, |bin| (bin.claimed - bin.observed).abs())
}

impl Measure for Ece {
    fn read(&self, window: &[f64], usual: &[f64]) -> Option<Reading> {
        let shown = error(&self.bins(window, Tallied::Realized))?;
        let [now, usual] = [window, usual].map(|slice| self.bins(slice, Tallied::Balanced));
        let Some((judged, before)) = error(&now).zip(error(&usual)) else { return Some(Reading::unjudged(shown)) };
        // The sum of the bins' absolute gaps is at most the root of a chi-squared sum, in this unit.
        let variance =
            |bins| mean(bins, |bin| (bin.observed * (1.0 - bin.observed)).max(bin.claimed * (1.0 - bin.claimed)));
        let unit = variance(&usual)?.max(variance(&now)?).max(1e-6).sqrt();
        let scale = Scale::Linear { origin: before.min(judged) + shown - judged, unit };
        let reading = Reading::new(shown, scale, Law::Divergence { freedom: BINS as f64 }, rows(&now), rows(&usual));
        Some(Reading { cycle: super::performance::PRESUMED_CYCLE / 2.0, ..reading })
    }

    fn explain(&self, scene: &Scene) -> Story {
        let gap = |bin: &Reliability| bin.rows * (bin.claimed - bin.observed).abs();
        let worst = self.bins(scene.window, Tallied::Balanced).into_iter().max_by(|a, b| gap(a).total_cmp(&gap(b)));
        let example = worst.map(|bin| {
            format!(": scores near {} come true {} of the time", percent(bin.claimed), percent(bin.observed))
        });
        let usual = error(&self.bins(scene.usual, Tallied::Balanced)).unwrap_or(f64::NAN);
        let sentence =
            format!("the calibration error {}{}", change(usual, scene.reading.value), example.unwrap_or_default());
        Story { columns: vec![Role::Score.name().to_owned()], sentence, critical: false }
    }
}
