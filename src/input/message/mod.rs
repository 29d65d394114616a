//! Kafka records to the events that they hold. It does no I/O: a schema that it lacks is for its caller to get.

mod arrow_ipc;
mod cloud_events;
mod framing;
mod record;
mod writer;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use self::cloud_events::{Data, Envelope, VERSION_HEADER};
pub use self::framing::SchemaId;
use self::framing::{Frame, KEY_HEADER, VALUE_HEADER};
use self::record::Amended;
pub use self::record::{OwnedRecord, Record};
pub use self::writer::{Language, Writer};
use super::table::{self, Leaves};
use super::typed::Typed;
use super::{Reason, Refusal, json};

/// Past this many schemas all are forgotten. Stray bytes can name any number of them.
const KEPT_SCHEMAS: usize = 1000;
const SCHEMAS_OF_A_RECORD: usize = 32;
/// The rows of an Arrow message that are cast at a time.
const TABLE_ROWS: usize = 1024;

/// One event, still encoded.
pub enum Body<'a> {
    Json(&'a [u8]),
    Typed(Typed<'a>),
    Row(&'a Arc<Leaves>, usize),
}

/// One event, and the record that it came in.
pub struct Parcel<'a> {
    pub body: Body<'a>,
    pub record: &'a dyn Record,
    pub is_cloud_event: bool,
}

impl Parcel<'_> {
    /// The event as one line of JSON.
    pub fn to_json(&self) -> Result<Vec<u8>, Refusal> {
        match &self.body {
            Body::Json(event) => {
                let mut json = json::open_object(event)?;
                json.next_skip().and_then(|()| json.finish())?;
                Ok(event.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }).collect())
            }
            Body::Typed(event) => Ok(event.to_json()?.to_string().into_bytes()),
            Body::Row(table, row) => table.json_of(*row).map_err(Refusal::malformed),
        }
    }

    /// Whether it is a CloudEvent that was not unpacked as one.
    pub fn looks_like_a_cloud_event(&self) -> bool {
        let is_envelope = matches!(self.body, Body::Json(event) if matches!(Envelope::open(event), Ok(Some(_))));
        !self.is_cloud_event && (is_envelope || self.record.header(VERSION_HEADER).is_some())
    }
}

/// Is given each event of a record, or why a part of the record is none.
pub type Each<'a> = dyn FnMut(Result<&Parcel, Refusal>) + 'a;

/// Where the schemas of a topic's messages come from.
#[derive(Default)]
pub enum Schemas {
    /// Nowhere: the messages describe themselves.
    #[default]
    None,
    /// A registry, by way of [`Unpacker::learn`].
    Registry,
    /// Every message has this one.
    Fixed { writer: Writer, framed: bool },
}

/// Opens the records of one topic.
#[derive(Default)]
pub struct Unpacker {
    schemas: Schemas,
    has_envelopes: bool,
    /// Whether anything is read from keys, which may then need schemas too.
    pub reads_keys: bool,
    /// Each schema, or why it is of no use.
    known: HashMap<SchemaId, Result<Writer, String>>,
}

/// Why a record was not opened.
enum Unopened {
    Refused(Refusal),
    Lacks(SchemaId),
}

impl<T: Into<Refusal>> From<T> for Unopened {
    fn from(refusal: T) -> Self {
        Self::Refused(refusal.into())
    }
}

fn no_schema(detail: impl Into<String>) -> Refusal {
    Refusal { detail: Some(detail.into()), ..Reason::NoSchema.into() }
}

impl Unpacker {
    pub fn new(schemas: Schemas, has_envelopes: bool) -> Self {
        Self { schemas, has_envelopes, ..Self::default() }
    }

    pub fn learn(&mut self, id: SchemaId, writer: Result<Writer, String>) {
        if self.known.len() >= KEPT_SCHEMAS {
            self.known.clear();
        }
        self.known.insert(id, writer);
    }

    /// A registry may come to have a schema that it lacked.
    pub fn forget_failures(&mut self) {
        self.known.retain(|_, writer| writer.is_ok());
    }

    /// Gives `each` all that a record holds; or gives it nothing, and names a schema that must be learned first.
    #[inline]
    pub fn unpack(&self, record: &impl Record, mut each: impl FnMut(Result<&Parcel, Refusal>)) -> Result<(), SchemaId> {
        let payload = record.payload();
        if matches!(self.schemas, Schemas::None) && !self.has_envelopes && payload.first() == Some(&b'{') {
            each(Ok(&Parcel { body: Body::Json(payload), record, is_cloud_event: false }));
            return Ok(());
        }
        match self.open_record(record, &mut each) {
            Err(Unopened::Lacks(id)) => return Err(id),
            Err(Unopened::Refused(refusal)) => each(Err(refusal)),
            Ok(()) => {}
        }
        Ok(())
    }

    fn open_record(&self, record: &dyn Record, each: &mut Each) -> Result<(), Unopened> {
        let payload = record.payload();
        let header = if matches!(self.schemas, Schemas::None) { None } else { record.header(VALUE_HEADER) };
        // A Protobuf message whose fields all have their defaults is empty.
        if header.is_none() || !payload.is_empty() {
            json::vet_size(payload)?;
        }
        let key = if self.reads_keys { self.decode_key(record)? } else { None };
        let record = &Amended { record, key: key.as_deref(), attributes: &[] };
        let is_cloud_event = self.has_envelopes && record.header(VERSION_HEADER).is_some();
        let is_structured = self.has_envelopes && !is_cloud_event;
        let is_json = header.is_none() && matches!(payload.trim_ascii_start().first(), Some(b'{' | b'['));
        match if is_structured && is_json { Some(Body::Json(payload)) } else { self.body(header, payload)? } {
            Some(Body::Json(events)) if is_structured => self.open_envelopes(events, record, each),
            body => Ok(deliver(body, payload, record, is_cloud_event, each)?),
        }
    }

