//! The engine's stages on Kafka's consumer groups and transactions.

mod chunks;
mod client;
mod evaluate;
mod fold;
mod join;
mod member;
mod outbox;
mod plans;
mod reader;
mod service;
mod topics;

pub use client::{Cluster, check_property};
pub use service::{Options, run};
pub use topics::Topics;
