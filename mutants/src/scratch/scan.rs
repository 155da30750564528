//! Lists what belongs in the copy.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::slot::Slot;
use super::{ScratchOptions, WithPath, external, files};
use crate::error::Result;
use crate::git::Repo;

#[derive(Default)]
pub(super) struct Scan {
    /// The project, then each thing outside it that is copied too.
    pub roots: Vec<PathBuf>,
    /// By absolute path, so a folder comes before what it holds.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// The folders that have a `.git`.
    pub repositories: Vec<PathBuf>,
}

pub(super) struct Entry {
    pub metadata: Metadata,
    /// Git ignores it, so it is installed or built rather than written.
    pub ignored: bool,
}

pub(super) fn scan(
    root: &Path,
    repo: Option<&Repo>,
    options: &ScratchOptions,
    slot: &Slot,
) -> Result<Scan> {
    let absolute =
        |paths: Option<Vec<PathBuf>>| paths.iter().flatten().map(|path| root.join(path)).collect();
    let mut walk = Walk {
        scan: Scan::default(),
        tracked: absolute(repo.and_then(|repo| repo.tracked().ok())),
        ignored: absolute(repo.and_then(|repo| repo.ignored().ok())),
        skipped: options
            .skip
            .iter()
            .map(|path| files::resolve_folders(path))
            .collect(),
        pending: external::inherited(root, slot.home()),
    };
    walk.skipped.insert(slot.home().into());
    walk.pending
        .extend(options.include.iter().map(|path| files::normalize(path)));
    walk.pending.push(root.into());
    while let Some(path) = walk.pending.pop() {
        if walk.scan.roots.iter().any(|root| path.starts_with(root)) {
            continue;
        }
        // Copy both the symlink and its target.
        let link = path.ancestors().filter(|path| path.is_symlink()).last();
        if link.is_some() {
            walk.pending.extend(path.canonicalize());
            walk.pending.extend(external::referenced_by(&path));
        }
        let path = link.unwrap_or(&path);
        tracing::debug!(?path, "including this in the copy");
        walk.scan.roots.push(path.into());
        walk.visit(path, false)?;
    }
    Ok(walk.scan)
}

struct Walk {
    scan: Scan,
    tracked: HashSet<PathBuf>,
    ignored: HashSet<PathBuf>,
    skipped: HashSet<PathBuf>,
    /// Paths that must end up in the copy, and may already be there.
    pending: Vec<PathBuf>,
}

impl Walk {
    fn visit(&mut self, path: &Path, ignored: bool) -> Result<()> {
        if self.skipped.contains(path) || self.scan.entries.contains_key(path) {
            return Ok(());
        }
        let ignored = ignored || self.ignored.contains(path);
        let metadata = match fs::symlink_metadata(path) {
            Err(error) if ignored || error.kind() == ErrorKind::NotFound => return Ok(()),
            other => other.at(path)?,
        };
        if metadata.is_dir() {
            let children: Vec<PathBuf> = match fs::read_dir(path) {
                // Such as a database's folder, which a container made as another user.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(()),
                other => other
                    .at(path)?
                    .flatten()
                    .map(|entry| entry.path())
                    .collect(),
            };
            if self.is_cache(path, &children) {
                return Ok(());
            }
            for child in children {
                if !child.ends_with(".git") {
                    self.visit(&child, ignored)?;
                } else if !ignored {
                    self.scan.repositories.push(path.into());
                }
            }
        } else if metadata.is_symlink() {
            let is_relative = fs::read_link(path).is_ok_and(|target| target.is_relative());
            let target = path
                .canonicalize()
                .ok()
                .filter(|target| !path.starts_with(target));
            self.pending
                .extend(target.filter(|_| is_relative && !ignored));
        } else if !metadata.is_file() {
            return Ok(());
        } else if !path
            .iter()
            .any(|part| part == "node_modules" || part == "site-packages")
        {
            self.pending.extend(external::referenced_by(path));
        }
        self.scan
            .entries
            .insert(path.into(), Entry { metadata, ignored });
        Ok(())
    }

    /// Caches are not copied: they are large, tools rebuild them, and they may be out of date.
    fn is_cache(&self, folder: &Path, children: &[PathBuf]) -> bool {
        let has = |name: &str| {
            children
                .iter()
                .any(|child| child.ends_with(name) && !self.tracked.contains(child))
        };
        // Some tools tag a virtual environment as a cache, but nothing would rebuild it.
        let is_tagged = (has("CACHEDIR.TAG") || has(".rustc_info.json")) && !has("pyvenv.cfg");
        let is_root = self.scan.roots.iter().any(|root| root == folder);
        !is_root
            && (is_tagged
                || folder.ends_with("__pycache__")
                || folder.ends_with("node_modules/.cache"))
    }
}
