//! A figure on the common scale, and how far chance can move it.
//!
//! The common scale is standard deviations of one row. A mean of `n` independent rows then has the variance `1/n`,
//! and so, near enough, has the arcsine of a share and the root of a divergence.

use crate::stats::normal::chi_squared_bound;

/// How far a daily cycle is presumed to move a figure, when the reference cannot say.
const PRESUMED_CYCLE: f64 = 0.75;
/// A share is presumed to rise to at most this many times its average at some hour.
const PRESUMED_PEAK: f64 = 4.0;

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// In the metric's own units.
    pub value: f64,
    /// On the common scale.
    pub deviation: f64,
    pub rows: f64,
    pub usual_rows: f64,

    /// The least deviation that matters, where that follows from the usual value.
    pub least: f64,
    /// How far an unknown daily cycle could move it.
    pub cycle: f64,
    pub law: Law,
    pub scale: Scale,
}

/// How a deviation scatters by chance.
#[derive(Clone, Copy, Debug)]
pub enum Law {
    Mean {
        skew: f64,
    },
    /// Its square is chi-squared.
    Divergence {
        freedom: f64,
    },
    Share {
        usual: f64,
    },
    /// The largest of several deviations, which reaches `factor` times as far as one.
    Largest {
        factor: f64,
    },
}

/// Turns a deviation into the metric's units.
#[derive(Clone, Copy, Debug)]
pub enum Scale {
    Linear {
        origin: f64,
        unit: f64,
    },
    /// The root of a linear scale: a standard deviation from a variance.
    Root {
        origin: f64,
        unit: f64,
    },
    Power {
        unit: f64,
        power: f64,
    },
    Share {
        usual: f64,
    },
}

pub fn angle(share: f64) -> f64 {
    2.0 * share.clamp(0.0, 1.0).sqrt().asin()
}

impl Scale {
    pub fn value(self, deviation: f64) -> f64 {
        match self {
            Self::Linear { origin, unit } => origin + unit * deviation,
            Self::Root { origin, unit } => (origin + unit * deviation).max(0.0).sqrt(),
            Self::Power { unit, power } => unit * deviation.powf(power),
            Self::Share { usual } => ((angle(usual) + deviation).clamp(0.0, std::f64::consts::PI) / 2.0).sin().powi(2),
        }
    }

    pub fn deviation(self, value: f64) -> f64 {
        match self {
            Self::Linear { origin, unit } => (value - origin) / unit,
            Self::Root { origin, unit } => (value * value - origin) / unit,
            Self::Power { unit, power: 1.0 } => value / unit,
            Self::Power { unit, power } => (value / unit).powf(1.0 / power),
            Self::Share { usual } if value == usual => 0.0,
            Self::Share { usual } => angle(value) - angle(usual),
        }
    }
}

impl Reading {
    pub fn new(value: f64, scale: Scale, law: Law, rows: f64, usual_rows: f64) -> Self {
        Self {
            value,
            deviation: scale.deviation(value),
            rows,
            usual_rows,
            least: 0.0,
            cycle: PRESUMED_CYCLE,
            law,
            scale,
        }
    }

    /// A value with nothing to judge it by.
    pub fn unjudged(value: f64) -> Self {
        Self::new(value, Scale::Linear { origin: value, unit: 1.0 }, Law::Mean { skew: 0.0 }, 0.0, 0.0)
    }

    /// The share that `hits` are of `rows`, against a usual share.
    pub fn share(hits: f64, rows: f64, usual: f64, usual_rows: f64) -> Option<Self> {
        let (value, usual) =
            (crate::stats::ratio(hits, rows)?, Some(usual).filter(|usual| usual.is_finite())?.clamp(0.0, 1.0));
        let cycle = if usual > 0.0 { PRESUMED_CYCLE.min(angle(PRESUMED_PEAK * usual) - angle(usual)) } else { 0.0 };
        Some(Self { cycle, ..Self::new(value, Scale::Share { usual }, Law::Share { usual }, rows, usual_rows) })
    }

