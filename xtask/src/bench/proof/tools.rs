//! Each tool's command line, timed, with a check that it really judged its mutants.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::sample::Sample;
use crate::task::{self, Result};

const ROUNDS: usize = 5;

pub struct Timed {
    pub whole: Duration,
    pub mutants: usize,
}

impl Timed {
    /// Fails unless there were mutants, and `is_caught` holds for all.
    fn of(whole: Duration, mutants: &[&Value], is_caught: impl Fn(&Value) -> bool) -> Result<Self> {
        match mutants.iter().find(|mutant| !is_caught(mutant)) {
            Some(missed) => {
                Err(format!("every mutant should be caught, but not so {missed}").into())
            }
            None if mutants.is_empty() => Err("no mutant was judged".into()),
            None => Ok(Self {
                whole,
                mutants: mutants.len(),
            }),
        }
    }

    pub fn each(&self) -> Duration {
        self.whole / self.mutants as u32
    }
}

impl fmt::Display for Timed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", millis(self.each()), self.mutants)
    }
}

pub struct Misfire(PathBuf);

impl Misfire {
    pub fn build() -> Result<Self> {
        task::build_misfire("release").map(Self)
    }

    pub fn command(&self, sample: &Sample, runs: u32, args: &[&str]) -> Command {
        let mut command = sample.command(&self.0);
        command
            .args(["prove", "--json", "--runs", &runs.to_string()])
            .args(args);
        command
    }

    pub fn prove(&self, sample: &Sample, args: &[&str]) -> Result<Timed> {
        let (whole, report) = warm(ROUNDS, &mut self.command(sample, 1, args))?;
        let report: Value = serde_json::from_str(&report)?;
        Timed::of(whole, &items(&report["guards"]), |guard| {
            guard["verdict"] == "pinned"
        })
    }
}

pub struct Gamma(PathBuf);

impl Gamma {
    pub fn install() -> Result<Self> {
        install("cargo-gamma", "0.4").map(Self)
    }

    pub fn run(&self, sample: &Sample) -> Result<Timed> {
        self.run_rounds(sample, 3)
    }

    pub fn run_once_warm(&self, sample: &Sample) -> Result<Timed> {
        self.run_rounds(sample, 1)
    }

    fn run_rounds(&self, sample: &Sample, rounds: usize) -> Result<Timed> {
        let artifacts = sample.dir.join("target/gamma-artifacts");
        let mut command = sample.command(&self.0);
        command.args([
            "gamma",
            "run",
            "--memory",
            "off",
            "--no-relaunch",
            "--mutators",
            "relational.eq_to_ne",
        ]);
        let (whole, _) = warm(rounds, command.arg("--artifact-dir").arg(&artifacts))?;
        let report: Value =
            serde_json::from_slice(&std::fs::read(artifacts.join("gamma-report.json"))?)?;
        let files = report["files"]
            .as_object()
            .into_iter()
            .flat_map(|files| files.values());
        let mutants: Vec<_> = files.flat_map(|file| items(&file["mutants"])).collect();
        // It files a mutant that it gave up waiting for under "Survived", with the reason.
        Timed::of(whole, &mutants, |mutant| {
            mutant["status"] == "Killed"
                || mutant["status"] == "Timeout"
                || mutant["statusReason"].is_string()
        })
    }
}

pub struct Mutants(PathBuf);

impl Mutants {
    pub fn install() -> Result<Self> {
        install("cargo-mutants", "27.1").map(Self)
    }

    /// Tries one in `stride` of the mutants, in place, which is its way to a warm target folder.
    pub fn run(&self, sample: &Sample, stride: usize) -> Result<Timed> {
        time(sample.command("cargo").args(["test", "--no-run"]))?;
        let mut command = sample.command(&self.0);
        command.args([
            "mutants",
            "--in-place",
            "--re",
            "replace == with !=",
            "--shard",
            &format!("0/{stride}"),
        ]);
        let started = Instant::now();
        // A timeout makes its exit code 3, so the outcomes decide.
        let output = command.output()?;
        let whole = started.elapsed();
        if !matches!(output.status.code(), Some(0 | 3)) {
            return Err(failure(&command, &output).into());
        }
        let report: Value = serde_json::from_slice(&std::fs::read(
            sample.dir.join("mutants.out/outcomes.json"),
        )?)?;
        let mut mutants = items(&report["outcomes"]);
        mutants.retain(|outcome| outcome["scenario"] != "Baseline");
        Timed::of(whole, &mutants, |outcome| {
            outcome["summary"] == "CaughtMutant" || outcome["summary"] == "Timeout"
        })
    }
}

/// Where the benchmarks keep their crates and the peers.
pub fn home() -> PathBuf {
    task::root().join("target/bench")
}

/// The peer on the path if it has this version, or else one from the registry.
fn install(name: &str, version: &str) -> Result<PathBuf> {
    let ours = home().join("tools/bin").join(name);
    let subcommand = name.trim_start_matches("cargo-");
    let fits = |program: &PathBuf| {
        time(Command::new(program).args([subcommand, "--version"]))
            .is_ok_and(|(_, said)| said.contains(&format!(" {version}.")))
    };
    if let Some(found) = [name.into(), ours.clone()].into_iter().find(fits) {
        return Ok(found);
    }
    let install = [
        "install",
        "--locked",
        name,
        "--version",
        &format!("~{version}"),
        "--root",
    ];
    task::execute(task::cargo().args(install).arg(home().join("tools")))?;
    Ok(ours)
}

/// The median time and the last output of `rounds` runs, after those that warm every cache.
fn warm(rounds: usize, command: &mut Command) -> Result<(Duration, String)> {
    for _ in 0..rounds.min(2) {
        time(command)?;
    }
    let (times, mut outputs): (Vec<_>, Vec<_>) =
        (0..rounds).map(|_| time(command)).collect::<Result<_>>()?;
    Ok((median(times), outputs.pop().unwrap_or_default()))
}

/// How long `command` took, and its stdout. It must succeed.
pub fn time(command: &mut Command) -> Result<(Duration, String)> {
    let started = Instant::now();
    let output = command.output()?;
    let elapsed = started.elapsed();
    if !output.status.success() {
        return Err(failure(command, &output).into());
    }
    Ok((elapsed, String::from_utf8(output.stdout)?))
}

fn failure(command: &Command, output: &std::process::Output) -> String {
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    format!("{command:?} failed ({})\n{stdout}{stderr}", output.status)
}

fn items(list: &Value) -> Vec<&Value> {
    list.as_array().into_iter().flatten().collect()
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

pub fn millis(time: Duration) -> String {
    let millis = time.as_secs_f64() * 1e3;
    format!(
        "{millis:.*} ms",
        if millis < 10.0 {
            2
        } else {
            usize::from(millis < 100.0)
        }
    )
}
