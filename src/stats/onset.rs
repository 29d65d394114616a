//! When a change began and how: the best least-squares fit of a step or of a ramp to a series that starts at zero.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fit {
    /// The index of the first changed point.
    pub start: usize,
    pub gradual: bool,
}

/// A ramp must fit better than a step by this factor and this much chi-squared, and last this many points.
const RAMP_FACTOR: f64 = 1.02;
const RAMP_MARGIN: f64 = 6.0;
const SHORTEST_RAMP: usize = 4;

/// `points` are values with their weights, the inverse of their variances.
///
/// ```
/// # use driftline::stats::onset::{fit, Fit};
/// let step = [0.0, 0.0, 0.0, 1.0, 1.0].map(|value| (value, 100.0));
/// assert_eq!(fit(&step), Some(Fit { start: 3, gradual: false }));
/// let ramp = [0.0, 0.0, 0.2, 0.4, 0.6, 0.8, 1.0].map(|value| (value, 100.0));
/// assert_eq!(fit(&ramp), Some(Fit { start: 2, gradual: true }));
/// ```
pub fn fit(points: &[(f64, f64)]) -> Option<Fit> {
    // Sums over the points from `start` on, where the ramp is 1, 2, 3, …: each follows from the one after it.
    let (mut w, mut wy, mut wr, mut wrr, mut wyr) = (0.0, 0.0, 0.0, 0.0, 0.0);
    let (mut step, mut ramp) = ((0.0, None), (0.0, None));
    for (start, &(value, weight)) in points.iter().enumerate().rev() {
        w += weight;
        wy += weight * value;
        wrr += 2.0 * wr + w;
        wr += w;
        wyr += wy;
        if wy > 0.0 && wy * wy / w > step.0 {
            step = (wy * wy / w, Some(start));
        }
        if wyr > 0.0 && points.len() - start >= SHORTEST_RAMP && wyr * wyr / wrr > ramp.0 {
            ramp = (wyr * wyr / wrr, Some(start));
        }
    }
    let gradual = ramp.0 > RAMP_FACTOR * step.0 + RAMP_MARGIN;
    Some(Fit { start: if gradual { ramp.1 } else { step.1 }?, gradual })
}
