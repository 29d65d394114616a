//! Parquet and Arrow IPC, which both arrive as Arrow record batches.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{Array, RecordBatchReader};
use arrow::datatypes::DataType;
use arrow::ipc::reader::{FileReader, StreamReader};
use arrow::json::LineDelimitedWriter;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::conform::{self, Conformer};
use super::{Sink, Table};
use crate::input::Schema;
use crate::input::survey::{Content, Evidence, Survey};

const BATCH_ROWS: usize = 4096;

enum ArrowTable {
    Parquet(Box<ParquetRecordBatchReaderBuilder<File>>),
    Ipc(Box<dyn RecordBatchReader>),
}

pub(super) fn open_parquet(file: File) -> Result<Box<dyn Table>> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file)?.with_batch_size(BATCH_ROWS);
    Ok(Box::new(ArrowTable::Parquet(Box::new(builder))))
}

pub(super) fn open_ipc(file: File) -> Result<Box<dyn Table>> {
    let mut file = BufReader::new(file);
    Ok(Box::new(ArrowTable::Ipc(if file.fill_buf()?.starts_with(b"ARROW1") {
        Box::new(FileReader::try_new(file, None)?)
    } else {
        Box::new(StreamReader::try_new(file, None)?)
    })))
}

impl ArrowTable {
    /// The batches, with at least the top-level columns that `wanted` accepts.
    fn batches(self, wanted: impl Fn(&str) -> bool) -> Result<Box<dyn RecordBatchReader>> {
        Ok(match self {
            Self::Ipc(reader) => reader,
            Self::Parquet(builder) => {
                let roots = builder.schema().fields().iter().enumerate().filter(|(_, field)| wanted(field.name()));
                let mask = ProjectionMask::roots(builder.parquet_schema(), roots.map(|(index, _)| index));
                Box::new(builder.with_projection(mask).build()?)
            }
        })
    }
}

fn content(array: &dyn Array) -> Content {
    let data_type = array.data_type();
    match data_type {
        DataType::Null => Content::Nothing,
        DataType::Boolean | DataType::Dictionary(..) => Content::Categories,
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Content::Categories,
        _ if data_type.is_numeric() => Content::Numbers,
        _ => conform::as_lists(array).map_or(Content::Other, |lists| {
            let mut evidence = Evidence::default();
            let lengths = lists.offsets().lengths().enumerate().filter(|&(row, _)| lists.is_valid(row));
            lengths.for_each(|(_, length)| evidence.see_list(length, lists.value_type().is_numeric()));
            evidence.content()
        }),
    }
}

impl Table for ArrowTable {
    fn survey(self: Box<Self>) -> Result<Survey> {
        let Some(first) = self.batches(|_| true)?.next().transpose()? else { return Ok(Survey::new()) };
        Ok(conform::leaves(&first).into_iter().map(|(path, array)| (path, content(&array))).collect())
    }

    fn read(self: Box<Self>, schemas: &[Arc<Schema>], sink: &mut Sink) -> Result<()> {
        let mut conformer = Conformer::new(schemas);
        for batch in self.batches(|name| conformer.reads(name))? {
            let batch = batch?;
            for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
                conformer.conform(&batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)), sink)?;
            }
        }
        Ok(())
    }

    fn messages(self: Box<Self>, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        for batch in self.batches(|_| true)? {
            let mut writer = LineDelimitedWriter::new(Vec::new());
            writer.write(&batch?)?;
            writer.finish()?;
            writer
                .into_inner()
                .split(|&byte| byte == b'\n')
                .filter(|line| !line.is_empty())
                .try_for_each(&mut *sink)?;
        }
        Ok(())
    }
}
