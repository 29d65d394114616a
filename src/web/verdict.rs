//! A model in one line: its verdict and its quality. Both follow from the incidents that the alerts and metrics show.

use std::cmp::Reverse;

use serde::Serialize;

use super::report::{Backtest, Totals};
use crate::alerts::{Alert, Impact, Kind, Quality, Severity, WindowSpan};
use crate::engine::{Cadence, Episode, Grid, Level, View};
use crate::time::{MINUTE, Millis, Moment, Span};

/// A check is stale when this many after it are overdue, by a minute.
const MISSED_CHECKS: i64 = 3;

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Critical,
    Warning,
    Stale,
    Insufficient,
    /// It has had no check.
    Waiting,
    Ok,
}

impl From<Level> for Verdict {
    fn from(level: Level) -> Self {
        match level {
            Level::Critical => Self::Critical,
            Level::Warning => Self::Warning,
            Level::Insufficient => Self::Insufficient,
            Level::Ok => Self::Ok,
        }
    }
}

#[derive(Clone, Serialize)]
pub struct Summary<'a> {
    pub model: &'a str,
    pub verdict: Verdict,
    /// That of the incident behind the verdict, or else why there is none.
    pub summary: String,
    /// That incident's id.
    incident: Option<&'a str>,
    /// Set under any verdict, since a standing incident outranks it.
    stale: bool,
    quality: Impact,
    standing: usize,
    checked_at: Option<Moment>,
    check_every: Option<Span>,
    /// The shortest window, with the events of all versions.
    window: Option<WindowSpan>,
    /// The verdicts of the latest checks, or of the whole backtest.
    verdicts: Vec<Option<Verdict>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backtest: Option<&'a Totals>,
}

impl<'a> Summary<'a> {
    pub fn live(model: &'a str, view: Option<&'a View>, now: Millis) -> Self {
        let Some(view) = view.filter(|view| view.is_checked()) else {
            return Self::waiting(model, view.map_or(&[], |view| &view.incidents));
        };
        let Cadence { check_every, lateness } = view.cadence;
        let stale = now - view.checked_at.0 > MISSED_CHECKS * check_every.0 + lateness.0 + MINUTE;
        let standing = ranked(&view.incidents);
        let verdict = if stale { Verdict::Stale.min(view.level().into()) } else { view.level().into() };
        let summary = match (standing.first(), verdict) {
            (Some(alert), _) => alert.summary.clone(),
            (None, Verdict::Stale) => format!("nothing has been checked since {}", view.checked_at),
            (None, Verdict::Ok) => "no incident stands".to_owned(),
            (None, _) => "no window has events enough to judge".to_owned(),
        };
        let mut quality = quality(standing.iter().copied(), Some(view));
        if stale && quality.state != Quality::Hurt {
            quality = Impact { state: Quality::Unknown, summary: "the last check is too old to say".to_owned() };
        }
        let incident = standing.first().map(|alert| alert.incident.as_str());
        Self { verdict, summary, incident, stale, quality, ..Self::checked(model, view, &view.history.recent) }
    }

    /// The verdict on a whole backtest is its worst, as for `--fail-on`.
    pub fn of_backtest(Backtest { model, view, totals }: &'a Backtest) -> Self {
        let Some(view) = view else { return Self::unchecked(model, "the files hold none of its events") };
        let episodes = ranked_episodes(&view.history.episodes).into_iter().map(|episode| &episode.alert);
        let all: Vec<_> = episodes.chain(&view.incidents).collect();
        let (verdict, summary) = match totals.worst {
            Some(Severity::Critical) => (Verdict::Critical, "an incident was critical"),
            Some(Severity::Warning) => (Verdict::Warning, "there were incidents"),
            None if totals.judged_checks == 0 => (Verdict::Insufficient, "no check had events enough to judge"),
            None => (Verdict::Ok, "no incident fired"),
        };
        let worst = all.first().filter(|alert| Some(alert.severity) == totals.worst);
        Self {
            verdict,
            summary: worst.map_or(summary, |alert| &alert.summary).to_owned(),
            incident: worst.map(|alert| alert.incident.as_str()),
            quality: quality(all.iter().copied(), Some(view)),
            backtest: Some(totals),
            ..Self::checked(model, view, &view.history.long)
        }
    }

