//! The engine's stages without a broker, under random orders of reading, committing, crashing and rebalancing.
//!
//! Vectors stand for the topics. A commit appends a stage's output and stores its positions at once, as a transaction does.

use std::collections::BTreeMap;
use std::sync::Arc;

use driftline::alerts::Alert;
use driftline::codec;
use driftline::engine::clock::{Lane, Mark, NEVER, Progress};
use driftline::engine::{Evaluator, Intake, Limit, Message, Plans, StateKey, Timeline};
use driftline::join::{Entries, Entry, Joiner, Ledger, first_position};
use driftline::limits;
use driftline::results::Results;
use driftline::time::{DAY, Millis, SECOND};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::labels::{detach, scored};
use crate::support::*;

const TOPICS: [&str; 2] = ["predictions", "labels"];
const LANES: usize = 2;
const NOW: Millis = START + 100 * DAY;

fn plans(project: &Project) -> Plans {
    [("m".to_owned(), Arc::new(Timeline::new(Vec::new(), Arc::new(project.plan()))))].into()
}

fn read(intake: &mut Intake, payload: &str, watermark: &mut Millis) {
    take_event(intake, payload, NOW, watermark);
}

#[derive(Default)]
struct Partition<'a> {
    topic: usize,
    number: i32,
    records: Vec<&'a str>,
    owner: usize,
    /// Each is an offset and a watermark.
    read: (usize, Millis),
    committed: (usize, Millis),
}

#[derive(Default)]
struct Memo(BTreeMap<u64, Vec<(u64, Vec<u8>)>>);

impl Ledger for Memo {
    fn find(&mut self, id: u64, mut each: impl FnMut(u64, Entry)) -> std::io::Result<()> {
        let stored = self.0.get(&id).into_iter().flatten();
        stored.for_each(|(position, bytes)| each(*position, Entry::read(&mut bytes.as_slice()).unwrap()));
        Ok(())
    }

    fn insert(&mut self, position: u64, entry: Entry) -> std::io::Result<()> {
        let mut bytes = Vec::new();
        entry.write(&mut bytes);
        self.0.entry(entry.id()).or_default().push((position, bytes));
        Ok(())
    }
}

enum ToJoin {
    Entries(Entries),
    Progress(Progress),
}

#[derive(Default)]
struct JoinLane {
    records: Vec<ToJoin>,
    ledger: Memo,
    joiner: Option<Joiner>,
    reports: Vec<Progress>,
    read: usize,
    committed: usize,
}

#[derive(Default)]
struct Evaluation {
    evaluator: Evaluator,
    read: usize,
    alerts: Vec<Alert>,
    results: Vec<Results>,
}

struct World<'a> {
    plans: &'a Plans,
    dice: Dice,
    clock: Millis,
    partitions: Vec<Partition<'a>>,
    /// For each replica, one for each topic.
    intakes: Vec<[Intake; 2]>,
    lanes: [JoinLane; LANES],
    summaries: Vec<Vec<u8>>,
    evaluation: Evaluation,
    state: BTreeMap<StateKey, Vec<u8>>,
    evaluated: usize,
    published: Outcome,
}

impl<'a> World<'a> {
    fn new(plans: &'a Plans, inputs: &'a [Vec<String>; 2], seed: u64) -> Self {
        let (mut dice, mut partitions) = (Dice::new(seed), Vec::new());
        for (topic, records) in inputs.iter().enumerate() {
            let (first, count) = (partitions.len(), 1 + dice.below(4));
            partitions.extend((0..count as i32).map(|number| Partition {
                topic,
                number,
                committed: (0, NEVER),
                ..Partition::default()
            }));
            for record in records {
                let most = 1 + dice.below(count);
                partitions[first + dice.below(most)].records.push(record);
            }
        }
        let (intakes, lanes, summaries, evaluation, state, published) = Default::default();
        let mut world = Self {
            plans,
            dice,
            clock: NOW,
            partitions,
            intakes,
            lanes,
            summaries,
            evaluation,
            state,
            evaluated: 0,
            published,
        };
        world.evaluation.evaluator.in_step = seed.is_multiple_of(2);
        world.rebalance(3);
        world
    }

    fn rebalance(&mut self, most_replicas: usize) {
        self.intakes =
            (0..=self.dice.below(most_replicas)).map(|_| TOPICS.map(|topic| Intake::new(self.plans, topic))).collect();
        for partition in &mut self.partitions {
            (partition.owner, partition.read) = (self.dice.below(self.intakes.len()), partition.committed);
        }
    }

    fn fold(&mut self, index: usize, most: usize) {
        let partition = &mut self.partitions[index];
        for record in partition.records.iter().skip(partition.read.0).take(most) {
            read(&mut self.intakes[partition.owner][partition.topic], record, &mut partition.read.1);
            partition.read.0 += 1;
        }
    }

