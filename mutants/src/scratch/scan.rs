//! Lists what belongs in the copy.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::slot::Slot;
use super::{ScratchOptions, WithPath, external, files};
use crate::error::Result;
use crate::git::Repo;
use crate::paths::normalize;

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
    let skipped = options.skip.iter().map(|path| files::resolve_folders(path));
    let mut walk = Walk {
        scan: Scan::default(),
        tracked: absolute(repo.and_then(|repo| repo.tracked().ok())),
        ignored: absolute(repo.and_then(|repo| repo.ignored().ok())),
        skipped: skipped.chain([slot.home().into()]).collect(),
        pending: external::inherited(root, slot.home()),
    };
    walk.pending
        .extend(options.include.iter().map(|path| normalize(path)));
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

fn is_installed_package(path: &Path) -> bool {
    let mut names = path.iter();
    names.any(|name| name == "node_modules" || name == "site-packages")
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
                other => other.at(path)?.flatten().map(|it| it.path()).collect(),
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
            if let Ok(target) = path.canonicalize()
                && is_relative
                && !ignored
                && !path.starts_with(&target)
            {
                self.pending.push(target);
            }
        } else if !metadata.is_file() {
            return Ok(());
        } else if !is_installed_package(path) {
            self.pending.extend(external::referenced_by(path));
        }
        self.scan
            .entries
            .insert(path.into(), Entry { metadata, ignored });
        Ok(())
    }

    /// Caches are not copied: they are large, tools rebuild them, and they may be out of date.
    fn is_cache(&self, folder: &Path, children: &[PathBuf]) -> bool {
        let untracked = children.iter().filter(|it| !self.tracked.contains(*it));
        let has = |name: &str| untracked.clone().any(|child| child.ends_with(name));
        // Some tools tag a virtual environment as a cache, but nothing would rebuild it.
        let is_tagged = (has("CACHEDIR.TAG") || has(".rustc_info.json")) && !has("pyvenv.cfg");
        let is_root = self.scan.roots.iter().any(|root| root == folder);
        !is_root
            && (is_tagged
                // No revert edits a library, and compiling them all again would take seconds.
                || folder.ends_with("__pycache__") && !is_installed_package(folder)
                || folder.ends_with("node_modules/.cache"))
    }
}
