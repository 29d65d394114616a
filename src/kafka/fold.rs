//! The fold stage: prediction topics in, summaries and watermarks out.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use rdkafka::Offset;

use super::bookmarks::{self, Bookmark, Bookmarks};
use super::chunks::RECORD_BYTES;
use super::client::{Partition, look_up, partition_count};
use super::dead_letters::DeadLetters;
use super::feed::Feed;
use super::formats::Formats;
use super::join;
use super::member::{Flow, Member, Stage};
use super::notes;
use super::outbox::Outbox;
use super::service::Shared;
use super::trouble::Throttle;
use crate::blindness::Blindness;
use crate::codec;
use crate::engine::clock::{Mark, NEVER, Progress};
use crate::engine::{Intake, Message, Plans};
use crate::review::Position;
use crate::time::{Millis, Moment, SECOND, wall_clock};

const FLUSH_EVERY: Millis = SECOND;
/// A pane that closes is flushed at once, but in a backlog no more often than this.
const CLOSE_AT_MOST_EVERY: Millis = 250;
const READ_WAIT: Duration = Duration::from_millis(100);

/// In a backlog, a partition waits once it is this many panes ahead of its topic's slowest.
const LEAD_PANES: Millis = 72;
const DEAD_LETTER_FLUSH_BYTES: usize = 4 << 20;

pub struct Fold<'a> {
    shared: &'a Shared,
    bookmarks: Bookmarks,
    plans: Arc<Plans>,
    formats: Formats,
    intakes: BTreeMap<String, Intake>,
    feeds: BTreeMap<Partition, Feed>,
    /// By topic: how many partitions it had when it was first read, and the slowest watermark of other replicas.
    first_partitions: BTreeMap<String, i32>,
    slowest_elsewhere: BTreeMap<String, Millis>,
    dead_letters: DeadLetters<'a>,
    /// The dead letters since the last commit.
    outbox: Outbox,
    flushed_at: Millis,
    /// When a flush last closed a pane.
    closed_at: Millis,
    lag_warnings: Throttle,
}

fn partitions_of(topic: &str) -> RangeInclusive<Partition> {
    (topic.to_owned(), 0)..=(topic.to_owned(), i32::MAX)
}

/// How far a partition may run ahead. A topic of labels has no such limit.
fn lead_of(intake: &Intake) -> Option<Millis> {
    intake.timelines().iter().map(|timeline| LEAD_PANES * timeline.newest().pane()).max()
}

impl<'a> Fold<'a> {
    pub fn new(shared: &'a Shared, formats: Formats) -> Result<Self> {
        Ok(Self {
            shared,
            bookmarks: Bookmarks::new(&shared.cluster, Self::NAME)?,
            plans: shared.plans.latest().0,
            formats,
            intakes: BTreeMap::new(),
            feeds: BTreeMap::new(),
            first_partitions: BTreeMap::new(),
            slowest_elsewhere: BTreeMap::new(),
            dead_letters: DeadLetters::new(shared, "an event"),
            outbox: Outbox::default(),
            flushed_at: NEVER,
            closed_at: NEVER,
            lag_warnings: Throttle::default(),
        })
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
        for (topic, intake) in &self.intakes {
            self.formats.of(topic).unpacker.reads_keys = intake.reads_keys();
        }
        self.plans = plans;
    }

    /// Pauses the partitions that have run far ahead, and resumes those that the others have neared.
    fn keep_pace(&mut self, member: &mut Member, now: Millis) -> Result<()> {
        for (topic, intake) in &self.intakes {
            let Some(lead) = lead_of(intake) else { continue };
            let own = partitions_of(topic);
            let busy = self.feeds.range(own.clone()).filter(|(_, feed)| !feed.is_resting(now));
            let elsewhere = self.slowest_elsewhere.get(topic).copied();
            let slowest = busy.map(|(_, feed)| feed.mark.watermark).chain(elsewhere).min().unwrap_or(Millis::MAX);
            for (partition, feed) in self.feeds.range_mut(own) {
                let should_wait = feed.should_wait(slowest, lead);
                if should_wait != feed.is_paused {
                    member.set_paused(partition, should_wait)?;
                    feed.is_paused = should_wait;
                }
            }
        }
        Ok(())
    }

