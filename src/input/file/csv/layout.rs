//! Where a CSV file's table begins, and what separates its fields.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail};
use csv::{ByteRecord, ReaderBuilder};

use crate::input::value::{is_wrong_type, number_from_text};

/// Of those that fit equally well, the last is taken.
const DELIMITERS: [u8; 4] = *b"|,\t;";
const SAMPLED_ROWS: usize = 1000;
const FEWEST_ROWS_BELOW_UNITS: usize = 10;

pub struct Layout {
    pub delimiter: u8,
    pub has_crlf: bool,
    /// The rows above the header that hold something.
    pub titles: usize,
    /// The rows up to the first of data.
    pub leading: usize,
    pub header: Vec<String>,
    /// The line of a row of units below the header.
    pub units: Option<u64>,
    /// The first rows of data.
    pub sample: Vec<ByteRecord>,
}

pub fn reader(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.flexible(true).has_headers(false).delimiter(delimiter);
    builder
}

pub fn is_blank(row: &ByteRecord) -> bool {
    row.as_slice().is_empty()
}

/// The number of fields that most rows have, and how many rows that is.
fn usual_length(rows: &[ByteRecord]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    rows.iter().filter(|row| !is_blank(row)).for_each(|row| *counts.entry(row.len()).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, rows)| rows).unwrap_or_default()
}

fn filled(row: &ByteRecord) -> usize {
    row.iter().filter(|field| !field.is_empty()).count()
}

/// The fields up to the last that holds something.
fn reach(row: &ByteRecord) -> usize {
    row.len() - row.iter().rev().take_while(|field| field.is_empty()).count()
}

fn numbers(row: &ByteRecord) -> impl Iterator<Item = f64> {
    row.iter().map(number_from_text).filter(|number| number.is_finite())
}

/// The first row that names nearly every column. Titles and rows of group names are sparser.
fn find_header(rows: &[ByteRecord], width: usize) -> Option<usize> {
    let first = rows.iter().position(|row| !is_blank(row))?;
    let lacks_only_the_index = |row: &ByteRecord| filled(row) + 1 == width && (row[0].is_empty() || width > 3);
    let is_full = |row: &ByteRecord| !is_blank(row) && (4 * filled(row) >= 3 * width || lacks_only_the_index(row));
    let full = rows.iter().position(is_full).unwrap_or(first);
    // A header with many unnamed columns is sparse too, and then the first full row is one of data.
    let is_data = full > first && numbers(&rows[full]).next().is_some() && 2 * filled(&rows[full - 1]) >= width;
    Some(if is_data { full - 1 } else { full })
}

impl Layout {
    pub fn of(head: &[u8]) -> Result<Self> {
        let has_crlf = memchr::memchr(b'\n', head).is_some_and(|end| head[..end].ends_with(b"\r"));
        let split = |delimiter| {
            let reader = reader(delimiter).trim(csv::Trim::All).from_reader(head);
            let rows: Vec<_> = reader.into_byte_records().map_while(Result::ok).take(SAMPLED_ROWS).collect();
            (delimiter, rows)
        };
        // A decimal comma splits rows evenly too, but it does not split the header.
        let fit = |(_, rows): &(u8, Vec<ByteRecord>)| {
            let (length, agreeing) = usual_length(rows);
            let has_names =
                rows.iter().any(|row| row.len() + 1 >= length && row.len() > 1 && numbers(row).next().is_none());
            (length > 1 && 2 * agreeing >= rows.len(), has_names, agreeing, length)
        };
        let (delimiter, mut rows) = DELIMITERS.into_iter().map(split).max_by_key(fit).unwrap_or_default();
        let length = usual_length(&rows).0;
        let width = rows.iter().filter(|row| row.len() == length).map(reach).max().unwrap_or_default();
        let Some(at) = find_header(&rows, width) else {
            return Ok(Self {
                delimiter,
                has_crlf,
                titles: 0,
                leading: 0,
                units: None,
                header: Vec::new(),
                sample: Vec::new(),
            });
        };
        let sample = rows.split_off(at + 1);
        let mut header = names(&rows[at])?;
        // R's write.table leaves out the name of the row names, which differ in every row.
        let firsts: HashSet<_> = sample.iter().filter_map(|row| row.get(0)).collect();
        if header.len() + 1 == width && firsts.len() == sample.len() {
            header.insert(0, String::new());
        }
        let titles = rows[..at].iter().filter(|row| !is_blank(row)).count();
        Ok(Self { delimiter, has_crlf, titles, leading: at + 1, units: units(&sample), header, sample })
    }
}

/// The first row holds units if it has words, and no number, in the columns where all other rows have numbers.
fn units(sample: &[ByteRecord]) -> Option<u64> {
    let (first, rest) = sample.split_first().filter(|(_, rest)| rest.len() >= FEWEST_ROWS_BELOW_UNITS)?;
    let has_digit = |field: &[u8]| field.iter().any(u8::is_ascii_digit);
    let is_word = |field: &[u8]| !has_digit(field) && is_wrong_type(number_from_text(field));
    let below = |column: usize| rest.iter().filter_map(move |row| row.get(column));
    let numeric = (0..first.len()).filter(|&column| below(column).any(has_digit) && !below(column).any(is_word));
    let cells: Vec<_> = numeric.map(|column| &first[column]).collect();
    let words = cells.iter().filter(|cell| is_word(cell)).count();
    (words > 1 && !cells.iter().any(|cell| number_from_text(cell).is_finite())).then_some(first.position()?.line())
}

fn names(row: &ByteRecord) -> Result<Vec<String>> {
    if 2 * numbers(row).count() > row.len() && numbers(row).any(|number| number.fract() != 0.0) {
        bail!("its first row holds numbers and no names; add a header row that names the columns");
    }
    let Ok(names) = row.iter().take(reach(row)).map(std::str::from_utf8).collect::<Result<Vec<_>, _>>() else {
        bail!("its header is not UTF-8; save the file as \"CSV UTF-8\"");
    };
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        bail!("two columns are named `{name}`; rename one");
    }
    Ok(names.into_iter().map(|name| name.trim().to_owned()).collect())
}
