//! `driftline backtest`: the engine over files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use super::console::{alert_line, count, load_profile, progress, say};
use super::newcomers::Newcomers;
use crate::alerts::{Alert, Severity, Stage};
use crate::checks::words::{number, some_of};
use crate::config::{Config, ModelConfig, Task, UsageError};
use crate::engine::history::Room;
use crate::engine::{Counts, LabelOutcome, Plan, Replay, View};
use crate::input::Reason;
use crate::input::file::{self, shown};
use crate::join::store::Store;
use crate::output::ResultsFile;
use crate::time::{Millis, Moment};
use crate::web::report::{self, Backtest, Totals};

const PRINTED_ALERTS: usize = 40;

#[derive(clap::Args)]
pub struct Arguments {
    /// Events in Parquet, CSV, JSON Lines or Arrow IPC, in any order. A folder, a pattern or an address will do.
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Check only this model, and take events that name no model as its own.
    #[arg(long)]
    model: Option<String>,
    /// Labels to join by id. One counts from its own timestamp, or without one from its prediction's.
    #[arg(long, value_name = "FILE")]
    labels: Vec<PathBuf>,
    /// Write the alerts here, as JSON Lines.
    #[arg(long, value_name = "FILE")]
    alerts: Option<PathBuf>,
    /// Write every figure here: .jsonl, .csv or .parquet.
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    /// Write the status page's views of the whole backtest here, as one HTML file.
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Exit with 3 if an incident reaches this severity.
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
    /// Work on this many threads. The default is one for each core.
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

/// The events of no model, and for each reason the first event that was rejected.
#[derive(Default)]
struct Refusals {
    unowned: Counts,
    first: BTreeMap<Reason, String>,
}

pub fn run(config_path: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let config = Config::load(config_path)?;
    let models = match &arguments.model {
        Some(name) => vec![config.model(Some(name))?],
        None => config.models.iter().collect(),
    };
    let inputs = || {
        arguments
            .files
            .iter()
            .chain(&arguments.labels)
            .chain(models.iter().map(|model| &model.reference))
            .map(PathBuf::as_path)
            .chain([config_path])
    };
    arguments
        .alerts
        .iter()
        .chain(&arguments.results)
        .chain(&arguments.report)
        .try_for_each(|output| super::refuse_overwriting(output, inputs()))?;
    if !arguments.labels.is_empty() && models.iter().all(|model| model.task == Task::None) {
        return Err(UsageError("--labels needs a model whose task is not none".to_owned()).into());
    }
    arguments.results.iter().try_for_each(|path| ResultsFile::vet_name(path))?;

    if let Some(threads) = arguments.threads {
        rayon::ThreadPoolBuilder::new().num_threads(threads.into()).use_current_thread().build_global()?;
    }
    let (mut replays, rejected) = load(&config, &models, &arguments.files, &arguments.labels)?;

    let mut results = arguments.results.as_deref().map(ResultsFile::create).transpose()?;
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    let create = |path| File::create(path).map(|file| (path, file)).with_context(|| cannot_write(path));
    let report = arguments.report.as_deref().map(create).transpose()?;
    let (mut alerts, mut backtests) = (Vec::new(), Vec::new());
    for replay in &mut replays {
        let (sent, backtest) = check(replay, results.as_mut(), report.is_some())?;
        alerts.extend(sent);
        backtests.push(Backtest { totals: Totals { rejected, ..backtest.totals }, ..backtest });
    }
    if let Some((path, mut file)) = report {
        file.write_all(report::render(&backtests)?.as_bytes()).with_context(|| cannot_write(path))?;
    }
    let any_judged = backtests.iter().any(|backtest| backtest.totals.judged_checks > 0);
    results.map(ResultsFile::finish).transpose()?;
    alerts.sort_by_key(|alert| alert.checked_at);
    arguments.alerts.iter().try_for_each(|path| write_alerts(path, &alerts).with_context(|| cannot_write(path)))?;
    ensure!(
        any_judged || arguments.fail_on.is_none(),
        "no check had events enough to judge, so --fail-on can vouch for nothing"
    );
    let fails = arguments.fail_on.is_some_and(|least| alerts.iter().any(|alert| alert.severity >= least));
    Ok(ExitCode::from(if fails { 3 } else { 0 }))
}

/// A replay for each model, with all events and labels added, and how many rows were rejected.
pub(super) fn load(
    config: &Config,
    models: &[&ModelConfig],
    files: &[PathBuf],
    labels: &[PathBuf],
) -> Result<(Vec<Replay>, u64)> {
    let (scratch, mut replays) = ((!labels.is_empty()).then(tempfile::tempdir).transpose()?, Vec::new());
    for (index, &model) in models.iter().enumerate() {
        let (mut joining, scratch) = (model.clone(), scratch.as_ref().filter(|_| model.task != Task::None));
        joining.labels.topic = joining.labels.topic.or(scratch.map(|_| "labels".to_owned()));
        let plan = Plan::new(joining, Millis::MIN, |_, path| load_profile(model, path))
            .map_err(|error| config.locate(model, error))?;
        replays.push(Replay::new(
            plan,
            scratch.map(|scratch| Store::open(&scratch.path().join(index.to_string()), 0)).transpose()?,
        ));
    }
    // Of two predictions with one id the join keeps the first, so it needs the files' order.
    let threads = if labels.is_empty() { rayon::current_num_threads() } else { 1 };
    let refusals = read(files, &mut replays, threads)?;
    read_labels(labels, &mut replays)?;
    let rejected = report_refusals(&refusals, &replays)?;
    Ok((replays, rejected))
}

fn read(files: &[PathBuf], replays: &mut [Replay], threads: usize) -> Result<Refusals> {
    let schemas: Vec<_> = replays.iter().map(|replay| replay.schema().clone()).collect();
    let thread = |_| (replays.iter().map(|replay| replay.lane(threads)).collect::<Vec<_>>(), Newcomers::default());
    let (mut threads, mut refusals) = ((0..threads).map(thread).collect::<Vec<_>>(), Refusals::default());
    for path in files {
        let bar = progress(format!("reading {}", shown(path)), "events");
        let left_out =
            file::open(path)?.read_in_lanes(&schemas, &mut threads, |(lanes, newcomers), model, batch| {
                bar.inc(batch.rows() as u64);
                newcomers.see(replays[model].plan(), &batch);
                Ok(replays[model].add_in(&mut lanes[model], batch)?)
            })?;
        for (&(reason, model), &rows) in &left_out.rows {
            model.map_or(&mut refusals.unowned, |model| &mut replays[model].counts).refuse(reason, rows);
        }
        for (_, row, why) in left_out.reasons() {
            refusals.first.entry(why.reason).or_insert_with(|| format!("{why} (first at {}:{row})", shown(path)));
        }
    }
    for replay in replays.iter_mut().rev() {
        replay.merge(threads.iter_mut().filter_map(|(lanes, _)| lanes.pop()));
    }
    let mut newcomers = Newcomers::default();
    threads.into_iter().for_each(|(_, own)| newcomers.merge(own));
    newcomers.notes().for_each(say);
    Ok(refusals)
}

fn read_labels(files: &[PathBuf], replays: &mut [Replay]) -> Result<()> {
    let schemas: Vec<_> = replays.iter().map(|replay| replay.label_schema().clone()).collect();
    for path in files {
        let bar = progress(format!("joining {}", shown(path)), "labels");
        let left_out = file::open(path)?.read_in_lanes(&schemas, &mut [&mut *replays], |replays, model, batch| {
            bar.inc(batch.rows() as u64);
            Ok(replays[model].add_labels(&batch)?)
        })?;
        for (labels, row, refusal) in left_out.reasons() {
            say(format!("left out {}: {refusal} (first at {}:{row})", count(labels, "label"), shown(path)));
        }
    }
    Ok(())
}

/// Returns how many rows were rejected.
fn report_refusals(refusals: &Refusals, replays: &[Replay]) -> Result<u64> {
    let mut all = refusals.unowned.clone();
    replays.iter().for_each(|replay| all.merge(&replay.counts));
    let line = |(reason, &events): (&Reason, &u64)| {
        let why = refusals.first.get(reason).map_or(reason.explanation(), String::as_str);
        format!("{} {}: {why}", if reason.is_ignored() { "ignored" } else { "rejected" }, count(events, "event"))
    };
    let lines: Vec<_> = all.refused.iter().map(line).collect();
    match (all.accepted, lines.is_empty()) {
        (0, true) => bail!("there is nothing to check: the files hold no events"),
        (0, false) => bail!("there is nothing to check: {}", lines.join("; ")),
        _ => lines.iter().for_each(say),
    }
    Ok(all.refused.iter().filter(|(reason, _)| !reason.is_ignored()).map(|(_, rows)| rows).sum())
}

/// Runs a model's checks and prints their summary. The backtest has a view only `for_report`.
fn check(
    replay: &mut Replay,
    mut results: Option<&mut ResultsFile>,
    for_report: bool,
) -> Result<(Vec<Alert>, Backtest)> {
    let (name, events) = (replay.schema().model.clone(), replay.counts.accepted);
    if events == 0 {
        return Ok((Vec::new(), Backtest { model: name, view: None, totals: Totals::default() }));
    }
    if for_report {
        replay.draw_pictures();
    }
    let mut view: Option<View> = None;
    let (bar, mut alerts) = (progress(format!("checking {name}"), "checks"), Vec::new());
    let (mut span, mut standing, mut judged): (Option<(Moment, Moment)>, _, _) = (None, 0, 0);
    for check in replay.checks(results.is_some() || for_report) {
        results.iter_mut().try_for_each(|file| check.results.iter().try_for_each(|results| file.write(results)))?;
        alerts.extend(check.alerts);
        standing = check.view.incidents.len();
        if let Some(was_judged) = check.judged {
            bar.inc(1);
            judged += u64::from(was_judged);
            span = Some((span.map_or(check.view.checked_at, |(first, _)| first), check.view.checked_at));
        }
        if for_report {
            view = Some(check.view.after_within(view.as_ref(), check.judged.is_some(), Room::REPORT));
        }
    }
    let checks = bar.position();
    drop(bar);

    let (first, last) = span.unwrap_or_default();
    say(format!("{name}: {} in {}, from {first} to {last}", count(events, "event"), count(checks, "check")));
    if last.0 < 4 * crate::time::YEAR {
        say(
            "  the times are small numbers, and were read as seconds since 1970; if they are dates such as 20240131, or a \
             spreadsheet's day numbers, these results are wrong: write them as 2024-01-31",
        );
    }
    if judged < checks {
        say(format!("  {} had too few events to judge", count(checks - judged, "check")));
    }
    if !replay.counts.labels.is_empty() {
        let outcome = |(outcome, &labels): (&LabelOutcome, &u64)| {
            format!("{} {}", number(labels as f64), outcome.name().replace('_', " "))
        };
        say(format!("  labels: {}", replay.counts.labels.iter().map(outcome).collect::<Vec<_>>().join(", ")));
    }
    if replay.counts.labels.contains_key(&LabelOutcome::Unusable) {
        let classes = replay.classes().iter().map(String::as_str).collect::<Vec<_>>();
        let value =
            if classes.is_empty() { "a value".to_owned() } else { format!("one of the classes {}", some_of(&classes)) };
        say(format!("  a usable label has {value}, a usable prediction, and an id if it comes apart"));
    }
    alerts.iter().take(PRINTED_ALERTS).for_each(|alert| say(format!("  {}", alert_line(alert))));
    if alerts.len() > PRINTED_ALERTS {
        say(format!("  and {} more, which --alerts writes", alerts.len() - PRINTED_ALERTS));
    }
    let incidents = alerts.iter().filter(|alert| alert.status == Stage::Firing).count() as u64;
    match incidents {
        0 => say("  no incidents"),
        incidents => say(format!("  {}, {standing} still standing", count(incidents, "incident"))),
    }
    let worst = alerts.iter().map(|alert| alert.severity).max();
    let totals =
        Totals { first_check: Some(first), events, checks, judged_checks: judged, incidents, worst, rejected: 0 };
    Ok((alerts, Backtest { model: name, view, totals }))
}

fn write_alerts(path: &Path, alerts: &[Alert]) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    alerts.iter().try_for_each(|alert| anyhow::Ok(writeln!(file, "{}", serde_json::to_string(alert)?)?))?;
    Ok(file.flush()?)
}
