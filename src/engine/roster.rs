//! The versions of a model that are being watched.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Plan;
use super::grading::Grading;
use crate::judge::Memory;
use crate::limits;
use crate::time::Millis;

/// A version is retired when its model has had traffic in this many checks since its last event, and it would have
/// had this many events of that.
const RETIRE_AFTER_CHECKS: u32 = 12;
const RETIRE_AFTER_EVENTS: f64 = 20.0;

#[derive(Default, Serialize, Deserialize)]
pub struct Roster(pub BTreeMap<String, Version>);

#[derive(Default, Serialize, Deserialize)]
pub struct Version {
    pub profile: u64,
    pub memory: Memory,
    pub grading: Grading,
    /// Once it has retired, the end of its last pane. It stays for as long as its labels may still come.
    pub retired_after: Option<Millis>,
    last_seen: Millis,
    /// Its share of the model's events when it last had some, and what it has missed since.
    share: f64,
    missed_checks: u32,
    missed_events: f64,
}

impl Roster {
    /// A version that has not retired.
    pub fn serving(&self, name: &str) -> Option<&Version> {
        self.0.get(name).filter(|version| version.retired_after.is_none())
    }

    /// Takes a pane's events by version. Starts watching new versions, moves each to the plan's profile, and returns
    /// those that have retired.
    pub fn follow(&mut self, plan: &Plan, end: Millis, events: &BTreeMap<String, i64>) -> Vec<String> {
        let (versions, total) = (&mut self.0, events.values().sum::<i64>() as f64);
        let active = versions.values().filter(|version| version.retired_after.is_none()).count();
        let mut newcomers: Vec<_> = events.iter().filter(|(name, _)| !versions.contains_key(*name)).collect();
        newcomers.sort_by_key(|(_, events)| std::cmp::Reverse(**events));
        for (name, _) in newcomers.into_iter().take(limits::VERSIONS.saturating_sub(active)) {
            let profile = plan.edition(name).profile.id;
            let elder = versions
                .values()
                .filter(|version| version.profile == profile)
                .max_by(|a, b| a.share.total_cmp(&b.share));
            let memory = elder.map(|elder| elder.memory.inherited()).unwrap_or_default();
            versions.insert(name.clone(), Version { profile, memory, ..Version::default() });
        }
        for (name, version) in versions.iter_mut() {
            let profile = plan.edition(name).profile.id;
            if version.profile != profile {
                *version = Version {
                    profile,
                    share: version.share,
                    last_seen: version.last_seen,
                    retired_after: version.retired_after,
                    ..Version::default()
                };
            }
            if let Some(&own) = events.get(name) {
                (version.last_seen, version.retired_after) = (end, None);
                // The last pane before a hand-over has few of its events, so the share falls only slowly.
                let since_last = total + version.missed_events / version.share.max(f64::MIN_POSITIVE);
                (version.share, version.missed_checks, version.missed_events) =
                    ((own as f64 / since_last).max(0.5 * version.share), 0, 0.0);
            } else if total > 0.0 {
                version.missed_checks += 1;
                version.missed_events += version.share * total;
            }
        }
        let mut retired = Vec::new();
        for (name, version) in versions.iter_mut().filter(|(_, version)| version.retired_after.is_none()) {
            if version.missed_checks >= RETIRE_AFTER_CHECKS && version.missed_events >= RETIRE_AFTER_EVENTS {
                (version.retired_after, version.memory) = (Some(version.last_seen), version.memory.inherited());
                retired.push(name.clone());
            }
        }
        retired
    }

    /// Drops the retired versions that no more labels are awaited for.
    pub fn release(&mut self, plan: &Plan, now: Millis) {
        let mut waiting = self.0.values().filter(|version| version.retired_after.is_some()).count();
        let is_over = |_: &String, version: &mut Version| {
            let Some(end) = version.retired_after else { return false };
            let is_over = now > end + plan.model.labels.wait()
                || version.grading.is_done(end, now, plan.pane())
                || waiting > 4 * limits::VERSIONS;
            waiting -= usize::from(is_over);
            is_over
        };
        self.0.extract_if(.., is_over).for_each(drop);
    }
}
