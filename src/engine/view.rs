//! What a check leaves for display. Metrics show committed views and nothing else.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::alerts::Alert;
use crate::results::{Block, Status};
use crate::time::Moment;

/// The columns of one version whose figures are shown: those that drift most. The results topic has all.
const SHOWN_COLUMNS: usize = 50;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    pub checked_at: Moment,
    pub versions: Vec<VersionView>,
    /// The figures that need labels, from each version's latest windows that have some.
    pub graded: Vec<VersionView>,
    pub incidents: Vec<Alert>,
}

impl View {
    /// Fills in from the view before it what its own check did not look at.
    pub fn after(mut self, before: Option<&Self>, has_checked_events: bool) -> Self {
        let Some(before) = before else { return self };
        if !has_checked_events {
            (self.checked_at, self.versions) = (before.checked_at, before.versions.clone());
        }
        let has = |views: &[VersionView], old: &VersionView| views.iter().any(|view| view.version == old.version);
        let kept: Vec<_> =
            before.graded.iter().filter(|old| has(&self.versions, old) && !has(&self.graded, old)).cloned().collect();
        self.graded.extend(kept);
        self
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VersionView {
    pub version: Option<String>,
    /// The whole model's windows.
    pub blocks: Vec<Block>,
    /// Each column's worst figure over its threshold.
    pub ratios: Vec<(Arc<str>, f64)>,
}

impl VersionView {
    pub fn new(version: Option<&str>, blocks: &[Block], ratios: Vec<(Arc<str>, f64)>) -> Self {
        let mut ranked: Vec<_> = ratios.iter().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let hidden: BTreeSet<_> = ranked.iter().skip(SHOWN_COLUMNS).map(|(column, _)| column).collect();
        let shown = |block: &Block| {
            let is_shown = |figure: &&crate::results::Figure| {
                let is_hidden = figure.column.as_ref().is_some_and(|column| hidden.contains(column));
                figure.value.is_some()
                    && !is_hidden
                    && (figure.status != Status::Insufficient || figure.column.is_none())
            };
            Block {
                segment: None,
                window: block.window,
                figures: block.figures.iter().filter(is_shown).cloned().collect(),
            }
        };
        let blocks = blocks.iter().filter(|block| block.segment.is_none()).map(shown).collect();
        Self { version: version.map(str::to_owned), blocks, ratios }
    }
}
