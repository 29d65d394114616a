//! A sum of real numbers in three cells, so that it too merges exactly.
//!
//! Each value is cut to 24 binary places and limited to ±2³⁸, so callers scale theirs to about 1.

pub const CELLS: usize = 3;
const BITS: u32 = 24;
const ONE: f64 = (1_u64 << BITS) as f64;
const MASK: i64 = (1 << BITS) - 1;
const LARGEST: f64 = (1_u64 << 62) as f64;

#[inline]
pub fn add(cells: &mut [i64], value: f64) {
    let size = ((value.abs() * ONE).min(LARGEST) + 0.5) as i64;
    let sign = if value < 0.0 { -1 } else { 1 };
    cells[0] += sign * (size & MASK);
    cells[1] += sign * ((size >> BITS) & MASK);
    cells[2] += sign * (size >> (2 * BITS));
}

pub fn add_all(cells: &mut [i64], values: impl Iterator<Item = f64>) {
    let mut sum = [0; CELLS];
    values.for_each(|value| add(&mut sum, value));
    cells.iter_mut().zip(sum).for_each(|(cell, limb)| *cell += limb);
}

pub fn read(cells: &[f64]) -> f64 {
    cells[0] / ONE + cells[1] + cells[2] * ONE
}
