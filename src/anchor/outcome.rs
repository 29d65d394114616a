//! What one anchor check found.

use serde::{Deserialize, Serialize};

use crate::alerts::Cause;
use crate::results::Figure;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub rows: u64,
    /// The worst first. There are none when the check passed.
    pub causes: Vec<Cause>,
    pub is_critical: bool,
    pub figures: Vec<Figure>,
}
