//! The general parser: any JSON object, walked key by key.

use jiter::{Jiter, JiterError, Peek};

use super::layout::{Layouts, Piece, Scope, Then};
use crate::input::places::{Places, Sign, Target};
use crate::input::rows::Rows;
use crate::input::value::Scalar;
use crate::input::{Reason, Refusal};

/// Accepts the bare `NaN` and `Infinity` that Python writes.
pub fn parser(json: &[u8]) -> Jiter<'_> {
    Jiter::new(json).with_allow_inf_nan()
}

impl From<JiterError> for Refusal {
    fn from(error: JiterError) -> Self {
        Self::malformed(format!("{} at byte {}", error.error_type, error.index))
    }
}

pub fn open_object(message: &[u8]) -> Result<Jiter<'_>, Refusal> {
    let mut json = parser(message);
    if json.peek()? == Peek::Object {
        return Ok(json);
    }
    json.next_skip()?;
    Err(Reason::NotAnEvent.into())
}

/// Parses a message into a new row, and offers its pieces to `layouts`.
pub fn event(message: &[u8], places: &Places, rows: &mut Rows, layouts: &mut Layouts) -> Result<Sign, Refusal> {
    let mut walk = Walk { json: open_object(message)?, places, rows, path: Vec::new(), pieces: Vec::new(), read: 0 };
    walk.rows.begin();
    walk.object(Scope::OUTSIDE, Scope::OUTSIDE.inner(b""))?;
    walk.json.finish()?;
    layouts.learn(message, &walk.pieces, places);
    Ok(walk.pieces.iter().map(|piece| piece.sign).max().unwrap_or_default())
}

struct Walk<'a> {
    json: Jiter<'a>,
    places: &'a Places,
    rows: &'a mut Rows,
    path: Vec<u8>,
    pieces: Vec<Piece>,
    /// Where the last piece ended, with its value.
    read: usize,
}

impl Walk<'_> {
    /// Notes the bytes up to `end`, which lead into the scope `to`.
    fn note(&mut self, end: usize, then: Then, sign: Sign, to: Scope) {
        self.pieces.push(Piece { bytes: self.read..end, then, sign, to });
        self.read = end.max(self.json.current_index());
    }

    /// Recurses only along the schema's paths, so a message cannot choose the depth.
    fn object(&mut self, outer: Scope, own: Scope) -> Result<(), JiterError> {
        let parent = self.path.len();
        self.note(self.json.current_index() + 1, Then::Nothing, Sign::Nothing, own.just_opened());
        let mut next = self.json.known_object()?;
        while let Some(key) = next {
            self.path.truncate(parent);
            self.path.extend_from_slice(key.as_bytes());
            let place = self.places.get(self.path.as_slice());
            let is_branch = place.is_some_and(|place| place.is_branch);
            let peek = self.json.peek()?;
            if is_branch && peek == Peek::Object {
                let inner = own.inner(&self.path);
                self.path.push(b'.');
                self.object(own, inner)?;
            } else {
                let (start, target) = (self.json.current_index(), place.map_or(Target::Skip, |place| place.target));
                put_value(&mut self.json, peek, target, self.rows)?;
                let then = if is_branch { Then::NoObject(target) } else { Then::Value(target) };
                self.note(start, then, place.map_or(Sign::Nothing, |place| place.sign), own);
            }
            next = self.json.next_key()?;
        }
        self.note(self.json.current_index(), Then::Nothing, Sign::Nothing, outer);
        Ok(())
    }
}

pub fn put_value(json: &mut Jiter, peek: Peek, target: Target, rows: &mut Rows) -> Result<(), JiterError> {
    match (peek, target) {
        (_, Target::Skip) => json.known_skip(peek)?,
        (Peek::Array, Target::Vector { cell, width }) => {
            let mut items = 0;
            for_each_item(json, |item| {
                if items < width {
                    rows.put(Target::Number(cell + items), item);
                }
                items += 1;
            })?;
            rows.close_vector(cell, width, items as usize);
        }
        (Peek::Array, Target::Items(cell)) => {
            rows.put(target, Scalar::Null);
            for_each_item(json, |item| {
                if let Scalar::Digits(name) | Scalar::Text(name) = item {
                    rows.append_item(cell, name);
                }
            })?;
        }
        _ => rows.put(target, scalar(json, peek)?),
    }
    Ok(())
}

/// Reads `text` as a JSON list, if it is one.
pub fn put_list_text(rows: &mut Rows, target: Target, text: &[u8]) -> bool {
    let mut json = parser(text);
    json.peek() == Ok(Peek::Array)
        && put_value(&mut json, Peek::Array, target, rows).and_then(|()| json.finish()).is_ok()
}

fn for_each_item(json: &mut Jiter, mut each: impl FnMut(Scalar)) -> Result<(), JiterError> {
    let mut next = json.known_array()?;
    while let Some(peek) = next {
        each(scalar(json, peek)?);
        next = json.array_step()?;
    }
    Ok(())
}

fn scalar<'a>(json: &'a mut Jiter, peek: Peek) -> Result<Scalar<'a>, JiterError> {
    Ok(match peek {
        Peek::Null => json.known_null().map(|()| Scalar::Null)?,
        Peek::True | Peek::False => Scalar::Bool(json.known_bool(peek)?),
        Peek::String => Scalar::Text(json.known_str()?.as_bytes()),
        Peek::Array | Peek::Object => json.known_skip(peek).map(|()| Scalar::Nested)?,
        _ => Scalar::Digits(json.known_number_bytes(peek)?),
    })
}

/// A parser that stands at the value of a dotted path, having read no further than that.
fn seek<'a>(message: &'a [u8], path: &str) -> Result<Option<(Jiter<'a>, Peek)>, Refusal> {
    let (mut json, mut rest) = (open_object(message)?, path);
    let mut next = json.known_object()?;
    while let Some(key) = next {
        let below = rest.strip_prefix(key);
        let peek = json.peek()?;
        next = match below.map(|below| (below, below.strip_prefix('.'))) {
            Some(("", _)) => return Ok(Some((json, peek))),
            Some((_, Some(below))) if peek == Peek::Object => {
                rest = below;
                json.known_object()?
            }
            _ => {
                json.known_skip(peek)?;
                json.next_key()?
            }
        };
    }
    Ok(None)
}

/// Passes the text or number at a dotted path to `read`.
pub fn find<T>(message: &[u8], path: &str, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>, Refusal> {
    let Some((mut json, peek)) = seek(message, path)? else { return Ok(None) };
    Ok(match scalar(&mut json, peek)? {
        Scalar::Text(text) | Scalar::Digits(text) if !text.is_empty() => Some(read(text)),
        _ => None,
    })
}

/// The message with other JSON in place of the value at a dotted path, if it has one.
pub fn replace(message: &[u8], path: &str, value: &str) -> Option<Vec<u8>> {
    let (mut json, peek) = seek(message, path).ok()??;
    let start = json.current_index();
    json.known_skip(peek).ok()?;
    Some([&message[..start], value.as_bytes(), &message[json.current_index()..]].concat())
}
