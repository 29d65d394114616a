//! CloudEvents in structured mode: an envelope of JSON around the event.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::record::{ATTRIBUTE_PREFIX, Attribute};
use crate::input::json::{for_each_entry, unquoted};
use crate::input::{Reason, Refusal};

/// The header that marks binary mode, in which the payload is the event itself.
pub const VERSION_HEADER: &str = "ce_specversion";
const USUAL_ATTRIBUTES: usize = 8;
const MOST_ATTRIBUTES: usize = 256;

pub struct Envelope<'a> {
    pub attributes: Vec<Attribute<'a>>,
    pub data: Data<'a>,
}

pub enum Data<'a> {
    Json(&'a [u8]),
    /// What was written as a string or in Base64.
    Bytes(Vec<u8>),
}

impl<'a> Envelope<'a> {
    /// `None` for an object that is no envelope.
    pub fn open(message: &'a [u8]) -> Result<Option<Self>, Refusal> {
        let (mut attributes, mut data) = (Vec::with_capacity(USUAL_ATTRIBUTES), None);
        for_each_entry(message, |key, written| {
            let text = written.starts_with(b"\"").then(|| unquoted(written)).transpose()?;
            let name = unquoted(key)?;
            match (&*name, text) {
                _ if written == b"null" => {}
                (b"data", None) => data = Some(Data::Json(written)),
                (b"data", Some(text)) => data = Some(Data::Bytes(text.into_owned())),
                (b"data_base64", Some(text)) => {
                    let bytes =
                        STANDARD.decode(text).map_err(|_| Refusal::malformed("its data_base64 is not Base64"))?;
                    data = Some(Data::Bytes(bytes));
                }
                (_, text) if attributes.len() < MOST_ATTRIBUTES => {
                    attributes.push((name, text.unwrap_or(Cow::Borrowed(written))))
                }
                _ => {}
            }
            Ok(())
        })?;
        if attributes.iter().all(|(name, _)| **name != VERSION_HEADER.as_bytes()[ATTRIBUTE_PREFIX.len()..]) {
            return Ok(None);
        }
        Ok(Some(Self { attributes, data: data.ok_or(Reason::Empty)? }))
    }
}
