//! Tasks for working on misfire. Run `cargo xtask --help` for the list.

mod bench;
mod cases;
mod clients;
mod gauntlet;
mod load;
mod safeguards;
mod sample;
mod soak;
mod sys;
mod task;
mod verify;

use std::num::NonZeroUsize;
use std::process::{Command, ExitCode};

use clap::Parser;

/// Tasks for working on misfire.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Prove the guards of the reference cases
    Prove {
        /// More arguments for `misfire prove`
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Run everything that CI runs
    Ci,
    /// Show that a test fails without each of misfire's own safeguards
    Safeguards,
    /// Try other compilers, systems, folders and ways to install [default: all checks]
    Verify {
        #[command(subcommand)]
        check: Option<verify::Check>,
    },
    /// Run the gauntlet on published libraries on both clocks, and rewrite its table in the manual
    Gauntlet {
        /// How many times to run it
        #[arg(long, value_name = "N", default_value = "10")]
        rounds: NonZeroUsize,
        /// How many libraries run at once. Lower it on a busy machine
        #[arg(long, value_name = "N", default_value = "8")]
        jobs: NonZeroUsize,
    },
    /// Repeat tests many times under load [default: all soak tests]
    Soak {
        #[command(subcommand)]
        test: Option<soak::Test>,
    },
    /// Measure speed and memory [default: all benchmarks]
    Bench(bench::Options),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Prove { args } => cases::prove(&args),
        Task::Ci => task::execute(&mut Command::new(task::root().join(".ci/run"))),
        Task::Safeguards => safeguards::run(),
        Task::Verify { check } => task::one_or_all(check, verify::run),
        Task::Gauntlet { rounds, jobs } => gauntlet::run(rounds.get(), jobs.get()),
        Task::Soak { test } => task::one_or_all(test, soak::run),
        Task::Bench(options) => bench::run(options),
    };
    result.map_or_else(task::report, |()| ExitCode::SUCCESS)
}
