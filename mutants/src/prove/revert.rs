//! Chooses which tests run under each mutant, and how often.
//!
//! A mutant's *primary* tests always get all their runs. For a named guard those are all tests that
//! reach it. For a change, its parts and its knockouts, they are the tests that the change added or
//! edited. The *other* tests that reach it run only until one of them pins it.
//!
//! Without `--runs`, a test that misses is not repeated, unless it is primary for a guard that
//! decides the exit code. Of the tests that catch a mutant, one is repeated: the *deciding* test.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use tracing::debug;

use super::Pipeline;
use super::baseline::{Status, TestState};
use super::cases::Unit;
use super::control::Task;
use super::decide::Verdicts;
use super::limits::Effort;
use super::results::Results;
use crate::backend::{Activation, MutantIndex, PreparedMutant, TestIndex};
use crate::error::Result;
use crate::report::{FailureKind, GuardSource, GuardVerdict, NewCode, Report, Tally};

/// How many other tests are tried first. Each later batch is this many times larger, so that a
/// mutant that makes every test hang is pinned after a few timeouts.
const FIRST_BATCH: usize = 4;

pub struct MutantState {
    pub mutant: PreparedMutant,
    pub results: BTreeMap<TestIndex, Results>,
    /// The tests that reach it, in order.
    pub reached_by: Vec<TestIndex>,
    pub primary: Vec<Unit>,
    pub others: Vec<Unit>,
    /// How many of its tests passed in a batch, and so have no results of their own.
    pub passed_in_batches: u32,
    /// The tests that caught it, but skipped their control.
    pub uncontrolled: Vec<TestIndex>,
    pub effort: Effort,
    /// It has had all its runs.
    pub is_finished: bool,
}

impl MutantState {
    /// Gives it a verdict that does not come from runs.
    pub fn rule_out(&mut self, verdict: GuardVerdict, reason: impl Into<String>) {
        self.mutant.guard.mark_not_run(verdict, reason);
        self.mutant.activation = Activation::Impossible;
        self.results.clear();
    }

    pub fn is_ruled_out(&self) -> bool {
        self.mutant.activation == Activation::Impossible
    }

    pub fn source(&self) -> GuardSource {
        self.mutant.guard.source
    }

    fn is_named_guard(&self) -> bool {
        matches!(self.source(), GuardSource::Code | GuardSource::File)
            && self.mutant.traced_as.is_some()
    }

    fn is_minor(&self) -> bool {
        matches!(self.source(), GuardSource::Part | GuardSource::Knockout)
    }

    pub fn tally(&self, unit: &Unit) -> Option<&Tally> {
        self.results.get(&unit.test)?.of(&unit.case)
    }

    fn runs(&self, unit: &Unit) -> u32 {
        self.tally(unit).map_or(0, |tally| tally.runs)
    }

    fn is_complete(&self, unit: &Unit, runs: u32) -> bool {
        (self.results.get(&unit.test)).is_some_and(|it| it.is_complete(&unit.case, runs))
    }

    pub fn timed_out(&self, unit: &Unit) -> bool {
        self.tally(unit).is_some_and(|it| {
            it.how == Some(FailureKind::Hang) && it.failure.iter().any(|it| !it.deadlock)
        })
    }

    /// The units that have not passed every run under it.
    pub fn not_passed(&self) -> impl Iterator<Item = &Unit> {
        let units = self.primary.iter().chain(&self.others);
        units.filter(|unit| self.tally(unit).is_some_and(|it| it.passed() < it.runs))
    }

