//! Takes the mutants in turn: the whole change first, and then those of each build.

use itertools::Itertools;

use super::Pipeline;
use super::decide::Verdicts;
use super::mutant::MutantState;
use super::results::Results;
use crate::backend::{Activation, MutantIndex};
use crate::error::Result;
use crate::report::{GuardSource, GuardVerdict, NewCode, Report};

impl Pipeline<'_> {
    pub(super) fn revert_all(&mut self, report: &mut Report) -> Result<()> {
        let is_strict = self.options.strict;
        let state = |mutant| MutantState::new(mutant, is_strict);
        let (mut groups, mut has_more) = (Vec::new(), true);
        while has_more {
            let first = self.mutants.next_idx();
            (self.mutants).extend(self.backend.mutants()?.into_iter().map(state));
            let deferred = self.backend.deferred_guards();
            has_more = deferred.is_some();
            self.deferred = deferred.unwrap_or_default();
            self.choose_tests(first)?;
            let new = self.groups(first);
            self.revert_groups(&new, report)?;
            groups.extend(new);
        }
        // A deciding test may since have turned out to be flaky.
        for group in groups.iter().filter(|_| self.options.limits_repeats) {
            self.repeat_deciding_tests(group)?;
        }
        self.decide(Verdicts::OfChangeAndTests)?;
        let all = self.mutants.indices().collect_vec();
        self.reuse_runs(&all);
        // The report leaves out some of those that never ran.
        let ran = all
            .into_iter()
            .filter(|&it| !self.mutants[it].results.is_empty());
        self.announce(&ran.collect_vec());
        Ok(())
    }

    fn revert_groups(&mut self, groups: &[Vec<MutantIndex>], report: &mut Report) -> Result<()> {
        // Each run of a suite starts its runner, so most intact runs wait for the first verdict.
        let has_cases = self.runs_by_case();
        self.postponed = (has_cases && self.change().is_some()).then(Vec::new);
        let mut next = 0;
        while let Some(group) = groups.get(next) {
            next += 1;
            self.revert_group(group)?;
            if self.mutants[group[0]].source() == GuardSource::Change {
                self.check_change(group[0], report)?;
            }
            self.decide(Verdicts::OfChange)?;
            let reusing = self.reuse_runs(group);
            self.announce(&[group.clone(), reusing].concat());
            let is_due = next == groups.len() || self.change().is_some_and(|it| it.is_finished);
            if is_due && !self.run_postponed(report)? {
                next = 0;
            }
        }
        Ok(())
    }

    /// The mutants from `first` that need runs: the whole change, and then those of each build.
    fn groups(&self, first: MutantIndex) -> Vec<Vec<MutantIndex>> {
        let (mut groups, mut switched) = (Vec::new(), Vec::new());
        for (index, state) in self.mutants.iter_enumerated().skip(first.index()) {
            match state.mutant.activation {
                Activation::Impossible => {}
                _ if state.mutant.same_as.is_some() => {}
                _ if state.source() == GuardSource::Change => groups.insert(0, vec![index]),
                Activation::Build => groups.push(vec![index]),
                Activation::Switch => switched.push(index),
            }
        }
        groups.extend((!switched.is_empty()).then_some(switched));
        // New code decides the verdict of the change too.
        groups.sort_by_key(|group| {
            let mut guards = group.iter().map(|&it| &self.mutants[it].mutant.guard);
            !guards.any(|it| {
                it.source == GuardSource::Change || it.new_code == Some(NewCode::Standalone)
            })
        });
        groups
    }

    /// Applies the rules that are only for the whole change.
    fn check_change(&mut self, change: MutantIndex, report: &mut Report) -> Result<()> {
        // A test fails when its new input file is deleted, whatever the fix does.
        let results = self.mutants[change].results.values();
        let failures = results.flat_map(Results::failures).collect_vec();
        if let Some(files) = self.backend.keep_missing_data(change, &failures) {
            self.mutants[change].results.clear();
            self.revert_group(&[change])?;
            if self.is_noticed(change) {
                report.note(format!(
                    "{files} stays when the change is reverted, since the tests open it"
                ));
            } else {
                let reason = format!(
                    "the tests fail only because {files} is missing: name it with --test-path if it is \
                     test data, or with --fix-path if it is the fix"
                );
                self.mutants[change].rule_out(GuardVerdict::Inconclusive, reason);
            }
        }

        let is_untested = self.change_lacks_tests
            && !self.mutants[change].is_ruled_out()
            && !self.is_noticed(change)
            && self.tests.iter().all(|it| {
                it.test.change.is_none() && (it.is_left_out() || it.intact.tally.passed() > 0)
            });
        report.untested |= is_untested;
        Ok(())
    }

    fn is_noticed(&self, mutant: MutantIndex) -> bool {
        let mut results = self.mutants[mutant].results.iter();
        results.any(|(&test, results)| match &self.tests[test] {
            suite if suite.test.is_suite && suite.intact.is_reliable() => {
                results.catches(&suite.intact)
            }
            _ => !results.tally.always_passed(),
        })
    }

    /// Gives the runs of `group` to the mutants with the same code, and returns those.
    fn reuse_runs(&mut self, group: &[MutantIndex]) -> Vec<MutantIndex> {
        let original = |it: MutantIndex| {
            self.mutants[it]
                .mutant
                .same_as
                .filter(|it| group.contains(it))
        };
        let pairs = Vec::from_iter(
            self.mutants
                .indices()
                .filter_map(|it| Some((it, original(it)?))),
        );
        for &(index, original) in &pairs {
            self.copy_runs(original, index);
        }
        pairs.into_iter().map(|(index, _)| index).collect()
    }

    fn copy_runs(&mut self, original: MutantIndex, index: MutantIndex) {
        let original = &self.mutants[original];
        let (mut results, guard) = (original.results.clone(), original.mutant.guard.clone());
        let (is_ruled_out, passed) = (original.is_ruled_out(), original.passed_in_batches);
        let state = &mut self.mutants[index];
        state.passed_in_batches = passed;
        results.retain(|test, _| state.reached_by.binary_search(test).is_ok());
        state.results = results;
        if is_ruled_out {
            state.rule_out(guard.verdict, guard.reason.unwrap_or_default());
        }
    }
}
