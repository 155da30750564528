//! Turns run counts into verdicts, findings and an exit code. It runs no tests.

use std::collections::HashMap;

use itertools::Itertools;
use misfire_points::guard;
use tracing::debug;

use super::{
    Claim, ClaimVerdict, Guard, GuardSource, GuardVerdict, Report, RevertedRuns, Tally, Test,
    TestVerdict,
};
use crate::error::Exit;

/// The verdict of a guard, from the intact and the reverted runs of each test that ran under it.
pub fn guard<'a>(tests: impl IntoIterator<Item = (&'a Tally, &'a Tally)>) -> GuardVerdict {
    let tests: Vec<_> = tests.into_iter().collect();
    let evidence = || {
        tests
            .iter()
            .filter(|(intact, _)| intact.always_passed() || !guard!("flaky-is-no-evidence"))
            .map(|(_, reverted)| reverted)
    };
    if tests.is_empty() {
        GuardVerdict::Unreached
    } else if evidence().any(|reverted| reverted.always_failed()) {
        GuardVerdict::Pinned
    } else if evidence().any(|reverted| reverted.failed > 0 && reverted.passed() > 0) {
        GuardVerdict::Flaky
    } else if evidence().next().is_some() && evidence().all(|reverted| reverted.always_passed()) {
        GuardVerdict::Unpinned
    } else {
        GuardVerdict::Inconclusive
    }
}

/// The rule that gives each verdict, for `--verbose`.
fn guard_rule(verdict: GuardVerdict) -> &'static str {
    match verdict {
        GuardVerdict::Pinned => "a test passed every intact run and failed every reverted run",
        GuardVerdict::Flaky => "the tests that pass intact failed only some reverted runs",
        GuardVerdict::Unpinned => "the tests that pass intact also passed every reverted run",
        _ => "no test ran with it reverted",
    }
}

/// The verdict of a test and the rule that gave it. `reverted` has its runs under each guard.
fn test(intact: &Tally, reverted: &[&Tally]) -> (TestVerdict, &'static str) {
    if intact.runs > 0 && intact.passed() == 0 {
        (TestVerdict::Broken, "it passed no intact run")
    } else if intact.passed() < intact.runs {
        (TestVerdict::Flaky, "it passed only some intact runs")
    } else if intact.always_passed() && reverted.iter().any(|tally| tally.always_failed()) {
        (TestVerdict::CanFail, "it failed every run of a revert")
    } else if reverted.iter().any(|tally| tally.failed > 0) {
        (TestVerdict::Flaky, "it failed only some runs of a revert")
    } else {
        (TestVerdict::CannotFail, "it failed no reverted run")
    }
}

impl TestVerdict {
    fn never_failed(self) -> bool {
        matches!(self, Self::CannotFail | Self::Inconclusive)
    }
}

impl Report {
    /// Sorts the report and sets every verdict. Judging twice changes nothing.
    pub fn judge(&mut self) {
        self.sort_and_deduplicate();
        let intact = HashMap::<_, _>::from_iter(self.tests.iter().map(|it| (&it.id, &it.intact)));
        let never_ran = Tally::default();
        for guard in &mut self.guards {
            let mut pairs = Vec::new();
            for RevertedRuns { id, tally, .. } in &guard.tests {
                let intact = intact.get(id).copied().unwrap_or(&never_ran);
                debug!(guard = guard.name, test = id.name, %intact, reverted = %tally, "failed runs:");
                pairs.push((intact, tally));
            }
            if !pairs.is_empty() {
                guard.verdict = match self::guard(pairs.iter().copied()) {
                    GuardVerdict::Flaky if guard.order.is_some() => GuardVerdict::Pinned,
                    verdict => verdict,
                };
                guard.reason =
                    (guard.verdict == GuardVerdict::Inconclusive).then(|| why_inconclusive(&pairs));
            }
            let why = guard.reason.as_deref().unwrap_or(guard_rule(guard.verdict));
            debug!("guard {:?} is {}: {why}", guard.name, guard.verdict);
        }

        for claim in &mut self.claims {
            let intact = intact.get(&claim.spec).copied().unwrap_or(&never_ran);
            if claim.verdict == ClaimVerdict::Holds && !intact.always_passed() {
                claim.verdict = ClaimVerdict::Inconclusive;
                claim.reason =
                    Some("the spec does not always pass with the guard in place either".into());
            }
            let (test, verdict) = (&claim.test, claim.verdict);
            debug!(reason = claim.reason, "claim {test:?}: {verdict}");
        }

        self.judge_tests();
    }

