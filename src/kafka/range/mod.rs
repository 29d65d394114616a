//! A model's events from a range of time, each with its label, as JSON Lines that read like any file of events.

mod reader;
mod whole;

use std::collections::HashMap;
use std::io::Write;
use std::ops::{ControlFlow, Range};

use anyhow::Result;

use self::reader::{Found, Reader, entry};
use super::Cluster;
use super::sample::records_since;
use crate::codec::stable_hash;
use crate::config::{Config, ModelConfig, Role};
use crate::input::value;
use crate::limits;
use crate::time::Millis;

/// Past this, or past the rows of a reference, an even sample is kept.
const MOST_BYTES: usize = 512 << 20;

/// Which events to take.
pub struct Selection<'a> {
    pub model: &'a ModelConfig,
    pub times: Range<Millis>,
    /// Without one, an [`Extract`] takes those of every version that has no reference of its own.
    pub version: Option<&'a str>,
}

/// As much of a range as a reference can use.
#[derive(Default)]
pub struct Extract {
    events: Vec<Kept>,
    bytes: usize,
    /// One event in `2^halvings` is kept.
    halvings: u32,
    pub seen: u64,
}

struct Kept {
    draw: u32,
    id: String,
    json: Vec<u8>,
}

impl Cluster {
    /// Gives `each` every committed record of a topic.
    pub fn for_each_payload(&self, topic: &str, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        records_since(self, topic, 0, |sampled| each(&sampled.record.payload).map(ControlFlow::Continue))
    }
}

impl Extract {
    /// `progress` is told how many of the events have been found.
    pub fn read(config: &Config, selection: &Selection, progress: &dyn Fn(u64)) -> Result<Self> {
        let Selection { model, ref times, version: wanted } = *selection;
        let (mut reader, mut extract) = (Reader::new(config, model)?, Self::default());
        reader.events(times, |Found { id, version, json, .. }| {
            let is_it = |other: &str| value::whole_number(other) == version;
            if wanted.map_or_else(|| !model.versions.keys().any(|other| is_it(other)), is_it) {
                extract.offer(&id, json);
                progress(extract.seen);
            }
            Ok(())
        })?;
        let ids = extract.events.iter().enumerate().rev().filter(|(_, kept)| !kept.id.is_empty());
        let mut unlabelled: HashMap<_, _> = ids.map(|(index, kept)| (kept.id.clone(), index)).collect();
        reader.labels(times, |found, label| {
            if let Some(index) = unlabelled.remove(&found.id) {
                let json = &mut extract.events[index].json;
                json.pop();
                json.extend(format!(",{}}}", entry(model.path_of(Role::Label), label)).bytes());
            }
            Ok(if unlabelled.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(extract)
    }

    fn offer(&mut self, id: &str, json: Vec<u8>) {
        let draw = stable_hash(&json).leading_zeros();
        self.seen += 1;
        if draw >= self.halvings {
            self.bytes += json.len();
            self.events.push(Kept { draw, id: id.to_owned(), json });
        }
        while self.bytes > MOST_BYTES || self.events.len() > limits::REFERENCE_ROWS {
            self.halvings += 1;
            self.events.retain(|kept| kept.draw >= self.halvings);
            self.bytes = self.events.iter().map(|kept| kept.json.len()).sum();
        }
    }

    pub fn kept(&self) -> u64 {
        self.events.len() as u64
    }

    /// In an order that does not depend on how the partitions were read.
    pub fn write(mut self, mut out: impl Write) -> std::io::Result<()> {
        self.events.sort_by_cached_key(|kept| stable_hash(&kept.json));
        self.events.iter().try_for_each(|kept| out.write_all(&kept.json).and_then(|()| out.write_all(b"\n")))?;
        out.flush()
    }
}
