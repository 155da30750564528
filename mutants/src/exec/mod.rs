//! Runs trials in parallel, each in a process tree of its own that nothing outlives.

mod execute;
mod progress;
mod queue;
mod reading;
mod repeat;
mod rooms;
mod trace;
mod trial;

pub use execute::Tool;
pub use progress::Progress;
pub use reading::Ending;
pub use repeat::Series;
pub use trace::ClaimLine;
pub use trial::{FIRST_RUN_TIMEOUT, Protocol, Run, Runs, Trial};

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use misfire_process::Cancel;

use crate::error::{Context, Error, Result};

pub struct Runner {
    jobs: usize,
    /// The user named the number of jobs, so even runs that only wait count against it.
    jobs_are_a_limit: bool,
    cancel: Cancel,
    rooms: rooms::Rooms,
}

impl Runner {
    /// From here on Ctrl-C, SIGTERM and SIGHUP end every run, and come back as an error.
    pub fn new(jobs: Option<u32>) -> Result<Self> {
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            jobs: jobs.map_or_else(cores, |jobs| jobs as usize),
            jobs_are_a_limit: jobs.is_some(),
            rooms: Default::default(),
            cancel: Cancel::on_interrupt().could_not(|| "listen for Ctrl-C")?,
        })
    }

    /// For long work of our own: an error once the user has interrupted.
    pub fn check_interrupt(&self) -> Result<()> {
        if Cancel::interrupted_by().is_some() {
            Err(Error::interrupted())
        } else {
            Ok(())
        }
    }

    /// Does `work` on each item, `jobs` at a time, and gives the results in the items' order.
    pub fn map<T: Sync, R: Send>(
        &self,
        label: &str,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let progress = Progress::counting(label, items.len() as u64);
        let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
        let worker = || {
            let mut done = Vec::new();
            while !failed.load(Ordering::Relaxed) {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(item) = items.get(index) else { break };
                let result = self.check_interrupt().and_then(|()| work(item));
                failed.fetch_or(result.is_err(), Ordering::Relaxed);
                done.push((index, result));
                progress.step();
            }
            done
        };
        let mut done = thread::scope(|scope| {
            let others: Vec<_> = (1..self.jobs.min(items.len()))
                .map(|_| scope.spawn(worker))
                .collect();
            let mut done = worker();
            for other in others {
                done.extend(
                    other
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                );
            }
            done
        });
        done.sort_by_key(|(index, _)| *index);
        done.into_iter().map(|(_, result)| result).collect()
    }
}
