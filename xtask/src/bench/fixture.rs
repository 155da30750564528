//! What a fixture costs: its start beside `true`, and its memory in a flood.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use misfire_process::{End, Launch, Limits};

use crate::task::{self, Result};

const STARTS: usize = 2000;
const MOST_TIMES_TRUE: f64 = 2.0;
const FLOOD: &str = "on start: flood stderr 1GiB";
const FLOOD_BYTES: u64 = 1 << 30;
const MOST_MIB: f64 = 32.0;

pub fn run(_: &[String]) -> Result {
    let misfire = task::build_misfire("release")?;
    let [floor, fixture] = median_lives([
        "/bin/true".into(),
        make(&misfire, "quick", "on start: exit 0")?,
    ])?;
    let ratio = fixture.as_secs_f64() / floor.as_secs_f64();
    println!(
        "start and exit, median of {STARTS}: {} µs, which is {ratio:.2} times /bin/true ({} µs)",
        fixture.as_micros(),
        floor.as_micros(),
    );

    let flooder = make(&misfire, "flooder", FLOOD)?;
    let peaks = [peak_of_fixture(&flooder)?, peak_of_run(&misfire)?];
    let [fixture, run] = peaks.map(|bytes| bytes as f64 / f64::from(1 << 20));
    println!("peak memory in a 1 GiB flood: fixture {fixture:.1} MiB, misfire run {run:.1} MiB");

    if ratio > MOST_TIMES_TRUE || fixture.max(run) >= MOST_MIB {
        return Err(format!("the targets are {MOST_TIMES_TRUE} times, and {MOST_MIB} MiB").into());
    }
    Ok(())
}

fn make(misfire: &Path, name: &str, plan: &str) -> Result<PathBuf> {
    let path = task::root().join("target/bench/fixtures").join(name);
    let mut command = Command::new(misfire);
    command.arg("fixture").arg(&path).args(["--plan", plan]);
    task::execute(command.stdout(Stdio::null()))?;
    Ok(path)
}

/// The programs take turns, so that a change in the machine's load falls on both.
fn median_lives(programs: [PathBuf; 2]) -> Result<[Duration; 2]> {
    let mut lives = [const { Vec::new() }; 2];
    for _ in 0..STARTS {
        for (program, lives) in programs.iter().zip(&mut lives) {
            let mut command = Command::new(program);
            // Cargo's library path would make the loader search, for both.
            command.env_remove("LD_LIBRARY_PATH");
            let started = Instant::now();
            task::execute(&mut command)?;
            lives.push(started.elapsed());
        }
    }
    Ok(lives.map(|mut lives| *lives.select_nth_unstable(STARTS / 2).1))
}

/// Read once the flood is over, while the fixture waits for the end of its stdin.
fn peak_of_fixture(fixture: &Path) -> Result<u64> {
    let mut command = Command::new(fixture);
    let mut child = command
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let stderr = child.stderr.take().ok_or("no stderr")?;
    let flooded = io::copy(&mut stderr.take(FLOOD_BYTES), &mut io::sink());
    let status = fs::read_to_string(format!("/proc/{}/status", child.id()));
    child.wait()?;
    if flooded? != FLOOD_BYTES {
        return Err("the flood ended early".into());
    }
    let kib = status?.lines().find_map(|line| {
        let size = line.strip_prefix("VmHWM:")?.strip_suffix("kB")?;
        size.trim().parse::<u64>().ok()
    });
    Ok(kib.ok_or("the kernel does not tell a process's peak memory")? << 10)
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
