//! One thing to run, as often as needed, and what came of it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::reading::Ending;
use super::trace::ClaimLine;
use crate::report::{RunResult, Tally, TestId};

/// The limit for a run when nothing is known yet of how long it takes.
pub const FIRST_RUN_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub struct Trial {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    pub env: Vec<(OsString, OsString)>,
    /// What cargo would set. It wins over `env`, and all tests of a binary share it.
    pub cargo_env: Arc<[(OsString, OsString)]>,
    pub env_remove: Vec<OsString>,
    pub protocol: Protocol,
    /// Trials of one test never overlap, so that no revert can disturb a run under another.
    pub test: TestId,
    /// Whether the repeats of this trial may overlap each other.
    pub overlaps: bool,
    pub revert: Option<String>,
    pub timeout: Duration,
    /// Whether a tree that is blocked for good is a hang at once, rather than at the timeout.
    pub deadlock: bool,
    /// In bytes.
    pub memory_cap: Option<u64>,
    /// A shell command that does the same by hand, with nothing reverted.
    pub rerun: Option<String>,
}

/// How a run says that it passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// By exiting 0.
    ExitStatus,
    /// By exiting 0 after a summary which counts a passed test.
    Libtest,
    /// As `Libtest`, but it need not print a summary.
    OwnHarness,
}

impl Trial {
    pub fn command<A: Into<OsString>>(
        program: impl Into<OsString>,
        args: impl IntoIterator<Item = A>,
        cwd: impl Into<PathBuf>,
    ) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            cwd: cwd.into(),
            env: Vec::new(),
            cargo_env: Arc::default(),
            env_remove: Vec::new(),
            protocol: Protocol::ExitStatus,
            test: TestId::default(),
            // An unknown command may keep files where it runs.
            overlaps: false,
            revert: None,
            timeout: FIRST_RUN_TIMEOUT,
            deadlock: true,
            memory_cap: None,
            rerun: None,
        }
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Sets each variable that has a value, and removes the others.
    pub fn envs(mut self, changes: impl IntoIterator<Item = (OsString, Option<OsString>)>) -> Self {
        for (name, value) in changes {
            match value {
                Some(value) => self.env.push((name, value)),
                None => self.env_remove.push(name),
            }
        }
        self
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    pub fn memory_cap(mut self, bytes: Option<u64>) -> Self {
        self.memory_cap = bytes;
        self
    }
}

/// One run of a [`Trial`].
#[derive(Clone, Debug)]
pub struct Run {
    pub result: RunResult,
    pub ending: Ending,
    /// The last 64 KiB.
    pub stdout: String,
    pub stderr: String,
    pub reached: BTreeSet<String>,
    pub claim: Option<ClaimLine>,
    pub is_spec: bool,
    /// A spec that cannot run on this machine.
    pub skipped: bool,
    /// It left a process behind, which has been ended.
    pub leaked: bool,
    pub elapsed: Duration,
    /// Processor time, of all its processes.
    pub cpu: Duration,
    /// In bytes; zero when too small to measure.
    pub peak_memory: u64,
}

impl Run {
    /// Whether the run failed only after a long wait, in which it had no use for its core.
    pub(super) fn failed_idly(&self) -> bool {
        matches!(self.result, RunResult::Failed(..))
            && self.elapsed >= Duration::from_millis(500)
            && self.cpu * 20 <= self.elapsed
    }
}

/// The sum of a [`Trial`]'s runs.
#[derive(Clone, Debug, Default)]
pub struct Runs {
    pub tally: Tally,
    /// Guards that any run reached.
    pub reached: BTreeSet<String>,
    /// The slowest run that ended by itself.
    pub slowest: Duration,
    pub peak_memory: u64,
}

impl Runs {
    pub fn record(&mut self, run: Run) {
        self.tally.record(run.result);
        self.tally.leaked += u32::from(run.leaked);
        self.reached.extend(run.reached);
        if !matches!(run.ending, Ending::TimedOut | Ending::MemoryCap) {
            self.peak_memory = self.peak_memory.max(run.peak_memory);
            self.slowest = self.slowest.max(run.elapsed);
        }
    }
}
