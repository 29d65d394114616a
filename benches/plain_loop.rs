//! A peer: a plain rdkafka loop that only deserializes each W20 event into a derived struct.
//!
//! `benches/run kafka` starts it as `plain_loop BROKERS TOPIC GROUP EVENTS`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message};
use serde::Deserialize;

#[derive(Deserialize)]
#[expect(dead_code, reason = "only the cost of filling it is of interest")]
struct Event {
    id: String,
    timestamp: i64,
    model: String,
    version: String,
    features: Features,
    prediction: u8,
    score: f64,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "only the cost of filling it is of interest")]
#[rustfmt::skip]
struct Features {
    f00: f64, f01: f64, f02: f64, f03: f64, f04: f64, f05: f64, f06: f64, f07: f64,
    f08: f64, f09: f64, f10: f64, f11: f64, f12: f64, f13: f64, f14: f64, f15: f64,
    c0: String, c1: String, c2: String, c3: String,
}

fn main() -> Result<()> {
    let [brokers, topic, group, events] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        bail!("this is one side of a comparison; run `benches/run kafka`");
    };
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", group)
        .set("auto.offset.reset", "earliest")
        // By default librdkafka rests for a second whenever its queue is full.
        .set("fetch.queue.backoff.ms", "5")
        .create()?;
    consumer.subscribe(&[topic])?;
    let mut counted = 0_u64;
    for record in std::iter::repeat_with(|| consumer.poll(Duration::from_millis(100))).flatten().take(events.parse()?) {
        std::hint::black_box(serde_json::from_slice::<Event>(record?.payload().context("a record is empty")?)?);
        counted += 1;
    }
    println!("{counted} events");
    Ok(())
}
