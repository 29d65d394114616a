//! `traffic`: the stream stopped or collapsed, when that is improbable for this model at this hour.
//!
//! A reference is often a sample, so rates come from the model's own history. A window is expected to hold at least
//! as many events as the emptiest comparable window did: lately, and around the same hour on earlier days.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::words::number;
use crate::alerts::{Cause, Concern, Kind, Onset, Shape, WindowSpan};
use crate::profile::track::Activity;
use crate::results::{Block, Figure, Status};
use crate::time::{Calendar, DAY, HOUR, Millis, Moment, Span, WEEK};

const METRIC: &str = "events";
/// Traffic has collapsed under this share of the least that is expected, and is back above the second.
const COLLAPSED: f64 = 0.1;
const RECOVERED: f64 = 0.25;
/// With fewer events expected, none at all could be chance.
const FEWEST_EXPECTED: f64 = 25.0;
const FEWEST_BURSTS: f64 = 9.0;
/// Without earlier days or a timed reference, a stream must run this long to be told from a batch job.
const STEADY: Millis = 3 * HOUR;
const STEADY_PANES: usize = 12;
const RECENT_PANES: usize = 288;
const REMEMBERED: Millis = 2 * WEEK + 2 * DAY;

pub struct Context<'a> {
    pub pane: Millis,
    pub windows: &'a [Span],
    pub calendar: &'a Calendar,
    pub activity: Option<&'a Activity>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pane: Millis,
    since: Millis,
    /// The events of the latest panes, and the same with what was expected standing in during an outage.
    recent: VecDeque<(u64, u64)>,
    /// The events of each hour, or of each pane where that is longer.
    hours: BTreeMap<i64, u64>,
    outage: Option<Outage>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Outage {
    began: Millis,
    window: Millis,
    /// The events that a pane was expected to hold.
    rate: f64,
    good_checks: u8,
}

impl Traffic {
    fn bucket(&self) -> Millis {
        self.pane.max(HOUR)
    }

    fn events(&self, window: Millis) -> f64 {
        self.recent.iter().rev().take((window / self.pane) as usize).map(|&(events, _)| events as f64).sum()
    }

    /// The fewest events that a window of this length held in the hours before it.
    fn recent_floor(&self, window: Millis, needed: usize) -> Option<f64> {
        let panes = (window / self.pane) as usize;
        let span = ((STEADY / self.pane) as usize).max(STEADY_PANES).max(2 * panes);
        let before: Vec<u64> = self.recent.iter().rev().skip(panes).take(span).map(|&(_, usual)| usual).collect();
        let fewest = before.windows(panes).map(|window| window.iter().sum::<u64>()).min()?;
        (before.len() >= needed.max(2 * panes)).then_some(fewest as f64)
    }

    /// The fewest events in a window that ended within an hour of `end`.
    fn floor_around(&self, end: Millis, window: Millis) -> Option<f64> {
        let (bucket, buckets) = (self.bucket(), (window / self.bucket()).max(1));
        let slack = i64::from(bucket == HOUR);
        let last = (end - 1).div_euclid(bucket);
        let sum =
            |last: i64| self.hours.range(last + 1 - buckets..=last).map(|(_, &events)| events as f64).sum::<f64>();
        let fewest = (last - slack..=last + slack).map(sum).fold(f64::INFINITY, f64::min);
        ((last + 1 - slack - buckets) * bucket >= self.since)
            .then_some(fewest * (window as f64 / bucket as f64).min(1.0))
    }

    /// The floor at this hour on a typical day of the same sort, and the number of such days known.
    fn usual_floor(&self, end: Millis, window: Millis, calendar: &Calendar) -> Option<(f64, usize)> {
        let same_clock = |days: i64| {
            end - days * DAY + (calendar.local(end) - end) - (calendar.local(end - days * DAY) - (end - days * DAY))
        };
        let earlier = (1..=14).filter(|days| days * DAY >= window);
        let days: Vec<_> =
            earlier.filter_map(|days| Some((days, self.floor_around(same_clock(days), window)?))).collect();
        let sort = |end: Millis| [calendar.is_weekend(end - 1), calendar.is_weekend(end - window)];
        let alike: Vec<_> = days.iter().filter(|&&(days, _)| sort(same_clock(days)) == sort(end)).collect();
        let alike_days = alike.len();
        let mut floors: Vec<f64> =
            if alike.is_empty() { days.iter().collect() } else { alike }.iter().map(|day| day.1).collect();
        floors.sort_by(f64::total_cmp);
        let typical = *floors.get(floors.len().checked_sub(1)? / 2)?;
        let week_ago = days.iter().find(|&&(days, _)| days == 7).map_or(typical, |&(_, floor)| floor);
        Some((typical.min(week_ago), alike_days))
    }

    /// The fewest events that a window is expected to hold, if anything can be expected.
    fn expected(&self, end: Millis, window: Millis, context: &Context) -> Option<f64> {
        let usual = self.usual_floor(end, window, context.calendar);
        // A job that runs once a day has no recent rate; only the earlier days show that it is due.
        if window > STEADY && window > self.pane {
            return usual.filter(|&(_, days)| days >= 2).map(|(floor, _)| floor);
        }
        let is_guided = usual.is_some() || context.activity.is_some();
        let needed = if is_guided {
            STEADY_PANES / 2
        } else {
            ((STEADY / self.pane) as usize).clamp(STEADY_PANES, RECENT_PANES / 2)
        };
        let recent = self.recent_floor(window, needed)?;
        Some(
            recent.min(usual.map_or(f64::INFINITY, |(floor, _)| floor))
                * context.activity.map_or(1.0, |activity| {
                    let rate = |time: Millis| activity.at(context.calendar, time);
                    let lowest =
                        (end - window..=end + HOUR).step_by(HOUR as usize / 2).map(rate).fold(f64::INFINITY, f64::min);
                    let before = rate(end - window - self.bucket());
                    if before > 0.0 { (lowest / before).min(1.0) } else { f64::from(u8::from(lowest > 0.0)) }
                }),
        )
    }

