//! An Arrow table as columns by dotted path.

mod cast;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{Array, ArrayRef, AsArray, MapArray, RecordBatch, UInt32Array, make_array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use arrow::json::LineDelimitedWriter;
use foldhash::HashMap;

pub use self::cast::{as_lists, as_text};
use self::cast::{batch, categories};
use super::places::{Places, Sign};
use super::{Batch, Reason, Schema};
use crate::config::Role;
use crate::limits;

/// Of a map with too many keys, those are kept that at least one row in this many has.
const COMMON_KEY: usize = 100;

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
            let names = categories(names, &[]);
            if names.names.iter().flatten().all(|name| named(name) == unnamed) {
                continue;
            }
            for (owner, named) in owners.iter_mut().zip(names.map(|_, name| name.map(named))) {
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

/// A column for each key of a map, or for its common ones if there are more than `most`.
fn by_key(map: &MapArray, most: usize) -> Option<Vec<(String, ArrayRef)>> {
    let values = map.value_type();
    // A row that lacks the key must take no room, as it would among values of a fixed size.
    if !values.is_primitive() && !values.is_string() && !matches!(values, DataType::Boolean | DataType::List(_)) {
        return None;
    }
    let offsets = map.value_offsets();
    let first = offsets[0] as usize;
    let keys = as_text(&map.keys().slice(first, offsets[map.len()] as usize - first))?;
    let entries = || {
        let of_row = |row: usize| (offsets[row] as usize..offsets[row + 1] as usize).map(move |entry| (row, entry));
        (0..map.len()).filter(|&row| map.is_valid(row)).flat_map(of_row)
    };
    let mut uses: HashMap<&str, usize> = HashMap::default();
    entries().for_each(|(_, entry)| *uses.entry(keys.value(entry - first)).or_default() += 1);
    if uses.len() > most {
        uses.retain(|_, rows| *rows > 1 && *rows * COMMON_KEY >= map.len());
        if uses.is_empty() || uses.len() > most {
            return None;
        }
    }
    let mut positions: BTreeMap<_, _> = uses.into_keys().map(|key| (key, vec![None; map.len()])).collect();
    for (row, entry) in entries() {
        positions.get_mut(keys.value(entry - first)).into_iter().for_each(|at| at[row] = Some(entry as u32));
    }
    let column =
        |(key, at): (&str, Vec<_>)| Some((key.to_owned(), take(map.values(), &UInt32Array::from(at), None).ok()?));
    positions.into_iter().map(column).collect()
}
