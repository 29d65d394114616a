//! Judges runs against a recording. It is handed its runs and its pauses.
//!
//! Nothing is reported on one run. If the model is unchanged, then recorded and fresh runs are interchangeable, and the
//! chance that `n` fresh ones all lie to one side of `r` recorded ones is at most 1 in `C(r + n, n)`, whatever the
//! noise looks like. So the rows are sent until the suspicion ends, or that chance is negligible.

use std::time::Duration;

use statrs::distribution::{DiscreteCDF, Poisson};
use statrs::function::factorial::binomial;

use super::data::Data;
use super::grader::{Grade, Grader};
use super::outputs::{Move, Recorded, Tolerance};
use super::recording::{Range, Recording};
use super::{Outcome, Run};
use crate::alerts::Cause;
use crate::checks::words::{change, contrast, number};
use crate::config::{AnchorConfig, BadSetting, Bounds, ModelConfig, Task};
use crate::endpoint::{self, Failure};
use crate::quality::metric::Better;
use crate::results::{Figure, Status};

pub const MOVED: &str = "moved_outputs";
pub const SECONDS: &str = "duration_seconds";
const FAILED: &str = "endpoint_failed";

/// The chance of a false alarm in one check that each rule is held under. At a check every 15 minutes, it is one in
/// about 30 years.
const CHANCE: f64 = 1e-6;
const MOST_RUNS: usize = 30;
/// A steady model has also changed if this many rows each moved in this many runs, as when one replica of several has.
const RECURRING: usize = 3;
/// Slowness and failure come in bursts, so their runs are spread out.
const PAUSE: Duration = Duration::from_millis(600);
/// Slow runs that took this long together are no burst.
const LASTING_SECONDS: f64 = 60.0;
const FAILURES: u32 = 3;

pub struct Judge {
    pub recording: Recording,
    task: Task,
    config: AnchorConfig,
    grader: Grader,
    /// The grades of the recorded outputs.
    usual: Vec<Grade>,
    tolerance: Tolerance,
    is_steady: bool,
    /// The runs that it takes to be sure.
    runs: usize,
    /// The rows that may move by chance.
    allowed: usize,
}

/// What the runs of a check have shown so far.
#[derive(Default)]
struct Evidence {
    seconds: Vec<f64>,
    grades: Vec<Vec<Grade>>,
    /// By run, the rows that moved, in their order.
    moves: Vec<Vec<(usize, Move)>>,
}

struct Finding {
    figure: Figure,
    cause: Option<Cause>,
    is_critical: bool,
}

impl Finding {
    /// `trouble` is the threshold that was crossed, and the words for it.
    fn new(metric: &'static str, value: f64, limits: [Option<f64>; 2], trouble: Option<(f64, String)>) -> Self {
        let ([lower, upper], status) = (limits, if trouble.is_some() { Status::Alert } else { Status::Ok });
        let cause = trouble.map(|(threshold, summary)| Cause {
            columns: Vec::new(),
            metric: metric.into(),
            value,
            threshold,
            summary,
        });
        let figure = Figure { value: Some(value), lower, upper, ..Figure::new(metric, None, status) };
        Self { figure, cause, is_critical: false }
    }
}

impl Judge {
    pub fn new(
        model: &ModelConfig,
        config: &AnchorConfig,
        data: &Data,
        recording: Recording,
    ) -> Result<Self, BadSetting> {
        let usual: Vec<_> = recording.outputs.iter().map(Recorded::output).collect();
        let grader = Grader::new(model, &data.labels, &usual, &mut Vec::new())?;
        let by_chance = |runs: usize| 2.0 / binomial(recording.runs.saturating_add(runs) as u64, runs as u64);
        let runs = (RECURRING..MOST_RUNS).find(|&runs| by_chance(runs) <= CHANCE).unwrap_or(MOST_RUNS);
        let is_steady = recording.unsteady_rows(model.task, config.tolerance) == 0;
        let numbers: usize = usual.iter().map(|output| output.scores.len() + 1).sum();
        let strays = Poisson::new(numbers as f64 * by_chance(runs)).ok().filter(|_| !is_steady);
        Ok(Self {
            task: model.task,
            config: config.clone(),
            usual: grader.grade(&usual),
            tolerance: Tolerance::new(model.task, &recording.outputs, config.tolerance),
            allowed: strays.and_then(|law| (0..usual.len()).find(|&rows| law.sf(rows as u64) <= CHANCE)).unwrap_or(0),
            grader,
            is_steady,
            runs,
            recording,
        })
    }

