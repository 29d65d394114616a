//! Results and rows as files: JSON Lines, CSV or Parquet.

mod rows;
mod spool;

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tempfile::NamedTempFile;

pub use self::rows::{MOST_COLUMNS, RowsFile};
pub use self::spool::Spool;
use crate::config::UsageError;
use crate::results::{Results, Row};
use crate::time::Moment;

pub struct ResultsFile {
    path: PathBuf,
    writer: Writer,
}

enum Writer {
    JsonLines(BufWriter<File>),
    Csv(Box<csv::Writer<File>>),
    Parquet(Box<ArrowWriter<File>>),
}

/// A file that takes its name only once it is whole, so that a failure leaves the old one in place.
pub struct Draft {
    path: PathBuf,
    file: NamedTempFile,
}

impl Draft {
    pub fn beside(path: &Path) -> Result<Self> {
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        // Unlike a temporary file's, its permissions are those of any new file.
        let file = tempfile::Builder::new().prefix(".driftline").make_in(folder, |path| File::create_new(path));
        Ok(Self { file: file.with_context(|| format!("cannot write {}", path.display()))?, path: path.to_owned() })
    }

    pub fn folder(&self) -> &Path {
        self.file.path().parent().unwrap_or(Path::new("."))
    }

    pub fn file(&self) -> Result<File> {
        Ok(self.file.as_file().try_clone()?)
    }

    pub fn keep(self) -> Result<()> {
        self.file.persist(&self.path).map(drop).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl ResultsFile {
    pub fn vet_name(path: &Path) -> Result<(), UsageError> {
        let is_known = ["jsonl", "csv", "parquet"].contains(&extension(path).as_str());
        is_known
            .then_some(())
            .ok_or_else(|| UsageError(format!("{}: end the name in .jsonl, .csv or .parquet", path.display())))
    }

    pub fn create(path: &Path) -> Result<Self> {
        Self::vet_name(path)?;
        let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        let writer = match extension(path).as_str() {
            "jsonl" => Writer::JsonLines(BufWriter::new(file)),
            "csv" => Writer::Csv(Box::new(csv::Writer::from_writer(file))),
            _ => {
                let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                Writer::Parquet(Box::new(ArrowWriter::try_new(file, table(&[])?.schema(), Some(properties))?))
            }
        };
        Ok(Self { path: path.to_owned(), writer })
    }

    pub fn write(&mut self, results: &Results) -> Result<()> {
        let written = match &mut self.writer {
            Writer::JsonLines(file) => results.rows().try_for_each(|row| {
                serde_json::to_writer(&mut *file, &row)?;
                Ok(file.write_all(b"\n")?)
            }),
            Writer::Csv(file) => results.rows().try_for_each(|row| {
                let (model, [version, segment, column]) =
                    (inert(row.model), [row.version, row.segment, row.column].map(|text| text.map(inert)));
                Ok(file.serialize(Row {
                    model: &model,
                    version: version.as_deref(),
                    segment: segment.as_deref(),
                    column: column.as_deref(),
                    ..row
                })?)
            }),
            Writer::Parquet(file) => {
                table(&results.rows().collect::<Vec<_>>()).and_then(|table| Ok(file.write(&table)?))
            }
        };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn finish(self) -> Result<()> {
        let finished = match self.writer {
            Writer::JsonLines(mut file) => file.flush(),
            Writer::Csv(mut file) => file.flush(),
            Writer::Parquet(file) => file.close().map(drop).map_err(std::io::Error::other),
        };
        finished.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Text that a spreadsheet would run as a formula gets a leading apostrophe. Some trim it first.
fn inert(text: &str) -> Cow<'_, str> {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}").into() } else { text.into() }
}

fn table<'a>(rows: &[Row<'a>]) -> Result<RecordBatch> {
    let texts =
        |field: fn(&Row<'a>) -> Option<&'a str>| Arc::new(rows.iter().map(field).collect::<StringArray>()) as ArrayRef;
    let numbers =
        |field: fn(&Row) -> Option<f64>| Arc::new(rows.iter().map(field).collect::<Float64Array>()) as ArrayRef;
    let times = |field: fn(&Row) -> Moment| {
        Arc::new(TimestampMillisecondArray::from_iter_values(rows.iter().map(|row| field(row).0)).with_timezone("UTC"))
            as ArrayRef
    };
    let columns = [
        ("model", texts(|row| Some(row.model))),
        ("version", texts(|row| row.version)),
        ("segment", texts(|row| row.segment)),
        ("checked_at", times(|row| row.checked_at)),
        ("window_start", times(|row| row.window_start)),
        ("window_end", times(|row| row.window_end)),
        ("events", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.events as i64)))),
        ("metric", texts(|row| Some(row.metric))),
        ("column", texts(|row| row.column)),
        ("value", numbers(|row| row.value)),
        ("lower", numbers(|row| row.lower)),
        ("upper", numbers(|row| row.upper)),
        ("status", texts(|row| Some(row.status.name()))),
        ("coverage", numbers(|row| row.coverage)),
    ];
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))?)
}
