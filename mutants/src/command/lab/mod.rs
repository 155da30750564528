//! Runs the user's command in the scratch copy, intact and under each revert.

mod build;
mod setup;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::junit::{self, Results};
use super::not_a_test;
use super::suite::{Sample, Suite};
use crate::command::Revert;
use crate::error::{Context, Error, Result};
use crate::exec::{Ending, FIRST_RUN_TIMEOUT, Run, Runs, Trial};
use crate::lang::text::is_source;
use crate::prove::Session;
use crate::report::{FailureKind, RunResult, TestId};
use crate::scratch::{Edit, Scratch};

/// For a whole suite or build, while nothing is known of how long it takes.
const FIRST_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub struct Lab<'a> {
    session: &'a Session<'a>,
    scratch: Scratch,
    trial: Trial,
    build: Option<Trial>,
    junit: Option<PathBuf>,
    python: OsString,
    /// The files that differ from the user's now.
    edited: Vec<PathBuf>,
    pub habits: Habits,
    /// What a reverted run said of failed tests, though it exited 0.
    pub hidden_failure: Option<String>,
}

/// What the command does with nothing reverted.
#[derive(Default)]
pub struct Habits {
    /// It prints the words of a compiler or a test runner that gave up, even when all is well.
    prints_errors: bool,
    /// It speaks of failed tests even when all is well.
    prints_failures: bool,
    /// It looked blocked for good.
    deadlocks: bool,
    /// The line in which it says that it ran no test.
    pub runs_nothing: Option<String>,
}

#[derive(Clone)]
pub enum Tried {
    Ran(Suite),
    Unbuildable(String),
}

