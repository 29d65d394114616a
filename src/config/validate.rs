//! The rules of a config that its types cannot state.

use super::{
    BadSetting, Config, FormatConfig, KafkaConfig, LabelsConfig, ModelConfig, Outside, RegistryConfig, Role, Task,
};
use crate::limits;
use crate::stats::distance;
use crate::time::{Calendar, SECOND, Span};

/// Advice for a name that is not among `known`: the nearest one, or else some of them.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 20;
    let known: Vec<&str> = known.into_iter().collect();
    let likeness = |name: &str| strsim::jaro_winkler(&given.to_lowercase(), &name.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(best) if likeness(best) > 0.8 => format!("did you mean `{best}`?"),
        Some(_) if known.len() > LISTED => format!("choose from {}, …", known[..LISTED].join(", ")),
        Some(_) => format!("choose from {}", known.join(", ")),
        None => "remove it".to_owned(),
    }
}

fn require(holds: bool, key: impl Into<String>, problem: impl Into<String>) -> Result<(), BadSetting> {
    if holds { Ok(()) } else { Err(BadSetting::new(key, problem)) }
}

/// All but the models.
pub fn deployment(config: &Config) -> Result<(), BadSetting> {
    config.schema_registry.iter().try_for_each(registry)?;
    config.formats.iter().try_for_each(|(topic, listed)| format(topic, listed))?;
    config.kafka.iter().try_for_each(kafka)?;
    require(
        (1e-4..1e6).contains(&config.join.disk_budget_gb),
        "join.disk_budget_gb",
        "give a number of gigabytes above 0",
    )
}

pub fn models(config: &Config) -> Result<(), BadSetting> {
    require(!config.models.is_empty(), "models", "list at least one model, with its name, task and reference")?;
    let topics = || config.models.iter().flat_map(ModelConfig::topics).map(String::as_str);
    if let Some(unread) = config.formats.keys().find(|name| topics().all(|topic| topic != *name)) {
        let problem = format!("no model reads the topic `{unread}`; {}", nearest(unread, topics()));
        return Err(BadSetting::new(format!("formats.{unread}"), problem));
    }
    for (index, listed) in config.models.iter().enumerate() {
        let is_first = config.models[..index].iter().all(|earlier| earlier.name != listed.name);
        require(is_first, "name", format!("two models are named `{}`; rename one", listed.name))
            .and_then(|()| model(listed))
            .map_err(|bad| bad.under(&format!("models[{index}]")))?;
    }
    Ok(())
}

fn kafka_name(key: &str, name: &str) -> Result<(), BadSetting> {
    let legal = (1..=200).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    require(legal, key, format!("Kafka does not allow `{name}` as a name; use letters, digits, `.`, `_` and `-`"))
}

fn kafka(kafka: &KafkaConfig) -> Result<(), BadSetting> {
    require(!kafka.brokers.trim().is_empty(), "kafka.brokers", "name at least one broker, as HOST:9092")?;
    kafka_name("kafka.prefix", &kafka.prefix)?;
    kafka.properties.iter().try_for_each(|(key, value)| {
        crate::kafka::check_property(key, value)
            .map_err(|problem| BadSetting::new(format!("kafka.properties.{key}"), problem))
    })
}

/// Quotes no value, since one may hold a password.
fn registry(registry: &RegistryConfig) -> Result<(), BadSetting> {
    for url in registry.urls() {
        let parsed = reqwest::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        require(!url.contains('@'), "schema_registry.url", "move the user and password to `username` and `password`")?;
        require(parsed.is_some(), "schema_registry.url", "give an address, such as https://registry:8081")?;
    }
    require(
        registry.username.is_some() == registry.password.is_some(),
        "schema_registry.username",
        "give both `username` and `password`",
    )?;
    require(
        registry.token.is_none() || registry.username.is_none(),
        "schema_registry.token",
        "give either a token, or a username and a password",
    )
}

fn format(topic: &str, format: &FormatConfig) -> Result<(), BadSetting> {
    let key = |setting: &str| format!("formats.{topic}.{setting}");
    for (setting, is_set) in
        [("imports", !format.imports.is_empty()), ("message", format.message.is_some()), ("framed", format.framed)]
    {
        require(!is_set || format.schema.is_some(), key(setting), "this applies only with `schema`; remove it")?;
    }
    let problem = "framed messages say which message they are; remove it";
    require(!format.framed || format.message.is_none(), key("message"), problem)
}

