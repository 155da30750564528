//! Runs many test commands, each many times.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::thread::{self, Scope};
use std::time::Duration;

use super::queue::{Next, Queue};
use super::{Progress, Run, Runner, TestCommand};
use crate::error::{Error, Result};
use crate::report::{FailureKind, RunResult};

/// How many runs that only wait may be in progress, in addition to the jobs.
const MAX_WAITING: u32 = 64;

pub struct Repeat {
    pub command: TestCommand,
    pub runs: u32,
}

impl Runner {
    /// Passes each run to `record`, with the index of its entry in `repeats`.
    pub fn repeat(
        &self,
        label: &str,
        repeats: &[Repeat],
        record: impl FnMut(usize, Run) + Send,
    ) -> Result<()> {
        let total: u64 = repeats.iter().map(|repeat| u64::from(repeat.runs)).sum();
        let batch = Batch {
            runner: self,
            repeats,
            progress: Progress::counting(label, total),
            state: Mutex::new(State {
                queue: Queue::new(repeats),
                record,
                waiting: 0,
                error: None,
            }),
            changed: Condvar::new(),
        };
        thread::scope(|scope| {
            for _ in 1..total.min(self.jobs as u64) {
                scope.spawn(|| batch.work(scope));
            }
            batch.work(scope);
        });
        // Ctrl-C may also have reached a test, and must not count as its failure.
        let error = batch.lock().error.take();
        error.map_or_else(|| self.check_interrupt(), Err)
    }
}

struct Batch<'a, F> {
    runner: &'a Runner,
    repeats: &'a [Repeat],
    progress: Progress,
    state: Mutex<State<F>>,
    changed: Condvar,
}

struct State<F> {
    queue: Queue,
    record: F,
    /// Runs in progress that do not count as jobs.
    waiting: u32,
    error: Option<Error>,
}

impl<F: FnMut(usize, Run) + Send> Batch<'_, F> {
    fn lock(&self) -> MutexGuard<'_, State<F>> {
        self.state.lock().unwrap()
    }

    fn work<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        while let Some(index) = self.next() {
            let command = &self.repeats[index].command;
            self.progress.set_message(|| command.test.name.clone());
            let run = self.runner.run(command);
            if let Some(first) = run.as_ref().ok().and_then(IdleFailure::of)
                && !self.runner.jobs_are_a_limit
                && command.limits.enough.is_none()
            {
                self.start_together(scope, index, first);
            }
            self.end(index, run);
        }
    }

    fn next(&self) -> Option<usize> {
        let mut state = self.lock();
        while state.error.is_none() {
            match state.queue.start_next() {
                Next::Run(index) => return Some(index),
                Next::Wait => state = self.changed.wait(state).unwrap(),
                Next::Done => break,
            }
        }
        None
    }

    /// Starts the remaining repeats at once, since each would only wait. A repeat that fails in
    /// another way than `first` may have collided with the others, so it is discarded and run again.
    fn start_together<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        index: usize,
        first: IdleFailure,
    ) {
        let mut state = self.lock();
        let free = MAX_WAITING - state.waiting;
        let started = state.queue.start_together(index, free);
        state.waiting += started;
        drop(state);
        for _ in 0..started {
            scope.spawn(move || {
                let run = self.runner.run(&self.repeats[index].command);
                self.lock().waiting -= 1;
                // Many runs can also cause an error, such as too many open files. A real one recurs.
                if run.as_ref().is_ok_and(|run| first.is_consistent_with(run)) {
                    self.end(index, run);
                } else {
                    self.lock().queue.put_back(index);
                    self.changed.notify_all();
                }
            });
        }
    }

    fn end(&self, index: usize, run: Result<Run>) {
        let mut state = self.lock();
        state.queue.end(index);
        match run {
            Ok(run) => {
                state.queue.count(index, &run);
                (state.record)(index, run);
            }
            Err(error) => drop(state.error.get_or_insert(error)),
        }
        drop(state);
        self.progress.step();
        self.changed.notify_all();
    }
}

/// A run that failed after a long wait, and used almost no CPU.
#[derive(Clone, Copy)]
struct IdleFailure {
    kind: FailureKind,
    elapsed: Duration,
}

impl IdleFailure {
    fn of(run: &Run) -> Option<Self> {
        let (&RunResult::Failed(kind, _), elapsed) = (&run.result, run.elapsed) else {
            return None;
        };
        let is_idle = elapsed >= Duration::from_millis(500) && run.cpu * 20 <= elapsed;
        is_idle.then_some(Self { kind, elapsed })
    }

    /// Whether `run` passed, or failed in the same way after at least half the time. A quick
    /// failure is more likely a conflict over a port or a file.
    fn is_consistent_with(self, run: &Run) -> bool {
        match run.result {
            RunResult::Passed => true,
            RunResult::Failed(kind, _) => kind == self.kind && run.elapsed * 2 >= self.elapsed,
            RunResult::Inconclusive(_) => false,
        }
    }
}
