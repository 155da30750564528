//! The undisturbed runs: whether the program passes, how often, and what it does.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use misfire_engine::recording::{changes_file, is_temp_dir, paths};
use misfire_process::intercept::{History, Key, Operation, Record};

use super::attempt::Attempt;
use super::judge::{Failure, Verdict, judge};
use super::session::Session;
use crate::error::Result;

/// Which calls a run makes depends on its order, so more than one is recorded.
pub const RECORDED_RUNS: u32 = 3;
/// A program that has failed runs this often, for its rate, unless that takes too long.
const RUNS_FOR_A_RATE: u32 = 20;
const MIN_RUNS_FOR_A_RATE: u32 = 6;
const TIME_FOR_A_RATE: Duration = Duration::from_secs(20);
/// Linux chooses ports from here up.
const FIRST_EPHEMERAL_PORT: u16 = 32768;

#[derive(Default)]
pub struct Baseline {
    pub runs: u32,
    /// Each with its seed.
    pub failures: Vec<(u64, Failure)>,
    /// The number of the first run that failed.
    pub first_failure: Option<u32>,
    /// The seed of the first run that passed.
    pub seed: Option<u64>,
    pub passing: Vec<History>,
    pub failing: Option<History>,
    pub slowest_pass: Duration,
    /// The lines that passing runs print.
    pub usual_lines: HashSet<String>,
    /// Why a run said nothing about the program.
    pub void: Option<String>,
    pub tracer_notes: Vec<String>,
}

impl Baseline {
    pub fn measure(&mut self, session: &Session<'_>) -> Result<()> {
        let (started, first) = (Instant::now(), Attempt::undisturbed(session.settings));
        let recorded = RECORDED_RUNS.min(session.settings.budget);
        while self.void.is_none() && self.needs_more(recorded, started) {
            // The program may fail for its seed alone.
            let later = u64::from((self.runs + 1).saturating_sub(recorded));
            let attempt = first.with_seed(first.seed.wrapping_add(later));
            let trial = session.record(&attempt, &[])?;
            self.runs += 1;
            match judge(&trial, None) {
                Verdict::Void(why) => self.void = Some(why),
                Verdict::Fail(failure) => {
                    self.failures.push((attempt.seed, failure));
                    self.first_failure.get_or_insert(self.runs);
                    self.failing.get_or_insert(trial.outcome.history);
                }
                Verdict::Pass => {
                    self.slowest_pass = self.slowest_pass.max(trial.elapsed);
                    self.seed.get_or_insert(attempt.seed);
                    (self.usual_lines).extend(trial.output().lines().map(str::to_owned));
                    self.tracer_notes = trial.outcome.tracer_notes;
                    if self.passing.len() < RECORDED_RUNS as usize {
                        self.passing.push(trial.outcome.history);
                    }
                }
            }
        }
        Ok(())
    }

    fn needs_more(&self, recorded: u32, started: Instant) -> bool {
        match self.failures.is_empty() {
            true => self.runs < recorded,
            false => {
                let only_hangs = self.failures.iter().all(|(_, it)| it.is_timeout);
                let fewest = if only_hangs { 2 } else { MIN_RUNS_FOR_A_RATE };
                self.runs < fewest
                    || (self.runs < RUNS_FOR_A_RATE && started.elapsed() < TIME_FOR_A_RATE)
            }
        }
    }
}

/// A file or a port through which two runs at once would disturb each other.
pub fn shared_resource(history: &History) -> Option<String> {
    let shared = |record: &Record| match (record.call.operation, &record.call.keys[..]) {
        (Operation::Bind | Operation::Connect, [Key::Port(port @ 1..FIRST_EPHEMERAL_PORT)]) => {
            Some(format!("port {port}"))
        }
        (operation, _) => {
            let uses =
                changes_file(record) || matches!(operation, Operation::Bind | Operation::Lock);
            let mut paths = paths(record).filter(|path| !path.iter().any(is_temp_dir));
            // The C library gives a semaphore's file a new random name.
            let path =
                paths.find(|path| uses && !path.to_string_lossy().starts_with("/dev/shm/sem."));
            path.map(|path| path.display().to_string())
        }
    };
    history.records.iter().find_map(shared)
}
