//! What a fixture costs: its start time compared with `true`, and its memory in a flood.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use misfire_process::{End, Launch, Limits};

use super::context::Context;
use super::measure::{mebibytes, median, millis, ratio};
use crate::sys;
use crate::task::{self, Result};

const STARTS: usize = 2000;
const FLOOD: &str = "on start: flood stderr 1GiB";
const FLOOD_BYTES: u64 = 1 << 30;

pub fn run(context: &Context) -> Result {
    let misfire = context.checkout.build_misfire("release")?;
    // A fixture is a hard link, so it must be on the same file system as the binary.
    let make = |name: &str, plan: &str| {
        let path = context.checkout.target.join("bench/fixtures").join(name);
        let mut command = Command::new(&misfire);
        task::output(command.arg("fixture").arg(&path).args(["--plan", plan])).map(|_| path)
    };

    let [floor, fixture] =
        median_run_times(["/bin/true".into(), make("quick", "on start: exit 0")?])?;
    println!(
        "start and exit, median of {STARTS}: {}, which is {} /bin/true ({})",
        millis(fixture),
        ratio(fixture, floor),
        millis(floor),
    );
    println!(
        "peak memory in a 1 GiB flood: fixture {}, misfire run {}",
        mebibytes(peak_of_fixture(&make("flooder", FLOOD)?)?),
        mebibytes(peak_of_run(&misfire)?),
    );
    Ok(())
}

/// The programs alternate, so that a change of load affects both.
fn median_run_times(programs: [PathBuf; 2]) -> Result<[Duration; 2]> {
    let mut times = [const { Vec::new() }; 2];
    for _ in 0..STARTS {
        for (program, times) in programs.iter().zip(&mut times) {
            let mut command = Command::new(program);
            // With cargo's library path, the loader would search more folders for both.
            command.env_remove("LD_LIBRARY_PATH");
            let started = Instant::now();
            task::execute(&mut command)?;
            times.push(started.elapsed());
        }
    }
    Ok(times.map(median))
}

/// Measured after the flood, while the fixture waits for the end of its stdin.
fn peak_of_fixture(fixture: &Path) -> Result<u64> {
    let mut command = Command::new(fixture);
    let mut child = command
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let stderr = child.stderr.take().ok_or("no stderr")?;
    let flooded = io::copy(&mut stderr.take(FLOOD_BYTES), &mut io::sink());
    let peak = sys::peak_memory(child.id());
    child.wait()?;
    if flooded? != FLOOD_BYTES {
        return Err("the flood ended early".into());
    }
    Ok(peak?)
}

fn peak_of_run(misfire: &Path) -> Result<u64> {
    let mut launch = Launch::new(misfire);
    launch.args([
        "run",
        "--json",
        "--timeout",
        "10m",
        "--plan",
        FLOOD,
        "--",
        "{}",
    ]);
    let outcome = misfire_process::run(&launch, &Limits::default())?;
    if outcome.end != End::Clean {
        return Err(format!("misfire run ended with {}: {}", outcome.end, outcome.stdout).into());
    }
    Ok(outcome.peak_memory.ok_or("no peak memory was reported")?)
}
