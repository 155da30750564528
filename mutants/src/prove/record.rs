//! Puts the guards, the tests and their runs in the report.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use misfire_process::Backend;

use super::Pipeline;
use super::baseline::{Status, TestState};
use super::cases::Unit;
use super::results::Results;
use crate::backend::{MutantIndex, TestChange};
use crate::lang::TestName;
use crate::report::{Guard, GuardSource, GuardVerdict, Report, Tally, TestId};

impl Pipeline<'_> {
    pub(super) fn record(&self, mutants: Vec<MutantIndex>, report: &mut Report) {
        let mut guards = Vec::new();
        for mutant in mutants {
            let state = &self.mutants[mutant];
            if !(state.mutant.is_optional && state.reached_by.is_empty()) {
                guards.push(self.guard(mutant, report));
            }
        }
        let change = guards.iter().find(|it| it.source == GuardSource::Change);
        let ran = Ran {
            under_any: guards.iter().flat_map(test_ids).collect(),
            under_change: change.map(|change| {
                let of_new_code = guards.iter().filter(|it| it.new_code.is_some());
                of_new_code.chain([change]).flat_map(test_ids).collect()
            }),
        };
        for state in &self.tests {
            record_test(state, &ran, report);
            record_cases(state, &ran, report);
        }
        let is_changed = |it: &TestState| it.test.change.is_some() && it.status != Status::Dropped;
        if change.is_some() && !self.tests.iter().any(is_changed) {
            report.note(match self.change_lacks_tests {
                true => "the change has no tests of its own, so it is judged by the existing tests; if a changed file is a test, name it with --test-path",
                false => "no selected test was added or changed, so the change is judged by the existing tests",
            });
        }
        let all = self.options.runs;
        let is_reliable =
            |id: &TestId| (report.tests.iter()).any(|it| it.id == *id && it.intact.always_passed());
        let is_short = |it: &Guard| it.pinning_runs(is_reliable).is_some_and(|runs| runs < all);
        if guards.iter().any(is_short) {
            report.note(format!(
                "to save time, some guards were pinned in fewer than {all} runs, so a test that catches one \
                 only sometimes may have pinned it: use --strict or --runs {all} to check"
            ));
        }
        let is_missed =
            |it: &Guard| !it.tests.is_empty() && it.tests.iter().all(|it| it.tally.failed == 0);
        if let Backend::Portable { reason } = Backend::current()
            && guards.iter().any(is_missed)
        {
            report.note(format!(
                "leaks were not judged, because {reason}, so a guard that only prevents a leak seems unpinned"
            ));
        }
        if self.may_have_unconfirmed_catch {
            report.note(
                "with --runs 1, tests ran under different guards at the same time, and failures were \
                 confirmed alone only if two were at the same place, or if files changed in the workspace \
                 or at the top of a temporary folder: if tests share a port, a service or a file \
                 elsewhere, check with --runs 2 or --jobs 1",
            );
        }
        report.guards.extend(guards);
    }

    fn guard(&self, mutant: MutantIndex, report: &mut Report) -> Guard {
        let (state, is_pinned) = (&self.mutants[mutant], self.is_pinned(mutant));
        let mut guard = state.mutant.guard.clone();
        if !is_pinned && !state.is_ruled_out() {
            guard.more_passed += state.passed_in_batches;
        }
        for (&index, results) in &state.results {
            let test = &self.tests[index];
            // A test with fewer runs says little once another test has pinned the guard.
            let is_listed = |unit: Unit| {
                results.of(&unit.case).is_some_and(|tally| tally.runs == 0)
                    || results.is_complete(&unit.case, self.options.runs)
                    || self.options.limits_repeats && (!is_pinned || test.is_changed(&unit))
            };
            if test.test.is_suite {
                let mut results = results.clone();
                let is_by_case = results.is_by_case;
                for (case, tally) in results.cases.iter_mut().filter(|_| is_by_case) {
                    let case = Some(case.clone());
                    if !is_listed(Unit { test: index, case }) {
                        *tally = Tally::default();
                    }
                }
                add_suite_runs(&mut guard, test, results, report);
            } else if is_listed(index.into()) {
                guard.add_runs(test.test.id.clone(), results.tally.clone());
            }
        }
        if let Some(omitted) = &state.mutant.omitted {
            for unit in state
                .primary
                .iter()
                .filter(|it| omitted.tests.contains(&it.test))
            {
                let name = &self.tests[unit.test].test.id.name;
                report.note(format!(
                    "{name} does not compile without the fix, so only parts and knockouts judge it"
                ));
            }
            if guard.tests.iter().all(|test| test.tally.failed == 0) {
                guard.mark_not_run(GuardVerdict::Unbuildable, &omitted.reason);
            }
        }
        guard
    }
}

fn test_ids(guard: &Guard) -> impl Iterator<Item = &TestId> {
    guard.tests.iter().map(|test| &test.id)
}

/// The tests that the report lists under guards.
struct Ran<'a> {
    under_any: HashSet<&'a TestId>,
    /// Also those under a knockout of new code. `None` if this run does not include the whole change.
    under_change: Option<HashSet<&'a TestId>>,
}

