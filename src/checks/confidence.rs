//! `low_confidence`: a classifier has become less sure of its answers.

use std::sync::Arc;

use super::words::{change, number, share_change};
use super::{Family, Law, Measure, Reading, Scale, Scene, Sides, Signal, Story};
use crate::alerts::Kind;
use crate::config::Role;
use crate::profile::confidence::Confidence;
use crate::stats::ratio;

/// A model that is always about as sure has no spread to measure a fall against.
const SMALLEST_SD: f64 = 0.02;

pub fn signals(confidence: &Arc<Confidence>) -> [Signal; 2] {
    let mean = Signal::new(Kind::LowConfidence, "mean_confidence", Sides::Down, Mean(confidence.clone()));
    let low = Signal::new(Kind::LowConfidence, "low_confidence_share", Sides::Up, Low(confidence.clone()));
    [Signal { family: Some(Family::Mean), ..mean }, Signal { family: Some(Family::Mean), ..low }]
}

fn story(sentence: String) -> Story {
    Story { columns: vec![Role::Score.name().to_owned()], sentence, critical: false }
}

struct Mean(Arc<Confidence>);

impl Measure for Mean {
    fn read(&self, window: &[f64], usual: &[f64]) -> Option<Reading> {
        let (now, usual, moments) = (self.0.read(window), self.0.read(usual), self.0.moments);
        let (mean, origin) = (ratio(now.sum, now.rows)?, ratio(usual.sum, usual.rows)?);
        // A segment where the model is less sure than overall also varies more, about as the root of its doubt.
        let unit =
            moments.sd.max(SMALLEST_SD) * ((1.0 - origin) / (1.0 - moments.mean).max(1e-6)).clamp(1.0, 25.0).sqrt();
        Some(Reading::new(mean, Scale::Linear { origin, unit }, Law::Mean { skew: moments.skew }, now.rows, usual.rows))
    }

    fn explain(&self, scene: &Scene) -> Story {
        story(format!("mean confidence {}", change(scene.reading.scale.value(0.0), scene.reading.value)))
    }
}

struct Low(Arc<Confidence>);

impl Measure for Low {
    fn read(&self, window: &[f64], usual: &[f64]) -> Option<Reading> {
        let (now, usual) = (self.0.read(window), self.0.read(usual));
        Reading::share(now.low, now.rows, usual.low / usual.rows, usual.rows)
    }

    fn explain(&self, scene: &Scene) -> Story {
        let change = share_change(scene.reading.scale.value(0.0), scene.reading.value);
        story(format!("the share of predictions with confidence under {} {change}", number(self.0.level)))
    }
}
