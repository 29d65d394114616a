//! Pairs each label with its prediction, by id.
//!
//! Predictions and labels arrive in one order, that of a partition of the join topic. The store keeps each id's first
//! label, and its first prediction from each version, with their positions. A pair is tallied exactly when the later of
//! the two is processed. That stays right when the store is ahead of what was committed, so the store is
//! only a cache.

mod entry;
mod joiner;
pub mod store;

pub use entry::{Entries, Entry, Prediction};
pub use joiner::{Joiner, Ledger, sampling_level};

/// The position of a record's first entry. A record holds fewer than a million.
pub fn first_position(offset: i64) -> u64 {
    (offset as u64) << 20
}
