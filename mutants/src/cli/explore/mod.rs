//! `misfire explore`.

mod cargo_tests;

use std::ffi::OsString;
use std::time::{Duration, Instant};

use clap::{Args, Parser};
use misfire_engine::env;
use misfire_engine::schedule::DEFAULT_SEED;
use misfire_process::Backend;
use misfire_process::intercept::{self, SystemPoint};

use super::fixture::ChildArgs;
use super::output::Output;
use super::prove::{at_least_one, duration, refuse_flag_as_command};
use super::run::{self, Clock, HookArgs, RunArgs};
use super::selection::{CargoArgs, FilterArgs};
use crate::digest::digest;
use crate::error::{Error, Exit, Result};
use crate::explore::{Exploration, Settings, Subject, TestResult, Trial, explore};
use crate::report::{Format, Shard};

#[derive(Clone, Debug, Args)]
#[command(after_help = EXAMPLES, mut_group("some-plan", |plan| plan.required(false)))]
pub struct ExploreArgs {
    /// Also make system calls fail, in each way that the kernel could
    #[arg(long)]
    faults: bool,

    #[command(flatten)]
    hooks: HookArgs,

    /// Disturb only this system point, such as '@read[child.stderr]' (repeatable)
    #[arg(long, value_name = "POINT")]
    only: Vec<SystemPoint>,

    /// Never disturb this system point (repeatable)
    #[arg(long, value_name = "POINT")]
    except: Vec<SystemPoint>,

    /// The most runs for each test. The replays that confirm a finding do not count
    #[arg(long, value_name = "N", default_value_t = Settings::DEFAULT_BUDGET, value_parser = at_least_one)]
    budget: u32,

    /// How many runs at once, if they share no file or port [default: one for each core]
    #[arg(long, short, value_name = "N", value_parser = at_least_one)]
    jobs: Option<u32>,

    /// With `virtual`, no run waits for a sleep or a timeout
    #[arg(long, value_name = "CLOCK", default_value = "real")]
    clock: Clock,

    /// Let a delay outlast sleeps and timeouts of up to this length
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    horizon: Option<Duration>,

    /// The first seed to try [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// How long a run may take before it is a hang [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,

    /// Run shard K of N, counting from 1; combine the results with `misfire merge`
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,

    #[command(flatten)]
    child: ChildArgs,

    /// The child's file name, under which it is also in PATH [default: child]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,

    #[command(flatten)]
    pub output: Output,

    #[command(flatten)]
    filter: FilterArgs,

    #[command(flatten)]
    cargo: CargoArgs,

    /// Explore this command, instead of cargo's tests. `{}` is the path of a child that follows --plan
    #[arg(last = true, value_name = "COMMAND", conflicts_with_all = ["FilterArgs", "CargoArgs"])]
    command: Vec<OsString>,
}

const EXAMPLES: &str = "\
Examples:
  misfire explore reads_the_last_line        a test of this cargo package
  misfire explore -- pytest test_pool.py     any command
  misfire explore --plan 'on start: write stderr \"bye\", exit 1' -- node parent.js {}
  misfire explore --faults --setup 'echo 0 >n' --check 'test -s n' -- ./count n

Exit codes: 0 no findings, 1 a finding, 2 wrong usage or input,
3 it does not pass undisturbed, or calls cannot be intercepted.";

const BETWEEN_TESTS: &str = "each test ran alone; for a race between tests, give their program \
    to `misfire explore --`. `cargo test --no-run` prints its path";

pub fn run(args: &ExploreArgs) -> Result<Exit> {
    refuse_flag_as_command(&args.command)?;
    check_formats(&args.output)?;
    let settings = args.settings()?;
    check_machine()?;
    let mut notes = Vec::new();
    let subjects = match args.command.is_empty() {
        true => cargo_tests::find(&args.filter, &args.cargo, args.jobs, &mut notes)?,
        false => vec![Subject {
            test: None,
            command: args.command.clone(),
        }],
    };
    let mut results = Vec::<(TestResult, _)>::new();
    for subject in &subjects {
        results.push(match results.last() {
            Some((
                TestResult {
                    interrupted: true, ..
                },
                _,
            )) => {
                let mut result = TestResult::new(subject);
                result.interrupted = true;
                (result, Vec::new())
            }
            _ => explore(&settings, subject, launch)?,
        });
    }
    if args.command.is_empty() && results.iter().all(|(_, findings)| findings.is_empty()) {
        notes.push(BETWEEN_TESTS.to_owned());
    }
    let shared = Settings {
        jobs: None,
        shard: None,
        ..settings
    };
    let options = digest([format!("{shared:?} {:?} {:?}", args.command, args.filter)]);
    deliver(
        &args.output,
        &Exploration::new(results, notes, args.shard, options),
    )
}

pub(super) fn check_formats(output: &Output) -> Result<()> {
    if (output.reports.iter()).any(|file| file.format == Format::Stryker) {
        let error = Error::usage("the stryker format is for mutants, and cannot hold a search");
        return Err(error.help("use json, markdown, junit, github or html"));
    }
    output.check()
}

pub(super) fn check_machine() -> Result<()> {
    let rest = || {
        Backend::current()
            .require_rest()
            .map_err(|why| why.to_string())
    };
    intercept::check().and_then(|()| rest()).map_err(|why| {
        Error::could_not_judge(format!("cannot intercept system calls: {why}"))
            .help("`misfire doctor` checks this machine")
    })
}

pub(super) fn deliver(output: &Output, report: &Exploration) -> Result<Exit> {
    output.deliver_any(
        |format| report.render(format),
        || report.text(),
        report.exit(),
    )
}

impl ExploreArgs {
    fn settings(&self) -> Result<Settings> {
        self.child.wrapped()?;
        let HookArgs { setup, check } = &self.hooks;
        let options = [
            ("--name", &self.name),
            ("--wrap", &self.child.wrap),
            ("--setup", setup),
            ("--check", check),
        ];
        let options = options
            .into_iter()
            .filter_map(|(name, value)| Some([name, value.as_ref()?]));
        let seed = self
            .seed
            .map_or_else(|| env::number(env::SEED, DEFAULT_SEED), Ok);
        Ok(Settings {
            run_options: options.flatten().map(OsString::from).collect(),
            plan: self.child.plan()?.to_string(),
            has_faults: self.faults,
            has_hooks: setup.is_some() || check.is_some(),
            has_check: check.is_some(),
            has_virtual_clock: self.clock == Clock::Virtual,
            horizon: self.horizon,
            only: self.only.clone(),
            except: self.except.clone(),
            budget: self.budget,
            stops_early: false,
            jobs: self.jobs,
            seed: seed.map_err(Error::usage)?,
            timeout: self.timeout,
            shard: self.shard,
        })
    }
}

#[derive(Parser)]
enum RunCommand {
    Run(RunArgs),
}

/// Executes a `misfire run` command in this process.
pub(super) fn launch(command: &[OsString], history: Option<Vec<SystemPoint>>) -> Result<Trial> {
    let RunCommand::Run(args) = RunCommand::try_parse_from(command).map_err(Error::usage)?;
    let started = Instant::now();
    let executed = run::execute(&args, history)?;
    Ok(Trial {
        outcome: executed.outcome,
        failed_check: executed.failed_check,
        elapsed: started.elapsed(),
    })
}
