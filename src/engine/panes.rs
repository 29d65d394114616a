//! Panes that are being added to, before they are sent on as parts.

use std::collections::BTreeMap;

use super::{Part, Sheet};
use crate::summary::Summary;
use crate::time::Millis;

/// A summary with its model and version.
type Owned = (String, String, Summary);

pub struct Panes {
    /// By profile, sheet and start.
    open: BTreeMap<(u64, Sheet, Millis), Vec<Owned>>,
    open_cells: usize,
    most_cells: usize,
    closed: Vec<Part>,
}

impl Panes {
    /// Open panes are packed away whenever they take more than `most_bytes`.
    pub fn new(most_bytes: usize) -> Self {
        Self { open: BTreeMap::new(), open_cells: 0, most_cells: most_bytes / size_of::<i64>(), closed: Vec::new() }
    }

    pub fn open(
        &mut self,
        model: &str,
        version: &str,
        profile: u64,
        sheet: Sheet,
        start: Millis,
        cells: usize,
    ) -> &mut Summary {
        // A few panes stay open however large they are, or a wide model would be packed for every batch.
        if self.open_cells > self.most_cells.max(4 * cells) {
            self.close();
        }
        let owners = self.open.entry((profile, sheet, start)).or_default();
        let index = owners
            .iter()
            .position(|owner| (owner.0.as_str(), owner.1.as_str()) == (model, version))
            .unwrap_or_else(|| {
                self.open_cells += cells;
                owners.push((model.to_owned(), version.to_owned(), Summary::empty(cells)));
                owners.len() - 1
            });
        &mut owners[index].2
    }

    fn close(&mut self) {
        for ((profile, sheet, start), owners) in std::mem::take(&mut self.open) {
            let part = |(model, version, summary): Owned| Part {
                model,
                version,
                profile,
                sheet,
                start,
                summary: summary.pack(),
            };
            self.closed.extend(owners.into_iter().map(part));
        }
        self.open_cells = 0;
    }

    /// Whether parts are waiting to be taken.
    pub fn has_overflowed(&self) -> bool {
        !self.closed.is_empty()
    }

    pub fn take_overflow(&mut self) -> Vec<Part> {
        std::mem::take(&mut self.closed)
    }

    pub fn take_all(&mut self) -> Vec<Part> {
        self.close();
        self.take_overflow()
    }
}
