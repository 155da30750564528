//! The build cache. Starting cargo takes longer than ten runs of a small test, so misfire keeps
//! what it learned from a build until one of the build's inputs changes.
//!
//! The index holds what is known about the workspace. In a scratch copy there is also an entry for
//! each set of edits. Those builds overwrite each other in the target folder, so an entry keeps hard
//! links to its programs and links them back when it is used. That cannot mislead cargo: a program
//! differs between two builds only if a source file does, and switching rewrites that file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::fingerprint::WatchedFiles;
use crate::paths::{SizeAndTime, entries, size_and_time};

/// When the kept programs reach this size, those of further builds are not kept.
const MAX_BYTES: u64 = 4 << 30;
const INDEX: &str = "index";

pub struct BuildCache {
    folder: PathBuf,
    version: String,
    has_index: bool,
}

#[derive(Serialize, Deserialize)]
struct Index<T> {
    version: String,
    watched: WatchedFiles,
    value: T,
}

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    programs: Vec<(PathBuf, ProgramState)>,
    value: T,
}

/// A program's inode, size and modification time.
type ProgramState = (u64, SizeAndTime);

fn state_of(path: &Path) -> Option<ProgramState> {
    Some((path.metadata().ok()?.ino(), size_and_time(path)?))
}

impl BuildCache {
    /// Several caches can share a target folder if each has its own `name`.
    pub fn new(target_dir: &Path, name: &str, version: &str) -> Self {
        Self {
            folder: target_dir.join("misfire/builds").join(name),
            version: version.into(),
            has_index: false,
        }
    }

    /// The value of the index, if the cache is up to date.
    pub fn load<T: DeserializeOwned>(&mut self) -> Option<T> {
        let index: Index<T> = self.read(INDEX)?;
        let cache = self.folder.display();
        if index.version != self.version {
            debug!(%cache, "the build cache is for other sources, flags or environment variables");
        } else if let Some(file) = index.watched.first_changed() {
            debug!(%cache, changed = %file.display(), "the build cache is out of date");
        } else {
            debug!(%cache, "using the build cache");
            self.has_index = true;
        }
        self.has_index.then_some(index.value)
    }

    /// Call it before [`Self::get`] if [`Self::load`] found nothing.
    pub fn clear(&self) -> std::io::Result<()> {
        if self.folder.exists() {
            fs::remove_dir_all(&self.folder)?;
        }
        Ok(())
    }

    /// Writes the index, so that later commands can use the cache.
    pub fn save(&mut self, value: &impl Serialize, watch: impl FnOnce() -> Option<WatchedFiles>) {
        if self.has_index {
            return;
        }
        let Some(watched) = watch() else {
            return debug!("not caching the build: some of its inputs are unknown or just changed");
        };
        let index = Index {
            version: self.version.clone(),
            watched,
            value,
        };
        self.has_index = self.write(INDEX, &index).is_some();
    }

    /// The value for `key`. Also puts its programs back in the target folder.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let entry: Entry<T> = self.read(key)?;
        for (number, (path, state)) in entry.programs.iter().enumerate() {
            if state_of(path).as_ref() != Some(state) {
                let link = self.folder.join(format!("{key}-{number}"));
                state_of(&link).filter(|kept| kept == state)?;
                let _ = fs::remove_file(path);
                fs::hard_link(link, path).ok()?;
            }
        }
        Some(entry.value)
    }

    /// A failure to store something only costs a build later, so it is not an error.
    pub fn put(&self, key: &str, programs: &[&Path], value: &impl Serialize) -> Option<()> {
        fs::create_dir_all(&self.folder).ok()?;
        let files = entries(&self.folder).flat_map(|path| path.metadata());
        let size: u64 = files.map(|file| file.len()).sum();
        let mut entry = Entry {
            programs: Vec::new(),
            value,
        };
        for (number, &path) in programs.iter().enumerate() {
            let link = self.folder.join(format!("{key}-{number}"));
            let _ = fs::remove_file(&link);
            if size < MAX_BYTES {
                let _ = fs::hard_link(path, link);
            }
            entry.programs.push((path.into(), state_of(path)?));
        }
        self.write(key, &entry)
    }

    /// A file that does not parse counts as missing.
    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.folder.join(format!("{name}.json"))).ok()?).ok()
    }

    /// Replaces the file in one step, since two commands can share the user's target folder.
    fn write(&self, name: &str, value: &impl Serialize) -> Option<()> {
        fs::create_dir_all(&self.folder).ok()?;
        let temp = tempfile::NamedTempFile::new_in(&self.folder).ok()?;
        fs::write(&temp, serde_json::to_vec(value).ok()?).ok()?;
        temp.persist(self.folder.join(format!("{name}.json")))
            .ok()
            .map(drop)
    }
}
