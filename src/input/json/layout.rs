//! The fast parser: messages whose bytes between the values have all been seen before, in any order.
//!
//! Within one object, the same bytes always announce the same value. Each such run of bytes is a *step*, which
//! remembers the step that last followed it. That one is tried first, and any other is found by its hash. A key that
//! the model has no use for needs no step of its own, for there may be no end to such keys.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::scalars::{Portable, Scanner};
use super::values;
use crate::input::places::{Places, Sign, Target};
use crate::input::rows::Rows;
use crate::limits;

/// Past this size all steps are forgotten.
const SPARE_BYTES: usize = 256 << 10;
const BYTES_PER_PLACE: usize = 256;
/// The step before a message's first byte.
const START: usize = 0;
const NO_STEP: usize = usize::MAX;

/// Where in a message some bytes stand: in which object, and whether before its first key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Scope(u64);

impl Scope {
    pub const OUTSIDE: Self = Self(0);

    pub fn inner(self, path: &[u8]) -> Self {
        Self(self.hash(path) & !1)
    }

    pub fn just_opened(self) -> Self {
        Self(self.0 | 1)
    }

    fn after_a_key(self) -> Self {
        Self(self.0 & !1)
    }

    #[inline(always)]
    fn hash(self, bytes: &[u8]) -> u64 {
        xxh3_64_with_seed(bytes, self.0)
    }
}

/// What follows a step's bytes.
#[derive(Clone, Copy)]
pub enum Then {
    Value(Target),
    /// A value where an object would hold wanted values, and so be a step of its own.
    NoObject(Target),
    /// The bytes end with a brace.
    Nothing,
}

/// A step as it stood in a message.
pub struct Piece {
    pub bytes: Range<usize>,
    pub then: Then,
    pub sign: Sign,
    pub to: Scope,
}

struct Step {
    /// The first sixteen bytes, and which of those count.
    head: [u8; 16],
    mask: [u8; 16],
    bytes: Box<[u8]>,
    then: Then,
    sign: Sign,
    to: Scope,
    next: usize,
}

impl Step {
    fn new(bytes: &[u8], then: Then, sign: Sign, to: Scope) -> Self {
        let head = std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
        let mask = std::array::from_fn(|at| if at < bytes.len() { u8::MAX } else { 0 });
        Self { head, mask, bytes: bytes.into(), then, sign, to, next: NO_STEP }
    }

    #[inline(always)]
    fn strip<'a>(&self, scanner: impl Scanner, text: &'a [u8]) -> Option<&'a [u8]> {
        let Some(head) = text.first_chunk().filter(|_| self.bytes.len() <= 16) else {
            return text.strip_prefix(&*self.bytes);
        };
        if !scanner.agree(head, &self.head, &self.mask) {
            // As a branch, reading on need not wait for the comparison.
            std::hint::cold_path();
            return None;
        }
        Some(&text[self.bytes.len()..])
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

/// The length of a step that `text` may begin with: through a brace, or through a key to its value.
#[inline(always)]
fn reach(scanner: impl Scanner, text: &[u8]) -> Option<usize> {
    let mark = text.iter().position(|&byte| byte != b',' && !is_space(byte))?;
    if text[mark] != b'"' {
        return Some(mark + 1);
    }
    let key = scanner.string(&text[mark..]).map(<[u8]>::len).or_else(|| memchr::memchr(b'"', &text[mark + 1..]))?;
    let after = mark + key + 2;
    Some(after + text[after..].iter().position(|&byte| byte != b':' && !is_space(byte))?)
}

fn after_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_space(byte)).count()..]
}

/// The plain key that `text` begins with in this scope, and the text from its value on.
fn entry(scope: Scope, text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = after_spaces(text);
    let text = if scope == scope.just_opened() { text } else { after_spaces(text.strip_prefix(b",")?) };
    let key = Portable.string(text).filter(|_| scope != Scope::OUTSIDE)?;
    Some((key, after_spaces(after_spaces(&text[key.len() + 2..]).strip_prefix(b":")?)))
}

/// The steps that a model's producers write.
pub struct Layouts {
    steps: Vec<Step>,
    /// By the hash of a step's bytes in their scope.
    by_hash: HashMap<u64, usize>,
    /// Every key that can lead to a place, in one object or another.
    wanted_keys: HashSet<Box<[u8]>>,
    bytes: usize,
}

impl Layouts {
    pub fn new(places: &Places) -> Self {
        let ends = |path: &[u8]| {
            let starts = memchr::memchr_iter(b'.', path).map(|dot| dot + 1).chain([0]);
            starts.map(|start| path[start..].into()).collect::<Vec<_>>()
        };
        Self {
            steps: vec![Step::new(b"", Then::Nothing, Sign::Nothing, Scope::OUTSIDE)],
            by_hash: HashMap::default(),
            wanted_keys: places.keys().flat_map(|path| ends(path)).collect(),
            bytes: 0,
        }
    }

