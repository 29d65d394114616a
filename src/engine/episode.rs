//! An incident as the history remembers it: at its worst, with a drawing of its leading cause.

use serde::{Deserialize, Serialize};

use crate::alerts::{Alert, Kind, Resolution, Stage};
use crate::judge::{Correlation, Picture, Portrait};
use crate::results::segment_name;
use crate::time::Moment;

const KEPT_CAUSES: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Episode {
    /// The first message at the incident's highest severity, or the latest advice, with its leading causes only.
    pub alert: Alert,
    pub resolved_at: Option<Moment>,
    pub resolution: Option<Resolution>,
    pub portrait: Option<Portrait>,
    pub correlation: Option<Correlation>,
}

impl Episode {
    /// `picture` is of the alert's version, at the check that sent it.
    pub fn new(alert: &Alert, picture: Option<&Picture>) -> Self {
        let segment = alert.segment.iter().next().map(|(column, value)| segment_name(column, value));
        let columns = alert.causes.first().map(|cause| cause.columns.as_slice()).unwrap_or_default();
        let picture = picture.filter(|_| alert.status != Stage::Resolved);
        let mut portraits = picture.iter().flat_map(|picture| &picture.portraits);
        let mut pairs = picture.iter().flat_map(|picture| &picture.projections).flat_map(|group| &group.pairs);
        let is_blamed = |portrait: &&Portrait| portrait.segment == segment && columns == [portrait.column.as_str()];
        Self {
            alert: Alert { causes: alert.causes.iter().take(KEPT_CAUSES).cloned().collect(), ..alert.clone() },
            resolved_at: alert.resolution.map(|_| alert.checked_at),
            resolution: alert.resolution,
            portrait: portraits.find(is_blamed).cloned(),
            correlation: pairs.find(|pair| pair.columns == columns).cloned(),
        }
    }

    /// Takes in a later message of the same incident.
    pub fn follow(&mut self, later: Self) {
        if later.resolved_at.is_some() {
            (self.resolved_at, self.resolution) = (later.resolved_at, later.resolution);
        } else if later.alert.severity > self.alert.severity || later.alert.kind == Kind::Retrain {
            *self = later;
        }
    }
}
