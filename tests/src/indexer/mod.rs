//! Case 5: a supervisor that quarantines the file on which its indexer crashes or hangs.
//!
//! The program `indexer` is the host, and with `--worker` its own worker.

mod passes;
mod supervisor;
mod worker;

use std::collections::BTreeMap;
use std::fmt;

pub use self::passes::{Job, Message, Pass};
pub use self::supervisor::{QUIET, Supervisor, THREADS};
pub use self::worker::{End, Run, WORKER_FLAG, Worker, work};

/// What each pass found in each file.
pub type Found = BTreeMap<String, BTreeMap<Pass, Vec<String>>>;

/// The result of indexing a folder.
#[derive(Debug, Default)]
pub struct Index {
    /// The files that were indexed.
    pub files: Found,
    /// The files that were left out.
    pub skipped: Vec<Quarantined>,
    /// Whether the supervisor gave up, so that `files` is only what is known to be good.
    pub is_partial: bool,
    /// Why the host did the work in its own process, if it did.
    pub no_worker: Option<String>,
}

/// A file on which a worker crashed or hung.
#[derive(Debug)]
pub struct Quarantined {
    /// Its name.
    pub file: String,
    /// The pass that was reading it.
    pub pass: Pass,
    /// How the worker ended.
    pub end: End,
}

/// One line, such as `indexed a.txt; skipped bad.txt (hang in extract)`.
impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_partial {
            "partial: indexed"
        } else {
            "indexed"
        })?;
        self.files
            .keys()
            .try_for_each(|file| write!(f, " {file}"))?;
        for Quarantined { file, pass, end } in &self.skipped {
            write!(f, "; skipped {file} ({end} in {})", pass.name())?;
        }
        match &self.no_worker {
            Some(why) => write!(f, "; in this process, since no worker started: {why}"),
            None => Ok(()),
        }
    }
}
