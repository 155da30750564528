//! Tells the user each verdict as soon as it is known, and keeps those when `prove` is stopped.

use std::io::Write;

use super::mutant::MutantState;
use super::{Pipeline, new_code};
use crate::backend::MutantIndex;
use crate::error::Error;
use crate::report::{GuardSource, GuardVerdict, NewCode, Report, Stopped, Tally, table};
use crate::text::printable;

impl Pipeline<'_> {
    /// Call it when `group` has had its runs. The report has the last word, since a test may still
    /// turn out to be flaky.
    pub(super) fn announce(&mut self, group: &[MutantIndex]) {
        let is_change = |it: &MutantIndex| self.mutants[*it].source() == GuardSource::Change;
        let change = self.mutants.indices().find(is_change);
        let is_standalone =
            |it: &MutantIndex| self.mutants[*it].mutant.guard.new_code == Some(NewCode::Standalone);
        let standalone = Vec::from_iter(self.mutants.indices().filter(is_standalone));
        let has_run = |it: &MutantIndex| {
            let state = &self.mutants[*it];
            state.is_finished || state.is_ruled_out() || group.contains(it)
        };
        // The knockouts of a new function may yet pin the change.
        if let Some(change) = change.filter(|&it| !self.mutants[it].is_finished)
            && (self.is_pinned(change)
                || self.is_change_decided()
                || standalone.iter().all(has_run))
        {
            self.print_verdicts(&[change], &standalone);
        }
        let mut group = group.to_vec();
        group.retain(|&it| !self.mutants[it].is_finished && Some(it) != change);
        self.print_verdicts(&group, &[]);
    }

    /// The verdicts of `group` may depend on `related`.
    fn print_verdicts(&mut self, group: &[MutantIndex], related: &[MutantIndex]) {
        let done = self.mutants.iter().filter(|it| it.is_finished).count();
        for &mutant in group {
            self.mutants[mutant].is_finished = true;
        }
        if !self.options.announces || group.is_empty() {
            return;
        }
        let mut report = Report::new(self.options.runs, self.options.strict);
        self.record([group, related].concat(), &mut report);
        new_code::judge_change(&mut report, &[]);
        let silent = tracing::subscriber::NoSubscriber::default();
        tracing::subscriber::with_default(silent, || report.judge());
        let guards = report.guards.iter().take(group.len());
        for (count, guard) in (done + 1..).zip(guards) {
            let total = self.mutants.len() + self.deferred.len();
            let line = table::one_line(&report, guard);
            let _ = writeln!(std::io::stderr(), "[{count}/{total}] {line}");
        }
    }

    /// A test that they may rest on has turned out to be flaky.
    pub(super) fn withdraw_verdicts(&mut self, report: &mut Report) {
        self.mutants
            .iter_mut()
            .for_each(|it| it.is_finished = false);
        report.untested = false;
        if self.options.announces {
            let line = "a test has now failed with nothing reverted, so judging again without it";
            let _ = writeln!(std::io::stderr(), "{line}");
        }
    }

    /// Says how the changed cases did in their first run without the change, and its control.
    pub(super) fn announce_first_run(&self, change: &MutantState) {
        let mut catches = change.primary.iter().filter(|it| self.catches(change, it));
        let passes = |unit| change.tally(unit).is_some_and(Tally::always_passed);
        let line = match catches.next().and_then(|it| it.case.as_ref()) {
            _ if !self.options.announces || change.primary.is_empty() => return,
            Some(case) => format!("caught by {}; repeating it", printable(&case.name)),
            None if change.primary.iter().all(passes) => {
                "missed by the changed tests; repeating them".into()
            }
            None => return,
        };
        let _ = writeln!(std::io::stderr(), "change is {line} to rule out chance");
    }

    /// Ends the proof early. Returns `why` if no verdict is known.
    pub(super) fn stop(&mut self, why: Error, report: &mut Report) -> Result<(), Error> {
        let is_known = |it: &MutantIndex| {
            let state = &self.mutants[*it];
            state.is_finished || state.is_ruled_out() || self.is_pinned(*it)
        };
        let (known, unknown): (Vec<_>, Vec<_>) = self.mutants.indices().partition(is_known);
        if known.iter().all(|&it| self.mutants[it].results.is_empty()) {
            return Err(why);
        }
        let stopped = Stopped::of(why.exit);
        for mutant in unknown {
            self.mutants[mutant].rule_out(GuardVerdict::Inconclusive, stopped.reason());
        }
        for guard in &mut self.deferred {
            guard.mark_not_run(GuardVerdict::Inconclusive, stopped.reason());
        }
        (report.stopped, report.untested) = (Some(stopped), false);
        Ok(())
    }
}
