//! Puts each event, whatever its format, into the rows of its model.

use std::sync::Arc;

use foldhash::HashMap;

use super::json::{self, Layouts};
use super::message::{Body, Parcel, Record};
use super::places::{Places, Sign, Target};
use super::rows::Rows;
use super::table::Leaves;
use super::typed::Tree;
use super::value::Scalar;
use super::{Batch, Reason, Refusal, Schema};
use crate::config::{Outside, Role};
use crate::time::Millis;

/// Decodes the events of the models that share a topic or a file.
pub struct Decoder {
    models: Vec<ModelDecoder>,
    by_name: HashMap<Box<[u8]>, usize>,
    /// Where an event may name its model.
    model_sources: Vec<Outside>,
    model_paths: Vec<String>,
    /// The Arrow table whose rows are being read, and the model of each.
    table: Option<(Arc<Leaves>, Vec<Owner>)>,
}

type Owner = Result<usize, Reason>;

struct ModelDecoder {
    rows: Rows,
    places: Places,
    layouts: Layouts,
    tree: Tree,
    outside: Vec<(Outside, Target)>,
    id: Target,
    /// The Arrow table as this model reads it.
    table: Option<(Batch, Sign)>,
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
        let mut model_paths: Vec<_> = schemas.iter().map(|schema| schema.path_of(Role::Model).to_owned()).collect();
        model_paths.sort();
        model_paths.dedup();
        let outside = schemas.iter().flat_map(|schema| &schema.outside);
        let mut model_sources: Vec<_> =
            outside.filter(|(name, _)| name == Role::Model.name()).map(|(_, source)| source.clone()).collect();
        model_sources.dedup();
        Self {
            models: schemas.iter().map(ModelDecoder::new).collect(),
            by_name: schemas.iter().zip(0..).map(|(schema, index)| (schema.model.as_bytes().into(), index)).collect(),
            model_sources,
            model_paths,
            table: None,
        }
    }

    /// Decodes one JSON object that has no record around it.
    #[inline]
    pub fn decode(&mut self, event: &[u8]) -> Result<Event, Refusal> {
        self.decode_parcel(&Parcel { body: Body::Json(event), record: &event, is_cloud_event: false })
    }

    #[inline]
    pub fn decode_parcel(&mut self, parcel: &Parcel) -> Result<Event, Refusal> {
        let model = match parcel.body {
            Body::Row(table, row) => self.route_row(parcel.record, table, row)?,
            _ if self.models.len() == 1 => 0,
            _ => self.route(parcel)?,
        };
        match self.models[model].decode(parcel) {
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

    fn named(&self, name: &[u8]) -> Result<usize, Reason> {
        self.by_name.get(name).copied().ok_or(Reason::OtherModel)
    }

    fn route_by_record(&self, record: &dyn Record) -> Result<usize, Reason> {
        let named = self.model_sources.iter().filter_map(|source| record.read(source, |name| self.named(name)));
        named.reduce(Result::or).unwrap_or(Err(Reason::NoModel))
    }

    fn route(&self, parcel: &Parcel) -> Result<usize, Refusal> {
        let mut model = self.route_by_record(parcel.record);
        for path in &self.model_paths {
            let named = match &parcel.body {
                _ if model.is_ok() => break,
                Body::Json(event) => {
                    json::vet_size(event).and_then(|()| json::find(event, path, |name| self.named(name)))?
                }
                Body::Typed(event) => event.find(path)?.map(|name| self.named(name.as_bytes())),
                Body::Row(..) => None,
            };
            model = named.unwrap_or(model);
        }
        Ok(model?)
    }

    fn route_row(&mut self, record: &dyn Record, table: &Arc<Leaves>, row: usize) -> Result<usize, Reason> {
        let by_record = self.route_by_record(record);
        self.table.take_if(|(known, _)| !Arc::ptr_eq(known, table));
        let (_, owners) = self.table.get_or_insert_with(|| {
            self.models.iter_mut().for_each(|model| model.table = None);
            let schemas: Vec<_> = self.models.iter().map(|model| model.rows.schema().clone()).collect();
            (table.clone(), table.owners(&schemas))
        });
        if by_record == Err(Reason::NoModel) { owners[row] } else { by_record }
    }
}

impl ModelDecoder {
    fn new(schema: &Arc<Schema>) -> Self {
        let rows = Rows::new(schema.clone());
        let outside = schema.outside.iter().map(|(name, source)| (source.clone(), rows.target_of(name))).collect();
        let (places, id) = (rows.places(), rows.target_of(Role::Id.name()));
        Self { tree: Tree::of(&places), layouts: Layouts::new(&places), places, rows, outside, id, table: None }
    }

    #[inline]
    fn decode(&mut self, parcel: &Parcel) -> Result<Millis, Refusal> {
        let sign = match &parcel.body {
            Body::Json(event) => json::parse(event, &self.places, &mut self.rows, &mut self.layouts)?,
            Body::Typed(event) => event.fill(&self.tree, &mut self.rows)?,
            Body::Row(table, row) => self.copy_row(table, *row),
        };
        if parcel.is_cloud_event || !self.outside.is_empty() {
            self.read_record(parcel);
        }
        Ok(self.rows.vet(sign)?)
    }

    fn copy_row(&mut self, table: &Leaves, row: usize) -> Sign {
        let (batch, sign) =
            self.table.get_or_insert_with(|| (table.batch(self.rows.schema()), table.sign(&self.places)));
        self.rows.begin_with(batch, row);
        *sign
    }

    /// Adds what stands outside the payload. A CloudEvent's own id and time serve an event that has none.
    fn read_record(&mut self, parcel: &Parcel) {
        for (source, target) in &self.outside {
            parcel.record.read(source, |text| self.rows.put(*target, Scalar::Text(text)));
        }
        if parcel.is_cloud_event {
            for (header, target) in [("ce_id", self.id), ("ce_time", Target::Time)] {
                if let Some(text) = self.rows.lacks(target).then(|| parcel.record.header(header)).flatten() {
                    self.rows.put(target, Scalar::Text(text));
                }
            }
        }
    }
}
