//! The copy of the user's tree in which every build, edit and test happens.
//!
//! A copy lives in the user's cache folder and is kept between runs, beside a target folder of
//! its own. It mirrors absolute paths, so a relative path such as `../library` still works.

mod edit;
mod external;
mod files;
mod git_dir;
mod relocate;
mod scan;
mod slot;
mod sync;
#[cfg(test)]
mod tests;
mod version;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, io};

use crate::error::{Context, Result};
use crate::git::{REPOSITORY_VARIABLES, Repo};
pub use edit::Edit;
pub use files::wait_for_next_second;
use relocate::Mirror;
use slot::Slot;

/// What to copy, and where to.
#[derive(Debug, Clone, Default)]
pub struct ScratchOptions {
    /// Where copies are kept. The default is `MISFIRE_SCRATCH`, or else the user's cache folder.
    pub home: Option<PathBuf>,
    /// Absolute paths outside the project that it needs.
    pub include: Vec<PathBuf>,
    /// Absolute paths to leave out.
    pub skip: Vec<PathBuf>,
}

/// An up-to-date copy of a project, which no other run uses until this is dropped.
#[derive(Debug)]
pub struct Scratch {
    slot: Slot,
    mirror: Mirror,
    repo: Option<Repo>,
    options: ScratchOptions,
    original: PathBuf,
    root: PathBuf,
    version: u64,
    /// For each edited path in the copy, what was there before.
    intact: BTreeMap<PathBuf, Option<files::Content>>,
    /// The paths in the copy whose edits git does not show.
    hidden: Vec<PathBuf>,
}

impl Scratch {
    /// Copies the repository that contains `dir`, or only `dir` if it is not part of one.
    pub fn open(dir: &Path, options: &ScratchOptions) -> Result<Scratch> {
        let dir = dir.canonicalize().at(dir)?;
        let repo = repository_of(&dir);
        let original = repo.as_ref().map_or(dir, |repo| repo.root().into());
        let slot = Slot::claim(options.home.as_deref(), &original)?;
        let (mirror, version) = refresh(&original, repo.as_ref(), options, &slot)?;
        Ok(Scratch {
            root: mirror.path(&original),
            options: options.clone(),
            intact: BTreeMap::new(),
            hidden: Vec::new(),
            slot,
            mirror,
            version,
            original,
            repo,
        })
    }

    /// Undoes all edits, and also whatever builds and tests have done to the copy.
    pub fn reset(&mut self) -> Result<()> {
        self.restore()?;
        self.intact.clear();
        self.hidden.clear();
        let repo = self.repo.as_ref();
        (self.mirror, self.version) = refresh(&self.original, repo, &self.options, &self.slot)?;
        Ok(())
    }

    /// A hash that changes whenever one of the user's copied files changes.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The commit that the user has checked out, if any.
    pub fn head(&self) -> Option<String> {
        self.repo.as_ref()?.head()
    }

    /// The top of the user's tree.
    pub fn original_root(&self) -> &Path {
        &self.original
    }

    /// The copy of [`Scratch::original_root`].
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Cargo's target folder, which only this copy builds into.
    pub fn target_dir(&self) -> PathBuf {
        self.slot.target()
    }

    /// Makes `link` lead to the target folder, if it does not exist yet.
    pub fn link_target_dir(&self, link: &Path) {
        let _ = std::os::unix::fs::symlink(self.target_dir(), link);
    }

    /// The copy of one of the user's paths, which is absolute or relative to the root.
    pub fn path(&self, original: &Path) -> PathBuf {
        if original.starts_with(self.slot.tree()) {
            return original.into();
        }
        self.mirror
            .path(&files::resolve_folders(&self.original.join(original)))
    }

    /// The copy of one of the user's folders, with symlinks resolved.
    pub fn folder(&self, original: &Path) -> PathBuf {
        let real = self.original.join(original).canonicalize();
        self.path(real.as_deref().unwrap_or(original))
    }

