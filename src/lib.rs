//! driftline watches machine-learning models in production. `docs/architecture.md` says how the modules fit together.

pub mod alerts;
pub mod anchor;
pub mod blindness;
pub mod checks;
pub mod cli;
pub mod codec;
pub mod config;
pub mod endpoint;
pub mod engine;
pub mod input;
pub mod join;
pub mod judge;
pub mod kafka;
pub mod limits;
pub mod output;
pub mod profile;
pub mod quality;
pub mod results;
pub mod schemas;
pub mod secrets;
pub mod shop;
pub mod stats;
pub mod summary;
pub mod time;
pub mod web;
