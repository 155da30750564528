//! The runs of a command under one state of the code, summed for the whole and for each test.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::junit::{Case, Results};
use crate::exec::Run;
use crate::report::{Failure, FailureKind, RunResult, Tally, TestId};

/// One run: how the command ended and, if JUnit XML was asked for, what that said.
pub struct Sample {
    pub result: RunResult,
    pub leaked: bool,
    pub cases: Option<Result<Results, String>>,
}

impl Sample {
    pub fn of(run: &Run, result: RunResult, cases: Option<Result<Results, String>>) -> Sample {
        Sample {
            result,
            leaked: run.leaked,
            cases,
        }
    }
}

#[derive(Clone, Default)]
pub struct Suite {
    pub command: Tally,
    /// Empty without JUnit XML.
    pub cases: BTreeMap<Case, Tally>,
    /// Some run failed though none of its tests did, as by a crash or a hang.
    pub failed_outside_tests: bool,
}

impl Suite {
    /// Sums runs with nothing reverted. A test that every run skipped is left out.
    pub fn intact(samples: &[Sample]) -> Suite {
        let results = samples
            .iter()
            .filter_map(|sample| sample.cases.as_ref()?.as_ref().ok())
            .flatten();
        let ran = results.filter(|(_, result)| !matches!(result, RunResult::Inconclusive(_)));
        Suite::sum(samples, ran.map(|(case, _)| case).collect())
    }

    /// Sums runs under a revert, for the tests that `self` found intact.
    pub fn reverted(&self, samples: &[Sample]) -> Suite {
        Suite::sum(samples, self.cases.keys().collect())
    }

    fn sum(samples: &[Sample], known: BTreeSet<&Case>) -> Suite {
        let mut suite = Suite::default();
        for sample in samples {
            suite.command.leaked += u32::from(sample.leaked);
            let Some(cases) = &sample.cases else {
                suite.command.record(sample.result.clone());
                continue;
            };
            let result_of = |case: &Case| match cases {
                Ok(results) => results
                    .get(case)
                    .cloned()
                    .unwrap_or_else(|| RunResult::Inconclusive(why_missing(results, &known))),
                Err(why) => RunResult::Inconclusive(why.clone()),
            };
            let (mut some_failed, mut missing) =
                (false, known.is_empty().then(|| "no test ran".to_owned()));
            for case in &known {
                let result = result_of(case);
                match &result {
                    RunResult::Failed(..) => some_failed = true,
                    RunResult::Inconclusive(why) => {
                        missing = missing.or_else(|| Some(why.clone()));
                    }
                    RunResult::Passed => {}
                }
                suite
                    .cases
                    .entry((*case).clone())
                    .or_default()
                    .record(result);
            }
            // Tests that could not be loaded make a runner exit with an error, but catch nothing.
            let result = match (&sample.result, missing) {
                (RunResult::Failed(FailureKind::Assertion, _), Some(why))
                    if !some_failed && !known.is_empty() =>
                {
                    RunResult::Inconclusive(why)
                }
                (result, _) => result.clone(),
            };
            suite.failed_outside_tests |= !some_failed && matches!(result, RunResult::Failed(..));
            suite.command.record(result);
        }
        suite
    }

    /// Counts further intact runs, for whatever did not pass in them.
    pub fn add_failures(&mut self, later: Suite) {
        let cases = self.cases.values_mut().zip(later.cases.into_values());
        for (tally, later) in cases.chain([(&mut self.command, later.command)]) {
            if !later.always_passed() {
                tally.add(later);
            }
        }
    }

    /// Whether a test that always passes in `intact` failed here.
    pub fn notices(&self, intact: &Suite) -> bool {
        let fails =
            |(case, tally): (&Case, &Tally)| tally.failed > 0 && intact.cases[case].always_passed();
        self.cases.iter().any(fails) || self.command.failed > 0 && intact.command.always_passed()
    }

    /// The first failure of the command, and of each test.
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        let tallies = [&self.command].into_iter().chain(self.cases.values());
        tallies.filter_map(|tally| tally.failure.as_ref())
    }

    /// Each test's own name, with its group in front where another has that name too.
    pub fn ids(&self) -> BTreeMap<&Case, TestId> {
        let mut uses = HashMap::<&str, u32>::new();
        self.cases
            .keys()
            .for_each(|case| *uses.entry(&case.name).or_default() += 1);
        let id = |case: &Case| TestId {
            name: if uses[&*case.name] > 1 {
                format!("{}::{}", case.group, case.name)
            } else {
                case.name.clone()
            },
            package: String::new(),
            target: case.group.clone(),
        };
        self.cases.keys().map(|case| (case, id(case))).collect()
    }
}

/// A runner reports a file that it could not load as a failed test of a name that is new.
fn why_missing(results: &Results, known: &BTreeSet<&Case>) -> String {
    let stranger = results
        .iter()
        .filter(|(case, _)| !known.contains(case))
        .find_map(|(case, result)| match result {
            RunResult::Failed(_, failure) => Some(format!(
                ": {}: {}",
                case.name,
                failure.output.lines().last().unwrap_or(&failure.message)
            )),
            _ => None,
        });
    format!("the test did not run{}", stranger.unwrap_or_default())
}