    fn commit_fold(&mut self, replica: usize) {
        self.clock += 1;
        for (topic, intake) in self.intakes[replica].iter_mut().enumerate() {
            let (messages, entries) = intake.flush();
            self.summaries.extend(messages.iter().map(codec::encode));
            for (lane, entries) in entries.iter().flat_map(|entries| entries.deal(LANES, 1000)) {
                self.lanes[lane].records.push(ToJoin::Entries(entries));
            }
            let all: Vec<_> = self.partitions.iter_mut().filter(|partition| partition.topic == topic).collect();
            let partitions = all.len() as i32;
            let commit = |partition: &mut Partition| {
                partition.committed = partition.read;
                let ended = partition.read.0 == partition.records.len();
                (partition.number, Mark { watermark: partition.read.1, ended, ..Mark::new(NOW) })
            };
            let marks = all.into_iter().filter(|partition| partition.owner == replica).map(commit).collect();
            let progress = Progress { topic: TOPICS[topic].to_owned(), partitions, at: self.clock, marks, lane: None };
            if !progress.marks.is_empty() {
                self.lanes.iter_mut().for_each(|lane| lane.records.push(ToJoin::Progress(progress.clone())));
                self.summaries.extend((topic == 0).then(|| codec::encode(&Message::Progress(progress))));
            }
        }
    }

    fn join(&mut self, number: usize, most: usize) {
        let lane = &mut self.lanes[number];
        for record in lane.records.iter().skip(lane.read).take(most) {
            let (is_new, first) = (lane.read >= lane.committed, first_position(lane.read as i64));
            match record {
                ToJoin::Entries(entries) => {
                    let (joiner, timeline) =
                        (lane.joiner.get_or_insert_with(|| Joiner::new(1 << 20)), is_new.then_some(&*self.plans["m"]));
                    joiner.take(entries, first, DAY, 0, timeline, &mut lane.ledger).unwrap();
                }
                ToJoin::Progress(progress) => {
                    let own = Some(Lane { number: number as i32, of: LANES as i32 });
                    lane.reports.extend(is_new.then(|| Progress { lane: own, ..progress.clone() }));
                }
            }
            lane.read += 1;
        }
    }

    fn commit_join(&mut self, number: usize) {
        let lane = &mut self.lanes[number];
        let messages =
            lane.joiner.iter_mut().flat_map(Joiner::flush).chain(lane.reports.drain(..).map(Message::Progress));
        self.summaries.extend(messages.map(|message| codec::encode(&message)));
        lane.committed = lane.committed.max(lane.read);
    }

    /// The ledger is left ahead of the commit, or is lost.
    fn crash_join(&mut self, number: usize) {
        let lane = &mut self.lanes[number];
        (lane.joiner, lane.reports, lane.read) = (None, Vec::new(), lane.read.min(lane.committed));
        if self.dice.chance(0.5) {
            (lane.ledger, lane.read) = Default::default();
        }
    }

    fn evaluate(&mut self, steps: usize) {
        let Evaluation { evaluator, read, alerts, results } = &mut self.evaluation;
        for _ in 0..steps {
            if let Some(check) = evaluator.check_next(self.plans) {
                alerts.extend(check.alerts);
                results.extend(check.results);
            } else if let Some(message) = self.summaries.get(*read) {
                evaluator.apply(codec::decode(message).unwrap(), self.plans);
                *read += 1;
            } else {
                break;
            }
        }
    }

    fn commit_evaluation(&mut self) {
        for (key, value) in self.evaluation.evaluator.take_changes() {
            match value {
                Some(value) => self.state.insert(key, value),
                None => self.state.remove(&key),
            };
        }
        self.evaluated = self.evaluation.read;
        self.published.alerts.append(&mut self.evaluation.alerts);
        self.published.results.append(&mut self.evaluation.results);
    }

    fn crash_evaluation(&mut self) {
        let in_step = self.evaluation.evaluator.in_step;
        self.evaluation = Evaluation { read: self.evaluated, ..Evaluation::default() };
        self.evaluation.evaluator.in_step = in_step;
        self.state.iter().for_each(|(key, value)| self.evaluation.evaluator.restore(key.clone(), value).unwrap());
    }

    fn step(&mut self) {
        let [partition, replica, lane, amount] =
            [self.partitions.len(), self.intakes.len(), LANES, 40].map(|limit| self.dice.below(limit));
        match self.dice.below(30) {
            0..10 => self.fold(partition, 2 * amount),
            10..15 => self.commit_fold(replica),
            15 => self.rebalance(3),
            16..19 => self.join(lane, amount),
            19..22 => self.commit_join(lane),
            22 => self.crash_join(lane),
            23..27 => self.evaluate(amount),
            27..29 => self.commit_evaluation(),
            _ => self.crash_evaluation(),
        }
    }

