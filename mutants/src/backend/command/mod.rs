//! `misfire prove -- COMMAND`: edits files in a scratch copy, and uses a command as the test suite.

mod build;
mod diagnose;
mod junit;
mod output;
mod python;
mod setup;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use index_vec::{IndexVec, index_vec};

use self::diagnose::IntactOutput;
use super::common::{command_as_test, restore_paths};
use super::{
    Activation, Backend, Buildable, MutantIndex, Prepared, PreparedMutant, Record, Request,
    Session, Test, TestChange, TestRun, Variant,
};
use crate::discover::Plan;
use crate::error::{Context, Error, Result};
use crate::exec::{Repeat, TestCommand};
use crate::lang::{TestName, text};
use crate::report::{Failure, Guard, Report};
use crate::scratch::{Edit, Scratch};

pub struct CommandBackend<'a> {
    session: &'a Session<'a>,
    scratch: Scratch,
    plan: Plan,
    mutants: IndexVec<MutantIndex, Selected>,
    /// The user's command, with the limits of its latest run.
    command: TestCommand,
    build: Option<TestCommand>,
    junit: Option<PathBuf>,
    python: OsString,
    state: CopyState,
    /// The files that the latest edits changed.
    edited: Vec<PathBuf>,
    intact: IntactOutput,
    notes: Vec<String>,
}

struct Selected {
    guard: Guard,
    edits: Vec<Edit>,
    has_run: bool,
}

#[derive(PartialEq)]
enum CopyState {
    /// It was just reset, and is not built yet.
    Clean,
    /// It has these edits, and they are built.
    Built(Vec<Edit>),
    Unbuildable,
}

impl CommandBackend<'_> {
    /// Runs the command with the code that is in the copy now.
    fn repeat(&self, label: &str, runs: u32, mut record: impl FnMut(TestRun) + Send) -> Result<()> {
        let (scratch, junit) = (&self.scratch, self.junit.as_deref());
        let clear = || {
            junit
                .map_or(Ok(()), junit::clear)
                .could_not(|| "remove the last run's JUnit XML")
        };
        let mut cleared = Ok(clear()?);
        let command = self.command.clone();
        self.session
            .runner
            .repeat(label, &[Repeat { command, runs }], |_, mut run| {
                restore_paths(scratch, &mut run);
                let cases =
                    junit.map(|path| junit::read(path, |text| scratch.with_original_paths(text)));
                record(TestRun { run, cases });
                if cleared.is_ok() {
                    cleared = clear();
                }
            })?;
        cleared
    }

    /// One run with these edits. `None` if they do not build.
    fn run_once(&mut self, label: &str, edits: &[Edit]) -> Result<Option<TestRun>> {
        let mut only = None;
        if self.activate(edits)? == Buildable::Yes {
            self.repeat(label, 1, |run| only = Some(run))?;
        }
        Ok(only)
    }

    fn run_intact(&mut self, label: &str, runs: u32, record: Record<'_>) -> Result<Buildable> {
        let was_clean = self.state == CopyState::Clean;
        match self.activate(&[])? {
            Buildable::Yes => {}
            Buildable::No(_) if was_clean => {
                return Err(Error::could_not_judge(
                    "the code built with nothing reverted at first, but now it does not",
                )
                .help("make the build independent of what the tests leave outside the project"));
            }
            unbuildable => return Ok(unbuildable),
        }
        let mut intact = std::mem::take(&mut self.intact);
        self.repeat(label, runs, |run| {
            intact.learn(&run);
            record(0, run);
        })?;
        self.intact = intact;
        Ok(Buildable::Yes)
    }

    fn run_reverted(
        &mut self,
        label: &str,
        mutant: MutantIndex,
        runs: u32,
        record: Record<'_>,
    ) -> Result<Buildable> {
        self.mutants[mutant].has_run = true;
        if let unbuildable @ Buildable::No(_) =
            self.activate(&self.mutants[mutant].edits.clone())?
        {
            return Ok(unbuildable);
        }
        // The first run is alone, since the command may also build.
        let mut first = None;
        self.repeat(label, 1, |run| first = Some(run))?;
        let mut first = first.expect("it ran once");
        let (intact, scratch) = (&self.intact, &self.scratch);
        let mut hidden_failure = intact.check_reverted(&mut first, scratch);
        if let Some(reason) = self.why_unbuildable(&first)? {
            return Ok(Buildable::No(reason));
        }
        record(0, first);
        self.repeat(label, runs - 1, |mut run| {
            hidden_failure = intact
                .check_reverted(&mut run, scratch)
                .or(hidden_failure.take());
            record(0, run);
        })?;
        if let Some(line) = hidden_failure {
            self.notes.push(format!(
                "without {}, the command exits 0 though it prints {line:?}: only its exit status counts, \
                 so make it exit with an error when a test fails",
                self.mutants[mutant].guard.name
            ));
        }
        Ok(Buildable::Yes)
    }
}

