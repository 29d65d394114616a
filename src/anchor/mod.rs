//! The anchor check: a fixed set of rows, sent to a deployed model and compared with what it once answered.

mod outcome;

pub use outcome::Outcome;
