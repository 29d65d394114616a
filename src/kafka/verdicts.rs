//! The verdicts stage: passes what anyone writes to the verdicts topic on to the evaluator of its model.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use rdkafka::Offset;

use super::client::{Partition, look_up};
use super::dead_letters::DeadLetters;
use super::member::{Flow, Member, Stage};
use super::outbox::Outbox;
use super::service::Shared;
use crate::engine::{Message, Report};
use crate::input::Refusal;
use crate::input::message::Record as _;
use crate::review::Verdict;

const READ_WAIT: Duration = Duration::from_millis(250);

pub struct Verdicts<'a> {
    shared: &'a Shared,
    dead_letters: DeadLetters<'a>,
    outbox: Outbox,
}

impl<'a> Verdicts<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self { shared, dead_letters: DeadLetters::new(shared, "a verdict"), outbox: Outbox::default() }
    }
}

impl Stage for Verdicts<'_> {
    const NAME: &'static str = "verdicts";
    const SETTINGS: &'static [(&'static str, &'static str)] = &[("fetch.wait.max.ms", "500")];
    const BATCH_RECORDS: usize = 500;

    fn topics(&self) -> BTreeSet<String> {
        [self.shared.topics.verdicts.clone()].into()
    }

    fn restart(&mut self, member: &mut Member, committed: BTreeMap<Partition, (i64, String)>) -> Result<()> {
        self.outbox = Outbox::default();
        // A verdict counts once however often it is read, so none is skipped for its age.
        let unread = member.positions.keys().filter(|partition| !committed.contains_key(partition));
        let firsts = look_up(&self.shared.probe, unread, Offset::Beginning)?;
        member.positions.extend(firsts);
        Ok(())
    }

    fn step(&mut self, member: &mut Member) -> Result<Flow> {
        let (plans, topics, mut has_read) = (self.shared.plans.latest().0, &self.shared.topics, false);
        let reviewed = || plans.values().map(|timeline| timeline.newest()).filter(|plan| plan.model.review.is_some());
        member.read(READ_WAIT, |partition, records| {
            for record in records {
                has_read = true;
                match Verdict::read(record.payload(), reviewed()) {
                    Ok(Some((plan, verdict))) => {
                        let message =
                            Message::Report { model: plan.model.name.clone(), report: Report::Verdict(verdict) };
                        self.outbox.message(topics, topics.partition_of(&plan.model.name), message);
                    }
                    Ok(None) => {}
                    Err(problem) => {
                        self.dead_letters.write(&Refusal::malformed(problem), partition, record, &mut self.outbox)
                    }
                }
            }
            Ok(())
        })?;
        if has_read {
            self.commit(member)?;
        }
        Ok(if member.is_at_end()? { Flow::Finished } else { Flow::Continue })
    }

    fn commit(&mut self, member: &mut Member) -> Result<()> {
        member.commit(&std::mem::take(&mut self.outbox), &member.positions.clone(), |_| String::new())
    }
}
