//! Pure mathematics, with a file for each method.

pub mod boost;
pub mod calibration;
pub mod distance;
pub mod isotonic;
pub mod moments;
pub mod normal;
pub mod onset;
pub mod pca;
pub mod platt;
pub mod products;
pub mod sequence;

/// The median, or `None` of nothing. Reorders `values`.
pub fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some((values[(values.len() - 1) / 2] + upper) / 2.0)
}

/// The value below which `share` of the `sorted` values lie, without interpolation.
pub fn quantile(sorted: &[f64], share: f64) -> Option<f64> {
    sorted.get(((sorted.len() as f64 * share) as usize).min(sorted.len().checked_sub(1)?)).copied()
}

/// `part / whole`, which is undefined when there is no whole.
pub fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
