//! `misfire prove -- COMMAND`: proof for any language, with a command's exit status as the test.

mod changed_tests;
pub mod hunks;
mod junit;
mod lab;
pub mod names;
mod not_a_test;
pub mod plan;
mod python;
mod suite;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::error::{Error, Result};
use crate::git::Repo;
use crate::prove::Session;
use crate::report::{Guard, GuardVerdict, Report, Source, Tally};
use crate::scratch::Edit;
use junit::Case;
use lab::{Lab, Tried};
use plan::{Revert, Split};
use suite::Suite;

/// A guard, and the runs with it reverted if it could be built.
struct Finished {
    guard: Guard,
    suite: Option<Suite>,
}

pub fn prove(session: &Session, report: &mut Report) -> Result<()> {
    let repo = Repo::discover(&session.cwd);
    report.commit = repo.as_ref().ok().and_then(Repo::head);
    let (mut split, mut root) = (None, None);
    if let Some(revision) = &session.args.base {
        let repo = repo?;
        let change = repo.change(revision)?;
        split = Some(plan::of_change(&change, &session.config, repo.root())?);
        report.base = Some(change.base);
        root = Some(repo.root().to_owned());
    }
    let project = session.config.folder().unwrap_or(&session.cwd);
    let root = root.unwrap_or_else(|| crate::scratch::project_root(project));
    let mut reverts = plan::of_config(&session.config, &root)?;
    reverts.extend(split.iter_mut().flat_map(|split| split.reverts.drain(..)));
    if reverts.is_empty() {
        return Err(
            Error::could_not_judge("there is nothing to revert while the command runs")
                .mend("judge a change with --base REV, or list a [[guard]] in misfire.toml"),
        );
    }
    reverts.retain(|revert| session.takes(&revert.guard.name));
    if reverts.is_empty() {
        return Ok(());
    }

    let mut lab = Lab::open(session, &root, &reverts)?;
    let mut intact = lab.run_intact()?;
    let lacks_tests = split.as_ref().is_some_and(|split| split.tests.is_empty());
    if lacks_tests {
        report.note("the change has no tests of its own, so it is judged by those that were there");
    }
    let added = match &split {
        Some(split) if !intact.cases.is_empty() => added_cases(&mut lab, split, &intact)?,
        _ => BTreeSet::new(),
    };
    let finished = revert_each(&mut lab, reverts, &mut intact, lacks_tests, report)?;
    let tests = Tests {
        lab: &lab,
        intact: &intact,
        added: &added,
        lacks_tests,
    };
    tests.record(finished, report);
    Ok(())
}

/// The tests that the base does not have, and those whose bodies changed.
fn added_cases(lab: &mut Lab, split: &Split, intact: &Suite) -> Result<BTreeSet<Case>> {
    let cases: Vec<&Case> = intact.cases.keys().collect();
    let mut added: BTreeSet<_> = split
        .tests
        .iter()
        .flat_map(|file| changed_tests::edited_in(file, &cases))
        .collect();
    let at_base = lab.cases_under(&split.undo_all)?;
    if at_base.is_empty() {
        // The base has no tests, or this command cannot run them. Their names are all there is.
        added.extend(
            split
                .tests
                .iter()
                .flat_map(|file| changed_tests::declared_in(file, &cases)),
        );
    } else {
        added.extend(cases.iter().filter(|case| !at_base.contains_key(case)));
    }
    Ok(added.into_iter().cloned().collect())
}

fn revert_each(
    lab: &mut Lab,
    reverts: Vec<Revert>,
    intact: &mut Suite,
    lacks_tests: bool,
    report: &mut Report,
) -> Result<Vec<Finished>> {
    let can_pass = intact.cases.values().any(Tally::always_passed)
        || intact.cases.is_empty() && intact.command.always_passed();
    let mut tried: Vec<(Vec<Edit>, Tried)> = Vec::new();
    let mut finished = Vec::new();
    for Revert { mut guard, edits } in reverts {
        if !can_pass {
            guard.rule_out(
                GuardVerdict::Inconclusive,
                "the command does not always pass with nothing reverted",
            );
            finished.push(Finished { guard, suite: None });
            continue;
        }
        // A fix of one part would otherwise be tried twice.
        let outcome = match tried.iter().find(|(earlier, _)| *earlier == edits) {
            Some((_, outcome)) => outcome.clone(),
            None => lab.run_reverted(&guard.name, &edits, intact)?,
        };
        let suite = match &outcome {
            Tried::Ran(suite)
                if lacks_tests && guard.source == Source::Change && !suite.notices(intact) =>
            {
                return Err(Error::could_not_judge("the change has no tests, and no older test notices its fix")
                    .mend("add a test that fails without the fix; if a changed file is one, name it with --test-path"));
            }
            Tried::Ran(suite) => Some(suite.clone()),
            Tried::Unbuildable(why) => {
                guard.rule_out(GuardVerdict::Unbuildable, why);
                None
            }
        };
        finished.push(Finished { guard, suite });
        tried.push((edits, outcome));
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
    Ok(finished)
}

/// Chooses the tests that the report shows.
struct Tests<'a> {
    lab: &'a Lab<'a>,
    intact: &'a Suite,
    added: &'a BTreeSet<Case>,
    lacks_tests: bool,
}

impl Tests<'_> {
    fn record(&self, finished: Vec<Finished>, report: &mut Report) {
        let Tests { intact, added, .. } = self;
        let ids = intact.ids();
        let is_broken = !intact.cases.values().any(Tally::always_passed);
        for (case, tally) in intact
            .cases
            .iter()
            .filter(|(_, tally)| !tally.always_passed())
        {
            if is_broken || added.contains(case) {
                report.add_test(ids[case].clone(), tally.clone(), added.contains(case));
            } else {
                report.note(format!(
                    "{} does not always pass with nothing reverted, so it is no evidence",
                    ids[case].name
                ));
            }
        }
        for Finished { mut guard, suite } in finished {
            let decides = guard.source == Source::Change && !self.lacks_tests;
            let Some(suite) = suite else {
                if intact.cases.is_empty() && !intact.command.always_passed() {
                    report.add_test(self.lab.id(), intact.command.clone(), decides);
                }
                report.guards.push(guard);
                continue;
            };
            let usable = suite
                .cases
                .iter()
                .filter(|(case, _)| intact.cases[case].always_passed());
            let shows_all = guard.source == Source::File
                || !usable.clone().any(|(case, _)| added.contains(case));
            let mut pins = false;
            for (case, tally) in usable {
                let never_ran = tally.inconclusive == tally.runs;
                if never_ran && added.contains(case) && decides {
                    report.note(format!(
                        "{} is not judged, since without the fix it does not get to run",
                        ids[case].name
                    ));
                }
                if !never_ran && (shows_all || added.contains(case) || !tally.always_passed()) {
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
                        guard.rule_out(
                            GuardVerdict::Inconclusive,
                            format!("with it reverted, {why}"),
                        );
                    }
                    _ if intact.cases.is_empty() || intact.command.always_passed() => {
                        guard.add_runs(self.lab.id(), suite.command);
                        report.add_test(
                            self.lab.id(),
                            intact.command.clone(),
                            decides && intact.cases.is_empty(),
                        );
                    }
                    _ => guard.rule_out(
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
