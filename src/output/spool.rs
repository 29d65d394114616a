//! Values that wait on disk, to be read back once.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::marker::PhantomData;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Its file has no name, so that nothing is left behind however the process ends.
pub struct Spool<T> {
    file: BufWriter<zstd::Encoder<'static, File>>,
    pub count: u64,
    /// Before compression.
    pub bytes: u64,
    values: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub fn new(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(Self { file: BufWriter::new(zstd::Encoder::new(file, 1)?), count: 0, bytes: 0, values: PhantomData })
    }

    pub fn push(&mut self, value: &T) -> Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        (self.count, self.bytes) = (self.count + 1, self.bytes + line.len() as u64);
        self.file.write_all(&line).context("cannot write a temporary file")
    }

    pub fn drain(self, mut each: impl FnMut(T) -> Result<()>) -> Result<()> {
        let mut file = self.file.into_inner().map_err(|error| error.into_error())?.finish()?;
        file.rewind()?;
        BufReader::new(zstd::Decoder::new(file)?).lines().try_for_each(|line| each(serde_json::from_str(&line?)?))
    }
}
