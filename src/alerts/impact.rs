//! What a drift has done to the model's quality. Drift is critical only when that is hurt.

use super::{Alert, Concern, Impact, Kind, Quality};

/// `standing` are the version's incidents, and `steady` says what its quality is when that was judged normal.
pub fn assign<'a>(concerns: &mut [Concern], standing: impl Iterator<Item = &'a Alert>, steady: Option<&str>) {
    let realized = standing
        .filter(|alert| alert.kind == Kind::Performance)
        .map(|alert| (alert.segment.clone().pop_first(), alert.summary.clone()));
    let estimated = concerns.iter().filter(|concern| concern.kind == Kind::EstimatedPerformance);
    let harms: Vec<_> =
        realized.chain(estimated.map(|concern| (concern.segment.clone(), concern.summary.clone()))).collect();
    for concern in concerns.iter_mut().filter(|concern| concern.kind != Kind::EstimatedPerformance) {
        let harm = harms.iter().find(|(segment, _)| segment.is_none() || *segment == concern.segment);
        let (state, summary) = match (harm, steady) {
            (Some((_, summary)), _) => (Quality::Hurt, summary.clone()),
            (None, Some(steady)) => (Quality::Steady, steady.to_owned()),
            (None, None) => (Quality::Unknown, "there are no labels or estimates for these events".to_owned()),
        };
        concern.critical |= state == Quality::Hurt;
        concern.quality = Some(Impact { state, summary });
    }
}
