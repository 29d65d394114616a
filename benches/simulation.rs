//! How often driftline cries wolf, and how soon it finds a shift or the better version. Every setting is at its
//! default but `check_every`.
//!
//! `cargo bench --bench simulation [-- quiet [YEARS [FIRST_SEED]] | models SEED... | delay | versions [RUNS]]`

#[path = "../tests/suite/versions/race.rs"]
mod race;

use std::f64::consts::TAU;
use std::fmt::Write as _;
use std::path::Path;
use std::sync::Arc;

use driftline::alerts::{Alert, Stage};
use driftline::config::Config;
use driftline::engine::clock::Time;
use driftline::engine::{Plan, Replay};
use driftline::input::{Batch, Categories, Schema, Values};
use driftline::profile::Profile;
use driftline::time::{DAY, HOUR, MINUTE, Millis, Span, WEEK, YEAR};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::{Poisson, StandardNormal};
use rayon::prelude::*;

use self::race::{RACES, Race};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Monday. The reference ends here, and production begins.
const START: Millis = 1_767_571_200_000;
/// Each simulated model lives this long, so the figures include many cold starts.
const LIFE: Millis = YEAR / 5;
const NUMERIC: [&str; 4] = ["plain", "money", "count", "seldom"];
const NAMES: [&str; 12] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];

/// What normal traffic is like for one model.
#[derive(Clone, Copy, Debug)]
struct World {
    pane: Millis,
    /// Halfway between the quietest hour and the busiest, on a scale of ratios.
    events_per_pane: f64,
    /// The busiest hour's rate over the quietest's.
    swing: f64,
    /// Of the means, in standard deviations: by the hour, and at weekends.
    daily: f64,
    weekend: f64,
    /// The standard deviation of a slow random walk of the means.
    wander: f64,
    /// The mean number of events that one customer sends in a row.
    burst: f64,
    missing: f64,
    segmented: bool,
    reference_days: i64,
    reference_rows: f64,
    timed: bool,
}

const PLAIN: World = World {
    pane: 5 * MINUTE,
    events_per_pane: 1000.0,
    swing: 1.0,
    daily: 0.0,
    weekend: 0.0,
    wander: 0.0,
    burst: 1.0,
    missing: 0.0,
    segmented: false,
    reference_days: 7,
    reference_rows: 100_000.0,
    timed: true,
};

impl World {
    fn random(random: &mut SmallRng) -> Self {
        let mut pick = |choices: &[f64]| *choices.choose(random).unwrap();
        let (timed, reference_days) = (pick(&[0.0, 1.0]) > 0.0, pick(&[1.0, 7.0, 14.0]) as i64);
        Self {
            pane: pick(&[5.0, 15.0, 60.0]) as Millis * MINUTE,
            events_per_pane: pick(&[3.0, 10.0, 30.0, 30.0, 100.0, 100.0, 300.0, 1000.0]),
            swing: pick(&[1.0, 4.0, 50.0]),
            daily: pick(&[0.0, 0.2, 0.5]),
            // A difference that the reference has never seen is drift, and not a false alarm.
            weekend: if timed && reference_days >= 7 { pick(&[0.0, 0.3]) } else { 0.0 },
            wander: pick(&[0.0, 0.02]),
            burst: pick(&[1.0, 1.0, 2.0, 6.0]),
            missing: pick(&[0.0, 0.001, 0.1]),
            segmented: pick(&[0.0, 0.0, 0.0, 1.0]) > 0.0,
            reference_days,
            reference_rows: pick(&[2000.0, 20_000.0, 100_000.0]),
            timed,
        }
    }
}

#[derive(Clone, Copy)]
struct Row {
    time: Millis,
    numbers: [f64; 4],
    category: usize,
    region: usize,
    score: f64,
    label: bool,
}

struct Stream {
    world: World,
    random: SmallRng,
    wander: [f64; 4],
}

