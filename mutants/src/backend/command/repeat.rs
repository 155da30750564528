//! Does the runs of one request, several at a time if the tests allow that.
//!
//! The first run is alone, since the command may also build. If a later one overlaps with another and
//! gives a test a different result, either the test is flaky or the two shared a port or a file.
//! Runs then stop overlapping, and up to 60 more tell these two causes apart.

use super::CommandBackend;
use crate::backend::{Backend, Buildable, MutantIndex, Record, Request, TestRun, Variant};
use crate::error::{Error, Result};
use crate::exec::{Enough, Progress, Termination};
use crate::lang::TestName;
use crate::report::RunResult;

/// So many runs in a row are taken to show that a test is not flaky. One that fails 5% of its runs
/// passes them all 1 time in 20.
const RUNS_TO_BLAME_OVERLAP: usize = 60;
/// So many runs in a row show that the overlap has left something behind.
const RUNS_TO_BLAME_LEFTOVER: usize = 10;

impl CommandBackend<'_> {
    pub(super) fn run_request(
        &mut self,
        label: &str,
        request: &Request,
        record: Record<'_>,
    ) -> Result<Buildable> {
        self.command.limits = request.limits;
        if let unbuildable @ Buildable::No(_) = self.activate_variant(mutant_of(request))? {
            return Ok(unbuildable);
        }
        let mut runs = Vec::new();
        let result = self.repeat(label, request, &mut runs);
        // Also after Ctrl-C, since a failure among them may show that a test is flaky.
        runs.into_iter().for_each(|run| record(0, run));
        result
    }

    fn repeat(
        &mut self,
        label: &str,
        request: &Request,
        runs: &mut Vec<TestRun>,
    ) -> Result<Buildable> {
        let (mutant, only) = (mutant_of(request), request.only.as_ref());
        let progress = Progress::counting(label, request.runs.into());
        let (mut first, mut build_error) = self.run_variant(mutant, only, 1)?.remove(0);
        if first.run.termination == Termination::TimedOut
            && (self.compile_tests()? || self.find_hanging_cases(mutant, only, &first)?)
        {
            (first, build_error) = self.run_variant(mutant, only, 1)?.remove(0);
        }
        if mutant.is_some()
            && let Some(reason) =
                build_error.map_or_else(|| self.why_unbuildable(&first), |it| Ok(Some(it)))?
        {
            return Ok(Buildable::No(reason));
        }
        runs.push(self.check(first, mutant));
        progress.step();
        while let count @ 1.. = self.next_count(request, runs) {
            for (run, _) in self.run_variant(mutant, only, count)? {
                runs.push(self.check(run, mutant));
                progress.step();
            }
            if count > 1
                && let Some(case) = runs.iter().find_map(|it| difference(&runs[0], it)).cloned()
            {
                self.check_overlap(request, &case, runs)?;
            }
        }
        Ok(Buildable::Yes)
    }

    /// How many runs to start together after `done`.
    fn next_count(&self, request: &Request, done: &[TestRun]) -> usize {
        let is_met = |mut enough: Enough| done.iter().any(|it| enough.is_met_after(&it.run));
        let options = self.session.options;
        let at_once = match &self.framework {
            _ if request.limits.enough.is_some_and(is_met) => return 0,
            _ if !request.limits.may_overlap || self.has_collided => 1,
            Some(framework) if !framework.is_only_step() => 1,
            Some(_) if options.limits_repeats => self.session.runner.jobs(),
            _ => options.jobs.unwrap_or(1) as usize,
        };
        at_once.min((request.runs as usize).saturating_sub(done.len()))
    }

    /// Replaces the runs that overlapped, unless runs that do not overlap vary too.
    fn check_overlap(
        &mut self,
        request: &Request,
        case: &TestName,
        runs: &mut Vec<TestRun>,
    ) -> Result<()> {
        let (mutant, name) = (mutant_of(request), &case.name);
        self.has_collided = true;
        self.reset()?;
        self.activate_variant(mutant)?;
        let _progress = Progress::waiting(&format!("Checking whether {name} is flaky"));
        let (mut same, mut different) = (Vec::new(), 0);
        while same.len() < RUNS_TO_BLAME_OVERLAP {
            let (run, _) = self
                .run_variant(mutant, request.only.as_ref(), 1)?
                .remove(0);
            let run = self.check(run, mutant);
            match difference(&runs[0], &run) {
                None => same.push(run),
                Some(_) => different += 1,
            }
            // A leftover is suspected only if an intact test passed first, and then keeps failing.
            let may_be_leftover = mutant.is_none() && runs[0].run.result == RunResult::Passed;
            if different > 0 && !(may_be_leftover && same.is_empty()) {
                return Ok(());
            } else if different == RUNS_TO_BLAME_LEFTOVER {
                let cause = format!("{name} has failed ever since two of its runs overlapped");
                return Err(Error::could_not_judge(cause)
                    .help("remove what it left outside the project, and run again with --jobs 1"));
            }
        }
        self.notes.push(format!(
            "runs of {name} disturbed each other, so they were repeated one at a time: --jobs 1 saves that time"
        ));
        runs.truncate(1);
        runs.extend(same.into_iter().take(request.runs as usize - 1));
        Ok(())
    }
}

fn mutant_of(request: &Request) -> Option<MutantIndex> {
    match request.variant {
        Variant::Reverted(mutant) => Some(mutant),
        _ => None,
    }
}

/// A test that passed in only one of the runs.
fn difference<'a>(a: &'a TestRun, b: &'a TestRun) -> Option<&'a TestName> {
    let passed_only_in = |run: &'a TestRun, other: &'a TestRun| {
        let mut cases = run.cases.iter().flatten().flatten();
        cases.find(|(case, result)| {
            **result == RunResult::Passed && other.result_of(case) != Some(result)
        })
    };
    let (case, _) = passed_only_in(a, b).or_else(|| passed_only_in(b, a))?;
    Some(case)
}
