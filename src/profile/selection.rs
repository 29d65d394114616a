//! Some rows of a batch. Nearly always they follow each other, and then their values need no gathering.

use std::borrow::Cow;
use std::ops::Range;

pub struct Selection<'a> {
    pub rows: &'a [u32],
    run: Option<Range<usize>>,
}

impl<'a> Selection<'a> {
    pub fn new(rows: &'a [u32]) -> Self {
        let (first, later) = (rows.first().map_or(0, |&row| row as usize), rows.get(1..).unwrap_or_default());
        let is_run = rows.iter().zip(later).fold(true, |all, (&row, &next)| all & (row.wrapping_add(1) == next));
        Self { rows, run: is_run.then_some(first..first + rows.len()) }
    }

    /// These rows of a column.
    pub fn of<'b, T: Copy>(&self, column: &'b [T]) -> Cow<'b, [T]> {
        match &self.run {
            Some(run) => Cow::Borrowed(&column[run.clone()]),
            None => self.rows.iter().map(|&row| column[row as usize]).collect(),
        }
    }
}
