//! Thresholds: how far a signal may stray in one window before it alerts.

use std::f64::consts::TAU;

use super::gauge::{Gauge, Standing};
use super::sight::{Coverage, Sight};
use super::trouble::Trouble;
use super::{Judge, Memory};
use crate::checks::{Inflation, LEAST_EFFECT, Law, Noise, Reading, Signal};
use crate::profile::cycle::Grain;
use crate::profile::track::{Evidence, Variation};
use crate::time::{DAY, HOUR, Millis};

/// A threshold stays this far above the worst that the reference or earlier days showed.
const MARGIN: f64 = 1.3;
/// A standing alert holds down to this share of its threshold, so that it does not flap.
const HOLD: f64 = 0.7;
/// A fall from the recent past is sudden when it is this many standard errors.
const SUDDEN: f64 = 3.5;
/// A window is compared with the recent past once that has this many panes.
const FEWEST_PAST_PANES: i64 = 3;
/// For this many panes a large difference from the reference alerts at once. Later it must be twice as large,
/// unless it came suddenly.
const YOUNG_PANES: i64 = 24;

/// A timed reference hides a daily or a weekly swing of up to this many standard errors of its rows from those times.
const HIDDEN_DAILY: f64 = 4.5;
const HIDDEN_WEEKLY: f64 = 3.0;

/// How far back the past reaches that a window is compared with, if the window is short enough for that.
pub fn past_reach(pane: Millis, window: Millis) -> Option<Millis> {
    (window <= 2 * HOUR).then(|| window + window.max((HOUR / pane).clamp(1, 12) * pane))
}

/// One signal of one slice at one check.
pub struct Case<'a> {
    pub judge: &'a Judge,
    pub memory: &'a Memory,
    pub slice: usize,
    pub index: usize,
    pub trouble: Option<&'a Trouble>,
    pub inflation: Inflation,
    /// For each window, the normal deviate that spends its share of the budget.
    pub deviates: &'a [f64],
    /// For each window.
    pub coverage: &'a [Option<Coverage>],
    /// Whether limits are wanted that the figure is nowhere near.
    pub with_figures: bool,
    /// For how long this version has been watched.
    pub age: Millis,
}

