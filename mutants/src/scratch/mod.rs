//! The copy of the user's tree in which every build, edit and test happens.
//!
//! A copy lives in the user's cache folder and is kept between runs, beside a target folder of
//! its own. It mirrors absolute paths, so `../library` means in the copy what it means outside.

mod edit;
mod files;
mod history;
mod outside;
mod relocate;
mod slot;
mod survey;
mod sync;
#[cfg(test)]
mod tests;
mod version;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, io};

use crate::error::Error;
use crate::git::{REPOSITORY_VARIABLES, Repo};
pub use edit::Edit;
pub use files::{normalize, wait_for_next_second};
use relocate::Mirror;
use slot::Slot;

/// What to copy, and where to.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Where copies are kept. Unless told: `MISFIRE_SCRATCH`, else the user's cache folder.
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
    options: Options,
    original: PathBuf,
    root: PathBuf,
    version: u64,
    /// For each edited path in the copy, what was there before.
    intact: BTreeMap<PathBuf, Option<files::Content>>,
    /// The paths in the copy whose edits git does not show.
    hidden: Vec<PathBuf>,
}

impl Scratch {
    /// Copies the repository that holds `dir`, or `dir` itself if git does not look after it.
    pub fn open(dir: &Path, options: &Options) -> Result<Scratch, ScratchError> {
        let dir = dir.canonicalize().at(dir)?;
        let repo = Repo::discover(&dir)
            .ok()
            .filter(|repo| looks_after(repo, &dir));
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
    pub fn reset(&mut self) -> Result<(), ScratchError> {
        self.restore()?;
        self.intact.clear();
        self.hidden.clear();
        (self.mirror, self.version) = refresh(
            &self.original,
            self.repo.as_ref(),
            &self.options,
            &self.slot,
        )?;
        Ok(())
    }

    /// Differs whenever any of the user's files that have a copy does.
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

    /// The copy of a path of the user's, which is absolute or relative to the root.
    pub fn path(&self, original: &Path) -> PathBuf {
        if original.starts_with(self.slot.tree()) {
            return original.into();
        }
        self.mirror
            .path(&files::resolve_folders(&self.original.join(original)))
    }

    /// The copy of a folder of the user's.
    pub fn folder(&self, original: &Path) -> PathBuf {
        let real = self.original.join(original).canonicalize();
        self.path(real.as_deref().unwrap_or(original))
    }

    /// Keeps git, in the copy, from showing changes to just these files. A test that ends in
    /// `git diff --exit-code` would otherwise catch every revert.
    pub fn hide_from_git(&mut self, files: &[PathBuf]) {
        let copies = files.iter().map(|file| self.path(file)).collect();
        let shown = std::mem::replace(&mut self.hidden, copies);
        history::hide(&shown, false, self.mirror.tree());
        history::hide(&self.hidden, true, self.mirror.tree());
    }

    /// The user's path for one in the copy. Any other path is given back as it is.
    pub fn original(&self, copy: &Path) -> PathBuf {
        match copy.strip_prefix(self.slot.tree()) {
            Ok(rest) => Path::new("/").join(rest),
            Err(_) => copy.into(),
        }
    }

    /// Rewrites a tool's output to speak of the user's files, not of their copies.
    pub fn with_original_paths(&self, text: &str) -> String {
        text.replace(&*self.slot.tree().to_string_lossy(), "")
    }

    /// Rewrites an argument that names the user's files by absolute path to name their copies.
    pub fn relocate(&self, argument: &std::ffi::OsStr) -> OsString {
        self.mirror.argument(argument)
    }

    /// The variables to set, or with `None` to remove, for whatever runs in the copy.
    pub fn env(&self) -> Vec<(OsString, Option<OsString>)> {
        let mut changes = BTreeMap::new();
        for (name, value) in env::vars_os() {
            // These hold tools' own stores and our own settings, which are not part of a project.
            let stays = name.to_str().is_some_and(|name| {
                ["HOME", "CARGO_HOME", "RUSTUP_HOME", "TMPDIR"].contains(&name)
                    || name.starts_with("MISFIRE_")
            });
            let relocated = self.relocate(&value);
            if relocated != value && !stays {
                changes.insert(name, Some(relocated));
            }
        }
        for name in REPOSITORY_VARIABLES
            .into_iter()
            .chain(["PYTHONPYCACHEPREFIX"])
        {
            changes.insert(name.into(), None);
        }
        // Git must not find, and change, a repository that happens to hold the copy.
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
    options: &Options,
    slot: &Slot,
) -> Result<(Mirror, u64), ScratchError> {
    let survey = survey::take(original, repo, options, slot)?;
    let mirror = Mirror::new(slot.tree(), survey.roots.clone());
    let version = version::of(&survey);
    sync::sync(&survey, &mirror, slot)?;
    Ok((mirror, version))
}

/// The folder that [`Scratch::open`] copies for `dir`.
pub fn project_root(dir: &Path) -> PathBuf {
    let repo = Repo::discover(dir)
        .ok()
        .filter(|repo| looks_after(repo, dir));
    repo.map_or(dir.into(), |repo| repo.root().into())
}

/// A folder that git ignores, or that merely lies under a repository of dotfiles, stands alone.
fn looks_after(repo: &Repo, dir: &Path) -> bool {
    let is_home = env::home_dir().is_some_and(|home| home == repo.root());
    let tracks_some = || {
        let tracked = repo.tracked().unwrap_or_default();
        tracked
            .iter()
            .any(|path| repo.root().join(path).starts_with(dir))
    };
    dir == repo.root() || !repo.ignores(dir) && (!is_home || tracks_some())
}

/// Why the copy could not be made or edited.
#[derive(Debug)]
pub enum ScratchError {
    /// The file system refused.
    Io {
        /// What was being read or written.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// An edit would have landed outside the copy.
    Outside {
        /// The file to edit.
        path: PathBuf,
    },
}

impl From<ScratchError> for Error {
    fn from(error: ScratchError) -> Error {
        match error {
            ScratchError::Io { path, cause } => {
                let cause = format!("could not keep a scratch copy: {}: {cause}", path.display());
                Error::could_not_judge(cause).help(
                    "set MISFIRE_SCRATCH to a writable folder with room, or list what the tests \
                     do not need under `skip` in the [scratch] section of misfire.toml",
                )
            }
            ScratchError::Outside { path } => {
                let cause = format!("{} leads out of the scratch copy", path.display());
                Error::usage(cause).help(
                    "list the folder that really holds it under `include` in the [scratch] \
                     section of misfire.toml",
                )
            }
        }
    }
}

/// Names the path that an I/O error is about.
trait At<T> {
    fn at(self, path: &Path) -> Result<T, ScratchError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, ScratchError> {
        self.map_err(|cause| ScratchError::Io {
            path: path.into(),
            cause,
        })
    }
}
