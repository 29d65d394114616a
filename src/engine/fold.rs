//! Batches of events to the summaries of their panes, and to the entries that wait in the join for their labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Counts, LabelOutcome, Message, Panes, Report, Sheet, Timeline};
use crate::config::Role;
use crate::input::{Batch, value};
use crate::join::Entries;
use crate::profile::{Encoded, Profile};
use crate::quality::Truths;
use crate::review::{Picker, Position, Sample};
use crate::time::{Millis, pane_start};

pub struct Folder {
    pub panes: Panes,
    /// By model.
    entries: BTreeMap<String, Entries>,
    /// By model and pane.
    samples: BTreeMap<(String, Millis), Sample>,
}

/// The rows of a batch that share a version and a pane.
struct Run<'a> {
    version: &'a str,
    start: Millis,
    profile: &'a Arc<Profile>,
    rows: Vec<u32>,
}

fn runs<'a>(timeline: &'a Timeline, batch: &'a Batch) -> Vec<Run<'a>> {
    let Some(versions) = batch.categories(Role::Version.name()) else { return Vec::new() };
    let (times, codes) = (batch.times.values(), versions.codes.values());
    let (mut by_pane, mut first) = (BTreeMap::<(u32, Millis), Vec<u32>>::new(), 0);
    while let Some((&time, &code)) = times.get(first).zip(codes.get(first)) {
        let pane = timeline.at(time).pane();
        let span = pane_start(time, pane)..pane_start(time, pane) + pane;
        let length = times[first..]
            .iter()
            .zip(&codes[first..])
            .take_while(|&(time, &other)| other == code && span.contains(time))
            .count();
        by_pane.entry((code, span.start)).or_default().extend(first as u32..(first + length) as u32);
        first += length;
    }
    let run = |((code, start), rows)| {
        let version = value::whole_number(versions.name(code).unwrap_or_default());
        Run { version, start, profile: &timeline.at(start).edition(version).profile, rows }
    };
    let mut runs: Vec<_> = by_pane.into_iter().map(run).collect();
    runs.sort_by_key(|run| run.profile.id);
    runs
}

impl Folder {
    pub fn new(most_bytes: usize) -> Self {
        Self { panes: Panes::new(most_bytes), entries: BTreeMap::new(), samples: BTreeMap::new() }
    }

    fn entries(&mut self, timeline: &Timeline) -> &mut Entries {
        self.entries.entry(timeline.name().to_owned()).or_insert_with(|| Entries::new(timeline.name()))
    }

    /// Every event of the batch must have a time.
    pub fn add(&mut self, timeline: &Timeline, batch: &Batch, counts: &mut Counts) {
        self.add_from(None, timeline, batch, counts);
    }

    /// With the topic and the position of each row, it also draws the sample for review.
    pub fn add_from(
        &mut self,
        origin: Option<(&str, &[Position])>,
        timeline: &Timeline,
        batch: &Batch,
        counts: &mut Counts,
    ) {
        let truths = Truths::of(batch);
        for runs in runs(timeline, batch).chunk_by(|a, b| a.profile.id == b.profile.id) {
            let profile @ Profile { id, basis, .. } = &**runs[0].profile;
            let encoded = basis.encode(batch);
            let reviewed = origin.zip(timeline.newest().model.review.as_ref());
            let picker = reviewed.map(|((topic, positions), settings)| Picker {
                settings,
                profile,
                batch,
                encoded: &encoded,
                topic,
                positions,
            });
            let picker = picker.map(|picker| (picker.doubts(), picker));
            for run in runs {
                if let Some((doubts, picker)) = &picker {
                    picker.pick(
                        run.version,
                        &run.rows,
                        doubts,
                        self.samples.entry((timeline.name().to_owned(), run.start)).or_default(),
                    );
                }
                encoded.add(
                    &run.rows,
                    self.panes.open(timeline.name(), run.version, *id, Sheet::Events, run.start, basis.shape.cells()),
                );
                let Some(scorecard) = &basis.scorecard else { continue };
                let joins = timeline.at(run.start).model.labels.topic.is_some();
                let summary = self.panes.open(
                    timeline.name(),
                    run.version,
                    *id,
                    Sheet::Labels,
                    run.start,
                    scorecard.shape.cells(),
                );
                let tallied = encoded.add_outcomes(&run.rows, &truths, !joins, summary);
                counts.label(LabelOutcome::Inline, tallied);
                counts.label(
                    LabelOutcome::Unusable,
                    run.rows.iter().filter_map(|&row| truths.row(row)).count() as u64 - tallied,
                );
                if joins {
                    self.forward(timeline, batch, &encoded, run, &truths, counts);
                }
            }
        }
    }

    fn forward(
        &mut self,
        timeline: &Timeline,
        batch: &Batch,
        encoded: &Encoded,
        run: &Run,
        truths: &Truths,
        counts: &mut Counts,
    ) {
        let (Some(answers), Some(ids)) = (&encoded.answers, batch.texts(Role::Id.name())) else { return };
        let rows: Vec<u32> = run.rows.iter().copied().filter(|&row| truths.row(row).is_none()).collect();
        let mut slices: BTreeMap<u32, Vec<u16>> = BTreeMap::new();
        for (slice, rows) in encoded.by_segment(&rows) {
            rows.into_iter().for_each(|row| slices.entry(row).or_default().push(slice as u16));
        }
        let entries = self.entries(timeline);
        for (row, (answer, _)) in rows.into_iter().filter_map(|row| Some((row, answers.row(row)?))) {
            let (slices, time) = (slices.get(&row).map_or(&[][..], Vec::as_slice), batch.times.value(row as usize));
            match ids.value(row as usize) {
                "" => counts.label(LabelOutcome::PredictionWithoutId, 1),
                id => entries.push_prediction(id, time, (run.profile.id, run.version), slices, answer),
            }
        }
    }

    /// Takes a batch of labels that came apart from their predictions.
    pub fn add_labels(&mut self, timeline: &Timeline, batch: &Batch, counts: &mut Counts) {
        let (truths, entries) = (Truths::of(batch), self.entries(timeline));
        // A label such as "pending" must not take the place of the real one.
        let is_usable = |truth: &&[f64]| {
            timeline
                .newest()
                .profiles()
                .flat_map(|profile| &profile.basis.scorecard)
                .any(|scorecard| scorecard.accepts(truth))
        };
        for (row, (id, &time)) in
            (0..).zip(batch.texts(Role::Id.name()).into_iter().flatten().zip(batch.times.values()))
        {
            match id.filter(|id| !id.is_empty()).zip(truths.row(row).filter(is_usable)) {
                Some((id, truth)) => entries.push_label(id, time, truth),
                None => counts.label(LabelOutcome::Unusable, 1),
            }
        }
    }

    /// A large sample goes as several that merge to it, so that each fits in a record.
    pub fn take_samples(&mut self) -> impl Iterator<Item = Message> + use<> {
        std::mem::take(&mut self.samples).into_iter().flat_map(|((model, start), sample)| {
            sample
                .split()
                .map(move |piece| Message::Report { model: model.clone(), report: Report::Sample(start, piece) })
        })
    }

    pub fn entry_bytes(&self) -> usize {
        self.entries.values().map(Entries::bytes).sum()
    }

    pub fn take_entries(&mut self) -> impl Iterator<Item = Entries> + use<> {
        std::mem::take(&mut self.entries).into_values()
    }
}
