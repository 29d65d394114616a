//! Principal components of a covariance matrix, and what they leave unexplained.

use faer::{Mat, Side};
use serde::{Deserialize, Serialize};

use super::products::{add_scaled, add_squares, inner};

/// The share of the variance that the kept components hold.
pub const KEPT_VARIANCE: f64 = 0.65;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pca {
    /// Unit vectors, by falling variance.
    pub components: Vec<Vec<f64>>,
    /// The share of the total variance along each component.
    pub shares: Vec<f64>,
}

impl Pca {
    /// Every component of the symmetric matrix whose entries `covariance` gives. `None` without any variance.
    ///
    /// ```
    /// # use driftline::stats::pca::Pca;
    /// let pca = Pca::of(2, |i, j| if i == j { 1.0 } else { 0.8 }).unwrap();
    /// assert!((pca.shares[0] - 0.9).abs() < 1e-12);
    /// ```
    pub fn of(width: usize, covariance: impl Fn(usize, usize) -> f64) -> Option<Self> {
        let total: f64 = (0..width).map(|i| covariance(i, i)).sum();
        if !(total > 0.0 && total.is_finite()) {
            return None;
        }
        let eigen = Mat::from_fn(width, width, covariance).self_adjoint_eigen(Side::Lower).ok()?;
        let falling = || (0..width).rev();
        Some(Self {
            components: falling().map(|k| eigen.U().col(k).iter().copied().collect()).collect(),
            shares: falling().map(|k| eigen.S()[k].max(0.0) / total).collect(),
        })
    }

    /// The fewest leading components that hold more than [`KEPT_VARIANCE`].
    pub fn leading(self) -> Self {
        let mut held = 0.0;
        let enough = self.shares.iter().position(|share| {
            held += share;
            held > KEPT_VARIANCE
        });
        let count = enough.map_or(self.shares.len(), |last| last + 1);
        self.first(count)
    }

    pub fn first(mut self, count: usize) -> Self {
        self.components.truncate(count);
        self.shares.truncate(count);
        self
    }

    /// Each row's Euclidean distance from its projection on the components. `columns` are centred.
    pub fn reconstruction_errors(&self, columns: &[Vec<f64>]) -> Vec<f64> {
        let rows = columns.first().map_or(0, Vec::len);
        let (mut squares, mut along) = (vec![0.0; rows], vec![0.0; rows]);
        if self.components.len() == columns.len() {
            return squares;
        }
        columns.iter().for_each(|column| add_squares(&mut squares, 1.0, column));
        for component in &self.components {
            along.fill(0.0);
            component.iter().zip(columns).for_each(|(&weight, column)| add_scaled(&mut along, weight, column));
            add_squares(&mut squares, -1.0, &along);
        }
        squares.iter_mut().for_each(|square| *square = square.max(0.0).sqrt());
        squares
    }

    /// How far two sets of as many components are turned against each other, in degrees: the angle whose squared
    /// cosine is the mean over the principal angles between them.
    pub fn rotation(&self, other: &Self) -> f64 {
        let overlap: f64 =
            self.components.iter().flat_map(|a| other.components.iter().map(|b| inner(a, b).powi(2))).sum();
        (overlap / self.components.len().max(1) as f64).clamp(0.0, 1.0).sqrt().acos().to_degrees()
    }
}
