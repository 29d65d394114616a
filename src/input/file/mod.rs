//! Files of events, with a module for each format.

mod arrow_table;
mod conform;
mod csv;
mod json_lines;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::survey::Survey;
use super::{Batch, Refusal, Schema};

type Opener = fn(File) -> Result<Box<dyn Table>>;

const FORMATS: [(&[&str], Opener); 4] = [
    (&["parquet", "pq"], arrow_table::open_parquet),
    (&["csv", "tsv"], csv::open),
    (&["jsonl", "ndjson", "json"], json_lines::open),
    (&["arrow", "arrows", "feather", "ipc"], arrow_table::open_ipc),
];

/// What reading a file yields.
pub enum Item {
    /// Events of the model whose schema has this index. Those without a time have [`super::value::NO_TIME`].
    Batch(usize, Batch),
    /// A line of a text file or a row of a table, counted from 1, that was left out.
    Refused(u64, Refusal),
}

pub type Sink<'a> = dyn FnMut(Item) -> Result<()> + 'a;

trait Table {
    fn survey(self: Box<Self>) -> Result<Survey>;
    fn read(self: Box<Self>, schemas: &[Arc<Schema>], sink: &mut Sink) -> Result<()>;
    /// Gives each row as one JSON object.
    fn messages(self: Box<Self>, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;
}

fn with_table<T>(path: &Path, work: impl FnOnce(Box<dyn Table>) -> Result<T>) -> Result<T> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let open = || {
        let file = File::open(path)?;
        let Some((_, open)) = FORMATS.iter().find(|(extensions, _)| extensions.contains(&extension.as_str())) else {
            bail!("it is not named as a file of rows: those end in .parquet, .csv, .jsonl or .arrow");
        };
        open(file)
    };
    open().and_then(work).with_context(|| path.display().to_string())
}

pub fn survey(path: &Path) -> Result<Survey> {
    with_table(path, |table| table.survey())
}

pub fn read(path: &Path, schemas: &[Arc<Schema>], sink: &mut Sink) -> Result<()> {
    with_table(path, |table| table.read(schemas, sink))
}

pub fn messages(path: &Path, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    with_table(path, |table| table.messages(sink))
}
