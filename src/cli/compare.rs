//! `driftline compare`: a model's versions side by side, from files or from a running deployment.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{StatusCode, Url};
use serde::Deserialize;

use super::console::{count, plain, progress, say};
use crate::checks::words::{contrast, number, percent};
use crate::compare::{Comparison, Contrast, Pairing};
use crate::config::{Config, ModelConfig, UsageError, nearest};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    /// Events of two or more versions, as for `backtest`. Without any, the running deployment is asked.
    files: Vec<PathBuf>,
    /// The model to compare the versions of, when the config has several.
    #[arg(long)]
    model: Option<String>,
    /// Labels to join by id. Where versions share an id, each gets its label.
    #[arg(long, value_name = "FILE", requires = "files")]
    labels: Vec<PathBuf>,
    /// The status page of any replica, which is sent http.password. The default follows from http.listen.
    #[arg(long, conflicts_with = "files")]
    url: Option<Url>,
    /// Also write the comparison here, as JSON.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Exit with 3 unless this version wins.
    #[arg(long, value_name = "VERSION")]
    require: Option<String>,
}

pub fn run(config_path: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let config = Config::load(config_path)?;
    let model = config.model(arguments.model.as_deref())?;
    if let Some(output) = &arguments.json {
        super::refuse_overwriting(output, config.files().chain(&arguments.files).chain(&arguments.labels))?;
    }
    let found = if arguments.files.is_empty() {
        ask(&config, model, arguments.url.clone())?
    } else {
        replay(&config, model, arguments)?
    };
    let comparison = found.with_context(|| {
        format!(
            "no two versions of `{}` have had events in the same check; see that events carry `version`",
            model.name
        )
    })?;
    say(format!("{}: {}", model.name, comparison.summary));
    comparison.pairs.iter().for_each(print_pair);
    if let Some(path) = &arguments.json {
        std::fs::write(path, serde_json::to_string_pretty(&comparison)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let known = || comparison.pairs.iter().flat_map(|pair| &pair.versions).map(String::as_str);
    if let Some(unknown) = arguments.require.as_ref().filter(|wanted| known().all(|version| version != *wanted)) {
        return Err(UsageError(format!("no version `{unknown}` is compared; {}", nearest(unknown, known()))).into());
    }
    let fails = arguments.require.is_some() && arguments.require != comparison.winner;
    Ok(super::gate(fails))
}

/// The last comparison that there was, since the files may go on long after it.
fn replay(config: &Config, model: &ModelConfig, arguments: &Arguments) -> Result<Option<Comparison>> {
    let (mut replays, _) = super::replays::load(config, &[model], &arguments.files, &arguments.labels)?;
    let bar = progress(format!("checking {}", model.name), "checks");
    let checks = replays.iter_mut().flat_map(|replay| replay.checks(false));
    Ok(bar.wrap_iter(checks).filter_map(|check| check.view.comparison).last())
}

fn ask(config: &Config, model: &ModelConfig, page: Option<Url>) -> Result<Option<Comparison>> {
    #[derive(Deserialize)]
    struct Answer {
        comparison: Option<Comparison>,
    }
    let listen = config.http.listen;
    let local =
        if listen.ip().is_unspecified() { SocketAddr::from((Ipv4Addr::LOCALHOST, listen.port())) } else { listen };
    let mut url = page.map_or_else(|| Url::parse(&format!("http://{local}")), Ok)?;
    url.path_segments_mut()
        .map_err(|()| UsageError("--url: give an address, such as http://localhost:9464".to_owned()))?
        .pop_if_empty()
        .extend(["api", "model"]);
    url.query_pairs_mut().clear().append_pair("name", &model.name);
    let place = url.origin().ascii_serialization();
    let mut request = reqwest::blocking::Client::builder().timeout(PATIENCE).build()?.get(url);
    if let Some(password) = &config.http.password {
        request = password.sign(request);
    }
    let response = request.send().map_err(reqwest::Error::without_url).with_context(|| {
        format!("no driftline answers at {place}; give --url, or files of events to compare the versions in")
    })?;
    match response.status() {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED => bail!("{place} wants a password; set http.password to the deployment's"),
        StatusCode::NOT_FOUND => bail!("{place} does not watch `{}`, or has http.page off", model.name),
        status => bail!("{place} answers {status}"),
    }
    let answer = response.json::<Answer>().map_err(reqwest::Error::without_url);
    Ok(answer.with_context(|| format!("{place} is not a status page of driftline"))?.comparison)
}

fn signed(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, number(value))
}

fn print_pair(pair: &Pairing) {
    let [first, second] = pair.versions.each_ref().map(|version| plain(&Comparison::name(version)));
    let labels = pair.labelled_to.map_or("no labels yet".to_owned(), |end| format!("labels to {end}"));
    say("");
    say(format!("  {} side by side, from {} to {}; {labels}", count(pair.checks, "check"), pair.from, pair.to));
    let row = |cells: &[&str]| cells.iter().map(|&cell| cell.to_owned()).collect::<Vec<_>>();
    let figure = |Contrast { metric, values, difference, interval, better }: &Contrast| {
        let (a, b) = contrast(values[0], values[1]);
        let interval =
            interval.map_or("too early".to_owned(), |[lower, upper]| format!("{} to {}", signed(lower), signed(upper)));
        let better = better.as_deref().map(Comparison::name).unwrap_or_default();
        row(&[metric, &a, &b, &signed(*difference), &interval, &better])
    };
    let mut rows = vec![
        row(&["", &first, &second, "difference", "95% interval", "better"]),
        row(&["events", &number(pair.events[0] as f64), &number(pair.events[1] as f64)]),
        row(&["traffic share", &percent(pair.shares[0]), &percent(pair.shares[1])]),
    ];
    rows.extend(pair.figures.iter().map(figure));
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    for row in &rows {
        let cell = |(column, text): (usize, &String)| format!("  {text:0$}", width(column));
        say(row.iter().enumerate().map(cell).collect::<String>().trim_end());
    }
}
