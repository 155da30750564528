//! Compares the specs of the reference cases with their twins: the same tests with no order and a
//! real clock.

use std::time::Duration;

use misfire_process::Backend;

use super::context::Context;
use super::measure::median;
use crate::cases::{Guard, Ran, Specs};
use crate::load::cores;
use crate::task::Result;

const SPEC_RUNS: usize = 50;
const TWIN_RUNS: usize = 200;
/// A test that takes this long mostly waits. It gets fewer runs, all at the same time.
const SLOW: Duration = Duration::from_secs(1);
const SLOW_RUNS: usize = 10;
const TIMED_RUNS: usize = 9;

pub fn run(context: &Context) -> Result {
    Backend::current().require_rest()?;
    let specs = Specs::build(&context.checkout)?;
    println!("| Case | Guard | Spec fails | Twin fails | Spec's run | Twin's run |");
    println!("|---|---|--:|--:|--:|--:|");
    for guard in Guard::all() {
        let Some(twin) = guard.twin else { continue };
        let spec = Measured::of(&specs, guard.spec, guard.name, SPEC_RUNS)?;
        let twin = Measured::of(&specs, twin, guard.name, TWIN_RUNS)?;
        let (case, _) = guard.spec.split_once("::").unwrap_or_default();
        println!(
            "| {} | `{}` | {} | {} | {} | {} |",
            case.replace('_', " "),
            guard.name,
            spec.failures,
            twin.failures,
            spec.times,
            twin.times
        );
    }
    println!(
        "\nFailures are with the guard reverted. Times are medians of a whole test process, \
         intact / reverted, in a debug build on {} cores.",
        cores()
    );
    Ok(())
}

struct Measured {
    failures: String,
    times: String,
}

impl Measured {
    fn of(specs: &Specs, test: &str, guard: &str, runs: usize) -> Result<Self> {
        let mut intact = specs.repeat(test, "", 1, 1)?;
        let reverted = if intact[0].took >= SLOW {
            specs.repeat(test, guard, SLOW_RUNS, SLOW_RUNS)?
        } else {
            intact.extend(specs.repeat(test, "", TIMED_RUNS - 1, 1)?);
            repeat(specs, test, guard, runs)?
        };
        // An inconclusive run does not count as a failure.
        let verdict = format!("{test} failed: ");
        let count_failures = |runs: &[Ran]| {
            runs.iter()
                .filter(|ran| ran.output.contains(&verdict))
                .count()
        };
        let mut failures = format!("{} of {}", count_failures(&reverted), reverted.len());
        if let false_alarms @ 1.. = count_failures(&intact) {
            failures += &format!(", and {false_alarms} of {} intact", intact.len());
        }
        Ok(Self {
            failures,
            times: format!("{} / {}", median_time(&intact), median_time(&reverted)),
        })
    }
}

/// For a test that is quick intact, and may be slow without its guard.
fn repeat(specs: &Specs, test: &str, revert: &str, runs: usize) -> Result<Vec<Ran>> {
    let mut done = specs.repeat(test, revert, 1, 1)?;
    let (more, jobs) = match done[0].took >= SLOW {
        true => (runs.min(SLOW_RUNS) - 1, SLOW_RUNS),
        false => (runs - 1, 1),
    };
    done.extend(specs.repeat(test, revert, more, jobs)?);
    Ok(done)
}

fn median_time(runs: &[Ran]) -> String {
    match median(runs.iter().map(|ran| ran.took)) {
        time if time >= SLOW => format!("{:.1} s", time.as_secs_f64()),
        time => format!("{} ms", time.as_millis()),
    }
}
