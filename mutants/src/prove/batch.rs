//! Runs old tests many to a process, where a binary has too many to start one for each.
//!
//! Only a pass counts. A batch that does not pass is split, and what still does not pass runs alone.
//! Each test of a batch is taken to reach all that the batch reaches.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Pipeline;
use crate::backend::{Buildable, MutantIndex, Request, TestIndex, TestRun, Variant};
use crate::error::Result;
use crate::exec::Termination;
use crate::report::RunResult;

/// The tests in one process, at first and after each split.
const SIZES: [usize; 3] = [512, 64, 8];
/// A revert may make every batch hang, so only a few start before one that fails is looked into.
const TESTS_AT_A_TIME: usize = 4 * SIZES[0];

impl Pipeline<'_> {
    /// Gives the tests that pass in a batch their first run. Returns how long that took.
    pub(super) fn run_batches_intact(&mut self) -> Result<Duration> {
        let (tests, start) = (self.tests_where(|it| it.test.is_batched), Instant::now());
        let requests = tests
            .into_iter()
            .map(|it| self.request(it, Variant::Intact, 1));
        for (test, run) in self.run_in_batches("Running every test", requests.collect())? {
            self.tests[test].record(run);
        }
        Ok(start.elapsed())
    }

    /// Removes the other tests of an unpinned mutant that pass in a batch, until a batch does not.
    /// It leaves the first `tried`, which have run alone.
    pub(super) fn remove_passing_batches(
        &mut self,
        mutant: MutantIndex,
        tried: usize,
    ) -> Result<()> {
        while !self.is_pinned(mutant) && !self.mutants[mutant].is_ruled_out() {
            let state = &self.mutants[mutant];
            let rest = state.others.iter().skip(tried).map(|it| it.test);
            let rest =
                rest.filter(|&it| self.tests[it].test.is_batched && self.tests[it].can_pass());
            let request = |test| {
                let request = self.request(test, Variant::Reverted(mutant), 1);
                self.limit(request, state.effort, 1)
            };
            let requests = Vec::from_iter(rest.take(TESTS_AT_A_TIME).map(request));
            let label = format!("Reverting {}", state.mutant.guard.name);
            let passed = self.run_in_batches(&label, requests)?;
            let state = &mut self.mutants[mutant];
            state.others.retain(|it| !passed.contains_key(&it.test));
            state.passed_in_batches += passed.len() as u32;
            if passed.len() < TESTS_AT_A_TIME {
                break;
            }
        }
        Ok(())
    }

    /// Returns the runs of the tests that passed.
    fn run_in_batches(
        &mut self,
        label: &str,
        mut requests: Vec<Request>,
    ) -> Result<BTreeMap<TestIndex, TestRun>> {
        let mut passes = BTreeMap::new();
        for size in SIZES {
            requests
                .iter_mut()
                .for_each(|it| it.tests_per_process = size);
            let mut has_hung = false;
            let record = &mut |at: usize, it: TestRun| {
                has_hung |= it.run.termination == Termination::TimedOut;
                // A spec or a leak belongs to one test, and the process does not tell which.
                if it.run.result == RunResult::Passed && !it.run.is_spec && !it.run.leaked {
                    passes.insert(requests[at].test, it);
                }
            };
            if requests.is_empty() || self.backend.run(label, &requests, record)? != Buildable::Yes
            {
                break;
            }
            let before = requests.len();
            requests.retain(|it| !passes.contains_key(&it.test));
            // Splitting costs too much if each part may time out, or if most tests fail.
            if has_hung || requests.len() == before && size != SIZES[0] {
                break;
            }
        }
        Ok(passes)
    }
}
