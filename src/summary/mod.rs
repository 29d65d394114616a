//! All that is known about a slice of traffic, in a form that adds up.
//!
//! A summary is a row of integer cells: counts, and sums in fixed point. A profile says what each cell means.
//! Integers make merging exact in any order, and let a window slide by subtracting the pane that leaves it.

mod packed;
mod unseen;
pub mod wide;
mod windows;

pub use packed::Packed;
pub use unseen::Unseen;
pub use windows::{Pane, Windows};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub cells: Vec<i64>,
    pub unseen: Unseen,
}

impl Summary {
    pub fn empty(cells: usize) -> Self {
        Self { cells: vec![0; cells], unseen: Unseen::default() }
    }

    pub fn pack(&self) -> Packed {
        Packed::new(&self.cells, self.unseen.clone())
    }

    pub fn merge(&mut self, other: &Packed) {
        other.add_to(&mut self.cells, 1);
        self.unseen.merge(other.unseen());
    }
}

/// Cells as the checks read them. Floats hold the counts exactly, and allow weighted mixtures of summaries.
pub fn floats(cells: &[i64]) -> Vec<f64> {
    cells.iter().map(|&cell| cell as f64).collect()
}

/// Hands out the cells of a summary as a profile is built.
#[derive(Debug, Default)]
pub struct Allotment(usize);

impl Allotment {
    /// The first of `count` new cells.
    pub fn take(&mut self, count: usize) -> usize {
        self.0 += count;
        self.0 - count
    }

    pub fn taken(&self) -> usize {
        self.0
    }
}
