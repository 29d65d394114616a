//! What follows a model's checks: its review queue, the verdicts on that, and its anchor check.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::monitor::named;
use super::state::{Change, StateKey};
use super::{Plan, VersionView, View};
use crate::alerts::{Alert, Cause, Concern, Incidents, Kind, Occasion, Resolution, WindowSpan};
use crate::anchor::Outcome;
use crate::codec::{self, DecodeError};
use crate::limits;
use crate::results::{Block, Figure, Results, Status};
use crate::review::{Agreements, Correction, Entry, Item, ItemName, Look, Queue, Sample, Verdict};
use crate::time::{Millis, Moment};

/// What a model's evaluator is told apart from its summaries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// Of some of the events of the pane that starts at this time.
    Sample(Millis, Sample),
    Verdict(Verdict),
    /// The anchor check that was due at this time. There is no outcome once the config has no anchor.
    Anchor(Millis, Option<Outcome>),
}

/// What is to be published, in the transaction that stores the state.
#[derive(Clone, Debug)]
pub enum Notice {
    Alert(Box<Alert>),
    Results(Results),
    Item(Box<Item>),
    Correction(Box<Correction>),
}

pub struct FollowUp {
    model: String,
    state: State,
    /// By the start of their pane, until its check.
    samples: BTreeMap<Millis, Sample>,
    pub queue: Queue,
    changed: BTreeSet<StateKey>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    incidents: Incidents,
    /// When the latest anchor check was due, and its figures.
    anchor: Option<(Millis, Block)>,
    /// By version; the empty one is that of events without.
    agreements: BTreeMap<String, Agreements>,
    /// The verdicts since the last check whose item is not, or no longer, in the queue.
    unmatched: u64,
    /// The figures of the last check.
    shown: Vec<VersionView>,
}

fn count(metric: &'static str, value: u64) -> Figure {
    Figure { value: Some(value as f64), ..Figure::new(metric, None, Status::Ok) }
}

impl FollowUp {
    pub fn new(model: &str) -> Self {
        let (state, samples, queue, changed) = Default::default();
        Self { model: model.to_owned(), state, samples, queue, changed }
    }

    pub fn standing(&self) -> &[Alert] {
        self.state.incidents.standing()
    }

    /// The standing incidents, for advice. The window of a validator's ends with its last verdict, or with `checked_at`.
    pub fn testimony(&self, checked_at: Moment, pane: Millis) -> Vec<Alert> {
        let dated = |mut alert: Alert| {
            let agreements = self.state.agreements.get(alert.version.as_deref().unwrap_or_default());
            if let Some(checks) = agreements.and_then(Agreements::fall_heard).filter(|_| alert.kind == Kind::Validator)
            {
                alert.window.end = Moment(checked_at.0 - Millis::from(checks) * pane).max(alert.window.end);
            }
            alert
        };
        self.standing().iter().cloned().map(dated).collect()
    }

    pub fn anchored_at(&self) -> Option<Millis> {
        self.state.anchor.as_ref().map(|(due, _)| *due)
    }

    /// A report may come twice, and counts once.
    pub fn take(&mut self, report: Report, plan: &Plan) -> Vec<Notice> {
        match report {
            Report::Sample(start, sample) => {
                let has_room = self.samples.len() < limits::OPEN_PANES || self.samples.contains_key(&start);
                if let Some(settings) = plan.model.review.as_ref().filter(|_| has_room) {
                    self.samples.entry(start).or_default().merge(sample, settings.per_check);
                    self.changed.insert(StateKey::Sample(self.model.clone(), start));
                }
                Vec::new()
            }
            Report::Verdict(verdict) => {
                self.hear(verdict, plan).map(|correction| Notice::Correction(correction.into())).into_iter().collect()
            }
            Report::Anchor(due, outcome) if outcome.is_none() || Some(due) > self.anchored_at() => {
                self.anchor(Moment(due), outcome, plan)
            }
            Report::Anchor(..) => Vec::new(),
        }
    }

    fn hear(&mut self, verdict: Verdict, plan: &Plan) -> Option<Correction> {
        self.changed.insert(StateKey::FollowUp(self.model.clone()));
        let Some(entry) = self.queue.entry(verdict.item) else {
            self.state.unmatched += 1;
            return None;
        };
        if entry.answered_by.contains(&verdict.by) {
            return None;
        }
        entry.answered_by.push(verdict.by);
        self.changed.insert(StateKey::Queue(self.model.clone(), verdict.item.check));
        let agrees = verdict.agrees_with(entry, plan)?;
        let agreements = self.state.agreements.get_mut(entry.version.as_deref().unwrap_or_default());
        if let Some(agreements) = agreements.filter(|agreements| agreements.profile == entry.profile) {
            agreements.add(verdict.by, entry.reason, agrees);
        }
        verdict.correction(entry, plan).filter(|_| !agrees)
    }