    /// Names a partition that is read to its end, has events, and is far behind its topic's fastest.
    fn warn_of_laggards(&mut self, now: Millis) {
        for (topic, intake) in &self.intakes {
            let Some(lead) = lead_of(intake) else { continue };
            let own = || self.feeds.range(partitions_of(topic));
            let fastest = own().map(|(_, feed)| feed.mark.watermark).max().unwrap_or(NEVER);
            let laggard = own().find(|(_, feed)| feed.holds_back(fastest.saturating_sub(lead), now));
            if let Some(((_, partition), feed)) = laggard.filter(|_| self.lag_warnings.admit().is_some()) {
                let reached = Moment(feed.mark.watermark);
                tracing::warn!(topic, partition, %reached, "a partition's timestamps lag far behind the others', which holds the checks back");
            }
        }
    }

    /// Looks up the least watermark of a topic's partitions that other replicas own and are busy with. At a restart, what
    /// they last said of resting may be from before an outage.
    fn look_elsewhere(&mut self, topic: &str, partitions: i32, is_restart: bool) -> Result<()> {
        let others = (0..partitions).filter(|&number| !self.feeds.contains_key(&(topic.to_owned(), number)));
        let others = self.bookmarks.read(topic, others)?.into_iter();
        let busy = others.filter(|kept| is_restart || kept.is_none_or(|kept| !kept.is_resting));
        let slowest = busy.map(|kept| kept.map_or(NEVER, |kept| kept.watermark)).min();
        self.slowest_elsewhere.insert(topic.to_owned(), slowest.unwrap_or(Millis::MAX));
        Ok(())
    }

    fn is_at_end(&self, member: &Member) -> bool {
        self.shared.options.until_end
            && self
                .feeds
                .iter()
                .all(|(partition, feed)| feed.last.is_some_and(|last| member.positions[partition] >= last))
    }

    fn closes_a_pane(&self) -> bool {
        let closes = |(topic, intake): (&String, &Intake)| {
            let busy = || {
                self.feeds.iter().filter(|((of, _), feed)| of == topic && !feed.mark.is_idle()).map(|(_, feed)| feed)
            };
            let slowest =
                busy().map(|feed| feed.flushed_watermark).min().zip(busy().map(|feed| feed.mark.watermark).min());
            slowest.is_some_and(|(before, after)| intake.closes_a_pane(before, after))
        };
        self.intakes.iter().any(closes)
    }

    fn is_due(&self, now: Millis) -> bool {
        let has_passed = |length: Millis, since: Millis| !(0..length).contains(&now.saturating_sub(since));
        has_passed(FLUSH_EVERY, self.flushed_at)
            || self.intakes.values().any(Intake::has_overflowed)
            || self.outbox.bytes() >= DEAD_LETTER_FLUSH_BYTES
            || (has_passed(CLOSE_AT_MOST_EVERY, self.closed_at) && self.closes_a_pane())
    }

