//! The fold stage: prediction topics in, summaries and watermarks out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use rdkafka::Offset;

use super::chunks::RECORD_BYTES;
use super::client::{Partition, Throttle, look_up, partition_count};
use super::join;
use super::member::{Flow, Member, Stage};
use super::outbox::Outbox;
use super::reader::Content;
use super::service::Shared;
use crate::codec;
use crate::config::Start;
use crate::engine::clock::{Mark, NEVER, Progress};
use crate::engine::{Intake, Message, Plans};
use crate::input::Reason;
use crate::time::{DAY, Millis, SECOND, wall_clock};

const FLUSH_EVERY: Millis = SECOND;
/// A pane that closes is flushed at once, but in a backlog no more often than this.
const FLUSH_AT_MOST_EVERY: Millis = 250;
const READ_WAIT: Duration = Duration::from_millis(100);

pub struct Fold<'a> {
    shared: &'a Shared,
    plans: Arc<Plans>,
    intakes: BTreeMap<String, Intake>,
    feeds: BTreeMap<Partition, Feed>,
    flushed_at: Millis,
    throttles: BTreeMap<Reason, Throttle>,
}

/// An owned partition.
struct Feed {
    mark: Mark,
    flushed_watermark: Millis,
    /// Its watermark when it last was caught up. Labels come in any order, so a backlog of them vouches for no time.
    settled_watermark: Millis,
    /// Where it ended, and when that was asked. Reading past there shows that it was caught up then.
    end: Option<(i64, Millis)>,
    /// Where `--until-end` stops.
    last: Option<i64>,
}

/// The note beside a committed offset.
#[derive(serde::Serialize, serde::Deserialize)]
struct Note {
    watermark: Millis,
    last_event: Millis,
}

impl<'a> Fold<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        let (plans, _) = shared.plans.latest();
        Self {
            shared,
            plans,
            intakes: BTreeMap::new(),
            feeds: BTreeMap::new(),
            flushed_at: NEVER,
            throttles: BTreeMap::new(),
        }
    }

    fn adopt(&mut self, plans: Arc<Plans>) {
        self.intakes = self
            .feeds
            .keys()
            .map(|(topic, _)| topic)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|topic| (topic.clone(), Intake::new(&plans, topic)))
            .collect();
        self.plans = plans;
    }

    /// Where to begin in partitions that the group has never read.
    fn first_offsets(&self, unread: &[&Partition], is_first_start: bool) -> Result<BTreeMap<Partition, i64>> {
        let (probe, unread) = (&self.shared.probe, || unread.iter().copied());
        let longest =
            self.plans.values().map(|timeline| timeline.newest().model.longest_window()).max().unwrap_or_default();
        let since = match self.shared.cluster.0.start {
            Some(Start::Earliest) if !is_first_start || self.is_newly_deployed()? => {
                return look_up(probe, unread(), Offset::Beginning);
            }
            Some(Start::Latest) if is_first_start => return look_up(probe, unread(), Offset::End),
            _ => wall_clock() - longest,
        };
        let mut offsets = look_up(probe, unread(), Offset::End)?;
        offsets.extend(look_up(probe, unread(), Offset::Offset(since.max(0)))?);
        Ok(offsets)
    }

    /// An older deployment without offsets has lost them by being away, and has counted the old events already.
    fn is_newly_deployed(&self) -> Result<bool> {
        let plans = (self.shared.topics.plans.clone(), 0);
        Ok(look_up(&self.shared.probe, [&plans], Offset::Offset(wall_clock() - DAY))?.get(&plans) == Some(&0))
    }

    fn is_at_end(&self, member: &Member) -> bool {
        self.shared.options.until_end
            && self
                .feeds
                .iter()
                .all(|(partition, feed)| feed.last.is_some_and(|last| member.positions[partition] >= last))
    }

    fn is_due(&self, now: Millis) -> bool {
        let closes_a_pane = |(topic, intake): (&String, &Intake)| {
            let busy = || {
                self.feeds.iter().filter(|((of, _), feed)| of == topic && !feed.mark.is_idle()).map(|(_, feed)| feed)
            };
            let slowest =
                busy().map(|feed| feed.flushed_watermark).min().zip(busy().map(|feed| feed.mark.watermark).min());
            slowest.is_some_and(|(before, after)| intake.closes_a_pane(before, after))
        };
        let waited = now.saturating_sub(self.flushed_at);
        !(0..FLUSH_EVERY).contains(&waited)
            || self.intakes.values().any(Intake::has_overflowed)
            || (waited >= FLUSH_AT_MOST_EVERY && self.intakes.iter().any(closes_a_pane))
    }

    /// Finds which partitions are read to their end, and how far the others lag.
    fn probe(&mut self, member: &Member, now: Millis) -> Result<()> {
        let ends = look_up(&self.shared.probe, self.feeds.keys(), Offset::End)?;
        ensure!(
            ends.iter().all(|(partition, end)| member.positions[partition] <= *end),
            "a partition ends before what was read of it"
        );
        for (partition, feed) in &mut self.feeds {
            let (position, caught_up) = (member.positions[partition], feed.mark.caught_up);
            for asked in [None, ends.get(partition).map(|&end| (end, now))] {
                feed.end = feed.end.or(asked);
                feed.mark.caught_up =
                    feed.end.take_if(|&mut (end, _)| position >= end).map_or(feed.mark.caught_up, |(_, at)| at);
            }
            if let Some(last) = feed.last {
                // A run that is to end must not let time pass while it waits, as a live one does.
                (feed.mark.ended, feed.mark.caught_up) = (position >= last, NEVER);
            } else if feed.mark.caught_up != caught_up {
                feed.settled_watermark = feed.mark.watermark;
            }
        }
        self.shared.board.set_lag(ends.iter().map(|(partition, end)| (end - member.positions[partition]).max(0)).sum());
        Ok(())
    }
}

