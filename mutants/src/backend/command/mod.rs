//! `misfire prove -- COMMAND`: edits files in a scratch copy, and uses a command as the test suite.

mod build;
mod changed_cases;
mod cut_short;
mod diagnose;
mod framework;
mod junit;
mod missing_name;
mod output;
mod overrides;
mod python;
mod repeat;
mod run;
mod setup;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use index_vec::{IndexVec, index_vec};

use self::diagnose::IntactOutput;
use self::framework::Framework;
pub use self::framework::detect_command;
use super::common::command_as_test;
use super::{
    Activation, Backend, Buildable, MutantIndex, Prepared, PreparedMutant, Record, Request,
    Session, Test, TestChange,
};
use crate::discover::{MutantId, Plan};
use crate::error::Result;
use crate::exec::TestCommand;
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
    /// The runner that the command starts, if misfire knows it.
    framework: Option<Framework>,
    /// The runner has loaded misfire's reporter at least once.
    has_reported: bool,
    /// Runs that overlapped may have disturbed each other.
    has_collided: bool,
    junit: Option<PathBuf>,
    python: OsString,
    state: CopyState,
    /// The files that the latest edits changed.
    edited: Vec<PathBuf>,
    intact: IntactOutput,
    notes: Vec<String>,
}

struct Selected {
    id: MutantId,
    guard: Guard,
    edits: Vec<Edit>,
    has_run: bool,
    /// The tests that hang under it, and so must run alone.
    hanging: BTreeSet<TestName>,
}

#[derive(PartialEq)]
enum CopyState {
    /// It was just reset, and is not built yet.
    Clean,
    /// It has these edits, and they are built.
    Built(Vec<Edit>),
    Unbuildable,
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
        // Runs that overlap would write the same file of results.
        test.limits.may_overlap = self.junit.is_none();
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
        self.run_request(label, request, record)
    }

    fn can_select_cases(&self) -> bool {
        self.framework.is_some()
    }

    fn reset(&mut self) -> Result<bool> {
        self.scratch.reset()?;
        self.link_target_folder();
        self.state = CopyState::Clean;
        Ok(true)
    }

    fn changed_cases(&mut self, cases: &[&TestName]) -> Result<BTreeMap<TestName, TestChange>> {
        let junit = self.session.options.config.junit.as_ref();
        match junit {
            _ if cases.is_empty() && self.framework.is_some() => Err(self.intact.no_tests_error()),
            Some(path) if cases.is_empty() => Err(self.intact.no_cases_error(path)),
            _ if cases.is_empty() || self.session.options.base.is_none() => Ok(BTreeMap::new()),
            _ => self.find_changed_cases(cases),
        }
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
