//! A summary as it is stored and sent: its cells as zigzag varints, with each run of zeros as a zero and its length.

use serde::{Deserialize, Serialize};

use super::Unseen;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packed {
    #[serde(with = "serde_bytes")]
    cells: Vec<u8>,
    #[serde(default, skip_serializing_if = "Unseen::is_empty")]
    unseen: Unseen,
}

impl Packed {
    pub fn new(cells: &[i64], unseen: Unseen) -> Self {
        Self::from_entries(cells.iter().copied().enumerate(), unseen)
    }

    fn from_entries(entries: impl Iterator<Item = (usize, i64)>, unseen: Unseen) -> Self {
        let (mut cells, mut next) = (Vec::new(), 0);
        for (index, value) in entries.filter(|&(_, value)| value != 0) {
            if index > next {
                cells.push(0);
                put_varint(&mut cells, (index - next) as u64);
            }
            put_varint(&mut cells, ((value << 1) ^ (value >> 63)) as u64);
            next = index + 1;
        }
        cells.shrink_to_fit();
        Self { cells, unseen }
    }

    /// The cells that are not zero, by rising index.
    pub fn entries(&self) -> impl Iterator<Item = (usize, i64)> + '_ {
        let (mut bytes, mut next) = (self.cells.iter(), 0_usize);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let mut zigzag = take_varint(&mut bytes)?;
                if zigzag == 0 {
                    next = next.checked_add(usize::try_from(take_varint(&mut bytes)?).ok()?)?;
                    zigzag = take_varint(&mut bytes)?;
                }
                next = next.checked_add(1)?;
                Some((next - 1, (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)))
            },
        )
    }

    pub fn unseen(&self) -> &Unseen {
        &self.unseen
    }

    /// The first cell, which in every summary counts its rows.
    pub fn rows(&self) -> i64 {
        self.entries().next().filter(|&(index, _)| index == 0).map_or(0, |(_, rows)| rows)
    }

    pub fn bytes(&self) -> usize {
        self.cells.len()
    }

    /// Adds `times` this summary to the leading cells that `sums` holds.
    pub fn add_to(&self, sums: &mut [i64], times: i64) {
        for (index, value) in self.entries() {
            let Some(sum) = sums.get_mut(index) else { break };
            *sum = sum.wrapping_add(value.wrapping_mul(times));
        }
    }

    pub fn unpack(&self, cells: usize) -> Vec<i64> {
        let mut unpacked = vec![0; cells];
        self.add_to(&mut unpacked, 1);
        unpacked
    }

    pub fn merge(&mut self, other: &Self) {
        let mut unseen = std::mem::take(&mut self.unseen);
        unseen.merge(&other.unseen);
        let (mut ours, mut theirs) = (self.entries(), other.entries());
        const END: (usize, i64) = (usize::MAX, 0);
        let (mut our, mut their) = (ours.next().unwrap_or(END), theirs.next().unwrap_or(END));
        let sums = std::iter::from_fn(move || {
            let (index, mut sum) = (Some(our.0.min(their.0)).filter(|&index| index < END.0)?, 0_i64);
            if our.0 == index {
                (sum, our) = (our.1, ours.next().unwrap_or(END));
            }
            if their.0 == index {
                (sum, their) = (sum.wrapping_add(their.1), theirs.next().unwrap_or(END));
            }
            Some((index, sum))
        });
        *self = Self::from_entries(sums, unseen);
    }

    /// Summaries of at most about `bytes` each that add up to this one.
    pub fn split(self, bytes: usize) -> Vec<Self> {
        const LARGEST_ENTRY: usize = 16;
        if self.cells.len() + self.unseen.bytes() <= bytes {
            return vec![self];
        }
        let entries: Vec<_> = self.entries().collect();
        let cells = entries.chunks((bytes / LARGEST_ENTRY).max(1));
        let cells = cells.map(|entries| Self::from_entries(entries.iter().copied(), Unseen::default()));
        cells.chain(self.unseen.split(bytes).map(|unseen| Self::new(&[], unseen))).collect()
    }
}

fn put_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

#[inline(always)]
fn take_varint(bytes: &mut std::slice::Iter<u8>) -> Option<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.next()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
