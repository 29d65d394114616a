//! The Prometheus series, made afresh for each scrape so that none outlives what it describes.

use prometheus::core::Collector;
use prometheus::{GaugeVec, IntCounterVec, Opts, Registry, Result, TextEncoder};

use super::board::{ModelStatus, Snapshot};
use crate::engine::View;
use crate::engine::clock::{NEVER, Time};
use crate::results::{Figure, segment_name};
use crate::time::Span;

struct Series {
    registry: Registry,
    events: IntCounterVec,
    refusals: IntCounterVec,
    labels: IntCounterVec,
    restarts: IntCounterVec,
    lost: IntCounterVec,
    after_check: IntCounterVec,
    join_bytes: GaugeVec,
    join_share: GaugeVec,
    alert: GaugeVec,
    drift_ratio: GaugeVec,
    value: GaugeVec,
    threshold: GaugeVec,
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
            build: gauge("build_info", "The version of driftline.", &["version"])?,
            registry,
        })
    }

    fn model(&self, model: &str, status: &ModelStatus) {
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
        }
        for (outcome, &labels) in &status.counts.labels {
            self.labels.with_label_values(&[model, outcome.name()]).inc_by(labels);
        }
        if let Some(Time::Until(time)) = status.time.filter(|&time| time != Time::Until(NEVER)) {
            self.watermark.with_label_values(&[model]).set(time as f64 / 1e3);
        }
        status.view.iter().for_each(|view| self.view(model, view));
    }

    fn view(&self, model: &str, view: &View) {
        self.last_check.with_label_values(&[model]).set(view.checked_at.0 as f64 / 1e3);
        for alert in &view.incidents {
            let segment: String = alert.segment.iter().map(|(column, value)| segment_name(column, value)).collect();
            let version = alert.version.as_deref().unwrap_or_default();
            self.alert
                .with_label_values(&[model, version, &segment, alert.kind.name(), alert.severity.name()])
                .set(1.0);
        }
        // Where both have a window, that of the events is set last and so is shown.
        for shown in view.graded.iter().chain(&view.versions) {
            let version = shown.version.as_deref().unwrap_or_default();
            shown
                .ratios
                .iter()
                .for_each(|(column, ratio)| self.drift_ratio.with_label_values(&[model, version, column]).set(*ratio));
            for block in &shown.blocks {
                let window = Span(block.window.end.0 - block.window.start.0).to_string();
                self.window_events.with_label_values(&[model, version, &window]).set(block.window.events as f64);
                for Figure { metric, column, value, lower, upper, .. } in &block.figures {
                    let (Some(value), labels) =
                        (*value, [model, version, &window, metric, column.as_deref().unwrap_or_default()])
                    else {
                        continue;
                    };
                    self.value.with_label_values(&labels).set(value);
                    let nearer =
                        lower.iter().chain(upper).min_by(|a, b| (*a - value).abs().total_cmp(&(*b - value).abs()));
                    nearer.into_iter().for_each(|&threshold| self.threshold.with_label_values(&labels).set(threshold));
                }
            }
        }
    }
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
    snapshot.models.iter().for_each(|(model, status)| series.model(model, status));
    TextEncoder::new().encode_to_string(&series.registry.gather())
}
