//! Predictions and labels as the join carries and stores them. Ids travel only as hashes.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::codec::stable_hash;
use crate::time::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// The hash of the model and the id, with the lowest bit set for a label.
    pub key: u64,
    /// Of the prediction, or of the label's arrival.
    pub time: Millis,
    pub body: &'a [u8],
}

/// The body of a prediction.
#[derive(Debug, PartialEq)]
pub struct Prediction<'a> {
    pub profile: u64,
    pub version: &'a str,
    /// The segments that it is in.
    pub slices: Vec<usize>,
    pub answer: Vec<f64>,
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*taken)
}

fn take_counted<'a>(bytes: &mut &'a [u8], size: usize) -> Option<&'a [u8]> {
    let length = size * usize::from(u16::from_le_bytes(take(bytes)?));
    bytes.split_off(..length)
}

fn numbers(bytes: &[u8]) -> Vec<f64> {
    bytes.as_chunks().0.iter().map(|&number| f64::from_le_bytes(number)).collect()
}

impl<'a> Entry<'a> {
    pub fn is_label(&self) -> bool {
        self.key & 1 == 1
    }

    /// The same for a prediction and its label.
    pub fn id(&self) -> u64 {
        self.key >> 1
    }

    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&self.key.to_le_bytes());
        bytes.extend_from_slice(&self.time.to_le_bytes());
        bytes.extend_from_slice(&(self.body.len() as u16).to_le_bytes());
        bytes.extend_from_slice(self.body);
    }

    /// Takes one entry off the front of `bytes`.
    #[inline]
    pub fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        Some(Self {
            key: u64::from_le_bytes(take(bytes)?),
            time: Millis::from_le_bytes(take(bytes)?),
            body: take_counted(bytes, 1)?,
        })
    }

    /// Of a prediction.
    pub fn version(&self) -> Option<&'a [u8]> {
        take_counted(&mut self.body.get(size_of::<u64>()..).filter(|_| !self.is_label())?, 1)
    }

    pub fn truth(&self) -> Vec<f64> {
        numbers(self.body)
    }

    pub fn prediction(&self) -> Option<Prediction<'a>> {
        let mut bytes = self.body;
        let profile = u64::from_le_bytes(take(&mut bytes)?);
        let version = std::str::from_utf8(take_counted(&mut bytes, 1)?).ok()?;
        let slices =
            take_counted(&mut bytes, 2)?.as_chunks().0.iter().map(|&slice| u16::from_le_bytes(slice).into()).collect();
        Some(Prediction { profile, version, slices, answer: numbers(bytes) })
    }
}

/// Entries of one model, back to back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entries {
    pub model: String,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    #[serde(skip)]
    body: Vec<u8>,
    #[serde(skip)]
    seed: u64,
}

impl Entries {
    pub fn new(model: &str) -> Self {
        Self { model: model.to_owned(), seed: stable_hash(model), ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    fn push(&mut self, id: &str, is_label: bool, time: Millis, numbers: &[f64]) {
        numbers.iter().for_each(|number| self.body.extend_from_slice(&number.to_le_bytes()));
        let key = xxh3_64_with_seed(id.as_bytes(), self.seed) & !1 | u64::from(is_label);
        Entry { key, time, body: &self.body }.write(&mut self.bytes);
        self.body.clear();
    }

    pub fn push_label(&mut self, id: &str, time: Millis, truth: &[f64]) {
        self.push(id, true, time, truth);
    }

    pub fn push_prediction(
        &mut self,
        id: &str,
        time: Millis,
        (profile, version): (u64, &str),
        slices: &[u16],
        answer: &[f64],
    ) {
        self.body.extend_from_slice(&profile.to_le_bytes());
        self.body.extend_from_slice(&(version.len() as u16).to_le_bytes());
        self.body.extend_from_slice(version.as_bytes());
        self.body.extend_from_slice(&(slices.len() as u16).to_le_bytes());
        slices.iter().for_each(|slice| self.body.extend_from_slice(&slice.to_le_bytes()));
        self.push(id, false, time, answer);
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut bytes = self.bytes.as_slice();
        std::iter::from_fn(move || Entry::read(&mut bytes))
    }

    /// Deals the entries over lanes by id, keeping their order, in pieces of about `most_bytes` at most.
    pub fn deal(&self, lanes: usize, most_bytes: usize) -> Vec<(usize, Self)> {
        let (mut open, mut full) = (vec![Self::new(&self.model); lanes], Vec::new());
        for entry in self.iter() {
            let lane = entry.id() as u32 as usize % lanes;
            entry.write(&mut open[lane].bytes);
            if open[lane].bytes() >= most_bytes {
                full.push((lane, std::mem::replace(&mut open[lane], Self::new(&self.model))));
            }
        }
        full.extend(open.into_iter().enumerate().filter(|(_, entries)| entries.bytes() > 0));
        full
    }
}
