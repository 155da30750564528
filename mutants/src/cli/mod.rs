//! Parses the command line, runs the command, and returns its exit code.

pub mod any_language;
mod cargo_test;
pub mod completions;
pub mod doctor;
pub mod explore;
pub mod fixture;
pub mod gauntlet;
pub mod merge;
pub mod output;
pub mod prove;
pub mod run;
pub mod rust;
pub mod selection;
mod verbose;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::{Error, Exit, Result};
use crate::report::FORMAT;

/// Make a rare failure happen every time, then prove that the test for it can fail.
#[derive(Debug, Parser)]
#[command(name = "misfire", bin_name = "misfire", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Explain each step on stderr: the commands, the caches, and the reason for each verdict
    #[arg(long, global = true, display_order = 900)]
    verbose: bool,
}

const EXAMPLES: &str = "\
Examples:
  misfire prove                  which tests fail when each guard is reverted
  misfire prove --base main      which new tests fail without this branch's fix
  misfire explore flaky_test     which order of system calls makes it fail
  misfire run --plan 'on eof: hang' -- python3 client.py {}
  misfire doctor

`cargo misfire` is the same command. For details, run `misfire help COMMAND`.
Exit codes: 0 no findings, 1 a finding, 2 wrong usage or input, 3 could not judge.";

#[derive(Debug, Subcommand)]
enum Command {
    /// Revert one guard at a time, and show which tests fail
    Prove(Box<prove::ProveArgs>),
    /// Find the order or the fault that breaks a test, and print a command that breaks it every time
    Explore(Box<explore::ExploreArgs>),
    /// Combine the reports of `prove --shard` or `explore --shard` into one report
    Merge(merge::MergeArgs),
    /// Run a command, in any language, against a child process that follows a plan
    Run(run::RunArgs),
    /// Test a program against the built-in scenarios of a misbehaving child process
    Gauntlet(gauntlet::GauntletArgs),
    /// Create an executable that follows a plan, for use in pytest, vitest or go test
    Fixture(fixture::FixtureArgs),
    /// Check which features work on this machine
    Doctor(doctor::DoctorArgs),
    /// Print a shell completion script
    Completions(completions::CompletionsArgs),
}

impl Command {
    fn run(&self) -> Result<Exit> {
        match self {
            Self::Prove(args) => prove::run(args),
            Self::Explore(args) => explore::run(args),
            Self::Merge(args) => merge::run(args),
            Self::Run(args) => run::run(args),
            Self::Gauntlet(args) => gauntlet::run(args),
            Self::Fixture(args) => fixture::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }

    fn wants_json(&self) -> bool {
        match self {
            Self::Prove(args) => args.output.json,
            Self::Explore(args) => args.output.json,
            Self::Merge(args) => args.output.json,
            Self::Run(args) => args.json,
            Self::Gauntlet(args) => args.output.json,
            Self::Fixture(args) => args.json,
            Self::Doctor(args) => args.json,
            Self::Completions(_) => false,
        }
    }
}

/// Runs the command line `args`, which must not include the program's name.
pub fn main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let args: Vec<OsString> = std::iter::once("misfire".into()).chain(args).collect();
    let exit = match Cli::try_parse_from(&args) {
        Ok(Cli { command, verbose }) => {
            if verbose {
                verbose::enable();
            }
            command.run().unwrap_or_else(|error| {
                // If stderr is closed, the exit code still reports the error.
                let _ = writeln!(std::io::stderr(), "{error}");
                if command.wants_json() {
                    print_as_json(&error);
                }
                error.exit
            })
        }
        Err(error) => print_clap_message(&error, &args),
    };
    ExitCode::from(exit as u8)
}

/// Prints a usage error, or the text of `--help` or `--version`.
fn print_clap_message(error: &clap::Error, args: &[OsString]) -> Exit {
    let _ = error.print();
    if !error.use_stderr() {
        return Exit::Success;
    }
    let mut own_args = args.iter().take_while(|arg| *arg != "--");
    if own_args.any(|arg| arg == "--json") {
        let message = error.to_string();
        let cause = message.trim_start_matches("error: ").trim_end();
        print_as_json(&Error::usage(cause));
    }
    Exit::Usage
}

fn print_as_json(error: &Error) {
    let document = serde_json::json!({
        "format": FORMAT,
        "error": { "cause": error.cause, "evidence": error.evidence, "mend": error.help },
    });
    let _ = writeln!(std::io::stdout(), "{document:#}");
}
