//! What git knows about the user's tree.
//!
//! Only plumbing that reads is used: the index, the object store and the files stay as they are.

mod change;
mod error;
mod leftovers;
mod renames;
#[cfg(test)]
pub(crate) mod sample;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use change::{Change, FileChange, Mode, Version};
pub use error::GitError;

/// Variables by which a hook or an alias points git at one repository, wherever it then runs.
pub const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
];

/// A git working tree.
#[derive(Debug, Clone)]
pub struct Repo {
    root: PathBuf,
}

impl Repo {
    /// Finds the working tree that holds `dir`.
    pub fn discover(dir: &Path) -> Result<Repo, GitError> {
        let here = Repo { root: dir.into() };
        match here.git(["rev-parse", "--show-toplevel"]) {
            Ok(line) => {
                let root = path_of(line.strip_suffix(b"\n").unwrap_or(&line));
                Ok(Repo {
                    root: root.canonicalize().unwrap_or(root),
                })
            }
            Err(GitError::Failed { said, .. }) if said.contains("not a git repository") => {
                Err(GitError::NoRepository { dir: dir.into() })
            }
            Err(error) => Err(error),
        }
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
    pub fn change(&self, revision: &str) -> Result<Change, GitError> {
        let base = self.merge_base(revision)?;
        let files = renames::pair(change::files_since(self, &base)?);
        Ok(Change { base, files })
    }

    /// Every file in the index, those of submodules too, relative to the root.
    pub fn tracked(&self) -> Result<Vec<PathBuf>, GitError> {
        self.paths(["ls-files", "-z", "--recurse-submodules"])
    }

    /// Every path in this repository's own index, relative to the root.
    pub fn indexed(&self) -> Result<Vec<PathBuf>, GitError> {
        self.paths(["ls-files", "-z"])
    }

    /// What git ignores, relative to the root. A folder stands for all that it holds.
    pub fn ignored(&self) -> Result<Vec<PathBuf>, GitError> {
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

    fn merge_base(&self, revision: &str) -> Result<String, GitError> {
        let head = self.head().ok_or(GitError::NoCommits)?;
        let commit = self.commit(revision);
        let base = commit
            .as_deref()
            .and_then(|commit| self.line(["merge-base", commit, &head]).ok());
        if let Some(base) = base {
            return Ok(base);
        }
        let nearest = commit.is_none().then(|| self.nearest(revision)).flatten();
        let shallow = self.line(["rev-parse", "--is-shallow-repository"])? == "true";
        let revision = revision.to_owned();
        Err(match commit {
            _ if shallow => GitError::Shallow { revision, nearest },
            None => GitError::UnknownRevision { revision, nearest },
            Some(_) => GitError::Unrelated { revision },
        })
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
        let misspelt = || {
            names
                .lines()
                .map(|name| (strsim::damerau_levenshtein(name, revision), name))
                .filter(|(distance, _)| *distance <= 2)
                .min()
                .map(|(_, name)| name)
        };
        let found = names.lines().find(on_a_remote);
        let found = found.or_else(|| names.lines().find(other_default));
        found.or_else(misspelt).map(str::to_owned)
    }

    fn paths<const N: usize>(&self, args: [&str; N]) -> Result<Vec<PathBuf>, GitError> {
        Ok(fields(&self.git(args)?).map(path_of).collect())
    }

    fn line<const N: usize>(&self, args: [&str; N]) -> Result<String, GitError> {
        let output = self.git(args)?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }

    /// Runs git at the root, and gives what it printed.
    pub(crate) fn git(
        &self,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<Vec<u8>, GitError> {
        let mut command = Command::new("git");
        command.args(args).current_dir(&self.root);
        command.env("GIT_OPTIONAL_LOCKS", "0").env("LC_ALL", "C");
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        let output = command
            .stdin(Stdio::null())
            .output()
            .map_err(GitError::NoGit)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let verb = command.get_args().next().unwrap_or_default();
        Err(GitError::Failed {
            verb: verb.to_string_lossy().into_owned(),
            said: String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        })
    }
}

/// Splits the output of a `-z` command.
fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|f| !f.is_empty())
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
