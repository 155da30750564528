//! Chooses which tests run under each mutant, and how often.
//!
//! A mutant's *primary* tests always get all their runs. For a named guard those are all tests that
//! reach it. For a change, its parts and its knockouts, they are the tests that the change added or
//! edited. The *other* tests that reach it run only until one of them pins it.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use tracing::debug;

use super::Pipeline;
use super::baseline::{Status, TestState};
use super::control::Task;
use super::results::Results;
use crate::backend::{Activation, MutantIndex, PreparedMutant, TestIndex};
use crate::error::Result;
use crate::report::{FailureKind, GuardSource, GuardVerdict, Report};

/// How many other tests are tried first. Each later batch is this many times larger, so that a
/// mutant that makes every test hang is pinned after a few timeouts.
const FIRST_BATCH: usize = 4;

pub struct MutantState {
    pub mutant: PreparedMutant,
    pub results: BTreeMap<TestIndex, Results>,
    /// The tests that reach it, in order.
    pub reached_by: Vec<TestIndex>,
    pub primary: Vec<TestIndex>,
    others: Vec<TestIndex>,
    /// The tests that caught it, but skipped their control.
    pub uncontrolled: Vec<TestIndex>,
}

impl MutantState {
    /// Gives it a verdict that does not come from runs.
    pub fn rule_out(&mut self, verdict: GuardVerdict, reason: impl Into<String>) {
        self.mutant.guard.mark_not_run(verdict, reason);
        self.mutant.activation = Activation::Impossible;
        self.results.clear();
    }

    fn is_ruled_out(&self) -> bool {
        self.mutant.activation == Activation::Impossible
    }

    pub fn source(&self) -> GuardSource {
        self.mutant.guard.source
    }

    fn is_named_guard(&self) -> bool {
        matches!(self.source(), GuardSource::Code | GuardSource::File)
            && self.mutant.traced_as.is_some()
    }

    fn runs(&self, test: TestIndex) -> u32 {
        self.results.get(&test).map_or(0, |it| it.tally.runs)
    }

    fn timed_out(&self, test: TestIndex) -> bool {
        self.results.get(&test).is_some_and(|it| {
            it.tally.how == Some(FailureKind::Hang)
                && it.tally.failure.iter().any(|it| !it.deadlock)
        })
    }

    /// Those of `tests` that have not timed out under it.
    fn without_timeouts(&self, tests: impl IntoIterator<Item = TestIndex>) -> Vec<TestIndex> {
        Vec::from_iter(tests.into_iter().filter(|&test| !self.timed_out(test)))
    }

