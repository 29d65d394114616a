//! Findings become incidents that fire, update and resolve.

pub mod impact;
mod incidents;
mod message;

pub use incidents::{Concern, Incidents, Occasion};
pub use message::*;