impl Stream {
    /// The events of one pane, with `shift` added to the first column.
    fn pane(&mut self, start: Millis, rate: f64, shift: f64, rows: &mut Vec<Row>) {
        let (world, random) = (self.world, &mut self.random);
        let phase = TAU * (start + world.pane / 2) as f64 / DAY as f64;
        let kept = (-(world.pane as f64) / (6 * HOUR) as f64).exp();
        self.wander = self
            .wander
            .map(|at| kept * at + world.wander * (1.0 - kept * kept).sqrt() * random.sample::<f64, _>(StandardNormal));
        let weekend = if (start - START).rem_euclid(WEEK) >= 5 * DAY { world.weekend } else { 0.0 };
        let means: [f64; 4] =
            std::array::from_fn(|column| world.daily * (phase + column as f64).sin() + weekend + self.wander[column]);
        let customers =
            random.sample(Poisson::new(rate * world.swing.powf(phase.sin() / 2.0) / world.burst).unwrap()) as usize;
        for _ in 0..customers {
            let [common, own @ ..]: [f64; 5] = std::array::from_fn(|_| random.sample(StandardNormal));
            let (category, region) =
                ((12.0 * random.random::<f64>().powi(3)) as usize, (4.0 * random.random::<f64>().powi(2)) as usize);
            let (time, is_missing) = (start + random.random_range(0..world.pane), random.random_bool(world.missing));
            loop {
                let jitter = if world.burst > 1.0 { 0.2 * random.sample::<f64, _>(StandardNormal) } else { 0.0 };
                let z: [f64; 4] =
                    std::array::from_fn(|column| 0.6 * common + 0.8 * own[column] + means[column] + jitter);
                let money = if is_missing {
                    f64::NAN
                } else {
                    (100.0 * (3.0 + z[1] + 0.2 * region as f64).exp()).round() / 100.0
                };
                let numbers =
                    [z[0] + shift, money, (1.0 + 0.5 * z[2]).exp().floor(), if z[3] > 1.8 { z[3] * z[3] } else { 0.0 }];
                let score = 1.0 / (1.0 + (1.0 + z[2] - 2.0 * z[1]).exp());
                rows.push(Row { time, numbers, category, region, score, label: random.random_bool(score) });
                if world.burst == 1.0 || random.random_bool(1.0 / world.burst) {
                    break;
                }
            }
        }
    }

    fn replay(&mut self) -> Replay {
        let (world, mut rows) = (self.world, Vec::new());
        let panes = world.reference_days * DAY / world.pane;
        (1..=panes)
            .rev()
            .for_each(|ago| self.pane(START - ago * world.pane, world.reference_rows / panes as f64, 0.0, &mut rows));
        let mut table = format!(
            "{},{},category,region,score,prediction,label\n",
            if world.timed { "timestamp" } else { "id" },
            NUMERIC.join(",")
        );
        for Row { time, numbers: [a, b, c, d], category, region, score, label } in rows {
            let (category, region, prediction) = (NAMES[category], NAMES[region], score > 0.5);
            writeln!(table, "{time},{a},{b},{c},{d},{category},{region},{score},{prediction},{label}").unwrap();
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("reference.csv"), table).unwrap();
        let (pane, segments) = (Span(world.pane), if world.segmented { "region" } else { "" });
        let config = format!(
            "models: [{{name: m, task: binary, reference: reference.csv, check_every: {pane}, segments: [{segments}]}}]"
        );
        let model = Config::parse(&config, &folder.path().join("driftline.yaml"), |_| None).unwrap().models.remove(0);
        let load = |_: Option<&str>, path: &Path| Profile::load(&model, path, &|_| {}).map(Arc::new);
        Replay::new(Plan::new(model.clone(), Millis::MIN, load).unwrap(), None)
    }

    /// Runs from the start until `end`, or until `is_last` accepts an incident. Returns those that fired.
    fn run(&mut self, end: Millis, shift: impl Fn(Millis) -> f64, is_last: impl Fn(&Alert) -> bool) -> Vec<Alert> {
        let (mut replay, mut fired, mut rows) = (self.replay(), Vec::new(), Vec::new());
        for start in (START..end).step_by(self.world.pane as usize) {
            rows.clear();
            self.pane(start, self.world.events_per_pane, shift(start), &mut rows);
            rows.chunks(4096).for_each(|rows| replay.add(batch(replay.schema(), rows)).unwrap());
            let alerts = replay
                .checks_until(Time::Until(start + self.world.pane + MINUTE), false)
                .flat_map(|check| check.alerts);
            fired.extend(alerts.filter(|alert| alert.status == Stage::Firing));
            if fired.last().is_some_and(&is_last) {
                break;
            }
        }
        fired
    }
}

fn batch(schema: &Arc<Schema>, rows: &[Row]) -> Batch {
    let numbers = |number: &dyn Fn(&Row) -> f64| Values::Numbers(rows.iter().map(number).collect::<Vec<_>>().into());
    let names =
        |name: fn(&Row) -> &'static str| Values::Categories(Categories::of(rows.iter().map(|row| Some(name(row)))));
    let column = |name: &str| match (name, NUMERIC.iter().position(|known| *known == name)) {
        (_, Some(column)) => numbers(&|row| row.numbers[column]),
        ("score", _) => numbers(&|row| row.score),
        ("category", _) => names(|row| NAMES[row.category]),
        ("region", _) => names(|row| NAMES[row.region]),
        ("prediction", _) => names(|row| if row.score > 0.5 { "1" } else { "0" }),
        ("label", _) => names(|row| if row.label { "1" } else { "0" }),
        _ => Values::Categories(Categories::missing(rows.len())),
    };
    let times = rows.iter().map(|row| row.time).collect::<Vec<_>>().into();
    Batch { schema: schema.clone(), times, columns: schema.inputs.iter().map(|input| column(&input.name)).collect() }
}

fn stream(world: World, seed: u64) -> Stream {
    Stream { world, random: SmallRng::seed_from_u64(seed), wander: [0.0; 4] }
}

