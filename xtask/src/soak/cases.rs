//! Runs the spec of each guard many times, reverted and intact, idle and under load.
//!
//! A reverted run counts only if it fails for the reason that the spec gives. An intact run also
//! compares the spec's timeline with its snapshot.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::time::Instant;

use clap::Args;
use clap::builder::PossibleValuesParser;
use misfire_process::Backend;

use crate::cases::{Guard, Specs};
use crate::load::{cores, with_busy_threads};
use crate::task::{Checkout, Result};

/// Under load there are this many runs, and this many busy threads, for each core.
const OVERSUBSCRIPTION: usize = 4;

#[derive(Args)]
pub struct Options {
    /// How many times to run each spec reverted, and again intact
    #[arg(long, value_name = "N", default_value = "1000")]
    runs: NonZeroUsize,
    /// Only this guard (repeatable)
    #[arg(long = "guard", value_name = "NAME", value_parser = PossibleValuesParser::new(Guard::all().iter().map(|guard| guard.name)))]
    guards: Vec<String>,
    /// Instead of the guards, run every test whose name contains TEXT; "" selects all
    #[arg(long, value_name = "TEXT", conflicts_with = "guards")]
    tests: Option<String>,
    /// Only the round with one run at a time and no load
    #[arg(long)]
    idle: bool,
    /// Only the round under load
    #[arg(long)]
    loaded: bool,
    /// How many runs at once
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

pub fn run(options: &Options) -> Result {
    Backend::current().require_rest()?;
    let mut guards = Guard::all();
    guards.retain(|guard| {
        options.guards.is_empty() || options.guards.iter().any(|name| name == guard.name)
    });
    let rounds = match options.idle == options.loaded {
        true => vec![false, true],
        false => vec![options.loaded],
    };
    let (specs, mut wrong) = (Specs::build(&Checkout::this())?, 0);
    for is_loaded in rounds {
        let busy = if is_loaded {
            OVERSUBSCRIPTION * cores()
        } else {
            0
        };
        let jobs = options.jobs.map_or(busy.max(1), NonZeroUsize::get);
        let (began, name) = (Instant::now(), if is_loaded { "loaded" } else { "idle" });
        println!(
            "\n{name}: {jobs} at once, with {busy} busy threads, on {} cores",
            cores()
        );
        let round = Round {
            specs: &specs,
            runs: options.runs.get(),
            jobs,
        };
        wrong += with_busy_threads(busy, || match &options.tests {
            Some(text) => round.tests(text),
            None => round.guards(&guards),
        })?;
        println!("{name}: took {:.0?}", began.elapsed());
    }
    match wrong {
        0 => Ok(()),
        _ => Err(format!(
            "{wrong} runs had the wrong result; the first of each test is shown above"
        )
        .into()),
    }
}

struct Round<'a> {
    specs: &'a Specs,
    runs: usize,
    jobs: usize,
}

impl Round<'_> {
    fn guards(&self, guards: &[Guard]) -> Result<usize> {
        let (mut wrong, runs) = (0, self.runs);
        let mut intact = HashMap::new();
        println!("| Guard | Fails reverted | Fails intact |\n|---|--:|--:|");
        for guard in guards {
            let missed = self.failures(&guard.claim())?;
            // Guards that share a spec share its intact runs.
            if !intact.contains_key(guard.spec) {
                intact.insert(guard.spec, self.failures(guard.spec)?);
            }
            let (caught, failed) = (runs - missed, intact[guard.spec]);
            println!(
                "| `{}` | {caught} of {runs} | {failed} of {runs} |",
                guard.name
            );
            wrong += missed;
        }
        Ok(wrong + intact.values().sum::<usize>())
    }

    fn tests(&self, text: &str) -> Result<usize> {
        let (mut tests, mut wrong) = (self.specs.list()?, 0);
        tests.retain(|test| test.contains(text));
        if tests.is_empty() {
            return Err(format!("no test has {text:?} in its name").into());
        }
        println!("| Test | Fails |\n|---|--:|");
        for test in tests {
            let failed = self.failures(&test)?;
            println!("| `{test}` | {failed} of {} |", self.runs);
            wrong += failed;
        }
        Ok(wrong)
    }

    /// Counts the runs in which a test fails, and shows the first.
    fn failures(&self, test: &str) -> Result<usize> {
        let mut failed = self.specs.repeat(test, "", self.runs, self.jobs)?;
        failed.retain(|ran| !ran.passed);
        failed
            .iter()
            .take(1)
            .for_each(|ran| eprintln!("{}", ran.output));
        Ok(failed.len())
    }
}
