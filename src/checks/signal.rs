//! One watched figure, and how its alerts are to be treated.

use std::sync::Arc;

use super::{FEWEST_ROWS, Inflation, Law, Reading};
use crate::alerts::Kind;
use crate::codec::stable_hash;
use crate::summary::Unseen;

/// The least effect that alerts, in standard deviations of one row. It lies between the shift of 0.1 that must
/// never alert and the shift of 0.3 that must.
pub const LEAST_EFFECT: f64 = 0.16;

pub trait Measure: Send + Sync {
    /// Compares the cells of one slice. `None` when the figure is undefined.
    fn read(&self, window: &[f64], usual: &[f64]) -> Option<Reading>;
    fn explain(&self, scene: &Scene) -> Story;

    /// Says that the model's quality is normal, if this is the figure to say it by.
    fn reassure(&self, _: &Reading) -> Option<String> {
        None
    }
}

/// A reading that is to be put in words, with what it was read from.
pub struct Scene<'a> {
    pub reading: &'a Reading,
    pub window: &'a [f64],
    pub usual: &'a [f64],
    pub unseen: &'a dyn Fn() -> Unseen,
}

pub struct Story {
    /// At most two.
    pub columns: Vec<String>,
    pub sentence: String,
    /// Whether the model's input is broken or its results are hurt.
    pub critical: bool,
}

impl Story {
    pub fn of(column: &str, what: String) -> Self {
        Self { columns: vec![column.to_owned()], sentence: format!("{column}: {what}"), critical: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sides {
    Up,
    Down,
    Both,
}

impl Sides {
    pub fn directions(self) -> &'static [f64] {
        match self {
            Self::Up => &[1.0],
            Self::Down => &[-1.0],
            Self::Both => &[-1.0, 1.0],
        }
    }
}

/// Signals that bursts inflate alike, and that can therefore pool what they learn about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Mean,
    Square,
    Joint,
    Divergence,
    Share,
    Quality,
}

/// One change in a column shows in several of its signals. The most telling names the fault, and keeps those of
/// another kind from opening a second incident.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Stuck,
    Spike,
    Moved,
    Strangers,
    Shape,
}

/// When a signal has a row in the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Always,
    /// In a segment, only when it is not zero.
    Sparse,
    /// Only the worst of the neighbouring signals with the same metric and label.
    Worst,
}

pub struct Signal {
    /// Names it in stored profiles and state.
    pub key: u64,
    /// Shared by the signals that one fault disturbs together. They make one cause, and recover together.
    pub subject: u64,
    pub kind: Kind,
    pub metric: &'static str,
    /// The `column` of its results.
    pub label: Option<Arc<str>>,
    /// The column that it is about, or the two.
    pub columns: Vec<usize>,
    /// The columns whose own drift would explain it, and how far each standard deviation of that may move it.
    pub explained_by: Vec<usize>,
    pub leeway: f64,
    pub sides: Sides,
    pub least: f64,
    /// A threshold that the user gave, in the metric's units.
    pub fixed: Option<f64>,
    pub fewest_rows: f64,
    /// `None` takes its inflation from its column.
    pub family: Option<Family>,
    pub rank: Option<Rank>,
    /// Scales its place among the causes.
    pub weight: f64,
    pub listing: Listing,
    /// One that does not only describes, and carries the verdict on its kind.
    pub decides: bool,
    pub in_whole: bool,
    pub in_segments: bool,
    pub measure: Box<dyn Measure>,
}

impl Signal {
    /// A signal of the whole model, such as its confidence.
    pub fn new(kind: Kind, metric: &'static str, sides: Sides, measure: impl Measure + 'static) -> Self {
        Self {
            key: stable_hash(metric),
            subject: stable_hash(kind.name()),
            kind,
            metric,
            label: None,
            columns: Vec::new(),
            explained_by: Vec::new(),
            leeway: 0.0,
            sides,
            least: LEAST_EFFECT,
            fixed: None,
            fewest_rows: FEWEST_ROWS,
            family: None,
            rank: None,
            weight: 1.0,
            listing: Listing::Always,
            decides: true,
            in_whole: true,
            in_segments: true,
            measure: Box::new(measure),
        }
    }

    /// A figure of the whole model that decides nothing.
    pub fn describing(
        kind: Kind,
        metric: &'static str,
        label: Option<&str>,
        value: impl Fn(&[f64]) -> Option<f64> + Send + Sync + 'static,
    ) -> Self {
        let key = stable_hash(format!("{metric}/{}", label.unwrap_or_default()));
        Self {
            key,
            label: label.map(Arc::from),
            decides: false,
            in_segments: false,
            ..Self::new(kind, metric, Sides::Both, Described(value))
        }
    }

    /// Makes it a signal of one column. Those with a rank are about its values, and the others about their absence.
    pub fn of_column(self, index: usize, name: &str, rank: Option<Rank>) -> Self {
        let key = stable_hash(format!("{}/{name}", self.metric));
        Self {
            key,
            subject: column_subject(name, rank.is_some()),
            label: Some(name.into()),
            columns: vec![index],
            rank,
            ..self
        }
    }

    pub fn suffices(&self, reading: &Reading, inflation: Inflation) -> bool {
        // A mean of a handful of bursts follows no law, however many rows they have. A count does.
        let bursts = reading.rows / (inflation.live * inflation.peak);
        let has_bursts =
            matches!(reading.law, Law::Share { .. } | Law::Largest { .. }) || 2.5 * bursts >= self.fewest_rows;
        has_bursts && reading.rows >= self.fewest_rows && reading.usual_rows >= FEWEST_ROWS / 2.0
    }

    pub fn is_joint(&self) -> bool {
        !self.explained_by.is_empty()
    }
}

pub fn column_subject(name: &str, about_values: bool) -> u64 {
    stable_hash(format!("{}/{name}", if about_values { "values" } else { "flaws" }))
}

struct Described<F>(F);

impl<F: Fn(&[f64]) -> Option<f64> + Send + Sync> Measure for Described<F> {
    fn read(&self, window: &[f64], _: &[f64]) -> Option<Reading> {
        self.0(window).map(Reading::unjudged)
    }

    fn explain(&self, scene: &Scene) -> Story {
        Story { columns: Vec::new(), sentence: super::words::number(scene.reading.value), critical: false }
    }
}
