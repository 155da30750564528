//! Gives all their runs to the catches that decide the exit code through a part or a knockout.
//!
//! Those get few runs without `--runs`. But a knockout of new code can pin the change, and can be
//! the only sign that an added test can fail. Each such verdict needs one catch with all its runs.

use std::collections::BTreeSet;

use super::Pipeline;
use super::cases::Unit;
use super::limits::Effort;
use super::mutant::MutantState;
use crate::backend::{MutantIndex, TestChange};
use crate::error::Result;
use crate::report::{GuardSource, NewCode, Tally};

#[derive(Clone, Copy, PartialEq)]
pub enum Verdicts {
    OfChange,
    OfChangeAndTests,
}

impl Pipeline<'_> {
    pub(super) fn decide(&mut self, verdicts: Verdicts) -> Result<()> {
        if !self.options.limits_repeats || self.change().is_none() {
            return Ok(());
        }
        let mut tried = BTreeSet::new();
        loop {
            let open = self.open_catches(verdicts).into_iter();
            let open = open.filter(|it| !tried.contains(it));
            // One that serves many tests saves runs, since the cases of a suite share them.
            let best = open.rev().max_by_key(|(mutant, units)| {
                let state = &self.mutants[*mutant];
                (!units.iter().any(|it| state.timed_out(it)), units.len())
            });
            let Some((mutant, units)) = best else {
                return Ok(());
            };
            let state = &mut self.mutants[mutant];
            state.effort = Effort::Full;
            for Unit { test, case } in &units {
                let results = state.results.get_mut(test).expect("it failed there");
                results.repeated.remove(case);
            }
            let added = state.primary.clone().into_iter();
            let added = Vec::from_iter(added.filter(|it| self.is_added(it)));
            self.complete_intact_runs([added, units.clone()].concat(), Effort::Full)?;
            self.repeat(mutant, &units)?;
            tried.insert((mutant, units));
        }
    }

    /// Whether the change, or a knockout that stands for it, has a catch that needs no more runs.
    pub(super) fn is_change_decided(&self) -> bool {
        let mut mutants = self.mutants.iter().filter(|it| stands_for_change(it));
        mutants.any(|it| it.not_passed().any(|unit| self.is_decided_by(it, unit)))
    }

    /// For each mutant, the units whose catch would decide an open verdict if it had all its runs.
    fn open_catches(&self, verdicts: Verdicts) -> Vec<(MutantIndex, Vec<Unit>)> {
        let is_change_open = !self.is_change_decided();
        let judges_tests = verdicts == Verdicts::OfChangeAndTests && !self.options.gate_on_change;
        let mut open = Vec::new();
        for (index, state) in self.mutants.iter_enumerated() {
            let is_test_open = |unit: &Unit| {
                let mut all = self.mutants.iter();
                self.is_added(unit)
                    && self.judges(state, unit)
                    && !all.any(|it| self.is_decided_by(it, unit) && self.judges(it, unit))
            };
            let units = state.not_passed().filter(|unit| {
                self.always_notices(state, unit)
                    && (is_change_open && stands_for_change(state)
                        || judges_tests && is_test_open(unit))
            });
            let units = Vec::from_iter(BTreeSet::from_iter(units.cloned()));
            if !units.is_empty() && state.mutant.same_as.is_none() {
                open.push((index, units));
            }
        }
        open
    }

    pub(super) fn change(&self) -> Option<&MutantState> {
        (self.mutants.iter()).find(|it| it.source() == GuardSource::Change)
    }

    fn is_added(&self, unit: &Unit) -> bool {
        let test = &self.tests[unit.test];
        let change = match &unit.case {
            Some(case) => test.changed_cases.get(case).copied(),
            None => test.test.change,
        };
        change == Some(TestChange::Added)
    }

    /// Whether `mutant` counts for the verdict of the added test `unit`, as in `report::judge`.
    fn judges(&self, mutant: &MutantState, unit: &Unit) -> bool {
        let has_run = |it: &MutantState| it.tally(unit).is_some_and(|it| it.inconclusive < it.runs);
        mutant.source() == GuardSource::Change
            || mutant.mutant.guard.new_code.is_some()
            || !(self.mutants.iter()).any(|it| stands_for_change(it) && has_run(it))
    }

    fn always_notices(&self, mutant: &MutantState, unit: &Unit) -> bool {
        let notices = |it: &Tally| it.always_failed() && !it.is_raised_by_new_code();
        mutant.tally(unit).is_some_and(notices) && self.catches(mutant, unit)
    }

    fn is_decided_by(&self, mutant: &MutantState, unit: &Unit) -> bool {
        let has_all = |tally: Option<&Tally>| tally.is_none_or(|it| it.runs >= self.options.runs);
        self.always_notices(mutant, unit)
            && has_all(mutant.tally(unit))
            && (has_all(self.tests[unit.test].intact.of(&unit.case))
                || self.postponed.iter().any(|it| it.contains(unit)))
    }
}

fn stands_for_change(state: &MutantState) -> bool {
    state.source() == GuardSource::Change
        || state.mutant.guard.new_code == Some(NewCode::Standalone)
}
