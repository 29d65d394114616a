//! Chooses the segments that are watched alone.

use std::collections::BTreeMap;

use super::columns::tally;
use super::find_column;
use crate::config::BadSetting;
use crate::profile::column::Column;
use crate::profile::{Recipe, Segment};

/// A segment with fewer reference rows has no distribution to compare with.
const FEWEST_SEGMENT_ROWS: usize = 50;

pub fn choose(
    recipe: &Recipe,
    columns: &[Column],
    slots: &[Vec<u16>],
    notes: &mut Vec<String>,
) -> Result<Vec<Segment>, BadSetting> {
    let mut candidates = BTreeMap::new();
    for (index, name) in recipe.segments.iter().enumerate() {
        let key = format!("segments[{index}]");
        let column = find_column(columns.iter().map(|column| column.name.as_str()), name, key.clone())?;
        let Some(vocabulary) = columns[column].vocabulary() else {
            return Err(BadSetting::new(key, format!("`{name}` has no categories to split by; remove it")));
        };
        let rows = tally(&slots[column], columns[column].coarse.len());
        for (slot, value) in (0..).zip(&vocabulary.names) {
            candidates
                .insert((column, slot), (rows[usize::from(slot)], Segment { column, slot, value: value.clone() }));
        }
    }
    let mut kept: Vec<_> = candidates.values().filter(|(rows, _)| *rows >= FEWEST_SEGMENT_ROWS).collect();
    kept.sort_by_key(|(rows, _)| std::cmp::Reverse(*rows));
    kept.truncate(recipe.max_segments);
    kept.sort_by_key(|(_, segment)| (segment.column, segment.slot));
    if kept.len() < candidates.len() || (kept.is_empty() && !recipe.segments.is_empty()) {
        notes.push(format!(
            "{} segments are watched alone; the other values have under {FEWEST_SEGMENT_ROWS} rows or are past max_segments",
            kept.len()
        ));
    }
    Ok(kept.into_iter().map(|(_, segment)| segment.clone()).collect())
}
