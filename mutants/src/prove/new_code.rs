//! The rules for features and refactors, whose revert says little.
//!
//! New code stays when the change is reverted, and a refactor behaves as the old code did. For both,
//! the evidence comes from knockouts.

use itertools::Itertools;

use super::Pipeline;
use crate::report::{Guard, GuardSource, GuardVerdict, NewCode, Report, RevertedRuns, TestId};

impl Pipeline<'_> {
    /// A body that does not compile was a wrong guess of misfire's, so the report leaves it out.
    /// Returns the tests that reach one.
    pub(super) fn drop_unbuildable_bodies(&mut self) -> Vec<TestId> {
        let mut tests = Vec::new();
        for state in &mut self.mutants {
            let guard = &state.mutant.guard;
            if guard.source == GuardSource::Knockout
                && guard.name.trim_end_matches('+').ends_with(":body")
                && guard.verdict == GuardVerdict::Unbuildable
            {
                state.mutant.is_optional = true;
                tests.extend(
                    state
                        .reached_by
                        .drain(..)
                        .map(|it| self.tests[it].test.id.clone()),
                );
            }
        }
        tests
    }
}

/// Completes the verdict of `change` from its knockouts. `unjudged` reach code that has none.
pub fn judge_change(report: &mut Report, unjudged: &[TestId]) {
    let Some(at) = report
        .guards
        .iter()
        .position(|it| it.source == GuardSource::Change)
    else {
        return;
    };
    let is_reliable = |runs: &RevertedRuns| {
        (report.tests.iter()).any(|it| it.id == runs.id && it.intact.always_passed())
    };
    let pins = |runs: &RevertedRuns| {
        runs.tally.always_failed() && !runs.tally.is_raised_by_new_code() && is_reliable(runs)
    };
    let is_pinned = |guard: &Guard| guard.tests.iter().any(pins);
    let mut notes = Vec::new();

    let mut change = report.guards[at].clone();
    let standalone = report
        .guards
        .iter()
        .filter(|it| it.new_code == Some(NewCode::Standalone));
    let did_not_run = change.tests.is_empty() && change.verdict == GuardVerdict::Unbuildable;
    let is_cut_short = report.stopped.is_some_and(|stopped| {
        let mut of_new_code = report.guards.iter().filter(|it| it.new_code.is_some());
        of_new_code.any(|it| it.reason.as_deref() == Some(stopped.reason()))
    });
    if !is_pinned(&change) && (did_not_run && !is_cut_short || standalone.clone().any(is_pinned)) {
        let all = change
            .tests
            .iter()
            .chain(standalone.flat_map(|it| &it.tests));
        let all = all.filter(|it| !it.tally.is_raised_by_new_code());
        let worst = all.into_grouping_map_by(|it| &it.id);
        let worst = worst.max_by_key(|_, it| (pins(it), it.tally.failed, it.tally.passed()));
        change.tests = worst.into_values().cloned().collect();
        if change.tests.iter().any(|it| it.tally.failed > 0) {
            notes.push(
                "new code stays when the change is reverted, so `change` shows each test under the knockout \
                 of that code that it fails most".into()
            );
        } else if !change.tests.is_empty() {
            // No test ran without the change, so it is not known to be unpinned.
            let reason = change.reason.take().unwrap_or_default();
            let reason = format!("{reason}, and no test catches a knockout of it");
            change.mark_not_run(GuardVerdict::Inconclusive, reason);
        }
    }

    let is_untested = report.untested && !is_pinned(&change);
    notes.extend(is_untested.then(|| refactor_note(report, is_pinned)));
    report.untested = is_untested;

    // With nothing to show that it can fail, nothing shows that it cannot.
    let has_no_knockout =
        is_cut_short || did_not_run && report.guards.iter().all(|it| it.new_code.is_none());
    for test in report
        .tests
        .iter_mut()
        .filter(|it| it.added && it.intact.always_passed())
    {
        let is_evidence = |guard: &Guard| {
            let mut own = guard.tests.iter().filter(|it| it.id == test.id);
            own.any(|it| it.tally.failed > 0 || guard.new_code.is_some() && !is_cut_short)
        };
        if (has_no_knockout || unjudged.contains(&test.id))
            && !report.guards.iter().any(is_evidence)
        {
            // One that has passed without the fix stays a finding.
            test.added = !did_not_run && report.guards[at].runs_of(&test.id).is_some();
            let name = &test.id.name;
            notes.push(match test.added {
                true => format!("{name} also uses new code, for which no knockout could be built"),
                false => format!("{name} is not judged: no revert or knockout of the code that it tests could run"),
            });
        }
    }
    report.guards[at] = change;
    let is_listed = |id: &TestId| {
        report
            .guards
            .iter()
            .flat_map(|it| &it.tests)
            .any(|it| it.id == *id)
    };
    let is_unjudged = |id: &TestId| has_no_knockout || unjudged.contains(id);
    (report.tests).retain(|it| {
        it.added || !it.intact.always_passed() || !is_unjudged(&it.id) || is_listed(&it.id)
    });
    // A test that cannot run without the fix is judged after all if it ran under a knockout.
    for test in report.tests.iter().filter(|it| it.added) {
        let outdated = format!("{} is not judged, because", test.id.name);
        report.notes.retain(|note| !note.starts_with(&outdated));
    }
    notes.into_iter().for_each(|note| report.note(note));
}

/// Which changed lines the existing tests pin.
fn refactor_note(report: &Report, is_pinned: impl Fn(&Guard) -> bool) -> String {
    let knockouts = report
        .guards
        .iter()
        .filter(|it| it.source == GuardSource::Knockout);
    let (pinned, others): (Vec<&Guard>, Vec<_>) = knockouts.partition(|it| is_pinned(it));
    let names = |guards: Vec<&Guard>| match guards.is_empty() {
        true => "nothing".into(),
        false => guards.iter().map(|it| &it.name).join(", "),
    };
    let advice = "if it is a fix, add a test that fails without it, or name one with --test-path";
    match pinned.len() + others.len() {
        0 => format!("the change has no tests: {advice}"),
        _ => format!(
            "if the change is a refactor, the existing tests pin {}, and miss {}; {advice}",
            names(pinned),
            names(others)
        ),
    }
}
