//! The engine's stages on Kafka's consumer groups and transactions.

mod admin;
mod bookmarks;
mod chunks;
mod client;
mod dead_letters;
mod errands;
mod evaluate;
mod feed;
mod fold;
mod formats;
mod join;
mod member;
mod notes;
mod outbox;
mod plans;
mod publish;
mod range;
mod reader;
mod registry;
mod rights;
mod sample;
mod service;
mod topics;
mod trouble;
mod validator;
mod verdicts;
mod views;

pub use client::{Cluster, check_property};
pub use formats::{Format, Formats};
pub use publish::{publish_profile, window_bytes};
pub use range::{Extract, Selection};
pub use rights::Inspector;
pub use sample::{Sampled, latest_records};
pub use service::{Options, run};
pub use topics::{Topics, Wanted};
pub use validator::{Rehearsal, Validator};
