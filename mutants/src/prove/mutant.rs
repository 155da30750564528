//! A mutant with its runs, and the tests that may run under it.
//!
//! A mutant's *primary* tests always get all their runs. For a named guard those are all tests that
//! reach it. For a change, its parts and its knockouts, they are the tests that the change added or
//! edited. The *other* tests that reach it run only until one of them pins it.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use tracing::debug;

use super::Pipeline;
use super::baseline::{Status, TestState};
use super::cases::Unit;
use super::limits::Effort;
use super::results::Results;
use crate::backend::{Activation, MutantIndex, PreparedMutant, TestIndex};
use crate::error::Result;
use crate::report::{FailureKind, GuardSource, GuardVerdict, Tally};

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
    pub fn new(mutant: PreparedMutant, is_strict: bool) -> Self {
        Self {
            effort: match mutant.guard.source {
                GuardSource::Part | GuardSource::Knockout if !is_strict => Effort::Light,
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
        }
    }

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

    pub fn is_minor(&self) -> bool {
        matches!(self.source(), GuardSource::Part | GuardSource::Knockout)
    }

    pub fn tally(&self, unit: &Unit) -> Option<&Tally> {
        self.results.get(&unit.test)?.of(&unit.case)
    }

    pub fn runs(&self, unit: &Unit) -> u32 {
        self.tally(unit).map_or(0, |tally| tally.runs)
    }

    pub fn is_complete(&self, unit: &Unit, runs: u32) -> bool {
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
    pub fn without_timeouts<'a>(&self, units: impl IntoIterator<Item = &'a Unit>) -> Vec<Unit> {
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

impl Pipeline<'_> {
    /// For the mutants from `first`.
    pub(super) fn choose_tests(&mut self, first: MutantIndex) -> Result<()> {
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
}
