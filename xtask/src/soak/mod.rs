//! Tests that repeat many times under load, to find rare failures.

mod cases;
mod explore;
pub mod last_words;
mod pairs;
mod rest;
mod timeouts;

use std::num::NonZeroUsize;

use clap::Subcommand;

use crate::task::Result;

#[derive(Subcommand)]
pub enum Test {
    /// Run each reference case reverted and intact, on an idle machine and under load
    Cases(cases::Options),
    /// Try to make the rest detector report rest too early
    Rest(rest::Options),
    /// Check `explore` against generated programs whose outcomes are known
    Explore {
        /// How many programs to generate
        #[arg(long, value_name = "N", default_value = "1000")]
        programs: u64,
        /// The seed of the first program
        #[arg(long, value_name = "N", default_value = "0")]
        seed: u64,
    },
    /// Force one race in six parents, written in Go, JavaScript, Python and Rust
    LastWords {
        /// How many times to run each parent with its bug, and with its fix
        #[arg(long, value_name = "N", default_value = "200")]
        runs: NonZeroUsize,
    },
    /// Fire a long timeout, and never a short one, on the virtual clock in eight runtimes
    Timeouts {
        /// How many times to run each parent with each timeout
        #[arg(long, value_name = "N", default_value = "100")]
        runs: NonZeroUsize,
        /// Do not keep the cores busy
        #[arg(long)]
        no_load: bool,
    },
    /// Check that published libraries fail before their fixes, and pass after them
    Pairs {
        /// How many times to run each library with each plan
        #[arg(long, value_name = "N", default_value = "20")]
        runs: NonZeroUsize,
    },
}

pub fn run(test: Test) -> Result {
    match test {
        Test::Cases(options) => cases::run(&options),
        Test::Rest(options) => rest::run(&options),
        Test::Explore { programs, seed } => explore::run(seed, programs),
        Test::LastWords { runs } => last_words::run(runs.get()),
        Test::Timeouts { runs, no_load } => timeouts::run(runs.get(), !no_load),
        Test::Pairs { runs } => pairs::run(runs.get()),
    }
}
