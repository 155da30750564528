//! Runs attempts for one subject, and counts them.

use std::ffi::OsString;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use misfire_process::intercept::SystemPoint;

use super::attempt::{Attempt, Settings};
use super::judge::{Trial, Verdict, judge};
use super::subject::Subject;
use crate::error::Result;
use crate::exec::{Progress, Runner};

/// Executes a `misfire run` command. With some points it records a history, with their stacks.
pub type Launcher = fn(&[OsString], Option<Vec<SystemPoint>>) -> Result<Trial>;

pub struct Session<'a> {
    pub settings: &'a Settings,
    pub subject: &'a Subject,
    pub progress: Progress,
    launcher: Launcher,
    runner: Runner,
    executed: AtomicU32,
    started: Instant,
    /// How long after the start a run first failed.
    pub first_failure: OnceLock<Duration>,
}

impl<'a> Session<'a> {
    /// It starts with one job.
    pub fn new(settings: &'a Settings, subject: &'a Subject, launcher: Launcher) -> Result<Self> {
        let label = subject.test.as_deref().unwrap_or("Exploring");
        Ok(Self {
            settings,
            subject,
            progress: Progress::counting(label, settings.budget.into()),
            launcher,
            runner: Runner::new(Some(1))?,
            executed: AtomicU32::new(0),
            started: Instant::now(),
            first_failure: OnceLock::new(),
        })
    }

    pub fn set_jobs(&mut self, jobs: Option<u32>) -> Result<()> {
        Runner::new(jobs).map(|runner| self.runner = runner)
    }

    pub fn jobs(&self) -> usize {
        self.runner.jobs()
    }

    pub fn executed(&self) -> u32 {
        self.executed.load(Ordering::Relaxed)
    }

    pub fn command(&self, attempt: &Attempt) -> Vec<OsString> {
        attempt.command(self.settings, self.subject)
    }

    /// Runs it just as the user would.
    pub fn replay(&self, attempt: &Attempt) -> Result<Trial> {
        self.launch(attempt, None)
    }

    /// Whether it passes that many replays in a row.
    pub fn always_passes(&self, attempt: &Attempt, runs: u32) -> Result<bool> {
        for _ in 0..runs {
            if !matches!(judge(&self.replay(attempt)?, None), Verdict::Pass) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn record(&self, attempt: &Attempt, stacks_at: &[SystemPoint]) -> Result<Trial> {
        self.launch(attempt, Some(stacks_at.to_vec()))
    }

    fn launch(&self, attempt: &Attempt, history: Option<Vec<SystemPoint>>) -> Result<Trial> {
        self.runner.check_interrupt()?;
        let trial = (self.launcher)(&self.command(attempt), history)?;
        // A program that shares our terminal's Ctrl-C may have died of it.
        self.runner.check_interrupt()?;
        self.executed.fetch_add(1, Ordering::Relaxed);
        if let Verdict::Fail(_) = judge(&trial, attempt.fault.as_ref()) {
            self.first_failure.get_or_init(|| self.started.elapsed());
        }
        tracing::debug!(attempt = attempt.name(), end = %trial.outcome.end, elapsed = ?trial.elapsed, "ran");
        Ok(trial)
    }

    /// Does `work` on each item, as many at once as there are jobs.
    pub fn each<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.runner.map_quietly(items, work)
    }
}