    fn judge_tests(&mut self) {
        let guards = self.guards.iter();
        let runs = guards.flat_map(|guard| guard.tests.iter().map(move |runs| (runs, guard)));
        let reverted = runs.into_group_map_by(|&(runs, _)| &runs.id);
        let has_change = self.change().is_some();
        let unjudged = Vec::from_iter(self.guards.iter().filter(|it| self.is_unjudged(it)));
        for test in self.tests.iter_mut().chain(&mut self.other_failures) {
            let mut runs = reverted.get(&test.id).cloned().unwrap_or_default();
            // Only the whole change shows that a new test fails without it. But new code stays when
            // that is reverted, and a test that needs a new signature cannot run then.
            let is_change = |guard: &Guard| guard.source == GuardSource::Change;
            let ran_without_fix = (runs.iter())
                .any(|(runs, guard)| is_change(guard) && runs.tally.inconclusive < runs.tally.runs);
            let is_narrowed = test.added && (ran_without_fix || !has_change);
            let counts = |it: &Guard| !is_narrowed || is_change(it) || it.new_code.is_some();
            runs.retain(|(_, guard)| counts(guard));
            let (raised, runs): (Vec<_>, Vec<_>) = (runs.iter().map(|(runs, _)| &runs.tally))
                .partition(|tally| test.added && tally.is_raised_by_new_code());
            let holds = |it: &Claim| it.holds_for(&test.id);
            let (verdict, why) = match self::test(&test.intact, &runs) {
                (TestVerdict::CannotFail, _) if unjudged.iter().any(|it| counts(it)) => {
                    (TestVerdict::Inconclusive, "a guard was not judged")
                }
                (TestVerdict::CannotFail, _) if !test.added && self.claims.iter().any(holds) => {
                    (TestVerdict::Inconclusive, "its claim holds")
                }
                (TestVerdict::CannotFail, _) if !raised.is_empty() => (
                    TestVerdict::Inconclusive,
                    "only the new code raised an error",
                ),
                judged => judged,
            };
            test.verdict = verdict;
            let scope = match is_narrowed {
                true => " (it is new, so only the whole change and knockouts of new code count)",
                false => "",
            };
            debug!("test {:?} is {verdict}: {why}{scope}", test.id.name);
        }

        // A table of cases can fail if one of them can.
        let can_fail = self
            .tests
            .iter()
            .filter(|it| it.verdict == TestVerdict::CanFail);
        let tables = can_fail
            .filter(|it| it.table.is_some())
            .cloned()
            .collect_vec();
        for test in self.tests.iter_mut().filter(|it| it.verdict.never_failed()) {
            let speaks_for =
                |other: &Test| other.unit() == test.unit() && other.added >= test.added;
            if tables.iter().any(speaks_for) {
                test.verdict = TestVerdict::CanFail;
            }
        }
    }

    /// Another shard may have the change, or `--guard` may have left it out.
    fn change(&self) -> Option<&Guard> {
        (self.guards.iter()).find(|guard| guard.source == GuardSource::Change)
    }

    fn sort_and_deduplicate(&mut self) {
        self.guards.sort_by(|a, b| {
            (a.source, &a.file, a.lines, &a.name).cmp(&(b.source, &b.file, b.lines, &b.name))
        });
        for guard in &mut self.guards {
            guard.tests.sort_by(|a, b| a.id.cmp(&b.id));
        }
        self.claims
            .sort_by(|a, b| (&a.spec, &a.test).cmp(&(&b.spec, &b.test)));
        self.notes.sort();

        keep_worst_of_each(&mut self.tests);
        for other in std::mem::take(&mut self.other_failures) {
            match self.tests.binary_search_by(|test| test.id.cmp(&other.id)) {
                Ok(at) => merge_records(&mut self.tests[at], &other),
                Err(_) => self.other_failures.push(other),
            }
        }
        keep_worst_of_each(&mut self.other_failures);
    }

    /// Whether a guard from `source` is a finding when it is not pinned.
    pub fn must_be_pinned(&self, source: GuardSource) -> bool {
        match source {
            GuardSource::Change => true,
            GuardSource::Part | GuardSource::Knockout => self.strict,
            GuardSource::Code | GuardSource::File => !self.gate_on_change,
        }
    }

    /// Whether this is a new test that does not always fail without the change, and should.
    pub(super) fn is_finding(&self, test: &Test) -> bool {
        let is_expected = match test.verdict {
            TestVerdict::CanFail => true,
            TestVerdict::CannotFail => test.control,
            TestVerdict::Inconclusive => test.control || self.stopped.is_some(),
            _ => false,
        };
        test.added && !is_expected && !self.gate_on_change && self.change().is_some()
    }

