//! The stages of the pipeline. They do no I/O and are handed their time, so `run` can put Kafka between them and
//! `backtest` can call them directly.

pub mod clock;
mod counts;
mod episode;
mod evaluate;
mod fold;
mod follow_up;
mod grading;
mod grid;
pub mod history;
mod intake;
mod message;
mod monitor;
mod panes;
mod plan;
mod replay;
mod roster;
mod shelf;
mod state;
mod stored_view;
mod view;

pub use counts::{Counts, LabelOutcome, Limit};
pub use episode::Episode;
pub use evaluate::Evaluator;
pub use fold::Folder;
pub use follow_up::{FollowUp, Notice, Report};
pub use grid::{Grid, Level, Series};
pub use intake::Intake;
pub use message::{Message, Part, Sheet};
pub use monitor::{Check, Monitor, Times};
pub use panes::Panes;
pub use plan::{Edition, Plan, Plans, Timeline};
pub use replay::{Lane, Replay};
pub use state::StateKey;
pub use view::{Cadence, VersionView, View};
