//! Distances between a column's distribution in the reference and in a window.

pub mod chi_squared;
pub mod hellinger;
pub mod jensen_shannon;
pub mod kolmogorov_smirnov;
pub mod l_infinity;
pub mod psi;
pub mod wasserstein;

pub static ALL: [&Distance; 7] = [
    &jensen_shannon::DISTANCE,
    &hellinger::DISTANCE,
    &kolmogorov_smirnov::DISTANCE,
    &wasserstein::DISTANCE,
    &chi_squared::DISTANCE,
    &l_infinity::DISTANCE,
    &psi::DISTANCE,
];

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|distance| distance.name)
}

pub fn named(name: &str) -> Option<&'static Distance> {
    ALL.into_iter().find(|distance| distance.name == name)
}

pub struct Distance {
    pub name: &'static str,
    pub numeric_only: bool,
    /// `None` when the method does not apply to the column. Neither side is empty.
    compute: fn(&Comparison) -> Option<f64>,
    /// The distance is about `unit × shift^power` for a small shift in standard deviations. That puts all methods
    /// on the scale on which thresholds are learned.
    pub unit: fn(&Comparison) -> f64,
    pub power: f64,
}

impl Distance {
    /// `None` when a side is empty or the method does not apply.
    pub fn between(&self, sides: &Comparison) -> Option<f64> {
        let (reference, window) = sides.totals();
        if reference > 0.0 && window > 0.0 { (self.compute)(sides).filter(|value| value.is_finite()) } else { None }
    }
}

/// Counts over the same coarse bins or categories, and for a numeric column over the fine bins too.
pub struct Comparison<'a> {
    pub reference: &'a [f64],
    pub window: &'a [f64],
    pub fine: Option<(&'a [Bin], &'a [Bin])>,
}

/// One fine bin. The outer two reach to infinity.
#[derive(Clone, Copy, Debug)]
pub struct Bin {
    pub lower: f64,
    pub upper: f64,
    pub count: f64,
    /// The mean of its values.
    pub mean: f64,
}

impl Bin {
    /// The mean of the bin in which this share of the rows is reached.
    pub fn quantile(bins: &[Self], share: f64) -> Option<f64> {
        let mut left = share * bins.iter().map(|bin| bin.count).sum::<f64>();
        let reached = bins.iter().filter(|bin| bin.count > 0.0).find(|bin| {
            left -= bin.count;
            left <= 0.0
        });
        reached.map(|bin| bin.mean)
    }
}

impl Comparison<'_> {
    pub fn totals(&self) -> (f64, f64) {
        (self.reference.iter().sum(), self.window.iter().sum())
    }

    /// Each bin's share of the reference and of the window.
    pub fn shares(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        let (m, n) = self.totals();
        self.reference.iter().zip(self.window).map(move |(p, q)| (p.max(0.0) / m, q / n))
    }

    /// Each fine bin on both sides, with the counts made shares.
    fn fine_shares(&self) -> Option<impl Iterator<Item = (Bin, Bin)>> {
        let (reference, window) = self.fine?;
        let total = |bins: &[Bin]| bins.iter().map(|bin| bin.count).sum::<f64>();
        let (m, n) = (total(reference), total(window));
        Some(
            reference
                .iter()
                .zip(window)
                .map(move |(&p, &q)| (Bin { count: p.count / m, ..p }, Bin { count: q.count / n, ..q })),
        )
    }
}
