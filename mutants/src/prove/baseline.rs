//! Runs the tests with nothing reverted, to learn whether they pass, what they reach and how long
//! they take.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tracing::debug;

use super::Pipeline;
use super::cases::{Unit, Width};
use super::limits::{Effort, MIN_TIMEOUT};
use super::results::Results;
use crate::backend::{Request, Test, TestChange, TestIndex, TestRun, Variant};
use crate::error::Result;
use crate::exec::{FIRST_RUN_TIMEOUT, Run, Termination};
use crate::lang::TestName;
use crate::options::Options;
use crate::report::{Report, RunResult, Tally};

/// With fewer runs, intact runs would not overlap, so nothing would show that a test allows it.
const MIN_RUNS_TO_OVERLAP: u32 = 4;

/// The intact runs of a suite's case before the verdict of the change is shown.
const EARLY_RUNS: u32 = 4;

/// A test, and what its intact runs have shown.
#[derive(Default)]
pub struct TestState {
    pub test: Test,
    pub status: Status,
    pub intact: Results,
    /// The guards and switches that any intact run reached.
    pub reached: BTreeSet<String>,
    /// Why that set may be incomplete.
    pub reached_lost: Option<String>,
    pub changed_cases: BTreeMap<TestName, TestChange>,
    pub is_spec: bool,
    /// The longest run that was not stopped by a limit.
    pub slowest: Duration,
    pub peak_memory: u64,
    pub width: Width,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Status {
    #[default]
    Active,
    /// Its first run reached the default timeout, which is too long to wait for again.
    TimedOut,
    /// A spec that cannot run on this machine.
    Skipped,
    /// An optional test that never passes.
    Dropped,
}

impl TestState {
    fn new(mut test: Test, options: &Options) -> Self {
        let limits = &mut test.limits;
        limits.timeout = options.timeout.unwrap_or(limits.timeout);
        // The memory of the whole process tree is measured only under a cap.
        limits.memory_cap = Some(options.memory.unwrap_or(u64::MAX));
        limits.may_overlap &= options.runs >= MIN_RUNS_TO_OVERLAP;
        Self {
            test,
            ..Self::default()
        }
    }

    pub fn is_left_out(&self) -> bool {
        matches!(self.status, Status::Skipped | Status::Dropped)
    }

    /// Whether the test, or any of its cases, has passed at least once.
    pub fn can_pass(&self) -> bool {
        self.intact.tallies().any(|tally| tally.passed() > 0)
    }

    /// The test, or its cases if they can run alone.
    pub fn units(&self, test: TestIndex) -> Vec<Unit> {
        let cases = self.intact.cases.keys().cloned().map(Some);
        match self.intact.is_by_case {
            true => cases.map(|case| Unit { test, case }).collect(),
            false => vec![test.into()],
        }
    }

    pub fn is_changed(&self, unit: &Unit) -> bool {
        match &unit.case {
            Some(case) => self.changed_cases.contains_key(case),
            None => self.test.change.is_some(),
        }
    }

    pub fn record(&mut self, test_run: TestRun) {
        self.measure(&test_run.run);
        self.intact.add_new_cases(&test_run);
        self.intact.record(test_run);
    }

    fn measure(&mut self, run: &Run) {
        self.reached.extend(run.reached.iter().cloned());
        self.reached_lost = self.reached_lost.take().or(run.reached_lost.clone());
        if !matches!(
            run.termination,
            Termination::TimedOut | Termination::MemoryCap
        ) {
            self.peak_memory = self.peak_memory.max(run.peak_memory);
            self.slowest = self.slowest.max(run.elapsed);
        }
    }
}

impl Pipeline<'_> {
    pub(super) fn tests_where(&self, wanted: impl Fn(&TestState) -> bool) -> Vec<TestIndex> {
        let tests = self.tests.indices();
        tests.filter(|&test| wanted(&self.tests[test])).collect()
    }

    /// A request for one intact run of each of `tests`.
    fn once_each(&self, tests: impl IntoIterator<Item = TestIndex>) -> Vec<Request> {
        let request = |test| self.request(test, Variant::Intact, 1);
        tests.into_iter().map(request).collect()
    }