    /// Before the first check, only the anchor can have an incident.
    fn waiting(model: &'a str, incidents: &'a [Alert]) -> Self {
        let Some(&worst) = ranked(incidents).first() else { return Self::unchecked(model, "no check has run yet") };
        let verdict = if worst.severity == Severity::Critical { Verdict::Critical } else { Verdict::Warning };
        let (incident, standing) = (Some(worst.incident.as_str()), incidents.len());
        Self { verdict, incident, standing, ..Self::unchecked(model, &worst.summary) }
    }

    fn unchecked(model: &'a str, why: &str) -> Self {
        Self {
            model,
            verdict: Verdict::Waiting,
            summary: why.to_owned(),
            incident: None,
            stale: false,
            quality: quality(std::iter::empty(), None),
            standing: 0,
            checked_at: None,
            check_every: None,
            window: None,
            verdicts: Vec::new(),
            backtest: None,
        }
    }

    fn checked(model: &'a str, view: &View, grid: &Grid) -> Self {
        // The count across versions comes first, unless `traffic` is off.
        let counted = if view.versions.first().is_some_and(|first| first.is_traffic()) { 1 } else { usize::MAX };
        let shortest = view.versions.iter().take(counted).filter_map(|version| Some(version.blocks.first()?.window));
        Self {
            standing: view.incidents.len(),
            checked_at: Some(view.checked_at),
            check_every: Some(view.cadence.check_every),
            window: shortest.reduce(|all, one| WindowSpan { events: all.events + one.events, ..all }),
            verdicts: grid.levels().map(|level| level.map(Verdict::from)).collect(),
            ..Self::unchecked(model, "")
        }
    }
}

/// Critical before warning, the whole model before a segment, and a cause before its effects.
fn rank(alert: &Alert) -> (Reverse<Severity>, bool, u8, Moment) {
    let distance_from_cause = match alert.kind {
        Kind::Traffic => 0,
        Kind::DataQuality | Kind::Anchor => 1,
        Kind::FeatureDrift => 2,
        Kind::MultivariateDrift => 3,
        Kind::LowConfidence => 4,
        Kind::PredictionDrift => 5,
        Kind::Retrain => 7,
        _ => 6,
    };
    (Reverse(alert.severity), !alert.segment.is_empty(), distance_from_cause, alert.opened_at)
}

pub fn ranked<'a>(alerts: impl IntoIterator<Item = &'a Alert>) -> Vec<&'a Alert> {
    let mut alerts: Vec<_> = alerts.into_iter().collect();
    alerts.sort_by_key(|alert| rank(alert));
    alerts
}

/// Within a severity, those that still stand come first.
pub fn ranked_episodes(episodes: &[Episode]) -> Vec<&Episode> {
    let mut episodes: Vec<_> = episodes.iter().collect();
    episodes.sort_by_key(|Episode { alert, resolved_at, .. }| {
        (Reverse(alert.severity), resolved_at.is_some(), rank(alert))
    });
    episodes
}

/// Hurt while an incident says so, and steady only if the latest view could judge it.
fn quality<'a>(incidents: impl Iterator<Item = &'a Alert>, view: Option<&View>) -> Impact {
    let harms = incidents.filter(|alert| matches!(alert.kind, Kind::Performance | Kind::EstimatedPerformance));
    let harm = harms.min_by_key(|alert| (!alert.segment.is_empty(), alert.kind != Kind::Performance));
    let steady = view.iter().flat_map(|view| &view.versions).filter(|version| version.steady.is_some());
    let busiest = steady.max_by_key(|version| version.blocks.first().map(|block| block.window.events));
    let (state, summary) = match (harm, busiest.and_then(|version| version.steady.as_deref())) {
        (Some(alert), _) => {
            let place: String =
                alert.segment.iter().map(|(column, value)| format!("where {column} is {value}, ")).collect();
            (Quality::Hurt, place + &alert.summary)
        }
        (None, Some(steady)) => (Quality::Steady, steady.to_owned()),
        (None, None) => {
            (Quality::Unknown, "the latest events have no labels or estimates that can be judged".to_owned())
        }
    };
    Impact { state, summary }
}