    /// `had_moved` is whether the last check found moved outputs. One clean run does not end that.
    pub fn check(
        &self,
        had_moved: bool,
        run: &mut dyn FnMut() -> Result<Run, Failure>,
        pause: &mut dyn FnMut(Duration),
    ) -> Result<Outcome, Failure> {
        let (mut evidence, mut failures) = (Evidence::default(), 0);
        loop {
            match run() {
                Ok(run) => self.add(run, &mut evidence),
                Err(failure) if failures + 1 == FAILURES => return Err(failure),
                Err(_) => {
                    failures += 1;
                    pause(2 * failures * PAUSE);
                    continue;
                }
            }
            failures = 0;
            let (moved, duration) = (self.moved(&evidence, had_moved), self.duration(&evidence));
            let metrics = self.metrics(&evidence, moved.cause.is_some());
            let has_strayed = self.is_steady && (had_moved || evidence.moves[0].len() >= RECURRING);
            let has_changed = has_strayed || metrics.iter().chain([&moved]).any(|found| found.cause.is_some());
            let is_lasting = evidence.seconds.len() > 1 && evidence.seconds.iter().sum::<f64>() >= LASTING_SECONDS;
            let may_be_a_burst = duration.cause.is_some() && !is_lasting;
            if evidence.seconds.len() == self.runs || !(has_changed || may_be_a_burst) {
                let answered = Finding::new(FAILED, 0.0, [None, Some(0.0)], None);
                return Ok(self.outcome(metrics.into_iter().chain([moved, duration, answered]).collect()));
            } else if may_be_a_burst {
                pause(PAUSE);
            }
        }
    }

    pub fn failed(&self, failure: &Failure) -> Outcome {
        let trouble = Some((0.0, format!("the endpoint fails: {failure}")));
        self.outcome(vec![Finding { is_critical: true, ..Finding::new(FAILED, 1.0, [None, Some(0.0)], trouble) }])
    }

    fn outcome(&self, mut findings: Vec<Finding>) -> Outcome {
        let figures = findings.iter().map(|finding| finding.figure.clone()).collect();
        findings.sort_by_key(|finding| !finding.is_critical);
        Outcome {
            rows: self.recording.rows() as u64,
            is_critical: findings.iter().any(|finding| finding.is_critical),
            causes: findings.into_iter().filter_map(|finding| finding.cause).collect(),
            figures,
        }
    }

    fn add(&self, mut run: Run, evidence: &mut Evidence) {
        if self.recording.predicts_scores {
            endpoint::take_as_scores(&mut run.outputs);
        }
        let pairs = self.recording.outputs.iter().zip(&run.outputs);
        let moves = pairs.map(|(recorded, output)| recorded.compare(self.task, self.tolerance, output));
        evidence.moves.push(moves.enumerate().filter(|(_, found)| !found.ways.is_empty()).collect());
        evidence.grades.push(self.grader.grade(&run.outputs));
        evidence.seconds.push(run.seconds);
    }