impl Stage for Fold<'_> {
    const NAME: &'static str = "fold";
    /// A few thousand queued records are still in the processor's cache when they are parsed. A fetch is unpacked
    /// whole, and small compressed records grow fortyfold in that, so its size is what bounds the memory.
    const SETTINGS: &'static [(&'static str, &'static str)] = &[
        ("queued.min.messages", "4000"),
        ("max.partition.fetch.bytes", "262144"),
        ("fetch.min.bytes", "131072"),
        ("fetch.wait.max.ms", "100"),
    ];
    const BATCH_RECORDS: usize = 1000;

    fn topics(&self) -> BTreeSet<String> {
        self.plans.values().flat_map(|timeline| timeline.topics()).cloned().collect()
    }

    fn restart(&mut self, member: &mut Member, committed: BTreeMap<Partition, (i64, String)>) -> Result<()> {
        let unread: Vec<_> = member.positions.keys().filter(|partition| !committed.contains_key(partition)).collect();
        let first_offsets = self.first_offsets(&unread, committed.is_empty())?;
        member.positions.extend(first_offsets);
        let lasts = look_up(
            &self.shared.probe,
            member.positions.keys().filter(|_| self.shared.options.until_end),
            Offset::End,
        )?;
        let now = wall_clock();
        let feed = |partition: &Partition| {
            let note = committed.get(partition).and_then(|(_, note)| serde_json::from_str::<Note>(note).ok());
            let mark = note
                .map_or(Mark::new(now), |Note { watermark, last_event }| Mark { watermark, ..Mark::new(last_event) });
            (
                partition.clone(),
                Feed {
                    mark,
                    flushed_watermark: mark.watermark,
                    settled_watermark: NEVER,
                    end: None,
                    last: lasts.get(partition).copied(),
                },
            )
        };
        self.feeds = member.positions.keys().map(feed).collect();
        self.flushed_at = now;
        self.adopt(self.shared.plans.latest().0);
        Ok(())
    }

    fn step(&mut self, member: &mut Member) -> Result<Flow> {
        let (plans, are_fresh) = self.shared.plans.latest();
        if !are_fresh {
            // A plan that this replica has not seen may already hold.
            std::thread::sleep(READ_WAIT);
            return Ok(Flow::Continue);
        } else if !Arc::ptr_eq(&plans, &self.plans) {
            self.commit(member)?;
            self.adopt(plans);
        }
        let mut now = wall_clock();
        member.read(READ_WAIT, |partition, records| {
            let Some((feed, intake)) = self.feeds.get_mut(partition).zip(self.intakes.get_mut(&partition.0)) else {
                return Ok(());
            };
            now = if records.is_empty() { now } else { wall_clock() };
            for record in records {
                let Content::Payload(payload) = record.content() else { continue };
                match intake.record(payload, record.kafka_time(), now, &mut feed.mark.watermark) {
                    Ok(()) => feed.mark.last_event = now,
                    Err(refusal) if refusal.reason.is_ignored() => {}
                    Err(refusal) => {
                        if let Some(unlogged) = self.throttles.entry(refusal.reason).or_default().admit() {
                            let (topic, partition, offset, reason) =
                                (&partition.0, partition.1, record.offset(), refusal.reason.name());
                            tracing::warn!(topic, partition, offset, reason, unlogged, "rejected an event: {refusal}");
                        }
                    }
                }
            }
            Ok(())
        })?;
        let is_at_end = self.is_at_end(member);
        if is_at_end || self.is_due(wall_clock()) {
            self.commit(member)?;
        }
        Ok(if is_at_end { Flow::Finished } else { Flow::Continue })
    }

    fn commit(&mut self, member: &mut Member) -> Result<()> {
        let (now, topics, mut outbox) = (wall_clock(), &self.shared.topics, Outbox::default());
        self.probe(member, now)?;
        for (topic, intake) in &mut self.intakes {
            let (messages, entries) = intake.flush();
            messages
                .into_iter()
                .for_each(|message| outbox.message(topics, topics.partition_of(message.model()), message));
            let dealt = entries.iter().flat_map(|entries| entries.deal(topics.lanes as usize, RECORD_BYTES));
            let mut to_join: Vec<_> =
                dealt.map(|(lane, entries)| (lane as i32, join::Record::Entries(entries))).collect();

            let mark = |feed: &Feed| {
                if intake.timelines().is_empty() {
                    Mark { watermark: feed.settled_watermark, ..feed.mark }
                } else {
                    feed.mark
                }
            };
            let marks = self
                .feeds
                .iter()
                .filter(|((of, _), _)| of == topic)
                .map(|((_, number), feed)| (*number, mark(feed)))
                .collect();
            let partitions = partition_count(&self.shared.probe, topic)?.unwrap_or(i32::from(!self.feeds.is_empty()));
            let progress = Progress { topic: topic.clone(), partitions, at: now, marks, lane: None };
            let holders: BTreeSet<_> =
                intake.timelines().iter().map(|timeline| topics.partition_of(timeline.name())).collect();
            holders
                .into_iter()
                .for_each(|partition| outbox.message(topics, partition, Message::Progress(progress.clone())));
            if self.plans.values().any(|timeline| timeline.joins_from(topic)) {
                to_join.extend((0..topics.lanes).map(|lane| (lane, join::Record::Progress(progress.clone()))));
            }
            to_join
                .iter()
                .for_each(|(lane, record)| outbox.push(&topics.join, Some(*lane), [], Some(codec::encode(record))));
        }
        let note = |partition: &Partition| {
            let Mark { watermark, last_event, .. } = self.feeds[partition].mark;
            serde_json::to_string(&Note { watermark, last_event }).unwrap_or_default()
        };
        member.commit(&outbox, &member.positions.clone(), note)?;
        self.feeds.values_mut().for_each(|feed| feed.flushed_watermark = feed.mark.watermark);
        self.flushed_at = wall_clock();
        Ok(())
    }
}
