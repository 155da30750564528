//! From tallies to verdicts, findings and an exit code. Nothing here runs anything.

use std::collections::HashMap;

use misfire_points::guard;

use super::{ClaimVerdict, GuardSource, GuardVerdict, Report, Tally, Test, TestId, TestVerdict};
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
    } else if evidence().any(|reverted| reverted.failed > 0) {
        GuardVerdict::Flaky
    } else if evidence().next().is_some() && evidence().all(|reverted| reverted.always_passed()) {
        GuardVerdict::Unpinned
    } else {
        GuardVerdict::Inconclusive
    }
}

/// The verdict of a test, from its intact runs and its runs under each guard that counts for it.
pub fn test(intact: &Tally, reverted: &[&Tally]) -> TestVerdict {
    if intact.runs > 0 && intact.passed() == 0 {
        TestVerdict::Broken
    } else if intact.passed() < intact.runs {
        TestVerdict::Flaky
    } else if intact.always_passed() && reverted.iter().any(|tally| tally.always_failed()) {
        TestVerdict::CanFail
    } else if reverted.iter().any(|tally| tally.failed > 0) {
        TestVerdict::Flaky
    } else {
        TestVerdict::CannotFail
    }
}

/// Something that makes the exit code 1.
#[derive(Clone, Copy, Debug)]
pub enum Finding<'a> {
    Guard,
    /// One that is false, or that its spec cannot vouch for.
    Claim,
    AddedTest(&'a Test),
}

impl Report {
    /// Puts the report in its one order and gives every verdict. Judging twice changes nothing.
    pub fn judge(&mut self) {
        self.arrange();
        let intact: HashMap<_, _> = self
            .tests
            .iter()
            .map(|test| (&test.id, &test.intact))
            .collect();
        let never_ran = Tally::default();
        for guard in self
            .guards
            .iter_mut()
            .filter(|guard| !guard.tests.is_empty())
        {
            let intact_of = |id| intact.get(id).copied().unwrap_or(&never_ran);
            let pairs: Vec<_> = guard
                .tests
                .iter()
                .map(|test| (intact_of(&test.id), &test.tally))
                .collect();
            let verdict = self::guard(pairs.iter().copied());
            guard.reason =
                (verdict == GuardVerdict::Inconclusive).then(|| why_inconclusive(&pairs));
            guard.verdict = verdict;
        }

        for claim in &mut self.claims {
            let is_steady = intact
                .get(&claim.spec)
                .is_some_and(|intact| intact.always_passed());
            if claim.verdict == ClaimVerdict::Holds && !is_steady {
                claim.verdict = ClaimVerdict::Inconclusive;
                claim.reason =
                    Some("the spec does not always pass with the guard in place either".into());
            }
        }

        let mut reverted: HashMap<&TestId, Vec<(GuardSource, &Tally)>> = HashMap::new();
        for guard in &self.guards {
            for test in &guard.tests {
                reverted
                    .entry(&test.id)
                    .or_default()
                    .push((guard.source, &test.tally));
            }
        }
        for test in self.tests.iter_mut().chain(&mut self.other_failures) {
            let counts = |source: GuardSource| !test.added || source == GuardSource::Change;
            let runs = reverted.get(&test.id).into_iter().flatten();
            let runs: Vec<_> = runs
                .filter(|(source, _)| counts(*source))
                .map(|(_, tally)| *tally)
                .collect();
            test.verdict = self::test(&test.intact, &runs);
        }
    }

