//! The sum of one test's runs with one version of the code.

use std::collections::{BTreeMap, BTreeSet};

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
    /// Only its cases are evidence, and each may have a different number of runs.
    pub is_by_case: bool,
    /// The cases that need no more runs. `None` is the test as a whole.
    pub repeated: BTreeSet<Option<TestName>>,
}

impl Results {
    /// No runs yet, for the same cases as `self`.
    pub fn empty_like(&self) -> Self {
        self.empty_for(self.cases.keys())
    }

    pub fn empty_for<'a>(&self, cases: impl IntoIterator<Item = &'a TestName>) -> Self {
        let cases = cases.into_iter().map(|it| (it.clone(), Tally::default()));
        Self {
            cases: cases.collect(),
            is_by_case: self.is_by_case,
            ..Self::default()
        }
    }

    /// The tally of one case, or with `None` of the whole test.
    pub fn of(&self, case: &Option<TestName>) -> Option<&Tally> {
        match case {
            Some(case) => self.cases.get(case),
            None => Some(&self.tally),
        }
    }

    /// Whether a case has had all the runs that it will get, of at most `runs`.
    pub fn is_complete(&self, case: &Option<TestName>, runs: u32) -> bool {
        self.repeated.contains(case)
            || self.repeated.contains(&None)
            || self.of(case).is_some_and(|tally| tally.runs >= runs)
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
            result = match (result, not_run) {
                (result, _) if some_failed => result,
                (RunResult::Failed(FailureKind::Assertion, _), Some(why)) => {
                    RunResult::Inconclusive(why)
                }
                (result, _) if !self.is_by_case => result,
                (RunResult::Inconclusive(why), _) | (_, Some(why)) => RunResult::Inconclusive(why),
                // A case that is not counted here may have failed.
                (_, None) => RunResult::Passed,
            };
            self.failed_outside_cases |= !some_failed && matches!(result, RunResult::Failed(..));
        }
        self.tally.leaked += u32::from(run.leaked);
        self.tally.record(result);
    }

    /// A runner reports a file that it could not load as a failed case with a new name.
    fn why_missing(&self, cases: &CaseResults) -> String {
        let load_error = cases.iter().find_map(|(case, result)| match result {
            RunResult::Failed(_, failure) if !self.cases.contains_key(case) && !self.is_by_case => {
                let line = failure.output.lines().last().unwrap_or(&failure.message);
                Some(format!("{NOT_RUN}: {}: {line}", case.name))
            }
            _ => None,
        });
        load_error.unwrap_or_else(|| NOT_RUN.into())
    }

    /// Adds each tally of `later` for which `keep` is true.
    pub fn add(&mut self, later: Self, keep: impl Fn(&Tally) -> bool) {
        self.failed_outside_cases |= later.failed_outside_cases;
        for (case, later) in later.cases.into_iter().filter(|(_, later)| keep(later)) {
            self.cases.entry(case).or_default().add(later);
        }
        if keep(&later.tally) {
            self.tally.add(later.tally);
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
        self.named_evidence(intact).map(|(_, tally)| tally)
    }

    pub fn named_evidence<'a>(
        &'a self,
        intact: &'a Self,
    ) -> impl Iterator<Item = (Option<&'a TestName>, &'a Tally)> {
        let whole =
            (intact.tally.always_passed() && !self.is_by_case).then_some((None, &self.tally));
        let is_reliable = |case| intact.cases.get(case).is_some_and(Tally::always_passed);
        let cases = self
            .cases
            .iter()
            .filter(move |(case, _)| is_reliable(*case));
        whole
            .into_iter()
            .chain(cases.map(|(case, tally)| (Some(case), tally)))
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
