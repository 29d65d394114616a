//! `driftline backtest`: the engine over files.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::console::{alert_line, count, progress, say};
use super::replays::load;
use crate::alerts::{Alert, Severity, Stage};
use crate::checks::words::{number, some_of};
use crate::config::{Config, Task, UsageError};
use crate::engine::history::Room;
use crate::engine::{LabelOutcome, Replay, View};
use crate::limits;
use crate::output::ResultsFile;
use crate::time::Moment;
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

pub fn run(config_path: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let config = Config::load(config_path)?;
    let models = match &arguments.model {
        Some(name) => vec![config.model(Some(name))?],
        None => config.models.iter().collect(),
    };
    let inputs = || config.files().chain(&arguments.files).chain(&arguments.labels);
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
    Ok(super::gate(fails))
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
    let (mut view, mut unwatched): (Option<View>, _) = (None, 0);
    let (bar, mut alerts) = (progress(format!("checking {name}"), "checks"), Vec::new());
    let (mut span, mut standing, mut judged): (Option<(Moment, Moment)>, _, _) = (None, 0, 0);
    for check in replay.checks(results.is_some() || for_report) {
        results.iter_mut().try_for_each(|file| check.results.iter().try_for_each(|results| file.write(results)))?;
        alerts.extend(check.alerts);
        unwatched += check.unwatched;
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
    if let unwatched @ 1.. = unwatched + replay.unwatched() {
        let most = limits::VERSIONS;
        say(format!(
            "  {} were not checked, for there are too many versions; {most} are watched at a time",
            count(unwatched, "event")
        ));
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
