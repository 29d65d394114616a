//! Reaches a verdict on every signal, and says what is to blame. `docs/alerts.md` tells how, in plain terms.

mod blame;
mod budget;
mod course;
mod figures;
mod gauge;
mod habits;
mod hearing;
mod learning;
mod limits;
mod memory;
mod picture;
mod portrait;
mod projection;
mod scatter;
mod sight;
mod trouble;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use self::budget::Deviates;
use self::hearing::Hearing;
pub use self::memory::Memory;
use self::picture::Backdrop;
pub use self::picture::Picture;
pub use self::portrait::{Axis, Portrait};
pub use self::projection::{Correlation, Projection};
pub use self::scatter::{Scatter, is_stretch, with_peaks};
use self::sight::Norm;
use crate::alerts::{Concern, Kind, WindowSpan};
use crate::checks::Signal;
use crate::codec::fingerprint;
use crate::config::ModelConfig;
use crate::profile::track::{Evidence, Track};
use crate::profile::{Profile, Shape};
use crate::results::Block;
use crate::stats::pca::Pca;
use crate::summary::Windows;
use crate::time::{Calendar, DAY, Millis};

pub struct Judge {
    profile: Arc<Profile>,
    signals: Vec<Signal>,
    by_key: BTreeMap<u64, usize>,
    shape: Shape,
    evidence: Evidence,
    /// Whether it judges summaries of labels.
    has_labels: bool,
    norms: Vec<Norm>,
    /// For each group, the leading components of the reference's normal scores.
    reference_pcas: OnceLock<Vec<Option<Pca>>>,
    backdrop: OnceLock<Backdrop>,
    /// For each signal, the reference's inflation.
    inflation: Vec<f64>,
    deviates: Deviates,
    pane: Millis,
    windows: Vec<Millis>,
    lengths: BTreeSet<Millis>,
    calendar: Calendar,
    effect_factor: f64,
    off: BTreeSet<Kind>,
    /// For each column, the end of its muting and its weight among the causes.
    muted_until: Vec<Millis>,
    importance: Vec<f64>,
}

/// The outcome of one check.
pub struct Assessment {
    pub concerns: Vec<Concern>,
    /// The kinds and segments with troubles that are muted, switched off or covered by the whole model's incident.
    pub silenced: BTreeSet<(Kind, Option<(String, String)>)>,
    /// The segments that have had no event in the longest window, although the model has.
    pub deserted: BTreeSet<Option<(String, String)>>,
    /// The start of the first pane that was judged against this profile.
    pub since: Millis,
    /// Whether any window had events enough.
    pub judged: bool,
    pub newest: WindowSpan,
    /// What the whole model's quality is, when it could be judged and is normal.
    pub steady: Option<String>,
    /// Empty unless figures were asked for.
    pub blocks: Vec<Block>,
    /// Each column's worst figure over its threshold.
    pub ratios: Vec<(Arc<str>, f64)>,
}

impl Judge {
    pub fn new(profile: &Arc<Profile>, track: &Track, signals: Vec<Signal>, model: &ModelConfig) -> Self {
        let keys: Vec<u64> = signals.iter().map(|signal| signal.key).collect();
        let (pane, windows) =
            (model.check_every.0, model.window_lengths().iter().map(|window| window.0).collect::<Vec<_>>());
        let pasts = windows.iter().filter_map(|&window| limits::past_reach(pane, window));
        let settings =
            || profile.basis.columns.iter().map(|column| model.columns.get(&column.name).cloned().unwrap_or_default());
        Self {
            profile: profile.clone(),
            by_key: keys.iter().copied().zip(0..).collect(),
            shape: track.shape,
            evidence: track.evidence,
            has_labels: signals.iter().any(|signal| signal.kind.needs_labels()),
            norms: Norm::all(track, &keys),
            reference_pcas: OnceLock::new(),
            backdrop: OnceLock::new(),
            inflation: keys.iter().map(|key| track.inflation.get(key).map_or(1.0, |&factor| factor.into())).collect(),
            deviates: budget::deviates(
                &signals,
                track.shape.slices - 1,
                pane,
                &windows,
                model.alerts.false_alarms_per_year,
            ),
            signals,
            pane,
            // Two panes are always kept, to learn from their difference.
            lengths: windows
                .iter()
                .copied()
                .chain(pasts)
                .chain((windows.last() == Some(&pane)).then_some(2 * pane))
                .collect(),
            windows,
            calendar: Calendar::named_or_utc(&model.timezone),
            effect_factor: model.alerts.sensitivity.effect_factor(),
            off: model.alerts.off.clone(),
            muted_until: settings().map(|column| column.mute_until.map_or(Millis::MIN, |until| until.0)).collect(),
            importance: blame::weights(&settings().map(|column| column.importance).collect::<Vec<_>>()),
        }
    }

    /// Moves the windows to end at `end` and judges them.
    pub fn check(&self, windows: &mut Windows, end: Millis, memory: &mut Memory, with_figures: bool) -> Assessment {
        windows.advance(end, &self.lengths, self.shape);
        let signals = fingerprint(&(
            self.by_key.len(),
            self.signals.iter().fold(0_u64, |all, signal| all.rotate_left(7) ^ signal.key),
        ));
        if memory.signals != signals {
            memory.troubles.retain(|(_, key), _| self.by_key.contains_key(key));
            (memory.signals, memory.scatter, memory.habits) = (signals, Scatter::default(), Default::default());
        }
        let is_new = memory.until.replace(end).is_none_or(|until| until < end);
        let hearing = Hearing::hold(self, windows, memory, with_figures);
        let is_empty =
            |slice: usize| hearing.slices[slice].sights.last().is_some_and(|longest| longest.cells[0] == 0.0);
        let is_deserted = |slice: usize| is_empty(slice) && !is_empty(0);
        memory.troubles.retain(|&(slice, _), _| !is_deserted(slice));
        let deserted =
            (1..self.shape.slices).filter(|&slice| is_deserted(slice)).map(|slice| self.segment(slice)).collect();
        let (concerns, silenced) = hearing.blame(memory);
        let (blocks, ratios) =
            if with_figures { (hearing.blocks(memory), hearing.ratios(memory)) } else { Default::default() };
        if is_new {
            hearing.learn(memory);
        }
        let whole = &hearing.slices[0];
        let judged = whole.sights.iter().any(|sight| sight.cells[0] >= crate::checks::FEWEST_ROWS);
        Assessment {
            concerns,
            silenced,
            deserted,
            since: memory.since.unwrap_or(end),
            judged,
            newest: whole.sights[0].window_span(self),
            steady: hearing.reassurance(memory),
            blocks,
            ratios,
        }
    }

    /// How far back from their end the windows reach.
    pub fn reach(&self) -> Millis {
        self.lengths.last().copied().unwrap_or_default()
    }

    fn has_day_window(&self) -> bool {
        self.windows.last().is_some_and(|&longest| longest >= DAY)
    }

    fn segment(&self, slice: usize) -> Option<(String, String)> {
        self.profile.basis.segment_of(slice).map(|(column, value)| (column.to_owned(), value.to_owned()))
    }

    /// Within a segment, the column that defines it has nothing to show.
    fn applies(&self, signal: &Signal, slice: usize) -> bool {
        slice == 0 || (signal.in_segments && signal.columns != [self.profile.basis.segments[slice - 1].column])
    }

    fn is_muted(&self, signal: &Signal, now: Millis) -> bool {
        self.off.contains(&signal.kind) || signal.columns.iter().any(|&column| now <= self.muted_until[column])
    }
}
