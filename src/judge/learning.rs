//! What a judge learns from the live events.

use std::collections::BTreeSet;

use super::gauge::Standing;
use super::hearing::Hearing;
use super::{Memory, scatter};
use crate::summary::floats;

/// How fast what is known of bursts gives way to newer panes: by half in about 140 checks.
const SCATTER_KEPT: f32 = 0.995;

impl Hearing<'_> {
    /// Updates what is known of bursts and of the model's own daily pattern.
    pub fn learn(&self, memory: &mut Memory) {
        let judge = self.judge;
        let [earlier, later] = memory
            .stretches
            .get_or_insert([self.now - judge.pane; 2])
            .map(|start| start.clamp(self.now - judge.reach(), self.now));
        let rows = self.windows.panes(later..self.now).map(|(_, pane)| pane.rows[0]).sum();
        if scatter::is_stretch(rows, self.now - later) || 2 * (self.now - later) >= judge.reach() {
            memory.stretches = Some([later, self.now]);
            let [later, earlier] = [later..self.now, earlier..later].map(|span| {
                let mut cells = vec![0; judge.shape.coarse];
                self.windows.panes(span).for_each(|(_, pane)| pane.summary.add_to(&mut cells, 1));
                floats(&cells)
            });
            let troubled = memory.troubles.keys();
            let troubled: BTreeSet<_> = troubled.map(|(_, key)| judge.signals[judge.by_key[key]].subject).collect();
            memory.scatter.observe(
                &judge.signals,
                [&later, &earlier],
                &judge.norms[0].reference,
                SCATTER_KEPT,
                |signal| !troubled.contains(&signal.subject),
            );
        }
        memory.habits.forget_old(self.now);
        for (index, gauges) in
            self.slices[0].gauges.iter().enumerate().filter(|&(index, _)| !judge.signals[index].is_joint())
        {
            let shortest = gauges.iter().find(|gauge| gauge.standing != Standing::Insufficient);
            shortest.into_iter().for_each(|gauge| memory.habits.record(self.now, index, gauge.sure_deviation()));
        }
    }
}