    /// Those of `units` that have not timed out under it.
    fn without_timeouts<'a>(&self, units: impl IntoIterator<Item = &'a Unit>) -> Vec<Unit> {
        Vec::from_iter(units.into_iter().filter(|it| !self.timed_out(it)).cloned())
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
        let is_reliable = |unit: &Unit| {
            let intact = tests[unit.test].intact.of(&unit.case);
            unit.case.is_none() || intact.is_some_and(Tally::always_passed)
        };
        let units = reaching.filter(usable).flat_map(|it| tests[it].units(it));
        (self.primary, self.others) = units.filter(is_reliable).partition(|unit| {
            let test = &tests[unit.test];
            self.is_named_guard()
                || test.is_changed(unit)
                || test.test.is_suite && unit.case.is_none()
        });
        // The whole change decides the verdict of a changed test, even of one that does not reach it.
        if self.source() == GuardSource::Change {
            let changed = tests.indices().filter(is_changed).filter(usable);
            let changed = changed
                .filter(|&it| !tests[it].intact.is_by_case)
                .map(Unit::from);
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
        let state = |mutant: PreparedMutant| MutantState {
            effort: match mutant.guard.source {
                GuardSource::Part | GuardSource::Knockout if !self.options.strict => Effort::Light,
                _ => Effort::Full,
            },
            mutant,
            results: BTreeMap::new(),
            reached_by: Vec::new(),
            primary: Vec::new(),
            others: Vec::new(),
            passed_in_batches: 0,
            uncontrolled: Vec::new(),
            is_finished: false,
        };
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
        let has_cases = self.tests.iter().any(|it| it.intact.is_by_case);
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

    /// For the mutants from `first`.
    fn choose_tests(&mut self, first: MutantIndex) -> Result<()> {
        // More intact runs can reach more guards, so the primary tests get all theirs first.
        let mut primary = self.tests_where(|it| {
            !it.intact.is_by_case
                && (it.test.change.is_some() || it.test.is_suite || !it.test.claims.is_empty())
        });
        self.find_reaching_tests(first);
        let guards = self.mutants.iter().filter(|it| it.is_named_guard());
        primary.extend(guards.flat_map(|guard| &guard.reached_by));
        let effort = self.mutants.iter().map(|it| it.effort).max();
        let primary = primary.into_iter().map(Unit::from);
        self.complete_intact_runs(primary, effort.unwrap_or(Effort::Full))?;
        self.find_reaching_tests(first);

        for state in self.tests.iter_mut().filter(|state| state.test.is_suite) {
            let cases = Vec::from_iter(state.intact.cases.keys());
            state.changed_cases = self.backend.changed_cases(&cases)?;
        }
        for suite in self.tests_where(|it| it.intact.is_by_case) {
            let (intact, mut cases) = (&self.tests[suite].intact, self.tests[suite].units(suite));
            cases.retain(|case| intact.of(&case.case).is_some_and(|it| !it.always_passed()));
            self.complete_intact_runs(cases, Effort::Medium)?;
        }
        for state in self.mutants[first..]
            .iter_mut()
            .filter(|it| !it.is_ruled_out())
        {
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

    fn find_reaching_tests(&mut self, first: MutantIndex) {
        let tests = self.tests_where(|it| it.status != Status::Dropped);
        let mut by_name = HashMap::<&str, Vec<TestIndex>>::new();
        for &test in &tests {
            for name in &self.tests[test].reached {
                by_name.entry(name).or_default().push(test);
            }
        }
        for state in &mut self.mutants[first..] {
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
        let is_limited = self.options.limits_repeats;
        self.run_primary_tests(group)?;
        // A suite's cases share a process, so they are all tried at once.
        let is_suite = self.tests.iter().any(|it| it.intact.is_by_case);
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

    fn run_primary_tests(&mut self, group: &[MutantIndex]) -> Result<()> {
        let (runs, is_limited) = (self.options.runs, self.options.limits_repeats);
        let has_cases = self.tests.iter().any(|it| it.intact.is_by_case);
        // The repeats of a suite are slow, so the user first hears how one run went.
        if let [change] = *group
            && self.mutants[change].source() == GuardSource::Change
            && has_cases
            && is_limited
        {
            self.run_up_to(1, Among::All, group, &|_, it| it.primary.clone())?;
            let state = &self.mutants[change];
            self.announce_catch(state.primary.iter().find(|it| self.catches(state, it)));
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
    fn repeat_deciding_tests(&mut self, group: &[MutantIndex]) -> Result<()> {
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
