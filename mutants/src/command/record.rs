//! Chooses the tests that the report shows under each guard. Nothing here runs anything.

use std::collections::BTreeSet;

use super::junit::Case;
use super::not_a_test;
use super::suite::Suite;
use crate::report::{Guard, GuardSource, GuardVerdict, Report, Tally, Test, TestId};

/// A guard, and the runs with it reverted if it could be built.
pub struct Finished {
    pub guard: Guard,
    pub suite: Option<Suite>,
}

pub struct Tests<'a> {
    /// The command as a test.
    pub command: TestId,
    pub intact: &'a Suite,
    pub added: &'a BTreeSet<Case>,
    /// Tests whose bodies changed. They are shown, but need not fail without the fix.
    pub edited: &'a BTreeSet<Case>,
    pub lacks_tests: bool,
}

impl Tests<'_> {
    pub fn record(&self, finished: Vec<Finished>, report: &mut Report) {
        let Tests { intact, added, .. } = self;
        let ids = intact.ids();
        let is_touched = |case: &Case| added.contains(case) || self.edited.contains(case);
        let is_broken = !intact.cases.values().any(Tally::always_passed);
        for (case, tally) in intact
            .cases
            .iter()
            .filter(|(_, tally)| !tally.always_passed())
        {
            if is_broken || is_touched(case) {
                report.add_test(ids[case].clone(), tally.clone(), added.contains(case));
            } else {
                report
                    .other_failures
                    .push(Test::new(ids[case].clone(), tally.clone(), false));
            }
        }
        for Finished { mut guard, suite } in finished {
            let decides = guard.source == GuardSource::Change && !self.lacks_tests;
            let Some(suite) = suite else {
                if intact.cases.is_empty() && !intact.command.always_passed() {
                    report.add_test(self.command.clone(), intact.command.clone(), decides);
                }
                report.guards.push(guard);
                continue;
            };
            let usable = suite
                .cases
                .iter()
                .filter(|(case, _)| intact.cases[case].always_passed());
            let shows_all = guard.source == GuardSource::File
                || !usable.clone().any(|(case, _)| is_touched(case));
            let mut pins = false;
            for (case, tally) in usable {
                let never_ran = tally.inconclusive == tally.runs;
                if never_ran && added.contains(case) && decides {
                    report.note(format!(
                        "{} is not judged, since without the fix it does not get to run",
                        ids[case].name
                    ));
                }
                if !never_ran && (shows_all || is_touched(case) || !tally.always_passed()) {
                    pins |= tally.always_failed();
                    guard.add_runs(ids[case].clone(), tally.clone());
                    report.add_test(
                        ids[case].clone(),
                        intact.cases[case].clone(),
                        decides && added.contains(case),
                    );
                }
            }
            let tells_more = suite.failed_outside_tests || suite.command.inconclusive > 0;
            if guard.tests.is_empty() || !pins && tells_more {
                match suite
                    .command
                    .reason
                    .as_ref()
                    .filter(|_| suite.command.failed == 0)
                {
                    Some(why) if guard.tests.iter().all(|test| test.tally.failed == 0) => {
                        guard.mark_not_run(
                            GuardVerdict::Inconclusive,
                            format!("with it reverted, {why}"),
                        );
                    }
                    _ if intact.cases.is_empty() || intact.command.always_passed() => {
                        guard.add_runs(self.command.clone(), suite.command);
                        report.add_test(
                            self.command.clone(),
                            intact.command.clone(),
                            decides && intact.cases.is_empty(),
                        );
                    }
                    _ => guard.mark_not_run(
                        GuardVerdict::Inconclusive,
                        "the command failed outside its tests, and does not always pass intact",
                    ),
                }
            }
            note_missing_name(&guard, report);
            report.guards.push(guard);
        }
    }
}

/// Half of a rename fails every test, and so does a test of a function that the fix adds.
fn note_missing_name(guard: &Guard, report: &mut Report) {
    let failures = guard
        .tests
        .iter()
        .filter_map(|test| test.tally.failure.as_ref());
    let missing = failures.map(|failure| {
        not_a_test::missing_name(&failure.message).or(not_a_test::missing_name(&failure.output))
    });
    if let Some([error, ..]) = missing.collect::<Option<Vec<_>>>().as_deref() {
        report.note(format!(
            "without {}, tests fail on a missing name, which may say nothing of behaviour: {error}",
            guard.name
        ));
    }
}
