//! CSV with a header row, separated by commas, semicolons or tabs.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use anyhow::{Result, bail};
use csv::{ByteRecord, Reader, ReaderBuilder};
use serde_json::Value;

use super::{Item, Sink, Table};
use crate::input::rows::{Rows, Sign, Target};
use crate::input::survey::{Evidence, Survey, is_sampled};
use crate::input::value::Scalar;
use crate::input::{Reason, Refusal, Schema};

struct Csv {
    reader: Reader<BufReader<File>>,
    header: Vec<String>,
}

pub(super) fn open(file: File) -> Result<Box<dyn Table>> {
    let mut file = BufReader::with_capacity(256 << 10, file);
    let first_line = file.fill_buf()?.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let delimiter = b"\t;,".iter().max_by_key(|&&mark| memchr::memchr_iter(mark, first_line).count());
    let mut reader = ReaderBuilder::new()
        .flexible(true)
        .trim(csv::Trim::All)
        .delimiter(*delimiter.unwrap_or(&b','))
        .from_reader(file);
    let header: Vec<String> = reader.headers()?.iter().map(str::to_owned).collect();
    let mut names = std::collections::HashSet::new();
    if let Some(name) = header.iter().find(|name| !name.is_empty() && !names.insert(*name)) {
        bail!("two columns are named `{name}`; rename one");
    }
    Ok(Box::new(Csv { reader, header }))
}

impl Csv {
    /// Gives each row that is not blank, with its line number.
    fn for_each_row(&mut self, mut each: impl FnMut(u64, Result<&ByteRecord, Refusal>) -> Result<()>) -> Result<()> {
        let (mut record, width) = (ByteRecord::new(), self.header.len());
        while self.reader.read_byte_record(&mut record)? {
            let line = record.position().map_or(0, csv::Position::line);
            if record.len() == width && (width == 1 || !record.as_slice().is_empty()) {
                each(line, Ok(&record))?;
            } else if !record.as_slice().trim_ascii().is_empty() {
                each(
                    line,
                    Err(Refusal::malformed(format!("it has {} fields and the header has {width}", record.len()))),
                )?;
            }
        }
        Ok(())
    }
}

/// A model's rows, and where each column of the file goes in them.
struct Destination {
    rows: Rows,
    targets: Vec<Target>,
    sign: Sign,
    model_column: Option<usize>,
}

impl Destination {
    fn new(schema: &Arc<Schema>, header: &[String]) -> Self {
        let rows = Rows::new(schema.clone());
        let known = rows.places();
        let places = || header.iter().map(|name| known.get(name.as_bytes()));
        let targets: Vec<_> = places().map(|place| place.map_or(Target::Skip, |place| place.target)).collect();
        let sign = places().flatten().map(|place| place.sign).max().unwrap_or_default();
        Self { rows, model_column: targets.iter().position(|&target| target == Target::Model), targets, sign }
    }
}

fn route(destinations: &[Destination], record: &ByteRecord) -> Result<usize, Reason> {
    if destinations.len() == 1 {
        return Ok(0);
    }
    let named = |to: &Destination| to.model_column.map(|column| &record[column]).filter(|name| !name.is_empty());
    let model = destinations.iter().position(|to| named(to) == Some(to.rows.schema().model.as_bytes()));
    model.ok_or_else(|| {
        if destinations.iter().any(|to| named(to).is_some()) { Reason::OtherModel } else { Reason::NoModel }
    })
}

impl Table for Csv {
    fn survey(mut self: Box<Self>) -> Result<Survey> {
        let mut evidence: Vec<Evidence> = self.header.iter().map(|_| Evidence::default()).collect();
        self.for_each_row(|line, record| {
            let fields = record.into_iter().filter(|_| is_sampled(line as usize)).flatten();
            evidence.iter_mut().zip(fields).for_each(|(column, field)| column.see_untyped(field));
            Ok(())
        })?;
        Ok(self.header.into_iter().zip(evidence.iter().map(Evidence::content)).collect())
    }

    fn read(mut self: Box<Self>, schemas: &[Arc<Schema>], sink: &mut Sink) -> Result<()> {
        let mut destinations: Vec<_> = schemas.iter().map(|schema| Destination::new(schema, &self.header)).collect();
        let mut add = |record: &ByteRecord| -> Result<Option<Item>, Refusal> {
            let model = route(&destinations, record)?;
            let Destination { rows, targets, sign, .. } = &mut destinations[model];
            rows.begin();
            targets.iter().zip(record).for_each(|(&target, field)| rows.put(target, Scalar::Text(field)));
            rows.keep(rows.vet(*sign).map_err(|reason| Refusal::from(reason).of_model(model))?);
            Ok(rows.is_full().then(|| Item::Batch(model, rows.finish())))
        };
        self.for_each_row(|line, record| match record.and_then(&mut add) {
            Ok(full) => full.map_or(Ok(()), &mut *sink),
            Err(refusal) => sink(Item::Refused(line, refusal)),
        })?;
        let mut unfinished = destinations.iter_mut().enumerate().filter(|(_, to)| !to.rows.is_empty());
        unfinished.try_for_each(|(model, to)| sink(Item::Batch(model, to.rows.finish())))
    }

    fn messages(mut self: Box<Self>, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let keys: Vec<String> = self.header.iter().map(|name| Value::from(name.as_str()).to_string()).collect();
        self.for_each_row(|line, record| match record {
            Ok(record) => {
                let entries: Vec<_> =
                    keys.iter().zip(record).map(|(key, field)| format!("{key}:{}", as_json(field))).collect();
                sink(format!("{{{}}}", entries.join(",")).as_bytes())
            }
            Err(refusal) => {
                tracing::warn!("line {line} is left out: {refusal}");
                Ok(())
            }
        })
    }
}

/// Numbers and lists keep their spelling, so that `1.10` is not sent as `1.1`.
fn as_json(field: &[u8]) -> String {
    let text = String::from_utf8_lossy(field);
    match serde_json::from_slice(field) {
        _ if field.is_empty() => "null".to_owned(),
        Ok(Value::Number(_) | Value::Array(_)) => text.into_owned(),
        _ => Value::from(text).to_string(),
    }
}
