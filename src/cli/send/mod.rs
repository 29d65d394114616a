//! `driftline send`: a file's rows, or made-up traffic, to a topic.

mod resample;
mod sheet;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::producer::BaseRecord;

use self::resample::Resampler;
use self::sheet::Sheet;
use super::console::{count, progress, say};
use super::shutdown;
use crate::checks::words::number;
use crate::config::{Config, KafkaConfig, ModelConfig, Role, UsageError};
use crate::input::{file, json};
use crate::kafka::Cluster;
use crate::shop::{Fault, Shop};
use crate::time::wall_clock;

const MADE_UP_RATE: f64 = 100.0;
/// Shorter sleeps would cost more than sending does, and longer ones would keep Ctrl-C waiting.
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("made_up").args(["generate", "resample"]))]
pub struct Arguments {
    /// Rows in Parquet, CSV, JSON Lines or Arrow IPC. Each becomes one JSON message.
    #[arg(required_unless_present = "made_up")]
    file: Option<PathBuf>,
    #[arg(long)]
    topic: String,
    /// The brokers, in place of the config's. No config is needed then.
    #[arg(long, value_name = "HOST:PORT")]
    brokers: Option<String>,
    /// Events a second. The default is as fast as possible for a file, and 100 for made-up traffic.
    #[arg(long)]
    rate: Option<f64>,
    /// Replace each event's timestamp by the time at which it is sent.
    #[arg(long)]
    restamp: bool,
    /// Make up a load: rows drawn from FILE, or from the references of the topic's models, with new ids and stamped now.
    #[arg(long, conflicts_with = "restamp")]
    resample: bool,
    /// Send the demo's traffic, stamped now. `demo --save` writes its reference and config.
    #[arg(long, conflicts_with = "file")]
    generate: bool,
    /// Plant this fault in the demo's traffic.
    #[arg(long, requires = "generate", conflicts_with_all = ["file", "resample"])]
    fault: Option<Fault>,
    /// Stop the made-up traffic after this many events.
    #[arg(long, requires = "made_up")]
    count: Option<u64>,
}

/// Spreads events evenly over time.
struct Pace {
    rate: Option<f64>,
    stop: Arc<AtomicBool>,
    started: Instant,
}

impl Pace {
    /// Waits until the event of this number is due. False if it is told to stop first.
    fn await_turn(&self, event: u64) -> bool {
        let due = Duration::from_secs_f64(self.rate.map_or(0.0, |rate| event as f64 / rate));
        while !self.stop.load(Ordering::Relaxed) {
            match due.checked_sub(self.started.elapsed()) {
                Some(ahead) => std::thread::sleep(ahead.clamp(SHORTEST_SLEEP, LONGEST_SLEEP)),
                None => return true,
            }
        }
        false
    }
}

fn cluster(config: Option<&Config>, brokers: Option<&String>) -> Result<Cluster> {
    Ok(Cluster(match (brokers, config) {
        (None, Some(config)) => config.kafka()?.clone(),
        (brokers, _) => {
            let brokers = brokers.cloned().unwrap_or_default();
            config
                .and_then(|config| config.kafka.clone())
                .map_or(KafkaConfig::at(brokers.clone()), |own| KafkaConfig { brokers, ..own })
        }
    }))
}

fn resampler(models: &[&ModelConfig], arguments: &Arguments) -> Result<Resampler> {
    if models.is_empty() {
        let problem = format!("--resample needs a config with a model whose topic is {}", arguments.topic);
        return Err(UsageError(problem).into());
    }
    Resampler::new(models, arguments.file.as_deref(), rand::random())
}

pub fn run(config: &Path, arguments: &Arguments) -> Result<ExitCode> {
    if arguments.rate.is_some_and(|rate| !(1e-3..=1e9).contains(&rate)) {
        return Err(UsageError("--rate must be a number of events a second, from 0.001 up".to_owned()).into());
    }
    let config = (arguments.brokers.is_none() || config.exists()).then(|| Config::load(config)).transpose()?;
    let (cluster, topic) = (cluster(config.as_ref(), arguments.brokers.as_ref())?, &arguments.topic);
    let models = config.iter().flat_map(|config| &config.models);
    let models: Vec<_> = models.filter(|model| model.event_topics().contains(topic)).collect();
    let time_path = models.first().map_or(Role::Timestamp.name(), |model| model.path_of(Role::Timestamp));
    let resampler = arguments.resample.then(|| resampler(&models, arguments)).transpose()?;

    let mut sheet = config.as_ref().and_then(|config| Sheet::for_topic(config, topic));
    let (garbling, mut garbled) = (memchr::memmem::Finder::new("\u{fffd}"), 0);

    let settings = [("linger.ms", "10"), ("message.timeout.ms", "60000"), ("delivery.report.only.error", "true")];
    let (partitions, producer) = (cluster.partitions(topic)? as u64, cluster.producer(&settings)?);
    let is_made_up = arguments.generate || arguments.resample;
    // Made-up traffic has no end of its own, so a signal ends it as a success.
    let stop = if is_made_up { shutdown::on_signal()? } else { Arc::default() };
    let pace = Pace { rate: arguments.rate.or(is_made_up.then_some(MADE_UP_RATE)), stop, started: Instant::now() };
    let (bar, mut sent) = (progress(format!("sending to {topic}"), "events"), 0_u64);
    let mut send = |message: &[u8]| {
        // In turn, so that all partitions move through event time together.
        producer.send(BaseRecord::to(topic).partition((sent % partitions) as i32).payload(message))?;
        sent += 1;
        bar.set_position(sent);
        anyhow::Ok(())
    };
    let mut turns = (0..arguments.count.unwrap_or(u64::MAX)).take_while(|&event| pace.await_turn(event));
    let outcome = match (resampler, &arguments.file) {
        (Some(mut rows), _) => turns.try_for_each(|_| send(rows.event(wall_clock())?)),
        (None, Some(path)) => file::messages(path, &mut |row| {
            turns.next();
            sheet.iter_mut().for_each(|sheet| sheet.see(row));
            garbled += u64::from(garbling.find(row).is_some());
            let restamped = arguments.restamp.then(|| json::replace(row, time_path, &wall_clock().to_string()));
            send(restamped.flatten().as_deref().unwrap_or(row))
        }),
        (None, None) => {
            let mut shop = Shop::new(wall_clock() as u64);
            turns.try_for_each(|_| send(shop.event(wall_clock(), arguments.fault, false).as_bytes()))
        }
    };
    producer.flush(Duration::from_secs(60))?;
    drop(bar);
    say(format!("Sent {} to {topic}.", count(sent, "event")));
    // A shorter time is mostly that of connecting.
    if let seconds @ 1.0.. = pace.started.elapsed().as_secs_f64() {
        say(format!("That is {} a second.", number(sent as f64 / seconds)));
    }
    if garbled > 0 {
        say(format!(
            "warning: {} had text that is not UTF-8, which went as \u{fffd}; save the file as UTF-8",
            count(garbled, "row")
        ));
    }
    outcome?;
    sheet.map(Sheet::finish).transpose()?;
    ensure!(sent > 0 || is_made_up, "the file holds no events");
    Ok(ExitCode::SUCCESS)
}
