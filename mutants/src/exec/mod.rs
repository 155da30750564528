//! Runs tests and tools in parallel, each in its own process tree that is killed afterwards.

mod classify;
mod process;
mod progress;
mod queue;
mod repeat;
mod temp_dirs;
mod test_command;

pub use classify::passed_count;
pub use process::{Tool, save_no_state};
pub use progress::Progress;
pub use repeat::Repeat;
pub use test_command::{
    Enough, FIRST_RUN_TIMEOUT, Limits, Protocol, Run, Termination, TestCommand,
};

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use misfire_process::Cancel;

use crate::error::{Context, Error, Result};

pub struct Runner {
    jobs: usize,
    /// The user gave `--jobs`, so runs that only wait also count as jobs.
    jobs_are_a_limit: bool,
    cancel: Cancel,
    /// When the time budget ends.
    deadline: Option<Instant>,
    temp_dirs: temp_dirs::TempDirPool,
}

impl Runner {
    /// After this call, Ctrl-C, SIGTERM and SIGHUP stop every run and are returned as an error.
    pub fn new(jobs: Option<u32>) -> Result<Self> {
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            jobs: jobs.map_or_else(cores, |jobs| jobs as usize),
            jobs_are_a_limit: jobs.is_some(),
            temp_dirs: Default::default(),
            cancel: Cancel::on_interrupt().could_not(|| "listen for Ctrl-C")?,
            deadline: None,
        })
    }

    /// Also stops every run once `budget` has passed.
    pub fn with_budget(mut self, budget: Option<Duration>) -> Self {
        if let (Some(budget), cancel) = (budget, self.cancel.clone()) {
            self.deadline = Instant::now().checked_add(budget);
            thread::spawn(move || {
                thread::sleep(budget);
                cancel.cancel();
            });
        }
        self
    }

    /// Returns an error if the user has interrupted misfire, or its time is up.
    pub fn check_interrupt(&self) -> Result<()> {
        if Cancel::interrupted_by().is_some() {
            Err(Error::interrupted())
        } else if self.deadline.is_some_and(|end| Instant::now() >= end) {
            Err(Error::out_of_time())
        } else {
            Ok(())
        }
    }

    /// Does `work` on each item, `jobs` at a time, and returns the results in the same order.
    pub fn map<T: Sync, R: Send>(
        &self,
        label: &str,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let progress = Progress::counting(label, items.len() as u64);
        self.map_quietly(items, |item| work(item).inspect(|_| progress.step()))
    }

    pub fn jobs(&self) -> usize {
        self.jobs
    }

    /// As [`Self::map`], for a caller that shows its own progress.
    pub fn map_quietly<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
        let worker = || {
            let mut done = Vec::new();
            while !failed.load(Ordering::Relaxed) {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(item) = items.get(index) else { break };
                let result = self.check_interrupt().and_then(|()| work(item));
                failed.fetch_or(result.is_err(), Ordering::Relaxed);
                done.push((index, result));
            }
            done
        };
        let mut done = thread::scope(|scope| {
            let threads = 1..self.jobs.min(items.len());
            let others = Vec::from_iter(threads.map(|_| scope.spawn(worker)));
            let mut done = worker();
            for other in others {
                done.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
            }
            done
        });
        done.sort_by_key(|(index, _)| *index);
        done.into_iter().map(|(_, result)| result).collect()
    }
}