impl Backend for CommandBackend<'_> {
    fn prepare(&mut self) -> Result<Option<Prepared>> {
        self.build_intact()?;
        self.check_program()?;
        let options = self.session.options;
        let has_new_tests = options.base.is_some() && !self.plan.lacks_tests;
        let mut test = Test {
            is_suite: true,
            change: has_new_tests.then_some(TestChange::Added),
            ..command_as_test(options)
        };
        // Runs that overlap would write the same XML file.
        test.limits.may_overlap &= self.junit.is_none();
        Ok(Some(Prepared {
            tests: index_vec![test],
            change_lacks_tests: self.plan.lacks_tests,
        }))
    }

    fn mutants(&mut self) -> Result<IndexVec<MutantIndex, PreparedMutant>> {
        let prepare = |(index, mutant): (MutantIndex, &Selected)| PreparedMutant {
            same_as: self.mutants[..index].position(|earlier| earlier.edits == mutant.edits),
            ..PreparedMutant::new(mutant.guard.clone(), Activation::Build)
        };
        Ok(self.mutants.iter_enumerated().map(prepare).collect())
    }

    fn run(&mut self, label: &str, requests: &[Request], record: Record<'_>) -> Result<Buildable> {
        let [request] = requests else {
            unreachable!("the command is the only test");
        };
        self.command.limits = request.limits;
        match request.variant {
            Variant::Reverted(mutant) => self.run_reverted(label, mutant, request.runs, record),
            _ => self.run_intact(label, request.runs, record),
        }
    }

    fn reset(&mut self) -> Result<bool> {
        self.scratch.reset()?;
        self.link_target_folder();
        self.state = CopyState::Clean;
        Ok(true)
    }

    fn changed_cases(&mut self, cases: &[&TestName]) -> Result<BTreeMap<TestName, TestChange>> {
        let junit = self.session.options.config.junit.as_ref();
        if let Some(path) = junit.filter(|_| cases.is_empty()) {
            return Err(self.intact.no_cases_error(path));
        } else if cases.is_empty() || self.session.options.base.is_none() {
            return Ok(BTreeMap::new());
        }
        let at_base = self.run_once("At the base", &self.plan.edits_to_base.clone())?;
        let at_base = at_base.and_then(|run| run.cases?.ok()).unwrap_or_default();
        let added = match at_base.is_empty() {
            // The base has no tests, or this command cannot run them. So only their names can tell.
            true => self.plan.newly_named_tests(cases),
            false => {
                let is_new = |case: &&TestName| !at_base.contains_key(case);
                cases.iter().copied().filter(is_new).cloned().collect()
            }
        };
        // With no test code in the change, a new case comes from the fix itself, such as a doctest.
        let new = match self.plan.lacks_tests {
            true => TestChange::Edited,
            false => TestChange::Added,
        };
        let edited = self.plan.edited_tests(cases).into_iter();
        let mut changes = BTreeMap::from_iter(edited.map(|case| (case, TestChange::Edited)));
        changes.extend(added.into_iter().map(|case| (case, new)));
        Ok(changes)
    }

    fn keep_missing_data(&mut self, mutant: MutantIndex, failures: &[&Failure]) -> Option<String> {
        let is_missing_data = |edit: &Edit| {
            let file = self.scratch.original_root().join(edit.path());
            let mut texts = failures.iter().flat_map(|it| [&it.message, &it.output]);
            matches!(edit, Edit::Remove(_))
                && self.session.options.config.side(&file).is_none()
                && texts.any(|text| output::reports_missing_file(text, &file))
                && !text::is_source(&file, &std::fs::read(&file).unwrap_or_default())
        };
        let edits = self.mutants[mutant].edits.iter().cloned();
        let (kept, edits): (Vec<_>, Vec<_>) = edits.partition(is_missing_data);
        if kept.is_empty() || edits.is_empty() {
            return None;
        }
        self.mutants[mutant].edits = edits;
        Some(Vec::from_iter(kept.iter().map(|edit| self.display_path(edit.path()))).join(", "))
    }

    fn finish(&mut self, report: &mut Report) -> Result<()> {
        self.diagnose(report)?;
        self.plan.mark_declared_tests(report);
        for note in self.notes.iter().chain(&self.plan.notes) {
            report.note(note);
        }
        Ok(())
    }
}
