//! Runs attempts for one subject, and counts them.

use std::ffi::OsString;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use misfire_engine::outcome::Outcome;
use misfire_process::intercept::SystemPoint;

use super::attempt::{Attempt, Settings, Subject};
use crate::error::Result;
use crate::exec::{Progress, Runner};

/// Executes a `misfire run` command. With some points it records a history, with their stacks.
pub type Launcher = fn(&[OsString], Option<Vec<SystemPoint>>) -> Result<Trial>;

/// The result of one run.
pub struct Trial {
    pub outcome: Outcome,
    /// The output of `--check`, if that failed.
    pub failed_check: Option<String>,
    pub elapsed: Duration,
}

pub struct Session<'a> {
    pub settings: &'a Settings,
    pub subject: &'a Subject,
    pub progress: Progress,
    launcher: Launcher,
    runner: Runner,
    executed: AtomicU32,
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

    pub fn record(&self, attempt: &Attempt, stacks_at: &[SystemPoint]) -> Result<Trial> {
        self.launch(attempt, Some(stacks_at.to_vec()))
    }

    fn launch(&self, attempt: &Attempt, history: Option<Vec<SystemPoint>>) -> Result<Trial> {
        self.runner.check_interrupt()?;
        let trial = (self.launcher)(&self.command(attempt), history)?;
        // A program that shares our terminal's Ctrl-C may have died of it.
        self.runner.check_interrupt()?;
        self.executed.fetch_add(1, Ordering::Relaxed);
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
