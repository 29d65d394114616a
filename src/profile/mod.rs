//! What is learned from a reference, once: how to summarise events, and what normal summaries look like.

mod basis;
pub mod bins;
mod build;
mod cells;
pub mod centroid;
pub mod column;
pub mod confidence;
pub mod cycle;
pub mod group;
mod inputs;
mod recipe;
mod reference;
mod replay;
mod selection;
mod store;
pub mod track;
pub mod vocabulary;

use serde::{Deserialize, Serialize};

pub use self::basis::{Basis, Encoded, Segment, Shape};
pub(crate) use self::build::find_column;
pub use self::build::labelled_scores;
pub use self::inputs::sort_classes;
pub use self::recipe::Recipe;
pub use self::store::identify;
use self::track::{Activity, Track};

#[derive(Debug, Serialize, Deserialize)]
pub struct Profile {
    /// Names the reference and the recipe together. Summaries add up only within one id.
    pub id: u64,
    pub recipe: Recipe,
    pub basis: Basis,
    /// The normal state of the summaries that `basis` makes.
    pub drift: Track,
    /// The normal state of its summaries of labels, if quality is watched.
    pub labels: Option<Track>,
    /// When events come, if the reference has timestamps.
    pub activity: Option<Activity>,
    /// What the user should know about the reference.
    pub notes: Vec<String>,
}

impl Profile {
    pub fn rows(&self) -> i64 {
        self.drift.reference.rows()
    }
}