    fn anchor(&mut self, due: Moment, outcome: Option<Outcome>, plan: &Plan) -> Vec<Notice> {
        let window = WindowSpan::new(due.0..due.0, outcome.as_ref().map_or(0, |outcome| outcome.rows));
        let Some(Outcome { causes, is_critical, figures, .. }) = outcome else {
            self.state.anchor = None;
            return self.announce(
                Finding { ending: Some(Resolution::Retired), ..Finding::new(Kind::Anchor, "", window) },
                plan,
            );
        };
        // Apart from the figures of the same names that real labels give.
        let renamed = |figure: Figure| Figure { metric: format!("anchor_{}", figure.metric).into(), ..figure };
        let block = Block { segment: None, window, figures: figures.into_iter().map(renamed).collect() };
        let mut notices =
            self.announce(Finding { causes, is_critical, ..Finding::new(Kind::Anchor, "", window) }, plan);
        notices.push(self.results("", block.clone()));
        self.state.anchor = Some((due.0, block));
        notices
    }

    /// Follows a check of the events: queues its sample, and judges the verdicts so far. `plan` is the check's own, and
    /// `newest` says what may be published today.
    pub fn check(&mut self, view: &View, plan: &Plan, newest: &Plan) -> Vec<Notice> {
        let (end, mut sample) = (view.checked_at.0, Sample::default());
        let most = newest.model.review.as_ref().map_or(0, |settings| settings.per_check);
        for (start, part) in self.samples.extract_if(..end, |_, _| true) {
            sample.merge(part, most);
            self.changed.insert(StateKey::Sample(self.model.clone(), start));
        }
        let window = WindowSpan::new(end - plan.pane()..end, sample.candidates);
        let mut notices = self.enqueue(sample, end, newest);
        self.state.shown.clear();
        if most > 0 {
            let counts = [
                count("review_candidates", window.events),
                count("review_sampled", notices.len() as u64),
                count("review_unmatched_verdicts", std::mem::take(&mut self.state.unmatched)),
            ];
            notices.push(self.show_figures("", Block { segment: None, window, figures: counts.into() }));
        } else {
            let emptied = std::mem::take(&mut self.queue.0).into_keys();
            self.changed.extend(emptied.map(|check| StateKey::Queue(self.model.clone(), check)));
        }

        let live = view.versions.iter().filter(|version| most > 0 && !version.is_traffic());
        let live: BTreeSet<_> = live.map(|version| version.version.clone().unwrap_or_default()).collect();
        let known: BTreeSet<_> = self.state.agreements.keys().chain(&live).cloned().collect();
        for version in known {
            let profile = plan.edition(&version).profile.id;
            let mut agreements = (self.state.agreements.remove(&version).filter(|kept| kept.profile == profile))
                .unwrap_or_else(|| Agreements::new(profile));
            let mut finding =
                Finding::new(Kind::Validator, &version, WindowSpan { events: agreements.verdicts(), ..window });
            if live.contains(&version) {
                let Look { figures, falls, ending } = agreements.judge(&plan.model);
                (finding.causes, finding.ending) = (falls, ending);
                if !figures.is_empty() {
                    notices.push(self.show_figures(&version, Block { segment: None, window: finding.window, figures }));
                }
                self.state.agreements.insert(version.clone(), agreements);
            } else {
                finding.ending = Some(Resolution::Retired);
            }
            notices.extend(self.announce(finding, plan));
        }
        self.changed.insert(StateKey::FollowUp(self.model.clone()));
        notices
    }

    fn enqueue(&mut self, sample: Sample, check: Millis, newest: &Plan) -> Vec<Notice> {
        let (mut entries, mut notices) = (Vec::new(), Vec::new());
        for (number, (profile, mut item)) in sample.into_items().enumerate() {
            (item.item, item.checked_at) = (ItemName { check, number }.to_string(), Moment(check));
            // A column may have left the list since the item was picked.
            item.features.retain(|name, _| newest.model.review.iter().any(|settings| settings.columns.contains(name)));
            entries.push(Entry::new(profile, &item));
            notices.push(Notice::Item(item.into()));
        }
        if !entries.is_empty() {
            let touched = self.queue.add(check, entries).into_iter().chain([check]);
            self.changed.extend(touched.map(|check| StateKey::Queue(self.model.clone(), check)));
        }
        notices
    }

