//! Runs each of many trials many times.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::thread::{self, Scope};
use std::time::Duration;

use super::queue::{Next, Queue};
use super::{Progress, Run, Runner, Trial};
use crate::error::{Error, Result};
use crate::report::{FailureKind, RunResult};

/// How many runs that only wait may be under way beside the jobs.
const MOST_WAITING: u32 = 64;

/// Some runs of a trial. Many series can share one trial, which is large.
#[derive(Clone, Copy)]
pub struct Series<'a> {
    pub trial: &'a Trial,
    /// Instead of the trial's own.
    pub revert: Option<&'a str>,
    pub runs: u32,
}

impl Runner {
    /// Runs each trial its own number of times, and hands each run to `record` with the trial's index.
    pub fn repeat_each(
        &self,
        label: &str,
        trials: &[(&Trial, u32)],
        record: impl FnMut(usize, Run) + Send,
    ) -> Result<()> {
        let series = trials.iter().map(|&(trial, runs)| Series {
            trial,
            revert: trial.revert.as_deref(),
            runs,
        });
        self.run_series(label, &series.collect::<Vec<_>>(), record)
    }

    /// Hands each run to `record` with the index of its series. Those of one test run in their order.
    pub fn run_series(
        &self,
        label: &str,
        series: &[Series<'_>],
        record: impl FnMut(usize, Run) + Send,
    ) -> Result<()> {
        let total: u64 = series.iter().map(|series| u64::from(series.runs)).sum();
        let queue = Queue::new(series.iter().map(|series| (series.trial, series.runs)));
        let batch = Batch {
            runner: self,
            series,
            progress: Progress::counting(label, total),
            state: Mutex::new(State {
                queue,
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
        // A signal meant for us may have reached a test too, and that is no failure of the test's.
        let error = batch.lock().error.take();
        error.map_or_else(|| self.check_interrupt(), Err)
    }
}

struct Batch<'a, F> {
    runner: &'a Runner,
    series: &'a [Series<'a>],
    progress: Progress,
    state: Mutex<State<F>>,
    changed: Condvar,
}

struct State<F> {
    queue: Queue,
    record: F,
    /// Runs under way that hold no job.
    waiting: u32,
    error: Option<Error>,
}

impl<F: FnMut(usize, Run) + Send> Batch<'_, F> {
    fn lock(&self) -> MutexGuard<'_, State<F>> {
        self.state.lock().unwrap()
    }

    fn work<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        while let Some(index) = self.next() {
            let Series { trial, revert, .. } = self.series[index];
            self.progress.now_at(|| match revert {
                Some(guard) => format!("{} without {guard}", trial.test.name),
                None => trial.test.name.clone(),
            });
            let run = self.once(index);
            if let Ok(run) = &run
                && run.failed_idly()
                && !self.runner.jobs_are_a_limit
            {
                self.widen(scope, index, Likeness::of(run));
            }
            self.end(index, run);
        }
    }

    fn once(&self, index: usize) -> Result<Run> {
        let Series { trial, revert, .. } = self.series[index];
        self.runner.once_without(trial, revert)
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

    /// A failure that was all waiting need not be waited out once for each repeat: the rest start
    /// together. Each still gets its whole timeout. One that fails unlike the first may have tripped
    /// over the crowd, so it does not count and is done again.
    fn widen<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        index: usize,
        first: Likeness,
    ) {
        let mut state = self.lock();
        let room = MOST_WAITING - state.waiting;
        let started = state.queue.widen(index, room);
        state.waiting += started;
        drop(state);
        for _ in 0..started {
            scope.spawn(move || {
                let run = self.once(index);
                self.lock().waiting -= 1;
                // An error may be the crowd's too, as when descriptors run out. A lasting one comes again.
                if run.as_ref().is_ok_and(|run| first.admits(run)) {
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
            Ok(run) => (state.record)(index, run),
            Err(error) => drop(state.error.get_or_insert(error)),
        }
        drop(state);
        self.progress.step();
        self.changed.notify_all();
    }
}

/// What a run in a crowd must share with the run that failed before there was one.
#[derive(Clone, Copy)]
struct Likeness {
    how: Option<FailureKind>,
    elapsed: Duration,
}

impl Likeness {
    fn of(run: &Run) -> Self {
        let how = if let RunResult::Failed(how, _) = run.result {
            Some(how)
        } else {
            None
        };
        Self {
            how,
            elapsed: run.elapsed,
        }
    }

    fn admits(self, run: &Run) -> bool {
        run.result == RunResult::Passed
            || (Self::of(run).how == self.how && run.elapsed * 2 >= self.elapsed)
    }
}
