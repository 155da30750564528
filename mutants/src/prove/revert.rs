//! Chooses which of a mutant's tests run next, and how often.
//!
//! Without `--runs`, a test that misses is not repeated, unless it is primary for a guard that
//! decides the exit code. Of the tests that catch a mutant, one is repeated: the *deciding* test.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Pipeline;
use super::baseline::TestState;
use super::cases::Unit;
use super::control::Task;
use super::limits::Effort;
use super::mutant::MutantState;
use crate::backend::MutantIndex;
use crate::error::Result;
use crate::report::{GuardSource, GuardVerdict, Tally};

/// How many other tests are tried first. Each later batch is this many times larger, so that a
/// mutant that makes every test hang is pinned after a few timeouts.
const FIRST_BATCH: usize = 4;
/// Above this, one more start of the runner is worth a chance to save a run of the whole suite.
const SLOW_SUITE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
enum Among {
    All,
    Unpinned,
}

impl Pipeline<'_> {
    /// All mutants of `group` are in one build.
    pub(super) fn revert_group(&mut self, group: &[MutantIndex]) -> Result<()> {
        let runs = self.options.runs;
        // A suite is too slow to run when its result cannot count.
        let is_unreliable_suite = |it: &TestState| it.test.is_suite && !it.intact.is_reliable();
        if !self.tests.is_empty() && self.tests.iter().all(is_unreliable_suite) {
            let reason = "the command does not always pass with nothing reverted";
            group
                .iter()
                .for_each(|&it| self.mutants[it].rule_out(GuardVerdict::Inconclusive, reason));
            return Ok(());
        }
        let is_limited = self.options.limits_repeats;
        self.run_primary_tests(group)?;
        // A suite's cases share a process, so all but the most likely are tried at once.
        let is_suite = self.runs_by_case();
        if is_suite && is_limited && self.time_of_all_tests > SLOW_SUITE {
            self.run_up_to(1, Among::Unpinned, group, &Self::earlier_catchers)?;
            self.repeat_deciding_tests(group)?;
        }
        let (mut tried, mut batch) = (0, if is_suite { usize::MAX } else { FIRST_BATCH });
        while self.any_unpinned(group, |it| it.others.len() > tried) {
            for &mutant in group.iter().filter(|_| tried > 0) {
                self.remove_passing_batches(mutant, tried)?;
            }
            self.run_up_to(1, Among::Unpinned, group, &|_, it| {
                Vec::from_iter(it.others.iter().skip(tried).take(batch).cloned())
            })?;
            if !is_limited {
                self.run_up_to(runs, Among::All, group, &|_, it| {
                    it.without_timeouts(it.not_passed())
                })?;
            }
            self.repeat_deciding_tests(group)?;
            (tried, batch) = (tried + batch, batch.saturating_mul(FIRST_BATCH));
        }
        if !is_limited {
            self.run_up_to(runs, Among::Unpinned, group, &|_, it| it.others.clone())?;
        }
        Ok(())
    }

    /// A few of the mutant's other tests that have caught other mutants, the latest first.
    fn earlier_catchers(&self, mutant: &MutantState) -> Vec<Unit> {
        let catchers = self.mutants.iter().rev().flat_map(|earlier| {
            let units = earlier
                .not_passed()
                .filter(move |it| self.catches(earlier, it));
            units
                .filter(|it| mutant.others.contains(it))
                .take(FIRST_BATCH)
        });
        BTreeSet::from_iter(catchers.take(FIRST_BATCH * FIRST_BATCH).cloned())
            .into_iter()
            .collect()
    }

    fn run_primary_tests(&mut self, group: &[MutantIndex]) -> Result<()> {
        let (runs, is_limited) = (self.options.runs, self.options.limits_repeats);
        let has_cases = self.runs_by_case();
        // The repeats of a suite are slow, so the user first hears how one run went.
        if let [change] = *group
            && self.mutants[change].source() == GuardSource::Change
            && has_cases
            && is_limited
        {
            self.run_up_to(1, Among::All, group, &|_, it| it.primary.clone())?;
            let state = &self.mutants[change];
            self.announce_first_run(state);
        }
        // A mutant that makes one test hang often makes all of them hang.
        self.run_up_to(1, Among::All, group, &|_, it| {
            let first = it.primary.first().filter(|unit| unit.case.is_none());
            Vec::from_iter(first.filter(|_| is_limited && it.is_minor()).cloned())
        })?;
        // One run first shows which tests time out. A part or a knockout needs only one of those.
        self.run_up_to(1, Among::All, group, &|_, it| {
            let is_needed = match is_limited {
                // The runs below stop at a miss, and save the start of the runner for a second control.
                true if has_cases && it.effort == Effort::Light => false,
                true => !it.primary.iter().any(|unit| it.timed_out(unit)),
                false => it.primary.len() > 1,
            };
            Vec::from_iter(
                it.primary
                    .iter()
                    .filter(|_| it.is_minor() && is_needed)
                    .cloned(),
            )
        })?;
        self.run_up_to(runs, Among::All, group, &|pipeline, it| {
            // A changed test has a verdict of its own, which one of its catches must decide.
            let is_needed = |unit: &&Unit| {
                !(is_limited && it.is_minor())
                    || has_cases && it.effort == Effort::Light
                    || pipeline.catches(it, unit) && !pipeline.pins_any(unit)
            };
            let needed = it.primary.iter().filter(is_needed);
            match is_limited {
                true if !it.is_minor() => needed.cloned().collect(),
                _ => it.without_timeouts(needed),
            }
        })?;
        self.repeat_deciding_tests(group)
    }

    /// Repeats the tests that have failed under a mutant, one at a time until one pins it.
    pub(super) fn repeat_deciding_tests(&mut self, group: &[MutantIndex]) -> Result<()> {
        let runs = self.options.runs;
        let next = |pipeline: &Self, it: &MutantState| {
            let open = it.not_passed().filter(|unit| !it.is_complete(unit, runs));
            let open = open.filter(|unit| pipeline.catches(it, unit));
            // The cheapest test has not timed out, and has had its intact runs.
            let deciding = open.min_by_key(|unit| {
                let test = &pipeline.tests[unit.test];
                (
                    it.timed_out(unit),
                    !test.intact.is_complete(&unit.case, runs),
                )
            });
            Vec::from_iter(deciding.cloned())
        };
        while self.any_unpinned(group, |it| !next(self, it).is_empty()) {
            self.run_up_to(runs, Among::Unpinned, group, &next)?;
        }
        Ok(())
    }

    /// Gives `units` the rest of their runs under `mutant`.
    pub(super) fn repeat(&mut self, mutant: MutantIndex, units: &[Unit]) -> Result<()> {
        self.run_up_to(self.options.runs, Among::All, &[mutant], &|_, _| {
            units.into()
        })?;
        self.repeat_deciding_tests(&[mutant])
    }

    fn any_unpinned(&self, group: &[MutantIndex], wanted: impl Fn(&MutantState) -> bool) -> bool {
        let mut group = group.iter();
        group.any(|&it| wanted(&self.mutants[it]) && !self.is_pinned(it))
    }

    /// Whether `unit` has failed under the mutant, and never without it.
    pub(super) fn catches(&self, mutant: &MutantState, unit: &Unit) -> bool {
        let (results, intact) = (
            mutant.results.get(&unit.test),
            &self.tests[unit.test].intact,
        );
        match unit.case {
            Some(_) => {
                mutant.tally(unit).is_some_and(|it| it.failed > 0)
                    && intact.of(&unit.case).is_some_and(Tally::always_passed)
            }
            None => results.is_some_and(|results| results.catches(intact)),
        }
    }

    fn pins_any(&self, unit: &Unit) -> bool {
        self.mutants.iter().any(|it| {
            it.is_complete(unit, self.options.runs)
                && it.tally(unit).is_some_and(Tally::always_failed)
        })
    }

    pub(super) fn is_pinned(&self, mutant: MutantIndex) -> bool {
        self.mutants[mutant].results.iter().any(|(&test, results)| {
            let mut evidence = results.named_evidence(&self.tests[test].intact);
            evidence.any(|(case, tally)| {
                tally.always_failed() && results.is_complete(&case.cloned(), self.options.runs)
            })
        })
    }

    /// Runs the units that `choose` returns for each mutant, until each has `runs` runs under it.
    fn run_up_to(
        &mut self,
        runs: u32,
        among: Among,
        group: &[MutantIndex],
        choose: &dyn Fn(&Self, &MutantState) -> Vec<Unit>,
    ) -> Result<()> {
        let (mut tasks, mut chosen, mut behind) = (Vec::new(), Vec::new(), Vec::new());
        for &mutant in group {
            let state = &self.mutants[mutant];
            if state.is_ruled_out() || among == Among::Unpinned && self.is_pinned(mutant) {
                continue;
            }
            let omitted = state.mutant.omitted.as_ref();
            let mut units = choose(self, state);
            units.retain(|unit| {
                !state.is_complete(unit, runs)
                    && omitted.is_none_or(|it| !it.tests.contains(&unit.test))
            });
            for units in units.chunk_by(|a, b| a.test == b.test) {
                let (state, test) = (&mut self.mutants[mutant], units[0].test);
                // A test that never passes is listed under the mutant, but not run.
                let empty = || self.tests[test].intact.empty_like();
                state.results.entry(test).or_insert_with(empty);
                let done = units.iter().map(|it| state.runs(it)).max().unwrap_or(0);
                if !self.tests[test].can_pass() {
                    continue;
                }
                chosen.extend(units.iter().map(|unit| (mutant, unit.clone())));
                let is_limited = self.options.limits_repeats;
                let needs_all = is_limited && state.effort == Effort::Full;
                // The cases that had fewer runs than those that they run with.
                let mut rest = units.to_vec();
                rest.retain(|it| needs_all && state.runs(it) < done);
                behind.extend((!rest.is_empty()).then_some((mutant, rest)));
                // Each further run would take a whole timeout.
                let units = match is_limited && !needs_all {
                    true => state.without_timeouts(units),
                    false => units.to_vec(),
                };
                if !units.is_empty() {
                    let cases = self.case_set(&units);
                    tasks.push(Task {
                        mutant,
                        test,
                        cases,
                        runs: runs - done,
                    });
                }
            }
        }
        if runs < self.options.runs {
            return self.run_tasks(&tasks);
        }
        for effort in [Effort::Full, Effort::Light] {
            let own = chosen
                .iter()
                .filter(|it| self.mutants[it.0].effort == effort);
            self.complete_intact_runs(Vec::from_iter(own.map(|it| it.1.clone())), effort)?;
        }
        self.run_tasks(&tasks)?;
        for (mutant, units) in behind {
            self.run_up_to(runs, Among::All, &[mutant], &|_, _| units.clone())?;
        }
        for (mutant, Unit { test, case }) in chosen {
            if let Some(results) = self.mutants[mutant].results.get_mut(&test) {
                results.repeated.insert(case);
            }
        }
        Ok(())
    }
}
