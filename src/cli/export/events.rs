//! The events of a time range with their labels, as flat rows that read back as the same events.

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use crate::checks::words::{number, percent};
use crate::cli::console::{count, progress, say};
use crate::config::{Config, ModelConfig, Role};
use crate::input::Input;
use crate::input::survey::key_in;
use crate::kafka::Selection;
use crate::lenient_json;
use crate::output::{MOST_COLUMNS, RowsFile};
use crate::time::{Moment, wall_clock};

type Row = Map<String, Value>;

/// A role stays at its path, where the config looks for it. A feature goes by its name, wherever it stood.
fn column_of(model: &ModelConfig, path: String) -> String {
    let is_role = |path: &str| {
        Role::ALL.into_iter().any(|role| model.path_of(role) == path)
            || key_in(path, model.path_of(Role::Score)).is_some()
    };
    let name = Input::feature_name(model, &path);
    if is_role(&path) || is_role(&name) { path } else { name }
}

fn flatten(model: &ModelConfig, path: String, value: Value, row: &mut Row) {
    match value {
        Value::Object(entries) => entries.into_iter().for_each(|(key, value)| {
            flatten(model, if path.is_empty() { key } else { format!("{path}.{key}") }, value, row)
        }),
        Value::Null => _ = row.entry(column_of(model, path)).or_insert(value),
        _ => _ = row.insert(column_of(model, path), value),
    }
}

pub fn write(config: &Config, selection: &Selection, output: &Path) -> Result<()> {
    let (model, path) = (selection.model, |role| selection.model.path_of(role).to_owned());
    let mut file = RowsFile::create(output, &[&path(Role::Timestamp)])?;
    let (topics, folder) = (model.event_topics().join(", "), file.folder().to_owned());
    let (bar, mut labelled, mut unparsed) = (progress(format!("reading {topics}"), "events and labels"), 0, 0);
    let gaps = selection.for_each(config, &folder, &|found| bar.set_position(found), &mut |event, label| {
        let (Some(json), mut row) = (lenient_json::parse(event.json.as_bytes()), Row::new()) else {
            unparsed += 1;
            return Ok(());
        };
        flatten(model, String::new(), json, &mut row);
        row.insert(path(Role::Timestamp), event.time.into());
        // As numbers, a version such as 1.10 and an id of thirty digits would not stay what they were.
        if !event.version.is_empty() {
            row.insert(path(Role::Version), event.version.into());
        }
        if row.get(&path(Role::Id)).is_some_and(Value::is_f64) {
            row.insert(path(Role::Id), event.id.into());
        }
        let is_labelled = row.get(&path(Role::Label)).is_some_and(|inline| !inline.is_null());
        if let Some(label) = label.filter(|_| !is_labelled) {
            row.insert(path(Role::Label), label.clone());
        }
        labelled += u64::from(is_labelled || label.is_some());
        file.push(&row)
    })?;

    let (from, to, events) = (Moment(selection.times.start), Moment(selection.times.end), file.rows());
    let deleted = gaps.deleted.iter().map(|(topic, since)| {
        let lost = if model.event_topics().contains(topic) { "events" } else { "labels" };
        format!(
            "retention has deleted records of {topic} from before {}, so {lost} of this range may be missing",
            Moment(*since)
        )
    });
    if events == 0 {
        let version = selection.version.map(|version| format!(" version {version}")).unwrap_or_default();
        let why: String = deleted.map(|deleted| format!("; {deleted}")).collect();
        bail!("{topics} holds no event of {}{version} from {from} to {to}{why}", model.name);
    }
    let has_too_many_columns = file.has_too_many_columns;
    bar.set_message(format!("writing {}", output.display()));
    file.finish()?;
    drop(bar);

    let share = percent(labelled as f64 / events as f64);
    let labels = model.task.outcome().map(|_| format!("; {} ({share}) have a label", number(labelled as f64)));
    say(format!(
        "Wrote {} from {from} to {to} to {}{}.",
        count(events, "event"),
        output.display(),
        labels.unwrap_or_default()
    ));
    deleted.for_each(|deleted| say(format!("warning: {deleted}")));
    if has_too_many_columns {
        say(format!("warning: the events have over {MOST_COLUMNS} fields, and the later ones are left out"));
    }
    if let unreadable @ 1.. = gaps.unreadable + unparsed {
        say(format!("note: left out {} that could not be read as events", count(unreadable, "message")));
    }
    let due = to.0 + model.labels.max_delay.0;
    if model.labels.topic.is_some() && labelled < events && wall_clock() < due {
        say(format!("note: more labels may come until {}", Moment(due)));
    }
    Ok(())
}
