//! Reverting a cargo project's source in a scratch copy: a change under `--base`, the safeguards of
//! named code, and the guards of `misfire.toml`.
//!
//! A [`plan`] lists the mutants. One [`shared`] build holds all that can be switched at run time,
//! each of the rest gets a [`separate`] one, and [`trials`] runs the tests under them.

mod attempt;
mod roster;
mod trials;

use std::collections::HashSet;

use self::attempt::{Attempt, Way};
use self::roster::Roster;
use self::trials::Trials;
use crate::backend::cargo::builder::Builder;
use crate::backend::cargo::separate::{self, Settled};
use crate::backend::cargo::switched::SwitchedBuild;
use crate::discover::{self, Mutant, MutantId, Plan};
use crate::error::{Error, Result};
use crate::git::Repo;
use crate::lang::rust::switch::Level;
use crate::prove::Session;
use crate::report::{GuardSource, GuardVerdict, Report};

/// Judges what the flags and `misfire.toml` ask for. Says whether the project may hold a `guard!`.
pub fn prove(session: &Session, report: &mut Report) -> Result<bool> {
    let args = session.args;
    if args.base.is_none() && !args.rust.names_code() && !session.config.has_guards() {
        return Ok(true);
    }
    let project = crate::backend::cargo::builder::find_project(session)?;
    let change = match &args.base {
        Some(revision) => {
            let repo = Repo::discover(&project)?;
            Some((repo.change(revision)?, repo))
        }
        None => None,
    };
    let mut lab = Builder::open(session, &project)?;
    let change = change.as_ref().map(|(change, repo)| (change, repo.root()));
    report.base = change.map(|(change, _)| change.base.clone());
    let mut plan = discover::plan(lab.layout(), &options(session, change))?;
    lab.also_select(plan.packages_touched());
    report.set_root(&plan.layout.root);
    if plan
        .mutants
        .iter()
        .any(|mutant| is_asked_for(session, mutant))
    {
        judge(session, &mut lab, &mut plan, report)?;
    } else {
        plan.mutants
            .iter()
            .for_each(|mutant| _ = session.takes(&mutant.name));
    }
    plan.notes.iter().for_each(|note| report.note(note));
    Ok(plan.layout.may_hold_guards && !args.rust.names_code())
}

pub fn options<'a>(
    session: &'a Session,
    change: Option<(&'a crate::git::Change, &'a std::path::Path)>,
) -> discover::Options<'a> {
    let args = session.args;
    discover::Options {
        config: &session.config,
        cwd: &session.cwd,
        change,
        command: &args.command,
        files: &args.rust.files,
        functions: &args.rust.functions,
        guards: &args.guards,
        knockouts: !args.rust.no_knockouts,
        doctests: args.cargo.runs_doctests(),
    }
}

fn is_asked_for(session: &Session, mutant: &Mutant) -> bool {
    session.args.guards.is_empty() || session.args.guards.contains(&mutant.name)
}

fn judge(session: &Session, lab: &mut Builder, plan: &mut Plan, report: &mut Report) -> Result<()> {
    let (shared, mut tests) = prepare(session, lab, plan)?;
    let mut attempts = Vec::new();
    let mut parts = HashSet::new();
    for id in plan.mutants.indices() {
        let name = plan.mutants[id].name.clone();
        // What a part is joined with decides which parts there are, and all shards must agree on that.
        let is_part = plan.mutants[id].source == GuardSource::Part;
        let is_wanted = match is_part {
            true => is_asked_for(session, &plan.mutants[id]),
            false => session.takes(&name),
        };
        let way = is_wanted
            .then(|| find_way(session, lab, plan, &shared, id))
            .transpose()?;
        if is_part {
            let is_idle = session.args.guards.is_empty() && plan.only_binds_for_other_parts(id);
            if is_idle || !parts.insert(plan.mutants[id].reverts.clone()) || !session.takes(&name) {
                continue;
            }
        }
        attempts.extend(way.map(|way| Attempt::new(plan, &shared, id, way)));
    }

    let mut trials = Trials {
        session,
        lab,
        shared: &shared,
        tests: &mut tests,
    };
    trials.run_all(&mut attempts)?;
    let guards: Vec<_> = attempts
        .into_iter()
        .map(|attempt| attempt.finish(session, lab, &tests, report))
        .collect();
    tests.report(lab, &guards, report);
    let change = guards
        .iter()
        .find(|guard| guard.source == GuardSource::Change);
    if let Some(change) = change.filter(|_| !tests.any_changed()) {
        let is_noticed = change.tests.iter().any(|test| !test.tally.always_passed());
        let could_be =
            change.verdict == GuardVerdict::Unreached && shared.is_compiled(plan, 0.into());
        if plan.lacks_tests && could_be && !is_noticed && tests.all_pass() {
            return Err(Error::could_not_judge("the change has no tests, and no older test notices its fix")
                .help("add a test that fails without the fix; if a changed file is one, name it with --test-path"));
        }
        report.note(match plan.lacks_tests {
            true => "the change has no tests of its own, so it is judged by those that were there",
            false => "no selected test was added or changed, so the change is judged by those that were there",
        });
    }
    report.guards.extend(guards);
    Ok(())
}

/// The shared build, and how the tests behave in it. It holds less if what it holds breaks a test.
fn prepare(
    session: &Session,
    lab: &mut Builder,
    plan: &mut Plan,
) -> Result<(SwitchedBuild, Roster)> {
    for most in [Level::Switch, Level::Marker] {
        let shared = SwitchedBuild::build(lab, plan, most)?;
        let roster = Roster::measure(session, lab, plan, &shared)?;
        match roster.upset_by_switches(session, lab, plan, &shared)? {
            Some(test) => plan.notes.push(format!("{test} fails in a build that holds switches, so every revert got a build of its own")),
            None => return Ok((shared, roster)),
        }
    }
    let plain = SwitchedBuild::plain(lab, plan)?;
    let roster = Roster::measure(session, lab, plan, &plain)?;
    Ok((plain, roster))
}

fn find_way(
    session: &Session,
    lab: &mut Builder,
    plan: &mut Plan,
    shared: &SwitchedBuild,
    id: MutantId,
) -> Result<Way> {
    if !shared.is_compiled(plan, id) {
        let why = "it is not compiled here: it is for another platform, feature or target";
        return Ok(Way::RuledOut(GuardVerdict::Unreached, why.into()));
    }
    if shared.is_switched(id) && !session.args.rust.separate_builds {
        return Ok(Way::Switch);
    }
    Ok(match separate::settle(lab, plan, id)? {
        Settled::Builds(edits, lacks) => Way::Build { edits, lacks },
        Settled::Fails(why) => Way::RuledOut(GuardVerdict::Unbuildable, why),
    })
}
