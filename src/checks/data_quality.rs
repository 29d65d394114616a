//! `data_quality`: values that are missing, unusable, impossible or stuck.

use std::f64::consts::SQRT_2;
use std::sync::Arc;

use super::quoting::Shape;
use super::words::{self, contrast, percent, some_of};
use super::{Family, Law, Listing, Measure, Rank, Reading, Scale, Scene, Sides, Signal, Story};
use crate::alerts::Kind;
use crate::profile::column::{Column, Flaw};

/// The input counts as broken once this much more of a column is unusable than is usual.
const BROKEN_SHARE: f64 = 0.2;
/// On the arcsine scale, a rise from nothing to 1%, or from 10% to 17%.
const LEAST_RISE: f64 = 0.2;

pub fn signals(index: usize, column: &Arc<Column>, reference: &[f64]) -> Vec<Signal> {
    let own = |signal: Signal, rank, family| Signal {
        least: LEAST_RISE,
        family,
        listing: Listing::Sparse,
        ..signal.of_column(index, &column.name, rank)
    };
    let flawed = |metric, flaw| own(up(metric, Flawed(column.clone(), flaw)), None, Some(Family::Share));
    let strangers = |metric| {
        own(up(metric, Strangers { column: column.clone(), index }), Some(Rank::Strangers), Some(Family::Share))
    };
    // Gaps that vanish have as a rule been filled with a value that the model never saw in their place.
    let gaps = column.read(reference).flawed(Flaw::Missing) / reference[0];
    let sides = if (0.01..0.95).contains(&gaps) { Sides::Both } else { Sides::Up };
    let mut signals =
        vec![Signal { sides, ..flawed("missing_share", Flaw::Missing) }, flawed("wrong_type_share", Flaw::WrongType)];
    if column.bins().is_none_or(|bins| bins.min < bins.max) {
        signals.push(Signal { weight: 4.0, ..own(up("stuck_share", Stuck(column.clone())), Some(Rank::Stuck), None) });
    }
    if column.bins().is_some() {
        signals.extend([flawed("infinite_share", Flaw::Infinite), strangers("out_of_range_share")]);
        let spike = Spike::new(column, reference).map(|spike| own(up("spike_share", spike), Some(Rank::Spike), None));
        signals.extend(spike.map(|spike| Signal { in_segments: false, ..spike }));
    } else {
        signals.extend([
            strangers("unseen_share"),
            own(up("vanished_share", Vanished(column.clone())), Some(Rank::Strangers), None),
        ]);
    }
    signals
}

fn up(metric: &'static str, measure: impl Measure + 'static) -> Signal {
    Signal::new(Kind::DataQuality, metric, Sides::Up, measure)
}

fn share_story(column: &Column, reading: &Reading, what: &str) -> Story {
    let usual = reading.scale.value(0.0);
    let sentence = format!("{} of values are {what} (usually {})", percent(reading.value), percent(usual));
    Story { critical: reading.value - usual >= BROKEN_SHARE, ..Story::of(&column.name, sentence) }
}

struct Flawed(Arc<Column>, Flaw);

impl Measure for Flawed {
    fn read(&self, window: &[f64], usual: &[f64]) -> Option<Reading> {
        Reading::share(
            self.0.read(window).flawed(self.1),
            window[0],
            self.0.read(usual).flawed(self.1) / usual[0],
            usual[0],
        )
    }

    fn explain(&self, scene: &Scene) -> Story {
        let what = match self.1 {
            Flaw::Missing if scene.reading.value == 1.0 => "missing: the column is gone",
            Flaw::Missing => "missing or NaN",
            Flaw::WrongType if self.0.centroid().is_some() => "not vectors of the reference's length",
            Flaw::WrongType if self.0.bins().is_some() => "not numbers",
            Flaw::WrongType => "lists or objects",
            Flaw::Infinite => "infinite",
        };
        share_story(&self.0, scene.reading, what)
    }
}

