//! The cost of one more test run and of one point, each compared with the least possible cost.

use std::path::Path;
use std::time::{Duration, Instant};

use super::figures::Figures;
use super::samples::{self, Shape};
use super::tools::Misfire;
use crate::bench::context::{Context, Project};
use crate::bench::measure::{median, median_of, millis, ratio, rounded, time};
use crate::task::{self, Result};

/// The number of intact runs, and also of reverted runs.
const RUNS: u32 = 200;

pub fn rerun(context: &Context, misfire: &Misfire, figures: &mut Figures) -> Result {
    let project = samples::checks(context, Shape::Guarded, 1)?;
    misfire.prove(&project, &[], 1)?;
    let binary = project.build_test(&[])?;
    let ours =
        |runs| time(&mut misfire.command(&project, runs, &["--jobs", "1"])).map(|(time, _)| time);
    // They alternate, so that a change of load affects both.
    let rounds = (0..7).map(|_| {
        Ok((
            ours(RUNS + 2)?.saturating_sub(ours(2)?),
            run_directly(&project, &binary)?,
        ))
    });
    let (ours, direct): (Vec<_>, Vec<_>) = rounds.collect::<Result<_>>()?;
    let [ours, direct] = [ours, direct].map(|times| median(times) / (2 * RUNS));
    let measure = format!(
        "One more run of a test ({}) against its binary run directly ({})",
        millis(ours),
        millis(direct)
    );
    figures.add(&measure, &ratio(ours, direct));
    Ok(())
}

/// The time of one run of a project's first test, without misfire.
pub fn direct_run(project: &Project) -> Result<Duration> {
    let binary = project.build_test(&[])?;
    Ok(median_of(3, || run_directly(project, &binary))? / (2 * RUNS))
}

fn run_directly(project: &Project, binary: &Path) -> Result<Duration> {
    let started = Instant::now();
    for revert in ["", "check-0"].repeat(RUNS as usize) {
        let mut test = project.command(binary);
        test.args(["--exact", "refuses_0", "--test-threads=1", "--nocapture"]);
        let output = test.env("MISFIRE_REVERT", revert).output()?;
        if output.status.success() != revert.is_empty() {
            return Err("the generated test must pass with its guard, and fail without it".into());
        }
    }
    Ok(started.elapsed())
}

pub fn point(context: &Context, figures: &mut Figures) -> Result {
    let mut cargo = samples::points(context)?.command("cargo");
    cargo.args(["run", "--quiet", "--release"]);
    let stdout = task::output(cargo.args(context.with_peers.then_some("--features=fail")))?;
    let nanos = stdout
        .lines()
        .map(str::parse)
        .collect::<std::result::Result<Vec<f64>, _>>()?;
    match nanos[..] {
        [ours] => figures.add(
            "An armed point that no test uses",
            &format!("{} ns", rounded(ours)),
        ),
        [ours, theirs] => {
            let measure = format!(
                "The fail crate's point ({} ns) against an armed point that no test uses ({} ns)",
                rounded(theirs),
                rounded(ours)
            );
            figures.add(&measure, &format!("{}×", rounded(theirs / ours)));
        }
        _ => return Err(format!("expected one or two times, found {stdout:?}").into()),
    }
    Ok(())
}
