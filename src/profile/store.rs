//! Profiles as files, and the choice between reading one and building one.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use xxhash_rust::xxh3::Xxh3;

use super::{Profile, Recipe, build};
use crate::codec;
use crate::config::{BadSetting, ModelConfig, Role};
use crate::input::file::{Dataset, is_address, shown};

const MAGIC: &[u8] = b"driftline profile\n";

/// A path that leads nowhere is a mistake in the config. An address may only be out of reach for now.
fn open(model: &ModelConfig, path: &Path) -> Result<Dataset> {
    let own = model.versions.iter().find(|(_, version)| version.reference == path);
    let key = own.map_or("reference".to_owned(), |(name, _)| format!("versions.{name}.reference"));
    Dataset::open(path).map_err(|error| {
        let error = error.context(format!("cannot read {}", shown(path)));
        if is_address(path) {
            return error;
        }
        BadSetting::new(key, format!("{error:#}; paths start at the config's folder")).into()
    })
}

fn read_built(files: &Dataset, path: &Path) -> Result<Option<Profile>> {
    let read = || {
        let Some(first) = files.files().next() else { return Ok(None) };
        let (mut file, mut bytes) = (BufReader::new(File::open(first)?), Vec::new());
        if !file.fill_buf()?.starts_with(MAGIC) {
            return Ok(None);
        }
        file.read_to_end(&mut bytes)?;
        anyhow::Ok(Some(codec::decompress(&bytes[MAGIC.len()..])?))
    };
    read().with_context(|| format!("cannot read {}", shown(path)))
}

fn hash_source(files: &Dataset, model: &ModelConfig) -> Result<u64> {
    let mut hasher = Xxh3::with_seed(codec::fingerprint(&Recipe::of(model)));
    files.for_each_piece(|bytes| hasher.update(bytes))?;
    if model.shares_a_reference && names_models(hasher.digest(), files, model)? {
        hasher.update(model.name.as_bytes());
    }
    Ok(hasher.digest())
}

/// Whether each model gets only its own rows of these files. Hundreds may ask, so the answer is kept by the files' hash.
fn names_models(hash: u64, files: &Dataset, model: &ModelConfig) -> Result<bool> {
    static KNOWN: Mutex<BTreeMap<u64, bool>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Entry::Vacant(place) = known.entry(hash) {
        let paths = [model.path_of(Role::Model), Role::Model.name()];
        let is_role = |path: &str| paths.contains(&path) && model.moved_features().all(|(_, moved)| moved != path);
        place.insert(files.survey()?.iter().any(|(path, _)| is_role(path)));
    }
    Ok(known[&hash])
}

/// The id that the profile of this reference has, found without building it.
pub fn identify(model: &ModelConfig, path: &Path) -> Result<u64> {
    let files = open(model, path)?;
    match read_built(&files, path)? {
        Some(built) => Ok(built.suiting(model, path)?.id),
        None => hash_source(&files, model),
    }
}

impl Profile {
    /// Reads a built profile, or builds one from files of events. `progress` is told the rows read so far.
    pub fn load(model: &ModelConfig, path: &Path, progress: &(dyn Fn(u64) + Sync)) -> Result<Self> {
        let files = open(model, path)?;
        match read_built(&files, path)? {
            Some(built) => Ok(built.suiting(model, path)?),
            None => build::profile(hash_source(&files, model)?, model, &files, progress),
        }
    }

    fn suiting(self, model: &ModelConfig, path: &Path) -> Result<Self, BadSetting> {
        let Some((key, value)) = self.recipe.difference(&Recipe::of(model)) else { return Ok(self) };
        let problem = format!(
            "{} was built with {key}: {value}; use that, or build it again with `driftline profile`",
            shown(path)
        );
        Err(BadSetting::new(key, problem))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [MAGIC, &codec::compress(self)].concat()
    }
}