impl Ran<'_> {
    /// A part of a suite must fail under the change only if it ran under it, or is unreliable.
    fn must_fail(&self, id: &TestId, intact: &Tally, change: Option<TestChange>) -> bool {
        let is_judged = |tests: &HashSet<_>| tests.contains(id) || !intact.always_passed();
        change == Some(TestChange::Added) && self.under_change.as_ref().is_some_and(is_judged)
    }
}

fn record_test(state: &TestState, ran: &Ran, report: &mut Report) {
    let (test, intact) = (&state.test, &state.intact.tally);
    let name = &test.id.name;
    let (is_listed, is_added) = match state.status {
        Status::Skipped => {
            let reason = intact.reason.as_deref().unwrap_or("skipped");
            return report.note(format!("{name} is left out: {reason}"));
        }
        Status::Dropped if test.change.is_some() => {
            return report.note(format!(
                "{name} is not judged: it does not pass as an ordinary test here"
            ));
        }
        Status::Dropped => return,
        _ if !state.intact.cases.is_empty() && !ran.under_any.contains(&test.id) => return,
        _ if !state.intact.cases.is_empty() => (true, false),
        _ if test.is_suite => (
            !intact.always_passed(),
            ran.must_fail(&test.id, intact, test.change),
        ),
        // Without the whole change, a changed test that ran under nothing would seem unable to fail.
        _ => {
            let change = test.change.filter(|_| ran.under_change.is_some());
            let is_listed = change.is_some() || !test.claims.is_empty();
            (is_listed, change == Some(TestChange::Added))
        }
    };
    if is_listed || ran.under_any.contains(&test.id) {
        report.add_test(test.id.clone(), intact.clone(), is_added);
    } else if !intact.always_passed() {
        report.add_other_failure(test.id.clone(), intact.clone());
    }
}

fn record_cases(suite: &TestState, ran: &Ran, report: &mut Report) {
    let is_broken = !suite.intact.is_reliable();
    for ((case, intact), id) in suite.intact.cases.iter().zip(case_ids(&suite.intact.cases)) {
        let change = suite.changed_cases.get(case).copied();
        let failed = !intact.always_passed();
        if ran.under_any.contains(&id) || failed && (is_broken || change.is_some()) {
            let is_added = ran.must_fail(&id, intact, change);
            report.add_test(id, intact.clone(), is_added);
        } else if failed {
            report.add_other_failure(id, intact.clone());
        }
    }
}

/// Lists the cases that matter, and the suite as a whole only where its cases do not tell enough.
fn add_suite_runs(guard: &mut Guard, suite: &TestState, results: Results, report: &mut Report) {
    let intact = &suite.intact;
    let cases = intact.cases.keys().zip(case_ids(&intact.cases));
    let cases = cases.filter_map(|(case, id)| Some((results.cases.get_key_value(case)?, id)));
    let cases = Vec::from_iter(cases.filter(|((case, _), _)| intact.cases[case].always_passed()));
    let has_changed_case = cases
        .iter()
        .any(|((case, _), _)| suite.changed_cases.contains_key(case));
    let lists_all = guard.source == GuardSource::File || !has_changed_case;
    for ((case, tally), id) in cases {
        let change = suite.changed_cases.get(case);
        if tally.inconclusive < tally.runs {
            if lists_all || change.is_some() || !tally.always_passed() {
                guard.add_runs(id, tally.clone());
            } else {
                guard.more_passed += 1;
            }
        } else if change == Some(&TestChange::Added) && guard.source == GuardSource::Change {
            let (name, why) = (id.name, tally.reason.as_deref().unwrap_or_default());
            report.note(format!(
                "{name} is not judged, because without the fix {why}"
            ));
        }
    }

    let whole = results.tally;
    let is_pinned = guard.tests.iter().any(|test| test.tally.always_failed());
    let has_more = results.failed_outside_cases || whole.inconclusive > 0;
    if !guard.tests.is_empty() && (is_pinned || !has_more) {
        return;
    }
    let none_failed = whole.failed == 0 && guard.tests.iter().all(|test| test.tally.failed == 0);
    if let Some(reason) = whole.reason.as_ref().filter(|_| none_failed) {
        let reason = format!("with it reverted, {reason}");
        guard.mark_not_run(GuardVerdict::Inconclusive, reason);
    } else if results.is_by_case {
        if guard.tests.is_empty() {
            guard.mark_not_run(
                GuardVerdict::Inconclusive,
                "no test passes every intact run",
            );
        }
    } else if intact.cases.is_empty() || intact.tally.always_passed() {
        guard.add_runs(suite.test.id.clone(), whole);
    } else {
        let reason =
            "the command failed outside its tests, and does not always pass with nothing reverted";
        guard.mark_not_run(GuardVerdict::Inconclusive, reason);
    }
}

/// The id of each case, in order. A name gets its group as a prefix if another case has it too.
fn case_ids(cases: &BTreeMap<TestName, Tally>) -> impl Iterator<Item = TestId> {
    let uses = cases.keys().counts_by(|case| case.name.as_str());
    cases.keys().map(move |case| TestId {
        name: match uses[case.name.as_str()] {
            1 => case.name.clone(),
            _ => format!("{}::{}", case.group, case.name),
        },
        package: String::new(),
        target: case.group.clone(),
    })
}
