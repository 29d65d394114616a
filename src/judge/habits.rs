//! How far each signal strayed in each hour of the last week. It stands in for the cycles that a reference lacks.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::stats::median;
use crate::time::{DAY, HOUR, Millis, WEEK};

/// Deviations are kept in steps of this size, up to about 6.
const STEP: f64 = 0.025;

/// By hour: for each signal, how far it surely went down and how far up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Habits(BTreeMap<i64, ByteBuf>);

fn place(signal: usize, direction: f64) -> usize {
    2 * signal + usize::from(direction > 0.0)
}

impl Habits {
    pub fn record(&mut self, end: Millis, signal: usize, deviation: f64) {
        let (hour, place) = (self.0.entry((end - 1).div_euclid(HOUR)).or_default(), place(signal, deviation));
        let steps = (deviation.abs() / STEP) as u8;
        if steps > 0 {
            let length = hour.len().max(place + 1);
            hour.resize(length, 0);
            hour[place] = hour[place].max(steps);
        }
    }

    pub fn forget_old(&mut self, end: Millis) {
        self.0 = self.0.split_off(&(end - WEEK - DAY - 2 * HOUR).div_euclid(HOUR));
    }

    fn hours(&self, span: Range<Millis>, signal: usize, direction: f64) -> impl Iterator<Item = f64> {
        let hours = self.0.range(span.start.div_euclid(HOUR)..=(span.end - 1).div_euclid(HOUR));
        hours.map(move |(_, hour)| STEP * f64::from(hour.get(place(signal, direction)).copied().unwrap_or(0)))
    }

    /// The furthest that it went around these hours, on each of the last seven days.
    fn days(&self, span: &Range<Millis>, signal: usize, direction: f64) -> [Option<f64>; 7] {
        std::array::from_fn(|day| {
            let ago = (day as Millis + 1) * DAY;
            self.hours(span.start - ago - HOUR..span.end - ago + HOUR, signal, direction).reduce(f64::max)
        })
    }

    /// How far it goes at these hours on most days.
    pub fn daily(&self, span: &Range<Millis>, signal: usize, direction: f64) -> f64 {
        median(&mut self.days(span, signal, direction).into_iter().flatten().collect::<Vec<_>>()).unwrap_or(0.0)
    }

    /// How far it went a week ago, if that day stood out from the others. Drift that lasts all week excuses nothing.
    pub fn weekly(&self, span: &Range<Millis>, signal: usize, direction: f64) -> f64 {
        let week_ago = self.days(span, signal, direction)[6].unwrap_or(0.0);
        if week_ago > 1.5 * self.daily(span, signal, direction) { week_ago } else { 0.0 }
    }

    /// Whether it went this far in every hour of the last day, which no daily cycle does.
    pub fn persists(&self, end: Millis, signal: usize, direction: f64, least: f64) -> bool {
        self.hours(end - DAY..end, signal, direction).filter(|&furthest| furthest >= least).count() >= 24
    }
}
