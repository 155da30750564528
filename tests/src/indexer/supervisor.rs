//! Runs workers until one finishes, and quarantines each file on which a worker fails.

use std::io;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use misfire_points::guard;
use tokio::process::Command;

use super::{End, Index, Job, Quarantined, Run, Worker};

/// How many files a worker reads at once.
pub const THREADS: usize = 2;
/// How long a worker may be silent, by default.
pub const QUIET: Duration = Duration::from_secs(60);
const RESTARTS: usize = 3;

/// Indexes a folder in workers, so that a bad file does not stop the others.
pub struct Supervisor<W> {
    /// Returns the command that starts a worker.
    pub worker: W,
    /// A worker that is silent for this long has hung.
    pub quiet: Duration,
    /// How often indexing may start again after a quarantine.
    pub restarts: usize,
}

impl<W: Fn() -> Command> Supervisor<W> {
    /// A supervisor with the default limits.
    pub fn new(worker: W) -> Self {
        Self {
            worker,
            quiet: QUIET,
            restarts: RESTARTS,
        }
    }

    /// Indexes the files in `root`.
    pub async fn index(&self, root: &Path) -> io::Result<Index> {
        let (mut job, mut index) = (Job::of(root)?, Index::default());
        for _ in 0..=self.restarts {
            job.threads = THREADS;
            let mut run = self.run(&job, &mut index).await?;
            if run.end != End::Clean {
                // With more threads, the marker names whichever file was started last.
                if guard!("attribute-on-one-thread") {
                    job.threads = 1;
                }
                run = self.run(&job, &mut index).await?;
            }
            index.files = run.found;
            let (pass, file) = match (run.end, run.marker) {
                (End::Clean, _) => return Ok(index),
                // No file is to blame, so another try would fail in the same way.
                (_, None) => break,
                (_, Some(culprit)) => culprit,
            };
            index.files.remove(&file);
            job.quarantined.push(file.clone());
            let end = run.end;
            index.skipped.push(Quarantined { file, pass, end });
        }
        if guard!("partial-result") {
            index.is_partial = true;
            Ok(index)
        } else {
            Err(io::Error::other("the indexer keeps failing"))
        }
    }

    async fn run(&self, job: &Job, index: &mut Index) -> io::Result<Run> {
        if guard!("supervise-worker") {
            match Worker::spawn((self.worker)(), job) {
                Ok(worker) => {
                    return worker
                        .finish(guard!("quiet-timeout").then_some(self.quiet))
                        .await;
                }
                Err(error) => index.no_worker = Some(error.to_string()),
            }
        }
        let job = job.clone();
        tokio::task::spawn_blocking(move || in_this_process(&job)).await?
    }
}

fn in_this_process(job: &Job) -> io::Result<Run> {
    let run = Mutex::new(Run::default());
    job.run(&|message| run.lock().expect("not poisoned").record(message))?;
    Ok(run.into_inner().expect("not poisoned"))
}
