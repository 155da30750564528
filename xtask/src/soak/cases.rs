//! Runs the spec of each guard many times, reverted and intact, idle and under load.
//!
//! A reverted run counts only if it fails for the reason that the spec gives. An intact run also
//! compares the spec's timeline with its snapshot.

use std::collections::HashMap;
use std::time::Instant;

use misfire_process::Backend;

use crate::cases::{Guard, Specs};
use crate::load::{beside_spinners, cores};
use crate::task::{Result, usage};

const USAGE: &str = "\
usage: cargo xtask soak cases [OPTION…]
  --runs N       runs of each spec, reverted and again intact [default: 1000]
  --guard NAME   only this guard (repeatable)
  --tests TEXT   instead of the guards, every test whose name holds TEXT; \"\" is all of them
  --idle         only one run at a time, with nothing else at work
  --loaded       only four runs at once for each core, beside four spinning threads for each
  --jobs N       this many runs at once";
const OVERSUBSCRIPTION: usize = 4;
const MOST_JOBS: usize = 256;

struct Options {
    runs: usize,
    guards: Vec<Guard>,
    tests: Option<String>,
    /// For each round, whether it is under load.
    rounds: Vec<bool>,
    jobs: Option<usize>,
}

pub fn run(args: &[String]) -> Result {
    if args.iter().any(|arg| arg == "--help" || arg == "-h") {
        println!("{USAGE}");
        return Ok(());
    }
    let options = Options::parse(args).map_err(|why| usage(format!("{why}\n{USAGE}")))?;
    Backend::current().require_rest()?;
    let (specs, mut wrong) = (Specs::build()?, 0);
    for &is_loaded in &options.rounds {
        let spinners = if is_loaded {
            OVERSUBSCRIPTION * cores()
        } else {
            0
        };
        let jobs = options.jobs.unwrap_or(spinners.max(1));
        let (began, name) = (Instant::now(), if is_loaded { "loaded" } else { "idle" });
        println!(
            "\n{name}: {jobs} at once, beside {spinners} spinning threads, on {} cores",
            cores()
        );
        let round = Round {
            specs: &specs,
            runs: options.runs,
            jobs,
        };
        wrong += beside_spinners(spinners, || match &options.tests {
            Some(text) => round.tests(text),
            None => round.guards(&options.guards),
        })?;
        println!("{name}: took {:.0?}", began.elapsed());
    }
    match wrong {
        0 => Ok(()),
        _ => Err(format!("{wrong} runs went wrong; the first of each test is shown above").into()),
    }
}

impl Options {
    fn parse(args: &[String]) -> std::result::Result<Self, String> {
        let (mut runs, mut jobs, mut tests) = (1000, None, None);
        let (mut named, mut rounds, mut args) = (Vec::new(), Vec::new(), args.iter());
        while let Some(flag) = args.next() {
            let mut value = || args.next().ok_or(format!("{flag} needs a value"));
            let count = |text: &String, most: usize| {
                let count = text.parse().ok().filter(|count| (1..=most).contains(count));
                count.ok_or(format!(
                    "{flag} takes a number from 1 to {most}, not {text:?}"
                ))
            };
            match flag.as_str() {
                "--runs" => runs = count(value()?, 1_000_000)?,
                "--jobs" => jobs = Some(count(value()?, MOST_JOBS)?),
                "--guard" => named.push(value()?.as_str()),
                "--tests" => tests = Some(value()?.clone()),
                "--idle" => rounds.push(false),
                "--loaded" => rounds.push(true),
                _ => return Err(format!("{flag:?} is no option")),
            }
        }
        let mut guards = Guard::all();
        if let Some(name) = named
            .iter()
            .find(|name| guards.iter().all(|guard| guard.name != **name))
        {
            return Err(format!("{name:?} is no guard in tests/guards.txt"));
        }
        if tests.is_some() && !named.is_empty() {
            return Err("give --guard or --tests, not both".into());
        }
        guards.retain(|guard| named.is_empty() || named.contains(&guard.name));
        if rounds.is_empty() {
            rounds = vec![false, true];
        }
        Ok(Self {
            runs,
            guards,
            tests,
            rounds,
            jobs,
        })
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
            return Err(usage(format!("no test's name holds {text:?}")));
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
