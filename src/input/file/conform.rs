//! Casts the columns of an Arrow table to the types that a schema asks for.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StringArray, make_array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, TimeUnit};
use foldhash::HashMap;

use super::{Item, Sink};
use crate::config::Role;
use crate::input::rows::{Places, Rows, Sign};
use crate::input::schema::element_path;
use crate::input::value::*;
use crate::input::{Batch, Categories, Reason, Refusal, Schema, Type, Values};
use crate::time::{self, Millis};

type Leaves = HashMap<String, ArrayRef>;

pub struct Conformer<'a> {
    schemas: &'a [Arc<Schema>],
    places: Vec<Places>,
    rows_before: u64,
}

impl<'a> Conformer<'a> {
    pub fn new(schemas: &'a [Arc<Schema>]) -> Self {
        Self {
            schemas,
            places: schemas.iter().map(|schema| Rows::new(schema.clone()).places()).collect(),
            rows_before: 0,
        }
    }

    pub fn reads(&self, path: &str) -> bool {
        self.places.iter().any(|places| places.contains_key(path.as_bytes()))
    }

    pub fn conform(&mut self, table: &RecordBatch, sink: &mut Sink) -> Result<()> {
        let (leaves, rows): (Leaves, _) = (leaves(table).into_iter().collect(), table.num_rows());
        let mut owners = self.owners(&leaves, rows);
        for (model, schema) in self.schemas.iter().enumerate() {
            if !owners.contains(&Ok(model)) {
                continue;
            }
            let signs = leaves.keys().filter_map(|path| self.places[model].get(path.as_bytes()));
            let sign = signs.map(|place| place.sign).max().unwrap_or(Sign::Nothing);
            let batch = batch(schema, &leaves, rows);
            for (owner, &time) in owners.iter_mut().zip(batch.times.values()).filter(|(owner, _)| **owner == Ok(model))
            {
                *owner = sign.vet(time).map(|_| model).map_err(|reason| Refusal::from(reason).of_model(model));
            }
            let own: Vec<bool> = owners.iter().map(|owner| *owner == Ok(model)).collect();
            sink(Item::Batch(model, if own.contains(&false) { batch.filter(&own) } else { batch }))?;
        }
        for (row, owner) in (self.rows_before + 1..).zip(owners) {
            owner.map_or_else(|refusal| sink(Item::Refused(row, refusal)), |_| Ok(()))?;
        }
        self.rows_before += rows as u64;
        Ok(())
    }

    /// The model that each row belongs to.
    fn owners(&self, leaves: &Leaves, rows: usize) -> Vec<Result<usize, Refusal>> {
        let unnamed = if self.schemas.len() == 1 { Ok(0) } else { Err(Reason::NoModel) };
        let mut owners = vec![unnamed; rows];
        let paths: std::collections::BTreeSet<_> =
            self.schemas.iter().map(|schema| schema.path_of(Role::Model)).collect();
        for names in paths.into_iter().filter_map(|path| leaves.get(path)) {
            let named =
                |name: &str| self.schemas.iter().position(|schema| schema.model == name).ok_or(Reason::OtherModel);
            for (owner, named) in owners.iter_mut().zip(categories(names).map(|_, name| name.map(named))) {
                *owner = named.filter(|named| named.is_ok() || *owner == unnamed).unwrap_or(*owner);
            }
        }
        owners.into_iter().map(|owner| owner.map_err(Refusal::from)).collect()
    }
}

/// Every column that is not a struct, by its dotted path.
pub fn leaves(table: &RecordBatch) -> Vec<(String, ArrayRef)> {
    fn collect(path: String, array: &ArrayRef, leaves: &mut Vec<(String, ArrayRef)>) {
        let Some(parent) = array.as_struct_opt() else { return leaves.push((path, array.clone())) };
        for (field, child) in parent.fields().iter().zip(parent.columns()) {
            let nulls = NullBuffer::union(parent.nulls(), child.nulls());
            let masked = child.to_data().into_builder().nulls(nulls).build().map_or_else(|_| child.clone(), make_array);
            collect(format!("{path}.{}", field.name()), &masked, leaves);
        }
    }
    let mut leaves = Vec::new();
    for (field, array) in table.schema_ref().fields().iter().zip(table.columns()) {
        collect(field.name().clone(), array, &mut leaves);
    }
    leaves
}

fn batch(schema: &Arc<Schema>, leaves: &Leaves, rows: usize) -> Batch {
    let column = |input: &crate::input::Input| {
        let paths = schema.paths(input);
        let array = paths.iter().find_map(|path| leaves.get(path));
        match &input.kind {
            Type::Number => Values::Numbers(array.map_or_else(|| vec![MISSING; rows], numbers).into()),
            Type::Category => Values::Categories(array.map_or_else(|| Categories::missing(rows), categories)),
            Type::Text | Type::Items => Values::Texts(array.map_or_else(|| vec![""; rows].into(), joined_texts)),
            &Type::Vector { width, ref keys } => {
                let mut values = array.map_or_else(|| vec![MISSING; rows * width], |array| vectors(array, width));
                for (position, key) in keys.iter().enumerate() {
                    let element = paths.iter().find_map(|path| leaves.get(&element_path(path, key)));
                    let cells = values.iter_mut().skip(position).step_by(width);
                    cells.zip(element.into_iter().flat_map(numbers)).for_each(|(cell, number)| *cell = number);
                }
                Values::Vectors(values.into(), width)
            }
        }
    };
    let times = leaves.get(schema.path_of(Role::Timestamp)).map_or_else(|| vec![NO_TIME; rows], times);
    Batch { schema: schema.clone(), times: times.into(), columns: schema.inputs.iter().map(column).collect() }
}