    /// Whether a test that cannot fail is worth showing. An old one is not if it only passes through
    /// guards that other tests pin, or through parts and knockouts.
    pub(super) fn is_worth_listing(&self, test: &Test) -> bool {
        let is_open = |guard: &&Guard| match guard.source {
            // After a refactor no test should fail, and few have run under each knockout.
            GuardSource::Change => !self.untested,
            GuardSource::Part | GuardSource::Knockout => false,
            GuardSource::Code | GuardSource::File => guard.verdict != GuardVerdict::Pinned,
        };
        let mut guards = self
            .guards
            .iter()
            .filter(|it| it.runs_of(&test.id).is_some());
        !test.verdict.never_failed()
            || test.added
            || guards.clone().next().is_none()
            || guards.any(|it| is_open(&it))
    }

    /// How many guards, claims and tests make the exit code 1.
    pub fn finding_count(&self) -> usize {
        let guards = self.guards.iter().filter(|guard| {
            guard.verdict != GuardVerdict::Pinned && self.must_be_pinned(guard.source)
        });
        let claims = (self.claims.iter())
            .filter(|claim| claim.verdict != ClaimVerdict::Holds && !self.gate_on_change);
        let tests = self.tests.iter().filter(|test| self.is_finding(test));
        guards.count() + claims.count() + tests.unique_by(|test| test.unit()).count()
    }

    /// Why the exit code is 3, if there was something to judge.
    pub(super) fn why_not_judged(&self) -> Option<&'static str> {
        let is_pinned = self
            .change()
            .is_some_and(|it| it.verdict == GuardVerdict::Pinned);
        if self.broken_tests().next().is_some() && !(self.gate_on_change && is_pinned) {
            Some("a test does not pass even with nothing reverted")
        } else {
            self.untested
                .then_some("the change has no tests, and no existing test fails without it")
        }
    }

    /// The tests that never pass, even with nothing reverted.
    pub fn broken_tests(&self) -> impl Iterator<Item = &Test> {
        self.all_tests()
            .filter(|test| test.verdict == TestVerdict::Broken)
    }

    pub fn exit(&self) -> Exit {
        let nothing_to_judge =
            self.guards.is_empty() && self.claims.is_empty() && self.shard.is_none();
        if self.stopped == Some(super::Stopped::Interrupted) {
            Exit::Interrupted
        } else if nothing_to_judge || self.stopped.is_some() || self.why_not_judged().is_some() {
            Exit::CouldNotJudge
        } else if self.finding_count() == 0 {
            Exit::Success
        } else {
            Exit::Finding
        }
    }
}

fn why_inconclusive(tests: &[(&Tally, &Tally)]) -> String {
    let mut evidence = tests.iter().filter(|(intact, _)| intact.always_passed());
    match evidence.find_map(|(_, reverted)| reverted.reason.as_ref()) {
        Some(reason) => format!("with it reverted, a run neither passed nor failed: {reason}"),
        None => "no test that reaches it passes every intact run".into(),
    }
}

fn keep_worst_of_each(tests: &mut Vec<Test>) {
    tests.sort_by(|a, b| a.id.cmp(&b.id));
    tests.dedup_by(|later, kept| {
        let same = later.id == kept.id;
        if same {
            merge_records(kept, later);
        }
        same
    });
}

