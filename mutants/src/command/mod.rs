//! `misfire prove -- COMMAND`: proof for any language, with a command's exit status as the test.

pub mod junit;
mod lab;
mod not_a_test;
mod python;
mod record;
mod suite;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::discover::{self, Layout, Plan};
use crate::error::{Error, Result};
use crate::git::Repo;
use crate::lang::text;
use crate::prove::Session;
use crate::report::{GuardSource, GuardVerdict, Report, Tally};
use crate::scratch::Edit;
use junit::Case;
use lab::{Lab, Tried};
use record::{Finished, Tests};
use suite::Suite;

#[derive(Clone)]
pub struct Revert {
    pub guard: crate::report::Guard,
    pub edits: Vec<Edit>,
}

pub fn prove(session: &Session, report: &mut Report) -> Result<()> {
    let Session { args, config, .. } = session;
    let repo = Repo::discover(&session.cwd);
    report.commit = repo.as_ref().ok().and_then(Repo::head);
    let project = config.folder().unwrap_or(&session.cwd);
    let (change, root) = match &args.base {
        Some(revision) => {
            let repo = repo?;
            (Some(repo.change(revision)?), repo.root().to_owned())
        }
        None => (None, crate::scratch::project_root(project)),
    };
    report.base = change.as_ref().map(|change| change.base.clone());
    let options = crate::base::options(session, change.as_ref().map(|change| (change, &*root)));
    let plan = discover::plan(Layout::without_cargo(&root).into(), &options)?;
    let mut reverts = Vec::from_iter(plan.mutants.indices().map(|id| Revert {
        guard: plan.describe(id),
        edits: plan.edits(id),
    }));
    if reverts.is_empty() {
        return Err(
            Error::could_not_judge("there is nothing to revert while the command runs")
                .help("judge a change with --base REV, or list a [[guard]] in misfire.toml"),
        );
    }
    reverts.retain(|revert| session.takes(&revert.guard.name));
    if reverts.is_empty() {
        return Ok(());
    }

    let mut lab = Lab::open(session, &root, &reverts)?;
    let mut intact = lab.run_intact()?;
    let lacks_tests = plan.lacks_tests;
    if lacks_tests {
        report.note(
            "the change has no tests of its own, so it is judged by those that were there; \
             if a changed file is a test, name it with --test-path",
        );
    }
    plan.notes.iter().for_each(|note| report.note(note));
    let (added, edited) = match &change {
        Some(_) if !intact.cases.is_empty() => touched_cases(&mut lab, &plan, &intact)?,
        _ => Default::default(),
    };
    let mut round = Round {
        session,
        lab: &mut lab,
        intact: &mut intact,
        report,
        lacks_tests,
        tried: Vec::new(),
    };
    let finished = reverts.into_iter().map(|revert| round.try_out(revert));
    let finished = finished.collect::<Result<Vec<_>>>()?;
    round.explain_misses()?;
    let tests = Tests {
        command: lab.id(),
        intact: &intact,
        added: &added,
        edited: &edited,
        lacks_tests,
    };
    tests.record(finished, report);
    Ok(())
}

/// The tests that the base does not have, and those whose bodies changed.
fn touched_cases(
    lab: &mut Lab,
    plan: &Plan,
    intact: &Suite,
) -> Result<(BTreeSet<Case>, BTreeSet<Case>)> {
    let cases: Vec<&Case> = intact.cases.keys().collect();
    let at_base = lab.cases_under(&plan.edits_to_base)?;
    let added = if at_base.is_empty() {
        // The base has no tests, or this command cannot run them. Their names are all there is.
        plan.newly_named_tests(&cases)
    } else {
        cases
            .iter()
            .copied()
            .filter(|case| !at_base.contains_key(case))
            .cloned()
            .collect()
    };
    Ok((added, plan.edited_tests(&cases)))
}

/// Tries one revert after another.
struct Round<'a, 'b> {
    session: &'a Session<'a>,
    lab: &'a mut Lab<'b>,
    intact: &'a mut Suite,
    report: &'a mut Report,
    lacks_tests: bool,
    tried: Vec<(Vec<Edit>, Tried)>,
}

