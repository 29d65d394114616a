//! The rules of the check against made-up models, with no server and no waiting.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::check::{Judge, MOVED, SECONDS};
use super::data::Data;
use super::{Outcome, Recording, Run, USUAL_RUNS};
use crate::config::{ModelConfig, Task};
use crate::endpoint::{Output, Row};

const ROWS: usize = 60;

/// Answers every row once.
type Model<'a> = &'a dyn Fn(&mut SmallRng) -> Run;

fn normal(dice: &mut SmallRng) -> f64 {
    dice.sample(rand_distr::StandardNormal)
}

fn x(row: usize) -> f64 {
    (row as f64 * 1.7).sin() * 2.0
}

fn run(output: impl FnMut(usize) -> Output) -> Run {
    Run { outputs: (0..ROWS).map(output).collect(), seconds: 0.05 }
}

fn classify(odds: f64) -> Output {
    let score = 1.0 / (1.0 + (-odds).exp());
    Output { prediction: json!(u8::from(score > 0.5)), scores: vec![1.0 - score, score] }
}

fn bare(prediction: impl Into<Value>) -> Output {
    Output { prediction: prediction.into(), scores: Vec::new() }
}

/// Five of twenty items, by a taste of the row's own and some chance.
fn rank(row: usize, chance: f64, dice: &mut SmallRng) -> Output {
    let mut items: Vec<_> = (0..20).map(|item| (x(row * 20 + item) + chance * normal(dice), item)).collect();
    items.sort_by(|a, b| b.0.total_cmp(&a.0));
    bare(items[..5].iter().map(|(_, item)| *item).collect::<Vec<_>>())
}

struct Trial {
    judge: Judge,
    dice: SmallRng,
}

impl Trial {
    fn record(task: Task, seed: u64, model: Model) -> Self {
        let mut dice = SmallRng::seed_from_u64(seed);
        let label = |row: usize| match task {
            Task::Regression => json!(x(row) + x(row * 7) / 4.0),
            Task::Ranking => rank(row, 0.5, &mut dice).prediction,
            _ => json!(u8::from(x(row) + x(row * 7) > 0.0)),
        };
        let data = Data { columns: Vec::new(), rows: vec![Row::new(); ROWS], labels: (0..ROWS).map(label).collect() };
        let settings = ModelConfig::new("m", task);
        let config = serde_json::from_value(json!({"data": "", "endpoint": {"url": ""}})).unwrap();
        let runs = (0..USUAL_RUNS).map(|_| model(&mut dice)).collect();
        let stored = Recording::learn(&settings, &config, &data, runs).unwrap().0.to_json().unwrap();
        Self { judge: Judge::new(&settings, &config, &data, serde_json::from_str(&stored).unwrap()).unwrap(), dice }
    }

    fn check_after(&mut self, had_moved: bool, model: Model) -> Outcome {
        self.judge.check(had_moved, &mut || Ok(model(&mut self.dice)), &mut |_| {}).unwrap()
    }

    fn causes(&mut self, model: Model) -> Vec<String> {
        self.check_after(false, model).causes.into_iter().map(|cause| cause.metric).collect()
    }
}

#[test]
fn a_model_that_is_not_deterministic_is_silent_until_it_changes() {
    type Noisy<'a> = &'a dyn Fn(&mut SmallRng, f64) -> Run;
    let models: [(&str, Task, Noisy); 7] = [
        ("dropout", Task::Binary, &|dice, by| run(|row| classify(x(row) + by + 0.3 * normal(dice)))),
        ("order of sums", Task::Binary, &|dice, by| run(|row| classify(x(row) + 1e-5 * by + 1e-6 * normal(dice)))),
        ("one draw a request", Task::Binary, &|dice, by| {
            let draw = 0.1 * normal(dice);
            run(|row| classify(x(row) + by + draw))
        }),
        ("exploration", Task::Binary, &|dice, by| {
            run(|row| bare(u8::from((x(row) + by > 0.0) != dice.random_bool(0.03))))
        }),
        ("heavy tails", Task::Regression, &|dice, by| {
            run(|row| bare(x(row) + by + 0.02 * normal(dice) / normal(dice)))
        }),
        ("two replicas", Task::Regression, &|dice, by| {
            let replica = f64::from(u8::from(dice.random_bool(0.3)));
            run(|row| bare(x(row) + by + 0.1 * replica))
        }),
        ("shuffled ranks", Task::Ranking, &|dice, by| run(|row| rank(row + by as usize, 0.2, dice))),
    ];
    let recordings = std::env::var("ANCHOR_RECORDINGS").map_or(3, |count| count.parse().unwrap());
    for (name, task, model) in models {
        for seed in 0..recordings {
            let mut trial = Trial::record(task, seed, &|dice| model(dice, 0.0));
            for _ in 0..30 {
                assert_eq!(trial.causes(&|dice| model(dice, 0.0)), [""; 0], "{name}, seed {seed}");
            }
            assert!(trial.causes(&|dice| model(dice, 1.0)).contains(&MOVED.to_owned()), "{name}, seed {seed}");
        }
    }
}

