//! Parquet and Arrow IPC, which both arrive as Arrow record batches.

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, RecordBatchReader, StringArray};
use arrow::datatypes::DataType;
use arrow::ipc::reader::{FileReader, StreamReader};

use super::crew::{Crew, Queue};
use super::parquet::Parquet;
use super::part::Part;
use super::{Item, Sink, Table};
use crate::input::places::Places;
use crate::input::rows::Rows;
use crate::input::survey::{Content, Evidence, Survey};
use crate::input::table::{self, Leaves};
use crate::input::{Refusal, Schema};

/// A profile depends on where batches end, and its id does not. So this stays as it is.
pub const BATCH_ROWS: usize = 4096;

pub type Reader = Box<dyn RecordBatchReader + Send>;

struct ArrowTable<'a> {
    part: &'a Part,
    source: Source,
}

enum Source {
    Parquet(Parquet),
    Ipc(Reader),
}

pub(super) fn open_parquet(part: &Part) -> Result<Box<dyn Table + '_>> {
    Ok(Box::new(ArrowTable { part, source: Source::Parquet(Parquet::open(part)?) }))
}

pub(super) fn open_ipc(part: &Part) -> Result<Box<dyn Table + '_>> {
    let mut file = BufReader::new(part.seekable()?.open()?);
    let source = Source::Ipc(if file.fill_buf()?.starts_with(b"ARROW1") {
        Box::new(FileReader::try_new(file, None)?)
    } else {
        Box::new(StreamReader::try_new(file, None)?)
    });
    Ok(Box::new(ArrowTable { part, source }))
}

impl ArrowTable<'_> {
    fn batches(self) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let reader: Reader = match self.source {
            Source::Ipc(reader) => reader,
            Source::Parquet(file) => file.whole()?,
        };
        Ok(reader.map(move |batch| with_partition(batch?, &self.part.partition)))
    }
}

/// The batches in slices, each with the number of its first row, when so many rows come `before` them.
fn numbered(reader: Reader, before: usize) -> impl Iterator<Item = Result<(u64, RecordBatch)>> {
    let mut next = before as u64 + 1;
    reader.flat_map(move |batch| {
        let number = |slice: RecordBatch| {
            next += slice.num_rows() as u64;
            Ok((next - slice.num_rows() as u64, slice))
        };
        batch.map_or_else(
            |error| vec![Err(error.into())],
            |batch| table::slices(&batch, BATCH_ROWS).map(number).collect(),
        )
    })
}

fn with_partition(batch: RecordBatch, partition: &[(String, String)]) -> Result<RecordBatch> {
    if partition.is_empty() {
        return Ok(batch);
    }
    let constant = |(name, value): &(String, String)| -> (String, ArrayRef) {
        let whole = value.parse::<i64>().ok().filter(|number| number.to_string() == *value);
        let array: ArrayRef = match whole {
            Some(number) => Arc::new(Int64Array::from_value(number, batch.num_rows())),
            None => Arc::new(StringArray::from_iter_values(std::iter::repeat_n(value, batch.num_rows()))),
        };
        (name.clone(), array)
    };
    let own = batch.schema_ref().fields().iter().map(|field| field.name().clone()).zip(batch.columns().iter().cloned());
    let lacking = partition.iter().filter(|(name, _)| batch.column_by_name(name).is_none());
    Ok(RecordBatch::try_from_iter(own.chain(lacking.map(constant)))?)
}

fn content(array: &dyn Array) -> Content {
    let (data_type, mut evidence) = (array.data_type(), Evidence::default());
    match data_type {
        DataType::Null => Content::Nothing,
        DataType::Boolean | DataType::Dictionary(..) => Content::Categories,
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => Content::Instants,
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            table::as_text(array).iter().flatten().flatten().for_each(|text| evidence.see_text(text.as_bytes()));
            Some(evidence.content()).filter(|&seen| seen != Content::Nothing).unwrap_or(Content::Categories)
        }
        _ if data_type.is_numeric() => Content::Numbers,
        _ => table::as_lists(array).map_or(Content::Other, |lists| {
            let lengths = lists.offsets().lengths().enumerate().filter(|&(row, _)| lists.is_valid(row));
            lengths.for_each(|(_, length)| evidence.see_list(length, lists.value_type().is_numeric()));
            evidence.content()
        }),
    }
}

/// Gives each model its rows of a table, whose first row has this number.
fn deal(leaves: &Leaves, first: u64, schemas: &[Arc<Schema>], places: &[Places], sink: &mut Sink) -> Result<()> {
    let mut owners = leaves.owners(schemas);
    for (row, owner) in (first..).zip(&owners) {
        owner.map_or_else(|reason| sink(Item::Refused(row, reason.into())), |_| Ok(()))?;
    }
    for (model, schema) in schemas.iter().enumerate() {
        if !owners.contains(&Ok(model)) {
            continue;
        }
        let (sign, batch) = (leaves.sign(&places[model]), leaves.batch(schema));
        for ((row, owner), &time) in (first..).zip(&mut owners).zip(batch.times.values()) {
            if let (true, Err(reason)) = (*owner == Ok(model), sign.vet(time)) {
                *owner = Err(reason);
                sink(Item::Refused(row, Refusal::from(reason).of_model(model)))?;
            }
        }
        let own: Vec<bool> = owners.iter().map(|owner| *owner == Ok(model)).collect();
        sink(Item::Batch(model, if own.contains(&false) { batch.filter(&own) } else { batch }))?;
    }
    Ok(())
}

impl Table for ArrowTable<'_> {
    fn survey(self: Box<Self>) -> Result<Survey> {
        let Some(batch) = self.batches()?.next().transpose()? else { return Ok(Survey::new()) };
        let leaves = table::slices(&batch, BATCH_ROWS).next().map(|first| table::flatten(&first)).unwrap_or_default();
        Ok(leaves.into_iter().map(|(path, array)| (path, content(&array))).collect())
    }

    fn read(self: Box<Self>, schemas: &[Arc<Schema>], crew: &mut Crew) -> Result<()> {
        let places: Vec<_> = schemas.iter().map(|schema| Rows::new(schema.clone()).places()).collect();
        let give = |(first, slice): (u64, RecordBatch), sink: &mut Sink| {
            deal(&Leaves::of(&with_partition(slice, &self.part.partition)?), first, schemas, &places, sink)
        };
        match self.source {
            Source::Ipc(reader) => {
                let slices = Queue::new(numbered(reader, 0));
                crew.run(|_, sink| slices.drain(|slice| give(slice, sink)))
            }
            Source::Parquet(file) => {
                let (file, threads) = (file.narrowed(&places), crew.size());
                crew.run(|thread, sink| {
                    let (before, reader) = file.share(thread, threads)?;
                    numbered(reader, before).try_for_each(|slice| give(slice?, sink))
                })
            }
        }
        .map(drop)
    }

    fn messages(self: Box<Self>, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        for batch in self.batches()? {
            let lines = table::json_lines(&batch?)?;
            lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).try_for_each(&mut *sink)?;
        }
        Ok(())
    }
}
