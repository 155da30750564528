//! The folder of one copy, and the lock that stops two runs from sharing it.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use super::{WithPath, files};
use crate::digest::hash;
use crate::error::Result;
use crate::paths::entries;

/// A copy that no run has used for this long is removed.
const MAX_UNUSED_AGE: Duration = Duration::from_secs(14 * 24 * 60 * 60);

/// This file contains the project's path. Only a folder that has it is ever removed.
const ORIGIN: &str = "misfire-origin";

#[derive(Debug)]
pub(super) struct Slot {
    dir: PathBuf,
    lock: File,
}

impl Slot {
    /// Takes the first of the project's copies that no other run holds.
    pub fn claim(home: Option<&Path>, project: &Path) -> Result<Slot> {
        let from_env = env::var_os("MISFIRE_SCRATCH").filter(|dir| !dir.is_empty());
        let home = match home.map(PathBuf::from).or(from_env.map(PathBuf::from)) {
            Some(home) => private_folder(&home).at(&home)?,
            None => default_home()?,
        };
        if home == project {
            return Err(io::Error::other("this is the project's own folder")).at(&home);
        } else if home.starts_with(project) {
            keep_out_of_git(&home).at(&home)?;
        }
        let mut number = 0;
        let slot = loop {
            number += 1;
            let dir = home.join(format!("{:012x}-{number}", hash(&project) >> 16));
            if let Some(slot) = Slot::lock(&dir).at(&dir)? {
                break slot;
            }
            tracing::debug!(?dir, "another run is using this copy, so trying the next");
        };
        tracing::debug!(dir = ?slot.dir, ?project, "using this scratch copy");
        let origin = slot.dir.join(ORIGIN);
        fs::write(&origin, project.as_os_str().as_bytes()).at(&origin)?;
        remove_abandoned(&home);
        Ok(slot)
    }

    fn lock(dir: &Path) -> io::Result<Option<Slot>> {
        // The lock file is never removed: a run that had already opened it would lock nothing.
        let lock = File::create(dir.with_extension("lock"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let dir = private_folder(dir)?;
        Ok(Some(Slot { dir, lock }))
    }

    /// The folder that holds all copies.
    pub fn home(&self) -> &Path {
        self.dir.parent().unwrap_or(&self.dir)
    }

    /// The copy of `/`.
    pub fn tree(&self) -> PathBuf {
        self.dir.join("tree")
    }

    pub fn target(&self) -> PathBuf {
        self.dir.join("target")
    }

    /// The file metadata that the last sync recorded.
    pub fn stamps(&self) -> PathBuf {
        self.dir.join("stamps")
    }

    /// The paths that were edited since the last sync, each followed by a NUL.
    pub fn edited(&self) -> PathBuf {
        self.dir.join("edited")
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // Closing is not enough while another thread's child, between fork and exec, shares it.
        let _ = self.lock.unlock();
    }
}

fn default_home() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.filter(|dir| dir.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let usable = |home: PathBuf| {
        let home = private_folder(&home).ok()?;
        tempfile::tempfile_in(&home).ok().map(|_| home)
    };
    if let Some(home) = cache.and_then(|cache| usable(cache.join("misfire"))) {
        return Ok(home);
    }
    tracing::debug!("the cache folder is not writable, so using the temporary folder");
    // Containers often run as a user with no home. The name is predictable, so check its owner.
    let temporary = env::temp_dir();
    let own_file = tempfile::tempfile().at(&temporary)?;
    let own_uid = own_file.metadata().at(&temporary)?.uid();
    let home = temporary.join(format!("misfire-scratch-{own_uid}"));
    let resolved = private_folder(&home).at(&home)?;
    if fs::symlink_metadata(&home).at(&home)?.uid() != own_uid {
        return Err(io::Error::other("it belongs to another user")).at(&home);
    }
    Ok(resolved)
}

/// A CI cache may need the copies inside the project. They must not become part of the change.
fn keep_out_of_git(home: &Path) -> io::Result<()> {
    match fs::read_dir(home)?.next() {
        None => fs::write(home.join(".gitignore"), "*\n"),
        Some(_) => Ok(()),
    }
}

/// Copies hold ignored files too, and those are often secrets.
fn private_folder(dir: &Path) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    dir.canonicalize()
}

/// Removes copies whose project is gone, or that have not been used for a long time.
fn remove_abandoned(home: &Path) {
    for dir in entries(home) {
        let origin = dir.join(ORIGIN);
        let Ok(project) = fs::read(&origin) else {
            continue;
        };
        let last_used = fs::metadata(&origin).and_then(|file| file.modified());
        let abandoned = !Path::new(OsStr::from_bytes(&project)).exists()
            || last_used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_UNUSED_AGE));
        if abandoned && let Ok(Some(slot)) = Slot::lock(&dir) {
            tracing::debug!(dir = ?slot.dir, "removing a copy that is old, or whose project is gone");
            // The stamps go first, so that a partly removed copy never looks complete.
            let _ = files::remove(&slot.stamps()).and_then(|()| files::remove(&slot.dir));
        }
    }
}
