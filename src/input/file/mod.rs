//! Files of events, with a module for each format.

mod arrow_table;
mod crew;
mod csv;
mod json_lines;
mod left_out;
mod parquet;
mod part;
mod remote;
mod search;
mod stretches;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use self::crew::{Crew, Helper, Queue, together};
pub use self::left_out::LeftOut;
use self::part::Part;
pub use self::remote::{is_address, shown};
use super::survey::{Content, Survey};
use super::{Batch, Reason, Refusal, Schema};
use crate::config::Role;

type Opener = fn(&Part) -> Result<Box<dyn Table + '_>>;

/// With this many files for each thread, each thread reads whole files.
const MANY_FILES: usize = 8;

const FORMATS: [(&[&str], Opener); 4] = [
    (&["parquet", "pq", "parq"], arrow_table::open_parquet),
    (&["csv", "tsv", "tab"], csv::open),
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
    fn read(self: Box<Self>, schemas: &[Arc<Schema>], crew: &mut Crew) -> Result<()>;
    /// Gives each row as one JSON object.
    fn messages(self: Box<Self>, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;
}

fn opener(extension: &str) -> Option<Opener> {
    FORMATS.iter().find(|(extensions, _)| extensions.contains(&extension)).map(|&(_, open)| open)
}

fn with_table(part: &Part, work: impl FnOnce(Box<dyn Table + '_>) -> Result<()>) -> Result<()> {
    let open = || match part.extension()?.as_str() {
        "xlsx" | "xls" | "ods" => bail!("it is a workbook; save its sheet as CSV"),
        extension => opener(extension)
            .context("it is not named as a file of rows: those end in .parquet, .csv, .jsonl or .arrow")?(
            part
        ),
    };
    open().and_then(work).with_context(|| part.name.clone())
}

/// The files that a path, a folder, a pattern or an address stands for, in the order of their names.
pub struct Dataset {
    /// What the user knows it as.
    pub name: String,
    parts: Vec<Part>,
}

impl Dataset {
    /// Files at an address are downloaded, and kept for as long as this lives.
    pub fn open(path: &Path) -> Result<Self> {
        let parts = if is_address(path) { remote::download(&path.to_string_lossy()) } else { search::find(path) }?;
        Ok(Self { name: shown(path), parts })
    }

    /// The files on disk, as they were saved.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.parts.iter().map(Part::path)
    }

    /// Gives all that decides its rows, piece by piece: the files' bytes, and the values that their folders stand for.
    pub fn for_each_piece(&self, mut each: impl FnMut(&[u8])) -> Result<()> {
        for part in &self.parts {
            part.partition.iter().for_each(|(column, value)| each(format!("{column}={value}/").as_bytes()));
            let mut file = BufReader::new(File::open(part.path()).with_context(|| part.name.clone())?);
            while let bytes @ [_, ..] = file.fill_buf()? {
                each(bytes);
                let length = bytes.len();
                file.consume(length);
            }
        }
        Ok(())
    }

    fn for_each_table(&self, mut work: impl FnMut(&Part, Box<dyn Table + '_>) -> Result<()>) -> Result<()> {
        self.parts.iter().try_for_each(|part| with_table(part, |table| work(part, table)))
    }

    /// The columns of all files. The first that has values in a column says what it holds.
    pub fn survey(&self) -> Result<Survey> {
        let (mut all, mut positions) = (Survey::new(), foldhash::HashMap::default());
        self.for_each_table(|_, table| {
            for (path, content) in table.survey()? {
                match *positions.entry(path.clone()).or_insert(all.len()) {
                    new if new == all.len() => all.push((path, content)),
                    known if all[known].1 == Content::Nothing => all[known].1 = content,
                    _ => {}
                }
            }
            Ok(())
        })?;
        Ok(all)
    }

    /// Adds to a refusal where to look.
    fn locate(&self, part: &Part, schemas: &[Arc<Schema>], mut item: Item) -> Item {
        if let Item::Refused(_, Refusal { reason, model, detail }) = &mut item {
            let timed = model.filter(|_| *reason == Reason::BadTimestamp).map(|model| &schemas[model]);
            let column = timed.map(|schema| format!("see `{}`", schema.path_of(Role::Timestamp)));
            let file = (self.parts.len() > 1).then(|| format!("in {}", part.name));
            *detail = [detail.take(), column, file].into_iter().flatten().reduce(|all, more| all + ", " + &more);
        }
        item
    }

    /// Gives the rows in their order.
    pub fn read(&self, schemas: &[Arc<Schema>], sink: &mut Sink) -> Result<()> {
        self.for_each_table(|part, table| {
            let own = Box::new(|item| sink(self.locate(part, schemas, item)));
            table.read(schemas, &mut Crew { own, helpers: Vec::new() })
        })
    }

    /// Reads on a thread for each of `lanes`, and passes each batch to `add` with its thread's lane and its model. With
    /// one lane, the rows come in their order.
    pub fn read_in_lanes<L: Send>(
        &self,
        schemas: &[Arc<Schema>],
        lanes: &mut [L],
        add: impl Fn(&mut L, usize, Batch) -> Result<()> + Sync,
    ) -> Result<LeftOut> {
        let read = |file: usize, lanes: &mut [(&mut L, LeftOut)]| {
            let (part, add) = (&self.parts[file], &add);
            let mut sinks = lanes.iter_mut().map(|(lane, left_out)| -> Box<Helper> {
                Box::new(move |item| {
                    match self.locate(part, schemas, item) {
                        Item::Batch(model, batch) => add(lane, model, batch)?,
                        Item::Refused(row, refusal) => left_out.add(file, row, refusal),
                    }
                    Ok(())
                })
            });
            let own = sinks.next().context("there is no thread to read on")?;
            with_table(part, |table| table.read(schemas, &mut Crew { own, helpers: sinks.collect() }))
        };
        let mut lanes: Vec<_> = lanes.iter_mut().map(|lane| (lane, LeftOut::default())).collect();
        let (files, are_many) =
            (Queue::new((0..self.parts.len()).map(Ok)), self.parts.len() >= MANY_FILES * lanes.len());
        let read_all = |lanes: &mut [_]| files.drain(|file| read(file, lanes));
        // The lanes that do not join in on one file take files of their own.
        let joint = if are_many { lanes.len().min(1) } else { lanes.len() };
        let (joint, apart) = lanes.split_at_mut(joint);
        together(apart, |_, lane| read_all(std::slice::from_mut(lane)), || read_all(joint))?;
        Ok(lanes.into_iter().map(|(_, left_out)| left_out).fold(LeftOut::default(), LeftOut::and))
    }
}

/// The data set at a path, or an error that names the path.
pub fn open(path: &Path) -> Result<Dataset> {
    Dataset::open(path).with_context(|| shown(path))
}

pub fn read(path: &Path, schemas: &[Arc<Schema>], sink: &mut Sink) -> Result<()> {
    open(path)?.read(schemas, sink)
}

/// Gives each row as one JSON object.
pub fn messages(path: &Path, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    open(path)?.for_each_table(|_, table| table.messages(sink))
}