    fn choose_tests(&mut self, tests: &index_vec::IndexSlice<TestIndex, [TestState]>) {
        let is_changed = |test: &TestIndex| tests[*test].test.change.is_some();
        let usable = |test: &TestIndex| !tests[*test].is_left_out();
        let mut reaching = self.reached_by.iter().copied();
        if !reaching.clone().any(|test| usable(&test)) {
            let skipped = reaching.find_map(|it| tests[it].intact.tally.reason.as_ref());
            let lost = || tests.iter().find_map(|test| test.reached_lost.as_ref());
            if let Some(why) = skipped.or_else(lost) {
                self.rule_out(GuardVerdict::Inconclusive, why);
            }
            let reason = "it is compiled, but no selected test runs it";
            self.mutant.guard.reason.get_or_insert(reason.into());
            return;
        }
        (self.primary, self.others) = reaching.filter(usable).partition(|test| {
            self.is_named_guard() || is_changed(test) || tests[*test].test.is_suite
        });
        // The whole change decides the verdict of a changed test, even of one that does not reach it.
        if self.source() == GuardSource::Change {
            let changed = tests.indices().filter(is_changed).filter(usable);
            self.primary = changed.merge(self.primary.clone()).dedup().collect();
        }
        if self.mutant.omitted.is_some() {
            self.others.clear();
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Among {
    All,
    Unpinned,
}

impl Pipeline<'_> {
    pub(super) fn revert_all(&mut self, report: &mut Report) -> Result<()> {
        let state = |mutant| MutantState {
            mutant,
            results: BTreeMap::new(),
            reached_by: Vec::new(),
            primary: Vec::new(),
            others: Vec::new(),
            uncontrolled: Vec::new(),
        };
        self.mutants = self.backend.mutants()?.into_iter().map(state).collect();
        self.choose_tests()?;

        let with = |activation| {
            let mutants = self.mutants.iter_enumerated();
            let wanted = mutants.filter(|(_, it)| {
                it.mutant.activation == activation && it.mutant.same_as.is_none()
            });
            Vec::from_iter(wanted.map(|(index, _)| index))
        };
        let (built, switched) = (with(Activation::Build), with(Activation::Switch));
        for group in built.chunks(1).chain([&switched[..]]) {
            self.revert_group(group)?;
            let is_change = |it: &&MutantIndex| self.mutants[**it].source() == GuardSource::Change;
            if let Some(&change) = group.iter().find(is_change) {
                self.check_change(change, report)?;
            }
        }
        for index in self.mutants.indices() {
            self.reuse_runs(index);
        }
        Ok(())
    }

    fn choose_tests(&mut self) -> Result<()> {
        // More intact runs can reach more guards, so the primary tests get all theirs first.
        let mut primary = self.tests_where(|it| {
            it.test.change.is_some() || it.test.is_suite || !it.test.claims.is_empty()
        });
        self.find_reaching_tests();
        let guards = self.mutants.iter().filter(|it| it.is_named_guard());
        primary.extend(guards.flat_map(|guard| &guard.reached_by));
        self.complete_intact_runs(primary)?;
        self.find_reaching_tests();

        for state in self.tests.iter_mut().filter(|state| state.test.is_suite) {
            let cases = Vec::from_iter(state.intact.cases.keys());
            state.changed_cases = self.backend.changed_cases(&cases)?;
        }
        for state in self.mutants.iter_mut().filter(|it| !it.is_ruled_out()) {
            state.choose_tests(&self.tests);
            debug!(
                guard = %state.mutant.guard.name,
                activation = ?state.mutant.activation,
                primary = state.primary.len(),
                others = state.others.len(),
                "chose the tests for a guard"
            );
        }
        Ok(())
    }

    fn find_reaching_tests(&mut self) {
        let tests = self.tests_where(|it| it.status != Status::Dropped);
        let mut by_name = HashMap::<&str, Vec<TestIndex>>::new();
        for &test in &tests {
            for name in &self.tests[test].reached {
                by_name.entry(name).or_default().push(test);
            }
        }
        for state in &mut self.mutants {
            state.reached_by = match &state.mutant.traced_as {
                Some(name) => by_name.get(name.as_str()).cloned().unwrap_or_default(),
                None => tests.clone(),
            };
            // A test whose trace is incomplete may be the one that pins it.
            if !state.reached_by.is_empty() {
                let unknown = (tests.iter()).filter(|&&it| self.tests[it].reached_lost.is_some());
                state.reached_by.extend(unknown);
                state.reached_by.sort();
                state.reached_by.dedup();
            }
        }
    }

    /// All mutants of `group` are in one build.
    fn revert_group(&mut self, group: &[MutantIndex]) -> Result<()> {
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
        // One run first shows which tests time out. A part or a knockout needs only one of those.
        self.run_up_to(1, Among::All, group, |it| match it.source() {
            GuardSource::Part | GuardSource::Knockout if it.primary.len() > 1 => it.primary.clone(),
            _ => Vec::new(),
        })?;
        self.run_up_to(runs, Among::All, group, |it| {
            it.without_timeouts(it.primary.clone())
        })?;
        self.repeat_timeouts(group)?;

        let (mut tried, mut batch) = (0, FIRST_BATCH);
        while self.any_unpinned(group, |it| it.others.len() > tried) {
            self.run_up_to(1, Among::Unpinned, group, |it| {
                Vec::from_iter(it.others.iter().copied().skip(tried).take(batch))
            })?;
            self.run_up_to(runs, Among::All, group, |it| {
                let did_not_pass = |test: &TestIndex| !it.results[test].tally.always_passed();
                it.without_timeouts(it.results.keys().copied().filter(did_not_pass))
            })?;
            self.repeat_timeouts(group)?;
            (tried, batch) = (tried + batch, batch * FIRST_BATCH);
        }
        self.run_up_to(runs, Among::Unpinned, group, |it| it.others.clone())
    }

    /// Each of these runs takes a whole timeout, so they go one test at a time until one pins.
    fn repeat_timeouts(&mut self, group: &[MutantIndex]) -> Result<()> {
        let runs = self.options.runs;
        let next = |it: &MutantState| {
            let mut tests = it.results.keys().copied();
            Vec::from_iter(tests.find(|&test| it.runs(test) < runs && it.timed_out(test)))
        };
        while self.any_unpinned(group, |it| !next(it).is_empty()) {
            self.run_up_to(runs, Among::Unpinned, group, next)?;
        }
        Ok(())
    }

    fn any_unpinned(&self, group: &[MutantIndex], wanted: impl Fn(&MutantState) -> bool) -> bool {
        let mut group = group.iter();
        group.any(|&it| wanted(&self.mutants[it]) && !self.is_pinned(it))
    }

    fn is_pinned(&self, mutant: MutantIndex) -> bool {
        self.mutants[mutant].results.iter().any(|(&test, results)| {
            let mut evidence = results.evidence(&self.tests[test].intact);
            evidence.any(|tally| tally.failed == self.options.runs)
        })
    }

    /// Runs the tests that `choose` returns for each mutant, until each has `runs` runs under it.
    fn run_up_to(
        &mut self,
        runs: u32,
        among: Among,
        group: &[MutantIndex],
        choose: impl Fn(&MutantState) -> Vec<TestIndex>,
    ) -> Result<()> {
        let mut tasks = Vec::new();
        for &mutant in group {
            let state = &self.mutants[mutant];
            if state.is_ruled_out() || among == Among::Unpinned && self.is_pinned(mutant) {
                continue;
            }
            for test in choose(state) {
                let state = &mut self.mutants[mutant];
                let omitted = state.mutant.omitted.as_ref();
                if omitted.is_some_and(|omitted| omitted.tests.contains(&test)) {
                    continue;
                }
                // A test that never passes is listed under the mutant, but not run.
                let empty = || self.tests[test].intact.empty_like();
                state.results.entry(test).or_insert_with(empty);
                let runs = runs.saturating_sub(state.runs(test));
                if runs > 0 && self.tests[test].can_pass() {
                    tasks.push(Task { mutant, test, runs });
                }
            }
        }
        if runs == self.options.runs {
            self.complete_intact_runs(tasks.iter().map(|task| task.test))?;
        }
        self.run_tasks(&tasks)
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

    fn reuse_runs(&mut self, index: MutantIndex) {
        let Some(original) = self.mutants[index].mutant.same_as else {
            return;
        };
        let original = &self.mutants[original];
        let (mut results, guard) = (original.results.clone(), original.mutant.guard.clone());
        let is_ruled_out = original.is_ruled_out();
        let state = &mut self.mutants[index];
        results.retain(|test, _| state.reached_by.binary_search(test).is_ok());
        state.results = results;
        if is_ruled_out {
            state.rule_out(guard.verdict, guard.reason.unwrap_or_default());
        }
    }
}
