//! The Prometheus series, made afresh for each scrape so that none outlives what it describes.

use std::collections::BTreeMap;

use prometheus::core::Collector;
use prometheus::{GaugeVec, IntCounterVec, Opts, Registry, Result, TextEncoder};

use super::board::{ModelStatus, Snapshot};
use crate::blindness::Blindness;
use crate::compare::{Comparison, Contrast, Pairing};
use crate::engine::clock::{NEVER, Time};
use crate::engine::{Limit, View};
use crate::limits;
use crate::results::{Figure, segment_name};
use crate::time::{Span, wall_clock};

struct Series {
    registry: Registry,
    events: IntCounterVec,
    refusals: IntCounterVec,
    labels: IntCounterVec,
    restarts: IntCounterVec,
    lost: IntCounterVec,
    after_check: IntCounterVec,
    past_limit: IntCounterVec,
    omitted: GaugeVec,
    blind: GaugeVec,
    model_info: GaugeVec,
    interval: GaugeVec,
    check_age: GaugeVec,
    watermark_age: GaugeVec,
    join_bytes: GaugeVec,
    join_share: GaugeVec,
    alert: GaugeVec,
    drift_ratio: GaugeVec,
    value: GaugeVec,
    threshold: GaugeVec,
    difference: GaugeVec,
    winner: GaugeVec,
    window_events: GaugeVec,
    last_check: GaugeVec,
    watermark: GaugeVec,
    lag: GaugeVec,
    build: GaugeVec,
}

