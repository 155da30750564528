//! Runs old tests many to a process, where a binary has too many to start one for each.
//!
//! Only a pass counts. The tests of a batch that does not pass run alone, as all other tests do.
//! Each test of a batch is taken to reach all that the batch reaches.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::Pipeline;
use crate::backend::{Buildable, MutantIndex, Request, TestIndex, TestRun, Variant};
use crate::error::Result;
use crate::report::RunResult;

/// A revert may make every batch hang, so only a few start before one that fails is looked into.
const TESTS_AT_A_TIME: usize = 512;

impl Pipeline<'_> {
    /// Gives the tests that pass in a batch their first run. Returns how long that took.
    pub(super) fn run_batches_intact(&mut self) -> Result<Duration> {
        let (tests, start) = (self.tests_where(|it| it.test.is_batched), Instant::now());
        let requests = Vec::from_iter(tests.iter().map(|&it| self.batched(it, Variant::Intact)));
        for (test, run) in self.passes("Running every test", &requests)? {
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
                let request = self.batched(test, Variant::Reverted(mutant));
                self.limit(request, state.effort, 1)
            };
            let requests = Vec::from_iter(rest.take(TESTS_AT_A_TIME).map(request));
            let label = format!("Reverting {}", state.mutant.guard.name);
            let passes = self.passes(&label, &requests)?.into_iter();
            let passed = HashSet::<TestIndex>::from_iter(passes.map(|(test, _)| test));
            let state = &mut self.mutants[mutant];
            state.others.retain(|it| !passed.contains(&it.test));
            state.passed_in_batches += passed.len() as u32;
            if passed.len() < TESTS_AT_A_TIME {
                break;
            }
        }
        Ok(())
    }

    fn batched(&self, test: TestIndex, variant: Variant) -> Request {
        Request {
            may_share_process: true,
            ..self.request(test, variant, 1)
        }
    }

    fn passes(&mut self, label: &str, requests: &[Request]) -> Result<Vec<(TestIndex, TestRun)>> {
        let mut passes = Vec::new();
        let record = &mut |at: usize, it: TestRun| {
            // A spec or a leak belongs to one test, and the process does not tell which.
            if it.run.result == RunResult::Passed && !it.run.is_spec && !it.run.leaked {
                passes.push((requests[at].test, it));
            }
        };
        if requests.is_empty() || self.backend.run(label, requests, record)? != Buildable::Yes {
            passes.clear();
        }
        Ok(passes)
    }
}
