//! Sets a model's versions side by side. `docs/versions.md` says how, in plain terms.

mod comparison;
mod measures;
mod trials;

pub use comparison::{Comparison, Contrast, Pairing};
pub use measures::{Readings, of_events, of_labels};
pub use trials::{Arm, Trials};
