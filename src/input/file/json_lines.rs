//! JSON files: an event on each line, one array of events, or indented objects one after another.

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use jiter::JsonValue;
use serde_json::Value;

use super::crew::Crew;
use super::part::{Part, Text, head};
use super::stretches::{Stretch, Stretches};
use super::{Item, Sink, Table};
use crate::input::survey::{Evidence, Survey, is_sampled};
use crate::input::{Decoder, Schema};
use crate::limits::EVENT_BYTES;

struct JsonLines {
    text: Text,
    is_by_line: bool,
    /// The start of an object with the columns that its folders stand for, if there are any.
    opening: Option<String>,
}

/// Is given each event, with the line on which it begins. One that is over the limit may be cut, past that.
type Each<'a> = dyn FnMut(u64, &[u8]) -> Result<()> + 'a;

pub(super) fn open(part: &Part) -> Result<Box<dyn Table + '_>> {
    let text = part.text()?;
    let start = head(&text).trim_ascii_start();
    let first_line = start.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
    let is_array =
        start.strip_prefix(b"[").is_some_and(|items| matches!(items.trim_ascii_start().first(), Some(b'{' | b']')));
    let is_by_line = !is_array && first_line != b"{" && !first_line.contains(&b'\r');
    let entry = |(column, value): &(String, String)| {
        format!("{}:{},", Value::from(column.as_str()), super::csv::as_json(value.as_bytes()))
    };
    let entries: String = part.partition.iter().map(entry).collect();
    let opening = (!entries.is_empty()).then(|| format!("{{{entries}"));
    Ok(Box::new(JsonLines { text, is_by_line, opening }))
}

impl JsonLines {
    fn for_each_event(self, each: &mut Each) -> Result<()> {
        let mut each = opened(self.opening.as_deref(), each);
        if self.is_by_line { for_each_line(&lines(self.text), &mut each) } else { for_each_item(self.text, &mut each) }
    }
}

/// Puts `opening` in the place of each event's first brace.
fn opened(opening: Option<&str>, each: &mut Each) -> impl FnMut(u64, &[u8]) -> Result<()> {
    move |line, event| match (opening, event.strip_prefix(b"{")) {
        (Some(opening), Some(entries)) => each(line, &[opening.as_bytes(), entries].concat()),
        _ => each(line, event),
    }
}

/// Finds only where each value ends, so that a faulty one costs no other. Line breaks become spaces.
fn for_each_item(text: Text, each: &mut Each) -> Result<()> {
    let (mut item, mut line, mut first_line) = (Vec::new(), 1, 1);
    let (mut depth, mut in_text, mut escaped) = (0_usize, false, false);
    let mut text = BufReader::with_capacity(256 << 10, text);
    while let buffer @ &[byte, ..] = text.fill_buf()? {
        // Within a value, only the number of quotes matters up to the next bracket, escape or line break.
        let is_plain = |byte: &&u8| !matches!(byte, b'{' | b'}' | b'[' | b']' | b'\\' | b'\n' | b'\r');
        let plain = if depth > 0 && !escaped { buffer.iter().take_while(is_plain).count() } else { 0 };
        if plain > 0 {
            in_text ^= memchr::memchr_iter(b'"', &buffer[..plain]).count() % 2 == 1;
            item.extend_from_slice(&buffer[..if item.len() <= EVENT_BYTES { plain } else { 0 }]);
            text.consume(plain);
            continue;
        }
        text.consume(1);
        line += u64::from(byte == b'\n');
        if depth == 0 && !in_text && (byte.is_ascii_whitespace() || matches!(byte, b'[' | b']' | b',')) {
            if !item.is_empty() {
                each(first_line, &item)?;
                item.clear();
            }
            continue;
        }
        first_line = if item.is_empty() { line } else { first_line };
        if item.len() <= EVENT_BYTES {
            item.push(if matches!(byte, b'\n' | b'\r') { b' ' } else { byte });
        }
        match byte {
            _ if std::mem::take(&mut escaped) => {}
            b'\\' => escaped = in_text,
            b'"' => in_text = !in_text,
            b'{' | b'[' if !in_text => depth += 1,
            b'}' | b']' if !in_text => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    if item.is_empty() { Ok(()) } else { each(first_line, &item) }
}

type Lines = Stretches<fn(&[u8]) -> Option<usize>>;

fn lines(text: Text) -> Lines {
    Stretches::new(text, EVENT_BYTES, |text| memchr::memrchr(b'\n', text).map(|last| last + 1))
}

/// Gives the lines of each stretch that no other thread takes.
fn for_each_line(lines: &Lines, each: &mut impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
    let mut buffer = Vec::new();
    while let Some(Stretch { bytes, line: first, .. }) = lines.take(&mut buffer)? {
        let mut start = 0;
        for (number, end) in (first..).zip(memchr::memchr_iter(b'\n', bytes).chain([bytes.len()])) {
            let line = &bytes[std::mem::replace(&mut start, end + 1)..end];
            let line = if line.len() > EVENT_BYTES { line } else { line.trim_ascii() };
            if !line.is_empty() {
                each(number, line)?;
            }
        }
    }
    Ok(())
}

/// Decodes the events that `source` gives.
fn decode(schemas: &[Arc<Schema>], sink: &mut Sink, source: impl FnOnce(&mut Each) -> Result<()>) -> Result<()> {
    let mut decoder = Decoder::new(schemas);
    source(&mut |number, line| match decoder.decode(line) {
        Ok(event) => decoder.keep(event).map_or(Ok(()), |batch| sink(Item::Batch(event.model, batch))),
        Err(refusal) => sink(Item::Refused(number, refusal)),
    })?;
    decoder.drain().try_for_each(|(model, batch)| sink(Item::Batch(model, batch)))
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
        let (mut columns, mut events) = (Columns::default(), 0);
        self.for_each_event(&mut |_, line| {
            events += 1;
            if is_sampled(events)
                && let Ok(event) = JsonValue::parse(line, true)
            {
                columns.see(&mut String::new(), &event);
            }
            Ok(())
        })?;
        Ok(columns.evidence.into_iter().map(|(path, evidence)| (path, evidence.content())).collect())
    }

    fn read(self: Box<Self>, schemas: &[Arc<Schema>], crew: &mut Crew) -> Result<()> {
        if !self.is_by_line {
            return decode(schemas, &mut crew.own, |each| self.for_each_event(each));
        }
        let (lines, opening) = (lines(self.text), self.opening.as_deref());
        crew.run(|_, sink| decode(schemas, sink, |each| for_each_line(&lines, &mut opened(opening, each)))).map(drop)
    }

    fn messages(self: Box<Self>, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.for_each_event(&mut |_, line| sink(line))
    }
}
