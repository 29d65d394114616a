//! Casts Arrow columns to the types that a schema asks for.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray, StringArray, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{CastOptions, cast, cast_with_options, take};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, TimeUnit, UInt32Type};
use foldhash::HashMap;

use crate::config::Role;
use crate::input::schema::element_path;
use crate::input::value::*;
use crate::input::{Batch, Categories, Schema, Type, Values};
use crate::time::{self, Millis};

pub fn batch(schema: &Arc<Schema>, leaves: &HashMap<String, ArrayRef>, rows: usize) -> Batch {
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

pub fn categories(array: &ArrayRef, missing: &[String]) -> Categories {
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
            texts.iter().map(|text| whole_number(&id_text(text.unwrap_or_default().as_bytes())).to_owned()),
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
