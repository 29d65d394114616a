//! The documents of the JSON API, which a report carries too. `docs/status-page.md` describes them.

use serde::Serialize;

use super::detail::Version;
use super::verdict::{Summary, Verdict, ranked, ranked_episodes};
use crate::alerts::{Alert, WindowSpan};
use crate::compare::Comparison;
use crate::engine::{Cadence, Episode, Grid, Series, VersionView, View};
use crate::results::{Block, Figure};
use crate::time::{Millis, Moment};

#[derive(Serialize)]
pub struct Overview<'a> {
    driftline: &'static str,
    /// Null in a report.
    now: Option<Moment>,
    /// Why this replica cannot see, if it cannot.
    blind: Option<String>,
    /// The most urgent first.
    pub models: Vec<Summary<'a>>,
}

impl<'a> Overview<'a> {
    pub fn new(now: Option<Moment>, blind: Option<String>, mut models: Vec<Summary<'a>>) -> Self {
        models.sort_by_key(|summary| (summary.verdict, summary.model));
        Self { driftline: env!("CARGO_PKG_VERSION"), now, blind, models }
    }
}

#[derive(Serialize)]
pub struct Model<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    /// The latest message of each standing incident, the most telling first.
    incidents: Vec<&'a Alert>,
    /// The busiest first.
    versions: Vec<Version<'a>>,
    comparison: Option<&'a Comparison>,
    /// The latest figures of the anchor check, the review queue and the validator.
    followed_up: Vec<FollowUp<'a>>,
    history: Option<History<'a>>,
}

#[derive(Serialize)]
struct FollowUp<'a> {
    version: Option<&'a str>,
    window: WindowSpan,
    figures: &'a [Figure],
}

#[derive(Serialize)]
struct History<'a> {
    recent: Timeline<'a>,
    long: Timeline<'a>,
    /// The most telling first.
    incidents: Vec<&'a Episode>,
    forgotten: u64,
}

#[derive(Serialize)]
struct Timeline<'a> {
    start: Moment,
    step_ms: Millis,
    check_every_ms: Millis,
    verdicts: Vec<Option<Verdict>>,
    series: &'a [Series],
    columns: Vec<Heat<'a>>,
}

#[derive(Serialize)]
struct Heat<'a> {
    column: &'a str,
    ratios: Vec<Option<f64>>,
}

impl<'a> Model<'a> {
    pub fn new(summary: Summary<'a>, view: Option<&'a View>) -> Self {
        let history = |View { history, cadence, .. }: &'a View| History {
            recent: Timeline::of(&history.recent, *cadence),
            long: Timeline::of(&history.long, *cadence),
            incidents: ranked_episodes(&history.episodes),
            forgotten: history.forgotten,
        };
        Self {
            summary,
            incidents: ranked(view.into_iter().flat_map(|view| &view.incidents)),
            versions: view.map(Version::all).unwrap_or_default(),
            comparison: view.and_then(|view| view.comparison.as_ref()),
            followed_up: view.iter().flat_map(|view| &view.followed_up).flat_map(FollowUp::all).collect(),
            history: view.map(history),
        }
    }
}

impl<'a> FollowUp<'a> {
    fn all(view: &'a VersionView) -> impl Iterator<Item = Self> {
        let version = view.version.as_deref();
        view.blocks.iter().map(move |Block { window, figures, .. }| Self { version, window: *window, figures })
    }
}

impl<'a> Timeline<'a> {
    fn of(grid: &'a Grid, cadence: Cadence) -> Self {
        Self {
            start: Moment(grid.start()),
            step_ms: grid.step,
            check_every_ms: cadence.check_every.0,
            verdicts: grid.levels().map(|level| level.map(Verdict::from)).collect(),
            series: &grid.series,
            columns: grid.heat().map(|(column, ratios)| Heat { column, ratios }).collect(),
        }
    }
}