    fn arrange(&mut self) {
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
                Ok(at) => absorb(&mut self.tests[at], &other),
                Err(_) => self.other_failures.push(other),
            }
        }
        keep_worst_of_each(&mut self.other_failures);
    }

    /// Whether a guard from `source` is a finding when it is not pinned.
    pub fn must_be_pinned(&self, source: GuardSource) -> bool {
        self.strict || !matches!(source, GuardSource::Part | GuardSource::Knockout)
    }

    pub fn findings(&self) -> Vec<Finding<'_>> {
        let guards = self
            .guards
            .iter()
            .filter(|guard| guard.verdict != GuardVerdict::Pinned);
        let guards = guards.filter(|guard| self.must_be_pinned(guard.source));
        let claims = self
            .claims
            .iter()
            .filter(|claim| claim.verdict != ClaimVerdict::Holds);
        // Another shard may hold the change, or `--guard` may have left it out.
        let change_was_tried = self
            .guards
            .iter()
            .any(|guard| guard.source == GuardSource::Change);
        let tests = self
            .tests
            .iter()
            .filter(|test| change_was_tried && test.added && test.verdict != TestVerdict::CanFail);
        guards
            .map(|_| Finding::Guard)
            .chain(claims.map(|_| Finding::Claim))
            .chain(tests.map(Finding::AddedTest))
            .collect()
    }

    /// The tests that show that the untouched tree does not pass.
    pub fn broken_tests(&self) -> impl Iterator<Item = &Test> {
        self.tests
            .iter()
            .chain(&self.other_failures)
            .filter(|test| test.verdict == TestVerdict::Broken)
    }

    pub fn exit(&self) -> Exit {
        let nothing_to_judge =
            self.guards.is_empty() && self.claims.is_empty() && self.shard.is_none();
        if nothing_to_judge || self.broken_tests().next().is_some() {
            Exit::CouldNotJudge
        } else if self.findings().is_empty() {
            Exit::Success
        } else {
            Exit::Finding
        }
    }
}

fn why_inconclusive(tests: &[(&Tally, &Tally)]) -> String {
    let evidence = tests.iter().filter(|(intact, _)| intact.always_passed());
    match evidence
        .filter_map(|(_, reverted)| reverted.reason.as_ref())
        .next()
    {
        Some(reason) => format!("with it reverted, a run neither passed nor failed: {reason}"),
        None => "no test that reaches it passes every intact run".into(),
    }
}

fn keep_worst_of_each(tests: &mut Vec<Test>) {
    tests.sort_by(|a, b| a.id.cmp(&b.id));
    tests.dedup_by(|later, kept| {
        let same = later.id == kept.id;
        if same {
            absorb(kept, later);
        }
        same
    });
}

/// Two records of one test's intact runs are not summed, so that shards merge into the counts of an
/// unsharded run. The exception is "never passed" beside "passed", which only a sum shows as flaky.
fn absorb(kept: &mut Test, other: &Test) {
    kept.added |= other.added;
    let never_passed = |tally: &Tally| tally.runs > 0 && tally.passed() == 0;
    let badness = |tally: &Tally| (tally.runs - tally.passed(), tally.runs);
    if never_passed(&kept.intact) != never_passed(&other.intact) {
        kept.intact.add(other.intact.clone());
    } else if badness(&other.intact) > badness(&kept.intact) {
        kept.intact = other.intact.clone();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::model::Guard;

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
            (&[(PASSES, (19, 1))], "flaky"),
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
                guard(tallies.iter().map(|(a, b)| (a, b))).as_str(),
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
            let mut guard = Guard::new(source.as_str(), *source, "f", [1, 1]);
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
            (report.tests[0].verdict, report.findings().len()),
            (TestVerdict::CannotFail, 2)
        );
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
        assert_eq!((report.exit(), report.findings().len()), (Exit::Finding, 2));
    }

    #[test]
    fn a_test_that_fails_intact_in_one_shard_is_evidence_in_none() {
        for other in [(1, 0), FAILS] {
            let report = report(&[PASSES, other], &[(GuardSource::Code, FAILS)]);
            assert_eq!(
                (report.tests[0].verdict, report.guards[0].verdict),
                (TestVerdict::Flaky, GuardVerdict::Inconclusive)
            );
        }
    }
}
