//! The rules of the join. It does no I/O but through the ledger that it is handed.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use super::{Entries, Entry, Prediction};
use crate::engine::{Counts, LabelOutcome, Message, Panes, Sheet, Timeline};
use crate::input::value::NO_TIME;
use crate::limits;
use crate::time::{HOUR, Millis, pane_start};

/// Versions answer one request within this time of each other. Further apart, the id has been used again.
const SHADOW_LAG: u64 = HOUR as u64;

/// What has been seen, by id.
pub trait Ledger {
    /// Gives `each` every stored entry of an id, with its position.
    fn find(&mut self, id: u64, each: impl FnMut(u64, Entry)) -> io::Result<()>;
    fn insert(&mut self, position: u64, entry: Entry) -> io::Result<()>;
}

/// One id in `2^level` is joined, by how much of its disk budget the store has used. Each level halves the growth, so
/// the store levels off under its budget at any event rate.
pub fn sampling_level(used_share: f64) -> u8 {
    ((used_share - 0.5) * 32.0).clamp(0.0, 24.0).ceil() as u8
}

pub struct Joiner {
    panes: Panes,
    counts: BTreeMap<String, Counts>,
    partners: Partners,
}

/// The other halves of an entry's pairs: a prediction's label, or a label's prediction from each version.
#[derive(Default)]
struct Partners {
    /// The position and the time of each, and where its body lies in `bodies`.
    found: Vec<(u64, Millis, Range<usize>)>,
    bodies: Vec<u8>,
}

impl Partners {
    fn clear(&mut self) {
        self.found.clear();
        self.bodies.clear();
    }

    /// Of two from one version, the later is kept.
    fn offer(&mut self, at: u64, entry: Entry) {
        let rival = self.entries(entry.key).position(|known| known.version() == entry.version());
        let offered = (at, entry.time, self.bodies.len()..self.bodies.len() + entry.body.len());
        self.bodies.extend_from_slice(entry.body);
        match rival {
            Some(rival) if self.found[rival].0 > at => {}
            Some(rival) => self.found[rival] = offered,
            None => self.found.push(offered),
        }
        // The order in which a ledger finds them depends on what it has written to disk.
        self.found.sort_unstable_by_key(|&(at, _, _)| at);
    }

    fn entries(&self, key: u64) -> impl Iterator<Item = Entry<'_>> {
        self.found.iter().map(move |(_, time, body)| Entry { key, time: *time, body: &self.bodies[body.clone()] })
    }
}

impl Joiner {
    pub fn new(most_bytes: usize) -> Self {
        Self { panes: Panes::new(most_bytes), counts: BTreeMap::new(), partners: Partners::default() }
    }