    fn run(mut self) -> Outcome {
        (0..self.dice.below(400)).for_each(|_| self.step());
        // As under `--until-end`, one replica finishes.
        self.rebalance(1);
        (0..self.partitions.len()).for_each(|partition| self.fold(partition, usize::MAX));
        self.commit_fold(0);
        for lane in 0..LANES {
            self.join(lane, usize::MAX);
            self.commit_join(lane);
        }
        self.evaluate(usize::MAX);
        self.commit_evaluation();
        Outcome { counts: self.evaluation.evaluator.counts["m"].clone(), ..self.published }
    }
}

/// The checks of labels may come between those of the events at any point.
fn by_time(outcome: &Outcome) -> (Vec<&Results>, Vec<&Alert>) {
    let (mut results, mut alerts) = (Vec::from_iter(&outcome.results), Vec::from_iter(&outcome.alerts));
    results.sort_by_key(|results| {
        (results.checked_at, results.blocks.iter().any(|block| block.window.coverage.is_some()))
    });
    alerts.sort_by_key(|alert| &alert.id);
    (results, alerts)
}

#[test]
fn two_thousand_schedules_give_the_backtests_counts_results_and_alerts() {
    let project = Project::new(
        "task: binary, windows: [5m, 15m], labels: {topic: labels}",
        &yesterday(12, |dice| scored(dice, 1.0, 0.0)),
    );
    let plans = plans(&project);
    (0..8).into_par_iter().for_each(|traffic| {
        let mut events = stream(traffic..traffic + 9, 60, |dice, pane| {
            let mut event = scored(dice, 1.0, 0.0);
            event["x"] = json!(dice.normal() + if (3..5).contains(&(pane - traffic)) { 5.0 } else { 0.0 });
            event
        });
        // Out of order, but within the lateness.
        events.chunks_mut(5).for_each(<[Value]>::reverse);
        let mut labels =
            detach(&mut events, |dice, _| dice.chance(0.9).then(|| PANE + dice.below(600) as Millis * SECOND));
        labels.extend_from_within(..20);
        labels.sort_by_key(|label| label["timestamp"].as_i64());
        let own = Project::empty();
        ["reference.jsonl", "driftline.yaml"].into_iter().for_each(|name| own.write(name, project.read(name)));
        let expected = own.backtest_joined(&events, &labels);
        assert!(
            expected.alerts.len() >= 2 && expected.rows().any(|row| row.metric == "accuracy"),
            "{:?}",
            expected.story()
        );

        let inputs = [&events, &labels].map(|values| values.iter().map(Value::to_string).collect());
        for seed in (0..250).map(|index| 250 * traffic as u64 + index) {
            let outcome = World::new(&plans, &inputs, seed).run();
            let joined = outcome.counts.labels.iter().filter(|(outcome, _)| outcome.name().starts_with("joined"));
            assert_eq!(
                (outcome.counts.accepted, outcome.counts.after_check, joined.map(|(_, labels)| labels).sum::<u64>()),
                (events.len() as u64, 0, labels.len() as u64 - 20),
                "seed {seed}"
            );
            let ((results, alerts), (expected_results, expected_alerts)) = (by_time(&outcome), by_time(&expected));
            let difference = results.iter().zip(&expected_results).find(|(a, b)| a != b);
            assert_eq!((results.len(), difference), (expected_results.len(), None), "seed {seed}");
            assert_eq!(json!(alerts), json!(expected_alerts), "seed {seed}");
        }
    });
}

/// Takes the events in one partition, and checks all that is due if `then_checks`.
fn past_limit(events: &[Value], then_checks: bool) -> BTreeMap<Limit, u64> {
    let plans = plans(&Project::new("", &rows(100, |dice| json!({"x": dice.normal()}))));
    let (mut intake, mut evaluator, mut mark) = (Intake::new(&plans, TOPICS[0]), Evaluator::default(), Mark::new(NOW));
    events.iter().for_each(|event| read(&mut intake, &event.to_string(), &mut mark.watermark));
    intake.flush().0.into_iter().for_each(|message| evaluator.apply(message, &plans));
    let marks = [(0, Mark { ended: then_checks, watermark: NEVER, ..mark })].into();
    evaluator.apply(
        Message::Progress(Progress { topic: TOPICS[0].to_owned(), partitions: 1, at: NOW, marks, lane: None }),
        &plans,
    );
    while evaluator.check_next(&plans).is_some() {}
    evaluator.counts["m"].past_limit.clone()
}

#[test]
fn the_events_past_the_limits_on_open_panes_and_versions_are_counted() {
    let scattered = stream(0..limits::OPEN_PANES as i64 + 7, 1, |dice, _| json!({"x": dice.normal()}));
    assert_eq!(past_limit(&scattered, false), [(Limit::OpenPanes, 7)].into());

    let mut versions = 0..;
    let versioned = stream(0..1, 1000, |dice, _| json!({"x": dice.normal(), "version": versions.next()}));
    assert_eq!(past_limit(&versioned, true), [(Limit::Versions, 1000 - limits::VERSIONS as u64)].into());
}
