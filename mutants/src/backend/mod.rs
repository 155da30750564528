//! Builds and runs tests for the pipeline in `prove`.
//!
//! A backend knows how to build and run. It does not decide what runs, how often, or what counts.
//!
//! | Backend | Reverts | Tests |
//! |---|---|---|
//! | [`cargo::InPlaceBackend`] | a `guard!`, at run time | cargo's tests, or a command |
//! | [`cargo::ScratchBackend`] | Rust source in a copy, by a switch or a separate build | cargo's tests |
//! | [`command::CommandBackend`] | any file in a copy | a command |

pub mod cargo;
pub mod command;
mod common;
mod session;

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use index_vec::IndexVec;
pub use session::Session;

use crate::error::Result;
use crate::exec::{Limits, Run};
use crate::lang::TestName;
use crate::report::{Failure, Guard, GuardVerdict, Report, RunResult, TestId};

index_vec::define_index_type! {
    /// A position in [`Prepared::tests`].
    pub struct TestIndex = u32;
}

index_vec::define_index_type! {
    /// A position in the results of [`Backend::mutants`], taken together.
    pub struct MutantIndex = u32;
}

/// The pipeline calls `prepare`, runs the tests intact, calls `mutants`, runs the tests under each
/// mutant, and calls `finish`. The methods with a default are optional abilities.
pub trait Backend {
    /// Builds the intact code and lists the selected tests. `None` if no mutant is selected.
    fn prepare(&mut self) -> Result<Option<Prepared>>;

    /// The mutants that `--guard` and `--shard` select.
    fn mutants(&mut self) -> Result<IndexVec<MutantIndex, PreparedMutant>>;

    /// Set if `mutants` must be called again, once those that it returned are judged. It lists the
    /// guards that are still to come, as far as they are known without building them.
    fn deferred_guards(&self) -> Option<Vec<Guard>> {
        None
    }

    /// Puts the requested code in place, runs the tests, and passes each run to `record`.
    ///
    /// All requests of one call need the same build. They should start in the given order.
    fn run(&mut self, label: &str, requests: &[Request], record: Record<'_>) -> Result<Buildable>;

    /// Adds the backend's own notes to the report, which already holds its guards.
    fn finish(&mut self, report: &mut Report) -> Result<()>;

    /// Removes everything that runs have left in the project. False if it cannot.
    fn reset(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// Whether a file that tests could share has changed since that time. True if it cannot tell.
    fn shared_files_changed(&self, _since: SystemTime) -> bool {
        true
    }

    /// The time now, on the clock that dates those files.
    fn file_time(&self) -> SystemTime {
        crate::paths::file_clock()
    }

    /// Checks whether the backend's own instrumentation makes these tests fail. If so, it returns
    /// true, and the next `prepare` adds less of it.
    fn reduce_instrumentation(&mut self, _failing: &[Request]) -> Result<bool> {
        Ok(false)
    }

    /// Whether it obeys [`Request::only`]. A suite then fails only if one of its cases does.
    /// The answer is known after the first run.
    fn can_select_cases(&self) -> bool {
        false
    }

    /// Which of a suite's test cases the change added or edited.
    fn changed_cases(&mut self, _cases: &[&TestName]) -> Result<BTreeMap<TestName, TestChange>> {
        Ok(BTreeMap::new())
    }

    /// If `failures` come from data files that the mutant deletes, keeps those files from now on
    /// and returns their names.
    fn keep_missing_data(&mut self, _: MutantIndex, _failures: &[&Failure]) -> Option<String> {
        None
    }
}

/// Takes the position of a request, and one of its runs.
pub type Record<'a> = &'a mut (dyn FnMut(usize, TestRun) + Send);

pub struct Prepared {
    pub tests: IndexVec<TestIndex, Test>,
    /// The change under `--base` touches no test code.
    pub change_lacks_tests: bool,
}

/// The smallest unit that the backend can run alone.
#[derive(Default)]
pub struct Test {
    pub id: TestId,
    /// The limits for its first run, unless the user gave some.
    pub limits: Limits,
    pub change: Option<TestChange>,
    /// It is a whole test suite, so it is slow, and its runs may report test cases.
    pub is_suite: bool,
    /// If it fails intact, it is left out and not reported as broken.
    pub is_optional: bool,
    /// It shares a process with other tests, and runs alone only if that process does not pass.
    pub is_batched: bool,
    /// The names of the selected `fails_without` tests of this spec.
    pub claims: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TestChange {
    Edited,
    Added,
}

#[derive(Clone)]
pub struct PreparedMutant {
    /// Its entry in the report, without any runs.
    pub guard: Guard,
    pub activation: Activation,
    /// Its name in [`Run::reached`]. With `None`, every test is assumed to reach it.
    pub traced_as: Option<String>,
    /// An earlier mutant that gives the same code, and whose runs are reused.
    pub same_as: Option<MutantIndex>,
    pub omitted: Option<OmittedTests>,
    /// Leave it out of the report if no test reaches it.
    pub is_optional: bool,
}

impl PreparedMutant {
    pub fn new(guard: Guard, activation: Activation) -> Self {
        Self {
            activation: match guard.verdict {
                GuardVerdict::Unbuildable => Activation::Impossible,
                _ => activation,
            },
            guard,
            traced_as: None,
            same_as: None,
            omitted: None,
            is_optional: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// It is in the same build as the intact code, and is turned on at run time.
    Switch,
    /// It needs its own build.
    Build,
    /// No test can run under it. Its guard already has the verdict and the reason.
    Impossible,
}

/// The tests that do not compile under a mutant, and are left out of its build.
#[derive(Clone)]
pub struct OmittedTests {
    pub tests: BTreeSet<TestIndex>,
    /// Why the mutant does not build with them.
    pub reason: String,
}

pub struct Request {
    pub test: TestIndex,
    pub variant: Variant,
    pub runs: u32,
    pub limits: Limits,
    /// The backend may run up to this many neighbours in one process, and give all the same result.
    pub tests_per_process: usize,
    /// The part of a suite to run. `None` is all of it.
    pub only: Option<SomeCases>,
}

#[derive(Clone)]
pub struct SomeCases {
    pub cases: BTreeSet<TestName>,
    /// Also run the other cases in their files.
    pub whole_files: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Variant {
    Intact,
    Reverted(MutantIndex),
    /// One of [`Test::claims`], instead of the test itself.
    Claim(String),
}

#[derive(Debug, PartialEq)]
pub enum Buildable {
    Yes,
    /// With the reason. Any runs that were recorded do not count.
    No(String),
}

pub struct TestRun {
    pub run: Run,
    /// `None` unless the test is a suite that reports its cases. The error says why it did not.
    pub cases: Option<Result<CaseResults, String>>,
}

pub type CaseResults = BTreeMap<TestName, RunResult>;

impl TestRun {
    /// `None` if the run did not report this case.
    pub fn result_of(&self, case: &TestName) -> Option<&RunResult> {
        self.cases.as_ref()?.as_ref().ok()?.get(case)
    }
}

impl From<Run> for TestRun {
    fn from(run: Run) -> Self {
        Self { run, cases: None }
    }
}
