//! Versions side by side for a month, with a look every five minutes. The tests and `benches/simulation.rs` share it.
//!
//! It draws each pane's sums and not its events, and hands them to the trials that the monitor keeps.

use std::f64::consts::TAU;

use driftline::compare::{Arm, Trials};
use driftline::stats::sequence::Sample;
use driftline::time::{DAY, HOUR, MINUTE, Millis};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Binomial, Poisson, StandardNormal};

const PANE: Millis = 5 * MINUTE;
const MONTH: Millis = 30 * DAY;
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Copy)]
pub struct Race {
    pub versions: usize,
    /// Of all versions in a pane, on average.
    pub events: f64,
    pub accuracy: f64,
    /// What the last version has on the others.
    pub lead: f64,
    /// The last version's share at the start and from the tenth day on. Without one, all have the same.
    pub share: Option<[f64; 2]>,
    /// How far the accuracy of all versions falls in those ten days.
    pub decline: f64,
    /// The events in a row that have one outcome.
    pub burst: f64,
    /// Each version's own accuracy strays by this standard deviation, for about this long.
    pub wander: (f64, Millis),
    /// In a shadow test, the share of the events on which the two disagree.
    pub discord: Option<f64>,
}

const EVEN: Race = Race {
    versions: 2,
    events: 200.0,
    accuracy: 0.8,
    lead: 0.0,
    share: None,
    decline: 0.0,
    burst: 1.0,
    wander: (0.0, HOUR),
    discord: None,
};

pub const RACES: [(&str, Race); 10] = [
    ("Half each", EVEN),
    ("Half each, 20 events a check", Race { events: 20.0, ..EVEN }),
    ("Half each, 2,000 events a check", Race { events: 2000.0, ..EVEN }),
    ("Shadow, 10% disagreement", Race { discord: Some(0.1), ..EVEN }),
    ("A 2% canary at an accuracy of 0.97", Race { share: Some([0.02; 2]), accuracy: 0.97, ..EVEN }),
    ("A ramp from 5% to 95% while both lose ten points", Race { share: Some([0.05, 0.95]), decline: 0.1, ..EVEN }),
    ("Bursts of eight", Race { burst: 8.0, ..EVEN }),
    ("Each strays by two points for an hour", Race { wander: (0.02, HOUR), ..EVEN }),
    ("Each strays by a point for six hours", Race { wander: (0.01, 6 * HOUR), ..EVEN }),
    ("Four versions", Race { versions: 4, ..EVEN }),
];

impl Race {
    /// The first winner that is named: whether it is the last version, and when.
    pub fn run(&self, seed: u64) -> Option<(bool, Millis)> {
        let (mut random, mut trials) = (SmallRng::seed_from_u64(seed), Trials::default());
        let (kept, names) = ((-PANE as f64 / self.wander.1 as f64).exp(), &NAMES[..self.versions]);
        let mut strays: Vec<f64> = names.iter().map(|_| random.sample(StandardNormal)).collect();
        for start in (0..MONTH).step_by(PANE as usize) {
            for stray in strays.iter_mut().filter(|_| self.wander.0 > 0.0) {
                *stray = kept * *stray + (1.0 - kept * kept).sqrt() * random.sample::<f64, _>(StandardNormal);
            }
            let drawn = self.draw(start, &strays, &mut random);
            let arms = |is_labelled: bool| {
                let arm = |(&version, &(events, right)): (&&'static str, &(f64, f64))| {
                    let mean = right / events;
                    let accuracy = ("accuracy", Sample { mean, rows: events, variance: mean * (1.0 - mean) });
                    Arm {
                        version,
                        events: events as u64,
                        readings: is_labelled.then_some(accuracy).into_iter().collect(),
                    }
                };
                names.iter().zip(&drawn).map(arm).filter(|arm| arm.events > 0).collect::<Vec<_>>()
            };
            trials.add_events(start..start + PANE, &mut arms(false));
            trials.add_labels(start..start + PANE, &arms(true));
            if let Some(winner) = trials.comparison().and_then(|comparison| comparison.winner) {
                return Some((winner == names[self.versions - 1], start + PANE));
            }
        }
        None
    }

    /// Each version's events, and those that it got right. Traffic and accuracy both follow the hour.
    fn draw(&self, start: Millis, strays: &[f64], random: &mut SmallRng) -> Vec<(f64, f64)> {
        let (hour, progress) = ((TAU * start as f64 / DAY as f64).sin(), (start as f64 / (10 * DAY) as f64).min(1.0));
        let (rate, accuracy) =
            (self.events * (1.0 + 0.6 * hour), self.accuracy + 0.005 * hour - self.decline * progress);
        let among = |random: &mut SmallRng, rows: f64, share: f64| {
            random.sample(Binomial::new(rows as u64, share.clamp(0.0, 1.0)).unwrap()) as f64
        };
        if let Some(discord) = self.discord {
            let events = random.sample(Poisson::new(rate / 2.0).unwrap());
            let disputed = among(random, events, discord);
            let agreed = among(random, events - disputed, (accuracy - discord / 2.0) / (1.0 - discord));
            let won = among(random, disputed, 0.5 + self.lead / discord / 2.0);
            return vec![(events, agreed + disputed - won), (events, agreed + won)];
        }
        let last = self.share.map_or(1.0 / self.versions as f64, |[from, to]| from + (to - from) * progress);
        let version = |(index, stray): (usize, &f64)| {
            let others = (1.0 - last) / (self.versions - 1) as f64;
            let (share, lead) = if index == self.versions - 1 { (last, self.lead) } else { (others, 0.0) };
            let bursts = random.sample(Poisson::new(rate * share / self.burst).unwrap());
            (bursts * self.burst, among(random, bursts, accuracy + lead + self.wander.0 * stray) * self.burst)
        };
        strays.iter().enumerate().map(version).collect()
    }
}
