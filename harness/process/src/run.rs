//! Running a program to its end, within limits.

use std::time::{Duration, Instant};
use std::{fmt, io};

use crate::backend::{Backend, deadlocks_are_reported};
use crate::end::End;
use crate::launch::Launch;
use crate::process::Process;
use crate::rest::{Look, Wait, Watch};
use crate::tail::Tail;
use crate::tree::{Event, Tree};

/// The delay before the first look for a deadlock. Most runs end sooner, and need no look.
const FIRST_LOOK: Duration = Duration::from_millis(8);
const MAX_LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// How long a process may stay busy after the root has ended, before it counts as leaked.
const LEAK_TIMEOUT: Duration = Duration::from_secs(2);

/// When [`run`] stops waiting for a program. The default has no time limit, and reports deadlocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The longest that the program may run.
    pub total: Option<Duration>,
    /// The longest that the tree may go without output.
    pub quiet: Option<Duration>,
    /// Whether to stop as soon as the tree is deadlocked. It has no effect on the portable back
    /// end, or under `MISFIRE_DEADLOCK=off`.
    pub deadlock: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            total: None,
            quiet: None,
            deadlock: true,
        }
    }
}

/// Why a run was stopped before its program ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hang {
    /// It ran longer than [`Limits::total`].
    Timeout,
    /// It wrote no output for longer than [`Limits::quiet`].
    Quiet,
    /// Every thread waited for something that could never happen.
    Deadlock(Vec<Wait>),
}

/// One line, and for a deadlock one more for each thread.
impl fmt::Display for Hang {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Timeout => f.write_str("timed out"),
            Self::Quiet => f.write_str("timed out with no new output"),
            Self::Deadlock(waits) => {
                f.write_str("deadlocked")?;
                waits.iter().try_for_each(|wait| write!(f, "\n  {wait}"))
            }
        }
    }
}

/// The result of a [`run`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How the program ended.
    pub end: End,
    /// The reason, if `end` is [`End::Hang`].
    pub hang: Option<Hang>,
    /// The last bytes of its stdout.
    pub stdout: Tail,
    /// The last bytes of its stderr.
    pub stderr: Tail,
    /// The processes that were still running or stopped, at rest, after the program ended.
    /// They have all been killed.
    pub leaks: Vec<Process>,
    /// False if leaks were not checked: after a hang, or if that needed rest on the portable back end.
    pub leaks_judged: bool,
    /// The time until the program ended or was stopped.
    pub elapsed: Duration,
    /// See [`Tree::cpu`].
    pub cpu: Duration,
    /// Whether the tree was killed for exceeding [`Launch::memory_cap`].
    pub memory_cap_hit: bool,
    /// See [`Tree::peak_memory`].
    pub peak_memory: Option<u64>,
}

/// Runs a program until it ends or exceeds a limit, then ends its whole tree.
///
/// Any number of threads may call it at once. It fails if the program cannot be started, or with
/// [`io::ErrorKind::Interrupted`] if it was [cancelled](Launch::cancel).
pub fn run(launch: &Launch, limits: &Limits) -> io::Result<Outcome> {
    let started = Instant::now();
    let mut tree = Tree::start(launch, true)?;
    let ending = supervise(&mut tree, limits, started)?;
    let elapsed = started.elapsed();
    let leaks = match ending.is_ok().then(|| tree.leaks(LEAK_TIMEOUT)) {
        Some(Err(error)) if error.kind() == io::ErrorKind::Unsupported => None,
        leaks => leaks.transpose()?,
    };
    tree.end()?;
    Ok(Outcome {
        end: *ending.as_ref().unwrap_or(&End::Hang),
        hang: ending.err(),
        stdout: tree.stdout().clone(),
        stderr: tree.stderr().clone(),
        leaks_judged: leaks.is_some(),
        leaks: leaks.unwrap_or_default(),
        elapsed,
        cpu: tree.cpu(),
        memory_cap_hit: tree.memory_cap_hit(),
        peak_memory: tree.peak_memory(),
    })
}

fn supervise(tree: &mut Tree, limits: &Limits, started: Instant) -> io::Result<Result<End, Hang>> {
    let after = |from: Instant, limit: Option<Duration>| from.checked_add(limit?);
    let total = after(started, limits.total);
    let mut quiet = after(Instant::now(), limits.quiet);
    let looks = limits.deadlock && Backend::current() == Backend::Linux && deadlocks_are_reported();
    let mut look = looks.then(|| Instant::now() + FIRST_LOOK);
    let mut watch = None;
    loop {
        let wake = [total, quiet, look].into_iter().flatten().min();
        let event = tree.pump(wake.map(|wake| wake.saturating_duration_since(Instant::now())))?;
        let now = Instant::now();
        let passed = |deadline: Option<Instant>| deadline.is_some_and(|deadline| now >= deadline);
        match event {
            Event::Ended(end) => return Ok(Ok(end)),
            _ if passed(total) => return Ok(Err(Hang::Timeout)),
            Event::Output => quiet = after(now, limits.quiet),
            _ if passed(quiet) => return Ok(Err(Hang::Quiet)),
            _ if passed(look) => {
                if let Some(waits) = find_deadlock(tree, &mut watch) {
                    return Ok(Err(Hang::Deadlock(waits)));
                }
                // The pause is at most a quarter of the time so far, but long enough that looks
                // use a tenth of a core at most.
                let pause = (started.elapsed() / 4)
                    .min(MAX_LOOK_INTERVAL)
                    .max(now.elapsed() * 10);
                look = Some(Instant::now() + pause);
            }
            _ => {}
        }
    }
}

/// If the look fails, as when descriptors run out, only the timeout will find the hang.
fn find_deadlock(tree: &Tree, watch: &mut Option<Watch>) -> Option<Vec<Wait>> {
    if watch.is_none() {
        *watch = tree.watch().ok();
    }
    match watch.as_mut()?.look().ok()? {
        Look::Rest(rest) if rest.is_deadlock() => Some(rest.waits().to_vec()),
        _ => None,
    }
}
