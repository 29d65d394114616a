//! The review queue: a sample of doubtful predictions, the verdicts of a validator or a person on them, and how often
//! those agree with the model.
//!
//! The sample is biased on purpose, so nothing here reaches the tallies of realized performance.

mod agreement;
mod item;
mod pick;
mod queue;
mod sample;
mod verdict;

pub use agreement::{Agreements, Look};
pub use item::{Doubt, Item, Position};
pub use pick::Picker;
pub use queue::{Entry, ItemName, Queue};
pub use sample::Sample;
pub use verdict::{Correction, Referee, Verdict, fields_of};
