//! The command line, with a file for each command.

mod anchor;
mod backtest;
mod calibrate;
mod compare;
mod completions;
mod console;
mod demo;
mod doctor;
mod export;
mod init;
mod newcomers;
mod profile;
mod replays;
mod run;
mod send;
mod shutdown;
mod times;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand, ValueEnum};
use tracing_subscriber::EnvFilter;

use crate::config::UsageError;

/// Watches machine-learning models in production: prediction events in from Kafka, alerts and metrics out.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The config file.
    #[arg(long, global = true, default_value = "driftline.yaml", env = "DRIFTLINE_CONFIG")]
    config: PathBuf,
    /// How logs are written to standard error. RUST_LOG sets their level.
    #[arg(long, global = true, default_value = "text", env = "DRIFTLINE_LOG_FORMAT")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Show everything at work on an embedded broker, with made-up traffic and planted faults.
    Demo(demo::Arguments),
    /// Write a config from a file or a topic of events, with what was guessed in its comments.
    Init(init::Arguments),
    /// Check the config, the references, the brokers and a sample of live events, and say what to mend.
    Doctor(doctor::Arguments),
    /// Watch the models of the config.
    Run(run::Arguments),
    /// Run the same checks over files of events.
    Backtest(backtest::Arguments),
    /// Build a profile from a reference file, to use in its place.
    Profile(profile::Arguments),
    /// Fit Platt and isotonic corrections to a classifier's scores, and write the better one.
    Calibrate(calibrate::Arguments),
    /// Send a fixed set of rows to the deployed model, to record its answers or to check them.
    Anchor(anchor::Arguments),
    /// Set a model's versions side by side, and say whether one is better.
    Compare(compare::Arguments),
    /// Write the events of a time range with their labels, or the review queue, to a file.
    Export(export::Arguments),
    /// Write a file's rows, or made-up traffic, to a topic as events.
    Send(send::Arguments),
    /// Print a script that completes these commands in a shell.
    Completions(completions::Arguments),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let level = if matches!(cli.command, Command::Run(_)) { "warn,driftline=info" } else { "warn" };
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(level));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match cli.log_format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    let outcome = match cli.command {
        Command::Demo(arguments) => demo::run(&arguments),
        Command::Completions(arguments) => completions::run(&arguments),
        Command::Init(arguments) => init::run(&cli.config, &arguments),
        Command::Doctor(arguments) => doctor::run(&cli.config, &arguments),
        Command::Run(arguments) => run::run(&cli.config, &arguments),
        Command::Backtest(arguments) => backtest::run(&cli.config, &arguments),
        Command::Profile(arguments) => profile::run(&cli.config, &arguments),
        Command::Calibrate(arguments) => calibrate::run(&cli.config, &arguments),
        Command::Anchor(arguments) => anchor::run(&cli.config, &arguments),
        Command::Compare(arguments) => compare::run(&cli.config, &arguments),
        Command::Export(arguments) => export::run(&cli.config, &arguments),
        Command::Send(arguments) => send::run(&cli.config, &arguments),
    };
    outcome.unwrap_or_else(|error| {
        let message = crate::secrets::scrub(&format!("{error:#}"));
        match cli.log_format {
            LogFormat::Text => eprintln!("error: {}", console::plain(&message)),
            LogFormat::Json => tracing::error!("{message}"),
        }
        ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
    })
}

/// For a command that a pipeline uses as a gate.
fn gate(fails: bool) -> ExitCode {
    ExitCode::from(if fails { 3 } else { 0 })
}

fn refuse_overwriting<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), UsageError> {
    let is_input = output
        .canonicalize()
        .is_ok_and(|output| inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == output)));
    if is_input {
        Err(UsageError(format!("{} is an input; name another file to write to", output.display())))
    } else {
        Ok(())
    }
}
