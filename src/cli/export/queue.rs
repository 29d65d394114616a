//! The review queue as a sheet, which a person labels and `send` returns.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use crate::cli::console::{count, progress, say};
use crate::config::{Config, UsageError};
use crate::input::file;
use crate::input::value::whole_number;
use crate::kafka::{Cluster, Topics};
use crate::output::RowsFile;
use crate::review::{Item, fields_of};
use crate::time::Millis;

pub struct Wanted<'a> {
    pub model: Option<&'a str>,
    pub version: Option<&'a str>,
    pub times: Range<Millis>,
}

impl Wanted<'_> {
    fn takes(&self, item: &Item) -> bool {
        let is_version = |wanted| item.version.as_deref().map(whole_number) == Some(whole_number(wanted));
        self.times.contains(&item.checked_at.0)
            && self.model.is_none_or(|model| model == item.model)
            && self.version.is_none_or(is_version)
    }
}

/// What the person reads and writes comes first.
fn row(item: Item) -> Map<String, Value> {
    let own: [(&str, Value); 18] = [
        ("item", item.item.into()),
        ("model", item.model.into()),
        ("label", "".into()),
        ("prediction", item.prediction),
        ("score", item.score),
        ("reason", item.reason.name().into()),
        ("confidence", item.confidence.into()),
        ("outlier_score", item.outlier_score.into()),
        ("outlying", item.outlying.join(", ").into()),
        ("id", item.id.into()),
        ("version", item.version.into()),
        ("timestamp", item.timestamp.0.into()),
        ("checked_at", item.checked_at.0.into()),
        ("topic", item.topic.into()),
        ("partition", item.partition.into()),
        ("offset", item.offset.into()),
        ("index", item.index.into()),
        ("by", "person".into()),
    ];
    // A feature that shares a role's name has the prefix already.
    let named = |name: String| format!("features.{}", name.strip_prefix("features.").unwrap_or(&name));
    let features = item.features.into_iter().map(|(name, value)| (named(name), value));
    own.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(features).collect()
}

/// Whether a person has begun to label this file.
fn holds_labels(path: &Path) -> bool {
    let mut is_labelled = false;
    let mut look = |row: &[u8]| {
        let row = fields_of(row).unwrap_or_default();
        is_labelled |= row["item"].is_string() && !row["label"].is_null() && row["label"] != "";
        Ok(())
    };
    // What cannot be read as rows is no such sheet.
    file::messages(path, &mut look).ok();
    is_labelled
}

pub fn write(config: &Config, wanted: &Wanted, output: &Path) -> Result<()> {
    let cluster = Cluster(config.kafka()?.clone());
    let topics = Topics::of(config, &cluster.0.prefix);
    if !topics.has_review() {
        return Err(UsageError("no model has a review queue; add `review: {}` to one, and run it".to_owned()).into());
    } else if holds_labels(output) {
        let problem = format!("{} holds a person's labels; name another file, or remove it", output.display());
        return Err(UsageError(problem).into());
    }
    let mut file = RowsFile::create(output, &["timestamp", "checked_at"])?;
    let (bar, mut strays) = (progress(format!("reading {}", topics.review), "items"), 0);
    cluster.for_each_payload(&topics.review, |payload| {
        match serde_json::from_slice(payload) {
            Ok(item) if wanted.takes(&item) => file.push(&row(item))?,
            Ok(_) => {}
            Err(_) => strays += 1,
        }
        bar.inc(1);
        Ok(())
    })?;
    let (items, read) = (file.rows(), bar.position());
    drop(bar);
    ensure!(read > 0, "{} holds no item yet", topics.review);
    ensure!(items > 0, "{} holds {}, but none of that model, version and time", topics.review, count(read, "record"));
    file.finish()?;
    say(format!("Wrote {} to {}. Fill in `label`, and return them with:", count(items, "item"), output.display()));
    say(format!("  driftline send {} --topic {}", output.display(), topics.verdicts));
    if strays > 0 {
        say(format!("note: left out {} that could not be read as items", count(strays, "record")));
    }
    Ok(())
}