impl Series {
    fn new() -> Result<Self> {
        fn registered<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> Result<C> {
            registry.register(Box::new(collector.clone())).map(|()| collector)
        }
        let registry = Registry::new_custom(Some("driftline".to_owned()), None)?;
        let counter = |name, help, labels| registered(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let gauge = |name, help, labels| registered(&registry, GaugeVec::new(Opts::new(name, help), labels)?);
        let figure = &["model", "version", "window", "metric", "column"];
        Ok(Self {
            events: counter("events_total", "Events read, by what became of them.", &["model", "outcome"])?,
            refusals: counter("refused_events_total", "Rejected and ignored events, by reason.", &["model", "reason"])?,
            labels: counter(
                "labels_total",
                "Labels, and predictions without one, by what became of them.",
                &["model", "outcome"],
            )?,
            join_bytes: gauge("join_store_bytes", "The size of this replica's join store.", &[])?,
            join_share: gauge("join_sample_ratio", "The share of ids that this replica joins.", &[])?,
            lost: counter("lost_records_total", "Offsets that were deleted before they were read.", &[])?,
            after_check: counter("events_after_check_total", "Events that came after their pane's check.", &["model"])?,
            restarts: counter(
                "stage_rollbacks_total",
                "Failures after which a stage went back to its last commit.",
                &["stage"],
            )?,
            alert: gauge("alert", "1 while an incident stands.", &["model", "version", "segment", "kind", "severity"])?,
            drift_ratio: gauge(
                "drift_ratio",
                "A column's worst figure over its threshold. Above 1 is drift.",
                &["model", "version", "column"],
            )?,
            value: gauge("check_value", "The latest value of a figure.", figure)?,
            threshold: gauge("check_threshold", "The threshold of a figure. Of two, the nearer to its value.", figure)?,
            difference: gauge(
                "version_difference",
                "A version's figure less its baseline's, and the bounds of that.",
                &["model", "version", "baseline", "metric", "bound"],
            )?,
            winner: gauge("version_winner", "1 for a version that beats all beside it.", &["model", "version"])?,
            window_events: gauge(
                "window_events",
                "Events in a window at the latest check.",
                &["model", "version", "window"],
            )?,
            last_check: gauge("last_check_timestamp_seconds", "The event time of the latest check.", &["model"])?,
            watermark: gauge(
                "watermark_timestamp_seconds",
                "The event time up to which all input is read.",
                &["model"],
            )?,
            lag: gauge("consumer_lag_records", "Unread records in this replica's input partitions.", &[])?,
            past_limit: counter(
                "limit_refusals_total",
                "Events that a limit kept out of the checks.",
                &["model", "limit"],
            )?,
            omitted: gauge(
                "omitted_series",
                "Series of figures that are left out, to keep a scrape bounded.",
                &["model"],
            )?,
            blind: gauge("blind", "1 while this keeps the replica from seeing.", &["reason"])?,
            model_info: gauge("model_info", "Every watched model, whichever replica owns it.", &["model", "task"])?,
            interval: gauge("check_interval_seconds", "The time from one check to the next.", &["model"])?,
            check_age: gauge("last_check_age_seconds", "The wall time since a check last ran.", &["model"])?,
            watermark_age: gauge(
                "watermark_age_seconds",
                "How far the watermark is behind the wall clock.",
                &["model"],
            )?,
            build: gauge("build_info", "The version of driftline.", &["version"])?,
            registry,
        })
    }

    /// `room` is how many series its figures may have.
    fn model(&self, model: &str, status: &ModelStatus, room: usize) {
        for (outcome, events) in status
            .counts
            .outcomes()
            .into_iter()
            .filter(|&(outcome, _)| !model.is_empty() || matches!(outcome, "rejected" | "ignored"))
        {
            self.events.with_label_values(&[model, outcome]).inc_by(events);
        }
        for (reason, &events) in &status.counts.refused {
            self.refusals.with_label_values(&[model, reason.name()]).inc_by(events);
        }
        if !model.is_empty() {
            self.after_check.with_label_values(&[model]).inc_by(status.counts.after_check);
            self.check_age.with_label_values(&[model]).set(status.checked.elapsed().as_secs_f64());
            for limit in Limit::ALL {
                let events = status.counts.past_limit.get(&limit).copied().unwrap_or_default();
                self.past_limit.with_label_values(&[model, limit.name()]).inc_by(events);
            }
        }
        for (outcome, &labels) in &status.counts.labels {
            self.labels.with_label_values(&[model, outcome.name()]).inc_by(labels);
        }
        if let Some(Time::Until(time)) = status.time.filter(|&time| time != Time::Until(NEVER)) {
            self.watermark.with_label_values(&[model]).set(time as f64 / 1e3);
            self.watermark_age.with_label_values(&[model]).set(wall_clock().saturating_sub(time).max(0) as f64 / 1e3);
        }
        status.view.iter().for_each(|view| self.view(model, view, room));
    }

    fn view(&self, model: &str, view: &View, room: usize) {
        if view.is_checked() {
            self.last_check.with_label_values(&[model]).set(view.checked_at.0 as f64 / 1e3);
        }
        for shown in &view.followed_up {
            let version = shown.version.as_deref().unwrap_or_default();
            // They are of no window of events.
            let figures = shown.blocks.iter().flat_map(|block| &block.figures);
            figures.for_each(|figure| self.figure([model, version, ""], figure));
        }
        view.comparison.iter().for_each(|comparison| self.comparison(model, comparison));
        for alert in &view.incidents {
            let segment: String = alert.segment.iter().map(|(column, value)| segment_name(column, value)).collect();
            let version = alert.version.as_deref().unwrap_or_default();
            self.alert
                .with_label_values(&[model, version, &segment, alert.kind.name(), alert.severity.name()])
                .set(1.0);
        }
        let ranks = column_ranks(view);
        let fitting = fitting_ranks(view, &ranks, room);
        let (is_shown, mut omitted) = (|column: Option<&str>| rank_of(&ranks, column) < fitting, 0);
        // Where both have a window, that of the events is set last and so is shown.
        for shown in view.graded.iter().chain(&view.versions) {
            let version = shown.version.as_deref().unwrap_or_default();
            for (column, ratio) in &shown.ratios {
                match ranks[&**column] <= room / 2 / view.versions.len().max(1) {
                    true => self.drift_ratio.with_label_values(&[model, version, column]).set(*ratio),
                    false => omitted += 1,
                }
            }
            for block in &shown.blocks {
                let window = Span(block.window.end.0 - block.window.start.0).to_string();
                self.window_events.with_label_values(&[model, version, &window]).set(block.window.events as f64);
                for figure in &block.figures {
                    match is_shown(figure.column.as_deref()) {
                        true => self.figure([model, version, &window], figure),
                        false => omitted += series_of(figure),
                    }
                }
            }
        }
        self.omitted.with_label_values(&[model]).set(omitted as f64);
    }

    fn figure(&self, [model, version, window]: [&str; 3], figure: &Figure) {
        let Figure { metric, column, value: Some(value), lower, upper, .. } = figure else { return };
        let labels = [model, version, window, metric, column.as_deref().unwrap_or_default()];
        self.value.with_label_values(&labels).set(*value);
        let nearer = lower.iter().chain(upper).min_by(|a, b| (*a - value).abs().total_cmp(&(*b - value).abs()));
        nearer.into_iter().for_each(|&threshold| self.threshold.with_label_values(&labels).set(threshold));
    }

    fn comparison(&self, model: &str, comparison: &Comparison) {
        comparison.winner.iter().for_each(|winner| self.winner.with_label_values(&[model, winner]).set(1.0));
        for Pairing { versions: [baseline, version], figures, .. } in &comparison.pairs {
            for Contrast { metric, difference, interval, .. } in figures {
                let bounds = interval.iter().flat_map(|&[lower, upper]| [("lower", lower), ("upper", upper)]);
                for (bound, value) in bounds.chain([("estimate", *difference)]) {
                    self.difference.with_label_values(&[model, version, baseline, metric, bound]).set(value);
                }
            }
        }
    }
}

/// Each column's place by drift, from 1 for the worst.
fn column_ranks(view: &View) -> BTreeMap<&str, usize> {
    let mut ratios: Vec<_> = view.graded.iter().chain(&view.versions).flat_map(|shown| &shown.ratios).collect();
    ratios.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut ranks = BTreeMap::new();
    for (column, _) in ratios {
        let next = ranks.len() + 1;
        ranks.entry(&**column).or_insert(next);
    }
    ranks
}

/// The figures of the whole model come before those of any column.
fn rank_of(ranks: &BTreeMap<&str, usize>, column: Option<&str>) -> usize {
    column.and_then(|column| ranks.get(column)).copied().unwrap_or_default()
}

fn series_of(figure: &Figure) -> usize {
    figure.value.map_or(0, |_| 1 + usize::from(figure.lower.or(figure.upper).is_some()))
}

/// How many ranks have room for their figures, beside the drift ratios, which may take half of it.
fn fitting_ranks(view: &View, ranks: &BTreeMap<&str, usize>, room: usize) -> usize {
    let (mut by_rank, shown) = (vec![0; ranks.len() + 1], || view.graded.iter().chain(&view.versions));
    for figure in shown().flat_map(|shown| &shown.blocks).flat_map(|block| &block.figures) {
        by_rank[rank_of(ranks, figure.column.as_deref())] += series_of(figure);
    }
    let ratios = shown().map(|shown| shown.ratios.len()).sum::<usize>().min(room / 2);
    by_rank.iter().scan(room - ratios, |left, &series| left.checked_sub(series).map(|rest| *left = rest)).count()
}

pub fn render(snapshot: &Snapshot) -> Result<String> {
    let series = Series::new()?;
    series.build.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1.0);
    snapshot.lag.into_iter().for_each(|records| series.lag.with_label_values::<&str>(&[]).set(records as f64));
    if let Some((bytes, level)) = snapshot.join {
        series.join_bytes.with_label_values::<&str>(&[]).set(bytes as f64);
        series.join_share.with_label_values::<&str>(&[]).set(0.5_f64.powi(level.into()));
    }
    series.lost.with_label_values::<&str>(&[]).inc_by(snapshot.lost_records);
    snapshot.stages.iter().for_each(|(name, stage)| series.restarts.with_label_values(&[name]).inc_by(stage.restarts));
    let blindness = snapshot.blindness();
    for cause in Blindness::ALL {
        series.blind.with_label_values(&[cause.name()]).set(blindness.contains(&cause).into());
    }
    for model in snapshot.plans.values().map(|timeline| &timeline.newest().model) {
        series.model_info.with_label_values(&[model.name.as_str(), model.task.name()]).set(1.0);
        series.interval.with_label_values(&[&model.name]).set(model.check_every.duration().as_secs_f64());
    }
    let room = limits::METRIC_SERIES / snapshot.models.keys().filter(|model| !model.is_empty()).count().max(1);
    snapshot.models.iter().for_each(|(model, status)| series.model(model, status, room));
    TextEncoder::new().encode_to_string(&series.registry.gather())
}
