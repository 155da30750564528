//! The cost of one run and of one point, each beside the least that it could be.

use std::path::Path;
use std::time::{Duration, Instant};

use super::figures::{Bound, Figures, millis, rounded};
use super::sample::{Sample, Shape};
use super::tools::{self, Misfire};
use crate::task::Result;

/// On each side of the guard.
const RUNS: u32 = 200;

pub fn rerun(misfire: &Misfire, figures: &mut Figures) -> Result {
    let sample = Sample::checks(Shape::Guarded, 1)?;
    misfire.prove(&sample, &[], 1)?;
    let binary = sample.test_binary()?;
    let ours = |runs: u32| {
        tools::time(&mut misfire.command(&sample, runs, &["--jobs", "1"])).map(|(time, _)| time)
    };
    // In turns, so that a change of load meets both.
    let rounds = (0..7).map(|_| {
        Ok((
            ours(RUNS + 2)?.saturating_sub(ours(2)?),
            directly(&sample, &binary)?,
        ))
    });
    let (ours, directly): (Vec<_>, Vec<_>) = rounds.collect::<Result<_>>()?;
    let [ours, directly] = [ours, directly].map(|times| tools::median(times) / (2 * RUNS));
    let measure = format!(
        "One more run of a test ({}) against its binary run directly ({})",
        millis(ours),
        millis(directly)
    );
    figures.check(
        measure,
        ours.div_duration_f64(directly),
        Bound::AtMost(1.5),
        "×",
    );
    Ok(())
}

/// One run of a sample's first test, with no misfire around it.
pub fn direct_run(sample: &Sample) -> Result<Duration> {
    let binary = sample.test_binary()?;
    let rounds = (0..3).map(|_| directly(sample, &binary));
    Ok(tools::median(rounds.collect::<Result<_>>()?) / (2 * RUNS))
}

fn directly(sample: &Sample, binary: &Path) -> Result<Duration> {
    let started = Instant::now();
    for revert in ["", "check-0"].repeat(RUNS as usize) {
        let mut test = sample.command(binary);
        test.args(["--exact", "refuses_0", "--test-threads=1", "--nocapture"]);
        let output = test.env("MISFIRE_REVERT", revert).output()?;
        if output.status.success() != revert.is_empty() {
            return Err("the sample's test does not follow its guard".into());
        }
    }
    Ok(started.elapsed())
}

pub fn point(figures: &mut Figures) -> Result {
    let mut cargo = Sample::points()?.command("cargo");
    let (_, said) = tools::time(cargo.args(["run", "--quiet", "--release"]))?;
    let (ours, theirs) = said.trim().split_once(' ').ok_or("expected two times")?;
    let (ours, theirs): (f64, f64) = (ours.parse()?, theirs.parse()?);
    let measure = format!(
        "The fail crate's point ({} ns) against an armed point that nobody asked for ({} ns)",
        rounded(theirs),
        rounded(ours)
    );
    figures.check(measure, theirs / ours, Bound::AtLeast(5.0), "×");
    Ok(())
}
