//! The join and its store, through spills, merges, restarts and expiry.

use std::sync::Arc;

use driftline::engine::{Counts, Folder, LabelOutcome, Message, Timeline};

use driftline::join::store::Store;
use driftline::join::{Entries, Entry, Joiner, Ledger, first_position, sampling_level};
use driftline::time::DAY;
use rand::seq::SliceRandom;
use serde_json::Value;

use crate::labels::{detach, scored};
use crate::support::*;

fn entry(number: u64, body: &[u8]) -> Entry<'_> {
    Entry { key: driftline::codec::stable_hash(number.to_le_bytes()), time: number as i64, body }
}

fn positions(store: &mut Store, number: u64) -> Vec<u64> {
    let mut found = Vec::new();
    store
        .find(entry(number, &[]).id(), |position, stored| {
            found.extend((stored == entry(number, &[7; 200])).then_some(position))
        })
        .unwrap();
    found
}

#[test]
fn the_store_keeps_each_entry_until_it_expires_and_reopens_where_it_stopped() {
    const ENTRIES: u64 = 200_000;
    let folder = tempfile::tempdir().unwrap();
    let fill = |store: &mut Store, from: u64| {
        for number in from..ENTRIES {
            store.insert(number, entry(number, &[7; 200])).unwrap();
            store.settle(number as i64 + 1, 3).unwrap();
        }
    };
    fill(&mut Store::open(folder.path(), 1).unwrap(), 0);
    let mut store = Store::open(folder.path(), 1).unwrap();
    let (next, level) = store.resume_from();
    assert!((150_000..ENTRIES as i64).contains(&next) && level == 3);
    fill(&mut store, next as u64);
    assert!(
        (0..ENTRIES).all(|number| positions(&mut store, number) == [number])
            && positions(&mut store, ENTRIES).is_empty()
    );

    let bytes = store.bytes();
    store.expire(160_000).unwrap();
    assert!(
        store.bytes() < bytes / 2 && positions(&mut store, 0).is_empty() && positions(&mut store, 160_000) == [160_000]
    );

    let run = std::fs::read_dir(folder.path())
        .unwrap()
        .map(|file| file.unwrap().path())
        .find(|path| path.extension().is_some())
        .unwrap();
    std::fs::write(run, "damaged").unwrap();
    assert_eq!(Store::open(folder.path(), 1).unwrap().resume_from(), (0, 0));
}

/// Predictions and labels in one shuffled order, with repeats, as records of the join topic.
fn records(timeline: &Timeline, dice: &mut Dice) -> Vec<Entries> {
    let mut events = stream(0..3, 300, |dice, _| scored(dice, 1.0, 0.0));
    let labels = detach(&mut events, |dice, _| dice.chance(0.8).then_some(PANE));
    let mut all: Vec<&Value> = events.iter().chain(&labels).chain(&events[..50]).chain(&labels[..100]).collect();
    all.shuffle(&mut dice.0);
    let record = |messages: &[&Value]| {
        let (mut folder, mut counts) = (Folder::new(usize::MAX), Counts::default());
        let texts = |labels: bool| {
            messages.iter().filter(move |message| message["label"].is_null() != labels).map(ToString::to_string)
        };
        decode(&timeline.schema, texts(false), |batch| folder.add(timeline, &batch, &mut counts));
        decode(&timeline.label_schema, texts(true), |batch| folder.add_labels(timeline, &batch, &mut counts));
        folder.take_entries().next().unwrap()
    };
    all.chunks(40).map(record).collect()
}

fn timeline() -> Timeline {
    let project = Project::new(
        "task: binary, labels: {topic: l, assume: {label: 0, after: 1h}}",
        &rows(500, |dice| scored(dice, 1.0, 0.0)),
    );
    Timeline::new(Vec::new(), Arc::new(project.plan()))
}

#[test]
fn aborts_and_lost_stores_change_nothing_that_is_committed() {
    let timeline = timeline();
    for seed in 0..20 {
        let (mut dice, folder) = (Dice::new(seed), tempfile::tempdir().unwrap());
        let records = records(&timeline, &mut dice);
        let take = |span: std::ops::Range<usize>, timeline: Option<&Timeline>, store: &mut Store| {
            let mut joiner = Joiner::new(usize::MAX);
            span.for_each(|offset| {
                joiner
                    .take(&records[offset], first_position(offset as i64), DAY, seed as u8 % 2, timeline, store)
                    .unwrap()
            });
            joiner.flush()
        };
        let (mut calm, mut stormy) =
            (Store::open(&folder.path().join("calm"), 0).unwrap(), Store::open(folder.path(), 0).unwrap());
        for offset in 0..records.len() {
            if dice.chance(0.3) {
                take(offset..records.len().min(offset + dice.below(9)), Some(&timeline), &mut stormy);
            } else if dice.chance(0.2) {
                stormy = Store::open(folder.path(), 1 + offset as u64).unwrap();
                take(0..offset, None, &mut stormy);
            }
            let [expected, got] =
                [&mut calm, &mut stormy].map(|store| take(offset..offset + 1, Some(&timeline), store));
            assert!(got == expected && (seed % 2 == 1 || !got.is_empty()), "seed {seed}, offset {offset}");
        }
    }
}

#[test]
fn past_half_its_budget_the_join_keeps_whole_pairs_of_a_sample() {
    assert_eq!([0.0, 0.5, 0.51, 0.75, 1.0].map(sampling_level), [0, 0, 1, 8, 16]);
    let (timeline, folder) = (timeline(), tempfile::tempdir().unwrap());
    let records = records(&timeline, &mut Dice::new(0));
    let [all, sampled] = [0, 2].map(|level| {
        let (mut joiner, mut store) = (Joiner::new(usize::MAX), Store::open(folder.path(), level.into()).unwrap());
        (0..).zip(&records).for_each(|(offset, entries)| {
            joiner.take(entries, first_position(offset), DAY, level, Some(&timeline), &mut store).unwrap()
        });
        let Some(Message::Counts { counts, .. }) = joiner.flush().pop() else { panic!("no counts") };
        assert_eq!(counts.labels[&LabelOutcome::Early], counts.labels[&LabelOutcome::JoinedEarly]);
        (counts.labels[&LabelOutcome::Joined] + counts.labels[&LabelOutcome::JoinedEarly]) as f64
    });
    assert!((0.18..0.32).contains(&(sampled / all)), "{sampled} of {all}");
}
