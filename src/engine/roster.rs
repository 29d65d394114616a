//! The versions of a model that are being watched.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Plan;
use super::grading::Grading;
use crate::judge::Memory;
use crate::limits;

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
    /// Its share of the model's events when it last had some, and what it has missed since.
    share: f64,
    missed_checks: u32,
    missed_events: f64,
}

impl Roster {
    /// Takes a pane's events by version. Starts watching new versions, moves each to the plan's profile, and returns
    /// those that have retired.
    pub fn follow(&mut self, plan: &Plan, events: &BTreeMap<String, i64>) -> Vec<String> {
        let (versions, total) = (&mut self.0, events.values().sum::<i64>() as f64);
        let mut newcomers: Vec<_> = events.iter().filter(|(name, _)| !versions.contains_key(*name)).collect();
        newcomers.sort_by_key(|(_, events)| std::cmp::Reverse(**events));
        for (name, _) in newcomers.into_iter().take(limits::VERSIONS.saturating_sub(versions.len())) {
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
                *version = Version { profile, share: version.share, ..Version::default() };
            }
            if let Some(&own) = events.get(name) {
                // The last pane before a hand-over has few of its events, so the share falls only slowly.
                let since_last = total + version.missed_events / version.share.max(f64::MIN_POSITIVE);
                (version.share, version.missed_checks, version.missed_events) =
                    ((own as f64 / since_last).max(0.5 * version.share), 0, 0.0);
            } else if total > 0.0 {
                version.missed_checks += 1;
                version.missed_events += version.share * total;
            }
        }
        let is_retired = |_: &String, version: &mut Version| {
            version.missed_checks >= RETIRE_AFTER_CHECKS && version.missed_events >= RETIRE_AFTER_EVENTS
        };
        versions.extract_if(.., is_retired).map(|(name, _)| name).collect()
    }
}
