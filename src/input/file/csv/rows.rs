//! Tells a CSV file's rows of data from its other rows.

use std::borrow::Cow;
use std::io::Read;

use anyhow::Result;
use csv::ByteRecord;

use super::layout::{self, Layout, is_blank};
use super::spelling::Spelling;
use crate::input::Refusal;

/// How the rows of one file are written.
pub struct Form {
    pub layout: Layout,
    pub spelling: Spelling,
    /// The values of the columns that its folders stand for.
    pub partition: Vec<String>,
}

/// A row of data, with a field for each column.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub record: &'a ByteRecord,
    spelling: &'a Spelling,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn field(self, column: usize) -> Cow<'a, [u8]> {
        self.spelling.standard(column, &self.record[column])
    }

    #[inline(always)]
    pub fn plain_number(self, column: usize) -> Option<f64> {
        self.spelling.plain_number(column, &self.record[column])
    }
}

/// Is given each row with its line number.
pub trait Each: FnMut(u64, Result<Row, Refusal>) -> Result<()> {}
impl<T: FnMut(u64, Result<Row, Refusal>) -> Result<()>> Each for T {}

/// Takes stretches of one file in their order. A row that looks like totals waits until it is known not to be the last.
pub struct Sieve<'a> {
    form: &'a Form,
    waiting: Option<(u64, ByteRecord)>,
    totals: usize,
    /// The last stretch in which it met a row.
    stretch: Option<u64>,
}

fn is_total(record: &ByteRecord) -> bool {
    let is = |word: &str| record.get(0).is_some_and(|first| first.eq_ignore_ascii_case(word.as_bytes()));
    ["total", "totals", "grand total", "sum"].into_iter().any(is)
}

/// Trimming copies the record, and few need it.
fn trim(record: &mut ByteRecord) {
    let has_spaces = record.as_slice().iter().fold(false, |any, &byte| any | (byte <= b' '));
    if has_spaces && record.iter().any(|field| field.trim_ascii().len() < field.len()) {
        record.trim();
    }
}

impl<'a> Sieve<'a> {
    pub fn new(form: &'a Form) -> Self {
        Self { form, waiting: None, totals: 0, stretch: None }
    }

    /// Takes the stretch with this index, which begins on `first_line`.
    pub fn sift(&mut self, text: impl Read, stretch: u64, first_line: u64, each: &mut impl Each) -> Result<()> {
        let Layout { header, delimiter, leading, units, has_crlf, .. } = &self.form.layout;
        let (mut reader, mut record) = (layout::reader(*delimiter).from_reader(text), ByteRecord::new());
        let (leading, mut units) = if stretch == 0 { (*leading, *units) } else { (0, None) };
        for _ in 0..leading {
            reader.read_byte_record(&mut record)?;
        }
        while reader.read_byte_record(&mut record)? {
            let begun = record.position().map_or(0, csv::Position::line);
            // The reader stops between CR and LF, so it begins each row on the line before, and ends it on its own.
            let ended = || reader.position().line() - memchr::memchr_iter(b'\n', record.as_slice()).count() as u64;
            let line = first_line - 1 + if *has_crlf { ended() } else { begun };
            trim(&mut record);
            // Files that were joined end to end repeat their header.
            let is_header = header.iter().map(String::as_bytes).eq(record.iter().take(header.len()));
            let is_empty_value = header.len() == 1 && record.len() == 1;
            if is_header || (is_blank(&record) && !is_empty_value) {
                continue;
            }
            self.finish(false, each)?;
            (self.stretch, self.totals) = (Some(stretch), self.totals + usize::from(is_total(&record)));
            if units.take_if(|units| *units == begun).is_some() {
                each(line, Err(Refusal::malformed("it is a row of units")))?;
            } else if is_total(&record) {
                self.waiting = Some((line, record.clone()));
            } else {
                self.form.give(line, &mut record, each)?;
            }
        }
        Ok(())
    }

    /// Which of the sieves that took a whole file holds its row of totals: the last row, if no other looks like it.
    pub fn holder_of_totals<'b>(sieves: impl Iterator<Item = &'b Self> + Clone) -> Option<usize>
    where
        'a: 'b,
    {
        let (last, _) = sieves.clone().enumerate().max_by_key(|(_, sieve)| sieve.stretch)?;
        (sieves.map(|sieve| sieve.totals).sum::<usize>() == 1).then_some(last)
    }

    /// Gives the row that waits, if one does.
    pub fn finish(&mut self, holds_totals: bool, each: &mut impl Each) -> Result<()> {
        match self.waiting.take() {
            Some((line, _)) if holds_totals => each(line, Err(Refusal::malformed("it is a row of totals"))),
            Some((line, mut record)) => self.form.give(line, &mut record, each),
            None => Ok(()),
        }
    }
}

impl Form {
    /// Gives each row of a whole file.
    pub fn for_each_row(&self, text: impl Read, mut each: impl Each) -> Result<()> {
        let mut sieve = Sieve::new(self);
        sieve.sift(text, 0, 1, &mut each)?;
        sieve.finish(Sieve::holder_of_totals([&sieve].into_iter()).is_some(), &mut each)
    }

    fn give(&self, line: u64, record: &mut ByteRecord, each: &mut impl Each) -> Result<()> {
        let width = self.layout.header.len();
        if record.len() < width || (width..record.len()).any(|extra| !record[extra].is_empty()) {
            let hint = if record.as_slice().contains(&b'\n') { "; look for a quote that is not closed" } else { "" };
            let fault = format!("it has {} fields and the header has {width}{hint}", record.len());
            return each(line, Err(Refusal::malformed(fault)));
        }
        record.truncate(width);
        record.extend(&self.partition);
        each(line, Ok(Row { record, spelling: &self.spelling }))
    }

    /// The length of the whole rows that a text begins with. A line break between quotes ends no row.
    pub fn whole_rows(&self, text: &[u8]) -> Option<usize> {
        let (mut whole, mut unquoted_from, mut is_quoted) = (None, 0, false);
        for at in memchr::memchr_iter(b'"', text).chain([text.len()]) {
            // A quote opens only at the start of a field, or as the second of two that stand for one.
            let opens = || at == unquoted_from || [self.layout.delimiter, b'\n', b'\r'].contains(&text[at - 1]);
            if is_quoted {
                (unquoted_from, is_quoted) = (at + 1, false);
            } else if at == text.len() || opens() {
                let end = memchr::memrchr2(b'\n', b'\r', &text[unquoted_from..at]);
                (whole, is_quoted) = (end.map(|end| unquoted_from + end + 1).or(whole), true);
            }
        }
        whole
    }
}
