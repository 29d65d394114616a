//! What a check leaves for display. Metrics, the status page and the report show views and nothing else.
//!
//! Views are stored, so a field that is added needs a default.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::history::{History, Room, Sample};
use super::stored_view::Stored;
use super::{Episode, Level};
use crate::alerts::{Alert, Severity};
use crate::compare::Comparison;
use crate::judge::Picture;
use crate::results::{Block, Figure, Status};
use crate::time::{MINUTE, Moment, Span};

/// The columns of one version whose figures are shown: those that drift most. The results topic has all.
const SHOWN_COLUMNS: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct View {
    pub checked_at: Moment,
    pub versions: Vec<VersionView>,
    /// The figures that need labels, from each version's latest windows that have some.
    pub graded: Vec<VersionView>,
    /// The latest figures of the anchor check, the review queue and the validator.
    #[serde(default)]
    pub followed_up: Vec<VersionView>,
    /// Of the versions that run side by side, or lately did.
    #[serde(default)]
    pub comparison: Option<Comparison>,
    pub incidents: Vec<Alert>,
    #[serde(default)]
    pub cadence: Cadence,
    #[serde(default)]
    pub history: History,
    /// What the check has for the history, until [`Self::after`] takes it.
    #[serde(skip)]
    pub(super) samples: Vec<Sample>,
    #[serde(skip)]
    pub(super) messages: Vec<Alert>,
}

/// When checks are due.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cadence {
    pub check_every: Span,
    pub lateness: Span,
}

impl Default for Cadence {
    fn default() -> Self {
        Self { check_every: Span(5 * MINUTE), lateness: Span(MINUTE / 2) }
    }
}

impl View {
    /// Fills in from the view before it what its own check did not look at, and adds the check to that one's history.
    pub fn after(self, before: Option<&Self>, has_checked_events: bool) -> Self {
        self.after_within(before, has_checked_events, Room::SERVICE)
    }

    pub fn after_within(mut self, before: Option<&Self>, has_checked_events: bool, room: Room) -> Self {
        before.into_iter().for_each(|before| self.inherit(before, has_checked_events));
        if has_checked_events {
            let ratios = self.versions.iter().flat_map(|version| version.ratios.clone()).collect();
            self.history.add_check(self.checked_at.0, self.cadence.check_every.0, ratios, room);
        }
        self.history.add_findings(self.level(), std::mem::take(&mut self.samples));
        for alert in std::mem::take(&mut self.messages) {
            let version = self.versions.iter().rfind(|version| version.version == alert.version);
            self.history.add_episode(Episode::new(&alert, version.map(|version| &version.picture)), room);
        }
        self
    }

    /// Whether it is of a check. An anchor check may report before the first.
    pub fn is_checked(&self) -> bool {
        self.checked_at != Moment::default()
    }

    /// The verdict of the check: that of its worst incident, and without one `Ok` only if something could be judged.
    pub fn level(&self) -> Level {
        match self.incidents.iter().map(|alert| alert.severity).max() {
            Some(Severity::Critical) => Level::Critical,
            Some(Severity::Warning) => Level::Warning,
            None if self.versions.iter().any(VersionView::is_judged) => Level::Ok,
            None => Level::Insufficient,
        }
    }

    fn inherit(&mut self, before: &Self, has_checked_events: bool) {
        self.history = before.history.clone();
        if !has_checked_events {
            (self.checked_at, self.cadence, self.versions) =
                (before.checked_at, before.cadence, before.versions.clone());
        }
        let has = |views: &[VersionView], old: &VersionView| views.iter().any(|view| view.version == old.version);
        let kept: Vec<_> =
            before.graded.iter().filter(|old| has(&self.versions, old) && !has(&self.graded, old)).cloned().collect();
        self.graded.extend(kept);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct VersionView {
    pub version: Option<String>,
    /// The whole model's windows.
    pub blocks: Vec<Block>,
    /// Each column's worst figure over its threshold.
    pub ratios: Vec<(Arc<str>, f64)>,
    pub picture: Picture,
    /// What alerts say of its quality, when that could be judged and is normal.
    pub steady: Option<String>,
}

impl VersionView {
    pub fn new(version: Option<&str>, blocks: &[Block], ratios: Vec<(Arc<str>, f64)>) -> Self {
        let mut ranked: Vec<_> = ratios.iter().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let hidden: BTreeSet<_> = ranked.iter().skip(SHOWN_COLUMNS).map(|(column, _)| column).collect();
        let shown = |block: &Block| {
            let is_shown = |figure: &&Figure| {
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
        Self { version: version.map(str::to_owned), blocks, ratios, picture: Picture::default(), steady: None }
    }

    /// Whether it has nothing but the count of events, which is taken across versions.
    pub fn is_traffic(&self) -> bool {
        self.figures().next().is_some_and(|figure| figure.metric == "events")
    }

    /// Whether any window had events enough for a verdict on their content.
    pub fn is_judged(&self) -> bool {
        !self.is_traffic() && self.figures().any(|figure| figure.status != Status::Insufficient)
    }

    fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.blocks.iter().flat_map(|block| &block.figures)
    }
}