    /// Hides changes to these files, and no others, from git in the copy. Otherwise a test that
    /// runs `git diff --exit-code` would fail for every revert.
    pub fn hide_from_git(&mut self, files: &[PathBuf]) {
        let copies = files.iter().map(|file| self.path(file)).collect();
        let previous = std::mem::replace(&mut self.hidden, copies);
        git_dir::hide(&previous, false, self.mirror.tree());
        git_dir::hide(&self.hidden, true, self.mirror.tree());
    }

    /// The user's path for one in the copy. Any other path is returned unchanged.
    pub fn original(&self, copy: &Path) -> PathBuf {
        match copy.strip_prefix(self.slot.tree()) {
            Ok(rest) => Path::new("/").join(rest),
            Err(_) => copy.into(),
        }
    }

    /// Replaces paths in the copy with the user's paths, in a tool's output.
    pub fn with_original_paths(&self, text: &str) -> String {
        text.replace(&*self.slot.tree().to_string_lossy(), "")
    }

    /// Replaces the user's absolute paths with paths in the copy, in a command's argument.
    pub fn relocate(&self, argument: &std::ffi::OsStr) -> OsString {
        self.mirror.argument(argument)
    }

    /// The variables to set, or with `None` to remove, for whatever runs in the copy.
    pub fn env(&self) -> Vec<(OsString, Option<OsString>)> {
        let mut changes = BTreeMap::new();
        for (name, value) in env::vars_os() {
            // These name tools' data folders and our settings, which are not part of a project.
            let is_kept = name.to_str().is_some_and(|name| {
                ["HOME", "CARGO_HOME", "RUSTUP_HOME", "TMPDIR"].contains(&name)
                    || name.starts_with("MISFIRE_")
            });
            let relocated = self.relocate(&value);
            if relocated != value && !is_kept {
                changes.insert(name, Some(relocated));
            }
        }
        changes.extend(REPOSITORY_VARIABLES.map(|name| (name.into(), None)));
        // The copy starts with no bytecode, so each run would compile every library in it.
        changes.insert("PYTHONDONTWRITEBYTECODE".into(), None);
        changes.insert("PYTHONPYCACHEPREFIX".into(), None);
        // Git must not find, and change, a repository in a folder above the copy.
        changes.insert(
            "GIT_CEILING_DIRECTORIES".into(),
            Some(self.slot.tree().into()),
        );
        for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
            changes.insert(name.into(), Some(self.target_dir().into()));
        }
        changes.into_iter().collect()
    }
}

fn refresh(
    original: &Path,
    repo: Option<&Repo>,
    options: &ScratchOptions,
    slot: &Slot,
) -> Result<(Mirror, u64)> {
    let scan = scan::scan(original, repo, options, slot)?;
    let mirror = Mirror::new(slot.tree(), scan.roots.clone());
    let version = version::of(&scan);
    sync::sync(&scan, &mirror, slot)?;
    Ok((mirror, version))
}

/// The folder that [`Scratch::open`] copies for `dir`.
pub fn project_root(dir: &Path) -> PathBuf {
    repository_of(dir).map_or(dir.into(), |repo| repo.root().into())
}

/// The repository that `dir` is a part of. A folder is not a part if git ignores it, or if the
/// repository is the home folder (for dotfiles) and tracks nothing in it.
fn repository_of(dir: &Path) -> Option<Repo> {
    let repo = Repo::discover(dir).ok()?;
    let is_home = env::home_dir().is_some_and(|home| home == repo.root());
    let tracks_some = || {
        let tracked = repo.tracked().unwrap_or_default();
        tracked
            .iter()
            .any(|path| repo.root().join(path).starts_with(dir))
    };
    let is_part = dir == repo.root() || !repo.ignores(dir) && (!is_home || tracks_some());
    is_part.then_some(repo)
}

/// Adds the path, and advice, to an I/O error.
trait WithPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> WithPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        let result = self.could_not(|| format!("update the scratch copy at {}", path.display()));
        result.map_err(|error| {
            error.help(
                "set MISFIRE_SCRATCH to a writable folder with free space, or list what the tests \
                 do not need under `skip` in the [scratch] section of misfire.toml",
            )
        })
    }
}
