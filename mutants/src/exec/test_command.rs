//! A command that runs a test, and the result of one run.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use misfire_engine::trace::ClaimRecord;

use crate::report::{RunResult, TestId};

/// The timeout for a test whose usual duration is not known yet.
pub const FIRST_RUN_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default)]
pub struct TestCommand {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    /// `None` removes the variable.
    pub env: Vec<(OsString, Option<OsString>)>,
    /// What cargo would set. It overrides `env`, and all tests of a binary share it.
    pub cargo_env: Arc<[(OsString, OsString)]>,
    pub protocol: Protocol,
    /// Consecutive commands for the same test never run at the same time.
    pub test: TestId,
    /// The guard or switch to turn off.
    pub revert: Option<String>,
    pub limits: Limits,
    /// A shell command with which the user can repeat the run.
    pub rerun: Option<String>,
    /// Keep far more of its output, and remove the colours.
    pub reads_all_output: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub timeout: Duration,
    /// In bytes.
    pub memory_cap: Option<u64>,
    /// Stop a deadlocked run at once, without waiting for the timeout.
    pub detect_deadlock: bool,
    /// Whether repeats of the command may run at the same time.
    pub may_overlap: bool,
    /// When to stop repeating it early.
    pub enough: Option<Enough>,
}

/// Repeats stop once they have used up both of these, or once one has timed out.
#[derive(Clone, Copy, Debug)]
pub struct Enough {
    pub runs: u32,
    pub time: Duration,
    /// One run that does not fail is also enough.
    pub stops_unless_failed: bool,
}

impl Enough {
    pub fn is_met_after(&mut self, run: &Run) -> bool {
        self.runs = self.runs.saturating_sub(1);
        self.time = self.time.saturating_sub(run.elapsed);
        self.runs == 0 && self.time.is_zero()
            || run.termination == Termination::TimedOut
            || self.stops_unless_failed && run.result.failure().is_none()
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: FIRST_RUN_TIMEOUT,
            memory_cap: None,
            detect_deadlock: true,
            may_overlap: false,
            enough: None,
        }
    }
}

/// How a run shows that it passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    /// It exits with 0.
    #[default]
    ExitStatus,
    /// It exits with 0, after a summary that counts a passed test.
    Libtest,
    /// Like `Libtest`, but the summary is optional.
    CustomHarness,
}

impl TestCommand {
    pub fn new<A: Into<OsString>>(
        program: impl Into<OsString>,
        args: impl IntoIterator<Item = A>,
        cwd: impl Into<PathBuf>,
    ) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            cwd: cwd.into(),
            ..Self::default()
        }
    }
}

/// How a process tree ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Termination {
    Exit(i32),
    /// With a description of the signal.
    Crash(String),
    TimedOut,
    /// With a description of what each thread waits on.
    Deadlock(String),
    MemoryCap,
}

/// One run of a [`TestCommand`].
#[derive(Clone, Debug)]
pub struct Run {
    pub result: RunResult,
    pub termination: Termination,
    /// The last 64 KiB, unless the command asked for all.
    pub stdout: String,
    pub stderr: String,
    /// The start of the output is missing.
    pub output_lost: bool,
    /// The guards and switches that it reached.
    pub reached: BTreeSet<String>,
    /// Why that set may be incomplete.
    pub reached_lost: Option<String>,
    pub claim: Option<ClaimRecord>,
    pub is_spec: bool,
    /// What ran, if a process did.
    pub command: Option<Box<TestCommand>>,
    /// It is a spec that cannot run on this machine.
    pub skipped: bool,
    /// It left a process running, which misfire killed.
    pub leaked: bool,
    pub elapsed: Duration,
    /// The CPU time of all its processes.
    pub cpu: Duration,
    /// In bytes. Zero if it was too small to measure.
    pub peak_memory: u64,
}

/// A result for which no process ran.
impl From<RunResult> for Run {
    fn from(result: RunResult) -> Self {
        Self {
            result,
            termination: Termination::Exit(0),
            stdout: String::new(),
            stderr: String::new(),
            output_lost: false,
            reached: BTreeSet::new(),
            reached_lost: None,
            claim: None,
            is_spec: false,
            command: None,
            skipped: false,
            leaked: false,
            elapsed: Duration::ZERO,
            cpu: Duration::ZERO,
            peak_memory: 0,
        }
    }
}
