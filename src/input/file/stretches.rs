//! Cuts a text into stretches of whole rows, which threads take in turn.

use std::io::{self, BufRead, Read};
use std::sync::{Mutex, PoisonError};

use super::part::Text;

/// Small enough to be still in the cache when it is parsed.
const STRETCH_BYTES: usize = 384 << 10;

pub struct Stretch<'a> {
    pub bytes: &'a [u8],
    /// The stretches before it, and the line on which it begins.
    pub index: u64,
    pub line: u64,
}

pub struct Stretches<F> {
    rest: Mutex<Rest>,
    /// The length of the whole rows that some bytes begin with, if there are any.
    whole_rows: F,
    /// A line that is longer than this may be cut, somewhere past that length.
    longest: usize,
}

struct Rest {
    text: Text,
    /// The start of a row that the last stretch did not hold whole.
    carried: Vec<u8>,
    index: u64,
    line: u64,
}

impl<F: Fn(&[u8]) -> Option<usize>> Stretches<F> {
    pub fn new(text: Text, longest: usize, whole_rows: F) -> Self {
        Self { rest: Mutex::new(Rest { text, carried: Vec::new(), index: 0, line: 1 }), whole_rows, longest }
    }

    /// Reads the next stretch into `buffer`.
    pub fn take<'a>(&self, buffer: &'a mut Vec<u8>) -> io::Result<Option<Stretch<'a>>> {
        let rest = &mut *self.rest.lock().unwrap_or_else(PoisonError::into_inner);
        let mut filled = rest.carried.len();
        let mut wanted = filled + STRETCH_BYTES;
        buffer.resize(buffer.len().max(wanted), 0);
        buffer[..filled].copy_from_slice(&rest.carried);
        let (length, lines) = loop {
            filled += fill(&mut rest.text, &mut buffer[filled..wanted])?;
            match if filled < wanted { Some(filled) } else { (self.whole_rows)(&buffer[..filled]) } {
                Some(length) => {
                    buffer[length..filled].clone_into(&mut rest.carried);
                    break (length, memchr::memchr_iter(b'\n', &buffer[..length]).count());
                }
                None if filled > self.longest => {
                    let mut tail = io::BufReader::new(&mut rest.text);
                    tail.skip_until(b'\n')?;
                    tail.buffer().clone_into(&mut rest.carried);
                    break (filled, 1);
                }
                None => wanted *= 2,
            }
            buffer.resize(buffer.len().max(wanted), 0);
        };
        let stretch = Stretch { bytes: &buffer[..length], index: rest.index, line: rest.line };
        (rest.index, rest.line) = (rest.index + 1, rest.line + lines as u64);
        Ok((length > 0).then_some(stretch))
    }
}

/// Reads until the buffer is full or the text ends, and returns how much it read.
fn fill(text: &mut Text, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match text.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
