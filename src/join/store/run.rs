//! A run: a file of entries sorted by id, written once.
//!
//! In memory it costs about two bytes an entry: a Bloom filter, and where each bucket of ids begins. A look-up that
//! passes the filter is one read of one bucket.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::codec;
use crate::join::Entry;
use crate::time::Millis;

const BUCKET_ENTRIES: usize = 16;
/// Five bits set in one word for each entry let about one look-up in 70 through in vain.
const ENTRIES_PER_WORD: usize = 6;

#[derive(Serialize, Deserialize)]
struct Footer {
    #[serde(with = "serde_bytes")]
    filter: Vec<u8>,
    /// Where each bucket begins, and the last one ends.
    buckets: Vec<u32>,
    newest: Millis,
}

pub struct Run {
    file: File,
    footer: Footer,
}

/// Takes a position and its entry off the front of `bytes`.
#[inline]
pub fn read_stored<'a>(bytes: &mut &'a [u8]) -> Option<(u64, Entry<'a>)> {
    let position = u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?);
    Some((position, Entry::read(bytes)?))
}

pub fn write_stored(position: u64, entry: Entry, bytes: &mut Vec<u8>) {
    bytes.extend_from_slice(&position.to_le_bytes());
    entry.write(bytes);
}

/// One of `count` places, in the order of the ids.
#[inline]
fn place(id: u64, count: usize) -> usize {
    ((u128::from(id << 1) * count as u128) >> 64) as usize
}

#[inline]
fn filter_bits(id: u64) -> u64 {
    let mixed = id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 30;
    (0..5).fold(0, |bits, index| bits | 1 << ((mixed >> (6 * index)) & 63))
}

impl Run {
    /// Writes the entries in `stored` that are no older than `horizon`.
    pub fn write(path: &Path, stored: &[u8], horizon: Millis) -> io::Result<Self> {
        let (mut rest, mut order, mut newest) = (stored, Vec::new(), Millis::MIN);
        while let (start, Some((_, entry))) = (stored.len() - rest.len(), read_stored(&mut rest)) {
            newest = newest.max(entry.time);
            order.extend((entry.time >= horizon).then_some((
                entry.id(),
                start as u32,
                (stored.len() - rest.len()) as u32,
            )));
        }
        order.sort_unstable_by_key(|&(id, _, _)| id);

        let (mut filter, buckets) =
            (vec![[0; 8]; order.len() / ENTRIES_PER_WORD + 1], order.len() / BUCKET_ENTRIES + 1);
        let mut file = BufWriter::with_capacity(1 << 18, File::create(path)?);
        let (mut starts, mut written) = (Vec::with_capacity(buckets + 1), 0);
        for (id, start, end) in order {
            let word = place(id, filter.len());
            filter[word] = (u64::from_le_bytes(filter[word]) | filter_bits(id)).to_le_bytes();
            starts.resize(place(id, buckets) + 1, written);
            file.write_all(&stored[start as usize..end as usize])?;
            written += end - start;
        }
        starts.resize(buckets + 1, written);
        let footer = Footer { filter: filter.into_flattened(), buckets: starts, newest };
        file.write_all(&codec::encode(&footer))?;
        file.write_all(&written.to_le_bytes())?;
        file.into_inner()?.sync_data()?;
        Ok(Self { file: File::open(path)?, footer })
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let (file, mut end) = (File::open(path)?, [0; 4]);
        let length = file.metadata()?.len().saturating_sub(4);
        file.read_exact_at(&mut end, length)?;
        let entries = u64::from(u32::from_le_bytes(end));
        let mut footer = vec![0; length.saturating_sub(entries) as usize];
        file.read_exact_at(&mut footer, entries)?;
        let footer: Footer = codec::decode(&footer).map_err(io::Error::other)?;
        let is_sound = footer.filter.len() >= 8 && footer.buckets.len() >= 2 && footer.buckets.is_sorted();
        if is_sound { Ok(Self { file, footer }) } else { Err(io::Error::other("its index is damaged")) }
    }

    pub fn bytes(&self) -> u64 {
        self.footer.buckets.last().copied().unwrap_or_default().into()
    }

    pub fn newest(&self) -> Millis {
        self.footer.newest
    }

    #[inline]
    pub fn may_hold(&self, id: u64) -> bool {
        let (words, _) = self.footer.filter.as_chunks::<8>();
        u64::from_le_bytes(words[place(id, words.len())]) & filter_bits(id) == filter_bits(id)
    }

    pub fn read_bucket(&self, id: u64, buffer: &mut Vec<u8>) -> io::Result<()> {
        let bucket = &self.footer.buckets[place(id, self.footer.buckets.len() - 1)..];
        buffer.resize((bucket[1] - bucket[0]) as usize, 0);
        self.file.read_exact_at(buffer, bucket[0].into())
    }

    pub fn append_all_to(&self, buffer: &mut Vec<u8>) -> io::Result<()> {
        let start = buffer.len();
        buffer.resize(start + self.bytes() as usize, 0);
        self.file.read_exact_at(&mut buffer[start..], 0)
    }
}