    /// Runs each test once, and `--runs` times if that run did not pass. False if there is no work.
    pub(super) fn measure_baseline(&mut self) -> Result<bool> {
        while let Some(prepared) = self.backend.prepare()? {
            self.change_lacks_tests = prepared.change_lacks_tests;
            let tests = prepared.tests.into_iter();
            self.tests = tests
                .map(|test| TestState::new(test, self.options))
                .collect();
            let batches = self.run_batches_intact()?;
            let alone = self.tests_where(|test| !test.can_pass());
            self.run_each_once(&alone)?;
            let alone: Duration = alone.iter().map(|&it| self.tests[it].slowest).sum();
            self.time_of_all_tests = batches + alone;
            for suite in self.tests.iter_mut().filter(|it| it.test.is_suite) {
                suite.intact.is_by_case = self.backend.can_select_cases();
            }
            let failing = self.tests_where(|test| !test.can_pass());
            self.complete_intact_runs(failing.into_iter().map(Unit::from), Effort::Medium)?;
            for test in self.tests_where(|it| it.test.is_optional && !it.can_pass()) {
                self.tests[test].status = Status::Dropped;
            }

            let failing = self.tests_where(|test| !test.is_left_out() && !test.can_pass());
            let failing = self.once_each(failing);
            let (tests, never_pass) = (self.tests.len(), failing.len());
            debug!(tests, never_pass, "ran every test intact");
            if failing.is_empty() || !self.backend.reduce_instrumentation(&failing)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn run_each_once(&mut self, tests: &[TestIndex]) -> Result<()> {
        let requests = self.once_each(tests.iter().copied());
        let mut deadlocks = Vec::new();
        self.backend
            .run("Running every test", &requests, &mut |at, mut test_run| {
                let (test, run) = (requests[at].test, &mut test_run.run);
                let state = &mut self.tests[test];
                state.is_spec = run.is_spec;
                // A spec detects its own deadlocks.
                state.test.limits.detect_deadlock &= !run.is_spec;
                if run.skipped {
                    state.status = Status::Skipped;
                } else if run.termination == Termination::TimedOut && self.options.timeout.is_none()
                {
                    state.status = Status::TimedOut;
                    add_hint(&mut run.result, "if it needs longer, raise --timeout");
                }
                match run.termination {
                    Termination::Deadlock(_) => deadlocks.push((test, test_run)),
                    _ => state.record(test_run),
                }
            })?;
        self.check_deadlocks(deadlocks)
    }

    /// Some waits, such as for an `alarm`, look like a deadlock. Such a test passes when detection is
    /// off, and looks deadlocked again when it is on. A real but rare deadlock does not do both.
    fn check_deadlocks(&mut self, deadlocks: Vec<(TestIndex, TestRun)>) -> Result<()> {
        let mut without_detection = self.once_each(deadlocks.iter().map(|&(test, _)| test));
        for Request { test, limits, .. } in &mut without_detection {
            let wait = match self.tests[*test].test.is_suite {
                true => FIRST_RUN_TIMEOUT,
                false => MIN_TIMEOUT,
            };
            limits.timeout = self.options.timeout.unwrap_or(wait);
            limits.detect_deadlock = false;
        }
        let mut passes = self.run_once(without_detection)?;
        passes.retain(|_, it| it.run.result == RunResult::Passed);
        let repeats = self.run_once(self.once_each(passes.keys().copied()))?;
        passes.retain(|test, _| matches!(repeats[test].run.termination, Termination::Deadlock(_)));

        for (test, deadlock) in deadlocks {
            let (state, pass) = (&mut self.tests[test], passes.remove(&test));
            debug!(test = %state.test.id.name, is_real = pass.is_none(), "checked an intact deadlock");
            state.test.limits.detect_deadlock = pass.is_none();
            state.record(pass.unwrap_or(deadlock));
        }
        Ok(())
    }

    fn run_once(&mut self, requests: Vec<Request>) -> Result<BTreeMap<TestIndex, TestRun>> {
        let mut runs = BTreeMap::new();
        if !requests.is_empty() {
            let record = &mut |at: usize, run| _ = runs.insert(requests[at].test, run);
            self.backend.run("Checking deadlocks", &requests, record)?;
        }
        Ok(runs)
    }

    /// Gives each of `units` the intact runs that a verdict with this effort needs.
    pub(super) fn complete_intact_runs(
        &mut self,
        units: impl IntoIterator<Item = Unit>,
        effort: Effort,
    ) -> Result<()> {
        let mut runs = self.options.runs;
        let needs_all = effort == Effort::Full && self.options.limits_repeats;
        let mut units = Vec::from_iter(BTreeSet::from_iter(units));
        if let Some(postponed) = self.postponed.as_mut().filter(|_| needs_all) {
            postponed.extend(units.iter().cloned());
            runs = runs.min(EARLY_RUNS);
        }
        units.retain(|Unit { test, case }| {
            let state = &self.tests[*test];
            let is_short = |tally: &Tally| tally.always_passed() && tally.runs < runs;
            state.status == Status::Active
                && (!state.intact.is_complete(case, runs)
                    || needs_all && state.intact.of(case).is_some_and(is_short))
        });
        let by_test = Vec::from_iter(units.chunk_by(|a, b| a.test == b.test));
        let sets = Vec::from_iter(by_test.iter().map(|units| self.case_set(units)));
        let (mut requests, mut results) = (Vec::new(), Vec::new());
        // The cases that had fewer runs than those that they run with.
        let mut behind = Vec::new();
        for (units, &set) in by_test.iter().zip(&sets) {
            let test = units[0].test;
            let runs_of = |it: &Unit| self.tests[test].intact.of(&it.case).map_or(0, |it| it.runs);
            let done = units.iter().map(runs_of).max().unwrap_or(0);
            behind.extend(
                units
                    .iter()
                    .filter(|it| needs_all && runs_of(it) < done)
                    .cloned(),
            );
            let request = Request {
                only: self.only(test, set),
                ..self.request(test, Variant::Intact, runs - done)
            };
            requests.push(self.limit(request, effort, by_test.len()));
            results.push(set.map(|_| self.empty_results(test, set)));
        }
        if requests.is_empty() {
            return Ok(());
        }
        let ran = self
            .backend
            .run("Running intact", &requests, &mut |at, run| {
                let state = &mut self.tests[requests[at].test];
                match &mut results[at] {
                    Some(results) => {
                        state.measure(&run.run);
                        results.record(run);
                    }
                    None => state.record(run),
                }
            });
        if let Err(stop) = ran {
            // A case that never passed may only need the others.
            let is_flaky = |it: &Tally| it.passed() > 0 && it.failed > 0;
            for (request, results) in requests.iter().zip(results) {
                self.tests[request.test]
                    .intact
                    .add(results.unwrap_or_default(), is_flaky);
            }
            return Err(stop);
        }
        for ((units, set), results) in by_test.into_iter().zip(sets).zip(results) {
            let (test, results) = (units[0].test, results.unwrap_or_default());
            if self.widen_if_needed(test, set, &results)? {
                self.complete_intact_runs(units.to_vec(), effort)?;
                continue;
            }
            let intact = &mut self.tests[test].intact;
            intact.add(results, |_| true);
            (intact.repeated).extend(units.iter().map(|unit| unit.case.clone()));
        }
        self.complete_intact_runs(behind, effort)
    }

    /// Does the intact runs that were postponed. If a case turns out to be flaky, it withdraws the
    /// verdicts so far and returns false.
    pub(super) fn run_postponed(&mut self, report: &mut Report) -> Result<bool> {
        let mut units = self.postponed.take().unwrap_or_default();
        let is_reliable = |pipeline: &Self, Unit { test, case }: &Unit| {
            (pipeline.tests[*test].intact.of(case)).is_some_and(Tally::always_passed)
        };
        units.retain(|it| is_reliable(self, it));
        let ran = self.complete_intact_runs(units.clone(), Effort::Full);
        let all_hold = units.iter().all(|it| is_reliable(self, it));
        if !all_hold {
            self.withdraw_verdicts(report);
        }
        ran.map(|()| all_hold)
    }
}

/// Adds a line to the message of a failure.
pub fn add_hint(result: &mut RunResult, hint: &str) {
    if let RunResult::Failed(_, failure) = result {
        failure.message += &format!("\n{hint}");
    }
}
