//! Sets a model's versions side by side.
