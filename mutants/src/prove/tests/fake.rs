//! A backend whose tests are closures. It runs them one after another, in the order requested.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::SystemTime;

use index_vec::IndexVec;

use crate::backend::{
    Activation, Backend, Buildable, CaseResults, MutantIndex, Prepared, PreparedMutant, Record,
    Request, SomeCases, Test, TestChange, TestRun, Variant,
};
use crate::error::{Error, Result};
use crate::exec::{Limits, Run, Termination};
use crate::lang::TestName;
use crate::options::Options;
use crate::report::{Failure, FailureKind, Guard, GuardSource, NewCode, Report, RunResult, TestId};

/// What one run of a fake test can see and do.
pub struct Env<'a> {
    /// These stay from run to run, until a reset.
    pub files: &'a mut BTreeSet<&'static str>,
    /// How many runs of this test came before.
    pub turn: u32,
    pub limits: Limits,
    pub run: TestRun,
    /// The guards that are reverted in the same batch, and so could be running now.
    pub overlapping: &'a [&'a str],
    only: Option<&'a SomeCases>,
    reverted: Option<&'a str>,
    message: String,
}

impl Env<'_> {
    /// Like `guard!`.
    pub fn guard(&mut self, name: &str) -> bool {
        self.run.run.reached.insert(name.into());
        self.reverted != Some(name)
    }

    /// Reaches a guard, but does not depend on it. Always true.
    pub fn reach(&mut self, name: &str) -> bool {
        self.guard(name);
        true
    }

    pub fn is_reverted(&self) -> bool {
        self.reverted.is_some()
    }

    /// Fails the run.
    pub fn end_with(&mut self, termination: Termination) -> bool {
        self.run.run.termination = termination;
        false
    }

    /// Fails the run, like a panic.
    pub fn panic_at(&mut self, place: &str) -> bool {
        self.message = format!("failed\nat {place}");
        false
    }

    /// Whether this run includes the case.
    pub fn selects(&self, name: &str) -> bool {
        self.only
            .is_none_or(|it| it.whole_files || it.cases.iter().any(|case| case.name == name))
    }

    /// Reports a test case, and returns `passed`.
    pub fn case(&mut self, name: &str, passed: bool) -> bool {
        let case = TestName {
            group: String::new(),
            name: name.into(),
        };
        let cases = self.run.cases.get_or_insert(Ok(CaseResults::new()));
        cases
            .as_mut()
            .unwrap()
            .insert(case, result(passed, FailureKind::Assertion));
        passed
    }
}

fn result(passed: bool, kind: FailureKind) -> RunResult {
    match passed {
        true => RunResult::Passed,
        false => RunResult::Failed(kind, Failure::default()),
    }
}

struct FakeTest {
    name: String,
    change: Option<TestChange>,
    body: Box<dyn Fn(&mut Env) -> bool>,
}

#[derive(Default)]
pub struct Fake {
    tests: Vec<FakeTest>,
    mutants: IndexVec<MutantIndex, PreparedMutant>,
    files: BTreeSet<&'static str>,
    files_changed: Option<SystemTime>,
    turns: HashMap<String, u32>,
    /// Like the command backend: its test is a suite, and it can reset its files.
    pub is_command: bool,
    /// Like a known runner. A case is added if its name starts with `new`.
    pub can_select_cases: bool,
    /// As without `--runs`.
    pub limits_repeats: bool,
    pub change_lacks_tests: bool,
    /// The mutants after the first are prepared by a second call, which is in the log.
    pub defers: bool,
    prepared: usize,
    pub strict: bool,
    pub jobs: Option<u32>,
    /// `TEST` or `TEST-GUARD` for each run, with a `+` before it if it may share a process.
    pub log: Vec<String>,
}

impl Fake {
    pub fn with_guards(activation: Activation, names: &[&str]) -> Self {
        let add = |fake: Self, name: &&str| fake.mutant(name, GuardSource::Code, activation);
        names.iter().fold(Self::default(), add)
    }

    pub fn mutant(mut self, name: &str, source: GuardSource, activation: Activation) -> Self {
        self.mutants.push(PreparedMutant {
            traced_as: Some(name.into()),
            ..PreparedMutant::new(Guard::new(name, source, "file", [1, 1]), activation)
        });
        self
    }

    /// Makes the last mutant a knockout in a change that only adds code.
    pub fn of_new_code(mut self) -> Self {
        self.mutants.last_mut().unwrap().guard.new_code = Some(NewCode::Standalone);
        self
    }

    pub fn test(mut self, name: &str, body: impl Fn(&mut Env) -> bool + 'static) -> Self {
        self.tests.push(FakeTest {
            name: name.into(),
            change: None,
            body: Box::new(body),
        });
        self
    }

    /// Marks the last test as added by the change.
    pub fn added(mut self) -> Self {
        self.tests.last_mut().unwrap().change = Some(TestChange::Added);
        self
    }