fn as_text(array: &dyn Array) -> Option<StringArray> {
    let is_single = !array.data_type().is_nested();
    is_single.then(|| cast(array, &DataType::Utf8).ok()).flatten().map(|text| text.as_string().clone())
}

pub fn as_lists(array: &dyn Array) -> Option<ListArray> {
    let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) = array.data_type()
    else {
        return None;
    };
    let list = DataType::List(Arc::new(Field::new_list_field(item.data_type().clone(), true)));
    cast(array, &list).ok().map(|lists| lists.as_list().clone())
}

/// `wrong` for each value of a column that has no use as the wanted type.
fn unusable<T: Copy>(array: &dyn Array, missing: T, wrong: T) -> Vec<T> {
    let nulls = array.logical_nulls();
    (0..array.len())
        .map(|row| if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) { missing } else { wrong })
        .collect()
}

fn numbers(array: &ArrayRef) -> Vec<f64> {
    if let Some(floats) = array.data_type().is_numeric().then(|| cast(array, &DataType::Float64).ok()).flatten() {
        let floats = floats.as_primitive::<Float64Type>();
        return match floats.null_count() {
            0 => floats.values().to_vec(),
            _ => floats.iter().map(|number| number.unwrap_or(MISSING)).collect(),
        };
    }
    match as_text(array) {
        Some(texts) => texts.iter().map(|text| number_from_text(text.unwrap_or_default().as_bytes())).collect(),
        None => unusable(array, MISSING, WRONG_TYPE),
    }
}

fn categories(array: &ArrayRef) -> Categories {
    let is_nan = |text: &&str| array.data_type().is_floating() && *text == "NaN";
    match as_text(array) {
        Some(texts) => Categories::of(texts.iter().map(|text| text.filter(|text| !is_nan(text)))),
        None => Categories { codes: unusable(array, MISSING_CODE, WRONG_TYPE_CODE).into(), ..Categories::missing(0) },
    }
}

fn joined_texts(array: &ArrayRef) -> StringArray {
    let joined = |items: &dyn Array| {
        let texts = as_text(items);
        let items = texts.iter().flatten().flatten().filter(|item| !item.is_empty());
        let items: Vec<_> = items.map(|item| whole_number(&bounded_text(item.as_bytes())).to_owned()).collect();
        items.join(ITEM_SEPARATOR.encode_utf8(&mut [0; 4]))
    };
    match (as_lists(array), as_text(array)) {
        (Some(lists), _) => {
            StringArray::from_iter_values(lists.iter().map(|list| list.map(|list| joined(&list)).unwrap_or_default()))
        }
        (None, Some(texts)) => StringArray::from_iter_values(
            texts.iter().map(|text| whole_number(&bounded_text(text.unwrap_or_default().as_bytes())).to_owned()),
        ),
        (None, None) => vec![""; array.len()].into(),
    }
}

fn vectors(array: &ArrayRef, width: usize) -> Vec<f64> {
    let Some(lists) = as_lists(array) else {
        return unusable(array, MISSING, WRONG_TYPE)
            .into_iter()
            .flat_map(|marker| std::iter::repeat_n(marker, width))
            .collect();
    };
    let offsets = lists.value_offsets();
    let (first, last) = (offsets[0] as usize, offsets[lists.len()] as usize);
    let (items, mut values) =
        (numbers(&lists.values().slice(first, last - first)), Vec::with_capacity(lists.len() * width));
    for (row, length) in lists.offsets().lengths().enumerate() {
        match length {
            _ if length == 0 || lists.is_null(row) => values.extend(std::iter::repeat_n(MISSING, width)),
            _ if length == width => values.extend(&items[offsets[row] as usize - first..][..width]),
            _ => values.extend(std::iter::repeat_n(WRONG_TYPE, width)),
        }
    }
    values
}

fn times(array: &ArrayRef) -> Vec<Millis> {
    let zone = if let DataType::Timestamp(_, zone) = array.data_type() { zone.clone() } else { None };
    let instants =
        array.data_type().is_temporal().then(|| cast(array, &DataType::Timestamp(TimeUnit::Millisecond, zone)));
    if let Some(Ok(millis)) = instants.map(|instants| cast(&instants?, &DataType::Int64)) {
        let checked = |time: Option<Millis>| time.map_or(NO_TIME, |time| time::checked(time).unwrap_or(BAD_TIME));
        return millis.as_primitive::<Int64Type>().iter().map(checked).collect();
    }
    if array.data_type().is_numeric() {
        let time = |number: f64| if number.is_nan() { NO_TIME } else { time::from_epoch(number).unwrap_or(BAD_TIME) };
        return numbers(array).into_iter().map(time).collect();
    }
    let time = |text: Option<&str>| {
        text.filter(|text| !text.is_empty()).map_or(NO_TIME, |text| time::parse(text).unwrap_or(BAD_TIME))
    };
    as_text(array).map_or_else(|| unusable(array, NO_TIME, BAD_TIME), |texts| texts.iter().map(time).collect())
}
