//! Finds the items of an array and the entries of an object, without parsing what is nested in them.

use std::borrow::Cow;

use super::scalars::{Portable, Scanner};
use super::walk::parser;
use crate::input::Refusal;

/// The length of the object that `text` begins with, by its braces alone. An escape could hide a quote, so with one it
/// gives up. Whoever reads the object finds its faults.
fn object_length(text: &[u8]) -> Option<usize> {
    let (mut depth, mut quotes, mut counted) = (0_usize, 0, 0);
    for at in memchr::memchr3_iter(b'{', b'}', b'\\', text) {
        quotes += memchr::memchr_iter(b'"', &text[std::mem::replace(&mut counted, at)..at]).count();
        match text[at] {
            b'\\' => return None,
            _ if quotes % 2 == 1 => {}
            b'{' => depth += 1,
            _ if depth == 1 => return Some(at + 1),
            _ => depth -= 1,
        }
    }
    None
}

/// Takes the next value off the text.
fn value<'a>(text: &mut &'a [u8]) -> Result<&'a [u8], Refusal> {
    let start = text.trim_ascii_start();
    let parsed = || {
        let mut json = parser(start);
        json.next_skip().map(|()| json.current_index()).map_err(|error| Refusal::malformed(error.error_type))
    };
    let plain = match start.first() {
        Some(b'{') => object_length(start),
        _ => Portable.string(start).map(|content| content.len() + 2),
    };
    let length = plain.map_or_else(parsed, Ok)?;
    let (value, rest) = start.split_at(length.min(start.len()));
    *text = rest;
    Ok(value)
}

/// The content of a string as it is written, with its quotes.
#[inline]
pub fn unquoted(written: &[u8]) -> Result<Cow<'_, [u8]>, Refusal> {
    Ok(match Portable.string(written) {
        Some(plain) => plain.into(),
        None => parser(written).next_str()?.as_bytes().to_vec().into(),
    })
}

fn take(text: &mut &[u8], mark: u8) -> bool {
    text.trim_ascii_start().strip_prefix(&[mark]).map(|rest| *text = rest).is_some()
}

fn expect(text: &mut &[u8], mark: u8) -> Result<(), Refusal> {
    if take(text, mark) { Ok(()) } else { Err(Refusal::malformed(format!("expected `{}`", char::from(mark)))) }
}

/// Calls `member` for each of what stands between two brackets. Those before a fault are given all the same.
fn members<'a>(
    mut text: &'a [u8],
    [open, close]: [u8; 2],
    mut member: impl FnMut(&mut &'a [u8]) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    expect(&mut text, open)?;
    if !take(&mut text, close) {
        member(&mut text)?;
        while take(&mut text, b',') {
            member(&mut text)?;
        }
        expect(&mut text, close)?;
    }
    if text.trim_ascii().is_empty() { Ok(()) } else { Err(Refusal::malformed("trailing characters")) }
}

pub fn for_each_item(array: &[u8], mut each: impl FnMut(&[u8])) -> Result<(), Refusal> {
    members(array, *b"[]", |text| value(text).map(&mut each))
}

/// Gives each key and each value as it is written, with its quotes.
pub fn for_each_entry<'a>(
    object: &'a [u8],
    mut each: impl FnMut(&'a [u8], &'a [u8]) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    members(object, *b"{}", |text| {
        let key = value(text)?;
        expect(text, b':')?;
        each(key, value(text)?)
    })
}
