//! `misfire gauntlet`.

mod report;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use misfire_engine::gauntlet::{
    CONTROL, Catalog, Policy, Protocol, Scenario, ScenarioResult, ScenarioRunner, Verdict,
};
use misfire_process::Cancel;

use self::report::GauntletReport;
use super::output::Output;
use super::prove::{at_least_one, duration};
use super::run::{Clock, run_error};
use crate::error::{Context, Error, Exit, Result};
use crate::exec::{Progress, Runner};
use crate::report::Format;

#[derive(Clone, Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct GauntletArgs {
    /// The protocol between the driver and its child: mcp, lsp or jsonrpc [default: no protocol]
    #[arg(long, value_name = "PROTOCOL")]
    pub speak: Option<Protocol>,

    /// Also run the extended set: signals to the driver, failed spawns, and harder framing
    #[arg(long)]
    pub extended: bool,

    /// Run only this scenario, even if it is extended or misfire.toml skips it (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub only: Vec<String>,

    /// Do not run this scenario (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub skip: Vec<String>,

    /// Time limit for each run of the driver. A deadlock is reported at once [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,

    /// With `virtual`, the driver's timeouts take no real time
    #[arg(long, value_name = "CLOCK", default_value = "real")]
    pub clock: Clock,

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
  misfire gauntlet --extended --speak lsp -- python3 client.py {}
  misfire gauntlet --only slow-flush --only orphan -- node runner.js {}
  misfire gauntlet scenarios/ -- target/debug/examples/driver {}

Exit codes: 0 no findings, 1 a scenario failed, 2 wrong usage or input,
3 the control did not pass, or a scenario was inconclusive.";

pub fn run(args: &GauntletArgs) -> Result<Exit> {
    if (args.output.reports.iter()).any(|file| file.format == Format::Stryker) {
        return Err(
            Error::usage("the stryker format is for mutants, and cannot hold scenarios")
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
    let runner = ScenarioRunner {
        command: args.command.clone(),
        protocol: args.speak,
        timeout: args.timeout.unwrap_or(ScenarioRunner::DEFAULT_TIMEOUT),
        has_virtual_clock: args.clock == Clock::Virtual,
        cancel: Some(Cancel::on_interrupt().could_not(|| "listen for Ctrl-C")?),
        revert: None,
    };
    let report = GauntletReport {
        results: judge(args, &catalog, &policy, &runner)?,
        notes: policy.unknown_names(&catalog),
        runner,
    };
    let render = |format: Format| {
        let page = format.render_page(&report.page());
        page.unwrap_or_else(|| report.json())
    };
    (args.output).deliver_any(render, || report.table(), report.exit())
}

fn judge(
    args: &GauntletArgs,
    catalog: &Catalog,
    policy: &Policy,
    runner: &ScenarioRunner,
) -> Result<Vec<ScenarioResult>> {
    let is_in = |names: &[String], one: &Scenario| names.iter().any(|name| name == one.name());
    let skipped = |scenario: &Scenario| {
        let why = match policy.skips(scenario.name()) {
            _ if is_in(&args.skip, scenario) => "skipped by --skip",
            reason => {
                (reason.filter(|_| !is_in(&args.only, scenario))).or(scenario.skips(args.speak))?
            }
        };
        Some(ScenarioResult::new(scenario, Verdict::Skipped, why))
    };
    let mut chosen: Vec<&Scenario> = catalog
        .scenarios(args.extended || !args.only.is_empty())
        .collect();
    chosen.retain(|scenario| args.only.is_empty() || is_in(&args.only, scenario));
    if let Some(all_skipped) = chosen.iter().map(|scenario| skipped(scenario)).collect() {
        return Ok(all_skipped);
    }

    // Even a control that is skipped or not chosen runs: the others are compared with it.
    let waiting = Progress::waiting(CONTROL);
    let control = runner.control(catalog.control()).map_err(run_error)?;
    drop(waiting);
    let control_is_good =
        control.result.verdict == Verdict::Pass || skipped(catalog.control()).is_some();
    if !control_is_good && chosen[0].name() != CONTROL {
        chosen.insert(0, catalog.control());
    }
    let jobs = args
        .jobs
        .or(u32::try_from(ScenarioRunner::default_jobs()).ok());
    Runner::new(jobs)?.map("scenarios", &chosen, |scenario| {
        Ok(match skipped(scenario) {
            Some(result) => result,
            None if !control_is_good && scenario.name() != CONTROL => {
                ScenarioResult::not_judged(scenario)
            }
            None => (runner.run(scenario, &control).map_err(run_error)?)
                .expecting(policy.expects_failure(scenario.name())),
        })
    })
}
