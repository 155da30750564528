//! Gives each selected test its own result when one of them crashes or hangs under a revert.

use super::CommandBackend;
use super::framework::Framework;
use super::run::Ran;
use crate::backend::{MutantIndex, SomeCases, TestRun};
use crate::error::Result;
use crate::exec::Termination;
use crate::report::{FailureKind, GuardSource, RunResult};

impl CommandBackend<'_> {
    /// `count` runs at the same time, with `mutant` already in the copy.
    pub(super) fn run_variant(
        &mut self,
        mutant: Option<MutantIndex>,
        only: Option<&SomeCases>,
        count: usize,
    ) -> Result<Vec<Ran>> {
        let Some((mutant, only)) = mutant.zip(only) else {
            return self.run_cases(only, count);
        };
        let hanging = &self.mutants[mutant].hanging & &only.cases;
        let alone = hanging.iter().map(|it| [it.clone()].into());
        let groups = alone
            .chain([&only.cases - &hanging])
            .filter(|it| !it.is_empty());
        let mut all: Vec<Ran> = Vec::new();
        for cases in groups {
            let group = SomeCases { cases, ..*only };
            let mut runs = self.run_cases(Some(&group), count)?;
            if self.mutants[mutant].guard.source == GuardSource::Change {
                for (run, _) in &mut runs {
                    self.run_after_crash(run, &group)?;
                }
            }
            if all.is_empty() {
                all = runs;
                continue;
            }
            for ((run, _), (later, _)) in all.iter_mut().zip(runs) {
                add_results(run, later, &group);
            }
        }
        Ok(all)
    }

    /// Some runners do not say which test was running at the timeout of `run`. Running each alone
    /// shows that, and those that hang stay alone. False if that found none.
    pub(super) fn find_hanging_cases(
        &mut self,
        mutant: Option<MutantIndex>,
        only: Option<&SomeCases>,
        run: &TestRun,
    ) -> Result<bool> {
        let Some((mutant, only)) = mutant.zip(only).filter(|(_, it)| it.cases.len() > 1) else {
            return Ok(false);
        };
        if !self
            .framework
            .as_ref()
            .is_some_and(Framework::omits_test_starts)
            || only.whole_files
        {
            return Ok(false);
        }
        let has_result = |case| {
            matches!(
                run.result_of(case),
                Some(RunResult::Passed | RunResult::Failed(..))
            )
        };
        let before = self.mutants[mutant].hanging.len();
        for case in only.cases.iter().filter(|it| !has_result(it)) {
            let cases = [case.clone()].into();
            let (alone, _) = self
                .run_cases(Some(&SomeCases { cases, ..*only }), 1)?
                .remove(0);
            let hangs = alone.run.termination == Termination::TimedOut;
            self.mutants[mutant]
                .hanging
                .extend(hangs.then(|| case.clone()));
        }
        Ok(self.mutants[mutant].hanging.len() > before)
    }

    /// A crash or a hang ends the process before the later tests run.
    fn run_after_crash(&mut self, run: &mut TestRun, only: &SomeCases) -> Result<()> {
        let Some(Ok(cases)) = &run.cases else {
            return Ok(());
        };
        let has_crashed = |result: &RunResult| {
            matches!(
                result,
                RunResult::Failed(FailureKind::Crash | FailureKind::Hang, _)
            )
        };
        let mut rest = only.clone();
        rest.cases.retain(|case| !cases.contains_key(case));
        let mut results = only.cases.iter().filter_map(|it| cases.get(it));
        if results.any(has_crashed) && !rest.cases.is_empty() {
            let (mut later, _) = self.run_cases(Some(&rest), 1)?.remove(0);
            self.run_after_crash(&mut later, &rest)?;
            add_results(run, later, &rest);
        }
        Ok(())
    }
}

fn add_results(run: &mut TestRun, later: TestRun, of: &SomeCases) {
    if let Some(Ok(cases)) = &mut run.cases {
        let later = later.cases.into_iter().flatten().flatten();
        cases.extend(later.filter(|(case, _)| of.cases.contains(case)));
    }
}
