//! `misfire run`.

mod hooks;
mod report;
mod schedule;

use std::ffi::OsString;
use std::io::{self, ErrorKind, IsTerminal};
use std::time::Duration;

use clap::Args;
use misfire_engine::outcome::Outcome;
use misfire_engine::run::{Run, launch_with_fixture};
use misfire_fixtures::Plan;
use misfire_process::intercept::{SystemPoint, TEMP_PREFIX};
use misfire_process::{Cancel, Stdin};

pub(super) use self::hooks::HookArgs;
pub(super) use self::report::JsonEvent;
use self::report::RunReport;
pub(super) use self::schedule::Clock;
use self::schedule::ScheduleArgs;
use super::fixture::{ChildArgs, install_error};
use super::output::{print, print_styled};
use super::prove::duration;
use crate::error::{Context, Error, Exit, Result};

/// How much of the end of each output stream is kept.
const TAIL: usize = 1 << 20;

#[derive(Clone, Debug, Args)]
#[command(after_help = EXAMPLES, mut_group("some-plan", |plan| plan.required(false)))]
pub struct RunArgs {
    #[command(flatten)]
    pub child: ChildArgs,

    /// The child's file name. The command also finds it under this name in PATH
    #[arg(long, value_name = "NAME", default_value = "child")]
    pub name: String,

    /// Time limit for the command. A deadlock is reported at once
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    pub timeout: Duration,

    /// Run the command as the foreground job of a new terminal, which is all three of its streams
    #[arg(long)]
    pub terminal: bool,

    #[command(flatten)]
    pub hooks: HookArgs,

    /// Run it as `explore` does: with a new TMPDIR, with no stdin, and saving no snapshots
    #[arg(long)]
    pub isolate: bool,

    /// Print one JSON document on stdout, and nothing else
    #[arg(long)]
    pub json: bool,

    /// The parent under test. `{}` is the child's path, which is also in MISFIRE_FIXTURE
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,

    #[command(flatten)]
    pub schedule: ScheduleArgs,
}

const EXAMPLES: &str = "\
Examples:
  misfire run --plan 'speak mcp; on eof: ignore' -- python3 client.py {}
  misfire run --plan 'on start: orphan stderr, exit 0' --name git -- node build.js
  misfire run --plan 'on request #3: crash' --wrap 'node server.js' -- ./client {}
  misfire run --calls --plan 'on start: exit 1' -- node build.js {}
  misfire run --last '@read[child.stderr]' --plan 'on start: exit 1' -- node build.js {}
  misfire run --plan 'on @write[*.json]: fail ENOSPC' -- python3 save.py
  misfire run --terminal --plan 'on start: foreground' -- python3 runner.py {}
  misfire run --clock virtual --plan 'on start: hang' -- python3 watchdog.py {}

Exit codes: 0 the command ended cleanly and left nothing alive, 1 it did not,
2 wrong usage or input, 3 the child could not follow its plan, or calls cannot be intercepted.";

pub struct Executed {
    pub outcome: Outcome,
    /// The output of `--check`, if that failed.
    pub failed_check: Option<String>,
    /// The plan without its rules for system points.
    plan: Plan,
}

pub fn run(args: &RunArgs) -> Result<Exit> {
    let executed = execute(args, None)?;
    let report = RunReport::new(args, &executed);
    if args.json {
        print(&report.json())?;
    } else {
        print_styled(&report.text())?;
    }
    Ok(report.exit())
}

/// For `history`, see [`Interception::history`](misfire_engine::director::Interception::history).
pub fn execute(args: &RunArgs, history: Option<Vec<SystemPoint>>) -> Result<Executed> {
    let (mut plan, wrapped) = (args.child.plan()?, args.child.wrapped()?);
    let mut injected = Plan::from_env().map_err(Error::usage)?;
    let has_injected_calls = !injected.call_rules().is_empty();
    let has_plan = args.child.plan.is_some() || args.child.plan_file.is_some();
    if !has_plan && !has_injected_calls && !args.terminal && args.schedule.asks_for_nothing() {
        let help =
            "give --plan <TEXT>, --plan-file, --calls, --last, --order, --seed or --clock virtual";
        return Err(Error::usage("nothing says what to test").help(help));
    }
    let call_rules = injected.take_call_rules().then(plan.take_call_rules());
    let cancel = Cancel::on_interrupt().could_not(|| "listen for Ctrl-C")?;
    let temp_dir = (args.isolate).then(|| tempfile::TempDir::with_prefix(TEMP_PREFIX));
    let temp_dir = (temp_dir.transpose()).could_not(|| "make a temporary folder")?;
    let temp_dir = temp_dir.as_ref().map(tempfile::TempDir::path);
    let mut run = Run::new().could_not(|| "prepare the run")?;
    args.schedule.apply(&mut run, &call_rules, history)?;
    let fixture = run
        .fixture(&args.name, &plan, &wrapped)
        .map_err(install_error)?;

    let mut launch = launch_with_fixture(&args.command, &fixture);
    launch.tail(TAIL).cancel(&cancel);
    // The command's output is shown only at the end, so a prompt for the keyboard would be invisible.
    if args.terminal {
        launch.terminal();
    } else if !io::stdin().is_terminal() && temp_dir.is_none() {
        launch.stdin(Stdin::Inherit);
    }
    if let Some(path) = temp_dir {
        crate::exec::save_no_state(launch.env("TMPDIR", path));
    }
    // A fixture passes these rules to the program that it wraps. Without one, the command gets them.
    let at_points = plan.at_points().filter(|_| wrapped.is_empty());
    if at_points.is_some() || has_injected_calls {
        for (name, value) in injected.then(at_points.unwrap_or_default()).to_env() {
            match value {
                Some(value) => launch.env(name, value),
                None => launch.env_remove(name),
            };
        }
    }
    args.hooks.set_up(temp_dir, &cancel)?;
    let outcome = run.execute(&mut launch, args.timeout).map_err(run_error)?;
    let failed_check = args.hooks.check(temp_dir, &cancel)?;
    Ok(Executed {
        outcome,
        failed_check,
        plan,
    })
}

pub(super) fn run_error(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::Interrupted => Error::interrupted(),
        ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::NotADirectory => {
            Error::usage(error).help("after `--`, give a program and then its arguments")
        }
        ErrorKind::InvalidInput => Error::usage(error),
        _ => Error::could_not_judge(error),
    }
}