    /// Finds which partitions are read to their end, and how far the others lag.
    fn probe(&mut self, member: &Member, now: Millis) -> Result<()> {
        let ends = look_up(&self.shared.probe, self.feeds.keys(), Offset::End)?;
        ensure!(
            ends.iter().all(|(partition, end)| member.positions[partition] <= *end),
            "a partition ends before what was read of it"
        );
        for (partition, feed) in &mut self.feeds {
            feed.observe(member.positions[partition], ends.get(partition).copied(), now);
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
        ("fetch.queue.backoff.ms", "1"),
        // Waking up costs more than a few hundred events do. A lone partition must be able to fill a fetch.
        ("fetch.min.bytes", "262144"),
        ("fetch.wait.max.ms", "150"),
    ];
    const BATCH_RECORDS: usize = 1000;

    fn topics(&self) -> BTreeSet<String> {
        self.plans.values().flat_map(|timeline| timeline.topics()).cloned().collect()
    }

    fn restart(&mut self, member: &mut Member, committed: BTreeMap<Partition, (i64, String)>) -> Result<()> {
        (self.first_partitions, self.slowest_elsewhere, self.outbox) = Default::default();
        let mut counts = BTreeMap::new();
        for topic in member.positions.keys().map(|(topic, _)| topic).collect::<BTreeSet<_>>() {
            let partitions = partition_count(&self.shared.probe, topic)?.unwrap_or_default();
            let kept = self.bookmarks.read(topic, 0..partitions)?.into_iter().flatten();
            let first = kept.filter_map(|kept| kept.first_partitions).min().unwrap_or(partitions);
            self.first_partitions.insert(topic.clone(), first);
            counts.insert(topic.clone(), partitions);
        }
        let unread: Vec<_> = member.positions.keys().filter(|partition| !committed.contains_key(partition)).collect();
        let longest = self.plans.values().map(|timeline| timeline.newest().model.longest_window()).max();
        let first_offsets = bookmarks::first_offsets(
            self.shared,
            &unread,
            &self.first_partitions,
            committed.is_empty(),
            longest.unwrap_or_default(),
        )?;
        member.positions.extend(first_offsets);
        let lasts = look_up(
            &self.shared.probe,
            member.positions.keys().filter(|_| self.shared.options.until_end),
            Offset::End,
        )?;
        let now = wall_clock();
        let feed = |partition: &Partition| {
            let kept = notes::read(committed.get(partition).map_or("", |(_, note)| note))?;
            Ok((partition.clone(), Feed::new(kept, lasts.get(partition).copied(), now)))
        };
        self.feeds = member.positions.keys().map(feed).collect::<Result<_>>()?;
        counts.iter().try_for_each(|(topic, &partitions)| self.look_elsewhere(topic, partitions, true))?;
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
            let format = self.formats.of(&partition.0);
            format.doubt_failures();
            for record in records {
                // A record of many events leaves one dead letter, for the first that was rejected.
                let (kafka_time, mut rejected) = (record.kafka_time(), None);
                intake.position = Position { partition: partition.1, offset: record.offset(), index: 0 };
                let unpacked = format.unpack(record, |parcel| {
                    match intake.take(parcel, kafka_time, now, &mut feed.mark.watermark) {
                        Ok(()) => feed.mark.last_event = now,
                        Err(refusal) if refusal.reason.is_ignored() => {}
                        Err(refusal) => _ = rejected.get_or_insert(refusal),
                    }
                });
                // Failing sends the stage back to its last commit, so the record is read again until the registry answers.
                unpacked.inspect_err(|_| Blindness::RegistryUnreachable.report())?;
                if let Some(refusal) = rejected {
                    self.dead_letters.write(&refusal, partition, record, &mut self.outbox);
                }
            }
            Ok(())
        })?;
        let is_at_end = self.is_at_end(member);
        if is_at_end || self.is_due(wall_clock()) {
            self.commit(member)?;
        }
        self.keep_pace(member, now)?;
        Ok(if is_at_end { Flow::Finished } else { Flow::Continue })
    }

    fn commit(&mut self, member: &mut Member) -> Result<()> {
        let (now, topics, mut outbox) = (wall_clock(), &self.shared.topics, std::mem::take(&mut self.outbox));
        self.warn_of_laggards(now);
        self.probe(member, now)?;
        let mut counts = BTreeMap::new();
        for topic in self.intakes.keys().cloned().collect::<Vec<_>>() {
            let partitions = partition_count(&self.shared.probe, &topic)?.unwrap_or(1);
            self.look_elsewhere(&topic, partitions, false)?;
            counts.insert(topic, partitions);
        }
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
            let progress = Progress { topic: topic.clone(), partitions: counts[topic], at: now, marks, lane: None };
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
            let (feed, first_partitions) = (&self.feeds[partition], self.first_partitions.get(&partition.0).copied());
            let Mark { watermark, last_event, .. } = feed.mark;
            notes::write(&Bookmark { watermark, last_event, is_resting: feed.is_resting(now), first_partitions })
        };
        member.commit(&outbox, &member.positions.clone(), note)?;
        self.flushed_at = wall_clock();
        if self.closes_a_pane() {
            self.closed_at = self.flushed_at;
        }
        self.feeds.values_mut().for_each(|feed| feed.flushed_watermark = feed.mark.watermark);
        Ok(())
    }
}