    /// Whether a window that should hold `floor` events is large enough for their absence to be no chance. Bursts make
    /// counts scatter more than Poisson's, and that shows from pane to pane.
    fn is_telling(&self, floor: f64) -> bool {
        let usual = || self.recent.iter().map(|&(_, usual)| usual as f64);
        // A job that starts or stops is no scatter.
        let steps: f64 = usual()
            .zip(usual().skip(1))
            .filter(|(a, b)| a.max(*b) < 100.0 || a.min(*b) > COLLAPSED * a.max(*b))
            .map(|(a, b)| (a - b).powi(2))
            .sum();
        floor >= FEWEST_EXPECTED.max(FEWEST_BURSTS * steps / (2.0 * usual().sum::<f64>()).max(1.0))
    }

    fn record(&mut self, end: Millis, events: u64, pane: Millis) {
        if self.pane != pane {
            *self = Self { pane, since: end - pane, ..Self::default() };
        }
        let usual = self.outage.as_ref().map_or(events, |outage| events.max(outage.rate as u64));
        self.recent.push_back((events, usual));
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_PANES + 1));
        *self.hours.entry((end - 1).div_euclid(self.bucket())).or_default() += events;
        self.hours = self.hours.split_off(&(end - REMEMBERED).div_euclid(self.bucket()));
    }

    fn follow(&mut self, end: Millis, expected: &[(Millis, Option<f64>)]) {
        let Some(mut outage) = self.outage.take() else {
            let is_collapsed = |&(window, floor): &(Millis, Option<f64>)| {
                let floor = floor.filter(|&floor| self.is_telling(floor))?;
                let (events, newest) = (self.events(window), self.events(self.pane));
                let rate = floor * self.pane as f64 / window as f64;
                (events <= threshold(floor) && newest < RECOVERED * rate).then_some((window, rate))
            };
            if let Some((window, rate)) = expected.iter().find_map(is_collapsed) {
                let low = self.recent.iter_mut().rev().take((window / self.pane) as usize);
                low.for_each(|(events, usual)| *usual = (*events).max(rate as u64));
                self.outage = Some(Outage { began: end - window, window, rate, good_checks: 0 });
            }
            return;
        };
        let is_back = |&(window, _): &(Millis, Option<f64>)| {
            window <= outage.window
                && self.events(window) >= (RECOVERED * outage.rate * (window / self.pane) as f64).max(3.0)
        };
        // After a week, a stream that still flows has a new normal rate.
        let is_new_normal = end - outage.began > WEEK && self.events(outage.window) > 0.0;
        outage.good_checks = if expected.iter().any(is_back) || is_new_normal { outage.good_checks + 1 } else { 0 };
        self.outage = (outage.good_checks < 2).then_some(outage);
    }

    /// Takes the events of all versions in the pane that ends at `end`.
    pub fn check(&mut self, end: Millis, events: u64, context: &Context) -> (Vec<Block>, Option<Concern>) {
        self.record(end, events, context.pane);
        let windows =
            context.windows.iter().map(|window| window.0).filter(|window| window / self.pane <= RECENT_PANES as i64);
        let expected: Vec<_> = windows.map(|window| (window, self.expected(end, window, context))).collect();
        self.follow(end, &expected);

        let span = |window: Millis| WindowSpan::new(end - window..end, self.events(window) as u64);
        let floor_of = |outage: &Outage| outage.rate * (outage.window / self.pane) as f64;
        let block = |&(window, floor): &(Millis, Option<f64>)| {
            let (value, standing) =
                (self.events(window), self.outage.as_ref().filter(|outage| outage.window == window));
            let lower = standing.map(floor_of).or(floor.filter(|&floor| self.is_telling(floor))).map(threshold);
            let status = match lower {
                _ if standing.is_some() => Status::Alert,
                Some(lower) if value > lower => Status::Ok,
                Some(_) if self.outage.is_some() => Status::Alert,
                _ => Status::Insufficient,
            };
            let figure = Figure { value: Some(value), lower, ..Figure::new(METRIC, None, status) };
            Block { segment: None, window: span(window), figures: vec![figure] }
        };
        let concern = |outage: &Outage| {
            let (window, floor, length) = (span(outage.window), floor_of(outage), Span(outage.window));
            let summary = match window.events {
                0 => format!(
                    "the stream stopped: no events in {length}, where at least {} are usual",
                    number(floor.round())
                ),
                events => format!(
                    "the stream collapsed: {} events in {length}, where at least {} are usual",
                    number(events as f64),
                    number(floor.round())
                ),
            };
            let cause = Cause {
                columns: Vec::new(),
                metric: METRIC.to_owned(),
                value: window.events as f64,
                threshold: threshold(floor),
                summary: summary.clone(),
            };
            let onset = Some(Onset { shape: Shape::Sudden, began_at: Moment(outage.began) });
            Concern {
                kind: Kind::Traffic,
                segment: None,
                critical: true,
                window,
                summary,
                causes: vec![(cause, 1.0)],
                onset,
                quality: None,
            }
        };
        (expected.iter().map(block).collect(), self.outage.as_ref().map(concern))
    }
}

/// The count at or under which traffic has collapsed. A small floor leaves room for Poisson noise too.
fn threshold(floor: f64) -> f64 {
    (COLLAPSED * floor).min(floor - 5.0 * floor.sqrt()).max(0.0).floor()
}
