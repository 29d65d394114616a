//! Plain JSON numbers and strings, read eight bytes at a time.
//!
//! The number of digits changes from value to value, so a loop over them mispredicts a branch or two for each.
//! Whatever these functions decline goes to the general parser.

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = 0x80 * ONES;
/// Whole numbers of this many digits are exact as floats, so one division rounds correctly (Clinger, 1990).
const EXACT_DIGITS: usize = 15;
pub const POWERS: [u64; 16] = {
    let (mut powers, mut exponent) = ([1; 16], 1);
    while exponent < 16 {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// Reads what a text begins with. It may decline anything, and then a more general reader is asked.
pub trait Scanner: Copy {
    /// The number and its length.
    fn number(self, text: &[u8]) -> Option<(f64, usize)>;
    /// The content of the string, if that is ASCII without escapes.
    fn string(self, text: &[u8]) -> Option<&[u8]>;
    /// Whether two words agree in the bits of `mask`.
    fn agree(self, a: &[u8; 16], b: &[u8; 16], mask: &[u8; 16]) -> bool;
}

/// The scanner of any processor.
#[derive(Clone, Copy)]
pub struct Portable;

/// The eight bytes from `at`, padded with zeros.
#[inline(always)]
fn word(text: &[u8], at: usize) -> u64 {
    let rest = text.get(at..).unwrap_or_default();
    match rest.first_chunk() {
        Some(&bytes) => u64::from_le_bytes(bytes),
        None => match text.last_chunk() {
            Some(&last) => u64::from_le_bytes(last).unbounded_shr(64 - 8 * rest.len() as u32),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        },
    }
}

/// The value and the number of the digits that a word begins with.
#[inline(always)]
fn leading_digits(word: u64) -> (u64, usize) {
    let digits = word ^ (u64::from(b'0') * ONES);
    let others = (digits.wrapping_add(0x76 * ONES) | digits) & HIGH_BITS;
    let count = others.trailing_zeros() / 8;
    let aligned = digits.unbounded_shl(64 - 8 * count);
    let pairs = (aligned.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
    let quads = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
    (quads.wrapping_mul(1 + (10_000 << 32)) >> 32, count as usize)
}

/// Appends the digits from `at` to `value`, which wraps when there are too many. Returns where they end.
#[inline(always)]
fn append_digits(text: &[u8], mut at: usize, value: &mut u64) -> usize {
    loop {
        let (digits, count) = leading_digits(word(text, at));
        *value = value.wrapping_mul(POWERS[count]).wrapping_add(digits);
        at += count;
        if count < 8 {
            return at;
        }
    }
}

impl Scanner for Portable {
    #[inline(always)]
    fn number(self, text: &[u8]) -> Option<(f64, usize)> {
        let negative = *text.first()? == b'-';
        let (start, mut mantissa) = (usize::from(negative), 0);
        let point = append_digits(text, start, &mut mantissa);
        if (point == start) | ((point > start + 1) & (text.get(start) == Some(&b'0'))) {
            return None;
        }
        let (mut end, mut decimals) = (point, 0);
        if text.get(point) == Some(&b'.') {
            end = append_digits(text, point + 1, &mut mantissa);
            decimals = Some(end - point - 1).filter(|&decimals| decimals > 0)?;
        }
        if point - start + decimals > EXACT_DIGITS || text.get(end).is_some_and(|byte| byte | 0x20 == b'e') {
            return fast_float2::parse_partial(text).ok();
        }
        let size = mantissa as i64 as f64 / POWERS[decimals] as i64 as f64;
        Some((f64::from_bits(size.to_bits() | u64::from(negative) << 63), end))
    }

    #[inline(always)]
    fn string(self, text: &[u8]) -> Option<&[u8]> {
        let content = text.strip_prefix(b"\"")?;
        let below = |word: u64, limit: u8| word.wrapping_sub(u64::from(limit) * ONES) & !word;
        let mut at = 0;
        loop {
            let word = word(content, at);
            let equal = |byte: u8| below(word ^ (u64::from(byte) * ONES), 1);
            let special = (equal(b'"') | equal(b'\\') | below(word, b' ') | word) & HIGH_BITS;
            if special != 0 {
                let end = at + special.trailing_zeros() as usize / 8;
                return (content.get(end) == Some(&b'"')).then(|| &content[..end]);
            }
            at += 8;
        }
    }

    #[inline(always)]
    fn agree(self, a: &[u8; 16], b: &[u8; 16], mask: &[u8; 16]) -> bool {
        (u128::from_ne_bytes(*a) ^ u128::from_ne_bytes(*b)) & u128::from_ne_bytes(*mask) == 0
    }
}
