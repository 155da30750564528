//! Does the runs of one request, several at a time if the tests allow that.
//!
//! The first run is alone, since the command may also build. If a later one overlaps with another and
//! fails a test that the first passed, the two may have met on a port or a file. Runs then stop
//! overlapping, and those that did are repeated.

use super::CommandBackend;
use crate::backend::{Backend, Buildable, MutantIndex, Record, Request, TestRun, Variant};
use crate::error::Result;
use crate::exec::{Enough, Progress, Termination};
use crate::lang::TestName;
use crate::report::{GuardSource, RunResult};

impl CommandBackend<'_> {
    pub(super) fn run_request(
        &mut self,
        label: &str,
        request: &Request,
        record: Record<'_>,
    ) -> Result<Buildable> {
        self.command.limits = request.limits;
        let mutant = match request.variant {
            Variant::Reverted(mutant) => Some(mutant),
            _ => None,
        };
        if let unbuildable @ Buildable::No(_) = self.activate_variant(mutant)? {
            return Ok(unbuildable);
        }
        let progress = Progress::counting(label, request.runs.into());
        let mut runs: Vec<TestRun> = Vec::new();
        while let count @ 1.. = self.next_count(request, &runs) {
            let mut batch = self.run_cases(request.only.as_ref(), count)?;
            let is_first = runs.is_empty();
            if is_first
                && batch[0].0.run.termination == Termination::TimedOut
                && self.compile_tests()?
            {
                batch = self.run_cases(request.only.as_ref(), 1)?;
            }
            for (mut run, mut build_error) in batch {
                if let Some(mutant) = mutant {
                    if is_first && build_error.is_none() {
                        build_error = self.why_unbuildable(&run)?;
                    }
                    if let Some(reason) = build_error.filter(|_| count == 1) {
                        return Ok(Buildable::No(reason));
                    }
                    if self.mutants[mutant].guard.source == GuardSource::Change {
                        self.run_after_crash(&mut run, request.only.as_ref())?;
                    }
                }
                runs.push(self.check(run, mutant));
                progress.step();
            }
            if count > 1 && self.framework.is_some() {
                self.check_overlap(&mut runs, mutant)?;
            }
        }
        runs.into_iter().for_each(|run| record(0, run));
        Ok(Buildable::Yes)
    }

    /// How many runs to start together after `done`.
    fn next_count(&self, request: &Request, done: &[TestRun]) -> usize {
        let is_met = |mut enough: Enough| done.iter().any(|it| enough.is_met_after(&it.run));
        let at_once = match &self.framework {
            _ if request.limits.enough.is_some_and(is_met) => return 0,
            _ if done.is_empty() || !request.limits.may_overlap || self.has_collided => 1,
            Some(framework) if framework.is_only_step() => self.session.runner.jobs(),
            // An unknown command may use fixed files or ports, and nothing would show that.
            None => self.session.options.jobs.unwrap_or(1) as usize,
            Some(_) => 1,
        };
        at_once.min(request.runs as usize - done.len())
    }

    /// Drops the runs after the first if one of them may have been disturbed by another.
    fn check_overlap(
        &mut self,
        runs: &mut Vec<TestRun>,
        mutant: Option<MutantIndex>,
    ) -> Result<()> {
        let first = runs.remove(0);
        let suspect = (runs.iter()).find_map(|it| passed_only_in(&first, it).next().cloned());
        if let Some(TestName { name, .. }) = suspect {
            self.notes.push(format!(
                "{name} passed alone and then failed beside another of its runs, so those were repeated \
                 one at a time: if it uses no fixed port or file, it may be flaky"
            ));
            // No other run can have caused a pass, and one shows that a catch is not certain.
            runs.retain(|it| passed_only_in(it, &first).next().is_some());
            self.has_collided = true;
            self.reset()?;
            self.activate_variant(mutant)?;
        }
        runs.insert(0, first);
        Ok(())
    }
}

/// The tests that passed in `run`, and not in `other`.
fn passed_only_in<'a>(run: &'a TestRun, other: &'a TestRun) -> impl Iterator<Item = &'a TestName> {
    let other = other.cases.as_ref().and_then(|it| it.as_ref().ok());
    let cases = run.cases.iter().flatten().flatten();
    cases
        .filter(|(_, result)| **result == RunResult::Passed)
        .map(|(case, _)| case)
        .filter(move |case| other.and_then(|it| it.get(*case)) != Some(&RunResult::Passed))
}
