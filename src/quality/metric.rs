//! What is known of each quality metric, apart from how it is computed.

/// A metric's value, and how precisely a sample gives it.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    pub value: f64,
    /// Its sampling variance is `variance / rows`.
    pub rows: f64,
    pub variance: f64,
    /// How far it is from a perfect model's.
    pub gap: f64,
}

impl Score {
    /// A figure from 0 to 1 that varies at most like a share of this many rows.
    pub fn share(value: f64, rows: f64) -> Self {
        Self { value, rows, variance: value * (1.0 - value), gap: 1.0 - value }
    }

    /// The mean of a loss, from the sums of it and of its square.
    pub fn loss(sum: f64, squares: f64, rows: f64) -> Option<Self> {
        let value = crate::stats::ratio(sum, rows)?;
        Some(Self { value, rows, variance: (squares / rows - value * value).max(0.0), gap: value })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Better {
    Higher,
    Lower,
    NearerZero,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// The one that an alert prefers to quote.
    Headline,
    Decides,
    /// It also moves with the share of each class, so it must move further to alert.
    FollowsMix,
    /// Another metric says the same.
    Describes,
}

#[derive(Debug)]
pub struct Metric {
    pub name: &'static str,
    /// The name of its estimate, if it has one.
    pub estimated: Option<&'static str>,
    /// The name of that estimate's interval.
    pub band: &'static str,
    pub words: &'static str,
    pub better: Better,
    pub role: Use,
}

/// A metric, which `estimated` gives an estimate too.
macro_rules! metric {
    ($name:literal, $words:literal, $better:ident, $role:ident) => {
        $crate::quality::metric::Metric {
            name: $name,
            estimated: None,
            band: "",
            words: $words,
            better: $crate::quality::metric::Better::$better,
            role: $crate::quality::metric::Use::$role,
        }
    };
    ($name:literal, $words:literal, $better:ident, $role:ident, estimated) => {
        $crate::quality::metric::Metric {
            estimated: Some(concat!("estimated_", $name)),
            band: concat!("estimated_", $name, "_band"),
            ..metric!($name, $words, $better, $role)
        }
    };
}
pub(super) use metric;
