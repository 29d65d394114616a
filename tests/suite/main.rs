//! The integration tests, as one binary so that they link once and share one broker.

mod advice;
mod anchor;
mod awkward;
#[path = "../kafka/broker.rs"]
mod broker;
mod commands;
mod config;
mod decoding;
mod export;
mod fast_paths;
mod figures;
mod fuzzed;
mod incidents;
mod inputs;
mod join;
mod kafka;
mod labels;
mod merging;
mod page;
mod review;
mod schedules;
mod schemas;
mod stored;
mod support;
mod traffic;
mod versions;
