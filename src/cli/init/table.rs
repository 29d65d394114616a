//! A sample of a file, column by column, with nothing yet known of what the columns mean.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::config::{ColumnConfig, ModelConfig, Role, Task};
use crate::input::file::{self, Item};
use crate::input::survey::{Content, own_columns};
use crate::input::{Batch, Input, Sample, Schema, Type, value};
use crate::time::{self, Millis, YEAR};

const SAMPLE_ROWS: usize = 100_000;
const SAMPLE_VALUES: usize = 4_000_000;

pub struct Table {
    pub columns: Vec<Column>,
    pub rows: u64,
    /// The file's rows for each one of the sample.
    pub thinning: f64,
}

pub struct Column {
    pub path: String,
    pub content: Content,
    /// A value for each row, in the one that suits the content. Lists have neither.
    pub numbers: Vec<f64>,
    pub texts: Vec<Option<String>>,
    /// The rows that have a value, and how many different ones.
    pub present: usize,
    pub distinct: usize,
}

impl Table {
    pub fn read(path: &Path) -> Result<Self> {
        let files = file::open(path)?;
        let survey = files.survey()?;
        let kept: Vec<_> = own_columns(&survey).collect();
        ensure!(!kept.is_empty(), "{} holds no rows with named columns", files.name);

        // Each column is read under a name that no role or other column can have.
        let (mut reading, name) = (ModelConfig::new("", Task::None), |index: usize| format!("\0{index}"));
        reading.fields = Role::ALL.into_iter().map(|role| (role, format!("\0{}", role.name()))).collect();
        let mut inputs = Vec::new();
        for (index, (path, content)) in kept.iter().enumerate() {
            reading.columns.insert(name(index), ColumnConfig { field: Some(path.clone()), ..ColumnConfig::default() });
            inputs.push(Input {
                name: name(index),
                kind: if *content == Content::Numbers { Type::Number } else { Type::Category },
            });
        }
        let schema = Schema::new(&reading, inputs);
        let mut sample = Sample::new(&schema, SAMPLE_ROWS, SAMPLE_VALUES);
        files.read(&[Arc::new(schema)], &mut |item| {
            if let Item::Batch(_, batch) = item {
                sample.add(batch);
            }
            Ok(())
        })?;
        ensure!(sample.rows > 0, "{} holds no rows", files.name);
        let column = |(index, (path, content)): (usize, &&(String, Content))| {
            Column::gather(path, *content, &sample.batches, &name(index))
        };
        Ok(Self {
            columns: kept.iter().enumerate().map(column).collect(),
            rows: sample.seen,
            thinning: sample.seen as f64 / sample.rows as f64,
        })
    }

    pub fn column(&self, path: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.path == path)
    }

    pub fn keep_rows(&mut self, keep: &[bool]) {
        fn kept<T>(values: Vec<T>, keep: &[bool]) -> Vec<T> {
            values.into_iter().zip(keep).filter_map(|(value, &keep)| keep.then_some(value)).collect()
        }
        let filtered = |all: Column| Column::new(all.path, all.content, kept(all.numbers, keep), kept(all.texts, keep));
        self.columns = std::mem::take(&mut self.columns).into_iter().map(filtered).collect();
    }
}

impl Column {
    fn gather(path: &str, content: Content, batches: &[Batch], name: &str) -> Self {
        let numbers = batches.iter().filter_map(|batch| batch.numbers(name)).flatten().copied().collect();
        let has_texts = !matches!(content, Content::Vectors(_) | Content::Lists | Content::Other);
        let texts = batches.iter().filter_map(|batch| batch.categories(name).filter(|_| has_texts)).flat_map(|texts| {
            texts.codes.values().iter().map(|&code| texts.name(code).map(|text| value::category(text).to_owned()))
        });
        Self::new(path.to_owned(), content, numbers, texts.collect())
    }

    fn new(path: String, content: Content, numbers: Vec<f64>, texts: Vec<Option<String>>) -> Self {
        let mut column = Self { path, content, numbers, texts, present: 0, distinct: 0 };
        let (mut finite, counts): (Vec<_>, _) = (column.finite().collect(), column.counts());
        finite.sort_unstable_by(f64::total_cmp);
        let present = finite.len() + counts.iter().map(|(_, rows)| rows).sum::<usize>();
        finite.dedup();
        (column.present, column.distinct) = (present, finite.len() + counts.len());
        column
    }

    pub fn finite(&self) -> impl Iterator<Item = f64> + Clone {
        self.numbers.iter().copied().filter(|number| number.is_finite())
    }

    /// Each text and its rows, the commonest first.
    pub fn counts(&self) -> Vec<(&str, usize)> {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        self.texts.iter().flatten().for_each(|text| *counts.entry(text).or_default() += 1);
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_unstable_by_key(|&(text, rows)| (std::cmp::Reverse(rows), text));
        counts
    }

    pub fn is_whole(&self) -> bool {
        self.content == Content::Numbers && self.finite().all(|number| number.fract() == 0.0)
    }

    pub fn is_probability(&self) -> bool {
        let digits = self.texts.iter().flatten().map(|text| value::number_from_text(text.as_bytes()));
        self.present > 0 && self.finite().chain(digits).all(|number| (0.0..=1.0).contains(&number))
    }

    pub fn is_unique(&self) -> bool {
        self.present > 0 && 100 * self.distinct >= 99 * self.present
    }

    /// Each row's time, if nearly all that have a value hold one. An epoch number must lie in this century.
    pub fn times(&self) -> Option<Vec<Option<Millis>>> {
        let is_epoch = matches!(self.content, Content::Numbers | Content::Digits);
        let is_plausible = |time: &Millis| !is_epoch || (30 * YEAR..130 * YEAR).contains(time);
        let parsed = self.texts.iter().map(|text| time::parse(text.as_ref()?));
        let all = self.numbers.iter().map(|&number| time::from_epoch(number)).chain(parsed);
        let could_be = is_epoch || matches!(self.content, Content::Dates | Content::Instants);
        let times: Vec<_> = all.take_while(|_| could_be).map(|time| time.filter(is_plausible)).collect();
        (self.present > 0 && 20 * times.iter().flatten().count() >= 19 * self.present).then_some(times)
    }

    /// The words of the last part of its path, in lower case.
    pub fn words(&self) -> Vec<String> {
        words(self.path.rsplit('.').next().unwrap_or_default())
    }

    pub fn ends_in(&self, endings: &[&str]) -> bool {
        self.words().last().is_some_and(|last| endings.contains(&last.as_str()))
    }

    pub fn parent(&self) -> &str {
        self.path.rsplit_once('.').map_or("", |(parent, _)| parent)
    }
}

/// `modelVersion` and `model_version` as `model` and `version`.
pub fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower) = (String::new(), false);
    for letter in name.chars() {
        spaced.extend((follows_lower && letter.is_uppercase()).then_some(' '));
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
        follows_lower = letter.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Whether the values rise through the file and never come back, as a counter's or a year's do.
pub fn keeps_rising(values: &[f64]) -> bool {
    const STRETCHES: usize = 50;
    let lag = values.len().div_ceil(STRETCHES).max(1);
    let falls = values.iter().zip(values.iter().skip(lag)).filter(|(earlier, later)| later < earlier).count();
    let highest_at_first = values.iter().take(lag).copied().fold(f64::NEG_INFINITY, f64::max);
    !values.is_empty()
        && 100 * falls <= values.len()
        && values.iter().rev().take(lag).all(|&last| last > highest_at_first)
}
