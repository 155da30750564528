//! Finds results of a command that say nothing about the tests, and tells the user about them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::framework::Selection;
use super::run::printed;
use super::{CommandBackend, output};
use crate::backend::TestRun;
use crate::error::{Error, Result};
use crate::lang::text;
use crate::paths::display_from;
use crate::report::{FailureKind, Report, RunResult};
use crate::scratch::{Edit, Scratch};

const WEAKER_EVIDENCE: &str = "the evidence is only the command's exit status, which is weaker than a \
    named test that failed: run a known test runner, or use --junit";

/// What the command prints with nothing reverted.
#[derive(Default)]
pub struct IntactOutput {
    /// Even a passing run prints what looks like a build error or a failure to load tests.
    pub prints_errors: bool,
    /// Even a passing run prints what looks like a count of failed tests.
    prints_failures: bool,
    /// The line in which it says that it ran no test.
    no_tests_line: Option<String>,
    /// Why its JUnit XML could not be read.
    junit_error: Option<String>,
    failed_output: String,
}

impl IntactOutput {
    pub fn learn(&mut self, TestRun { run, cases }: &TestRun) {
        self.junit_error = cases.iter().find_map(|it| it.as_ref().err().cloned());
        match &run.result {
            RunResult::Passed => {
                let printed = printed(run);
                let error = output::compiler_error(&printed).or(output::failure_to_load(&printed));
                self.prints_errors |= error.is_some();
                self.prints_failures |= output::reported_failure(&printed).is_some();
                self.no_tests_line = output::empty_run(&printed).map(Into::into);
            }
            RunResult::Failed(_, failure) => self.failed_output.clone_from(&failure.output),
            RunResult::Inconclusive(_) => {}
        }
    }

    pub fn no_tests_error(&self) -> Error {
        Error::could_not_judge("there is nothing to judge: the command runs no test")
            .evidence(self.no_tests_line.as_ref().unwrap_or(&self.failed_output))
            .help("check the names, paths and filters in the command")
    }

    pub fn no_cases_error(&self, junit: &Path) -> Error {
        let why = self.junit_error.as_deref();
        let why = why.unwrap_or("its JUnit XML lists no test that ran");
        let junit = junit.display();
        Error::could_not_judge(format!("with nothing reverted, {why}"))
            .evidence(&self.failed_output)
            .help(format!("make the command run its tests and write {junit}"))
    }

    /// Makes a reverted run inconclusive if no test ran. Returns the line in which a run that exited
    /// with 0 reports failed tests.
    pub fn check_reverted(
        &self,
        TestRun { run, cases }: &mut TestRun,
        scratch: &Scratch,
    ) -> Option<String> {
        if cases.is_some() {
            return None;
        }
        let printed = scratch.with_original_paths(&printed(run));
        let is_trusted = run.result != RunResult::Passed || self.prints_failures;
        let no_test_ran = match run.result {
            RunResult::Passed => output::empty_run(&printed),
            RunResult::Failed(FailureKind::Assertion, _) if !self.prints_errors => {
                output::failure_to_load(&printed)
            }
            _ => None,
        };
        if let Some(line) = no_test_ran {
            run.result = RunResult::Inconclusive(format!("no test ran: {line}"));
        }
        let line = output::reported_failure(&printed).filter(|_| !is_trusted)?;
        Some(output::shorten(line))
    }
}

impl CommandBackend<'_> {
    pub(super) fn diagnose(&mut self, report: &Report) -> Result<()> {
        let mut runs = report.guards.iter().flat_map(|guard| &guard.tests);
        let is_caught = runs.any(|runs| runs.tally.failed > 0);
        let has_cases = self.junit.is_some() || self.framework.is_some();
        if self.intact.no_tests_line.is_some()
            && !has_cases
            && !is_caught
            && report.tests.iter().all(|test| test.intact.always_passed())
        {
            return Err(self.intact.no_tests_error());
        }
        let left_out = self.framework.iter().flat_map(|it| it.left_out());
        self.notes
            .extend(left_out.map(|step| format!("this step of the script was not run: {step}")));
        if is_caught && !has_cases {
            self.notes.push(WEAKER_EVIDENCE.into());
        }
        // The check below takes a whole run for each file.
        if report.stopped.is_some() || is_caught && self.session.options.limits_repeats {
            return Ok(());
        }

        let mut is_noticed = BTreeMap::<PathBuf, bool>::new();
        let mutants = self.mutants.iter().zip(&report.guards);
        for (mutant, guard) in mutants.filter(|(mutant, _)| mutant.has_run) {
            let all_passed =
                !guard.tests.is_empty() && guard.tests.iter().all(|it| it.tally.always_passed());
            for edit in &mutant.edits {
                // A failure with several files reverted shows nothing about any one of them.
                *is_noticed.entry(edit.path().into()).or_default() |=
                    !all_passed && mutant.edits.len() == 1;
            }
        }
        for (file, _) in is_noticed.iter().filter(|(_, is_noticed)| !**is_noticed) {
            if self.passes_with_syntax_error(file)? {
                self.notes.push(format!(
                    "the command passes even with a syntax error in {}: no test loads that file, or the command \
                     uses an installed or prebuilt version (--build can rebuild it)",
                    self.display_path(file)
                ));
            }
        }
        Ok(())
    }

    fn passes_with_syntax_error(&mut self, file: &Path) -> Result<bool> {
        let source = std::fs::read(self.scratch.original_root().join(file)).ok();
        let Some(source) = source.filter(|source| text::is_source(file, source)) else {
            return Ok(false);
        };
        let first_line = source.split_inclusive(|&byte| byte == b'\n').next();
        let shebang = first_line
            .filter(|line| line.starts_with(b"#!"))
            .unwrap_or_default();
        let broken = [shebang, b") misfire broke this file (\n", &source].concat();
        let edits = [Edit::Write(file.into(), broken)];
        let run = self.run_edited("Checking", &edits, &Selection::default())?;
        Ok(run.is_some_and(|it| it.run.result == RunResult::Passed))
    }

    pub(super) fn display_path(&self, file: &Path) -> String {
        display_from(self.scratch.original_root(), file)
    }
}
