//! Advice as a concern: for a person in its summary, and for a program in its first cause and its window.

use super::Action;
use super::dossier::{Case, FEWEST_WITNESSES};
use super::witness::Testimony;
use crate::alerts::{Alert, Cause, Concern, Kind, WindowSpan};
use crate::config::Role;

pub fn concern(
    action: Action,
    case: &Case,
    range: WindowSpan,
    testimonies: &[Testimony],
    fault: Option<&Alert>,
) -> Concern {
    let (model, file) = (shell_word(&case.model.name), format!("{}.parquet", action.name()));
    let version = case.version.map(|name| format!(" --version {}", shell_word(name))).unwrap_or_default();
    let export =
        format!("driftline export --model {model}{version} --from {} --to {} --output {file}", range.start, range.end);
    let metrics: Vec<_> = testimonies.iter().map(|said| said.cause.metric.as_str()).collect();
    let evidence = format!("{} agree that quality has been down since {}", listed(&metrics), range.start);
    let names = |roles: &[Role]| roles.iter().map(|role| role.name().to_owned()).collect::<Vec<_>>();
    // Each action has columns of its own, so other advice is another leading cause, and updates the incident.
    let (columns, summary) = match action {
        Action::MendPipeline => {
            let column = fault.and_then(|fault| fault.causes.first()?.columns.first().cloned());
            let reason = fault.map(|fault| format!(", and {} reports: {}", fault.kind.name(), fault.summary));
            let reason = reason.unwrap_or_default();
            (
                column.map_or_else(|| names(&[Role::Prediction]), |column| vec![column]),
                format!("mend the pipeline, and do not retrain yet: {evidence}{reason}. `{export}` writes the events"),
            )
        }
        Action::Recalibrate => (
            names(&[Role::Score, Role::Label]),
            format!(
                "recalibrate: {evidence}, but the scores rank as well as before. `{export}` writes the events, and \
                 `driftline calibrate --model {model} {file}` fits the correction"
            ),
        ),
        Action::Retrain => (
            names(&[Role::Prediction, Role::Label]),
            format!("retrain: {evidence}. `{export}` writes the events with their labels"),
        ),
    };
    let (value, threshold) = (testimonies.len() as f64, FEWEST_WITNESSES as f64);
    let advice = Cause { columns, metric: action.name().to_owned(), value, threshold, summary: export };
    let witnesses = testimonies.iter().map(|said| Cause { columns: Vec::new(), ..said.cause.clone() });
    Concern {
        kind: Kind::Retrain,
        segment: None,
        // The incidents that it rests on have paged already.
        critical: false,
        window: range,
        summary,
        causes: [advice].into_iter().chain(witnesses).map(|cause| (cause, 1.0)).collect(),
        onset: None,
        quality: None,
    }
}

fn listed(names: &[&str]) -> String {
    match names {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

/// So that the command can be pasted, whatever the model is called.
fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