fn quiet(seeds: Vec<u64>) {
    let live = |seed: u64| {
        let world = World::random(&mut SmallRng::seed_from_u64(!seed));
        let fired = stream(world, seed).run(START + LIFE, |_| 0.0, |_| false);
        for alert in fired.iter().take(3) {
            let (day, metric) = ((alert.checked_at.0 - START) as f64 / DAY as f64, &alert.causes[0].metric);
            eprintln!(
                "seed {seed}, day {day:.2}, 1 of {}: {metric} of {} events {:?}: {}; {world:?}",
                fired.len(),
                alert.window.events,
                alert.segment,
                alert.summary
            );
        }
        (world, fired.len())
    };
    let models: Vec<_> = seeds.into_par_iter().with_max_len(1).map(live).collect();
    let row = |name: &str, belongs: fn(&World) -> bool| {
        let own = || models.iter().filter(|(world, _)| belongs(world));
        let (years, incidents) =
            (own().count() as f64 * LIFE as f64 / YEAR as f64, own().map(|(_, fired)| fired).sum::<usize>());
        println!("| {name} | {years:.1} | {incidents} | {:.2} |", incidents as f64 / years);
    };
    println!("| Quiet traffic | Model-years | False incidents | A year |\n|---|---|---|---|");
    row("All", |_| true);
    row("Timed reference", |world| world.timed);
    row("Untimed reference", |world| !world.timed);
    row("Checked every 5 minutes", |world| world.pane == 5 * MINUTE);
    row("With bursts", |world| world.burst > 1.0);
    row("With a daily cycle", |world| world.daily > 0.0);
    row("With segments", |world| world.segmented);
}

fn delay() {
    const SHIFTS: [f64; 6] = [0.1, 0.2, 0.3, 0.5, 1.0, 2.0];
    const RUNS: u64 = 5;
    let onset = START + DAY + 2 * HOUR;
    for timed in [true, false] {
        let heads: String = SHIFTS.iter().map(|shift| format!(" {shift} |")).collect();
        println!(
            "\n| Events a check, {} reference |{heads}\n|---|{}",
            if timed { "timed" } else { "untimed" },
            "---|".repeat(SHIFTS.len())
        );
        for events_per_pane in [3.0, 30.0, 300.0, 3000.0] {
            let cell = |&shift: &f64| {
                let run =
                    |seed| {
                        let is_it =
                            |alert: &Alert| alert.checked_at.0 > onset && alert.causes[0].columns == [NUMERIC[0]];
                        let fired = stream(World { events_per_pane, timed, reference_rows: 50_000.0, ..PLAIN }, seed)
                            .run(onset + 2 * DAY, |at| if at >= onset { shift } else { 0.0 }, is_it);
                        fired.into_iter().find(is_it).map_or(Millis::MAX, |alert| alert.checked_at.0 - onset)
                    };
                let mut delays: Vec<Millis> = (0..RUNS).into_par_iter().map(run).collect();
                delays.sort_unstable();
                match delays[delays.len() / 2] {
                    Millis::MAX => " none |".to_owned(),
                    median => format!(" {} |", Span(median)),
                }
            };
            println!("| {events_per_pane} |{}", SHIFTS.iter().map(cell).collect::<String>());
        }
    }
}

fn versions(runs: u64) {
    println!("\n| Versions | Equal: given a winner | Two points better: found | Median time | 90% within |");
    println!("|---|---|---|---|---|");
    for (name, race) in RACES {
        let run =
            |race: Race| (1000..1000 + runs).into_par_iter().filter_map(|seed| race.run(seed)).collect::<Vec<_>>();
        let (false_winners, better) = (run(race).len(), run(Race { lead: 0.02, ..race }));
        let mut times: Vec<_> = better.into_iter().filter(|&(is_right, _)| is_right).map(|(_, time)| time).collect();
        times.sort_unstable();
        let [false_winners, found] = [false_winners, times.len()].map(|count| 100.0 * count as f64 / runs as f64);
        let [median, most] = [0.5, 0.9].map(|share| {
            let time = times.get((share * runs as f64) as usize);
            time.map_or("over a month".to_owned(), |&time| format!("{:.0}h", time as f64 / HOUR as f64))
        });
        println!("| {name} | {false_winners:.1}% | {found:.1}% | {median} | {most} |");
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let number = |index: usize, default: u64| arguments.get(index).map_or(default, |number| number.parse().unwrap());
    if arguments.first().is_none_or(|part| part == "quiet") {
        let first = number(2, 5000);
        quiet((first..first + number(1, 50) * (YEAR / LIFE) as u64).collect());
    }
    if arguments.first().is_some_and(|part| part == "models") {
        quiet((1..arguments.len()).map(|index| number(index, 0)).collect());
    }
    if arguments.first().is_none_or(|part| part == "delay") {
        delay();
    }
    if arguments.first().is_none_or(|part| part == "versions") {
        versions(number(1, 400));
    }
}
