//! Gives each distinct text of a column a small code.

use arrow::array::{StringArray, UInt32Array};
use foldhash::HashMap;

use super::Categories;
use super::value::{MISSING_CODE, bounded_text, composed};

/// Past this many names the dictionary starts afresh with each batch, which bounds it.
const KEPT_BETWEEN_BATCHES: usize = 512;
const RECENT_BITS: u32 = 8;

pub struct Dictionary {
    codes: HashMap<Box<[u8]>, u32>,
    names: Vec<Option<String>>,
    /// Short texts by their bytes, which spares most look-ups the hash map.
    recent: Box<[(u64, u32); 1 << RECENT_BITS]>,
    array: Option<StringArray>,
    missing: Vec<String>,
}

impl Dictionary {
    /// `missing` are the texts that stand for a missing value.
    pub fn new(missing: &[String]) -> Self {
        Self {
            codes: missing.iter().map(|text| (text.as_bytes().into(), MISSING_CODE)).collect(),
            names: vec![None, None],
            recent: Box::new([(0, MISSING_CODE); 1 << RECENT_BITS]),
            array: None,
            missing: missing.to_vec(),
        }
    }

    /// Empty text is a missing value, as it has to be in CSV.
    #[inline(always)]
    pub fn code(&mut self, text: &[u8]) -> u32 {
        let Some(key) = short_key(text) else { return self.look_up(text) };
        let place = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - RECENT_BITS)) as usize;
        if self.recent[place].0 != key {
            self.recent[place] = (key, self.look_up(text));
        }
        self.recent[place].1
    }

    #[inline(never)]
    pub fn look_up(&mut self, text: &[u8]) -> u32 {
        if text.is_empty() {
            return MISSING_CODE;
        }
        let text = &text[..text.len().min(crate::limits::TEXT_BYTES)];
        self.codes.get(text).copied().unwrap_or_else(|| {
            let code = self.names.len() as u32;
            let name = bounded_text(text);
            self.names.push(Some(if name.is_ascii() { name } else { composed(&name) }.into_owned()));
            self.codes.insert(text.into(), code);
            self.array = None;
            code
        })
    }

    pub fn names(&self) -> usize {
        self.names.len()
    }

    /// Forgets the names that none of these codes stands for, and renumbers the codes.
    pub fn keep_only<'a>(&mut self, codes: impl Iterator<Item = &'a mut u64>) {
        let old = std::mem::replace(self, Self::new(&self.missing));
        codes.for_each(|code| {
            *code = old.names[*code as usize].as_ref().map_or(*code, |name| self.code(name.as_bytes()).into())
        });
    }

    pub fn finish(&mut self, codes: Vec<u32>) -> Categories {
        let names = self.array.get_or_insert_with(|| self.names.iter().collect()).clone();
        if self.names.len() > KEPT_BETWEEN_BATCHES {
            *self = Self::new(&self.missing);
        }
        Categories { codes: UInt32Array::from(codes), names }
    }
}

/// One to seven bytes and their number, as one integer.
#[inline(always)]
fn short_key(text: &[u8]) -> Option<u64> {
    let length = text.len();
    let bytes = match length {
        1..=3 => u64::from(text[0]) | u64::from(text[length / 2]) << 8 | u64::from(text[length - 1]) << 16,
        4..=7 => {
            let (head, tail) = (u32::from_le_bytes(*text.first_chunk()?), u32::from_le_bytes(*text.last_chunk()?));
            u64::from(head) | u64::from(tail) << (8 * (length - 4))
        }
        _ => return None,
    };
    Some(bytes | (length as u64) << 56)
}