    /// What some bytes hold, or `None` for Arrow IPC.
    fn body<'a>(&'a self, header: Option<&'a [u8]>, bytes: &'a [u8]) -> Result<Option<Body<'a>>, Unopened> {
        Ok(Some(match (&self.schemas, Frame::of(header, bytes)) {
            (Schemas::Fixed { writer, framed: false }, _) => writer.bare(bytes),
            (Schemas::Fixed { writer, .. }, Some(frame)) => writer.framed(&frame)?,
            (Schemas::Fixed { .. }, None) => return Err(Refusal::malformed("it has no schema id; see `framed`").into()),
            (Schemas::Registry, Some(frame)) => match self.known.get(&frame.id).ok_or(Unopened::Lacks(frame.id))? {
                Ok(writer) => writer.framed(&frame)?,
                Err(problem) => return Err(no_schema(problem).into()),
            },
            (Schemas::None, Some(frame)) if frame.message().starts_with(b"{\"") => Body::Json(frame.message()),
            (Schemas::None, Some(_)) => {
                return Err(
                    no_schema("it begins with a schema id; set schema_registry, or a schema under formats").into()
                );
            }
            (_, None) if arrow_ipc::is_arrow(bytes) => return Ok(None),
            (_, None) => Body::Json(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)),
        }))
    }

    /// A key that is written with a schema of the registry, as text or as JSON. Any other stays as it is.
    fn decode_key(&self, record: &dyn Record) -> Result<Option<Vec<u8>>, Unopened> {
        let header = record.header(KEY_HEADER);
        if !matches!(self.schemas, Schemas::Registry) || Frame::of(header, record.key()).is_none() {
            return Ok(None);
        }
        let key = match self.body(header, record.key()) {
            Ok(Some(Body::Typed(key))) => key.to_json().ok(),
            Ok(Some(Body::Json(key))) => serde_json::from_slice(key).ok(),
            Err(lacking @ Unopened::Lacks(_)) => return Err(lacking),
            _ => None,
        };
        Ok(key.map(|key| if let Value::String(text) = key { text } else { key.to_string() }.into_bytes()))
    }

    fn open_envelopes(&self, envelopes: &[u8], record: &dyn Record, each: &mut Each) -> Result<(), Unopened> {
        if !envelopes.trim_ascii_start().starts_with(b"[") {
            return self.open_envelope(envelopes, record, each);
        }
        // Every schema must be at hand before the first event is given, or that one would be given again.
        if matches!(self.schemas, Schemas::Registry) {
            let mut lacking = HashSet::default();
            let _ = for_each_json(envelopes, |envelope| {
                if let Err(Unopened::Lacks(id)) = self.open_envelope(envelope, record, &mut |_| {}) {
                    lacking.insert(id);
                }
            });
            if lacking.len() > SCHEMAS_OF_A_RECORD {
                return Err(no_schema(format!("it needs over {SCHEMAS_OF_A_RECORD} new schemas")).into());
            }
            lacking.into_iter().next().map_or(Ok(()), |id| Err(Unopened::Lacks(id)))?;
        }
        Ok(for_each_json(envelopes, |envelope| {
            if let Err(Unopened::Refused(refusal)) = self.open_envelope(envelope, record, each) {
                each(Err(refusal));
            }
        })?)
    }

    fn open_envelope(&self, envelope: &[u8], record: &dyn Record, each: &mut Each) -> Result<(), Unopened> {
        let Some(Envelope { attributes, data }) = Envelope::open(envelope)? else {
            each(Ok(&Parcel { body: Body::Json(envelope), record, is_cloud_event: false }));
            return Ok(());
        };
        let (body, bytes) = match &data {
            Data::Json(events) => (Some(Body::Json(events)), *events),
            Data::Bytes(bytes) => (self.body(None, bytes)?, bytes.as_slice()),
        };
        Ok(deliver(body, bytes, &Amended { record, key: None, attributes: &attributes }, true, each)?)
    }
}

/// Gives `each` the events of a body, or without one those of the Arrow IPC in `bytes`.
fn deliver(
    body: Option<Body>,
    bytes: &[u8],
    record: &dyn Record,
    is_cloud_event: bool,
    each: &mut Each,
) -> Result<(), Refusal> {
    let mut give = |body: Body| each(Ok(&Parcel { body, record, is_cloud_event }));
    match body {
        Some(Body::Json(events)) => for_each_json(events, |event| give(Body::Json(event)))?,
        Some(body) => give(body),
        None => {
            let batches = arrow_ipc::batches(bytes)?;
            if batches.iter().all(|batch| batch.num_rows() == 0) {
                return Err(Reason::Empty.into());
            }
            for slice in batches.iter().flat_map(|batch| table::slices(batch, TABLE_ROWS)) {
                let table = Arc::new(Leaves::of(&slice));
                (0..slice.num_rows()).for_each(|row| give(Body::Row(&table, row)));
            }
        }
    }
    Ok(())
}

/// Gives each item of an array, or else the whole. The items before a fault are given all the same.
fn for_each_json(message: &[u8], mut each: impl FnMut(&[u8])) -> Result<(), Refusal> {
    if !message.trim_ascii_start().starts_with(b"[") {
        each(message);
        return Ok(());
    }
    let mut items = 0;
    json::for_each_item(message, |item| {
        items += 1;
        each(item);
    })?;
    if items == 0 { Err(Reason::Empty.into()) } else { Ok(()) }
}
