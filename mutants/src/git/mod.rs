//! Reads the user's git repository.
//!
//! Only read-only commands run there, so the index, the objects and the files do not change.

mod change;
mod renames;
#[cfg(test)]
pub(crate) mod sample;
#[cfg(test)]
mod tests;
mod tool_output;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Error, Result};
pub use change::{Change, FileChange, Mode, Version};

/// Git sets these for hooks and aliases. They select a repository, whatever the working directory.
pub const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
];

/// The nearest folder at or above `dir` that has a `.git`. It does not start git.
pub fn top_folder(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|folder| folder.join(".git").exists())
}

/// A git working tree.
#[derive(Debug, Clone)]
pub struct Repo {
    root: PathBuf,
}

impl Repo {
    /// Finds the working tree that contains `dir`.
    pub fn discover(dir: &Path) -> Result<Repo> {
        let here = Repo { root: dir.into() };
        let line = here
            .git(["rev-parse", "--show-toplevel"])
            .map_err(|error| match &error.evidence {
                Some(stderr) if stderr.contains("not a git repository") => {
                    Error::usage(format!("{} is not in a git repository", dir.display()))
                        .help("--base compares with a commit, so run it inside a git checkout")
                }
                _ => error,
            })?;
        let root = path_of(line.strip_suffix(b"\n").unwrap_or(&line));
        Ok(Repo {
            root: root.canonicalize().unwrap_or(root),
        })
    }

    /// The top of the working tree, with symlinks resolved.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The commit that is checked out, if there is one yet.
    pub fn head(&self) -> Option<String> {
        self.commit("HEAD")
    }

    /// The change from the merge base of `revision` and `HEAD` to the working tree.
    pub fn change(&self, revision: &str) -> Result<Change> {
        let base = self.merge_base(revision)?;
        let mut files = change::files_since(self, &base)?;
        let not_checked_out = change::outside_checkout(self, &mut files)?;
        let files = renames::pair(files);
        tracing::debug!(base, files = files.len(), "found the change");
        Ok(Change {
            base,
            files,
            not_checked_out,
        })
    }

    /// Every tracked file, including those of submodules, relative to the root.
    pub fn tracked(&self) -> Result<Vec<PathBuf>> {
        self.paths(["ls-files", "-z", "--recurse-submodules"])
    }

    /// Every path in this repository's own index, relative to the root.
    pub fn indexed(&self) -> Result<Vec<PathBuf>> {
        self.paths(["ls-files", "-z"])
    }

    /// What git ignores, relative to the root. An ignored folder is listed without its contents.
    pub fn ignored(&self) -> Result<Vec<PathBuf>> {
        self.paths([
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ])
    }

    /// Whether git ignores `path`.
    pub fn ignores(&self, path: &Path) -> bool {
        let check = ["check-ignore", "-q", "--"].map(OsStr::new);
        self.git(check.into_iter().chain([path.as_os_str()]))
            .is_ok()
    }

    fn merge_base(&self, revision: &str) -> Result<String> {
        let head = self.head().ok_or_else(|| {
            Error::usage("this repository has no commits yet")
                .help("commit the code as it was before the fix, then use --base HEAD")
        })?;
        let commit = self.commit(revision);
        let base = commit
            .as_deref()
            .and_then(|commit| self.line(["merge-base", commit, &head]).ok());
        if let Some(base) = base {
            return Ok(base);
        }
        let nearest = commit.is_none().then(|| self.nearest(revision)).flatten();
        let suggestion = nearest.map(|name| format!("did you mean --base {name}?"));
        Err(
            if self.line(["rev-parse", "--is-shallow-repository"])? == "true" {
                let or_else = suggestion
                    .map(|text| format!(", or {text}"))
                    .unwrap_or_default();
                Error::usage(format!("this shallow clone does not have the history of {revision:?}"))
                .help(format!("run `git fetch --unshallow` (with actions/checkout, set `fetch-depth: 0`){or_else}"))
            } else if commit.is_none() {
                let general =
                    "give one branch, tag or commit; if it is only on the remote, run `git fetch`";
                Error::usage(format!("unknown revision {revision:?}"))
                    .help(suggestion.as_deref().unwrap_or(general))
            } else {
                Error::usage(format!("{revision:?} and HEAD have no commit in common"))
                    .help("give --base the branch that this one started from")
            },
        )
    }

    fn commit(&self, revision: &str) -> Option<String> {
        let verify = |name: &str| {
            self.line(["rev-parse", "--verify", "--quiet", "--end-of-options", name])
                .ok()
        };
        // In two steps, since a suffix would become part of a search such as `:/fix`.
        let object = verify(revision).filter(|id| !id.starts_with('^'))?;
        verify(&format!("{object}^{{commit}}"))
    }

    /// The branch or tag that the user most likely meant.
    fn nearest(&self, revision: &str) -> Option<String> {
        let names = self
            .line(["for-each-ref", "--format=%(refname:short)"])
            .ok()?;
        let on_a_remote = |name: &&str| name.split_once('/').is_some_and(|n| n.1 == revision);
        let other_default =
            |name: &&str| matches!((revision, *name), ("main", "master") | ("master", "main"));
        let misspelt = || misfire_fixtures::text::nearest(revision, names.lines());
        let found = names.lines().find(on_a_remote);
        let found = found.or_else(|| names.lines().find(other_default));
        found.or_else(misspelt).map(str::to_owned)
    }

    fn paths<const N: usize>(&self, args: [&str; N]) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.git(args)?).map(path_of).collect())
    }

    fn line<const N: usize>(&self, args: [&str; N]) -> Result<String> {
        let output = self.git(args)?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }

    /// Runs git at the root, and returns its stdout.
    pub(crate) fn git(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Vec<u8>> {
        let mut command = Command::new("git");
        command.args(args).current_dir(&self.root);
        command.env("GIT_OPTIONAL_LOCKS", "0").env("LC_ALL", "C");
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        let output = command.stdin(Stdio::null()).output().map_err(|error| {
            Error::could_not_judge(format!("could not run git: {error}"))
                .help("install git, and put it on PATH")
        })?;
        let args: Vec<_> = command.get_args().collect();
        tracing::debug!(?args, dir = ?self.root, "ran git ({})", output.status);
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(
            Error::could_not_judge(format!("`git {}` failed", args[0].display()))
                .evidence(String::from_utf8_lossy(&output.stderr).trim()),
        )
    }
}

/// Splits the output of a `-z` command.
fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|f| !f.is_empty())
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
