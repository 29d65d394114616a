//! Profiles as files, and the choice between reading one and building one.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::Xxh3;

use super::{Profile, Recipe, build};
use crate::codec;
use crate::config::{BadSetting, ModelConfig};

const MAGIC: &[u8] = b"driftline profile\n";

fn open(model: &ModelConfig, path: &Path) -> Result<BufReader<File>, BadSetting> {
    let own = model.versions.iter().find(|(_, version)| version.reference == path);
    let key = own.map_or("reference".to_owned(), |(name, _)| format!("versions.{name}.reference"));
    let opened = File::open(path).map(BufReader::new).and_then(|mut file| file.fill_buf().map(drop).map(|()| file));
    opened.map_err(|error| {
        BadSetting::new(key, format!("cannot read {}: {error}; paths start at the config's folder", path.display()))
    })
}

fn read_built(file: &mut BufReader<File>, path: &Path) -> Result<Option<Profile>> {
    if !file.fill_buf()?.starts_with(MAGIC) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    codec::decompress(&bytes[MAGIC.len()..])
        .map(Some)
        .with_context(|| format!("cannot read the profile {}", path.display()))
}

fn hash_source(mut file: BufReader<File>, model: &ModelConfig) -> Result<u64> {
    let mut hasher = Xxh3::with_seed(codec::fingerprint(&Recipe::of(model)));
    loop {
        let bytes = file.fill_buf()?;
        if bytes.is_empty() {
            return Ok(hasher.digest());
        }
        hasher.update(bytes);
        let length = bytes.len();
        file.consume(length);
    }
}

/// The id that the profile of this reference has, found without building it.
pub fn identify(model: &ModelConfig, path: &Path) -> Result<u64> {
    let mut file = open(model, path)?;
    match read_built(&mut file, path)? {
        Some(built) => Ok(built.suiting(model, path)?.id),
        None => hash_source(file, model),
    }
}

impl Profile {
    /// Reads a built profile, or builds one from a file of events. `progress` is told the rows read so far.
    pub fn load(model: &ModelConfig, path: &Path, progress: &dyn Fn(u64)) -> Result<Self> {
        let mut file = open(model, path)?;
        match read_built(&mut file, path)? {
            Some(built) => Ok(built.suiting(model, path)?),
            None => build::profile(hash_source(file, model)?, model, path, progress),
        }
    }

    fn suiting(self, model: &ModelConfig, path: &Path) -> Result<Self, BadSetting> {
        let Some((key, value)) = self.recipe.difference(&Recipe::of(model)) else { return Ok(self) };
        let problem = format!(
            "{} was built with {key}: {value}; use that, or build it again with `driftline profile`",
            path.display()
        );
        Err(BadSetting::new(key, problem))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [MAGIC, &codec::compress(self)].concat()
    }
}
