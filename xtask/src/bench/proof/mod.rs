//! How fast `misfire prove` is, beside cargo-mutants and cargo-gamma.

pub mod sample;
pub mod tools;

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use self::sample::{Sample, Shape};
use self::tools::{Gamma, Misfire, Mutants, Timed, millis};
use crate::task::{self, Result};

/// cargo-mutants takes as long for each mutant as for any other, so a sample of them will do.
const MUTANTS_SAMPLED: usize = 10;

fn sizes(args: &[String], usual: &[usize]) -> Result<Vec<usize>> {
    let size = |arg: &String| {
        arg.parse()
            .ok()
            .filter(|n| *n > 0)
            .ok_or_else(|| task::usage(format!("{arg:?} is not a number of guards")))
    };
    if args.is_empty() {
        Ok(usual.to_vec())
    } else {
        args.iter().map(size).collect()
    }
}

pub fn guard(args: &[String]) -> Result {
    let misfire = Misfire::build()?;
    beside_peers(&sizes(args, &[10, 100, 1000])?, |size| {
        misfire.prove(&Sample::checks(Shape::Guarded, size)?, &[])
    })?;
    println!("target: 4 times cargo-gamma's speed, 100 times cargo-mutants'");
    Ok(())
}

pub fn base(args: &[String]) -> Result {
    let misfire = Misfire::build()?;
    beside_peers(&sizes(args, &[10, 100])?, |size| {
        misfire.prove(&Sample::checks(Shape::Changed, size)?, &["--base", "HEAD"])
    })?;
    println!("target: cargo-gamma's speed, 20 times cargo-mutants'");
    Ok(())
}

fn beside_peers(sizes: &[usize], ours: impl Fn(usize) -> Result<Timed>) -> Result {
    let (gamma, mutants) = (Gamma::install()?, Mutants::install()?);
    print_head();
    for &size in sizes {
        let ours = ours(size)?;
        let plain = Sample::checks(Shape::Plain, size)?;
        print_row(
            &format!("{size} checks"),
            &ours,
            &gamma.run(&plain)?,
            &mutants.run(&plain, size.div_ceil(MUTANTS_SAMPLED))?,
        );
    }
    Ok(())
}

fn print_head() {
    println!("Whole-command time for each mutant, warm; in brackets, how many were judged.\n");
    println!(
        "| Crate | misfire | cargo-gamma | cargo-mutants | Against cargo-gamma | Against cargo-mutants |"
    );
    println!("|---|---|---|---|---|---|");
}

fn print_row(name: &str, ours: &Timed, gamma: &Timed, mutants: &Timed) {
    let times = |peer: &Timed| peer.each().div_duration_f64(ours.each());
    println!(
        "| {name} | {ours} | {gamma} | {mutants} | {:.1}x | {:.0}x |",
        times(gamma),
        times(mutants)
    );
}

pub fn deadlock(_: &[String]) -> Result {
    let (misfire, gamma, mutants) = (Misfire::build()?, Gamma::install()?, Mutants::install()?);
    let ours = misfire.prove(&Sample::deadlock(Shape::Guarded)?, &[])?;
    let plain = Sample::deadlock(Shape::Plain)?;
    print_head();
    print_row(
        "one revert that deadlocks",
        &ours,
        &gamma.run_once_warm(&plain)?,
        &mutants.run(&plain, 1)?,
    );
    println!("target: 100 times cargo-mutants' speed");
    Ok(())
}

pub fn rerun(_: &[String]) -> Result {
    const RUNS: u32 = 200;
    let misfire = Misfire::build()?;
    let sample = Sample::checks(Shape::Guarded, 1)?;
    misfire.prove(&sample, &[])?;
    let binary = sample.test_binary()?;
    let ours = |runs: u32| {
        tools::time(&mut misfire.command(&sample, runs, &["--jobs", "1"])).map(|(time, _)| time)
    };
    let directly = || -> Result<Duration> {
        let started = Instant::now();
        for revert in ["", "check-0"].repeat(RUNS as usize) {
            let mut test = sample.command(&binary);
            test.args(["--exact", "refuses_0", "--test-threads=1", "--nocapture"]);
            if test
                .env("MISFIRE_REVERT", revert)
                .output()?
                .status
                .success()
                != revert.is_empty()
            {
                return Err("the sample's test does not follow its guard".into());
            }
        }
        Ok(started.elapsed())
    };
    // In turns, so that a change of load meets both.
    let rounds = (0..7).map(|_| Ok((ours(RUNS + 1)?.saturating_sub(ours(1)?), directly()?)));
    let (ours, directly): (Vec<_>, Vec<_>) = rounds.collect::<Result<_>>()?;
    let [ours, directly] = [ours, directly].map(|times| tools::median(times) / (2 * RUNS));
    println!(
        "one more run: {} under prove, {} directly, {:.2} times (target: 1.5)",
        millis(ours),
        millis(directly),
        ours.div_duration_f64(directly)
    );
    Ok(())
}

pub fn scale(_: &[String]) -> Result {
    let misfire = Misfire::build()?;
    let small = misfire.prove(&Sample::checks(Shape::Guarded, 100)?, &[])?;
    let sample = Sample::checks(Shape::Guarded, 1000)?;
    let large = misfire.prove(&sample, &[])?;
    let ratio = large.whole.div_duration_f64(small.whole);
    println!(
        "100 guards {}, 1,000 guards {}: {ratio:.1} times (target: 12)",
        millis(small.whole),
        millis(large.whole)
    );
    println!(
        "the runner's peak memory: {:.1} MiB (target: 100)",
        peak_mib(misfire.command(&sample, 1, &[]))?
    );
    Ok(())
}

/// The report is more than a pipe holds, so its first byte finds the runner done, yet still alive.
fn peak_mib(mut prove: Command) -> Result<f64> {
    let mut child = prove.stdout(Stdio::piped()).spawn()?;
    let mut report = child.stdout.take().ok_or("no stdout")?;
    report.read_exact(&mut [0])?;
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()));
    drop(report);
    child.wait()?;
    let kib = status?.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?
            .trim()
            .strip_suffix(" kB")?
            .parse::<f64>()
            .ok()
    });
    Ok(kib.ok_or("/proc does not tell the peak")? / 1024.0)
}

pub fn point(_: &[String]) -> Result {
    let sample = Sample::points()?;
    task::execute(
        sample
            .command("cargo")
            .args(["run", "--quiet", "--release"]),
    )?;
    println!("target: under 1/5 of the fail crate's cost");
    Ok(())
}
