//! The figures that are watched, with a file for each kind of alert.
//!
//! A check contributes [`Signal`]s. Each reads one figure from a window and from what is usual, and says how that
//! figure scatters by chance. Thresholds, natural variation and verdicts are the same for all, and are left to the
//! [`judge`](crate::judge).

mod calibration;
mod confidence;
mod data_quality;
mod drift;
mod multivariate;
mod performance;
mod quoting;
mod reading;
mod signal;
pub mod traffic;
pub mod words;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::drift::{Method, with_sides};
pub use self::reading::{Inflation, Law, Noise, Reading, Scale};
pub use self::signal::*;
use crate::config::{BadSetting, ModelConfig};
use crate::profile::{Basis, find_column};
use crate::quality::Scorecard;
use crate::stats::distance;
use crate::summary::{Packed, floats};

/// With fewer rows than this a window is not judged.
pub const FEWEST_ROWS: f64 = 20.0;

/// The columns whose drift one chosen distance decides.
pub type Methods = BTreeMap<usize, Method>;

/// Signals of single columns come first, because those that follow allow for how far their columns moved.
pub fn drift_signals(basis: &Basis, reference: &Packed, methods: &Methods) -> Vec<Signal> {
    let reference: Arc<[f64]> = floats(&reference.unpack(basis.shape.whole)).into();
    let mut signals = Vec::new();
    for (index, column) in basis.columns.iter().enumerate() {
        signals.extend(drift::signals(index, column, methods.get(&index), &reference));
        signals.extend(data_quality::signals(index, column, &reference));
    }
    signals.extend(basis.confidence.iter().flat_map(confidence::signals));
    signals.extend(basis.scorecard.iter().flat_map(performance::estimated));
    // How a column goes with one that defines segments is watched, and named better, in those segments.
    let is_segmented =
        |signal: &Signal| basis.segmentations().any(|(_, segments)| signal.columns.contains(&segments[0].column));
    let joint = basis.groups.iter().flat_map(|group| multivariate::signals(group, &basis.columns));
    signals.extend(joint.filter(|signal| !is_segmented(signal)));
    signals
}

/// The signals of a summary of labels.
pub fn label_signals(scorecard: &Arc<Scorecard>) -> Vec<Signal> {
    performance::realized(scorecard).into_iter().chain(calibration::signals(scorecard)).collect()
}

fn method(basis: &Basis, column: &str, name: &str, threshold: Option<f64>) -> Result<(usize, Method), BadSetting> {
    let index =
        find_column(basis.columns.iter().map(|column| column.name.as_str()), column, format!("columns.{column}"))?;
    let applies = |distance: &&distance::Distance| !distance.numeric_only || basis.columns[index].bins().is_some();
    let unfit = || {
        BadSetting::new(
            format!("columns.{column}.method"),
            format!("{name} needs numbers, and `{column}` is categorical; use jensen_shannon"),
        )
    };
    Ok((index, Method { distance: distance::named(name).filter(applies).ok_or_else(unfit)?, threshold }))
}

/// The methods whose thresholds a profile learns.
pub fn learned_methods(basis: &Basis, names: &BTreeMap<String, String>) -> Result<Methods, BadSetting> {
    names.iter().map(|(column, name)| method(basis, column, name, None)).collect()
}

/// Every method that a model's settings choose for a column of this basis.
pub fn chosen_methods(basis: &Basis, model: &ModelConfig) -> Result<Methods, BadSetting> {
    let chosen = model.columns.iter().filter(|(_, settings)| settings.method.is_some() || settings.threshold.is_some());
    let known = chosen.filter(|(name, _)| basis.columns.iter().any(|column| column.name == **name));
    let default = distance::jensen_shannon::DISTANCE.name;
    known
        .map(|(name, settings)| method(basis, name, settings.method.as_deref().unwrap_or(default), settings.threshold))
        .collect()
}