fn field(key: &str, path: &str) -> Result<(), BadSetting> {
    require(!path.is_empty(), key, "give the field's name, with dots between the levels")?;
    let is_near_miss = matches!(path.split('.').next(), Some("$header" | "$headers" | "$key" | "$topic"))
        && (Outside::parse(path).is_none() || path.ends_with('.'));
    require(!is_near_miss, key, "write `$key`, `$key.<path>`, `$header.<name>` or `$topic`")
}

fn model(model: &ModelConfig) -> Result<(), BadSetting> {
    let printable = (1..=limits::TEXT_BYTES).contains(&model.name.len()) && !model.name.contains(char::is_control);
    require(printable, "name", format!("give a name of 1 to {} printable bytes", limits::TEXT_BYTES))?;
    require(!model.event_topics().is_empty(), "topic", "name at least one topic")?;
    model.event_topics().iter().try_for_each(|topic| kafka_name("topic", topic))?;
    windows(model)?;
    require(
        Calendar::named(&model.timezone).is_some(),
        "timezone",
        format!("`{}` is not a time zone; use an IANA name such as Europe/Amsterdam", model.timezone),
    )?;
    require(
        (1..=limits::SEGMENTS).contains(&model.max_segments),
        "max_segments",
        format!("give a number from 1 to {}", limits::SEGMENTS),
    )?;
    let budget = model.alerts.false_alarms_per_year;
    require((1e-3..=1e3).contains(&budget), "alerts.false_alarms_per_year", "give a number from 0.001 to 1000")?;
    outputs(model)?;
    labels(model)?;
    review(model)?;
    model.anchor.iter().try_for_each(|anchor| anchor.validate(model).map_err(|bad| bad.under("anchor")))?;
    columns(model)
}

fn review(model: &ModelConfig) -> Result<(), BadSetting> {
    let most = limits::REVIEW_PER_CHECK;
    let is_bounded = model.review.iter().all(|review| (1..=most).contains(&review.per_check));
    require(is_bounded, "review.per_check", format!("give a number from 1 to {most}"))?;
    let Some(validator) = &model.validator else { return Ok(()) };
    require(model.task != Task::None, "validator", "the task none has no predictions to judge; set the model's task")?;
    require((0.0..=1.0).contains(&validator.correct_from), "validator.correct_from", "give a probability from 0 to 1")?;
    if let Some(tolerance) = validator.tolerance {
        require(
            model.task == Task::Regression,
            "validator.tolerance",
            "this applies only to the task regression; remove it",
        )?;
        require((0.0..f64::INFINITY).contains(&tolerance), "validator.tolerance", "give a number from 0 up")?;
    }
    match (validator.endpoint.is_some(), validator.features.is_empty()) {
        (true, true) => Err(BadSetting::new(
            "validator.features",
            "list the features to send, in the order that the endpoint takes them",
        )),
        (false, false) => Err(BadSetting::new("validator.features", "this applies only with `endpoint`; remove it")),
        _ => Ok(()),
    }?;
    validator
        .endpoint
        .iter()
        .try_for_each(|endpoint| endpoint.validate().map_err(|bad| bad.under("validator.endpoint")))
}

fn windows(model: &ModelConfig) -> Result<(), BadSetting> {
    let pane = model.check_every;
    require(pane.0 >= SECOND && pane.0 % SECOND == 0, "check_every", "give a whole number of seconds, at least 1s")?;
    let Some(windows) = &model.windows else { return Ok(()) };
    require(
        (1..=limits::WINDOWS).contains(&windows.len()),
        "windows",
        format!("list 1 to {} lengths", limits::WINDOWS),
    )?;
    for (index, window) in windows.iter().enumerate() {
        let (key, panes) = (format!("windows[{index}]"), window.0 / pane.0);
        let advice = Span((panes + 1) * pane.0);
        let problem = format!("{window} is not a multiple of check_every ({pane}); try {advice}");
        require(panes > 0 && window.0 % pane.0 == 0, &key, problem)?;
        let most = limits::PANES_PER_WINDOW;
        require(
            panes <= most,
            key,
            format!("{window} is over {most} times check_every; shorten it or check less often"),
        )?;
    }
    Ok(())
}

fn outputs(model: &ModelConfig) -> Result<(), BadSetting> {
    let classifiers_only = "this applies only to the tasks binary and multiclass; remove it";
    if let Some(level) = model.low_confidence {
        require(model.task.is_classifier(), "low_confidence", classifiers_only)?;
        let floor = if model.task == Task::Binary { 0.5 } else { 0.0 };
        require(level > floor && level < 1.0, "low_confidence", format!("give a probability between {floor} and 1"))?;
    }
    if let Some(classes) = &model.classes {
        require(model.task.is_classifier(), "classes", classifiers_only)?;
        let distinct = classes.iter().collect::<std::collections::BTreeSet<_>>().len() == classes.len();
        require(distinct && classes.len() >= 2, "classes", "list two or more classes, each once")?;
        let problem = "a binary model has two classes; list the negative, then the positive";
        require(model.task != Task::Binary || classes.len() == 2, "classes", problem)?;
    }
    for (role, path) in &model.fields {
        let key = format!("fields.{}", role.name());
        field(&key, path)?;
        let shared = Role::ALL.into_iter().find(|other| other != role && model.fields.get(other) == Some(path));
        require(shared.is_none(), key, format!("`{path}` is given to two roles; keep one"))?;
    }
    Ok(())
}

