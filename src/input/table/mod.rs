//! Casts the columns of an Arrow table to the types that a schema asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, ListArray, MapArray, RecordBatch, StringArray, UInt32Array, make_array,
};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::{CastOptions, cast, cast_with_options, take};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, TimeUnit, UInt32Type};
use arrow::json::LineDelimitedWriter;
use foldhash::HashMap;

use super::places::{Places, Sign};
use super::schema::element_path;
use super::value::*;
use super::{Batch, Categories, Reason, Schema, Type, Values};
use crate::config::Role;
use crate::limits;
use crate::time::{self, Millis};

/// A table's columns by dotted path.
pub struct Leaves {
    table: RecordBatch,
    arrays: HashMap<String, ArrayRef>,
}

impl Leaves {
    pub fn of(table: &RecordBatch) -> Self {
        Self { arrays: flatten(table).into_iter().collect(), table: table.clone() }
    }

    /// What its columns say about every row.
    pub fn sign(&self, places: &Places) -> Sign {
        self.arrays
            .keys()
            .filter_map(|path| places.get(path.as_bytes()))
            .map(|place| place.sign)
            .max()
            .unwrap_or_default()
    }

    /// The model that each row belongs to.
    pub fn owners(&self, schemas: &[Arc<Schema>]) -> Vec<Result<usize, Reason>> {
        let unnamed = if schemas.len() == 1 { Ok(0) } else { Err(Reason::NoModel) };
        let mut owners = vec![unnamed; self.table.num_rows()];
        let paths: BTreeSet<_> = schemas.iter().map(|schema| schema.path_of(Role::Model)).collect();
        for names in paths.into_iter().filter_map(|path| self.arrays.get(path)) {
            let named = |name: &str| schemas.iter().position(|schema| schema.model == name).ok_or(Reason::OtherModel);
            for (owner, named) in owners.iter_mut().zip(categories(names, &[]).map(|_, name| name.map(named))) {
                *owner = named.filter(|named| named.is_ok() || *owner == unnamed).unwrap_or(*owner);
            }
        }
        owners
    }

    pub fn batch(&self, schema: &Arc<Schema>) -> Batch {
        batch(schema, &self.arrays, self.table.num_rows())
    }

    pub fn json_of(&self, row: usize) -> Result<Vec<u8>> {
        json_lines(&self.table.slice(row, 1)).map(|line| line.trim_ascii().to_vec())
    }
}

pub fn slices(table: &RecordBatch, rows: usize) -> impl Iterator<Item = RecordBatch> {
    (0..table.num_rows()).step_by(rows).map(move |start| table.slice(start, rows.min(table.num_rows() - start)))
}

pub fn json_lines(table: &RecordBatch) -> Result<Vec<u8>> {
    let write = |table: &RecordBatch| {
        let mut writer = LineDelimitedWriter::new(Vec::new());
        writer.write(table).and_then(|()| writer.finish()).map(|()| writer.into_inner())
    };
    write(table).with_context(|| {
        let fails = |&column: &usize| table.project(&[column]).and_then(|alone| write(&alone)).is_err();
        let name = (0..table.num_columns()).find(fails).map(|column| table.schema_ref().field(column).name().as_str());
        format!("the column `{}` cannot be written as JSON", name.unwrap_or_default())
    })
}

/// Every column that is not a struct or a map, by its dotted path.
pub fn flatten(table: &RecordBatch) -> Vec<(String, ArrayRef)> {
    fn collect(path: String, array: &ArrayRef, leaves: &mut Vec<(String, ArrayRef)>) {
        if path.len() > limits::PATH_BYTES {
            leaves.push((path, array.clone()));
        } else if let Some(parent) = array.as_struct_opt() {
            for (field, child) in parent.fields().iter().zip(parent.columns()) {
                let nulls = NullBuffer::union(parent.nulls(), child.nulls());
                let masked =
                    child.to_data().into_builder().nulls(nulls).build().map_or_else(|_| child.clone(), make_array);
                collect(format!("{path}.{}", field.name()), &masked, leaves);
            }
        } else if let Some(entries) =
            array.as_map_opt().and_then(|map| by_key(map, limits::COLUMNS.saturating_sub(leaves.len())))
        {
            entries.iter().for_each(|(key, values)| collect(format!("{path}.{key}"), values, leaves));
        } else {
            leaves.push((path, array.clone()));
        }
    }
    let mut leaves = Vec::new();
    for (field, array) in table.schema_ref().fields().iter().zip(table.columns()) {
        collect(field.name().clone(), array, &mut leaves);
    }
    leaves
}

/// A column for each key of a map, unless there are more than `most`.
fn by_key(map: &MapArray, most: usize) -> Option<Vec<(String, ArrayRef)>> {
    let values = map.value_type();
    // A row that lacks the key must take no room, as it would among values of a fixed size.
    if !values.is_primitive() && !values.is_string() && !matches!(values, DataType::Boolean | DataType::List(_)) {
        return None;
    }
    let offsets = map.value_offsets();
    let first = offsets[0] as usize;
    let keys = as_text(&map.keys().slice(first, offsets[map.len()] as usize - first))?;
    let mut positions: BTreeMap<&str, Vec<Option<u32>>> = BTreeMap::new();
    for row in (0..map.len()).filter(|&row| map.is_valid(row)) {
        for entry in offsets[row] as usize..offsets[row + 1] as usize {
            positions.entry(keys.value(entry - first)).or_insert_with(|| vec![None; map.len()])[row] =
                Some(entry as u32);
            if positions.len() > most {
                return None;
            }
        }
    }
    let column =
        |(key, at): (&str, Vec<_>)| Some((key.to_owned(), take(map.values(), &UInt32Array::from(at), None).ok()?));
    positions.into_iter().map(column).collect()
}

