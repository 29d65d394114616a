//! CSV as spreadsheets, pandas, R and Spark save it.

mod layout;
mod rows;
mod spelling;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use csv::ByteRecord;
use serde_json::Value;

use self::layout::Layout;
use self::rows::{Each, Form, Row, Sieve};
use self::spelling::Spelling;
use super::crew::Crew;
use super::part::{Part, Text, head};
use super::stretches::Stretches;
use super::{Item, Sink, Table};
use crate::input::places::{Sign, Target};
use crate::input::rows::Rows;
use crate::input::survey::{Evidence, Survey, is_sampled};
use crate::input::value::{Scalar, bounded_text};
use crate::input::{Reason, Refusal, Schema};

struct Csv<'a> {
    name: &'a str,
    text: Text,
    form: Form,
    /// The file's own columns, and then those that its folders stand for.
    columns: Vec<String>,
}

pub(super) fn open(part: &Part) -> Result<Box<dyn Table + '_>> {
    let text = part.text()?;
    let layout = Layout::of(head(&text))?;
    let spelling = Spelling::of(&layout, head(&text))?;
    let (more, partition): (Vec<_>, _) =
        part.partition.iter().filter(|(column, _)| !layout.header.contains(column)).cloned().unzip();
    let columns = [layout.header.clone(), more].concat();
    Ok(Box::new(Csv { name: &part.name, text, form: Form { layout, spelling, partition }, columns }))
}

/// A model's rows, and where each column of the file goes in them.
struct Destination {
    rows: Rows,
    targets: Vec<(usize, Target)>,
    sign: Sign,
    model_column: Option<usize>,
}

