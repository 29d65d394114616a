//! Every event of a range with its label, joined on disk so that memory does not depend on their number.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Selection;
use super::reader::Reader;
use crate::codec::stable_hash;
use crate::config::Config;
use crate::input::value::whole_number;
use crate::output::Spool;
use crate::time::Millis;

/// The labels that are held at a time, by their size as JSON. In memory they take about eight times that.
const HELD_BYTES: u64 = 16 << 20;
const PARTS: u64 = 16;
/// Labels that still do not fit after this many splits share a few ids, which no split parts.
const MOST_SPLITS: u32 = 4;

#[derive(Serialize, Deserialize)]
pub struct Event {
    pub time: Millis,
    /// Empty if it has none, as is the version.
    pub id: String,
    pub version: String,
    pub json: String,
}

/// An id, a time and a value.
type Label = (String, Millis, Value);

/// What a range may lack.
pub struct Gaps {
    pub unreadable: u64,
    /// Each topic of which retention may have deleted a part of the range, and the time from which it is whole.
    pub deleted: Vec<(String, Millis)>,
}

struct Join<'a> {
    folder: &'a Path,
    max_delay: Millis,
    held_bytes: u64,
    each: &'a mut dyn FnMut(Event, Option<&Value>) -> Result<()>,
}

impl Join<'_> {
    fn split<T: Serialize + DeserializeOwned>(
        &self,
        all: Spool<T>,
        splits: u32,
        id: fn(&T) -> &str,
    ) -> Result<Vec<Spool<T>>> {
        let mut parts = (0..PARTS).map(|_| Spool::new(self.folder)).collect::<Result<Vec<_>>>()?;
        all.drain(|value| parts[(stable_hash(id(&value)) / PARTS.pow(splits) % PARTS) as usize].push(&value))?;
        Ok(parts)
    }

    /// As in the service, an event takes the first label of its id that is within `max_delay` of it.
    fn run(&mut self, events: Spool<Event>, labels: Spool<Label>, splits: u32) -> Result<()> {
        if labels.bytes > self.held_bytes && splits < MOST_SPLITS {
            let events = self.split(events, splits, |event| &event.id)?;
            let labels = self.split(labels, splits, |label| &label.0)?;
            return events
                .into_iter()
                .zip(labels)
                .try_for_each(|(events, labels)| self.run(events, labels, splits + 1));
        }
        let mut by_id: HashMap<String, Vec<(Millis, Value)>> = HashMap::new();
        labels.drain(|(id, time, label)| {
            by_id.entry(id).or_insert_with(|| Vec::with_capacity(1)).push((time, label));
            Ok(())
        })?;
        events.drain(|event| {
            let own = by_id.get(&event.id).into_iter().flatten();
            let near = own.filter(|(time, _)| time.abs_diff(event.time) <= self.max_delay as u64);
            let label = near.min_by_key(|(time, _)| *time).map(|(_, label)| label);
            (self.each)(event, label)
        })
    }
}

impl Selection<'_> {
    /// Gives `each` every event, of every version unless one is named, with the label that came for it later.
    /// `progress` is told how many events and labels have been found, and `folder` holds them meanwhile. Only labels
    /// that pass `is_usable` are joined.
    pub fn for_each(
        &self,
        config: &Config,
        folder: &Path,
        progress: &dyn Fn(u64),
        is_usable: &dyn Fn(&Value) -> bool,
        each: &mut dyn FnMut(Event, Option<&Value>) -> Result<()>,
    ) -> Result<Gaps> {
        let (mut reader, model) = (Reader::new(config, self.model)?, self.model);
        let (mut events, mut labels, mut has_ids) = (Spool::new(folder)?, Spool::new(folder)?, false);
        reader.events(&self.times, |found| {
            if self.version.is_some_and(|wanted| whole_number(wanted) != found.version) {
                return Ok(());
            }
            progress(events.count + 1);
            has_ids |= !found.id.is_empty();
            let json = String::from_utf8_lossy(&found.json).into_owned();
            events.push(&Event { time: found.time, id: found.id, version: found.version, json })
        })?;
        if has_ids {
            reader.labels(&self.times, |found, label| {
                progress(events.count + labels.count + 1);
                is_usable(&label)
                    .then(|| labels.push(&(found.id, found.time, label)))
                    .transpose()
                    .map(|_| ControlFlow::Continue(()))
            })?;
        }
        // This comes after the reading, during which retention goes on.
        let mut deleted = Vec::new();
        for topic in model.topics().collect::<std::collections::BTreeSet<_>>() {
            let since = reader.whole_since(topic)?.filter(|&since| since > self.times.start);
            deleted.extend(since.map(|since| (topic.clone(), since)));
        }
        Join { folder, max_delay: model.labels.max_delay.0, held_bytes: HELD_BYTES, each }.run(events, labels, 0)?;
        Ok(Gaps { unreadable: reader.unreadable, deleted })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_that_do_not_fit_in_memory_join_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let joined = |held_bytes| {
            let (mut events, mut labels) = (Spool::new(folder.path()).unwrap(), Spool::new(folder.path()).unwrap());
            for id in 0..2000 {
                events
                    .push(&Event { time: id, id: id.to_string(), version: String::new(), json: String::new() })
                    .unwrap();
                for delay in [[90, 10], [500, 400]][id as usize % 2] {
                    labels.push(&(id.to_string(), id + delay, Value::from(id + delay))).unwrap();
                }
            }
            let mut pairs = Vec::new();
            let each = &mut |event: Event, label: Option<&Value>| {
                pairs.push((event.time, label.and_then(Value::as_i64)));
                Ok(())
            };
            Join { folder: folder.path(), max_delay: 100, held_bytes, each }.run(events, labels, 0).unwrap();
            pairs.sort();
            pairs
        };
        let expected: Vec<_> = (0..2000).map(|id| (id, (id % 2 == 0).then_some(id + 10))).collect();
        assert_eq!(joined(u64::MAX), expected);
        assert_eq!(joined(3000), expected);
    }
}