/// Values beyond the fences, or in categories that the reference lacks.
struct Strangers {
    column: Arc<Column>,
    index: usize,
}

impl Measure for Strangers {
    fn read(&self, window: &[f64], usual: &[f64]) -> Option<Reading> {
        let (now, usual) = (self.column.read(window), self.column.read(usual));
        let novelty = self.column.vocabulary().map_or(0.0, |vocabulary| vocabulary.novelty);
        Reading::share(
            now.strangers(),
            now.present(),
            (usual.strangers() / usual.present()).max(novelty),
            usual.present(),
        )
    }

    fn explain(&self, scene: &Scene) -> Story {
        let Some(bins) = self.column.bins() else {
            let what = format!("in unseen categories: {}", some_of(&(scene.unseen)().of(self.index)));
            return share_story(&self.column, scene.reading, &what);
        };
        let (cells, (min, max)) = (self.column.read(scene.window), contrast(bins.min, bins.max));
        let range = if bins.min == bins.max { format!("always {min}") } else { format!("{min} to {max}") };
        let is_below = 2.0 * cells.counts()[0] > cells.strangers();
        let beyond = cells.fine().and_then(|fine| if is_below { fine.first().copied() } else { fine.last().copied() });
        let mean = beyond.map(|bin| format!(", at {} on average", words::number(bin.mean))).unwrap_or_default();
        share_story(
            &self.column,
            scene.reading,
            &format!("{} the reference's range of {range}{mean}", if is_below { "below" } else { "above" }),
        )
    }
}

/// Every row has one value, which as a rule they do not.
struct Stuck(Arc<Column>);

impl Measure for Stuck {
    fn read(&self, window: &[f64], usual: &[f64]) -> Option<Reading> {
        let (now, usual) = (self.0.read(window), self.0.read(usual));
        let share = now.only_value().map(|bin| usual.counts()[bin] / usual.present());
        let (scale, law) = (Scale::Share { usual: share.unwrap_or(0.0) }, Law::Largest { factor: SQRT_2 });
        let value = if share.is_some() { 1.0 } else { 0.0 };
        (now.present() > 0.0 && usual.present() > 0.0)
            .then(|| Reading::new(value, scale, law, now.present(), usual.present()))
    }

    fn explain(&self, scene: &Scene) -> Story {
        let bin = self.0.read(scene.window).only_value().unwrap_or_default();
        let value = match self.0.vocabulary() {
            Some(vocabulary) => format!("\"{}\"", vocabulary.names[bin]),
            None if self.0.centroid().is_some() => "one vector".to_owned(),
            None if self.0.read(scene.window).fine().is_none() => "one value".to_owned(),
            None => words::number(Shape::of(&self.0, scene.window).quantile(0.5)),
        };
        let critical = 1.0 - scene.reading.scale.value(0.0) >= BROKEN_SHARE;
        Story { critical, ..Story::of(&self.0.name, format!("stuck on {value} in every event")) }
    }
}

/// The commonest category that the window lacks altogether.
struct Vanished(Arc<Column>);

impl Vanished {
    /// The absent categories with their usual shares, the commonest first.
    fn absent(&self, window: &[f64], usual: &[f64]) -> Vec<(&str, f64)> {
        let (now, usual) = (self.0.read(window), self.0.read(usual));
        let (names, rows) = (self.0.vocabulary().into_iter().flat_map(|vocabulary| &vocabulary.names), usual.present());
        let absent = names
            .zip(now.counts().iter().zip(usual.counts()))
            .filter(|(_, (now, usual))| **now == 0.0 && **usual > 0.0);
        let mut absent: Vec<_> = absent.map(|(name, (_, usual))| (name.as_str(), usual / rows)).collect();
        absent.sort_by(|a, b| b.1.total_cmp(&a.1));
        absent
    }
}