impl Destination {
    fn new(schema: &Arc<Schema>, columns: &[String]) -> Self {
        let rows = Rows::new(schema.clone());
        let known = rows.places();
        let exact: Vec<_> =
            columns.iter().filter_map(|name| known.get(name.as_bytes())).map(|place| place.target).collect();
        // A column that the file lacks may be there in another letter case.
        let lacking = known.iter().filter(|(_, place)| !exact.contains(&place.target) && place.target != Target::Model);
        let lacking: BTreeMap<_, _> = lacking.map(|(path, place)| (path.clone(), place)).collect();
        let lacking: BTreeMap<_, _> =
            lacking.into_iter().map(|(path, place)| (path.to_ascii_lowercase(), place)).collect();
        let place =
            |name: &String| known.get(name.as_bytes()).or(lacking.get(name.to_ascii_lowercase().as_bytes()).copied());
        let places: Vec<_> =
            columns.iter().enumerate().filter_map(|(column, name)| Some((column, place(name)?))).collect();
        Self {
            rows,
            targets: places.iter().map(|(column, place)| (*column, place.target)).collect(),
            sign: places.iter().map(|(_, place)| place.sign).max().unwrap_or_default(),
            model_column: places.iter().find(|(_, place)| place.target == Target::Model).map(|(column, _)| *column),
        }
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

/// The values of a numeric column that are no numbers: how many, and the first with its line.
struct Strays {
    count: u64,
    line: u64,
    first: String,
}

/// One thread's rows on their way into batches.
struct Batches {
    destinations: Vec<Destination>,
    /// By column.
    strays: BTreeMap<usize, Strays>,
}

impl Batches {
    fn add(&mut self, line: u64, row: Row) -> Result<Option<Item>, Refusal> {
        let model = route(&self.destinations, row.record)?;
        let Destination { rows, targets, sign, .. } = &mut self.destinations[model];
        let is_garbled = |&(column, _): &(usize, Target)| std::str::from_utf8(&row.record[column]).is_err();
        if !row.record.as_slice().is_ascii() && targets.iter().any(is_garbled) {
            return Err(Refusal::malformed("it is not UTF-8; save the file as \"CSV UTF-8\"").of_model(model));
        }
        rows.begin();
        for &(column, target) in &*targets {
            if let Target::Number(cell) = target
                && let Some(number) = row.plain_number(column)
            {
                rows.put_number(cell, number);
                continue;
            }
            rows.put(target, Scalar::Text(&row.field(column)));
            if rows.has_wrong_type(target) {
                let first = || Strays { count: 0, line, first: bounded_text(&row.record[column]).into_owned() };
                self.strays.entry(column).or_insert_with(first).count += 1;
            }
        }
        rows.keep(rows.vet(*sign).map_err(|reason| Refusal::from(reason).of_model(model))?);
        Ok(rows.is_full().then(|| Item::Batch(model, rows.finish())))
    }

    fn feeding(&mut self, sink: &mut Sink) -> impl Each {
        move |line, row: Result<Row, Refusal>| match row.and_then(|row| self.add(line, row)) {
            Ok(full) => full.map_or(Ok(()), &mut *sink),
            Err(refusal) => sink(Item::Refused(line, refusal)),
        }
    }

    fn drain(&mut self, sink: &mut Sink) -> Result<()> {
        let mut unfinished = self.destinations.iter_mut().enumerate().filter(|(_, to)| !to.rows.is_empty());
        unfinished.try_for_each(|(model, to)| sink(Item::Batch(model, to.rows.finish())))
    }
}

impl Table for Csv<'_> {
    fn survey(self: Box<Self>) -> Result<Survey> {
        let mut evidence: Vec<Evidence> = self.columns.iter().map(|_| Evidence::default()).collect();
        self.form.for_each_row(self.text, |line, row: Result<Row, Refusal>| {
            if let Some(row) = row.ok().filter(|_| is_sampled(line as usize)) {
                evidence.iter_mut().enumerate().for_each(|(column, seen)| seen.see_untyped(&row.field(column)));
            }
            Ok(())
        })?;
        Ok(self.columns.into_iter().zip(evidence.iter().map(Evidence::content)).collect())
    }

    fn read(self: Box<Self>, schemas: &[Arc<Schema>], crew: &mut Crew) -> Result<()> {
        let Self { name, text, form, columns } = *self;
        if let titles @ 1.. = form.layout.titles {
            let first = columns.iter().find(|name| !name.is_empty()).map_or("", String::as_str);
            tracing::warn!(
                "{name}: the header is the row that begins with `{first}`; lines above it left out: {titles}"
            );
        }
        let stretches = Stretches::new(text, usize::MAX, |text| form.whole_rows(text));
        let threads = crew.run(|_, sink| {
            let destinations = schemas.iter().map(|schema| Destination::new(schema, &columns)).collect();
            let (mut batches, mut sieve) = (Batches { destinations, strays: BTreeMap::new() }, Sieve::new(&form));
            let mut buffer = Vec::new();
            while let Some(stretch) = stretches.take(&mut buffer)? {
                sieve.sift(stretch.bytes, stretch.index, stretch.line, &mut batches.feeding(sink))?;
            }
            Ok((sieve, batches))
        })?;
        let (totals, mut strays) = (Sieve::holder_of_totals(threads.iter().map(|(sieve, _)| sieve)), Vec::new());
        for (thread, (mut sieve, mut batches)) in threads.into_iter().enumerate() {
            sieve.finish(totals == Some(thread), &mut batches.feeding(&mut crew.own))?;
            batches.drain(&mut crew.own)?;
            strays.extend(batches.strays);
        }
        strays.sort_by_key(|(column, strays)| (*column, strays.line));
        for of_column in strays.chunk_by(|a, b| a.0 == b.0) {
            let (column, Strays { line, first, .. }) = &of_column[0];
            tracing::warn!(
                "{name}:{line}: {first:?} in {:?} is not a number, and counts as a value of the wrong type ({} in all); \
                 write plain numbers, without units",
                columns[*column],
                of_column.iter().map(|(_, strays)| strays.count).sum::<u64>()
            );
        }
        Ok(())
    }

    fn messages(self: Box<Self>, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let named = self.columns.iter().enumerate().filter(|(_, name)| !name.is_empty());
        let keys: Vec<_> = named.map(|(column, name)| (column, Value::from(name.as_str()).to_string())).collect();
        self.form.for_each_row(self.text, |line, row: Result<Row, Refusal>| match row {
            Ok(row) => {
                let entries: Vec<_> =
                    keys.iter().map(|(column, key)| format!("{key}:{}", as_json(&row.field(*column)))).collect();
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
pub(super) fn as_json(field: &[u8]) -> String {
    let text = String::from_utf8_lossy(field);
    match serde_json::from_slice(field) {
        _ if field.is_empty() => "null".to_owned(),
        Ok(Value::Number(_) | Value::Array(_)) => text.into_owned(),
        _ => Value::from(text).to_string(),
    }
}
