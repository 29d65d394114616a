//! Properties of summaries: however events are split, and in whatever order the parts meet, the sum is the same.

use std::collections::BTreeSet;
use std::sync::Arc;

use driftline::codec;
use driftline::engine::{Counts, Folder, Sheet, Timeline};

use driftline::profile::Shape;
use driftline::summary::{Packed, Unseen, Windows, floats, wide};
use rand::RngExt;
use rand::seq::SliceRandom;
use serde_json::{Value, json};

use crate::support::*;

/// Has every sort of column, and in production every sort of flaw.
fn event(dice: &mut Dice, flawed: bool) -> Value {
    let (x, odd) = (dice.normal(), [json!(null), json!("text"), json!(1e200), json!(-4e7), json!([1])]);
    let number = |dice: &mut Dice, value: f64| if flawed && dice.chance(0.1) { dice.pick(&odd) } else { json!(value) };
    let scores = [0.2 + 0.1 * x.tanh(), 0.3 - 0.1 * x.tanh(), 0.5];
    json!({
        "x": number(dice, x), "curve": number(dice, x * x), "big": number(dice, 1e9 + x.exp()),
        "kind": format!("k{}", dice.below(if flawed { 60 } else { 6 })), "region": dice.pick(&["n", "s", "e"]),
        "embedding": [dice.normal(), x, dice.normal()],
        "score": scores, "prediction": dice.below(3), "label": dice.below(3),
    })
}

fn fold(timeline: &Timeline, sheet: Sheet, events: &[Value]) -> Packed {
    let mut folder = Folder::new(usize::MAX);
    decode(&timeline.schema, events.iter().map(Value::to_string), |batch| {
        folder.add(timeline, &batch, &mut Counts::default())
    });
    folder.panes.take_all().into_iter().find(|part| part.sheet == sheet).map(|part| part.summary).unwrap_or_default()
}

#[test]
fn any_split_and_merge_order_gives_the_same_summary() {
    for (scaling, sheet) in [("rank", Sheet::Events), ("standard", Sheet::Events), ("rank", Sheet::Labels)] {
        let settings = format!("task: multiclass, segments: [region], pca: {{scaling: {scaling}}}");
        let timeline =
            Timeline::new(Vec::new(), Arc::new(Project::new(&settings, &rows(1500, |dice| event(dice, false))).plan()));
        let mut events = stream(0..1, 2500, |dice, _| event(dice, true));
        let whole = fold(&timeline, sheet, &events);
        assert_eq!(whole.rows(), 2500);
        assert_eq!(whole.unseen().is_empty(), sheet == Sheet::Labels);
        for seed in 0..25 {
            let mut dice = Dice::new(seed);
            events.shuffle(&mut dice.0);
            let mut cuts: Vec<usize> =
                (0..dice.below(40)).map(|_| dice.below(events.len())).chain([0, events.len()]).collect();
            cuts.sort_unstable();
            let parts = cuts.windows(2).map(|cut| fold(&timeline, sheet, &events[cut[0]..cut[1]]));
            // As on the way through Kafka, where a large part travels in pieces.
            let pieces =
                parts.flat_map(|part| part.split(2000)).map(|piece| codec::decode(&codec::encode(&piece)).unwrap());
            let mut parts: Vec<Packed> = pieces.collect();
            while parts.len() > 1 {
                let taken = parts.swap_remove(dice.below(parts.len()));
                let other = dice.below(parts.len());
                parts[other].merge(&taken);
            }
            assert_eq!(parts[0], whole, "seed {seed}, {scaling} scaling");
        }
    }
}

#[test]
fn cells_of_any_size_survive_packing() {
    for seed in 0..200 {
        let mut dice = Dice::new(seed);
        let cell = |dice: &mut Dice| if dice.chance(0.5) { 0 } else { dice.0.random::<i64>() >> dice.below(64) };
        let cells: Vec<i64> = (0..dice.below(50)).map(|_| cell(&mut dice)).chain([i64::MIN, i64::MAX]).collect();
        assert_eq!(Packed::new(&cells, Unseen::default()).unpack(cells.len()), cells);
    }
}

#[test]
fn a_wide_sum_is_the_sum_of_its_values() {
    let mut dice = Dice::new(0);
    let values: Vec<f64> = (0..10_000).map(|_| dice.normal() * 10_f64.powi(dice.below(10) as i32 - 3)).collect();
    let mut cells = [0; wide::CELLS];
    wide::add_all(&mut cells, values.iter().copied());
    assert!((wide::read(&floats(&cells)) - values.iter().sum::<f64>()).abs() < 1e-4);
}

#[test]
fn a_sliding_window_is_the_sum_of_its_panes_through_late_events_and_gaps() {
    let (shape, lengths) = (Shape { segment: 1, coarse: 1, whole: 1, slices: 1 }, BTreeSet::from([1, 3, 12]));
    for seed in 0..100 {
        let (mut dice, mut windows, mut added, mut end) = (Dice::new(seed), Windows::default(), Vec::new(), 0);
        for _ in 0..60 {
            for _ in 0..dice.below(4) {
                let (start, rows) = (end + 5 - dice.below(25) as i64, 1 + dice.below(1000) as i64);
                windows.add(start, Packed::new(&[rows], Unseen::default()));
                added.push((start, rows));
            }
            end += dice.pick(&[1, 1, 1, 1, 2, 20]);
            windows.advance(end, &lengths, shape);
            for &length in &lengths {
                let inside = added.iter().filter(|(start, _)| (end - length..end).contains(start));
                assert_eq!(windows.sum(length), [inside.map(|(_, rows)| rows).sum::<i64>()], "seed {seed}");
            }
        }
    }
}