impl Measure for Vanished {
    fn read(&self, window: &[f64], usual: &[f64]) -> Option<Reading> {
        let (rows, usual_rows) = (self.0.read(window).present(), self.0.read(usual).present());
        let share = self.absent(window, usual).first().map_or(0.0, |&(_, share)| share);
        let (scale, law) = (Scale::Share { usual: 0.0 }, Law::Largest { factor: 1.5 });
        (rows > 0.0 && usual_rows > 0.0).then(|| Reading::new(share, scale, law, rows, usual_rows))
    }

    fn explain(&self, scene: &Scene) -> Story {
        // A category that would have come only a few times may be absent by chance.
        const EXPECTED_ROWS: f64 = 8.0;
        let mut absent = self.absent(scene.window, scene.usual);
        absent.retain(|&(_, share)| share * scene.reading.rows >= EXPECTED_ROWS || share == scene.reading.value);
        let (names, shares): (Vec<_>, Vec<_>) = absent.into_iter().unzip();
        let share: f64 = shares.iter().sum();
        let sentence = format!("{} vanished (usually {} of values)", some_of(&names), percent(share));
        Story { critical: share >= BROKEN_SHARE, ..Story::of(&self.0.name, sentence) }
    }
}

/// One value inside a continuous column's range is suddenly common, as when a default fills in for failed look-ups.
struct Spike {
    column: Arc<Column>,
    /// The reference's share of each fine bin, and whether the bin is narrow enough to stand for one value.
    bins: Vec<(f64, bool)>,
    rows: f64,
}

impl Spike {
    const FEWEST_BINS: usize = 64;
    const TAIL: f64 = 0.02;
    /// Drift raises many bins at once, so a spike must rise this many times as far as any other bin.
    const ALONE: f64 = 3.0;

    fn new(column: &Arc<Column>, reference: &[f64]) -> Option<Self> {
        let (fine, rows) = (column.read(reference).fine()?, column.read(reference).present());
        let is_continuous =
            column.centroid().is_none() && fine.iter().filter(|bin| bin.count > 0.0).count() >= Self::FEWEST_BINS;
        let bins = fine.iter().scan(0.0, |below: &mut f64, bin| {
            let (share, is_inner) = (bin.count / rows, (Self::TAIL..1.0 - Self::TAIL).contains(below));
            *below += share;
            Some((share, is_inner && share < 2.0 * Self::TAIL))
        });
        is_continuous.then(|| Self { column: column.clone(), bins: bins.collect(), rows })
    }

    /// The bin that stands out, with its share.
    fn find(&self, window: &[f64]) -> Option<(usize, f64)> {
        let cells = self.column.read(window);
        let (per_row, mut top, mut runner_up) = (1.0 / cells.present(), (0, 0.0), 0.0_f64);
        for (bin, (count, &(usual, _))) in cells.fine_counts()?.zip(&self.bins).enumerate() {
            let rise = count * per_row - usual;
            runner_up = runner_up.max(rise.min(top.1));
            top = if rise > top.1 { (bin, rise) } else { top };
        }
        let (usual, is_narrow) = self.bins[top.0];
        (is_narrow && top.1 > Self::ALONE * runner_up).then_some((top.0, usual + top.1))
    }
}

impl Measure for Spike {
    fn read(&self, window: &[f64], _: &[f64]) -> Option<Reading> {
        const CYCLE: f64 = 0.2;
        let rows = Some(self.column.read(window).present()).filter(|&rows| rows > 0.0)?;
        let (usual, share) = self.find(window).map_or((0.0, 0.0), |(bin, share)| (self.bins[bin].0, share));
        Some(Reading {
            cycle: CYCLE,
            ..Reading::new(share, Scale::Share { usual }, Law::Largest { factor: 1.15 }, rows, self.rows)
        })
    }

    fn explain(&self, scene: &Scene) -> Story {
        let bin = self.find(scene.window).map_or(0, |(bin, _)| bin);
        let value = self.column.read(scene.window).fine().map_or(f64::NAN, |fine| fine[bin].mean);
        share_story(&self.column, scene.reading, &format!("about {}", words::number(value)))
    }
}
