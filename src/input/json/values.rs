//! Puts one value whose key is known into a row, by the quickest reader that takes it.

use jiter::Peek;

use super::scalars::{Portable, Scanner};
use super::walk;
use crate::input::places::Target;
use crate::input::rows::Rows;
use crate::input::value::Scalar;
use crate::time;

/// Puts the value that `text` begins with, and returns its length. `None` if it is no JSON.
#[inline(always)]
pub fn put(scanner: impl Scanner, text: &[u8], target: Target, rows: &mut Rows) -> Option<usize> {
    put_plain(scanner, text, target, rows).or_else(|| put_unusual(text, target, rows))
}

/// The same for any value but an object.
pub fn put_unless_object(text: &[u8], target: Target, rows: &mut Rows) -> Option<usize> {
    walk::parser(text).peek().ok().filter(|&peek| peek != Peek::Object)?;
    put_unusual(text, target, rows)
}

#[inline(always)]
fn put_plain(scanner: impl Scanner, text: &[u8], target: Target, rows: &mut Rows) -> Option<usize> {
    if let Target::Number(cell) = target {
        return put_number(scanner, text, cell, rows);
    }
    let (value, length) = match (scanner.string(text), target) {
        (Some(string), _) => (Scalar::Text(string), string.len() + 2),
        (None, Target::Vector { cell, width }) => return put_numbers(scanner, text, cell..cell + width, rows),
        (None, _) => {
            let (number, length) = scanner.number(text)?;
            if let Target::Time = target {
                rows.put_time(time::from_epoch(number));
                return Some(length);
            }
            (Scalar::Digits(&text[..length]), length)
        }
    };
    rows.put(target, value);
    Some(length)
}

/// Puts a list that has one number for each of these cells.
#[inline(always)]
fn put_numbers(scanner: impl Scanner, text: &[u8], cells: std::ops::Range<u32>, rows: &mut Rows) -> Option<usize> {
    let (mut rest, end) = (text.strip_prefix(b"[")?, cells.end);
    for cell in cells {
        let length = put_number(scanner, rest, cell, rows).or_else(|| put_unusual(rest, Target::Number(cell), rows))?;
        rest = match rest.get(length..)? {
            [b']', rest @ ..] if cell + 1 == end => return Some(text.len() - rest.len()),
            [b',', b' ', rest @ ..] | [b',', rest @ ..] => rest,
            _ => return None,
        };
    }
    None
}

#[inline(always)]
fn put_number(scanner: impl Scanner, text: &[u8], cell: u32, rows: &mut Rows) -> Option<usize> {
    let (number, length) = scanner.number(text)?;
    rows.put_number(cell, number);
    Some(length)
}

#[inline(never)]
fn put_unusual(text: &[u8], target: Target, rows: &mut Rows) -> Option<usize> {
    put_plain(Portable, text, target, rows).or_else(|| {
        let mut json = walk::parser(text);
        let peek = json.peek().ok()?;
        walk::put_value(&mut json, peek, target, rows).ok()?;
        Some(json.current_index())
    })
}
