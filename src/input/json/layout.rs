//! The fast parser: messages whose bytes between the values are those of an earlier message.

use std::ops::Range;

use jiter::Peek;

use super::{scalars, walk};
use crate::input::rows::{Rows, Sign, Target};
use crate::input::value::Scalar;
use crate::{limits, time};

const REMEMBERED: usize = 8;
/// Once all places are taken, one miss in this many is learned: shuffled keys would make every message a new layout.
const LEARN_EVERY: u32 = 32;

/// Where a value stood in a message.
pub struct Hole {
    pub bytes: Range<usize>,
    pub target: Target,
    /// An object here would hold wanted values, so it is not this layout.
    pub is_branch: bool,
}

struct Literal {
    bytes: Box<[u8]>,
    /// The first sixteen bytes as one word, and which of its bits count.
    head: u128,
    mask: u128,
}

impl Literal {
    fn new(bytes: &[u8]) -> Self {
        let (mut head, mut mask) = ([0; 16], [0; 16]);
        for (index, &byte) in bytes.iter().take(16).enumerate() {
            (head[index], mask[index]) = (byte, 0xff);
        }
        Self { bytes: bytes.into(), head: u128::from_le_bytes(head), mask: u128::from_le_bytes(mask) }
    }

    #[inline(always)]
    fn strip<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        match text.first_chunk() {
            Some(&head) if self.bytes.len() <= 16 => {
                (u128::from_le_bytes(head) & self.mask == self.head).then(|| &text[self.bytes.len()..])
            }
            _ => text.strip_prefix(&*self.bytes),
        }
    }
}

struct Step {
    before: Literal,
    target: Target,
    is_branch: bool,
}

struct Layout {
    steps: Vec<Step>,
    end: Box<[u8]>,
    sign: Sign,
}

impl Layout {
    #[inline]
    fn parse(&self, mut rest: &[u8], rows: &mut Rows) -> Option<Sign> {
        rows.begin();
        for step in &self.steps {
            rest = step.before.strip(rest)?;
            let length = match put_plain_value(rest, step.target, rows) {
                Some(length) => length,
                None => put_any_value(rest, step, rows)?,
            };
            rest = rest.get(length..)?;
        }
        (*rest == *self.end).then_some(self.sign)
    }
}

/// Puts a plain number or string, and returns its length.
#[inline(always)]
fn put_plain_value(text: &[u8], target: Target, rows: &mut Rows) -> Option<usize> {
    if let Target::Number(cell) = target {
        let (number, length) = scalars::number(text)?;
        rows.put_number(cell, number);
        return Some(length);
    }
    if let Some(string) = scalars::string(text) {
        rows.put(target, Scalar::Text(string));
        return Some(string.len() + 2);
    }
    let (number, length) = scalars::number(text)?;
    match target {
        Target::Time => rows.put_time(time::from_epoch(number)),
        _ => rows.put(target, Scalar::Digits(&text[..length])),
    }
    Some(length)
}

fn put_any_value(text: &[u8], step: &Step, rows: &mut Rows) -> Option<usize> {
    let mut json = walk::parser(text);
    let peek = json.peek().ok().filter(|&peek| !(step.is_branch && peek == Peek::Object))?;
    walk::put_value(&mut json, peek, step.target, rows).ok()?;
    Some(json.current_index())
}

/// The layouts that a model's producers use, the likeliest first.
#[derive(Default)]
pub struct Layouts {
    known: Vec<Layout>,
    misses: u32,
}

impl Layouts {
    /// Parses the message into a new row, if it has a known layout.
    #[inline]
    pub fn parse(&mut self, message: &[u8], rows: &mut Rows) -> Option<Sign> {
        if message.len() > limits::EVENT_BYTES {
            return None;
        }
        let (rank, sign) =
            self.known.iter().enumerate().find_map(|(rank, layout)| Some((rank, layout.parse(message, rows)?)))?;
        if rank > 0 {
            self.known.swap(rank, rank - 1);
        }
        Some(sign)
    }

    pub fn offer(&mut self, message: &[u8], holes: &[Hole], sign: Sign) {
        self.misses = self.misses.wrapping_add(1);
        if self.known.len() == REMEMBERED && !self.misses.is_multiple_of(LEARN_EVERY) {
            return;
        }
        let mut end = 0;
        let step = |hole: &Hole| {
            let before = Literal::new(&message[std::mem::replace(&mut end, hole.bytes.end)..hole.bytes.start]);
            Step { before, target: hole.target, is_branch: hole.is_branch }
        };
        let steps = holes.iter().map(step).collect();
        self.known.truncate(REMEMBERED - 1);
        self.known.push(Layout { steps, end: message[end..].into(), sign });
    }
}