    /// Takes entries whose positions count up from `first`. Without a timeline they are only stored: that is how a
    /// ledger is rebuilt from what has been tallied already.
    pub fn take(
        &mut self,
        entries: &Entries,
        first: u64,
        max_delay: Millis,
        level: u8,
        timeline: Option<&Timeline>,
        ledger: &mut impl Ledger,
    ) -> io::Result<()> {
        let mut counts = Counts::default();
        for (position, entry) in (first..).zip(entries.iter()) {
            // An id may be used again once its earlier entry is too old to pair with anything.
            let is_near = |other: &Entry| {
                entry.time == NO_TIME || other.time == NO_TIME || entry.time.abs_diff(other.time) <= max_delay as u64
            };
            let (mut is_stored, mut is_duplicate, mut is_expired) = (false, false, false);
            self.partners.clear();
            let mut versions = 0;
            ledger.find(entry.id(), |at, other| match other.key == entry.key {
                true if at == position => is_stored = true,
                _ if at > position => {}
                true if !is_near(&other) => {}
                true => {
                    versions += 1;
                    let is_shadow = other.version() != entry.version() && entry.time.abs_diff(other.time) <= SHADOW_LAG;
                    is_duplicate |= !is_shadow || versions >= limits::VERSIONS;
                }
                false if !is_near(&other) => is_expired = true,
                false => self.partners.offer(at, other),
            })?;
            let has_partner = !self.partners.found.is_empty();
            let is_sampled = is_stored || has_partner || (entry.id() >> 32).trailing_zeros() >= u32::from(level);
            if is_sampled && !is_stored && !is_duplicate {
                ledger.insert(position, entry)?;
            }
            let Some(timeline) = timeline else { continue };
            let (is_usable, mut is_tallied) = (!is_duplicate && is_sampled, false);
            if is_usable && entry.is_label() {
                for prediction in self.partners.entries(entry.key ^ 1) {
                    is_tallied |= tally(&mut self.panes, timeline, prediction, Some(entry), false);
                }
            } else if is_usable {
                is_tallied = tally(&mut self.panes, timeline, entry, self.partners.entries(entry.key ^ 1).next(), true);
            }
            let outcome = match (entry.is_label(), has_partner) {
                (true, _) if is_duplicate => LabelOutcome::Duplicate,
                (false, _) if is_duplicate => LabelOutcome::RepeatedPrediction,
                (_, true) if !is_tallied => LabelOutcome::Unusable,
                (true, true) => LabelOutcome::Joined,
                // The label was counted with the first version's prediction.
                (false, true) if versions > 0 => continue,
                (false, true) => LabelOutcome::JoinedEarly,
                (true, false) if is_expired => LabelOutcome::TooLate,
                (true, false) if is_sampled => LabelOutcome::Early,
                (true, false) => LabelOutcome::SampledOut,
                (false, false) => continue,
            };
            counts.label(outcome, 1);
        }
        if counts != Counts::default() {
            self.counts.entry(entries.model.clone()).or_default().merge(&counts);
        }
        Ok(())
    }

    pub fn has_overflowed(&self) -> bool {
        self.panes.has_overflowed()
    }

    /// Everything tallied since the last flush.
    pub fn flush(&mut self) -> Vec<Message> {
        let counts =
            std::mem::take(&mut self.counts).into_iter().map(|(model, counts)| Message::Counts { model, counts });
        self.panes.take_all().into_iter().map(Message::Part).chain(counts).collect()
    }
}

/// Tallies a pair under the pane of its prediction, to count from the pane in which the label arrived. Where a label
/// is assumed, a new prediction is tallied with that, and a real label takes its place. False if the label is of no use.
fn tally(panes: &mut Panes, timeline: &Timeline, prediction: Entry, label: Option<Entry>, is_new: bool) -> bool {
    let plan = timeline.at(prediction.time);
    if label.is_none() && plan.model.labels.assume.is_none() {
        return false;
    }
    let Some(Prediction { profile, version, slices, answer }) = prediction.prediction() else { return false };
    let own = &plan.edition(version).profile;
    let Some(scorecard) = own.basis.scorecard.as_ref().filter(|_| own.id == profile) else { return false };
    let start = pane_start(prediction.time, plan.pane());
    let mut add = |arrival: Millis, truth: &[f64], sign: i64| {
        let sheet = Sheet::Arriving(pane_start(arrival.max(start), plan.pane()));
        let cells = &mut panes.open(timeline.name(), version, profile, sheet, start, scorecard.shape.cells()).cells;
        let slices = [0].iter().chain(&slices).filter(|&&slice| slice < scorecard.shape.slices);
        slices
            .filter(|&&slice| scorecard.add_label(&answer, truth, sign, &mut cells[scorecard.shape.slice(slice)]))
            .count()
            > 0
    };
    if let Some(assumed) = scorecard.assumed.as_ref().filter(|_| is_new) {
        add(start, assumed, 1);
    }
    let Some(label) = label.filter(|label| add(label.time, &label.truth(), 1)) else { return false };
    scorecard.assumed.iter().all(|assumed| add(label.time, assumed, -1))
}