fn columns(model: &ModelConfig) -> Result<(), BadSetting> {
    if let Some(path) = &model.features_under {
        let is_in_payload = !path.is_empty() && !path.ends_with('.') && Outside::parse(path).is_none();
        require(is_in_payload, "features_under", "give the path of an object in the payload, such as request.inputs")?;
    }
    let is_coded = |name: &String| model.categorical.contains(name) || model.segments.contains(name);
    if let Some(index) = model.numeric.iter().position(is_coded) {
        return Err(BadSetting::new(
            format!("numeric[{index}]"),
            "it is also listed as categorical or a segment; keep one",
        ));
    }
    for (name, column) in &model.columns {
        let key = |setting: &str| format!("columns.{name}.{setting}");
        if let Some(path) = &column.field {
            field(&key("field"), path)?;
            let is_role = Role::ALL.iter().any(|role| role.name() == name);
            require(!is_role, key("field"), format!("`{name}` is a role; set fields.{name}"))?;
            let is_taken = Role::ALL.iter().any(|&role| model.path_of(role) == path)
                || model.moved_features().any(|(other, at)| other != name && at == path);
            require(!is_taken, key("field"), format!("`{path}` is also given to a role or another column; keep one"))?;
        }
        if let Some(method) = &column.method {
            let problem = format!("`{method}` is not a method; {}", nearest(method, distance::names()));
            require(distance::named(method).is_some(), key("method"), problem)?;
        }
        require(
            column.threshold.is_none_or(|at| at > 0.0 && at.is_finite()),
            key("threshold"),
            "give a number above 0",
        )?;
        require(column.importance.is_none_or(|weight| weight.is_finite()), key("importance"), "give a finite number")?;
    }
    for (name, members) in &model.pca.groups {
        let problem = format!("list 2 to {} columns", limits::GROUP_COLUMNS);
        require((2..=limits::GROUP_COLUMNS).contains(&members.len()), format!("pca.groups.{name}"), problem)?;
    }
    Ok(())
}

fn labels(model: &ModelConfig) -> Result<(), BadSetting> {
    let (labels, task) = (&model.labels, model.task);
    require(
        task != Task::None || *labels == LabelsConfig::default(),
        "labels",
        "the task none has no labels; set the model's task",
    )?;
    labels.topic.iter().try_for_each(|topic| kafka_name("labels.topic", topic))?;
    require(
        labels.max_delay >= model.check_every || labels.topic.is_none(),
        "labels.max_delay",
        "give at least check_every",
    )?;
    for (role, path) in &labels.fields {
        field(&format!("labels.fields.{}", role.name()), path)?;
        let is_in_labels = matches!(role, Role::Id | Role::Label | Role::Timestamp | Role::Model);
        require(
            is_in_labels,
            format!("labels.fields.{}", role.name()),
            "a label has only id, label, timestamp and model; remove it",
        )?;
    }
    if let Some(assume) = &labels.assume {
        require(task != Task::Ranking, "labels.assume", "a ranking has no single label to assume; remove it")?;
        require(
            assume.after <= labels.max_delay,
            "labels.assume.after",
            "it is longer than labels.max_delay; raise that",
        )?;
    }
    require(
        labels.value_matrix.is_empty() || task.is_classifier(),
        "labels.value_matrix",
        "this applies only to classifiers; remove it",
    )?;
    let is_finite = labels.value_matrix.values().flat_map(|row| row.values()).all(|value| value.abs() < 1e15);
    require(is_finite, "labels.value_matrix", "give finite numbers")?;
    for (key, size, most) in [
        ("labels.top_k", labels.top_k.map(|k| k as u64), limits::TOP_K as u64),
        ("labels.catalogue_size", labels.catalogue_size, 1 << 40),
    ] {
        require(size.is_none() || task == Task::Ranking, key, "this applies only to the task ranking; remove it")?;
        require(size.is_none_or(|size| (1..=most).contains(&size)), key, format!("give a number from 1 to {most}"))?;
    }
    Ok(())
}