    pub fn noise(&self, inflation: Inflation) -> Noise {
        let (law, peak, burstiness) = match self.law {
            // Bursts and wander act along a few directions of a divergence, which then behaves as if it had fewer
            // and wider ones.
            Law::Divergence { freedom } => {
                (Law::Divergence { freedom: (freedom / inflation.peak).max(1.0) }, inflation.peak.min(freedom), 1.0)
            }
            // The arcsine already allows for a whole burst of a rare value.
            Law::Share { usual } => (self.law, 1.0, (usual * self.rows / inflation.live / 10.0).min(1.0)),
            Law::Largest { .. } => (self.law, 1.0, 0.0),
            // Bursts differ in length, which doubles the skew.
            Law::Mean { skew } => (Law::Mean { skew: skew * (2.0 - 1.0 / inflation.live) }, inflation.peak, 1.0),
        };
        // A sum of a few bursts has heavier tails than a normal variable of the same variance.
        let heaviness = 1.0 + burstiness * (13.0 * (inflation.live - 1.0) / self.rows).min(0.3);
        let (own, other) = (peak * inflation.live / self.rows, peak * inflation.usual / self.usual_rows);
        Noise { law, own, other, heaviness }
    }
}

/// How many rows count as one, because events come in bursts.
#[derive(Clone, Copy, Debug)]
pub struct Inflation {
    pub live: f64,
    /// In the reference.
    pub usual: f64,
    /// How many times more the most inflated signal of the same column is.
    pub peak: f64,
}

impl Inflation {
    pub const NONE: Self = Self { live: 1.0, usual: 1.0, peak: 1.0 };
}

/// The sampling noise of one reading.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    law: Law,
    /// The variances that the window and what it is compared with contribute.
    pub own: f64,
    other: f64,
    heaviness: f64,
}

impl Noise {
    pub fn sd(&self) -> f64 {
        (self.own + self.other).sqrt()
    }

    /// The noise of the comparison with another window, of this variance, in place of the reference. A divergence is
    /// still taken against the reference, so it keeps that noise too.
    pub fn against(self, variance: f64) -> Self {
        Self {
            other: if matches!(self.law, Law::Divergence { .. }) { self.other.max(variance) } else { variance },
            ..self
        }
    }

    /// The mean of the squared deviation when nothing has changed.
    pub fn mean_square(&self) -> Option<f64> {
        match self.law {
            Law::Mean { .. } | Law::Share { .. } => Some(self.own + self.other),
            Law::Divergence { freedom } => Some(freedom * (self.own + self.other)),
            Law::Largest { .. } => None,
        }
    }

    /// What chance adds to the square of any true deviation of a divergence.
    pub fn bias(&self) -> f64 {
        if let Law::Divergence { freedom } = self.law { freedom * (self.own + self.other) } else { 0.0 }
    }

    /// A deviation less that.
    pub fn net(&self, deviation: f64) -> f64 {
        if self.bias() > 0.0 { (deviation * deviation - self.bias()).max(0.0).sqrt() } else { deviation }
    }

    /// How far a true deviation of `offset` appears to reach in `direction`, as rarely as a normal variable passes `z`.
    pub fn reach(&self, offset: f64, z: f64, direction: f64) -> f64 {
        let spread = z * self.heaviness * self.sd();
        match self.law {
            // The second term is Cornish and Fisher's, and carries rare values, whose counts are nearer Poisson.
            Law::Mean { skew } => {
                offset + spread + z * z / 6.0 * (direction * skew * self.own).max(-direction * skew * self.other)
            }
            Law::Divergence { freedom } => {
                let centred = self.heaviness * self.sd() * chi_squared_bound(freedom, z).sqrt();
                centred.max(
                    (offset * offset + freedom * (self.own + self.other)).sqrt() + spread * (offset / centred).min(1.0),
                )
            }
            // The arcsine is too hopeful about a count that falls to zero, by a factor that reaches √2.
            Law::Share { usual } => offset + spread * (1.0 + 0.41 * if direction > 0.0 { usual } else { 1.0 - usual }),
            Law::Largest { factor } => offset + factor * spread,
        }
    }
}
