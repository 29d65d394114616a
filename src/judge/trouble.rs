//! The life of one signal's alert: when it begins, what holds it, and what ends it.

use serde::{Deserialize, Serialize};

use super::gauge::{Gauge, Standing};
use crate::alerts::{Cause, Onset, WindowSpan};
use crate::checks::Law;
use crate::time::Millis;

/// Normal checks in a row that end a trouble.
pub const CALM_CHECKS: u8 = 2;
/// A window rules a deviation out when it shows under half of it, by this many standard errors.
const RULES_OUT: f64 = 3.5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trouble {
    pub since: Millis,
    pub direction: f64,
    /// The net deviation, and that of the past which it broke away from.
    pub level: f64,
    pub past: f64,
    /// The window with the strongest evidence, and the shortest that alerts.
    pub window: usize,
    pub shortest: usize,
    /// The furthest that it has been over its threshold.
    pub peak: f64,
    pub calm: u8,
    pub calm_needed: u8,
    /// Whether it is reported in its own right, and not left to another trouble that says it better.
    pub shown: bool,
    /// From the latest check at which it alerted.
    pub finding: Finding,
    pub onset: Option<Onset>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub cause: Cause,
    pub ratio: f64,
    pub window: WindowSpan,
    pub critical: bool,
}

/// What the windows of one signal say at one check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Alerts {
        strongest: usize,
        shortest: usize,
    },
    /// This window shows that the standing trouble is over, whatever longer ones still hold.
    RuledOut(usize),
    Calm,
    /// No window long enough has a say.
    Unknown,
}

fn rules_out(gauge: &Gauge, direction: f64, level: f64, past: f64) -> bool {
    let (Standing::Judged, Some(reading)) = (gauge.standing, gauge.reading) else { return false };
    let expected = (level * level + gauge.bias).sqrt();
    // A fault in only some of the rows also makes a mean scatter more, so that a window may lack those rows by luck.
    let sd = if matches!(reading.law, Law::Mean { .. }) {
        gauge.sd * (1.0 + 2.0 * level.clamp(0.0, 2.0)).sqrt()
    } else {
        gauge.sd
    };
    direction * gauge.net - past < (level - past) / 2.0
        && expected - direction * reading.deviation > RULES_OUT * sd + gauge.masking
}

/// Judges the windows, shortest first. Takes the say from long ones that a shorter one rules out.
pub fn verdict(gauges: &mut [Gauge], standing: Option<&Trouble>) -> Verdict {
    let quiet = gauges.iter().take_while(|gauge| gauge.ratio() <= 1.0).count();
    let (shorter, longer) = gauges.split_at_mut(quiet);
    let ended = standing.and_then(|trouble| {
        shorter.iter().position(|gauge| rules_out(gauge, trouble.direction, trouble.level, trouble.past))
    });
    for long in longer.iter_mut().filter(|gauge| gauge.ratio() > 1.0) {
        let is_refuted = |short: &Gauge| rules_out(short, long.direction(), long.level(), long.past);
        if ended.is_some() || (standing.is_none() && shorter.iter().any(is_refuted)) {
            long.standing = Standing::Withheld;
        }
    }
    let alerting = || gauges.iter().enumerate().filter(|(_, gauge)| gauge.ratio() > 1.0);
    // Of windows that hold the same events, the shortest describes them best.
    let strongest = alerting().reduce(|best, next| if next.1.ratio() > 1.1 * best.1.ratio() { next } else { best });
    let has_say = |gauge: &Gauge| gauge.standing != Standing::Insufficient;
    match (ended, strongest.zip(alerting().next())) {
        (Some(window), _) => Verdict::RuledOut(window),
        (_, Some(((strongest, _), (shortest, _)))) => Verdict::Alerts { strongest, shortest },
        _ if gauges[standing.map_or(0, |trouble| trouble.window)..].iter().any(has_say) => Verdict::Calm,
        _ => Verdict::Unknown,
    }
}
