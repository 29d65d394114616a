//! JSON events, parsed straight into rows.
//!
//! A topic's producers write the same keys in the same order, so the bytes between one message's values nearly always
//! recur in the next. [`layout`] matches those bytes and parses only the values. [`walk`] parses any other message,
//! and learns its layout.

mod layout;
mod scalars;
mod walk;

use std::sync::Arc;

use foldhash::HashMap;

use self::layout::Layouts;
pub(super) use self::walk::put_list_text;
pub use self::walk::replace;
use super::rows::{Places, Rows};
use super::{Batch, Reason, Refusal, Schema};
use crate::config::Role;
use crate::limits;
use crate::time::Millis;

/// Decodes the events of the models that share a topic or a file.
pub struct Decoder {
    models: Vec<ModelDecoder>,
    by_name: HashMap<Box<[u8]>, usize>,
    model_paths: Vec<String>,
}

struct ModelDecoder {
    rows: Rows,
    places: Places,
    layouts: Layouts,
}

/// A decoded event, which joins its model's batch only when it is passed to [`Decoder::keep`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub model: usize,
    /// [`super::value::NO_TIME`] when it has none.
    pub time: Millis,
}

impl Decoder {
    pub fn new(schemas: &[Arc<Schema>]) -> Self {
        let model = |schema: &Arc<Schema>| {
            let rows = Rows::new(schema.clone());
            ModelDecoder { places: rows.places(), rows, layouts: Layouts::default() }
        };
        let mut model_paths: Vec<_> = schemas.iter().map(|schema| schema.path_of(Role::Model).to_owned()).collect();
        model_paths.sort();
        model_paths.dedup();
        Self {
            models: schemas.iter().map(model).collect(),
            by_name: schemas
                .iter()
                .enumerate()
                .map(|(index, schema)| (schema.model.as_bytes().into(), index))
                .collect(),
            model_paths,
        }
    }

    #[inline]
    pub fn decode(&mut self, message: &[u8]) -> Result<Event, Refusal> {
        let model = if self.models.len() == 1 { 0 } else { self.route(message)? };
        let ModelDecoder { rows, places, layouts } = &mut self.models[model];
        let sign = match layouts.parse(message, rows) {
            Some(sign) => Ok(sign),
            None => vet_size(message).and_then(|()| walk::event(message, places, rows, layouts)),
        };
        match sign.and_then(|sign| Ok(rows.vet(sign)?)) {
            Ok(time) => Ok(Event { model, time }),
            Err(refusal) => Err(refusal.of_model(model)),
        }
    }

    /// Keeps the event that was decoded last, and returns its model's batch if that is now full.
    #[inline]
    pub fn keep(&mut self, event: Event) -> Option<Batch> {
        let rows = &mut self.models[event.model].rows;
        rows.keep(event.time);
        rows.is_full().then(|| rows.finish())
    }

    /// The unfinished batches, with the index of each one's model.
    pub fn drain(&mut self) -> impl Iterator<Item = (usize, Batch)> {
        let rows = self.models.iter_mut().map(|model| &mut model.rows).enumerate();
        rows.filter(|(_, rows)| !rows.is_empty()).map(|(model, rows)| (model, rows.finish()))
    }

    fn route(&self, message: &[u8]) -> Result<usize, Refusal> {
        vet_size(message)?;
        let mut reason = Reason::NoModel;
        for path in &self.model_paths {
            match walk::find(message, path, |name| self.by_name.get(name).copied())? {
                Some(Some(model)) => return Ok(model),
                Some(None) => reason = Reason::OtherModel,
                None => {}
            }
        }
        Err(reason.into())
    }
}

fn vet_size(message: &[u8]) -> Result<(), Refusal> {
    match message.len() {
        0 => Err(Reason::Empty.into()),
        bytes if bytes > limits::EVENT_BYTES => Err(Reason::TooLarge.into()),
        _ => Ok(()),
    }
}
