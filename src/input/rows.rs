//! Collects events value by value, and turns them into a batch.

use std::sync::Arc;

use arrow::array::{Float64Array, Int64Array, StringArray};

use super::dictionary::Dictionary;
use super::places::{Places, Sign, Target, places};
use super::value::*;
use super::{Batch, Reason, Schema, Type, Values};
use crate::config::Role;
use crate::time::{self, Millis};

/// A batch is ready at about this many values, so that it is still in the cache when it is folded. A profile
/// depends on where batches end, and its id does not, so these two stay as they are.
const BATCH_VALUES: usize = 32_768;
const FEWEST_BATCH_ROWS: usize = 256;
const BATCH_TEXT_BYTES: usize = 16 << 20;

const TIME_CELL: usize = 0;
const MODEL_CELL: usize = 1;
const OTHER_MODEL: u64 = 1;

pub struct Rows {
    schema: Arc<Schema>,
    targets: Vec<Target>,
    blank: Vec<u64>,
    /// Row after row. Writing along a row touches a few cache lines, where a buffer for each column touches many.
    cells: Vec<u64>,
    open_row: usize,
    dictionaries: Vec<Dictionary>,
    text: String,
    kept_text: usize,
}

impl Rows {
    pub fn new(schema: Arc<Schema>) -> Self {
        let (mut blank, mut dictionaries) = (vec![NO_TIME as u64, 0], Vec::new());
        let target = |kind: &Type| {
            let cell = blank.len() as u32;
            let (target, empty, cells) = match *kind {
                Type::Number => (Target::Number(cell), MISSING.to_bits(), 1),
                Type::Category => {
                    dictionaries.push(Dictionary::new(&schema.missing));
                    (Target::Category { cell, dictionary: dictionaries.len() as u32 - 1 }, MISSING_CODE.into(), 1)
                }
                Type::Text => (Target::Text(cell), 0, 1),
                Type::Items => (Target::Items(cell), 0, 1),
                Type::Vector { width, .. } => (Target::Vector { cell, width: width as u32 }, MISSING.to_bits(), width),
            };
            blank.extend(std::iter::repeat_n(empty, cells));
            target
        };
        let targets = schema.inputs.iter().map(|input| &input.kind).map(target).collect();
        Self { schema, targets, blank, cells: Vec::new(), open_row: 0, dictionaries, text: String::new(), kept_text: 0 }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn places(&self) -> Places {
        places(&self.schema, &self.targets)
    }

    /// Where the role or feature of this name goes.
    pub fn target_of(&self, name: &str) -> Target {
        match self.schema.position(name) {
            Some(input) => self.targets[input],
            None if name == Role::Timestamp.name() => Target::Time,
            None if name == Role::Model.name() => Target::Model,
            None => Target::Skip,
        }
    }

    /// Whether the open row has no time yet, or no text at this target.
    pub fn lacks(&self, target: Target) -> bool {
        match target {
            Target::Time => self.cells[self.open_row + TIME_CELL] == NO_TIME as u64,
            Target::Text(cell) => self.cells[self.open_row + cell as usize] == 0,
            _ => false,
        }
    }

    /// Whether the open row holds something that is no number at this target, where one belongs.
    #[inline]
    pub fn has_wrong_type(&self, target: Target) -> bool {
        matches!(target, Target::Number(cell) if self.cells[self.open_row + cell as usize] == WRONG_TYPE.to_bits())
    }

    /// Starts a row that is a copy of one in a batch of the same schema.
    pub fn begin_with(&mut self, batch: &Batch, row: usize) {
        self.begin();
        self.put_time(Some(batch.times.value(row)));
        for (input, values) in batch.columns.iter().enumerate() {
            match (self.targets[input], values) {
                (Target::Number(cell), Values::Numbers(numbers)) => self.put_number(cell, numbers.value(row)),
                (Target::Vector { cell, .. }, Values::Vectors(numbers, width)) => {
                    let vector = &numbers.values()[row * width..][..*width];
                    (cell..).zip(vector).for_each(|(cell, &number)| self.put_number(cell, number));
                }
                (target @ Target::Category { cell, .. }, Values::Categories(categories)) => {
                    let code = categories.codes.value(row);
                    match categories.name(code) {
                        Some(name) => self.put(target, Scalar::Text(name.as_bytes())),
                        None => self.set(cell, code.into()),
                    }
                }
                (Target::Text(cell) | Target::Items(cell), Values::Texts(texts)) => {
                    texts.value(row).split(ITEM_SEPARATOR).for_each(|item| self.append_item(cell, item.as_bytes()));
                }
                _ => {}
            }
        }
    }

    /// Marks a vector that got `items` numbers as missing or of a wrong type, unless that is its width.
    pub fn close_vector(&mut self, cell: u32, width: u32, items: usize) {
        if items != width as usize {
            let marker = if items == 0 { MISSING } else { WRONG_TYPE };
            (cell..cell + width).for_each(|cell| self.put_number(cell, marker));
        }
    }

    /// Starts a row, dropping one that was begun and not kept.
    #[inline]
    pub fn begin(&mut self) {
        if self.cells.len() > self.open_row {
            self.drop_open_row();
        }

        self.cells.extend_from_slice(&self.blank);
    }

    /// Rows that are refused must leave nothing behind, for there may be no end to them.
    #[cold]
    fn drop_open_row(&mut self) {
        const SPARE_NAMES: usize = 2048;
        self.cells.truncate(self.open_row);
        self.text.truncate(self.kept_text);
        for &target in &self.targets {
            let Target::Category { cell, dictionary } = target else { continue };
            let (dictionary, width) = (&mut self.dictionaries[dictionary as usize], self.blank.len());
            if dictionary.names() > SPARE_NAMES + 2 * self.open_row / width {
                dictionary.keep_only(self.cells.iter_mut().skip(cell as usize).step_by(width));
            }
        }
    }

    /// The time of the open row, which is [`NO_TIME`] when it has none; or why the row is no event of this model.
    #[inline]
    pub fn vet(&self, sign: Sign) -> Result<Millis, Reason> {
        match self.cells[self.open_row + MODEL_CELL] {
            OTHER_MODEL => Err(Reason::OtherModel),
            _ => sign.vet(self.cells[self.open_row + TIME_CELL] as Millis),
        }
    }

    #[inline]
    pub fn keep(&mut self, time: Millis) {
        self.cells[self.open_row + TIME_CELL] = time as u64;
        (self.open_row, self.kept_text) = (self.cells.len(), self.text.len());
    }

    pub fn is_empty(&self) -> bool {
        self.open_row == 0
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.open_row >= BATCH_VALUES.max(FEWEST_BATCH_ROWS * self.blank.len()) || self.text.len() >= BATCH_TEXT_BYTES
    }

    /// The open row, in which a number is its bits.
    #[inline]
    pub fn open_cells(&mut self) -> &mut [u64] {
        &mut self.cells[self.open_row..]
    }

    #[inline]
    pub fn put_number(&mut self, cell: u32, number: f64) {
        self.set(cell, number.to_bits());
    }

    #[inline]
    pub fn put_time(&mut self, time: Option<Millis>) {
        self.set(TIME_CELL as u32, time.unwrap_or(BAD_TIME) as u64);
    }

    #[inline]
    fn set(&mut self, cell: u32, bits: u64) {
        self.cells[self.open_row + cell as usize] = bits;
    }

    #[inline(always)]
    pub fn put(&mut self, target: Target, value: Scalar) {
        let text = match value {
            Scalar::Digits(b"NaN") | Scalar::Null | Scalar::Nested => &b""[..],
            Scalar::Bool(true) => b"true",
            Scalar::Bool(false) => b"false",
            Scalar::Digits(text) | Scalar::Text(text) => text,
        };
        let nested = matches!(value, Scalar::Nested);
        match target {
            Target::Skip => {}
            Target::Category { cell, dictionary } => {
                let code = if nested { WRONG_TYPE_CODE } else { self.dictionaries[dictionary as usize].code(text) };
                self.set(cell, code.into());
            }
            Target::Model => {
                self.set(MODEL_CELL as u32, u64::from(!text.is_empty() && text != self.schema.model.as_bytes()))
            }
            Target::Number(cell) => self.put_number(cell, if nested { WRONG_TYPE } else { number_from_text(text) }),
            _ => self.put_rarer(target, text, nested),
        }
    }

    #[inline(never)]
    fn put_rarer(&mut self, target: Target, text: &[u8], nested: bool) {
        match target {
            Target::Time if text.is_empty() && !nested => self.put_time(Some(NO_TIME)),
            Target::Time => self.put_time(std::str::from_utf8(text).ok().and_then(time::parse)),
            // A list inside a text is how CSV holds one.
            Target::Vector { .. } | Target::Items(_) if super::json::put_list_text(self, target, text) => {}
            Target::Vector { cell, width } => {
                let marker = if text.is_empty() && !nested { MISSING } else { WRONG_TYPE };
                (cell..cell + width).for_each(|cell| self.put_number(cell, marker));
            }
            Target::Text(cell) => {
                self.set(cell, 0);
                self.append_item(cell, super::value::id_text(text).as_bytes());
            }
            Target::Items(cell) => {
                self.set(cell, 0);
                self.append_item(cell, text);
            }
            _ => {}
        }
    }

    /// Adds to the text in `cell`.
    pub fn append_item(&mut self, cell: u32, item: &[u8]) {
        let span = self.cells[self.open_row + cell as usize];
        let (mut start, end) = (span >> 32, span as u32 as usize);
        if item.is_empty() {
            return;
        } else if span == 0 {
            start = self.text.len() as u64;
        } else if end == self.text.len() {
            self.text.push(ITEM_SEPARATOR);
        } else if self.text.len() < 2 * BATCH_TEXT_BYTES {
            // Protobuf allows other fields between the items of a list.
            let earlier = std::mem::replace(&mut start, self.text.len() as u64) as usize..end;
            self.text.extend_from_within(earlier);
            self.text.push(ITEM_SEPARATOR);
        } else {
            return;
        }
        self.text.push_str(whole_number(&bounded_text(item)));
        self.set(cell, start << 32 | self.text.len() as u64);
    }

    /// The rows kept so far. Starts a new batch.
    pub fn finish(&mut self) -> Batch {
        let (kept, width) = (&self.cells[..self.open_row], self.blank.len());
        let single_cells: Vec<_> = self.targets.iter().filter_map(Target::single_cell).chain([TIME_CELL]).collect();
        let mut columns = transpose(kept, width, &single_cells).into_iter();
        let mut cells = || columns.next().unwrap_or_default().into_iter();
        let column = |target: &Target| match *target {
            Target::Category { dictionary, .. } => Values::Categories(
                self.dictionaries[dictionary as usize].finish(cells().map(|code| code as u32).collect()),
            ),
            Target::Text(_) | Target::Items(_) => {
                let text = |span: u64| &self.text[(span >> 32) as usize..span as u32 as usize];
                Values::Texts(StringArray::from_iter_values(cells().map(text)))
            }
            Target::Vector { cell, width: length } => {
                let mut numbers = Vec::with_capacity(kept.len() / width * length as usize);
                for row in kept.chunks_exact(width) {
                    numbers.extend(row[cell as usize..][..length as usize].iter().copied().map(f64::from_bits));
                }
                Values::Vectors(numbers.into(), length as usize)
            }
            Target::Number(_) => Values::Numbers(Float64Array::from(cells().map(f64::from_bits).collect::<Vec<_>>())),
            Target::Time | Target::Model | Target::Skip => unreachable!("no input has such a target"),
        };
        let values = self.targets.iter().map(column).collect();
        let times = Int64Array::from(cells().map(|time| time as Millis).collect::<Vec<_>>());
        (self.open_row, self.kept_text) = (0, 0);
        self.cells.clear();
        self.text.clear();
        Batch { schema: self.schema.clone(), times, columns: values }
    }
}

/// The `wanted` columns of rows of this width. It takes a few rows at a time, which stay in the cache for all columns.
fn transpose(cells: &[u64], width: usize, wanted: &[usize]) -> Vec<Vec<u64>> {
    const ROWS: usize = 32;
    let mut columns: Vec<_> = wanted.iter().map(|_| Vec::with_capacity(cells.len() / width)).collect();
    for tile in cells.chunks(ROWS * width) {
        let rows = tile.chunks_exact(width);
        for (column, &cell) in columns.iter_mut().zip(wanted) {
            column.extend(rows.clone().map(|row| row[cell]));
        }
    }
    columns
}
