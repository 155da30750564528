//! Runs the command, and reads the result of each test that it reports.

use super::framework::{Kind, Outcome, Selection};
use super::missing_name::Versions;
use super::{CommandBackend, CopyState, junit, output};
use crate::backend::common::{FIRST_SUITE_TIMEOUT, restore_paths};
use crate::backend::{Buildable, MutantIndex, SomeCases, TestRun};
use crate::digest::hash;
use crate::error::{Context, Error, Result};
use crate::exec::{Progress, Run, Termination, TestCommand};
use crate::lang::TestName;
use crate::report::{GuardSource, RunResult};
use crate::scratch::Edit;

/// A run, and why the runner could not build its tests.
pub(super) type Ran = (TestRun, Option<String>);

impl CommandBackend<'_> {
    /// `go test` compiles first, which the timeout does not allow for if the intact runs found it all
    /// in the cache. This fills the cache. False if the runner has none to fill.
    pub(super) fn compile_tests(&mut self) -> Result<bool> {
        let is_go = (self.framework.as_ref()).is_some_and(|it| it.kind() == Kind::Go);
        if !is_go || self.edited.is_empty() {
            return Ok(false);
        }
        let timeout = std::mem::replace(&mut self.command.limits.timeout, FIRST_SUITE_TIMEOUT);
        let no_tests = Selection {
            files: None,
            ids: Some(Default::default()),
        };
        let compiled = self.run_selection(&no_tests, None, 1);
        self.command.limits.timeout = timeout;
        compiled.map(|_| true)
    }

    pub(super) fn activate_variant(&mut self, mutant: Option<MutantIndex>) -> Result<Buildable> {
        if let Some(mutant) = mutant {
            self.mutants[mutant].has_run = true;
            return self.activate(&self.mutants[mutant].edits.clone());
        }
        let was_clean = self.state == CopyState::Clean;
        match self.activate(&[])? {
            Buildable::No(_) if was_clean => Err(Error::could_not_judge(
                "the code built with nothing reverted at first, but now it does not",
            )
            .help("make the build independent of what the tests leave outside the project")),
            buildable => Ok(buildable),
        }
    }

    /// One run with these edits. `None` if they do not build.
    pub(super) fn run_edited(
        &mut self,
        label: &str,
        edits: &[Edit],
        selection: &Selection,
    ) -> Result<Option<TestRun>> {
        let _progress = Progress::waiting(label);
        if self.activate(edits)? != Buildable::Yes {
            return Ok(None);
        }
        Ok(Some(self.run_selection(selection, None, 1)?.remove(0).0))
    }

    /// `count` runs at the same time.
    pub(super) fn run_cases(&mut self, only: Option<&SomeCases>, count: usize) -> Result<Vec<Ran>> {
        let Some((only, framework)) = only.zip(self.framework.as_ref()) else {
            return self.run_selection(&Selection::default(), None, count);
        };
        let selection = framework.select(&only.cases, only.whole_files);
        let sole =
            (only.cases.first()).filter(|_| only.cases.len() == 1 && selection.ids.is_some());
        self.run_selection(&selection, sole, count)
    }

    /// Runs the code that is in the copy now. `sole` is the selected test, if there is just one.
    fn run_selection(
        &mut self,
        selection: &Selection,
        sole: Option<&TestName>,
        count: usize,
    ) -> Result<Vec<Ran>> {
        let revert = match &self.state {
            CopyState::Built(edits) if !edits.is_empty() => Some(hash(&format!("{edits:?}"))),
            _ => None,
        };
        let commands = match &mut self.framework {
            Some(framework) => framework.prepare(&self.command, selection, revert, count)?,
            None => vec![self.command.clone(); count],
        };
        let cleared = self.junit.as_deref().map_or(Ok(()), junit::clear);
        cleared.could_not(|| "remove the last run's JUnit XML")?;
        let (runner, TestCommand { program, args, .. }) = (&self.session.runner, &commands[0]);
        tracing::debug!(?program, ?args, count, "running the command");
        let runs = runner.map_quietly(&commands, |command| runner.run(command))?;
        // Ctrl-C may also have reached the command, and must not count as its failure.
        runner.check_interrupt()?;
        let runs = runs.into_iter().enumerate();
        runs.map(|(at, run)| self.read_results(run, at, selection, sole))
            .collect()
    }

    /// `at` is the position of `run` among those that started together.
    fn read_results(
        &mut self,
        mut run: Run,
        at: usize,
        selection: &Selection,
        sole: Option<&TestName>,
    ) -> Result<Ran> {
        restore_paths(&self.scratch, &mut run);
        let Some(framework) = &mut self.framework else {
            let restore = |text: &str| self.scratch.with_original_paths(text);
            let cases = self.junit.as_ref().map(|path| junit::read(path, restore));
            return Ok((TestRun { run, cases }, None));
        };
        let outcome = framework.read(&run, at, &self.scratch);
        if outcome.is_none() && !self.has_reported {
            let runner = framework.kind();
            self.notes.push(format!(
                "the command seems to run {runner}, but did not load misfire's reporter"
            ));
            self.framework = None;
            return Ok(self.run_selection(selection, None, 1)?.remove(0));
        }
        self.has_reported = true;
        // Without a report, an earlier step has failed.
        let sole = sole.filter(|_| framework.omits_test_starts() && outcome.is_some());
        let mut outcome = outcome.unwrap_or_default();
        outcome.explain(&run, selection.files.is_none(), sole);
        let has_failure = outcome.cases.values().any(|it| it.failure().is_some());
        let Outcome {
            mut cases,
            errors,
            build_error,
        } = outcome;
        cases.extend(errors);
        let (cases, build_error) = (Some(Ok(cases)), build_error.filter(|_| !has_failure));
        let reason = build_error.map(|error| format!("the tests do not compile: {error}"));
        Ok((TestRun { run, cases }, reason))
    }

    /// Makes each failure that says nothing about behaviour inconclusive.
    pub(super) fn check(&mut self, mut test_run: TestRun, mutant: Option<MutantIndex>) -> TestRun {
        match mutant {
            Some(mutant) => self.check_reverted(&mut test_run, mutant),
            None => self.intact.learn(&test_run),
        }
        if let (Some(_), Some(Ok(cases))) = (&self.framework, &test_run.cases) {
            test_run.run.result = Outcome::result_of_suite(cases);
        }
        test_run
    }

    fn check_reverted(&mut self, test_run: &mut TestRun, mutant: MutantIndex) {
        let mutant = &self.mutants[mutant];
        if let Some(line) = self.intact.check_reverted(test_run, &self.scratch) {
            self.notes.push(format!(
                "without {}, the command exits 0 though it prints {line:?}: only its exit status counts, \
                 so make it exit with an error when a test fails",
                mutant.guard.name
            ));
        }
        let tests = self.plan.files.iter().filter(|file| file.is_test);
        let tests = tests.map(|file| format!("{}\n", file.text));
        let (tests, is_whole) = (tests.collect(), mutant.guard.source == GuardSource::Change);
        let root = self.scratch.original_root();
        let versions = Versions::new(
            root,
            &mutant.edits,
            &self.plan.edits_to_base,
            tests,
            is_whole,
        );
        let check = |result: &mut RunResult, printed: &str| {
            let Some(failure) = result.failure() else {
                return;
            };
            let texts = [&failure.message, &failure.output, printed];
            if let Some(line) = texts.iter().find_map(|text| versions.missing_name(text)) {
                let line = output::shorten(&self.scratch.with_original_paths(line));
                *result = RunResult::Inconclusive(format!("a name is missing: {line}"));
            }
            (self.plan).mark_if_raised(
                mutant.id,
                result,
                &self.scratch.with_original_paths(printed),
            );
        };
        let TestRun { run, cases } = test_run;
        match cases {
            Some(cases) => {
                let results = cases.iter_mut().flat_map(|cases| cases.values_mut());
                results.for_each(|result| check(result, ""));
            }
            None => {
                let printed = printed(run);
                check(&mut run.result, &printed);
                if run.output_lost && matches!(run.termination, Termination::Exit(1..)) {
                    let reason = "the command printed too much for misfire to see why it failed";
                    run.result = RunResult::Inconclusive(reason.into());
                }
            }
        }
    }
}

pub(super) fn printed(run: &Run) -> String {
    format!("{}\n{}", run.stdout, run.stderr)
}