fn batch(schema: &Arc<Schema>, leaves: &HashMap<String, ArrayRef>, rows: usize) -> Batch {
    let column = |input: &crate::input::Input| {
        let paths = schema.paths(input);
        let array = paths.iter().find_map(|path| leaves.get(path));
        match &input.kind {
            Type::Number => {
                Values::Numbers(Float64Array::new(array.map_or_else(|| vec![MISSING; rows].into(), numbers), None))
            }
            Type::Category => Values::Categories(
                array.map_or_else(|| Categories::missing(rows), |array| categories(array, &schema.missing)),
            ),
            Type::Text | Type::Items => Values::Texts(array.map_or_else(|| vec![""; rows].into(), joined_texts)),
            &Type::Vector { width, ref keys } => {
                let mut values = array.map_or_else(|| vec![MISSING; rows * width], |array| vectors(array, width));
                for (position, key) in keys.iter().enumerate() {
                    let element = paths.iter().find_map(|path| leaves.get(&element_path(path, key)));
                    let cells = values.iter_mut().skip(position).step_by(width);
                    cells.zip(element.map(numbers).iter().flatten()).for_each(|(cell, number)| *cell = *number);
                }
                Values::Vectors(values.into(), width)
            }
        }
    };
    let times = leaves.get(schema.path_of(Role::Timestamp)).map_or_else(|| vec![NO_TIME; rows], times);
    Batch { schema: schema.clone(), times: times.into(), columns: schema.inputs.iter().map(column).collect() }
}

pub fn as_text(array: &dyn Array) -> Option<StringArray> {
    // Dictionaries and views can repeat one long text in every row, so theirs are cut before they are copied.
    let cut = |text: Option<&[u8]>| text.map(|text| bounded_text(text).into_owned());
    match array.data_type() {
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let names: StringArray =
                as_text(dictionary.values())?.iter().map(|name| cut(name.map(str::as_bytes))).collect();
            Some(take(&names, dictionary.keys(), None).ok()?.as_string().clone())
        }
        DataType::Utf8View => Some(array.as_string_view().iter().map(|text| cut(text.map(str::as_bytes))).collect()),
        DataType::BinaryView => Some(array.as_binary_view().iter().map(cut).collect()),
        DataType::RunEndEncoded(..) => None,
        other if other.is_nested() => None,
        _ => cast(array, &DataType::Utf8).ok().map(|text| text.as_string().clone()),
    }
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

fn numbers(array: &ArrayRef) -> ScalarBuffer<f64> {
    if let Some(floats) = array.data_type().is_numeric().then(|| cast(array, &DataType::Float64).ok()).flatten() {
        let floats = floats.as_primitive::<Float64Type>();
        return match floats.null_count() {
            0 => floats.values().clone(),
            _ => floats.iter().map(|number| number.unwrap_or(MISSING)).collect(),
        };
    }
    match as_text(array) {
        Some(texts) => texts.iter().map(|text| number_from_text(text.unwrap_or_default().as_bytes())).collect(),
        None => unusable(array, MISSING, WRONG_TYPE).into(),
    }
}

/// A column that has few different values, as each row's index into their texts.
fn keyed(array: &ArrayRef) -> Option<(UInt32Array, StringArray)> {
    const LARGEST_CODE: u32 = 255;
    let indexes = |keys: &dyn Array| {
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        Some(cast_with_options(keys, &DataType::UInt32, &strictly).ok()?.as_primitive::<UInt32Type>().clone())
    };
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        return Some((indexes(dictionary.keys())?, as_text(dictionary.values())?));
    }
    let codes = indexes(Some(array).filter(|array| array.data_type().is_integer())?)?;
    let largest = arrow::compute::max(&codes).filter(|&largest| largest <= LARGEST_CODE)?;
    Some((codes, as_text(&UInt32Array::from_iter_values(0..=largest))?))
}

fn categories(array: &ArrayRef, missing: &[String]) -> Categories {
    if let Some((keys, texts)) = keyed(array) {
        return Categories::keyed(missing, &keys, &texts);
    }
    let is_floating = array.data_type().is_floating();
    let is_nan = |text: &&str| is_floating && *text == "NaN";
    match as_text(array) {
        Some(texts) => Categories::without(missing, texts.iter().map(|text| text.filter(|text| !is_nan(text)))),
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
            texts
                .iter()
                .map(|text| whole_number(&super::value::id_text(text.unwrap_or_default().as_bytes())).to_owned()),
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
        return numbers(array).iter().copied().map(time).collect();
    }
    let time = |text: Option<&str>| {
        text.filter(|text| !text.is_empty()).map_or(NO_TIME, |text| time::parse(text).unwrap_or(BAD_TIME))
    };
    as_text(array).map_or_else(|| unusable(array, NO_TIME, BAD_TIME), |texts| texts.iter().map(time).collect())
}
