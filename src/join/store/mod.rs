//! The ledger on disk: recent entries in memory, and older ones in sorted runs that expire whole.
//!
//! Entries are never changed, are nearly always looked for in vain, and leave in the order in which they came. So each
//! is written at most twice, and needs neither a journal nor compaction: the join topic is its journal.

mod run;

use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use self::run::{Run, read_stored, write_stored};
use super::{Entry, Ledger};
use crate::codec;
use crate::time::Millis;

const RECENT_BYTES: usize = 3 << 20;
/// This many fresh runs are merged into one, which keeps the filters to look at few.
const MERGED_RUNS: usize = 10;
const MANIFEST: &str = "manifest";

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    /// Names the sequence of entries that it holds. A store of another one is of no use.
    epoch: u64,
    /// Everything before this offset is in the runs, and this sampling level held there.
    next: i64,
    level: u8,
    /// The runs' file names, oldest first. The last `fresh` of them are not merged yet.
    runs: Vec<u64>,
    fresh: usize,
}

pub struct Store {
    folder: PathBuf,
    manifest: Manifest,
    runs: Vec<Run>,
    recent: Vec<u8>,
    /// By key, where in `recent` its latest entry begins. By that place, where the entry before it does.
    index: HashMap<u64, u32>,
    displaced: HashMap<u32, u32>,
    buffer: Vec<u8>,
    horizon: Millis,
}

impl Store {
    /// Opens what the folder holds of this epoch. Anything else there, or anything damaged, is cleared.
    pub fn open(folder: &Path, epoch: u64) -> io::Result<Self> {
        let existing = || {
            let manifest: Manifest = codec::decode(&fs::read(folder.join(MANIFEST)).ok()?).ok()?;
            let runs =
                manifest.runs.iter().map(|name| Run::open(&run_path(folder, *name)).ok()).collect::<Option<_>>()?;
            (manifest.epoch == epoch && manifest.fresh <= manifest.runs.len()).then_some((manifest, runs))
        };
        let (manifest, runs) = existing().unwrap_or((Manifest { epoch, ..Manifest::default() }, Vec::new()));
        let (recent, index, displaced, buffer) = Default::default();
        let store =
            Self { folder: folder.to_owned(), manifest, runs, recent, index, displaced, buffer, horizon: Millis::MIN };
        store.save()?;
        Ok(store)
    }

    /// The offset from which it must be given the entries again, and the sampling level there.
    pub fn resume_from(&self) -> (i64, u8) {
        (self.manifest.next, self.manifest.level)
    }

    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(Run::bytes).sum::<u64>() + self.recent.len() as u64
    }

    /// Writes the manifest, then deletes the runs that it does not list.
    fn save(&self) -> io::Result<()> {
        self.make_folder()?;
        let draft = self.folder.join("manifest.new");
        fs::write(&draft, codec::encode(&self.manifest))?;
        fs::rename(draft, self.folder.join(MANIFEST))?;
        for file in fs::read_dir(&self.folder)? {
            let path = file?.path();
            if path.extension().is_some_and(|extension| extension == "run")
                && self.manifest.runs.iter().all(|name| run_path(&self.folder, *name) != path)
            {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    fn make_folder(&self) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }

    fn add_run(&mut self, name: u64, stored: &[u8]) -> io::Result<()> {
        self.make_folder()?;
        self.runs.push(Run::write(&run_path(&self.folder, name), stored, self.horizon)?);
        self.manifest.runs.push(name);
        Ok(())
    }

    /// To be called between records: everything before the offset `next` is in, and `level` holds from there.
    pub fn settle(&mut self, next: i64, level: u8) -> io::Result<()> {
        if self.recent.len() < RECENT_BYTES {
            return Ok(());
        }
        let mut stored = std::mem::replace(&mut self.recent, Vec::with_capacity(RECENT_BYTES + RECENT_BYTES / 4));
        self.manifest.fresh += 1;
        if self.manifest.fresh == MERGED_RUNS {
            let first = self.runs.len() + 1 - MERGED_RUNS;
            stored.reserve_exact(self.runs[first..].iter().map(|run| run.bytes() as usize).sum());
            self.runs.drain(first..).try_for_each(|run| run.append_all_to(&mut stored))?;
            self.manifest.runs.truncate(first);
            self.manifest.fresh = 0;
        }
        self.add_run(next as u64, &stored)?;
        self.index.clear();
        self.displaced.clear();
        (self.manifest.next, self.manifest.level) = (next, level);
        self.save()
    }

    /// Lets go of entries older than `horizon`, a run at a time.
    pub fn expire(&mut self, horizon: Millis) -> io::Result<()> {
        self.horizon = horizon;
        let expired = self.runs.iter().take_while(|run| run.newest() < horizon).count();
        if expired == 0 {
            return Ok(());
        }
        self.runs.drain(..expired);
        self.manifest.runs.drain(..expired);
        self.manifest.fresh = self.manifest.fresh.min(self.runs.len());
        self.save()
    }
}

fn run_path(folder: &Path, name: u64) -> PathBuf {
    folder.join(format!("{name}.run"))
}

impl Ledger for Store {
    #[inline]
    fn find(&mut self, id: u64, mut each: impl FnMut(u64, Entry)) -> io::Result<()> {
        let latest = [id << 1, id << 1 | 1].map(|key| self.index.get(&key));
        let recent = latest
            .into_iter()
            .flat_map(|latest| std::iter::successors(latest, |start| self.displaced.get(start)))
            .filter_map(|&start| read_stored(&mut &self.recent[start as usize..]));
        recent.for_each(|(position, entry)| each(position, entry));
        for runs in self.runs.chunks(u64::BITS as usize) {
            // All filters first and without a branch, so that their cache misses overlap.
            let mut passed = runs.iter().rev().fold(0_u64, |passed, run| passed << 1 | u64::from(run.may_hold(id)));
            while passed != 0 {
                runs[passed.trailing_zeros() as usize].read_bucket(id, &mut self.buffer)?;
                let mut bucket = self.buffer.as_slice();
                std::iter::from_fn(|| read_stored(&mut bucket))
                    .filter(|(_, entry)| entry.id() == id)
                    .for_each(|(position, entry)| each(position, entry));
                passed &= passed - 1;
            }
        }
        Ok(())
    }

    #[inline]
    fn insert(&mut self, position: u64, entry: Entry) -> io::Result<()> {
        let start = self.recent.len() as u32;
        self.displaced.extend(self.index.insert(entry.key, start).map(|earlier| (start, earlier)));
        write_stored(position, entry, &mut self.recent);
        Ok(())
    }
}
