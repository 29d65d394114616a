//! JSON Lines: one event on each line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use anyhow::{Result, bail};
use foldhash::HashMap;
use jiter::JsonValue;

use super::{Item, Sink, Table};
use crate::input::Schema;
use crate::input::json::Decoder;
use crate::input::survey::{Evidence, Survey, is_sampled};
use crate::limits::EVENT_BYTES;

struct JsonLines(BufReader<File>);

pub(super) fn open(file: File) -> Result<Box<dyn Table>> {
    let mut reader = BufReader::with_capacity(256 << 10, file);
    if reader.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
        reader.consume('\u{feff}'.len_utf8());
    }
    let start = reader.fill_buf()?.trim_ascii_start();
    if start.starts_with(b"[") && start[1..].trim_ascii_start().starts_with(b"{") {
        bail!("it is one JSON array; write one event on each line, as `jq -c '.[]'` does");
    }
    Ok(Box::new(JsonLines(reader)))
}

impl JsonLines {
    /// Gives each line that is not blank, with its number. A line over the limit is cut just past it.
    fn for_each_line(mut self, mut each: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let (mut number, mut straddling) = (0, Vec::new());
        let mut give = |line: &[u8]| {
            number += 1;
            let line = if line.len() > EVENT_BYTES { line } else { line.trim_ascii() };
            if line.is_empty() { Ok(()) } else { each(number, line) }
        };
        loop {
            let (buffer, mut start) = (self.0.fill_buf()?, 0);
            if buffer.is_empty() {
                return Ok(());
            }
            for end in memchr::memchr_iter(b'\n', buffer) {
                give(&buffer[std::mem::replace(&mut start, end + 1)..end])?;
            }
            self.0.consume(start);
            straddling.clear();
            self.0.by_ref().take(EVENT_BYTES as u64 + 1).read_until(b'\n', &mut straddling)?;
            if !straddling.ends_with(b"\n") {
                self.0.skip_until(b'\n')?;
            }
            give(&straddling)?;
        }
    }
}

#[derive(Default)]
struct Columns {
    positions: HashMap<String, usize>,
    evidence: Vec<(String, Evidence)>,
}

impl Columns {
    fn see(&mut self, path: &mut String, value: &JsonValue) {
        if let JsonValue::Object(entries) = value {
            let parent = path.len();
            for (key, value) in entries.iter() {
                path.truncate(parent);
                path.extend([if parent > 0 { "." } else { "" }, key]);
                self.see(path, value);
            }
        } else if !path.is_empty() {
            let position = self.positions.get(path.as_str()).copied().unwrap_or_else(|| {
                self.positions.insert(path.clone(), self.evidence.len());
                self.evidence.push((path.clone(), Evidence::default()));
                self.evidence.len() - 1
            });
            self.evidence[position].1.see(value);
        }
    }
}

impl Table for JsonLines {
    fn survey(self: Box<Self>) -> Result<Survey> {
        let mut columns = Columns::default();
        self.for_each_line(|number, line| {
            if is_sampled(number as usize)
                && let Ok(event) = JsonValue::parse(line, true)
            {
                columns.see(&mut String::new(), &event);
            }
            Ok(())
        })?;
        Ok(columns.evidence.into_iter().map(|(path, evidence)| (path, evidence.content())).collect())
    }

    fn read(self: Box<Self>, schemas: &[Arc<Schema>], sink: &mut Sink) -> Result<()> {
        let mut decoder = Decoder::new(schemas);
        self.for_each_line(|number, line| match decoder.decode(line) {
            Ok(event) => decoder.keep(event).map_or(Ok(()), |batch| sink(Item::Batch(event.model, batch))),
            Err(refusal) => sink(Item::Refused(number, refusal)),
        })?;
        decoder.drain().try_for_each(|(model, batch)| sink(Item::Batch(model, batch)))
    }

    fn messages(self: Box<Self>, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.for_each_line(|_, line| sink(line))
    }
}
