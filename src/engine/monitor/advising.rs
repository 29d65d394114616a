//! Brings a model's `retrain` incidents into line with its dossiers.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{named, occasion};
use crate::advice::{Case, Dossier, is_witness};
use crate::alerts::{Alert, Incidents, Kind, Resolution, WindowSpan};
use crate::engine::roster::Roster;
use crate::engine::shelf::Shelf;
use crate::engine::{Plan, Sheet};
use crate::quality::predictions_in;
use crate::time::{Millis, Moment};

/// By version. They are kept apart from the roster, because they outlast a change of profile.
#[derive(Default, Serialize, Deserialize)]
pub struct Dossiers(BTreeMap<String, Dossier>);

/// What a monitor knows at the end of a check.
pub struct Situation<'a> {
    pub plan: &'a Plan,
    pub now: Millis,
    pub roster: &'a Roster,
    pub shelf: &'a Shelf,
    pub followed_up: &'a [Alert],
    /// The check's messages so far.
    pub sent: &'a [Alert],
}

impl Dossiers {
    pub fn of(&mut self, version: &str) -> &mut Dossier {
        self.0.entry(version.to_owned()).or_default()
    }

    pub fn advise(&mut self, situation: &Situation, incidents: &mut Incidents) -> Vec<Alert> {
        let Situation { plan, now, roster, shelf, followed_up, sent } = *situation;
        let (model, window) = (&plan.model, WindowSpan::new(now..now, 0));
        let is_off = model.alerts.off.contains(&Kind::Retrain);
        self.0.retain(|name, _| roster.serving(name).is_some());
        let mut messages = Vec::new();
        for (name, dossier) in &mut self.0 {
            let is_own = |alert: &&Alert| alert.version.as_deref() == named(name);
            let of_all = followed_up.iter().filter(|alert| alert.version.is_none() || is_own(alert));
            let standing: Vec<_> = incidents.standing().iter().filter(is_own).chain(of_all).collect();
            // Checks of labels that lag share their time with a check of events, and a time names one message.
            if standing.iter().any(|alert| alert.kind == Kind::Retrain && alert.checked_at.0 == now) {
                continue;
            }
            let recent = now - model.longest_window();
            let is_steady = roster.serving(name).is_some_and(|version| version.grading.steady(recent).is_some());
            let predictions = |span: Range<Millis>| {
                let own = shelf.sheet(Sheet::Labels).filter(|(version, _, _)| version == name);
                let panes = own.flat_map(|(_, _, windows)| windows.panes(span.clone()));
                panes.map(|(_, pane)| predictions_in(&pane.summary) as u64).sum()
            };
            let advice = dossier.advise(&Case {
                model,
                version: named(name),
                now,
                standing: &standing,
                is_steady,
                predictions: &predictions,
            });
            if is_off {
                dossier.withdraw();
            } else if let Some(concern) = advice {
                let occasion = occasion(&model.name, name, Moment(now), window, &|_| None);
                messages.extend(incidents.update(&occasion, vec![concern]));
            }
        }
        let ending = |alert: &Alert| match self.0.get(alert.version.as_deref().unwrap_or_default()) {
            _ if alert.kind != Kind::Retrain => None,
            _ if is_off => Some(Resolution::Silenced),
            None => Some(Resolution::Retired),
            // It ends as its last witness did, which may have been silenced.
            Some(dossier) => dossier.is_closed().then(|| {
                let witnesses = sent.iter().filter(|other| is_witness(other.kind) && other.version == alert.version);
                let mut endings =
                    witnesses.filter(|other| other.segment.is_empty()).filter_map(|other| other.resolution);
                endings.next_back().unwrap_or(Resolution::Recovered)
            }),
        };
        messages.extend(incidents.end_all(&model.name, window, &ending));
        messages
    }
}
