//! Rows whose columns and types are known only once all have been seen, as Parquet or CSV.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, NullArray, RecordBatch, StringArray,
    TimestampMillisecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::{Map, Value};

use super::{Draft, Spool, extension, inert};
use crate::input::survey::key_in;
use crate::time::Moment;

/// Twice what a model may watch. Only events whose keys are themselves data have more.
pub const MOST_COLUMNS: usize = 2 * crate::limits::COLUMNS;
const BATCH_CELLS: usize = 200_000;
const BATCH_BYTES: usize = 16 << 20;
const ROW_GROUP_BYTES: usize = 64 << 20;

type Row = Map<String, Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Nothing,
    Truth,
    Whole,
    Float,
    /// Given in milliseconds.
    Time,
    Text,
}

struct Column {
    name: String,
    kind: Kind,
    is_list: bool,
}

fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        _ => std::slice::from_ref(value),
    }
}

fn float(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some("Infinity") => Some(f64::INFINITY),
        Some("-Infinity") => Some(f64::NEG_INFINITY),
        _ => value.as_f64(),
    }
}

fn text(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

impl Kind {
    /// The narrowest kind that also holds this value. Text holds any.
    fn with(self, value: &Value) -> Self {
        let own = match value {
            Value::Null => return self,
            Value::Bool(_) => Self::Truth,
            _ if value.is_i64() => Self::Whole,
            _ if float(value).is_some() && !value.is_u64() => Self::Float,
            _ => Self::Text,
        };
        match (self, own) {
            (Self::Nothing, _) => own,
            (Self::Time, _) => self,
            (Self::Whole, Self::Float) | (Self::Float, Self::Whole) => Self::Float,
            _ if self == own => self,
            _ => Self::Text,
        }
    }

    fn array(self, values: &[&Value]) -> ArrayRef {
        let (count, values) = (values.len(), values.iter().copied());
        match self {
            Self::Nothing => Arc::new(NullArray::new(count)),
            Self::Truth => Arc::new(values.map(Value::as_bool).collect::<BooleanArray>()),
            Self::Whole => Arc::new(values.map(Value::as_i64).collect::<Int64Array>()),
            Self::Float => Arc::new(values.map(float).collect::<Float64Array>()),
            Self::Time => {
                Arc::new(values.map(Value::as_i64).collect::<TimestampMillisecondArray>().with_timezone("UTC"))
            }
            Self::Text => Arc::new(values.map(text).collect::<StringArray>()),
        }
    }
}

impl Column {
    fn cell<'a>(&self, row: &'a Row) -> &'a Value {
        row.get(&self.name).unwrap_or(&Value::Null)
    }

    fn array(&self, rows: &[Row]) -> Result<ArrayRef> {
        let cells: Vec<_> = rows.iter().map(|row| self.cell(row)).collect();
        if !self.is_list {
            return Ok(self.kind.array(&cells));
        }
        let values = self.kind.array(&cells.iter().flat_map(|cell| items(cell)).collect::<Vec<_>>());
        let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        let offsets = OffsetBuffer::from_lengths(cells.iter().map(|cell| items(cell).len()));
        Ok(Arc::new(ListArray::try_new(
            field,
            offsets,
            values,
            Some(cells.iter().map(|cell| !cell.is_null()).collect()),
        )?))
    }

    fn field(&self, row: &Row) -> String {
        match self.cell(row) {
            Value::Number(time) if self.kind == Kind::Time => Moment(time.as_i64().unwrap_or_default()).to_string(),
            Value::String(text) if !text.parse().is_ok_and(f64::is_finite) => inert(text).into_owned(),
            other => text(other).unwrap_or_default(),
        }
    }
}

/// The rows wait on disk until `finish`.
pub struct RowsFile {
    draft: Draft,
    rows: Spool<Row>,
    columns: Vec<Column>,
    positions: HashMap<String, usize>,
    times: Vec<String>,
    pub has_too_many_columns: bool,
}

impl RowsFile {
    /// `times` are the columns that hold milliseconds since the epoch.
    pub fn create(path: &Path, times: &[&str]) -> Result<Self> {
        let (draft, times) = (Draft::beside(path)?, times.iter().map(|&name| name.to_owned()).collect());
        let rows = Spool::new(draft.folder())?;
        Ok(Self { draft, rows, columns: Vec::new(), positions: HashMap::new(), times, has_too_many_columns: false })
    }

    pub fn folder(&self) -> &Path {
        self.draft.folder()
    }

    pub fn rows(&self) -> u64 {
        self.rows.count
    }

    pub fn push(&mut self, row: &Row) -> Result<()> {
        for (name, value) in row {
            if !self.positions.contains_key(name) && self.columns.len() < MOST_COLUMNS {
                let kind = if self.times.contains(name) { Kind::Time } else { Kind::Nothing };
                self.positions.insert(name.clone(), self.columns.len());
                self.columns.push(Column { name: name.clone(), kind, is_list: false });
            }
            let Some(column) = self.positions.get(name).map(|&position| &mut self.columns[position]) else {
                self.has_too_many_columns = true;
                continue;
            };
            column.is_list |= value.is_array();
            column.kind = items(value).iter().fold(column.kind, Kind::with);
        }
        self.rows.push(row)
    }

    pub fn finish(mut self) -> Result<()> {
        // A null that stands where other rows have an object is no column.
        let is_parent = |name: &str| self.positions.keys().any(|other| key_in(other, name).is_some());
        self.columns.retain(|column| column.kind != Kind::Nothing || !is_parent(&column.name));
        let write = if extension(&self.draft.path) == "csv" { write_csv } else { write_parquet };
        write(self.draft.file()?, &self.columns, self.rows)
            .with_context(|| format!("cannot write {}", self.draft.path.display()))?;
        self.draft.keep()
    }
}

fn write_csv(mut file: File, columns: &[Column], rows: Spool<Row>) -> Result<()> {
    // Without this mark, Excel takes UTF-8 for a local code page.
    file.write_all("\u{feff}".as_bytes())?;
    let mut writer = csv::Writer::from_writer(file);
    writer.write_record(columns.iter().map(|column| inert(&column.name).into_owned()))?;
    rows.drain(|row| Ok(writer.write_record(columns.iter().map(|column| column.field(&row)))?))?;
    Ok(writer.flush()?)
}

fn write_parquet(file: File, columns: &[Column], rows: Spool<Row>) -> Result<()> {
    fn weight(value: &Value) -> usize {
        size_of::<Value>()
            + value.as_str().map_or(0, str::len)
            + value.as_array().into_iter().flatten().map(weight).sum::<usize>()
    }
    let table = |rows: &[Row]| {
        let arrays = columns.iter().map(|column| Ok((&column.name, column.array(rows)?, true)));
        anyhow::Ok(RecordBatch::try_from_iter_with_nullable(arrays.collect::<Result<Vec<_>>>()?)?)
    };
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(file, table(&[])?.schema(), Some(properties))?;
    let (mut batch, mut bytes) = (Vec::new(), 0);
    rows.drain(|row| {
        bytes += row.values().map(weight).sum::<usize>();
        batch.push(row);
        if bytes >= BATCH_BYTES || batch.len() * columns.len() >= BATCH_CELLS {
            writer.write(&table(&std::mem::take(&mut batch))?)?;
            bytes = 0;
        }
        if writer.in_progress_size() >= ROW_GROUP_BYTES {
            writer.flush()?;
        }
        Ok(())
    })?;
    writer.write(&table(&batch)?)?;
    Ok(writer.close().map(drop)?)
}