/// Keeps the worse of two records of a test's intact runs, so that merged shards have the counts of
/// an unsharded run. But if only one of them never passed, they are added, to show a flaky test.
fn merge_records(kept: &mut Test, other: &Test) {
    kept.added |= other.added;
    kept.control |= other.control;
    let never_passed = |tally: &Tally| tally.runs > 0 && tally.passed() == 0;
    let severity = |tally: &Tally| (tally.runs - tally.passed(), tally.runs);
    if never_passed(&kept.intact) != never_passed(&other.intact) {
        kept.intact.add(other.intact.clone());
    } else if severity(&other.intact) > severity(&kept.intact) {
        kept.intact = other.intact.clone();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::TestId;

    fn tally((failed, inconclusive): (u32, u32)) -> Tally {
        Tally {
            runs: 20,
            failed,
            inconclusive,
            ..Tally::default()
        }
    }

    const PASSES: (u32, u32) = (0, 0);
    const FAILS: (u32, u32) = (20, 0);

    #[test]
    fn a_guard_is_pinned_only_by_a_test_that_always_passes_intact_and_always_fails_reverted() {
        for (tests, expected) in [
            (&[][..], "unreached"),
            (&[(PASSES, PASSES), (PASSES, FAILS)], "pinned"),
            (&[(PASSES, (19, 0))], "flaky"),
            (&[(PASSES, (18, 1))], "flaky"),
            (&[(PASSES, (19, 1))], "inconclusive"),
            (&[(PASSES, PASSES), ((1, 0), FAILS)], "unpinned"),
            (&[((1, 0), FAILS)], "inconclusive"),
            (&[((0, 1), FAILS)], "inconclusive"),
            (&[(PASSES, PASSES), (PASSES, (0, 1))], "inconclusive"),
        ] {
            let tallies: Vec<_> = tests
                .iter()
                .map(|(intact, reverted)| (tally(*intact), tally(*reverted)))
                .collect();
            assert_eq!(
                guard(tallies.iter().map(|(a, b)| (a, b))).to_string(),
                expected,
                "{tests:?}"
            );
        }
    }

    fn report(intact: &[(u32, u32)], guards: &[(GuardSource, (u32, u32))]) -> Report {
        let mut report = Report::new(20, false);
        intact
            .iter()
            .for_each(|intact| report.add_test(TestId::default(), tally(*intact), true));
        for (source, reverted) in guards {
            let mut guard = Guard::new(&source.to_string(), *source, "f", [1, 1]);
            guard.add_runs(TestId::default(), tally(*reverted));
            report.guards.push(guard);
        }
        report.judge();
        report
    }

    #[test]
    fn the_change_alone_decides_an_added_test() {
        let report = report(
            &[PASSES],
            &[(GuardSource::Change, PASSES), (GuardSource::Part, FAILS)],
        );
        assert_eq!(
            (report.tests[0].verdict, report.finding_count()),
            (TestVerdict::CannotFail, 2)
        );
    }

    #[test]
    fn the_cases_of_a_table_are_one_test() {
        let findings = |results: [(u32, u32); 2]| {
            let mut report = report(&[], &[]);
            let mut change = Guard::new("change", GuardSource::Change, "f", [1, 1]);
            for (name, result) in ["t[1]", "t[2]"].into_iter().zip(results) {
                let (name, table) = (name.into(), Some("t".into()));
                let id = TestId {
                    name,
                    ..TestId::default()
                };
                change.add_runs(id.clone(), tally(result));
                report.tests.push(Test {
                    table,
                    ..Test::new(id, tally(PASSES), true)
                });
            }
            report.guards.push(change);
            report.judge();
            report.finding_count()
        };
        assert_eq!((findings([PASSES, FAILS]), findings([PASSES; 2])), (0, 2));
    }

    #[test]
    fn an_old_test_is_listed_as_unable_to_fail_only_under_a_guard_that_nothing_pins() {
        let mut report = report(&[PASSES], &[(GuardSource::Code, PASSES)]);
        report.tests[0].added = false;
        assert!(report.is_worth_listing(&report.tests[0]));
        report.guards[0].verdict = GuardVerdict::Pinned;
        assert!(!report.is_worth_listing(&report.tests[0]));
    }

    #[test]
    fn the_old_tests_of_a_refactor_are_not_listed_as_unable_to_fail() {
        let mut report = report(&[PASSES], &[(GuardSource::Change, PASSES)]);
        (report.tests[0].added, report.untested) = (false, true);
        assert!(!report.is_worth_listing(&report.tests[0]));
    }

    #[test]
    fn a_spec_whose_claim_holds_is_not_called_unable_to_fail() {
        let mut report = report(&[PASSES], &[]);
        report.tests[0].added = false;
        report.claims.push(Claim {
            spec: TestId::default(),
            test: "fails_without_x".into(),
            guard: "x".into(),
            verdict: ClaimVerdict::Holds,
            reason: None,
        });
        report.judge();
        assert_eq!(report.tests[0].verdict, TestVerdict::Inconclusive);
    }

    #[test]
    fn parts_are_findings_only_when_strict() {
        let mut report = report(
            &[PASSES],
            &[
                (GuardSource::Change, FAILS),
                (GuardSource::Part, PASSES),
                (GuardSource::Knockout, PASSES),
            ],
        );
        assert_eq!(report.exit(), Exit::Success);
        report.strict = true;
        assert_eq!((report.exit(), report.finding_count()), (Exit::Finding, 2));
    }

    #[test]
    fn a_test_that_fails_intact_in_one_shard_pins_no_guard() {
        for other in [(1, 0), FAILS] {
            let report = report(&[PASSES, other], &[(GuardSource::Code, FAILS)]);
            assert_eq!(
                (report.tests[0].verdict, report.guards[0].verdict),
                (TestVerdict::Flaky, GuardVerdict::Inconclusive)
            );
        }
    }
}