    pub fn try_prove(&mut self, runs: u32) -> Result<Report> {
        let options = Options {
            runs,
            jobs: self.jobs,
            strict: self.strict,
            limits_repeats: self.limits_repeats,
            ..Options::default()
        };
        let mut report = Report::new(runs, self.strict);
        self.prepared = 0;
        crate::prove::run_pipeline(self, &options, &mut report)?;
        report.judge();
        Ok(report)
    }

    pub fn prove(&mut self, runs: u32) -> Report {
        self.try_prove(runs).unwrap()
    }
}

impl Backend for Fake {
    fn prepare(&mut self) -> Result<Option<Prepared>> {
        let tests = self.tests.iter().map(|test| Test {
            id: TestId {
                name: test.name.clone(),
                ..TestId::default()
            },
            change: test.change,
            is_suite: self.is_command,
            ..Test::default()
        });
        Ok(Some(Prepared {
            tests: tests.collect(),
            change_lacks_tests: self.change_lacks_tests,
        }))
    }

    fn mutants(&mut self) -> Result<IndexVec<MutantIndex, PreparedMutant>> {
        let first = self.prepared;
        self.prepared = match self.defers && first == 0 {
            true => 1,
            false => self.mutants.len(),
        };
        self.log.extend((first > 0).then(|| "prepare".into()));
        Ok(self.mutants.raw[first..self.prepared]
            .iter()
            .cloned()
            .collect())
    }

    fn deferred_guards(&self) -> Option<Vec<Guard>> {
        let rest = self.mutants.iter().skip(self.prepared);
        Some(Vec::from_iter(rest.map(|it| it.guard.clone()))).filter(|it| !it.is_empty())
    }

    fn run(&mut self, _: &str, requests: &[Request], record: Record<'_>) -> Result<Buildable> {
        let reverted_in = |request: &Request| match request.variant {
            Variant::Reverted(mutant) => Some(self.mutants[mutant].guard.name.as_str()),
            _ => None,
        };
        let overlapping = Vec::from_iter(requests.iter().filter_map(reverted_in));
        for (at, request) in requests.iter().enumerate() {
            let (test, reverted) = (&self.tests[request.test.index()], reverted_in(request));
            if reverted == Some("does-not-build") {
                return Ok(Buildable::No("an error".into()));
            } else if reverted == Some("ctrl-c") {
                return Err(Error::interrupted());
            }
            let mut enough = request.limits.enough;
            for _ in 0..request.runs {
                let turn = self.turns.entry(test.name.clone()).or_default();
                let files_before = self.files.clone();
                let mut env = Env {
                    files: &mut self.files,
                    turn: std::mem::replace(turn, *turn + 1),
                    limits: request.limits,
                    run: Run::from(RunResult::Passed).into(),
                    overlapping: &overlapping,
                    only: request.only.as_ref(),
                    reverted,
                    message: String::new(),
                };
                let passed = (test.body)(&mut env);
                let kind = match env.run.run.termination {
                    Termination::Exit(_) => FailureKind::Assertion,
                    Termination::Crash(_) | Termination::MemoryCap => FailureKind::Crash,
                    Termination::TimedOut | Termination::Deadlock(_) => FailureKind::Hang,
                };
                env.run.run.result = match env.run.run.skipped {
                    true => RunResult::Inconclusive("skipped".into()),
                    false => result(passed, kind),
                };
                if let RunResult::Failed(_, failure) = &mut env.run.run.result {
                    failure.message = env.message;
                }
                let is_enough = enough
                    .as_mut()
                    .is_some_and(|it| it.is_met_after(&env.run.run));
                record(at, env.run);
                if self.files != files_before {
                    self.files_changed = Some(self.file_time());
                }
                let shared = if request.tests_per_process > 1 {
                    "+"
                } else {
                    ""
                };
                let guard = reverted
                    .map(|guard| format!("-{guard}"))
                    .unwrap_or_default();
                let only = request.only.iter().flat_map(|only| &only.cases);
                let only = String::from_iter(only.map(|case| format!(":{}", case.name)));
                self.log.push(format!("{shared}{}{only}{guard}", test.name));
                if is_enough {
                    break;
                }
            }
        }
        Ok(Buildable::Yes)
    }

    fn can_select_cases(&self) -> bool {
        self.can_select_cases
    }

    fn changed_cases(&mut self, cases: &[&TestName]) -> Result<BTreeMap<TestName, TestChange>> {
        let added = cases.iter().filter(|case| case.name.starts_with("new"));
        Ok(added
            .map(|&case| (case.clone(), TestChange::Added))
            .collect())
    }

    fn reset(&mut self) -> Result<bool> {
        if self.is_command {
            self.files.clear();
        }
        Ok(self.is_command)
    }

    fn shared_files_changed(&self, since: SystemTime) -> bool {
        self.files_changed >= Some(since)
    }

    fn file_time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(self.log.len() as u64)
    }

    fn finish(&mut self, _: &mut Report) -> Result<()> {
        Ok(())
    }
}