    /// Parses the message into a new row, if it is made of known steps.
    pub fn parse(&mut self, message: &[u8], rows: &mut Rows) -> Option<Sign> {
        if message.len() > limits::EVENT_BYTES {
            return None;
        }
        rows.begin();
        #[cfg(target_arch = "x86_64")]
        if let Some(wide) = pulp::x86::V3::try_new() {
            return wide.vectorize(Widely { wide, layouts: self, message, rows });
        }
        self.follow(Portable, message, rows)
    }

    #[inline(always)]
    fn follow(&mut self, scanner: impl Scanner, mut rest: &[u8], rows: &mut Rows) -> Option<Sign> {
        let (mut last, mut sign) = (START, Sign::Nothing);
        loop {
            // Numbers in their usual order are most of a message, and a loop of their own keeps all in registers.
            let (steps, row) = (self.steps.as_slice(), rows.open_cells());
            let mut next = steps[last].next;
            while let Some(step @ &Step { then: Then::Value(Target::Number(cell)), .. }) = steps.get(next)
                && let Some(value) = step.strip(scanner, rest)
                && let Some((number, length)) = scanner.number(value)
            {
                row[cell as usize] = number.to_bits();
                (rest, sign) = (value.get(length..)?, sign.max(step.sign));
                (last, next) = (next, step.next);
            }
            let expected = if let Some(step) = steps.get(next) { step.strip(scanner, rest) } else { None };
            (last, rest) = match expected {
                Some(rest) => (next, rest),
                None => match self.find(scanner, steps[last].to, rest) {
                    Some((known, rest)) => (self.link(last, known), rest),
                    None => self.pass_unwanted_key(steps[last].to, rest)?,
                },
            };
            let step = &self.steps[last];
            sign = sign.max(step.sign);
            match step.then {
                Then::Value(target) => rest = rest.get(values::put(scanner, rest, target, rows)?..)?,
                Then::NoObject(target) => rest = rest.get(values::put_unless_object(rest, target, rows)?..)?,
                Then::Nothing if step.to == Scope::OUTSIDE => return after_spaces(rest).is_empty().then_some(sign),
                Then::Nothing => {}
            }
        }
    }

    /// The step that `text` begins with, and what follows that.
    #[inline(always)]
    fn find<'a>(&self, scanner: impl Scanner, scope: Scope, text: &'a [u8]) -> Option<(usize, &'a [u8])> {
        let (mut length, mut found) = (reach(scanner, text)?, None);
        if text.get(length) == Some(&b'{') {
            found = self.look_up(scope, &text[..=length]);
            length += usize::from(found.is_some());
        }
        let step = if let Some(step) = found { step } else { self.look_up(scope, &text[..length])? };
        self.steps[step].strip(scanner, text)?;
        // By the length that is known already, so that reading on need not wait for the look-up.
        Some((step, &text[length..]))
    }

    #[inline(always)]
    fn look_up(&self, scope: Scope, bytes: &[u8]) -> Option<usize> {
        self.by_hash.get(&scope.hash(bytes)).copied()
    }

    /// The one step of an object's unwanted values, which has no bytes, and the text from the value on.
    #[inline(never)]
    fn pass_unwanted_key<'a>(&mut self, scope: Scope, text: &'a [u8]) -> Option<(usize, &'a [u8])> {
        let (_, rest) = entry(scope, text).filter(|(key, _)| !self.wanted_keys.contains(*key))?;
        let scope = scope.after_a_key();
        Some((self.step(scope, b"", Then::Value(Target::Skip), Sign::Nothing, scope), rest))
    }

    /// A step that takes no object is never tried first, because its bytes also begin the step that does.
    #[inline(always)]
    fn link(&mut self, last: usize, next: usize) -> usize {
        if !matches!(self.steps[next].then, Then::NoObject(_)) {
            self.steps[last].next = next;
        }
        next
    }

    /// Finds or adds a step.
    fn step(&mut self, from: Scope, bytes: &[u8], then: Then, sign: Sign, to: Scope) -> usize {
        *self.by_hash.entry(from.hash(bytes)).or_insert_with(|| {
            self.bytes += size_of::<Step>() + bytes.len();
            self.steps.push(Step::new(bytes, then, sign, to));
            self.steps.len() - 1
        })
    }

    /// Takes the pieces of a whole message.
    pub fn learn(&mut self, message: &[u8], pieces: &[Piece], places: &Places) {
        if self.bytes > SPARE_BYTES + places.len() * BYTES_PER_PLACE {
            *self = Self::new(places);
        }
        pieces.iter().fold(START, |last, piece| {
            let next = self.step(self.steps[last].to, &message[piece.bytes.clone()], piece.then, piece.sign, piece.to);
            self.link(last, next)
        });
    }
}

/// A call of [`Layouts::follow`]. A closure would not be inlined where the vector instructions are allowed.
#[cfg(target_arch = "x86_64")]
struct Widely<'a> {
    wide: pulp::x86::V3,
    layouts: &'a mut Layouts,
    message: &'a [u8],
    rows: &'a mut Rows,
}

#[cfg(target_arch = "x86_64")]
impl pulp::NullaryFnOnce for Widely<'_> {
    type Output = Option<Sign>;

    #[inline(always)]
    fn call(self) -> Option<Sign> {
        self.layouts.follow(self.wide, self.message, self.rows)
    }
}
