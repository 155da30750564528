//! `misfire gauntlet`.

mod account;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use misfire::__private::scenario::{
    CONTROL, Catalog, Course, Policy, Protocol, Ruling, Scenario, Verdict,
};
use misfire_process::Cancel;

use self::account::Account;
use super::output::Output;
use super::prove::{at_least_one, duration};
use super::run::not_run;
use crate::error::{Context, Error, Exit, Result};
use crate::exec::{Progress, Runner};
use crate::report::Format;

#[derive(Clone, Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct GauntletArgs {
    /// What the driver speaks to its child: mcp, lsp or jsonrpc [default: no protocol]
    #[arg(long, value_name = "PROTOCOL")]
    pub speak: Option<Protocol>,

    /// Run only this scenario, even if misfire.toml skips it (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub only: Vec<String>,

    /// Do not run this scenario (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub skip: Vec<String>,

    /// When to give one run of the driver up. A deadlock is reported at once [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,

    /// How many scenarios run at once [default: two for each core, from 4 to 12]
    #[arg(long, short, value_name = "N", value_parser = at_least_one)]
    pub jobs: Option<u32>,

    #[command(flatten)]
    pub output: Output,

    /// Scenarios to add to the built-in ones: files, or folders of them
    #[arg(value_name = "SCENARIO.toml")]
    pub scenarios: Vec<PathBuf>,

    /// The driver. `{}` is the child's path, which is also in MISFIRE_FIXTURE
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

const EXAMPLES: &str = "\
The driver starts {} as its child, does its ordinary work, shuts the child down,
prints any error that it got, and exits.

Examples:
  misfire gauntlet --speak mcp -- python3 client.py {}
  misfire gauntlet --only slow-flush --only orphan -- node runner.js {}
  misfire gauntlet scenarios/ -- target/debug/examples/driver {}

Exit codes: 0 all holds, 1 a scenario failed, 2 wrong usage or input,
3 the control did not pass, or a scenario was inconclusive.";

pub fn run(args: &GauntletArgs) -> Result<Exit> {
    if (args.output.reports.iter()).any(|report| report.format == Format::Stryker) {
        return Err(
            Error::usage("the stryker format holds mutants, not scenarios")
                .help("use json, markdown, junit, github or html"),
        );
    }
    args.output.check()?;
    let catalog = Catalog::load(&args.scenarios)?;
    for name in args.only.iter().chain(&args.skip) {
        catalog.find(name)?;
    }
    let here = std::env::current_dir().could_not(|| "find the current folder")?;
    let policy = Policy::find(&here)?;
    let course = Course {
        command: args.command.clone(),
        protocol: args.speak,
        timeout: args.timeout.unwrap_or(Course::TIMEOUT),
        cancel: Some(Cancel::on_interrupt().could_not(|| "listen for Ctrl-C")?),
        revert: None,
    };
    let account = Account {
        rulings: judge(args, &catalog, &policy, &course)?,
        notes: policy.strays(&catalog),
        course,
    };
    let render = |format: Format| {
        let page = format.render_page(&account.page());
        page.unwrap_or_else(|| account.json())
    };
    (args.output).deliver_any(render, || account.table(), account.exit())
}

fn judge(
    args: &GauntletArgs,
    catalog: &Catalog,
    policy: &Policy,
    course: &Course,
) -> Result<Vec<Ruling>> {
    let is_in = |names: &[String], one: &Scenario| names.iter().any(|name| name == one.name());
    let skipped = |scenario: &Scenario| {
        let why = match policy.skips(scenario.name()) {
            _ if is_in(&args.skip, scenario) => "left out by --skip",
            reason => reason.filter(|_| !is_in(&args.only, scenario))?,
        };
        Some(Ruling::new(scenario, Verdict::Skipped, why))
    };
    let mut chosen: Vec<&Scenario> = catalog.scenarios().iter().collect();
    chosen.retain(|scenario| args.only.is_empty() || is_in(&args.only, scenario));
    if let Some(all_skipped) = chosen.iter().map(|scenario| skipped(scenario)).collect() {
        return Ok(all_skipped);
    }

    // Even a control that is skipped or not chosen runs: the others are compared with it.
    let waiting = Progress::waiting(CONTROL);
    let control = course.control(catalog.control()).map_err(not_run)?;
    drop(waiting);
    let is_vouched_for =
        control.ruling.verdict == Verdict::Pass || skipped(catalog.control()).is_some();
    if !is_vouched_for && chosen[0].name() != CONTROL {
        chosen.insert(0, catalog.control());
    }
    let runner = Runner::new(args.jobs.or(u32::try_from(Course::jobs()).ok()))?;
    runner.map("scenarios", &chosen, |scenario| {
        Ok(match skipped(scenario) {
            Some(ruling) => ruling,
            None if !is_vouched_for && scenario.name() != CONTROL => Ruling::unjudged(scenario),
            None => (course.run(scenario, &control).map_err(not_run)?)
                .expecting(policy.expects_failure(scenario.name())),
        })
    })
}
