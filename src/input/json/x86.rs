//! Plain JSON numbers and strings, read sixteen bytes at a time.

use std::arch::x86_64::__m128i;

use pulp::cast;
use pulp::x86::V3;

use super::scalars::{POWERS, Scanner};

/// How a number of some sign, point and length is checked and read.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Pattern {
    /// Each byte may be from `lowest` to `leeway` above that.
    lowest: [u8; 16],
    leeway: [u8; 16],
    /// The places of the digits, aligned to the right.
    digits: [u8; 16],
    /// With the number's sign.
    divisor: f64,
}

/// A shuffle puts zero for this place.
const NOWHERE: u8 = 0x80;

/// A whole number has its point at its end.
const fn pattern_index(is_negative: bool, point: usize, end: usize) -> usize {
    is_negative as usize + 2 * point + 32 * end
}

const fn pattern(is_negative: bool, point: usize, end: usize) -> Pattern {
    // Sixteen zeros have no end, so nothing that is looked up fits this.
    let mut pattern = Pattern { lowest: [b'0'; 16], leeway: [0; 16], digits: [NOWHERE; 16], divisor: 1.0 };
    let first = is_negative as usize;
    if point <= first || point > end || point + 1 == end {
        return pattern;
    }
    let (mut at, mut digits) = (16, 16);
    while at > 0 {
        at -= 1;
        (pattern.lowest[at], pattern.leeway[at]) = match at {
            _ if at >= end => (0, u8::MAX),
            _ if at == point => (b'.', 0),
            _ if at < first => (b'-', 0),
            _ if at == first && point > first + 1 => (b'1', 8),
            _ => (b'0', 9),
        };
        if first <= at && at < end && at != point {
            digits -= 1;
            pattern.digits[digits] = at as u8;
        }
    }
    pattern.divisor = POWERS[end.saturating_sub(point + 1)] as f64 * if is_negative { -1.0 } else { 1.0 };
    pattern
}

static PATTERNS: [Pattern; 512] = {
    let (mut patterns, mut index) = ([pattern(false, 0, 0); 512], 0);
    while index < patterns.len() {
        let (is_negative, point, end) = (index % 2 == 1, index / 2 % 16, index / 32);
        patterns[pattern_index(is_negative, point, end)] = pattern(is_negative, point, end);
        index += 1;
    }
    patterns
};

#[inline(always)]
fn all(byte: u8) -> __m128i {
    cast([byte; 16])
}

/// By way of one integer, for the compiler may take an array apart and load it byte by byte.
#[inline(always)]
fn load(bytes: &[u8; 16]) -> __m128i {
    cast(u128::from_ne_bytes(*bytes))
}

impl Scanner for V3 {
    /// Takes up to fifteen characters without an exponent. So few digits are exact, and one division rounds correctly.
    #[inline(always)]
    fn number(self, text: &[u8]) -> Option<(f64, usize)> {
        let (Self { sse2, ssse3, sse4_1, .. }, head) = (self, text.first_chunk::<16>()?);
        let bytes = load(head);
        // Bytes compare as signed, so the range from `-` to `9` is moved to the very bottom.
        let moved = sse2._mm_add_epi8(bytes, all(0x80 - b'-'));
        let others = sse2._mm_movemask_epi8(sse2._mm_cmpgt_epi8(moved, all(0x80 + (b'9' - b'-'))));
        let points = sse2._mm_movemask_epi8(sse2._mm_cmpeq_epi8(bytes, all(b'.')));
        let is_negative = sse2._mm_movemask_epi8(sse2._mm_cmpeq_epi8(bytes, all(b'-'))) & 1 == 1;
        let (point, end) = ((points | others).trailing_zeros() as usize, others.trailing_zeros() as usize);
        if *head.get(end)? | 0x20 == b'e' {
            return None;
        }
        let pattern = &PATTERNS[pattern_index(is_negative, point, end) % PATTERNS.len()];
        let excess = sse2._mm_subs_epu8(sse2._mm_sub_epi8(bytes, load(&pattern.lowest)), load(&pattern.leeway));
        if sse4_1._mm_testz_si128(excess, excess) == 0 {
            return None;
        }
        let digits = ssse3._mm_shuffle_epi8(sse2._mm_and_si128(bytes, all(0x0f)), load(&pattern.digits));
        let pairs = ssse3._mm_maddubs_epi16(digits, cast([[10_u8, 1]; 8]));
        let quads = sse2._mm_madd_epi16(pairs, cast([[100_i16, 1]; 4]));
        let halves = sse2._mm_madd_epi16(sse4_1._mm_packus_epi32(quads, quads), cast([[10_000_i16, 1]; 4]));
        let [high, low]: [f64; 2] = cast(sse2._mm_cvtepi32_pd(halves));
        Some(((high * 1e8 + low) / pattern.divisor, end))
    }

    #[inline(always)]
    fn string(self, text: &[u8]) -> Option<&[u8]> {
        let (sse2, content, mut at) = (self.sse2, text.strip_prefix(b"\"")?, 0);
        loop {
            let bytes = load(content.get(at..)?.first_chunk::<16>()?);
            let marks =
                sse2._mm_or_si128(sse2._mm_cmpeq_epi8(bytes, all(b'"')), sse2._mm_cmpeq_epi8(bytes, all(b'\\')));
            // As signed bytes, those beyond ASCII are below a space too.
            let special = sse2._mm_movemask_epi8(sse2._mm_or_si128(marks, sse2._mm_cmpgt_epi8(all(b' '), bytes)));
            if special != 0 {
                let end = at + special.trailing_zeros() as usize;
                return (content.get(end) == Some(&b'"')).then(|| &content[..end]);
            }
            at += 16;
        }
    }

    #[inline(always)]
    fn agree(self, a: &[u8; 16], b: &[u8; 16], mask: &[u8; 16]) -> bool {
        self.sse4_1._mm_testz_si128(self.sse2._mm_xor_si128(load(a), load(b)), load(mask)) == 1
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::super::scalars::Portable;
    use super::*;

    #[test]
    fn what_it_takes_it_reads_as_the_portable_scanner_does() {
        let Some(wide) = V3::try_new() else { return };
        let (mut random, mut numbers, mut strings) = (SmallRng::seed_from_u64(0), 0, 0);
        for _ in 0..200_000 {
            let odd = random.random_range(0.0..0.3);
            let mut text = [&b""[..], b"-", b"\""].choose(&mut random).unwrap().to_vec();
            for _ in 0..random.random_range(0..40) {
                let bytes =
                    if random.random_bool(odd) { &b"...,,}-/:eE \"\"\\\n\x00\x80\xff"[..] } else { b"00123456789" };
                text.push(*bytes.choose(&mut random).unwrap());
            }
            if let Some((number, length)) = wide.number(&text) {
                let portable = Portable.number(&text).map(|(number, length)| (number.to_bits(), length));
                assert_eq!(Some((number.to_bits(), length)), portable, "{}", text.escape_ascii());
                numbers += 1;
            }
            if let Some(string) = wide.string(&text) {
                assert_eq!(Some(string), Portable.string(&text), "{}", text.escape_ascii());
                strings += 1;
            }
        }
        assert!(numbers > 10_000 && strings > 3000, "{numbers} {strings}");
    }
}