impl Lab<'_> {
    /// The command as a test.
    pub fn id(&self) -> TestId {
        self.trial.test.clone()
    }

    pub fn original_root(&self) -> &Path {
        self.scratch.original_root()
    }

    /// Runs the command with nothing reverted, and takes the limits for later runs from that.
    pub fn run_intact(&mut self) -> Result<Suite> {
        self.build_intact()?;
        self.check_program()?;
        let (mut samples, mut runs) = self.repeat_intact()?;
        if self.habits.deadlocks && self.only_seems_deadlocked()? {
            self.trial.deadlock = false;
            (samples, runs) = self.repeat_intact()?;
        }
        self.trial = self.session.limit(self.trial.clone(), &runs);
        let suite = Suite::intact(&samples);
        let (Some(path), Some(first)) = (&self.session.config.junit, samples.first()) else {
            return Ok(suite);
        };
        let why = match &first.cases {
            _ if !suite.cases.is_empty() => return Ok(suite),
            Some(Err(why)) => why,
            _ => "its JUnit XML lists no test that ran",
        };
        let output = suite.failures().next().map_or("", |f| &f.output);
        let mend = format!(
            "make the command run its tests and write {}",
            path.display()
        );
        Err(
            Error::could_not_judge(format!("with nothing reverted, {why}"))
                .evidence(output)
                .help(mend),
        )
    }

    /// Some waits, such as for an `alarm`, look like a deadlock. Such a command passes when left
    /// alone, yet looks deadlocked again when watched.
    fn only_seems_deadlocked(&self) -> Result<bool> {
        let patient = Trial {
            deadlock: false,
            timeout: self.session.args.timeout.unwrap_or(FIRST_RUN_TIMEOUT),
            ..self.trial.clone()
        };
        let runner = &self.session.runner;
        Ok(runner.once(&patient)?.result == RunResult::Passed
            && matches!(runner.once(&self.trial)?.ending, Ending::Deadlock(_)))
    }

    /// A failure counts only if the command passes again once the revert is undone. If it does not,
    /// the failures may be due to what some earlier run left behind, or to the machine.
    pub fn run_reverted(&mut self, revert: &Revert, intact: &mut Suite) -> Result<Tried> {
        let tried = self.sample(revert, intact, false)?;
        if !tried.notices(intact) || self.passes_with(&[], intact)? {
            return Ok(tried);
        }
        self.start_afresh()?;
        let Some(sample) = self.try_once("Intact", &[])? else {
            let cause = "the untouched tree built at first, and now does not";
            return Err(Error::could_not_judge(cause)
                .help("make the build independent of what the tests leave outside the project"));
        };
        intact.add_failures(intact.reverted(&[sample]));
        if !tried.notices(intact) {
            return Ok(tried);
        }
        let tried = self.sample(revert, intact, true)?;
        self.start_afresh()?;
        Ok(tried)
    }

    /// All the runs under one revert. With `afresh`, each starts from a clean copy.
    fn sample(&mut self, revert: &Revert, intact: &Suite, afresh: bool) -> Result<Tried> {
        let (guard, runs) = (&revert.guard, self.session.args.runs);
        let label = format!("Without {}", guard.name);
        let mut samples = Vec::new();
        while samples.len() < runs as usize {
            let is_first = samples.is_empty();
            if afresh {
                self.start_afresh()?;
            }
            if (is_first || afresh)
                && let Some(why) = self.switch_to(&revert.edits)?
            {
                return Ok(Tried::Unbuildable(why));
            }
            // The first run is alone, since it may build.
            let batch = if is_first || afresh { 1 } else { runs - 1 };
            let mut hidden = None;
            self.repeat(&label, batch, |run, cases| {
                hidden = hidden.take().or_else(|| self.failure_hidden_in(&run));
                samples.push(Sample::of(&run, self.meaning(&run), cases));
            })?;
            self.hidden_failure = self.hidden_failure.take().or(hidden);
            if is_first && let Some(why) = self.why_untested(&samples[0])? {
                return Ok(Tried::Unbuildable(why));
            }
        }
        Ok(Tried::Ran(intact.reverted(&samples)))
    }

    /// What a reverted run shows. One in which no test ran is neither a pass nor a catch.
    fn meaning(&self, run: &Run) -> RunResult {
        let said = format!("{}\n{}", run.stdout, run.stderr);
        let no_test = match &run.result {
            _ if self.junit.is_some() => None,
            RunResult::Passed => not_a_test::empty_run(&said),
            RunResult::Failed(FailureKind::Assertion, _) if !self.habits.prints_errors => {
                not_a_test::failure_to_load(&said)
            }
            _ => None,
        };
        no_test.map_or(run.result.clone(), |line| {
            let line = self.scratch.with_original_paths(line);
            RunResult::Inconclusive(format!("no test ran: {line}"))
        })
    }

    fn failure_hidden_in(&self, run: &Run) -> Option<String> {
        if run.result != RunResult::Passed || self.junit.is_some() || self.habits.prints_failures {
            return None;
        }
        let line = [&run.stdout, &run.stderr]
            .into_iter()
            .find_map(|said| not_a_test::admitted_failure(said))?;
        Some(
            self.scratch
                .with_original_paths(line)
                .chars()
                .take(200)
                .collect(),
        )
    }

    /// The tests that one run finds with these edits.
    pub fn cases_under(&mut self, edits: &[Edit]) -> Result<Results> {
        let sample = self.try_once("At the base", edits)?;
        Ok(sample
            .and_then(|sample| sample.cases?.ok())
            .unwrap_or_default())
    }

    /// Whether the command passes with nonsense in a source file, and so cannot be using it.
    pub fn ignores(&mut self, file: &Path, intact: &Suite) -> Result<bool> {
        let original = self.original_root().join(file);
        let Some(text) = fs::read(&original)
            .ok()
            .filter(|text| is_source(file, text))
        else {
            return Ok(false);
        };
        let shebang = text
            .split_inclusive(|&byte| byte == b'\n')
            .next()
            .filter(|line| line.starts_with(b"#!"));
        let nonsense = [
            shebang.unwrap_or_default(),
            b") misfire broke this file (\n",
            &text,
        ]
        .concat();
        self.passes_with(&[Edit::Write(file.into(), nonsense)], intact)
    }

    fn passes_with(&mut self, edits: &[Edit], intact: &Suite) -> Result<bool> {
        let sample = self.try_once("Checking", edits)?;
        Ok(sample.is_some_and(|sample| passes_like(intact, sample)))
    }

    fn start_afresh(&mut self) -> Result<()> {
        self.scratch.reset()?;
        self.link_target_folder();
        Ok(())
    }

    /// `None` if it does not build.
    fn try_once(&mut self, label: &str, edits: &[Edit]) -> Result<Option<Sample>> {
        let mut sample = None;
        if self.switch_to(edits)?.is_none() {
            self.repeat(label, 1, |run, cases| {
                sample = Some(Sample::of(&run, run.result.clone(), cases));
            })?;
        }
        Ok(sample)
    }

    fn repeat_intact(&mut self) -> Result<(Vec<Sample>, Runs)> {
        let (mut samples, mut sum, mut habits) = (Vec::new(), Runs::default(), Habits::default());
        let mut timed_out = false;
        for batch in [1, self.session.args.runs - 1] {
            self.repeat("Intact", batch, |run, cases| {
                habits.learn(&run);
                timed_out |= run.ending == Ending::TimedOut;
                samples.push(Sample::of(&run, run.result.clone(), cases));
                sum.record(run);
            })?;
            if timed_out {
                break;
            }
        }
        self.habits = habits;
        Ok((samples, sum))
    }

    /// Hands each run to `record`, with what its JUnit XML said.
    fn repeat(
        &self,
        label: &str,
        runs: u32,
        mut record: impl FnMut(Run, Option<Result<Results, String>>) + Send,
    ) -> Result<()> {
        let junit = self.junit.as_deref();
        let clear = || {
            junit
                .map_or(Ok(()), junit::clear)
                .could_not(|| "remove the last run's JUnit XML")
        };
        clear()?;
        let trial = Trial {
            // Runs that overlap would share the XML.
            overlaps: self.session.args.jobs.is_some_and(|jobs| jobs > 1) && junit.is_none(),
            ..self.trial.clone()
        };
        let reword = |text: &str| self.scratch.with_original_paths(text);
        let mut cleared = Ok(());
        let each = |_, mut run: Run| {
            if let RunResult::Failed(_, failure) = &mut run.result {
                (failure.message, failure.output) =
                    (reword(&failure.message), reword(&failure.output));
            }
            record(run, junit.map(|path| junit::read(path, reword)));
            cleared = std::mem::replace(&mut cleared, Ok(())).and_then(|()| clear());
        };
        let runner = &self.session.runner;
        runner.repeat_each(label, &[(&trial, runs)], each)?;
        cleared
    }

    fn tool(&self, program: OsString, args: Vec<OsString>) -> Trial {
        Trial {
            program,
            args,
            memory_cap: None,
            ..self.trial.clone().timeout(FIRST_TIMEOUT)
        }
    }
}

