//! A vector column as a whole: how far each vector lies from the reference's centre, and where their own centre is.

use serde::{Deserialize, Serialize};

use super::bins::is_usable;
use crate::stats::products::{add_scaled, inner};

/// Sums are kept in steps of this share of a typical element's standard deviation.
const STEPS_PER_SD: f64 = 256.0;
const LARGEST_STEPS: f64 = 16.0 * STEPS_PER_SD;
const POWER_ITERATIONS: usize = 12;

#[derive(Debug, Serialize, Deserialize)]
pub struct Centroid {
    pub centre: Vec<f64>,
    /// The variance along the main direction, and in all directions together.
    pub main_variance: f64,
    pub total_variance: f64,
}

impl Centroid {
    /// `all` gives the centre, and `sample` the spread.
    pub fn fit(width: usize, all: &[&[f64]], sample: &[&[f64]]) -> Self {
        let is_whole = |vector: &&&[f64]| vector.iter().all(|&element| is_usable(element));
        let (mut centre, rows) = (vec![0.0; width], all.iter().filter(is_whole).count());
        all.iter().filter(is_whole).for_each(|vector| add_scaled(&mut centre, 1.0 / rows as f64, vector));
        let centred = |vector: &&[f64]| vector.iter().zip(&centre).map(|(element, mean)| element - mean).collect();
        let sample: Vec<Vec<f64>> = sample.iter().filter(is_whole).map(centred).collect();

        let share = 1.0 / sample.len().max(1) as f64;
        let total_variance = share * sample.iter().map(|vector| inner(vector, vector)).sum::<f64>();
        let mut direction =
            sample.iter().max_by(|a, b| inner(a, a).total_cmp(&inner(b, b))).cloned().unwrap_or_default();
        let mut main_variance = 0.0;
        for _ in 0..POWER_ITERATIONS {
            let (length, mut next) = (inner(&direction, &direction).sqrt().max(f64::MIN_POSITIVE), vec![0.0; width]);
            sample.iter().for_each(|vector| add_scaled(&mut next, share * inner(vector, &direction) / length, vector));
            (main_variance, direction) = (inner(&next, &next).sqrt(), next);
        }
        Self { centre, main_variance, total_variance }
    }

    /// The distance from the centre, or the first element that is not a usable number.
    pub fn distance(&self, vector: &[f64]) -> f64 {
        let distance =
            vector.iter().zip(&self.centre).map(|(element, mean)| (element - mean).powi(2)).sum::<f64>().sqrt();
        if is_usable(distance) {
            distance
        } else {
            vector.iter().copied().find(|&element| !is_usable(element)).unwrap_or(distance)
        }
    }

    pub fn step(&self) -> f64 {
        ((self.total_variance / self.centre.len() as f64).sqrt() / STEPS_PER_SD).max(f64::MIN_POSITIVE)
    }

    pub fn add(&self, vector: &[f64], sums: &mut [i64]) {
        let per_step = 1.0 / self.step();
        // The elements along one direction can be this many times a typical one.
        let largest = LARGEST_STEPS * (self.centre.len() as f64).sqrt();
        for ((sum, element), mean) in sums.iter_mut().zip(vector).zip(&self.centre) {
            *sum += i64::from(((element - mean) * per_step).clamp(-largest, largest) as i32);
        }
    }
}
