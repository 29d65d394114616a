//! Reads files of events and labels into a replay for each model.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};

use super::console::{count, load_profile, progress, say};
use super::newcomers::Newcomers;
use crate::config::{Config, ModelConfig, Task};
use crate::engine::{Counts, Lane, Plan, Replay};
use crate::input::Reason;
use crate::input::file::{self, shown};
use crate::join::store::Store;
use crate::profile::identify;
use crate::time::Millis;

/// The events of no model, and for each reason the first event that was rejected.
#[derive(Default)]
struct Refusals {
    unowned: Counts,
    first: BTreeMap<Reason, String>,
}

/// A replay for each model, with all events and labels added, and how many rows were rejected.
pub fn load(
    config: &Config,
    models: &[&ModelConfig],
    files: &[PathBuf],
    labels: &[PathBuf],
) -> Result<(Vec<Replay>, u64)> {
    let (scratch, mut replays) = ((!labels.is_empty()).then(tempfile::tempdir).transpose()?, Vec::new());
    let mut profiles = BTreeMap::new();
    for (index, &model) in models.iter().enumerate() {
        let (mut joining, scratch) = (model.clone(), scratch.as_ref().filter(|_| model.task != Task::None));
        joining.labels.topic = joining.labels.topic.or(scratch.map(|_| "labels".to_owned()));
        let profile = |_: Option<&str>, path: &Path| {
            if !model.shares_a_reference {
                return load_profile(model, path);
            }
            match profiles.entry(identify(model, path)?) {
                Entry::Occupied(known) => Ok(Arc::clone(known.get())),
                Entry::Vacant(place) => Ok(Arc::clone(place.insert(load_profile(model, path)?))),
            }
        };
        let plan = Plan::new(joining, Millis::MIN, profile).map_err(|error| config.locate(model, error))?;
        replays.push(Replay::new(
            plan,
            scratch.map(|scratch| Store::open(&scratch.path().join(index.to_string()), 0)).transpose()?,
        ));
    }
    // Of two predictions with one id the join keeps the first, so it needs the files' order.
    let threads = if labels.is_empty() { rayon::current_num_threads() } else { 1 };
    let refusals = read(files, &mut replays, threads)?;
    read_labels(labels, &mut replays)?;
    let rejected = report_refusals(&refusals, &replays)?;
    Ok((replays, rejected))
}

fn read(files: &[PathBuf], replays: &mut [Replay], threads: usize) -> Result<Refusals> {
    let schemas: Vec<_> = replays.iter().map(|replay| replay.schema().clone()).collect();
    let thread = |_| (replays.iter().map(|_| Lane::one_of(threads)).collect::<Vec<_>>(), Newcomers::default());
    let (mut threads, mut refusals) = ((0..threads).map(thread).collect::<Vec<_>>(), Refusals::default());
    for path in files {
        let bar = progress(format!("reading {}", shown(path)), "events");
        let left_out =
            file::open(path)?.read_in_lanes(&schemas, &mut threads, |(lanes, newcomers), model, batch| {
                bar.inc(batch.rows() as u64);
                newcomers.see(replays[model].plan(), &batch);
                Ok(replays[model].add_in(&mut lanes[model], batch)?)
            })?;
        for (&(reason, model), &rows) in &left_out.rows {
            model.map_or(&mut refusals.unowned, |model| &mut replays[model].counts).refuse(reason, rows);
        }
        for (_, row, why) in left_out.reasons() {
            refusals.first.entry(why.reason).or_insert_with(|| format!("{why} (first at {}:{row})", shown(path)));
        }
    }
    for replay in replays.iter_mut().rev() {
        replay.merge(threads.iter_mut().filter_map(|(lanes, _)| lanes.pop()));
    }
    let mut newcomers = Newcomers::default();
    threads.into_iter().for_each(|(_, own)| newcomers.merge(own));
    newcomers.notes().for_each(say);
    Ok(refusals)
}

fn read_labels(files: &[PathBuf], replays: &mut [Replay]) -> Result<()> {
    let schemas: Vec<_> = replays.iter().map(|replay| replay.label_schema().clone()).collect();
    for path in files {
        let bar = progress(format!("joining {}", shown(path)), "labels");
        let left_out = file::open(path)?.read_in_lanes(&schemas, &mut [&mut *replays], |replays, model, batch| {
            bar.inc(batch.rows() as u64);
            Ok(replays[model].add_labels(&batch)?)
        })?;
        for (labels, row, refusal) in left_out.reasons() {
            say(format!("left out {}: {refusal} (first at {}:{row})", count(labels, "label"), shown(path)));
        }
    }
    Ok(())
}

/// Returns how many rows were rejected.
fn report_refusals(refusals: &Refusals, replays: &[Replay]) -> Result<u64> {
    let mut all = refusals.unowned.clone();
    replays.iter().for_each(|replay| all.merge(&replay.counts));
    let line = |(reason, &events): (&Reason, &u64)| {
        let why = refusals.first.get(reason).map_or(reason.explanation(), String::as_str);
        format!("{} {}: {why}", if reason.is_ignored() { "ignored" } else { "rejected" }, count(events, "event"))
    };
    let lines: Vec<_> = all.refused.iter().map(line).collect();
    match (all.accepted, lines.is_empty()) {
        (0, true) => bail!("there is nothing to check: the files hold no events"),
        (0, false) => bail!("there is nothing to check: {}", lines.join("; ")),
        _ => lines.iter().for_each(say),
    }
    Ok(all.refused.iter().filter(|(reason, _)| !reason.is_ignored()).map(|(_, rows)| rows).sum())
}
