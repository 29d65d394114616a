//! JSON events, parsed straight into rows.
//!
//! A topic's producers write the same keys, so the bytes between one message's values nearly always recur in the next.
//! [`layout`] matches those bytes, and [`values`] parses what lies between them. [`walk`] parses any other message, and
//! teaches its bytes to the layouts.

mod layout;
mod scalars;
mod split;
mod values;
mod walk;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(super) use self::layout::Layouts;
use self::scalars::{Portable, Scanner};
pub(super) use self::split::{for_each_entry, for_each_item, unquoted};
pub use self::walk::replace;
pub(super) use self::walk::{find, open_object, put_list_text};
use super::places::{Places, Sign};
use super::rows::Rows;
use super::{Reason, Refusal};
use crate::limits;

/// Parses an event into a new row.
#[inline]
pub(super) fn parse(event: &[u8], places: &Places, rows: &mut Rows, layouts: &mut Layouts) -> Result<Sign, Refusal> {
    match layouts.parse(event, rows) {
        Some(sign) => Ok(sign),
        None => vet_size(event).and_then(|()| walk::event(event, places, rows, layouts)),
    }
}

/// The number, if the whole text is one as JSON writes it.
#[inline(always)]
pub(super) fn number(text: &[u8]) -> Option<f64> {
    Portable.number(text).and_then(|(number, length)| (length == text.len()).then_some(number))
}

pub(super) fn vet_size(message: &[u8]) -> Result<(), Refusal> {
    match message.len() {
        0 => Err(Reason::Empty.into()),
        bytes if bytes > limits::EVENT_BYTES => Err(Reason::TooLarge.into()),
        _ => Ok(()),
    }
}
