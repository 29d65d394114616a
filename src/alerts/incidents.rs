//! The standing incidents of one model, and the pure transitions between their stages.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::*;
use crate::codec::fingerprint;
use crate::time::{Moment, Span};

const LISTED_CAUSES: usize = 10;
const LEADING_CAUSES: usize = 3;
/// A new cause takes the lead when it is this many times as strong as the announced ones. Near ties send nothing.
const OVERTAKES: f64 = 1.5;
const REMEMBERED_INCIDENTS: usize = 256;

/// What one check found of one kind in one slice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Concern {
    pub kind: Kind,
    pub segment: Option<(String, String)>,
    pub critical: bool,
    pub window: WindowSpan,
    pub summary: String,
    /// Each with its strength, the strongest first.
    pub causes: Vec<(Cause, f64)>,
    pub onset: Option<Onset>,
    pub quality: Option<Impact>,
}

/// A check of some kinds of one version.
pub struct Occasion<'a> {
    pub model: &'a str,
    pub version: Option<&'a str>,
    pub checked_at: Moment,
    /// The newest window, which a resolution cites.
    pub window: WindowSpan,
    /// Why an incident would end if this check has no concern for it. `None` leaves it standing.
    pub ending: &'a dyn Fn(&Alert) -> Option<Resolution>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Incidents {
    /// The latest message of each.
    standing: Vec<Alert>,
    past: BTreeMap<u64, Recurrence>,
}

fn identifier(alert: &Alert, purpose: &str) -> String {
    let identity = (purpose, &alert.model, &alert.version, &alert.segment, alert.kind, alert.checked_at);
    format!("{:016x}{:016x}", fingerprint(&identity), fingerprint(&("second half", identity)))
}

/// What makes two incidents the same trouble. The version does not, so that one that outlives a redeployment is known.
fn likeness(alert: &Alert) -> u64 {
    fingerprint(&(alert.kind, &alert.segment, alert.causes.first().map(|cause| &cause.columns)))
}

impl Concern {
    fn segment(&self) -> BTreeMap<String, String> {
        self.segment.clone().into_iter().collect()
    }

    fn severity(&self) -> Severity {
        if self.critical { Severity::Critical } else { Severity::Warning }
    }

    fn changes(&self, standing: &Alert) -> bool {
        let announced: BTreeSet<_> = standing.causes.iter().take(LEADING_CAUSES).map(|cause| &cause.columns).collect();
        let current: BTreeSet<_> = self.causes.iter().map(|(cause, _)| &cause.columns).collect();
        let strongest = |known: bool| {
            self.causes.iter().find(|(cause, _)| announced.contains(&cause.columns) == known).map(|cause| cause.1)
        };
        let newcomer_leads = strongest(false).is_some_and(|new| {
            standing.causes.len() < LEADING_CAUSES || strongest(true).is_none_or(|known| new > OVERTAKES * known)
        });
        // The causes of these kinds name no column.
        let has_other_metric = matches!(self.kind, Kind::Anchor | Kind::Validator)
            && self.causes.first().map(|(cause, _)| &cause.metric)
                != standing.causes.first().map(|cause| &cause.metric);
        self.severity() != standing.severity || !announced.is_subset(&current) || newcomer_leads || has_other_metric
    }

    fn message(self, occasion: &Occasion) -> Alert {
        let (severity, segment) = (self.severity(), self.segment());
        let mut alert = Alert {
            id: String::new(),
            incident: String::new(),
            status: Stage::Firing,
            kind: self.kind,
            severity,
            model: occasion.model.to_owned(),
            version: occasion.version.map(str::to_owned),
            segment,
            checked_at: occasion.checked_at,
            window: self.window,
            summary: self.summary,
            causes: self.causes.into_iter().take(LISTED_CAUSES).map(|(cause, _)| cause).collect(),
            opened_at: occasion.checked_at,
            onset: self.onset,
            quality: self.quality,
            previous: None,
            resolution: None,
        };
        (alert.id, alert.incident) = (identifier(&alert, "message"), identifier(&alert, "incident"));
        alert
    }
}

impl Incidents {
    pub fn standing(&self) -> &[Alert] {
        &self.standing
    }

    /// Applies one check, and returns the messages to send.
    pub fn update(&mut self, occasion: &Occasion, concerns: Vec<Concern>) -> Vec<Alert> {
        let is_about = |alert: &Alert, concern: &Concern| {
            alert.kind == concern.kind
                && alert.version.as_deref() == occasion.version
                && alert.segment == concern.segment()
        };
        let mut messages = Vec::new();
        for alert in std::mem::take(&mut self.standing) {
            let is_over = alert.version.as_deref() == occasion.version
                && !concerns.iter().any(|concern| is_about(&alert, concern));
            match (occasion.ending)(&alert).filter(|_| is_over) {
                Some(resolution) => messages.push(self.resolve(alert, occasion, resolution)),
                None => self.standing.push(alert),
            }
        }
        for concern in concerns {
            match self.standing.iter_mut().find(|alert| is_about(alert, &concern)) {
                Some(standing) if concern.changes(standing) => {
                    let Alert { incident, opened_at, onset, previous, .. } = standing.clone();
                    *standing = Alert {
                        status: Stage::Updated,
                        incident,
                        opened_at,
                        onset,
                        previous,
                        ..concern.message(occasion)
                    };
                    messages.push(standing.clone());
                }
                Some(_) => {}
                None => {
                    let mut alert = concern.message(occasion);
                    alert.previous = self.past.get(&likeness(&alert)).copied();
                    self.standing.push(alert.clone());
                    messages.push(alert);
                }
            }
        }
        messages
    }

    /// Resolves the incidents of any version for which `ending` gives a reason, at the end of `window`.
    pub fn end_all(
        &mut self,
        model: &str,
        window: WindowSpan,
        ending: &dyn Fn(&Alert) -> Option<Resolution>,
    ) -> Vec<Alert> {
        let versions: BTreeSet<_> =
            self.standing.iter().filter(|alert| ending(alert).is_some()).map(|alert| alert.version.clone()).collect();
        let end = |version: Option<String>| {
            self.update(
                &Occasion { model, version: version.as_deref(), checked_at: window.end, window, ending },
                Vec::new(),
            )
        };
        versions.into_iter().flat_map(end).collect()
    }

    fn resolve(&mut self, last: Alert, occasion: &Occasion, resolution: Resolution) -> Alert {
        let times = self.past.get(&likeness(&last)).map_or(0, |past| past.times) + 1;
        self.past.insert(likeness(&last), Recurrence { times, last_resolved_at: occasion.checked_at });
        let oldest = self.past.iter().min_by_key(|(_, past)| past.last_resolved_at).map(|(&key, _)| key);
        if let Some(oldest) = oldest.filter(|_| self.past.len() > REMEMBERED_INCIDENTS) {
            self.past.remove(&oldest);
        }
        let how = match resolution {
            Resolution::Recovered => "back to normal",
            Resolution::Silenced => "silenced",
            Resolution::Retired => "no longer watched",
        };
        let mut alert = Alert {
            status: Stage::Resolved,
            checked_at: occasion.checked_at,
            window: occasion.window,
            summary: format!(
                "{how} after {}; it was: {}",
                Span(occasion.checked_at.0 - last.opened_at.0),
                last.summary
            ),
            resolution: Some(resolution),
            ..last
        };
        alert.id = identifier(&alert, "resolution");
        alert
    }
}
