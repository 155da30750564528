use std::io;
use std::path::PathBuf;

use crate::error::Error;

/// Why git could not answer.
#[derive(Debug)]
pub enum GitError {
    NoGit(io::Error),
    NoRepository {
        dir: PathBuf,
    },
    NoCommits,
    UnknownRevision {
        revision: String,
        nearest: Option<String>,
    },
    Shallow {
        revision: String,
        nearest: Option<String>,
    },
    Unrelated {
        revision: String,
    },
    Unmerged {
        path: PathBuf,
    },
    SubmoduleLacksBase {
        path: PathBuf,
        commit: String,
    },
    Unreadable {
        path: PathBuf,
        cause: io::Error,
    },
    Failed {
        verb: String,
        said: String,
    },
}

impl From<GitError> for Error {
    fn from(error: GitError) -> Error {
        use GitError::*;
        const DEEPEN: &str =
            "run `git fetch --unshallow` (with actions/checkout, set `fetch-depth: 0`)";
        match error {
            NoGit(cause) => Error::could_not_judge(format!("could not run git: {cause}"))
                .help("install git, and put it on PATH"),
            NoRepository { dir } => {
                Error::usage(format!("{} is not in a git repository", dir.display()))
                    .help("--base compares with a commit: run it in a checkout")
            }
            NoCommits => Error::usage("this repository has no commits yet")
                .help("commit the code as it was before the fix, then use --base HEAD"),
            UnknownRevision { revision, nearest } => {
                Error::usage(format!("unknown revision {revision:?}")).help(match nearest {
                    Some(name) => format!("did you mean --base {name}?"),
                    None => {
                        "name one branch, tag or commit, and `git fetch` it if it is not here yet"
                            .into()
                    }
                })
            }
            Shallow { revision, nearest } => {
                let cause = format!("this clone is shallow, and lacks the history of {revision:?}");
                Error::usage(cause).help(match nearest {
                    Some(name) => format!("{DEEPEN}, or did you mean --base {name}?"),
                    None => DEEPEN.into(),
                })
            }
            Unrelated { revision } => {
                Error::usage(format!("{revision:?} and HEAD have no commit in common"))
                    .help("name the branch that this one started from")
            }
            Unmerged { path } => {
                Error::usage(format!("{} has an unresolved conflict", path.display()))
                    .help("resolve it, and `git add` the file")
            }
            SubmoduleLacksBase { path, commit } => {
                let cause = format!(
                    "the submodule {} lacks its old commit {commit}",
                    path.display()
                );
                Error::usage(cause).help("run `git fetch` in it, with --unshallow if it is shallow")
            }
            Unreadable { path, cause } => {
                Error::could_not_judge(format!("could not read {}: {cause}", path.display()))
            }
            Failed { verb, said } => {
                Error::could_not_judge(format!("`git {verb}` failed")).evidence(said)
            }
        }
    }
}