impl Round<'_, '_> {
    fn try_out(&mut self, revert: Revert) -> Result<Finished> {
        let ruled_out = |verdict, why: &str| {
            let mut guard = revert.guard.clone();
            guard.mark_not_run(verdict, why);
            Ok(Finished { guard, suite: None })
        };
        let Suite { cases, command, .. } = &*self.intact;
        if !(cases.values().any(Tally::always_passed)
            || cases.is_empty() && command.always_passed())
        {
            let why = "the command does not always pass with nothing reverted";
            return ruled_out(GuardVerdict::Inconclusive, why);
        }
        let source = revert.guard.source;
        let mut outcome = self.run(&revert)?;
        if source == GuardSource::Change
            && let Some((kept, names)) = self.keeping_data(&revert, &outcome)
        {
            outcome = self.run(&kept)?;
            if !outcome.notices(self.intact) {
                let why = format!(
                    "the tests fail only for want of {names}: name it with --test-path if it \
                     belongs to them, or with --fix-path if it is the fix"
                );
                return ruled_out(GuardVerdict::Inconclusive, &why);
            }
            self.report.note(format!(
                "{names} stays when the change is reverted, since the tests open it"
            ));
        }
        match outcome {
            Tried::Unbuildable(why) => ruled_out(GuardVerdict::Unbuildable, &why),
            _ if self.lacks_tests && source == GuardSource::Change && !outcome.notices(self.intact) => {
                Err(Error::could_not_judge("the change has no tests, and no older test notices its fix")
                    .help("add a test that fails without the fix; if a changed file is one, name it with --test-path"))
            }
            Tried::Ran(suite) => Ok(Finished { guard: revert.guard, suite: Some(suite) }),
        }
    }

    fn run(&mut self, revert: &Revert) -> Result<Tried> {
        // A fix of one part would otherwise be tried twice.
        let same = |(edits, _): &&(Vec<Edit>, _)| *edits == revert.edits;
        if let Some((_, outcome)) = self.tried.iter().find(same) {
            return Ok(outcome.clone());
        }
        let outcome = self.lab.run_reverted(revert, self.intact)?;
        if let Some(line) = self.lab.hidden_failure.take() {
            self.report.note(format!(
                "without {}, the command exits 0 though it prints {line:?}: only its exit status \
                 counts, so make it pass the failure on",
                revert.guard.name
            ));
        }
        self.tried.push((revert.edits.clone(), outcome.clone()));
        Ok(outcome)
    }

    /// A test fails when its new input file is deleted, whatever the fix does. Gives the revert that
    /// keeps each such file, and their names.
    fn keeping_data(&self, revert: &Revert, outcome: &Tried) -> Option<(Revert, String)> {
        let Tried::Ran(suite) = outcome else {
            return None;
        };
        let is_missed_data = |edit: &Edit| {
            let file = self.lab.original_root().join(edit.path());
            let misses = |text: &str| not_a_test::misses_file(text, &file);
            matches!(edit, Edit::Remove(_))
                && self.session.config.side(&file).is_none()
                && suite
                    .failures()
                    .any(|failure| misses(&failure.message) || misses(&failure.output))
                && !text::is_source(&file, &std::fs::read(&file).unwrap_or_default())
        };
        let (kept, edits): (Vec<_>, Vec<_>) =
            revert.edits.iter().cloned().partition(is_missed_data);
        let names: Vec<_> = kept
            .iter()
            .map(|edit| edit.path().to_string_lossy())
            .collect();
        let guard = revert.guard.clone();
        (!kept.is_empty() && !edits.is_empty()).then(|| (Revert { guard, edits }, names.join(", ")))
    }

    /// Looks for a reason, other than weak tests, why reverts went unnoticed.
    fn explain_misses(self) -> Result<()> {
        let Round {
            lab,
            intact,
            report,
            tried,
            ..
        } = self;
        if let Some(line) = &lab.habits.runs_nothing
            && intact.cases.is_empty()
            && intact.command.always_passed()
            && !tried.iter().any(|(_, outcome)| outcome.notices(intact))
        {
            return Err(Error::could_not_judge(
                "there is nothing to judge: the command runs no test",
            )
            .evidence(line)
            .help("check the names, paths and filters in the command"));
        }
        let mut noticed = BTreeMap::<&Path, bool>::new();
        for (edits, outcome) in &tried {
            let is_noticed = !matches!(outcome, Tried::Ran(suite) if !suite.notices(intact) && suite.command.inconclusive == 0);
            for edit in edits {
                // That several files are missed together shows nothing about one of them.
                *noticed.entry(edit.path()).or_default() |= is_noticed && edits.len() == 1;
            }
        }
        for (file, _) in noticed.into_iter().filter(|(_, noticed)| !noticed) {
            if lab.ignores(file, intact)? {
                report.note(format!(
                "the command passes even with nonsense in {}: no test loads that file, or the command uses \
                 an installed or prebuilt version (--build can rebuild it)",
                file.strip_prefix(lab.original_root()).unwrap_or(file).display()
            ));
            }
        }
        Ok(())
    }
}
