//! An input partition that this replica owns: how far its time has come, and whether it is read to its end.

use super::bookmarks::Bookmark;
use crate::engine::clock::{IDLE_AFTER, Mark, NEVER};
use crate::time::Millis;

pub struct Feed {
    pub mark: Mark,
    pub flushed_watermark: Millis,
    /// Its watermark when it last was caught up. Labels come in any order, so a backlog of them vouches for no time.
    pub settled_watermark: Millis,
    /// Where it ended, and when that was asked. Reading past there shows that it was caught up then.
    end: Option<(i64, Millis)>,
    /// Where `--until-end` stops.
    pub last: Option<i64>,
    pub is_paused: bool,
}

impl Feed {
    pub fn new(bookmark: Option<Bookmark>, last: Option<i64>, now: Millis) -> Self {
        let mark =
            bookmark.map_or(Mark::new(now), |kept| Mark { watermark: kept.watermark, ..Mark::new(kept.last_event) });
        Self { mark, flushed_watermark: mark.watermark, settled_watermark: NEVER, end: None, last, is_paused: false }
    }

    /// Takes the offset that is to be read next, and where the partition ends `now`.
    pub fn observe(&mut self, position: i64, end: Option<i64>, now: Millis) {
        let caught_up = self.mark.caught_up;
        for asked in [None, end.map(|end| (end, now))] {
            self.end = self.end.or(asked);
            self.mark.caught_up =
                self.end.take_if(|&mut (end, _)| position >= end).map_or(self.mark.caught_up, |(_, at)| at);
        }
        if let Some(last) = self.last {
            // A run that is to end must not let time pass while it waits, as a live one does.
            (self.mark.ended, self.mark.caught_up) = (position >= last, NEVER);
        } else if self.mark.caught_up != caught_up {
            self.settled_watermark = self.mark.watermark;
        }
    }

    /// Whether it has no backlog. Its time may still lag, but no wait of the others would help it along.
    pub fn is_resting(&self, now: Millis) -> bool {
        self.mark.is_idle() || self.mark.caught_up >= now - IDLE_AFTER
    }

    /// Whether its time is before `expected` although it is read to its end and events still come.
    pub fn holds_back(&self, expected: Millis, now: Millis) -> bool {
        let is_live = self.is_resting(now) && !self.mark.is_idle();
        is_live && (NEVER + 1..expected).contains(&self.mark.watermark) && self.mark.last_event > self.mark.caught_up
    }

    /// Whether it should wait for the `slowest` of its topic. Its panes would otherwise pile up unchecked.
    pub fn should_wait(&self, slowest: Millis, lead: Millis) -> bool {
        // Each pause throws away what was fetched, so one lasts until half of the lead is made up.
        self.mark.watermark > slowest.saturating_add(if self.is_paused { lead / 2 } else { lead })
    }
}