impl Case<'_> {
    fn signal(&self) -> &Signal {
        &self.judge.signals[self.index]
    }

    /// `leeway` widens the limits by what the drift of single columns explains.
    pub fn gauge(&self, window: usize, sight: &Sight, past: Option<&Sight>, leeway: f64) -> Gauge {
        let (signal, reading) = (self.signal(), sight.read(self.judge, self.index));
        let mut gauge = Gauge {
            reading,
            standing: Standing::Insufficient,
            net: 0.0,
            sd: 0.0,
            bias: 0.0,
            limits: [f64::INFINITY; 2],
            past: 0.0,
            masking: 0.0,
        };
        let Some(reading) = reading.filter(|reading| signal.suffices(reading, self.inflation)) else { return gauge };
        let noise = reading.noise(self.inflation);
        let variation = self.variation(window);
        (gauge.standing, gauge.net, gauge.sd) = (
            Standing::Judged,
            noise.net(reading.deviation),
            (noise.sd().powi(2) + f64::from(variation.sd).powi(2)).sqrt(),
        );
        gauge.bias = noise.bias();
        if let Some(threshold) = signal.fixed {
            gauge.limits[1] = reading.scale.deviation(threshold);
            return gauge;
        }

        let past = || {
            let past = past?;
            Some((past, past.read(self.judge, self.index).filter(|reading| signal.suffices(reading, self.inflation))?))
        };
        if let Some(trouble) = self.trouble {
            let is_sudden = past().is_some_and(|(_, earlier)| {
                let earlier_noise = earlier.noise(self.inflation);
                let fall = trouble.direction * (earlier_noise.net(earlier.deviation) - gauge.net);
                let chance = SUDDEN * (noise.own + earlier_noise.own).sqrt();
                fall > chance.max((trouble.level - trouble.past) / 2.0).max(signal.least)
            });
            // A cycle is slow, so it can neither make a sudden fall nor have undone much of a young trouble.
            if !is_sudden {
                let swing = self.unknown_swing(&reading, window, sight);
                gauge.masking = swing.min(glide(swing, sight.span.end - trouble.since));
            }
        }
        let (z, least) = (self.deviates[window], signal.least.max(reading.least) * self.judge.effect_factor);
        if !self.with_figures && reading.deviation.abs() < HOLD * least.max(z * noise.sd()) {
            return gauge;
        }
        let natural = (z * f64::from(variation.sd)).max(MARGIN * f64::from(variation.worst));
        let past = past();
        for &direction in signal.sides.directions() {
            let base = (least * least + noise.reach(0.0, z, direction).powi(2) + natural * natural).sqrt();
            let limit = match self.trouble.filter(|trouble| trouble.direction == direction) {
                // The hold is measured from where a divergence lies by chance alone.
                Some(trouble) => {
                    HOLD * base
                        + (1.0 - HOLD) * gauge.bias.sqrt()
                        + if self.spans_a_day(sight) { 0.0 } else { trouble.past }
                }
                None => {
                    let swing = self.unknown_swing(&reading, window, sight);
                    let unknown = Unknown { reading: &reading, swing, base, noise, z, direction, least };
                    let (cycle, past) = self.unknown_cycle(&unknown, sight, past.as_ref());
                    gauge.past = if direction == reading.deviation.signum() { past } else { gauge.past };
                    // Only a figure that would alert is worth looking up in the history.
                    let limit = base.max(cycle);
                    if direction * reading.deviation > limit {
                        limit.max(base + MARGIN * self.habit(sight, direction, swing))
                    } else {
                        limit
                    }
                }
            };
            gauge.limits[usize::from(direction > 0.0)] = limit + leeway;
        }
        gauge
    }

    /// A window that has not filled yet varies like the shorter one that it equals.
    fn variation(&self, window: usize) -> Variation {
        let filled = self.judge.windows.partition_point(|&length| length <= self.age).saturating_sub(1);
        self.judge.norms[self.slice].natures[self.index].variation.get(window.min(filled)).copied().unwrap_or_default()
    }

    fn spans_a_day(&self, sight: &Sight) -> bool {
        self.age.min(sight.span.end - sight.span.start) >= DAY
    }

    /// How far it strayed at these hours on earlier days, where the reference says too little of those. `swing` is the
    /// size of cycle that it could hide.
    fn habit(&self, sight: &Sight, direction: f64, swing: f64) -> f64 {
        let span = sight.span.start.max(sight.span.end - DAY)..sight.span.end;
        let (habits, index, evidence) = (&self.memory.habits, self.index, self.judge.evidence);
        let is_vague = evidence == Evidence::None || swing > LEAST_EFFECT;
        let daily = if is_vague && !self.spans_a_day(sight) { habits.daily(&span, index, direction) } else { 0.0 };
        if is_vague || evidence == Evidence::Day { daily.max(habits.weekly(&span, index, direction)) } else { daily }
    }

    /// The size of a cycle that the reference cannot show. An untimed one shows none. A timed one rules out only what
    /// its rows from the same hours would have shown, and it may have very few from the night.
    fn unknown_swing(&self, reading: &Reading, window: usize, sight: &Sight) -> f64 {
        let Some(coverage) = self.coverage[window] else {
            return if self.spans_a_day(sight) { 0.0 } else { reading.cycle };
        };
        let norm = &self.judge.norms[self.slice];
        let grain = norm.natures[self.index].cycle.map(|cycle| cycle.grain);
        // A figure that follows a cycle is compared with the rows of its own hours, whose noise is allowed for already.
        let rows = if grain.is_some() { norm.reference[0] } else { reading.usual_rows };
        let error = |share: f64| (self.judge.inflation[self.index] / (share * rows).max(1.0)).sqrt();
        let daily = if grain.is_some() || self.spans_a_day(sight) { 0.0 } else { HIDDEN_DAILY * error(coverage.hours) };
        let has_weekly = self.judge.evidence == Evidence::Week && grain <= Some(Grain::Day);
        let weekly = if has_weekly { HIDDEN_WEEKLY * coverage.in_weekend * error(coverage.weekends) } else { 0.0 };
        daily.hypot(weekly).min(reading.cycle)
    }

    /// How far that cycle may have carried the figure, and the past that this builds on. Such a cycle is moderate and
    /// slow.
    fn unknown_cycle(&self, figure: &Unknown, sight: &Sight, past: Option<&(&Sight, Reading)>) -> (f64, f64) {
        let &Unknown { reading, swing, base, noise, z, direction, least } = figure;
        let lasts = || {
            !self.judge.has_day_window()
                && self.memory.habits.persists(sight.span.end, self.index, direction, least / 2.0)
        };
        if swing == 0.0 || lasts() {
            return (0.0, 0.0);
        }
        // A presumed size may be too small, which matters once there is a past to go by instead.
        let presumed = swing * if self.age <= YOUNG_PANES * self.judge.pane { 1.0 } else { 2.0 };
        let ceiling = if swing < reading.cycle { base.hypot(swing) } else { noise.reach(presumed, z, direction) };
        let has_past = self.age >= sight.span.end - sight.span.start + FEWEST_PAST_PANES * self.judge.pane;
        let Some((before, earlier)) = past.filter(|_| has_past) else { return (ceiling, 0.0) };

        // An all-or-nothing figure does not show how near the past was to it, so it is read against that past.
        if let Law::Largest { .. } = reading.law {
            let step = self.signal().measure.read(&sight.cells, &before.cells);
            if step.is_some_and(|step| step.deviation < step.noise(self.inflation).reach(0.0, z, direction)) {
                return (ceiling, 0.0);
            }
        }
        let earlier_noise = earlier.noise(self.inflation);
        let level = (direction * earlier_noise.net(earlier.deviation)).max(0.0);
        let glide = glide(swing, (sight.span.end - before.span.start) / 2);
        let between = noise.against(earlier_noise.own).reach(level, z, direction) - level;
        let broken_away = level + (between * between + glide * glide + least * least).sqrt();
        if broken_away < ceiling { (broken_away, level) } else { (ceiling, 0.0) }
    }
}

/// How far a daily cycle of this size can move within some time. Real ones are steeper than a sine.
fn glide(swing: f64, time: Millis) -> f64 {
    1.5 * swing * TAU * time as f64 / DAY as f64
}

/// A figure whose daily cycle is unknown.
struct Unknown<'a> {
    reading: &'a Reading,
    swing: f64,
    /// Its limit without that cycle.
    base: f64,
    noise: Noise,
    z: f64,
    direction: f64,
    least: f64,
}
