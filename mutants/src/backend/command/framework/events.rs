//! What a runner reports during one run, and the result of each test that follows from it.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;

use crate::backend::CaseResults;
use crate::backend::command::output::{self, add_case, case_failure};
use crate::exec::{Run, Termination};
use crate::lang::TestName;
use crate::report::{FailureKind, RunResult};

/// The name of the entry for an error outside any test. It never passes, so it is never evidence.
const OUTSIDE_TESTS: &str = "(outside its tests)";

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    /// The plugin is loaded.
    #[default]
    Ready,
    Started,
    /// The test is no longer running, and its result comes later.
    Stopped,
    Passed,
    Failed,
    /// The test failed, and ended the process.
    Crashed,
    Skipped,
    /// Something failed outside any test, such as the import of a test file.
    Error,
    BuildError,
}

/// One line from a plugin.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Event {
    pub event: EventKind,
    /// An absolute path, or a Go package.
    pub file: String,
    /// The test's class or project.
    pub scope: String,
    pub name: String,
    /// What selects the test in its file.
    pub id: String,
    pub message: String,
    pub output: String,
}

pub struct Location {
    pub file: String,
    pub id: String,
}

#[derive(Default)]
pub struct Outcome {
    pub cases: CaseResults,
    /// The failures outside any test.
    pub errors: CaseResults,
    /// The compiler's first error.
    pub build_error: Option<String>,
}

impl Outcome {
    /// `restore` turns the paths of the copy into those of the user.
    pub(super) fn of(
        events: Vec<Event>,
        run: &Run,
        locations: &mut BTreeMap<TestName, Location>,
        restore: impl Fn(&str) -> String,
    ) -> Self {
        let mut outcome = Self::default();
        let mut running = BTreeMap::<TestName, String>::new();
        for event in events.into_iter().filter(|it| it.event != EventKind::Ready) {
            let is_error = matches!(event.event, EventKind::Error | EventKind::BuildError);
            let place = [restore(&event.file), event.scope];
            let group = place.iter().filter(|it| !it.is_empty()).join("::");
            let name = match is_error {
                true => format!("{group} {OUTSIDE_TESTS}").trim().into(),
                false => restore(&event.name),
            };
            let (case, file) = (TestName { group, name }, event.file);
            let failed = |kind| {
                let failure = case_failure(&restore(&event.message), &restore(&event.output));
                Some(RunResult::Failed(kind, failure))
            };
            running.remove(&case);
            let result = match event.event {
                EventKind::Started => running.insert(case.clone(), file.clone()).and(None),
                EventKind::Ready | EventKind::Stopped => None,
                EventKind::Passed => Some(RunResult::Passed),
                EventKind::Skipped => Some(RunResult::Inconclusive("it was skipped".into())),
                EventKind::Crashed => failed(FailureKind::Crash),
                EventKind::Failed | EventKind::Error => failed(FailureKind::Assertion),
                EventKind::BuildError => {
                    outcome.build_error.get_or_insert(restore(&event.message));
                    failed(FailureKind::Assertion)
                }
            };
            match result {
                Some(result) if is_error => add_case(&mut outcome.errors, case.clone(), result),
                Some(result) => add_case(&mut outcome.cases, case.clone(), result),
                None => {}
            }
            locations.insert(case, Location { file, id: event.id });
        }
        outcome.blame(running, run);
        outcome
    }

    /// Accounts for a failure of the process that the runner did not report. A run of some tests
    /// may exit with an error merely because they cover too little code.
    pub fn explain(&mut self, run: &Run, is_whole_suite: bool, sole_test: Option<&TestName>) {
        let RunResult::Failed(kind, failure) = &run.result else {
            return;
        };
        let has_exited = matches!(run.termination, Termination::Exit(_));
        let has_failure = self.cases.values().any(|it| it.failure().is_some());
        let has_pass = self.cases.values().any(|it| *it == RunResult::Passed);
        if has_failure || !self.errors.is_empty() || has_exited && has_pass && !is_whole_suite {
            return;
        }
        if let Some(test) = sole_test.filter(|_| !has_exited && !has_pass) {
            return add_case(&mut self.cases, test.clone(), run.result.clone());
        }
        let mut failure = failure.clone();
        if let Some(line) = output::failure_to_load(&failure.output) {
            failure.message = output::shorten(line);
        }
        let (group, name) = (String::new(), OUTSIDE_TESTS.into());
        let result = RunResult::Failed(*kind, failure);
        self.errors.insert(TestName { group, name }, result);
    }

    pub fn is_error(case: &TestName) -> bool {
        case.name.ends_with(OUTSIDE_TESTS)
    }

    /// A suite fails only if one of its tests does.
    pub fn result_of_suite(cases: &CaseResults) -> RunResult {
        let (errors, tests): (Vec<_>, Vec<_>) = cases.iter().partition(|it| Self::is_error(it.0));
        if let Some((_, failed)) = tests.iter().find(|it| it.1.failure().is_some()) {
            return (*failed).clone();
        }
        match errors.first() {
            Some((_, RunResult::Inconclusive(why))) => RunResult::Inconclusive(why.clone()),
            Some((case, RunResult::Failed(_, failure))) => {
                let line = failure.message.lines().next().unwrap_or_default();
                let what = if case.group.is_empty() {
                    "the command"
                } else {
                    &case.group
                };
                RunResult::Inconclusive(format!("{what} failed outside its tests: {line}"))
            }
            _ if cases.is_empty() => RunResult::Inconclusive("no test ran".into()),
            _ => RunResult::Passed,
        }
    }

    /// A test that never ended has the failure of the process, unless it ran beside another.
    fn blame(&mut self, running: BTreeMap<TestName, String>, run: &Run) {
        let RunResult::Failed(kind, failure) = &run.result else {
            return;
        };
        let kind = match run.termination {
            Termination::Exit(_) => FailureKind::Crash,
            _ => *kind,
        };
        let in_file = running.values().counts();
        for (case, _) in running.iter().filter(|(_, file)| in_file[file] == 1) {
            let result = RunResult::Failed(kind, failure.clone());
            add_case(&mut self.cases, case.clone(), result);
        }
    }
}
