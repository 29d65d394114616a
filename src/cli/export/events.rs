//! The events of a time range with their labels, as flat rows that read back as the same events.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use crate::checks::words::{number, percent};
use crate::cli::console::{count, progress, say};
use crate::config::{Config, ModelConfig, Role, Task};
use crate::input::survey::is_role_path;
use crate::input::{Input, value};
use crate::kafka::Selection;
use crate::lenient_json;
use crate::output::{MOST_COLUMNS, RowsFile};
use crate::profile::Profile;
use crate::time::{Moment, wall_clock};

type Row = Map<String, Value>;

/// A role stays at its path, where the config looks for it. A feature goes by its name, wherever it stood.
fn column_of(model: &ModelConfig, path: String) -> String {
    let name = Input::feature_name(model, &path);
    if is_role_path(model, &path) || is_role_path(model, &name) { path } else { name }
}

/// As the service takes it, so that a placeholder such as "pending" does not stand in for the real label.
fn is_usable(label: &Value, task: Task, classes: &[String]) -> bool {
    let text = label.as_str().map_or_else(|| label.to_string(), str::to_owned);
    match task {
        Task::Regression => value::number_from_text(text.as_bytes()).is_finite(),
        _ if classes.is_empty() => !text.is_empty(),
        _ => classes.iter().any(|class| value::category(class) == value::category(&text)),
    }
}

/// An export needs no reference, but without one it cannot tell a placeholder from a class.
fn classes_of(model: &ModelConfig) -> Vec<String> {
    let of_reference = || {
        let profile = model.task.is_classifier().then(|| Profile::load(model, &model.reference, &|_| {}))?;
        let note = |_: &_| say("note: the reference cannot be read and `classes` is not set, so any label is taken");
        Some(profile.inspect_err(note).ok()?.basis.classes)
    };
    model.classes.clone().or_else(of_reference).unwrap_or_default()
}

pub fn write(config: &Config, selection: &Selection, output: &Path) -> Result<()> {
    let (model, path) = (selection.model, |role| selection.model.path_of(role).to_owned());
    let classes = classes_of(model);
    let unusable = Cell::new(0);
    let admit = |label: &Value| {
        let is_usable = is_usable(label, model.task, &classes);
        unusable.update(|count| count + u64::from(!is_usable));
        is_usable
    };
    let mut file = RowsFile::create(output, &[&path(Role::Timestamp)])?;
    let (topics, folder) = (model.event_topics().join(", "), file.folder().to_owned());
    let (bar, mut labelled, mut unparsed) = (progress(format!("reading {topics}"), "events and labels"), 0, 0);
    let gaps = selection.for_each(config, &folder, &|found| bar.set_position(found), &admit, &mut |event, label| {
        let (Some(json), mut row) = (lenient_json::parse(event.json.as_bytes()), Row::new()) else {
            unparsed += 1;
            return Ok(());
        };
        lenient_json::for_each_leaf(json, &mut |path, value| match value {
            Value::Null => _ = row.entry(column_of(model, path)).or_insert(value),
            _ => _ = row.insert(column_of(model, path), value),
        });
        row.insert(path(Role::Timestamp), event.time.into());
        // As numbers, a version such as 1.10 and an id of thirty digits would not stay what they were.
        if !event.version.is_empty() {
            row.insert(path(Role::Version), event.version.into());
        }
        if row.get(&path(Role::Id)).is_some_and(Value::is_f64) {
            row.insert(path(Role::Id), event.id.into());
        }
        let inline =
            row.get_mut(&path(Role::Label)).map(Value::take).filter(|inline| !inline.is_null() && admit(inline));
        if let Some(label) = inline.or_else(|| label.cloned()) {
            row.insert(path(Role::Label), label);
            labelled += 1;
        }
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
    if let unusable @ 1.. = unusable.get() {
        let why =
            if classes.is_empty() { "have no usable value" } else { "name no class; list a new one under `classes`" };
        say(format!("note: left out {} that {why}", count(unusable, "label")));
    }
    let due = to.0 + model.labels.max_delay.0;
    if model.labels.topic.is_some() && labelled < events && wall_clock() < due {
        say(format!("note: more labels may come until {}", Moment(due)));
    }
    Ok(())
}
