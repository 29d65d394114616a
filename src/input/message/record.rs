//! A Kafka record, as far as decoding needs it.

use std::borrow::Cow;

use crate::config::Outside;
use crate::input::json;

/// Only the payload is read of every record, so the rest may be slow to get.
pub trait Record {
    fn payload(&self) -> &[u8];

    fn key(&self) -> &[u8] {
        &[]
    }

    /// The last header of this name.
    fn header(&self, _name: &str) -> Option<&[u8]> {
        None
    }

    fn topic(&self) -> &str {
        ""
    }
}

impl dyn Record + '_ {
    /// Passes the text at a place outside the payload to `read`, if there is any.
    pub fn read<T>(&self, source: &Outside, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let text = match source {
            Outside::Key(Some(path)) => return json::find(self.key(), path, read).ok()?,
            Outside::Key(None) => self.key(),
            Outside::Header(name) => self.header(name)?,
            Outside::Topic => self.topic().as_bytes(),
        };
        (!text.is_empty()).then(|| read(text))
    }
}

/// A payload alone.
impl Record for &[u8] {
    fn payload(&self) -> &[u8] {
        self
    }
}

#[derive(Clone, Debug, Default)]
pub struct OwnedRecord {
    pub topic: String,
    pub key: Vec<u8>,
    pub headers: Vec<(String, Vec<u8>)>,
    pub payload: Vec<u8>,
}

impl Record for OwnedRecord {
    fn payload(&self) -> &[u8] {
        &self.payload
    }

    fn key(&self) -> &[u8] {
        &self.key
    }

    fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.as_slice())
    }

    fn topic(&self) -> &str {
        &self.topic
    }
}

/// A CloudEvent's attribute is the header of its name after this.
pub const ATTRIBUTE_PREFIX: &str = "ce_";

/// A name and a value.
pub type Attribute<'a> = (Cow<'a, [u8]>, Cow<'a, [u8]>);

/// A record with its key decoded, or with an envelope's attributes as further headers.
pub struct Amended<'a> {
    pub record: &'a dyn Record,
    pub key: Option<&'a [u8]>,
    pub attributes: &'a [Attribute<'a>],
}

impl Record for Amended<'_> {
    fn payload(&self) -> &[u8] {
        self.record.payload()
    }

    fn key(&self) -> &[u8] {
        self.key.unwrap_or_else(|| self.record.key())
    }

    fn header(&self, name: &str) -> Option<&[u8]> {
        let attribute = |name: &str| self.attributes.iter().rfind(|(own, _)| **own == *name.as_bytes());
        name.strip_prefix(ATTRIBUTE_PREFIX)
            .and_then(attribute)
            .map(|(_, value)| &**value)
            .or_else(|| self.record.header(name))
    }

    fn topic(&self) -> &str {
        self.record.topic()
    }
}
