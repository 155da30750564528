//! The sum of one test's runs with one version of the code.

use std::collections::BTreeMap;

use crate::backend::{CaseResults, TestRun};
use crate::lang::TestName;
use crate::report::{Failure, FailureKind, RunResult, Tally};

#[derive(Clone, Default)]
pub struct Results {
    /// For the test as a whole.
    pub tally: Tally,
    /// Empty unless the test is a suite that reports its cases.
    pub cases: BTreeMap<TestName, Tally>,
    /// Some run failed although none of its cases did, for example by a crash.
    pub failed_outside_cases: bool,
}

impl Results {
    /// No runs yet, for the same cases as `self`.
    pub fn empty_like(&self) -> Self {
        let cases = self.cases.keys().map(|it| (it.clone(), Tally::default()));
        Self {
            cases: cases.collect(),
            ..Self::default()
        }
    }

    /// Starts to count the cases that ran for the first time in this run.
    pub fn add_new_cases(&mut self, run: &TestRun) {
        for (case, result) in run.cases.iter().flatten().flatten() {
            if !matches!(result, RunResult::Inconclusive(_)) && !self.cases.contains_key(case) {
                let missed = (0..self.tally.runs).map(|_| RunResult::Inconclusive(NOT_RUN.into()));
                self.cases.insert(case.clone(), missed.collect());
            }
        }
    }

    pub fn record(&mut self, TestRun { run, cases }: TestRun) {
        let mut result = run.result;
        if let Some(cases) = cases {
            let (why_missing, mut cases) = match cases {
                Ok(cases) => (self.why_missing(&cases), cases),
                Err(why) => (why, CaseResults::new()),
            };
            let (mut some_failed, mut not_run) = (false, None);
            for (case, tally) in &mut self.cases {
                let result = cases.remove(case);
                let result = result.unwrap_or_else(|| RunResult::Inconclusive(why_missing.clone()));
                match &result {
                    RunResult::Failed(..) => some_failed = true,
                    RunResult::Inconclusive(why) => _ = not_run.get_or_insert_with(|| why.clone()),
                    RunResult::Passed => {}
                }
                tally.record(result);
            }
            // A runner also exits with an error when it cannot load tests, but that catches nothing.
            if let (RunResult::Failed(FailureKind::Assertion, _), Some(why), false) =
                (&result, not_run, some_failed)
            {
                result = RunResult::Inconclusive(why);
            }
            self.failed_outside_cases |= !some_failed && matches!(result, RunResult::Failed(..));
        }
        self.tally.leaked += u32::from(run.leaked);
        self.tally.record(result);
    }

    /// A runner reports a file that it could not load as a failed case with a new name.
    fn why_missing(&self, cases: &CaseResults) -> String {
        let load_error = cases.iter().find_map(|(case, result)| match result {
            RunResult::Failed(_, failure) if !self.cases.contains_key(case) => {
                let line = failure.output.lines().last().unwrap_or(&failure.message);
                Some(format!("{NOT_RUN}: {}: {line}", case.name))
            }
            _ => None,
        });
        load_error.unwrap_or_else(|| NOT_RUN.into())
    }

    /// Adds each tally of `later` for which `keep` is true. Both must have the same cases.
    pub fn add(&mut self, later: Self, keep: impl Fn(&Tally) -> bool) {
        self.failed_outside_cases |= later.failed_outside_cases;
        let cases = self.cases.values_mut().zip(later.cases.into_values());
        for (tally, later) in cases.chain([(&mut self.tally, later.tally)]) {
            if keep(&later) {
                tally.add(later);
            }
        }
    }

    /// The tally of the whole test, then that of each case.
    pub fn tallies(&self) -> impl Iterator<Item = &Tally> {
        [&self.tally].into_iter().chain(self.cases.values())
    }

    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.tallies().filter_map(|tally| tally.failure.as_ref())
    }

    /// The tallies that count as evidence, because their test or case always passes in `intact`.
    pub fn evidence<'a>(&'a self, intact: &'a Self) -> impl Iterator<Item = &'a Tally> {
        let pairs = self.tallies().zip(intact.tallies());
        pairs.filter_map(|(tally, intact)| intact.always_passed().then_some(tally))
    }

    /// Whether something failed here that always passes in `intact`.
    pub fn catches(&self, intact: &Self) -> bool {
        self.evidence(intact).any(|tally| tally.failed > 0)
    }

    /// Whether the test, or any of its cases, passed in every run.
    pub fn is_reliable(&self) -> bool {
        match self.cases.is_empty() {
            true => self.tally.always_passed(),
            false => self.cases.values().any(Tally::always_passed),
        }
    }
}

const NOT_RUN: &str = "the test did not run";