    /// The rows that count as moved, each as it first did.
    fn moved_rows<'a>(&self, evidence: &'a Evidence, had_moved: bool) -> Vec<&'a (usize, Move)> {
        let runs = &evidence.moves;
        let of_row = |row: usize| {
            runs.iter().filter_map(move |run| Some(&run[run.binary_search_by_key(&row, |found| found.0).ok()?].1))
        };
        if !self.is_steady {
            let holds = |row, way| of_row(row).filter(|found| found.ways.contains(way)).count() == runs.len();
            return runs[0].iter().filter(|(row, first)| first.ways.iter().any(|way| holds(*row, way))).collect();
        }
        let worst = runs.iter().max_by_key(|run| run.len()).into_iter().flatten();
        if runs.iter().all(|run| !run.is_empty()) {
            return worst.collect();
        }
        let recurring: Vec<_> = worst.filter(|(row, _)| had_moved || of_row(*row).count() >= RECURRING).collect();
        if recurring.len() >= RECURRING { recurring } else { Vec::new() }
    }

    fn moved(&self, evidence: &Evidence, had_moved: bool) -> Finding {
        const LISTED: usize = 3;
        let (mut rows, allowed) = (self.moved_rows(evidence, had_moved), self.allowed as f64);
        rows.sort_by(|(_, a), (_, b)| b.is_another.cmp(&a.is_another).then(b.distance.total_cmp(&a.distance)));
        let count = |holds: fn(&Move) -> bool| rows.iter().filter(|(_, found)| holds(found)).count();
        let (others, blanks) = (count(|found| found.is_another), count(|found| found.is_blank));
        let furthest = rows.iter().map(|(_, found)| found.distance).fold(0.0, f64::max);
        let (runs, with_moves) = (evidence.moves.len(), evidence.moves.iter().filter(|run| !run.is_empty()).count());
        let summary = [
            Some(format!("{} of {} outputs moved", number(rows.len() as f64), number(self.recording.rows() as f64))),
            (furthest > 0.0).then(|| format!("by up to {}", number(furthest))),
            (others > 0).then(|| format!("{} to another prediction", number(others as f64))),
            (blanks > 0).then(|| format!("{} to null or NaN", number(blanks as f64))),
            (with_moves < runs).then(|| format!("in {with_moves} of {runs} runs, as when replicas differ")),
        ];
        let examples: Vec<_> = rows.iter().take(LISTED).map(|(row, _)| (row + 1).to_string()).collect();
        let noun = if examples.len() == 1 { "row" } else { "rows" };
        let summary = format!(
            "{} (see {noun} {})",
            Vec::from_iter(summary.into_iter().flatten()).join(", "),
            examples.join(", ")
        );
        let trouble = (rows.len() > self.allowed).then_some((allowed, summary));
        let is_critical = trouble.is_some() && blanks > self.allowed;
        Finding { is_critical, ..Finding::new(MOVED, rows.len() as f64, [None, Some(allowed)], trouble) }
    }

    /// By the fastest run, since whatever else a machine does can only add time.
    fn duration(&self, evidence: &Evidence) -> Finding {
        let Range { usual, upper, .. } = self.recording.seconds;
        let limit = self.config.max_duration.map_or(upper, |longest| longest.duration().as_secs_f64());
        let seconds = evidence.seconds.iter().copied().fold(f64::INFINITY, f64::min);
        let (rows, (took, allowed)) = (number(self.recording.rows() as f64), contrast(seconds, limit));
        let summary =
            format!("{rows} predictions took {took} s; {} s is usual, and the limit is {allowed} s", number(usual));
        Finding::new(SECONDS, seconds, [None, Some(limit)], (seconds > limit).then_some((limit, summary)))
    }

    fn metrics(&self, evidence: &Evidence, has_moved: bool) -> Vec<Finding> {
        let finding = |usual: &Grade| {
            let range = self.recording.metrics.iter().find(|range| range.metric == usual.name)?;
            let value = |run: &Vec<Grade>| Some(run.iter().find(|grade| grade.name == usual.name)?.value);
            // A steady model's metrics can leave what was learned without a moved output only by rounding.
            Some(match evidence.grades.iter().map(value).collect::<Option<Vec<_>>>() {
                Some(values) => self.metric(usual, range, values, has_moved || !self.is_steady),
                None => Finding {
                    figure: Figure::new(usual.name, None, Status::Insufficient),
                    cause: None,
                    is_critical: false,
                },
            })
        };
        self.usual.iter().filter_map(finding).collect()
    }

    fn metric(&self, grade: &Grade, range: &Range, mut values: Vec<f64>, heeds_range: bool) -> Finding {
        let Bounds { min, max } = self.config.bounds.get(grade.name).copied().unwrap_or_default();
        // A bound on one side must not be crossed by the learned limit of the other.
        let lower = min.unwrap_or(range.lower.min(max.unwrap_or(f64::INFINITY)));
        let upper = max.unwrap_or(range.upper.max(lower));
        let crossed = if values.iter().all(|&value| value < lower) {
            Some((lower, min.is_some()))
        } else {
            values.iter().all(|&value| value > upper).then_some((upper, max.is_some()))
        };
        let crossed = crossed.filter(|&(_, is_given)| is_given || heeds_range);
        let value = crate::stats::median(&mut values).unwrap_or(range.usual);
        let worse_than = |other: f64| match grade.better {
            Some(Better::Higher) => other - value,
            Some(Better::Lower) => value - other,
            Some(Better::NearerZero) => value.abs() - other.abs(),
            None => 0.0,
        };
        let is_critical = crossed.is_some_and(|(limit, is_given)| match is_given {
            true => worse_than(limit) > 0.0,
            false => worse_than(range.usual) > grade.harm,
        });
        let how = if value == range.usual { format!("is {}", number(value)) } else { change(range.usual, value) };
        let (from, to) = contrast(lower, upper);
        let trouble = crossed.map(|(limit, _)| (limit, format!("{} {how}, outside {from} to {to}", grade.words)));
        Finding { is_critical, ..Finding::new(grade.name, value, [Some(lower), Some(upper)], trouble) }
    }
}
