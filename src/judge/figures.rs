//! The rows of the results, with the same verdict as the alerts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Memory;
use super::gauge::{Gauge, Standing};
use super::hearing::Hearing;
use crate::alerts::Kind;
use crate::checks::{Listing, Signal, with_sides};
use crate::results::{Block, Figure, Status, segment_name};
use crate::stats::distance;

/// The half-width of the reconstruction error's confidence band, in standard errors.
const BAND: f64 = 3.0;

fn is_drift(signal: &Signal) -> bool {
    matches!(signal.kind, Kind::FeatureDrift | Kind::PredictionDrift)
}

fn worst(statuses: impl Iterator<Item = Status>) -> Status {
    let order =
        |status: &Status| [Status::Insufficient, Status::Ok, Status::Alert].iter().position(|known| known == status);
    statuses.max_by_key(order).unwrap_or(Status::Insufficient)
}

impl Hearing<'_> {
    pub fn blocks(&self, memory: &Memory) -> Vec<Block> {
        let block = |slice: usize, window: usize| {
            let mut figures = self.judged_figures(slice, window, memory);
            if slice == 0 && self.judge.signals.iter().any(is_drift) {
                figures.extend(
                    self.distances(window, memory)
                        .into_iter()
                        .chain(self.own_pca(window, &figures))
                        .collect::<Vec<_>>(),
                );
            }
            let segment = self.judge.profile.basis.segment_of(slice).map(|(column, value)| segment_name(column, value));
            Block { segment, window: self.slices[slice].sights[window].window_span(self.judge), figures }
        };
        (0..self.slices.len())
            .flat_map(|slice| (0..self.judge.windows.len()).map(move |window| block(slice, window)))
            .collect()
    }

    /// The signals that decide something in a slice, with their gauges in one window.
    fn listed(&self, slice: usize, window: usize) -> impl Iterator<Item = (&Signal, &Gauge)> {
        let gauges = self.judge.signals.iter().zip(&self.slices[slice].gauges);
        gauges
            .filter(move |(signal, _)| slice > 0 || signal.in_whole)
            .filter_map(move |(signal, gauges)| Some((signal, gauges.get(window)?)))
    }

    fn figure(&self, slice: usize, window: usize, signal: &Signal, gauge: &Gauge, memory: &Memory) -> Figure {
        let (trouble, is_muted) = (memory.troubles.get(&(slice, signal.key)), self.judge.is_muted(signal, self.now));
        let alerts = trouble.is_some_and(|trouble| gauge.ratio() > 1.0 || trouble.window == window) && !is_muted;
        let status = match gauge.standing {
            Standing::Insufficient => Status::Insufficient,
            _ if alerts => Status::Alert,
            _ => Status::Ok,
        };
        let has_say = gauge.standing == Standing::Judged && !is_muted && (alerts || gauge.ratio() <= 1.0);
        let threshold = |direction: f64| {
            let (reading, limit) =
                (gauge.reading.filter(|_| has_say)?, Some(gauge.limit(direction)).filter(|limit| limit.is_finite())?);
            Some(signal.fixed.unwrap_or_else(|| reading.scale.value(direction * limit)))
        };
        let value = gauge.reading.map(|reading| reading.value);
        Figure {
            value,
            lower: threshold(-1.0),
            upper: threshold(1.0),
            ..Figure::new(signal.metric, signal.label.clone(), status)
        }
    }

    fn judged_figures(&self, slice: usize, window: usize, memory: &Memory) -> Vec<Figure> {
        let listed: Vec<_> = self.listed(slice, window).collect();
        let together = |a: &(&Signal, &Gauge), b: &(&Signal, &Gauge)| {
            a.0.listing == Listing::Worst && (a.0.metric, &a.0.label) == (b.0.metric, &b.0.label)
        };
        let figure = |run: &[(&Signal, &Gauge)]| {
            let size = |(signal, gauge): &&(&Signal, &Gauge)| match gauge.reading {
                Some(_) if self.judge.is_muted(signal, self.now) => 0.0,
                Some(_) => gauge.ratio() + f64::from(u8::from(memory.troubles.contains_key(&(slice, signal.key)))),
                None => -1.0,
            };
            let &(signal, gauge) =
                if let [only] = run { only } else { run.iter().max_by(|a, b| size(a).total_cmp(&size(b)))? };
            let mut figure = self.figure(slice, window, signal, gauge, memory);
            if !signal.decides {
                let deciding = listed.iter().filter(|(other, _)| other.decides && other.kind == signal.kind);
                figure.status =
                    worst(deciding.map(|&(other, gauge)| self.figure(slice, window, other, gauge, memory).status));
            }
            let is_blank =
                slice > 0 && signal.listing == Listing::Sparse && figure.value.is_none_or(|value| value == 0.0);
            (!is_blank || figure.status == Status::Alert).then_some(figure)
        };
        listed.chunk_by(together).filter_map(figure).collect()
    }

    /// The distances that decide nothing. They compare with the whole reference, and carry their column's verdict.
    fn distances(&self, window: usize, memory: &Memory) -> Vec<Figure> {
        let mut deciding: BTreeMap<usize, Vec<Figure>> = BTreeMap::new();
        for (signal, gauge) in self.listed(0, window).filter(|(signal, _)| is_drift(signal)) {
            deciding.entry(signal.columns[0]).or_default().push(self.figure(0, window, signal, gauge, memory));
        }
        let (cells, reference) = (&self.slices[0].sights[window].cells, &self.judge.norms[0].reference);
        let of_column = |(index, deciding): (usize, Vec<Figure>)| {
            let (column, status) =
                (&self.judge.profile.basis.columns[index], worst(deciding.iter().map(|figure| figure.status)));
            let applies = |distance: &&distance::Distance| {
                (!distance.numeric_only || column.bins().is_some())
                    && deciding.iter().all(|figure| figure.metric != distance.name)
            };
            with_sides(column.read(cells), column.read(reference), true, |sides| {
                let figure = |distance: &distance::Distance| Figure {
                    value: distance.between(sides),
                    ..Figure::new(distance.name, deciding[0].column.clone(), status)
                };
                distance::ALL.into_iter().filter(applies).map(figure).collect::<Vec<_>>()
            })
        };
        deciding.into_iter().flat_map(of_column).collect()
    }

    /// Each group's confidence band, and the window's own PCA beside the reference's.
    fn own_pca(&self, window: usize, judged: &[Figure]) -> Vec<Figure> {
        let cells = &self.slices[0].sights[window].cells;
        let of_group = |(group, reference): (&Arc<crate::profile::group::Group>, &Option<crate::stats::pca::Pca>)| {
            let label: Option<Arc<str>> = group.name.as_deref().map(Arc::from);
            let is_own = |figure: &&Figure| {
                figure.column == label && matches!(&*figure.metric, "pca_reconstruction_error" | "correlation_change")
            };
            let status = worst(judged.iter().filter(is_own).map(|figure| figure.status));
            let own = reference
                .as_ref()
                .filter(|_| cells[0] > 1.0)
                .and_then(|reference| Some(group.own_pca(cells)?.first(reference.components.len())));
            let figures = [
                ("pca_reconstruction_error_band", (cells[0] > 0.0).then(|| BAND * group.error.sd / cells[0].sqrt())),
                ("pca_explained_variance", own.as_ref().map(|own| own.shares.iter().sum())),
                ("pca_rotation", own.as_ref().zip(reference.as_ref()).map(|(own, reference)| own.rotation(reference))),
            ];
            figures.map(|(metric, value)| Figure { value, ..Figure::new(metric, label.clone(), status) })
        };
        let groups = &self.judge.profile.basis.groups;
        let reference = &self.judge.norms[0].reference;
        let references = self
            .judge
            .reference_pcas
            .get_or_init(|| groups.iter().map(|group| Some(group.own_pca(reference)?.leading())).collect());
        groups.iter().zip(references).flat_map(of_group).collect()
    }

    /// From the shortest window that can tell, unless quality is in trouble.
    pub fn reassurance(&self, memory: &Memory) -> Option<String> {
        let is_quality = |signal: &Signal| matches!(signal.kind, Kind::Performance | Kind::EstimatedPerformance);
        let mut signals =
            self.judge.signals.iter().zip(&self.slices[0].gauges).filter(|(signal, _)| is_quality(signal));
        let is_troubled = signals.clone().any(|(signal, _)| memory.troubles.contains_key(&(0, signal.key)));
        let judged = |gauges: &[Gauge]| gauges.iter().find(|gauge| gauge.standing == Standing::Judged)?.reading;
        signals.find_map(|(signal, gauges)| signal.measure.reassure(&judged(gauges)?)).filter(|_| !is_troubled)
    }

    /// Above 1 exactly while a column of the whole model is in trouble and not muted.
    pub fn ratios(&self, memory: &Memory) -> Vec<(Arc<str>, f64)> {
        let mut ratios: BTreeMap<usize, (Arc<str>, f64)> = BTreeMap::new();
        for (signal, gauges) in self.judge.signals.iter().zip(&self.slices[0].gauges) {
            let (Some(label), &[column], false) =
                (&signal.label, signal.columns.as_slice(), self.judge.is_muted(signal, self.now))
            else {
                continue;
            };
            let judged = gauges
                .iter()
                .filter(|gauge| gauge.standing == Standing::Judged)
                .map(Gauge::ratio)
                .filter(|&ratio| ratio <= 1.0);
            let standing = memory.troubles.get(&(0, signal.key)).map(|trouble| trouble.finding.ratio);
            if let Some(ratio) = standing.or(judged.reduce(f64::max)) {
                let (_, worst) = ratios.entry(column).or_insert((label.clone(), ratio));
                *worst = worst.max(ratio);
            }
        }
        ratios.into_values().collect()
    }
}
