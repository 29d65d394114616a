//! A reading beside its limits.

use crate::checks::Reading;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Judged,
    Insufficient,
    /// It has no say: it holds a fault that has ended, other signals explain it, or it is switched off.
    Withheld,
}

/// One signal in one window.
#[derive(Clone, Copy, Debug)]
pub struct Gauge {
    pub reading: Option<Reading>,
    pub standing: Standing,
    /// The deviation less what chance adds to it, and how precisely that is known.
    pub net: f64,
    pub sd: f64,
    /// What chance adds to its square, which only a divergence has.
    pub bias: f64,
    /// The deviations, downwards and upwards, past which it alerts.
    pub limits: [f64; 2],
    /// The net deviation of the recent past, where the limit builds on that.
    pub past: f64,
    /// While a trouble stands: how much of its fading a cycle that the reference cannot show could explain.
    pub masking: f64,
}

impl Gauge {
    pub fn limit(&self, direction: f64) -> f64 {
        self.limits[usize::from(direction > 0.0)]
    }

    pub fn direction(&self) -> f64 {
        self.reading.map_or(1.0, |reading| reading.deviation.signum())
    }

    /// The deviation over its limit: above 1 it alerts.
    pub fn ratio(&self) -> f64 {
        match (self.standing, self.reading) {
            (Standing::Judged, Some(reading)) => reading.deviation.abs() / self.limit(reading.deviation),
            _ => 0.0,
        }
    }

    /// The size of the net deviation, on the low side of what is likely.
    pub fn level(&self) -> f64 {
        self.net.abs() - self.sd
    }

    /// The part of the deviation that chance does not explain.
    pub fn sure_deviation(&self) -> f64 {
        (self.net.abs() - 2.5 * self.sd).max(0.0).copysign(self.net)
    }
}
