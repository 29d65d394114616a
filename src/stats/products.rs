//! The inner loops of co-moments and projections, vectorised for the processor at hand.

use multiversion::multiversion;

/// The largest size of a value that [`dot`] takes.
pub const LARGEST: i16 = 255;

/// The exact inner product of values no larger than [`LARGEST`].
#[multiversion(targets("x86_64+avx2"))]
pub fn dot(a: &[i16], b: &[i16]) -> i64 {
    const WITHIN_32_BITS: usize = 1 << 15;
    let mut total = 0;
    for (a, b) in a.chunks(WITHIN_32_BITS).zip(b.chunks(WITHIN_32_BITS)) {
        let sum = a.iter().zip(b).fold(0_i32, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b)));
        total += i64::from(sum);
    }
    total
}

/// Adds `factor` times `values` to `sums`. Each result is the same whatever the vector width.
#[multiversion(targets("x86_64+avx2"))]
pub fn add_scaled(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// Adds `factor` times the squares of `values` to `sums`.
#[multiversion(targets("x86_64+avx2"))]
pub fn add_squares(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value * value);
}

/// The inner product, summed in eight lanes so that it vectorises.
#[multiversion(targets("x86_64+avx2"))]
pub fn inner(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut lanes = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}