impl Habits {
    fn learn(&mut self, run: &Run) {
        self.deadlocks |= matches!(run.ending, Ending::Deadlock(_));
        if run.result == RunResult::Passed {
            let said = format!("{}\n{}", run.stdout, run.stderr);
            let error = not_a_test::compiler_error(&said).or(not_a_test::failure_to_load(&said));
            self.prints_errors |= error.is_some();
            self.prints_failures |= not_a_test::admitted_failure(&said).is_some();
            self.runs_nothing = not_a_test::empty_run(&said).map(Into::into);
        }
    }
}

impl Tried {
    /// Whether a test that always passes in `intact` failed.
    pub fn notices(&self, intact: &Suite) -> bool {
        matches!(self, Tried::Ran(suite) if suite.notices(intact))
    }
}

/// Whether all that always passed in `intact` passed in this run too.
fn passes_like(intact: &Suite, sample: Sample) -> bool {
    let suite = intact.reverted(&[sample]);
    let case_passes = |(case, tally): (_, &crate::report::Tally)| {
        tally.always_passed() || !intact.cases[case].always_passed()
    };
    suite.cases.iter().all(case_passes)
        && (suite.command.always_passed() || !intact.command.always_passed())
}

fn is_one_of(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|extension| extensions.iter().any(|known| extension == *known))
}