#[test]
fn a_steady_model_may_round_otherwise_and_no_more() {
    // Off the tie that the first row has, where any change flips a class.
    let x = |row: usize| x(row) + 0.001;
    let double = |by: f64| run(|row| classify(x(row) + by));
    let mut trial = Trial::record(Task::Binary, 0, &|_| double(0.0));
    assert_eq!(trial.causes(&|_| double(1e-13)), [""; 0]);
    assert_eq!(trial.causes(&|_| double(1e-7)), [MOVED]);
    assert_eq!(trial.causes(&|_| run(|row| classify(x(row) + if row == 7 { 1e-6 } else { 0.0 }))), [MOVED]);
    assert!(trial.causes(&|dice| run(|row| classify(x(row) + 1e-5 * normal(dice)))) == [MOVED], "it became noisy");

    let single = |by: f32| run(|row| bare(f64::from(x(row) as f32 * 1000.0 * (1.0 + by))));
    let mut trial = Trial::record(Task::Regression, 0, &|_| single(0.0));
    assert_eq!(trial.causes(&|_| single(4.0 * f32::EPSILON)), [""; 0]);
    assert_eq!(trial.causes(&|_| single(1e-4)), [MOVED]);
}

#[test]
fn a_changed_replica_among_sound_ones_is_found_and_stays_found() {
    let mut trial = Trial::record(Task::Binary, 0, &|_| run(|row| classify(x(row))));
    let mixed = |dice: &mut SmallRng| {
        let by = if dice.random_bool(0.5) { 1e-4 } else { 0.0 };
        run(|row| classify(x(row) + by))
    };
    let mut found = |had_moved| (0..100).filter(|_| !trial.check_after(had_moved, &mixed).causes.is_empty()).count();
    assert!(found(false) > 30 && found(true) > 95);
    assert!(trial.check_after(true, &|_| run(|row| classify(x(row)))).causes.is_empty());
}

#[test]
fn a_busy_machine_is_not_a_slow_model() {
    let timed = |dice: &mut SmallRng, usual: f64| {
        let stall = if dice.random_bool(0.1) { 3.0 } else { 0.0 };
        Run { seconds: usual * (0.5 * normal(dice)).exp() + stall, ..run(|row| bare(x(row))) }
    };
    let mut trial = Trial::record(Task::None, 0, &|_| run(|row| bare(x(row))));
    assert!((0..500).all(|_| trial.causes(&|dice| timed(dice, 0.1)).is_empty()));
    assert_eq!(trial.causes(&|dice| timed(dice, 2.0)), [SECONDS]);
}

#[test]
fn only_harm_is_critical() {
    let mut trial = Trial::record(Task::Binary, 0, &|_| run(|row| classify(x(row))));
    let mut verdict = |model: Model| {
        let outcome = trial.check_after(false, model);
        (outcome.causes[0].metric.clone(), outcome.is_critical)
    };
    assert_eq!(verdict(&|_| run(|row| classify(-x(row)))), ("accuracy".to_owned(), true));
    assert_eq!(verdict(&|_| run(|row| classify(x(row) + x(row * 7)))), ("accuracy".to_owned(), false));
    assert!(verdict(&|_| run(|_| classify(f64::NAN))).1);
}
