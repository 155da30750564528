//! Benchmarks. Each compares misfire with another tool (a peer), or with the least work that
//! could do the job (a floor).

mod build;
mod cases;
mod change;
mod context;
mod fixture;
mod intercept;
mod measure;
mod process;
mod proof;
mod races;
mod schedule;

use std::path::PathBuf;

use clap::{Args, Subcommand};

use self::context::Context;
use crate::task::{self, Result};

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
    /// Measure only misfire, and do not install or build other tools
    #[arg(long, global = true)]
    no_peers: bool,
    /// Measure another checkout of misfire. Nothing is written in it
    #[arg(long, global = true, value_name = "DIR")]
    checkout: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Each reference case, compared with the same test with no order and a real clock
    Cases,
    /// A 5 s grace period on the virtual clock, compared with the real clock
    Clock,
    /// A read and a skip of an intercepted tree's clock, and ticks compared with tokio's paused clock
    TreeClock,
    /// Schedules per second, compared with loom and shuttle; and memory
    Explore,
    /// The CPU time of a spec with 200 fixtures or ordered threads, compared with 20
    Scale,
    /// The time that misfire adds to the cold build of a tokio crate
    Build,
    /// Starting a process below a warden, and checking for rest
    Process,
    /// `misfire prove`, compared with cargo-gamma and cargo-mutants
    Proof {
        /// A number of guards, or one of: rerun, point, deadlock, cases
        #[arg(value_name = "PART", default_values = proof::DEFAULT_PARTS)]
        parts: Vec<proof::Part>,
    },
    /// `misfire prove --base` with default options, compared with one plain run of the tests
    Change,
    /// The start of a fixture, compared with /bin/true; and memory in a 1 GiB flood
    Fixture,
    /// The CPU time of intercepted programs, compared with native runs and with strace
    Intercept,
    /// The runs and time to a race's first failure: `misfire explore`, repetition and `hermit`
    Races {
        /// The cargo profile with which misfire is built
        #[arg(long, default_value = "release", value_parser = ["dev", "release"])]
        profile: String,
        /// A racy command to measure, instead of the six parents that lose their child's stderr
        #[arg(last = true, value_name = "COMMAND")]
        command: Vec<std::ffi::OsString>,
    },
}

pub fn run(options: Options) -> Result {
    let context = Context::new(options.checkout.as_deref(), !options.no_peers)?;
    task::one_or_all(options.benchmark, |benchmark| match benchmark {
        Benchmark::Cases => cases::run(&context),
        Benchmark::Clock => schedule::clock(&context),
        Benchmark::TreeClock => schedule::tree_clock(&context),
        Benchmark::Explore => schedule::explore(&context),
        Benchmark::Scale => schedule::scale(&context),
        Benchmark::Build => build::run(&context),
        Benchmark::Process => process::run(&context),
        Benchmark::Proof { parts } => proof::run(&context, &parts),
        Benchmark::Change => change::run(&context),
        Benchmark::Fixture => fixture::run(&context),
        Benchmark::Intercept => intercept::run(&context),
        Benchmark::Races { profile, command } => races::run(&context, &profile, command),
    })
}
