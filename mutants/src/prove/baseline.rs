//! Runs the tests with nothing reverted, to learn whether they pass, what they reach and how long
//! they take.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tracing::debug;

use super::Pipeline;
use super::results::Results;
use crate::backend::{Request, Test, TestChange, TestIndex, TestRun, Variant};
use crate::error::Result;
use crate::exec::{FIRST_RUN_TIMEOUT, Termination};
use crate::lang::TestName;
use crate::options::Options;
use crate::report::RunResult;

const MIN_TIMEOUT: Duration = Duration::from_secs(15);
const MIN_MEMORY: u64 = 1 << 30;
/// With fewer runs, intact runs would not overlap, so nothing would show that a test allows it.
const MIN_RUNS_TO_OVERLAP: u32 = 4;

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
    peak_memory: u64,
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

    fn record(&mut self, test_run: TestRun) {
        let run = &test_run.run;
        self.reached.extend(run.reached.iter().cloned());
        self.reached_lost = self.reached_lost.take().or(run.reached_lost.clone());
        if !matches!(
            run.termination,
            Termination::TimedOut | Termination::MemoryCap
        ) {
            self.peak_memory = self.peak_memory.max(run.peak_memory);
            self.slowest = self.slowest.max(run.elapsed);
        }
        self.intact.add_new_cases(&test_run);
        self.intact.record(test_run);
    }
}

impl Pipeline<'_> {
    /// A request with the limits that follow from the test's intact runs.
    pub(super) fn request(&self, test: TestIndex, variant: Variant, runs: u32) -> Request {
        let (state, options) = (&self.tests[test], self.options);
        let mut limits = state.test.limits;
        if state.can_pass() {
            let timeout = (state.slowest * 20).max(MIN_TIMEOUT);
            let memory = (state.peak_memory * 10).max(MIN_MEMORY);
            limits.timeout = options.timeout.unwrap_or(timeout);
            limits.memory_cap = options.memory.or(Some(memory));
        }
        Request {
            test,
            variant,
            runs,
            limits,
            may_share_process: false,
        }
    }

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
            self.run_each_once()?;
            self.complete_intact_runs(self.tests_where(|test| !test.can_pass()))?;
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

    fn run_each_once(&mut self) -> Result<()> {
        let requests = self.once_each(self.tests.indices());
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

    /// Runs each of `tests` intact until it has `--runs` runs.
    pub(super) fn complete_intact_runs(
        &mut self,
        tests: impl IntoIterator<Item = TestIndex>,
    ) -> Result<()> {
        let requests = BTreeSet::from_iter(tests).into_iter().filter_map(|test| {
            let state = &self.tests[test];
            let missing = self.options.runs.saturating_sub(state.intact.tally.runs);
            (state.status == Status::Active && missing > 0)
                .then(|| self.request(test, Variant::Intact, missing))
        });
        let requests: Vec<_> = requests.collect();
        if !requests.is_empty() {
            let record = &mut |at: usize, run| self.tests[requests[at].test].record(run);
            self.backend.run("Running intact", &requests, record)?;
        }
        Ok(())
    }
}

/// Adds a line to the message of a failure.
pub fn add_hint(result: &mut RunResult, hint: &str) {
    if let RunResult::Failed(_, failure) = result {
        failure.message += &format!("\n{hint}");
    }
}
