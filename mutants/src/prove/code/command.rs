//! `guard!` with `-- COMMAND` as the one test, as when pytest drives an armed Rust program.

use std::time::Duration;

use super::suite;
use crate::cargo::{self, Workspace};
use crate::discover::{Mutant, guard_mutants};
use crate::error::{Error, Result};
use crate::exec::Trial;
use crate::prove::Session;
use crate::prove::switched::Baseline;
use crate::report::{Guard, Report};
use crate::text::shell_quote;

/// The first run may have to build everything.
const FIRST_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Whether there was a `guard!` to judge. Nothing is edited, so the command runs where it was typed.
pub fn prove(session: &Session, report: &mut Report) -> Result<bool> {
    let args = session.args;
    if cargo::find_manifest(&session.cwd, &args.cargo).is_none() {
        return Ok(false);
    }
    let workspace = Workspace::load(&session.runner, &session.cwd, &args.cargo)?;
    if !workspace.may_use("misfire-points") {
        return Ok(false);
    }
    let roots: Vec<_> = workspace.selected().flat_map(suite::crate_roots).collect();
    let written = guard_mutants(&workspace.root, &roots);
    if written.is_empty() {
        return Ok(false);
    }
    if session.config.build.is_some() || session.config.junit.is_some() {
        return Err(Error::usage(
            "--build and --junit are for reverts that edit files, and a guard! needs no edit",
        )
        .help("build first, then run this without them"));
    }
    report.set_root(&workspace.root);

    let taken = written.iter().filter(|mutant| session.takes(&mutant.name));
    let mut guards: Vec<_> = taken.map(unreached).collect();
    if !guards.is_empty() {
        let mut baseline = Baseline::measure_trials(session, [trial(session)])?;
        baseline.revert_each(session, &mut guards, report)?;
        baseline.report_others(report);
        report.guards.extend(guards);
    }
    Ok(true)
}

fn unreached(mutant: &Mutant) -> Guard {
    let why = "the command runs no armed program that reaches it; `cargo test` builds armed programs, \
               and so does `cargo build --features misfire-points/armed`";
    Guard {
        reason: Some(why.into()),
        ..mutant.describe()
    }
}

fn trial(session: &Session) -> Trial {
    let words = &session.args.command;
    let quoted = words
        .iter()
        .map(|word| shell_quote(&word.to_string_lossy()).into_owned());
    let mut trial = Trial::command(&words[0], &words[1..], &session.cwd).timeout(FIRST_TIMEOUT);
    trial.test.name = quoted.collect::<Vec<_>>().join(" ");
    trial.rerun = Some(trial.test.name.clone());
    trial.overlaps = session.args.jobs.is_some_and(|jobs| jobs > 1);
    trial
}
