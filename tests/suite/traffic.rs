//! The stream stopped or collapsed, when that is improbable for this model at this hour.

use driftline::alerts::Kind::Traffic;
use driftline::alerts::Stage::{self, Firing, Resolved};
use serde_json::{Value, json};

use crate::support::*;

const DAY: i64 = 288;

fn events(panes: std::ops::Range<i64>, rate: impl Fn(i64) -> i64) -> Vec<Value> {
    panes
        .filter(|&pane| rate(pane) > 0)
        .flat_map(|pane| stream(pane..pane + 1, rate(pane), |_, _| json!({"x": 1})))
        .collect()
}

fn story(reference: &[Value], panes: i64, rate: impl Fn(i64) -> i64) -> Vec<(i64, Stage)> {
    let story = Project::new("", reference).backtest(&events(0..panes, rate)).story();
    assert!(story.iter().all(|&(_, _, kind)| kind == Traffic));
    story.into_iter().map(|(pane, stage, _)| (pane, stage)).collect()
}

fn untimed() -> Vec<Value> {
    rows(100, |_| json!({"x": 1}))
}

#[test]
fn a_stop_and_a_collapse_alert_and_a_halving_does_not() {
    let dip = |to: i64| move |pane: i64| if (50..70).contains(&pane) { to } else { 100 };
    assert_eq!(story(&untimed(), 90, dip(0)), [(50, Firing), (71, Resolved)]);
    assert_eq!(story(&untimed(), 90, dip(4)), [(50, Firing), (71, Resolved)]);
    assert_eq!(story(&untimed(), 90, dip(50)), []);
}

#[test]
fn a_trickle_alerts_once_its_silence_is_improbable() {
    assert_eq!(story(&untimed(), 120, |pane| if (60..100).contains(&pane) { 0 } else { 3 })[0], (70, Firing));
}

#[test]
fn a_nightly_job_is_silent_by_day_and_missed_when_it_fails() {
    let job = |pane: i64| if (24..36).contains(&(pane % DAY)) && pane / DAY != 3 { 100 } else { 0 };
    let [(fired, Firing), (resolved, Resolved)] = story(&untimed(), 5 * DAY, job)[..] else {
        panic!("{:?}", story(&untimed(), 5 * DAY, job))
    };
    assert!(
        (3 * DAY + 24..3 * DAY + 72).contains(&fired) && (4 * DAY + 24..4 * DAY + 36).contains(&resolved),
        "{fired} {resolved}"
    );
}

#[test]
fn office_hours_are_taken_from_a_timed_reference_or_learned_from_the_first_evening() {
    let office = |pane: i64| {
        if (9 * 12..17 * 12).contains(&pane.rem_euclid(DAY)) && pane.rem_euclid(7 * DAY) < 5 * DAY { 60 } else { 0 }
    };
    assert_eq!(story(&events(-14 * DAY..0, |pane| office(pane) / 10), 9 * DAY, office), []);
    assert_eq!(story(&untimed(), 4 * DAY, office), [(17 * 12, Firing), (DAY + 9 * 12 + 1, Resolved)]);
}
