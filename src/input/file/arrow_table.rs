//! Parquet and Arrow IPC, which both arrive as Arrow record batches.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, RecordBatchReader, StringArray};
use arrow::datatypes::{DataType, Field, TimeUnit};
use arrow::ipc::reader::{FileReader, StreamReader};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type as PhysicalType;

use super::crew::{Crew, Queue};
use super::part::Part;
use super::{Item, Sink, Table};
use crate::input::places::{Places, Target};
use crate::input::rows::Rows;
use crate::input::survey::{Content, Evidence, Survey};
use crate::input::table::{self, Leaves};
use crate::input::{Refusal, Schema};

/// A profile depends on where batches end, and its id does not. So this stays as it is.
const BATCH_ROWS: usize = 4096;

type Reader = Box<dyn RecordBatchReader + Send>;

struct ArrowTable<'a> {
    part: &'a Part,
    source: Source,
}

enum Source {
    Parquet(File, ArrowReaderMetadata),
    Ipc(Reader),
}

pub(super) fn open_parquet(part: &Part) -> Result<Box<dyn Table + '_>> {
    let file = part.seekable()?;
    let metadata = with_wide_times(&ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?)?;
    Ok(Box::new(ArrowTable { part, source: Source::Parquet(file, metadata) }))
}

/// Reads Spark's 96-bit times as microseconds. As nanoseconds, a year such as 9999 would wrap around to 1816.
fn with_wide_times(metadata: &ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    let roots = metadata.parquet_schema().root_schema().get_fields();
    let widen = |(field, root): (&Arc<Field>, &Arc<parquet::schema::types::Type>)| match field.data_type() {
        DataType::Timestamp(_, zone) if root.is_primitive() && root.get_physical_type() == PhysicalType::INT96 => {
            Field::clone(field).with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => Field::clone(field),
    };
    retyped(metadata, metadata.schema().fields().iter().zip(roots).map(widen).collect())
}

/// Reads the texts that are wanted as categories as Parquet stores them: each different one once.
fn with_dictionaries(metadata: &ArrowReaderMetadata, places: &[Places]) -> Result<ArrowReaderMetadata> {
    fn retype(field: &Field, path: &str, places: &[Places]) -> Field {
        let mut wanted = places.iter().filter_map(|places| places.get(path.as_bytes()));
        let is_category = wanted.any(|place| matches!(place.target, Target::Category { .. } | Target::Model));
        let child = |child: &Arc<Field>| retype(child, &format!("{path}.{}", child.name()), places);
        field.clone().with_data_type(match field.data_type() {
            DataType::Struct(children) => DataType::Struct(children.iter().map(child).collect()),
            text if text.is_string() && is_category => {
                DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
            }
            other => other.clone(),
        })
    }
    retyped(metadata, metadata.schema().fields().iter().map(|field| retype(field, field.name(), places)).collect())
}

fn retyped(metadata: &ArrowReaderMetadata, fields: Vec<Field>) -> Result<ArrowReaderMetadata> {
    let schema = arrow::datatypes::Schema::new(fields);
    if schema.fields() == metadata.schema().fields() {
        return Ok(metadata.clone());
    }
    Ok(ArrowReaderMetadata::try_new(
        metadata.metadata().clone(),
        ArrowReaderOptions::new().with_schema(Arc::new(schema)),
    )?)
}

pub(super) fn open_ipc(part: &Part) -> Result<Box<dyn Table + '_>> {
    let mut file = BufReader::new(part.seekable()?);
    let source = Source::Ipc(if file.fill_buf()?.starts_with(b"ARROW1") {
        Box::new(FileReader::try_new(file, None)?)
    } else {
        Box::new(StreamReader::try_new(file, None)?)
    });
    Ok(Box::new(ArrowTable { part, source }))
}

fn parquet(file: File, metadata: ArrowReaderMetadata) -> ParquetRecordBatchReaderBuilder<File> {
    ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata).with_batch_size(BATCH_ROWS)
}

/// One of so many equal shares of the rows, and how many rows come before it.
fn share(builder: ParquetRecordBatchReaderBuilder<File>, share: usize, shares: usize) -> Result<(usize, Reader)> {
    let groups = builder.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as usize);
    let ends: Vec<usize> = groups
        .scan(0, |end: &mut usize, rows| {
            *end = end.saturating_add(rows);
            Some(*end)
        })
        .collect();
    let length = ends.last().map_or(0, |rows| rows.div_ceil(shares));
    let skipped = ends.partition_point(|&end| end <= share * length);
    let offset = share * length - ends[..skipped].last().unwrap_or(&0);
    let builder = builder.with_row_groups((skipped..ends.len()).collect()).with_offset(offset).with_limit(length);
    Ok((share * length, Box::new(builder.build()?)))
}

impl ArrowTable<'_> {
    fn batches(self) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let reader: Reader = match self.source {
            Source::Ipc(reader) => reader,
            Source::Parquet(file, metadata) => Box::new(parquet(file, metadata).build()?),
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
        let give = |slice: Result<(u64, RecordBatch)>, sink: &mut Sink| {
            let (first, slice) = slice?;
            deal(&Leaves::of(&with_partition(slice, &self.part.partition)?), first, schemas, &places, sink)
        };
        match self.source {
            Source::Ipc(reader) => {
                let slices = Queue::new(numbered(reader, 0));
                crew.run(|_, sink| std::iter::from_fn(|| slices.take()).try_for_each(|slice| give(slice, sink)))
            }
            Source::Parquet(file, metadata) => {
                let is_wanted = |name: &str| places.iter().any(|places| places.contains_key(name.as_bytes()));
                let roots = metadata.schema().fields().iter().enumerate().filter(|(_, field)| is_wanted(field.name()));
                let mask = ProjectionMask::roots(metadata.parquet_schema(), roots.map(|(index, _)| index));
                // Bytes that the file's own Arrow schema calls text cannot be read so.
                let (metadata, threads) = (with_dictionaries(&metadata, &places).unwrap_or(metadata), crew.size());
                crew.run(|thread, sink| {
                    // The clones of a file would share their position in it.
                    let file = if thread == 0 { file.try_clone() } else { self.part.seekable() }?;
                    let (before, reader) =
                        share(parquet(file, metadata.clone()).with_projection(mask.clone()), thread, threads)?;
                    numbered(reader, before).try_for_each(|slice| give(slice, sink))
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
