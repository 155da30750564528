//! `misfire prove`: the one pipeline, for every backend.
//!
//! 1. [`baseline`] runs the tests intact.
//! 2. [`sequence`] takes each [`mutant`] in turn, and [`revert`] chooses its runs.
//! 3. [`control`] does those runs, and checks that the revert caused their failures.
//! 4. [`claims`] runs the `fails_without` tests.
//! 5. [`record`] puts the runs in the report, from which `report::judge` derives the verdicts.
//!
//! [`limits`] bounds what the runs cost, [`decide`] lifts that bound where the exit code is at stake,
//! [`cases`] runs a part of a suite, [`batch`] runs many tests in one process, and [`stream`] shows
//! verdicts early.

mod baseline;
mod batch;
mod cases;
mod claims;
mod control;
mod decide;
mod limits;
mod mutant;
mod new_code;
mod orders;
mod provenance;
mod record;
mod results;
mod revert;
mod sequence;
mod stream;
#[cfg(test)]
mod tests;

use std::time::Duration;

use index_vec::IndexVec;

use self::baseline::TestState;
use self::cases::{CaseSet, CaseSetIndex, Unit};
use self::mutant::MutantState;
use crate::backend::cargo::{InPlaceBackend, ScratchBackend};
use crate::backend::command::CommandBackend;
use crate::backend::{Backend, MutantIndex, Session, TestIndex};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::report::{Guard, Report};

pub fn prove(options: &Options) -> Result<Report> {
    let session = Session::new(options)?;
    let mut report = Report::new(options.runs, options.strict);
    report.gate_on_change = options.gate_on_change;
    // Ctrl-C also ends the tools that misfire started, and their errors would mislead.
    let or_interrupt = |error| session.runner.check_interrupt().err().unwrap_or(error);
    run_backends(&session, &mut report).map_err(or_interrupt)?;
    for test in &mut report.tests {
        let mut names = test.table.iter().chain([&test.id.name]);
        test.control |= names.any(|name| options.config.is_control(name));
    }

    let known = session.all_guards();
    if let Some(unknown) = options.guards.iter().find(|name| !known.contains(name))
        && report.stopped.is_none()
    {
        let error = Error::usage(format!("there is no guard named {unknown:?}"));
        let known = known.iter().map(String::as_str);
        return Err(error.suggest(unknown, known, "run without --guard to see all guards"));
    }
    if known.is_empty() && report.claims.is_empty() {
        return Err(Error::could_not_judge("there is nothing to judge: no guard was found")
            .help("wrap a fix in guard!(\"name\"), list one in misfire.toml, or judge a change with --base REV"));
    }
    provenance::record(&session, &mut report);
    report.judge();
    Ok(report)
}

/// Chooses the backends. A cargo project can have both kinds of mutant, and so need two.
fn run_backends(session: &Session, report: &mut Report) -> Result<()> {
    let options = session.options;
    let edits_files = options.base.is_some() || options.names_code() || options.config.has_guards();
    if !options.command.is_empty() {
        if !edits_files && let Some(mut backend) = InPlaceBackend::for_command(session)? {
            return run_pipeline(&mut backend, options, report);
        }
        if let Some(mut backend) = CommandBackend::open(session, report)? {
            run_pipeline(&mut backend, options, report)?;
        }
        return Ok(());
    }
    if edits_files {
        let mut backend = ScratchBackend::open(session)?;
        run_pipeline(&mut backend, options, report)?;
        if options.names_code() || report.stopped.is_some() || !backend.may_hold_guards() {
            return Ok(());
        }
    }
    let mut backend = InPlaceBackend::for_tests(session)?;
    backend
        .iter_mut()
        .try_for_each(|backend| run_pipeline(backend, options, report))
}

struct Pipeline<'a> {
    backend: &'a mut dyn Backend,
    options: &'a Options,
    tests: IndexVec<TestIndex, TestState>,
    mutants: IndexVec<MutantIndex, MutantState>,
    /// The guards that the backend prepares after `mutants` are judged.
    deferred: Vec<Guard>,
    case_sets: IndexVec<CaseSetIndex, CaseSet>,
    /// The cases whose last intact runs wait until the verdict of the change is shown. `None` after.
    postponed: Option<Vec<Unit>>,
    /// The sum of each test's first run.
    time_of_all_tests: Duration,
    change_lacks_tests: bool,
    /// Some catch overlapped with the runs of another mutant, at `--runs 1`.
    may_have_unconfirmed_catch: bool,
}

fn run_pipeline(backend: &mut dyn Backend, options: &Options, report: &mut Report) -> Result<()> {
    let mut pipeline = Pipeline {
        backend,
        options,
        tests: IndexVec::new(),
        mutants: IndexVec::new(),
        deferred: Vec::new(),
        case_sets: IndexVec::new(),
        postponed: None,
        time_of_all_tests: Duration::ZERO,
        change_lacks_tests: false,
        may_have_unconfirmed_catch: false,
    };
    if pipeline.measure_baseline()? {
        let reverted =
            (pipeline.revert_all(report)).and_then(|()| pipeline.explore_flaky_catches(report));
        let claims = match reverted.and_then(|()| pipeline.run_claims(report)) {
            Err(why) if why.is_stop => pipeline.stop(why, report).map(|()| Vec::new())?,
            claims => claims?,
        };
        let unjudged = pipeline.drop_unbuildable_bodies();
        pipeline.record(pipeline.mutants.indices().collect(), report);
        report.guards.append(&mut pipeline.deferred);
        new_code::judge_change(report, &unjudged);
        claims::record(claims, report);
    }
    pipeline.backend.finish(report)
}