    fn announce(&mut self, finding: Finding, plan: &Plan) -> Vec<Notice> {
        let Finding { kind, version, window, causes, is_critical, ending } = finding;
        let is_on = !plan.model.alerts.off.contains(&kind);
        let concern = causes.first().filter(|_| is_on).map(|first| Concern {
            kind,
            segment: None,
            critical: is_critical,
            window,
            summary: first.summary.clone(),
            causes: causes.iter().map(|cause| (cause.clone(), 1.0)).collect(),
            onset: None,
            quality: None,
        });
        let ending =
            |alert: &Alert| if is_on { ending } else { Some(Resolution::Silenced) }.filter(|_| alert.kind == kind);
        let occasion = Occasion { model: &self.model, version, checked_at: window.end, window, ending: &ending };
        self.changed.insert(StateKey::FollowUp(self.model.clone()));
        let alerts = self.state.incidents.update(&occasion, concern.into_iter().collect());
        alerts.into_iter().map(|alert| Notice::Alert(alert.into())).collect()
    }

    fn results(&self, version: &str, block: Block) -> Notice {
        let (model, version) = (self.model.clone(), named(version).map(str::to_owned));
        Notice::Results(Results { model, version, checked_at: block.window.end, blocks: vec![block] })
    }

    fn show_figures(&mut self, version: &str, block: Block) -> Notice {
        self.state.shown.push(VersionView::new(named(version), std::slice::from_ref(&block), Vec::new()));
        self.results(version, block)
    }

    /// Puts its incidents and figures in a view, and the alerts among `notices` in that view's history.
    pub fn show(&self, view: &mut View, notices: &[Notice]) {
        view.incidents.retain(|alert| !matches!(alert.kind, Kind::Anchor | Kind::Validator));
        view.incidents.extend_from_slice(self.standing());
        let anchor =
            self.state.anchor.iter().map(|(_, block)| VersionView::new(None, std::slice::from_ref(block), Vec::new()));
        view.followed_up = anchor.chain(self.state.shown.iter().cloned()).collect();
        let alerts =
            notices.iter().filter_map(|notice| if let Notice::Alert(alert) = notice { Some(alert) } else { None });
        view.messages.extend(alerts.map(|alert| Alert::clone(alert)));
    }

    /// Resolves every incident and deletes all that is stored, for a model that has left the config.
    pub fn retire(mut self) -> (Vec<Alert>, Vec<Change>) {
        let end = self.standing().iter().map(|alert| alert.checked_at.0).chain(self.anchored_at());
        let end = end.chain(self.queue.0.keys().copied()).max().unwrap_or_default();
        let alerts =
            self.state.incidents.end_all(&self.model, WindowSpan::new(end..end, 0), &|_| Some(Resolution::Retired));
        self.changed.extend(self.samples.keys().map(|&start| StateKey::Sample(self.model.clone(), start)));
        self.changed.extend(self.queue.0.keys().map(|&check| StateKey::Queue(self.model.clone(), check)));
        self.changed.insert(StateKey::FollowUp(self.model));
        (alerts, self.changed.into_iter().map(|key| (key, None)).collect())
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        let value = |key: StateKey| {
            let value = match &key {
                StateKey::Sample(_, start) => self.samples.get(start).map(codec::encode),
                StateKey::Queue(_, check) => self.queue.0.get(check).map(codec::encode),
                _ => Some(codec::encode(&self.state)),
            };
            (key, value)
        };
        std::mem::take(&mut self.changed).into_iter().map(value).collect()
    }

    pub fn restore(&mut self, key: &StateKey, value: &[u8]) -> Result<(), DecodeError> {
        match *key {
            StateKey::Sample(_, start) => drop(self.samples.insert(start, codec::decode(value)?)),
            StateKey::Queue(_, check) => drop(self.queue.0.insert(check, codec::decode(value)?)),
            _ => self.state = codec::decode(value)?,
        }
        Ok(())
    }
}

/// What was found of one kind in one version.
struct Finding<'a> {
    kind: Kind,
    version: Option<&'a str>,
    window: WindowSpan,
    causes: Vec<Cause>,
    is_critical: bool,
    /// Why a standing incident ends if there are no causes. `None` leaves it standing.
    ending: Option<Resolution>,
}

impl<'a> Finding<'a> {
    fn new(kind: Kind, version: &'a str, window: WindowSpan) -> Self {
        let (causes, ending) = (Vec::new(), Some(Resolution::Recovered));
        Self { kind, version: named(version), window, causes, is_critical: false, ending }
    }
}
