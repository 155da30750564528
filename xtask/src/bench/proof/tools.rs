//! Each tool's command line, timed, with a check that it really judged its mutants.

use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::bench::context::{Project, cache};
use crate::bench::measure::{median, time};
use crate::sys;
use crate::task::{self, Checkout, Result, items};

/// Which part of a project the peers mutate and test.
pub struct Scope {
    pub flags: &'static [&'static str],
    pub test_args: &'static [&'static str],
}

impl Scope {
    pub const WHOLE: Self = Self {
        flags: &[],
        test_args: &[],
    };
}

#[derive(Clone, Copy)]
pub struct Timed {
    pub whole: Duration,
    pub mutants: usize,
}

impl Timed {
    /// Fails unless there were mutants, and `is_caught` is true for all.
    fn of(whole: Duration, mutants: &[&Value], is_caught: impl Fn(&Value) -> bool) -> Result<Self> {
        match mutants.iter().find(|mutant| !is_caught(mutant)) {
            Some(missed) => Err(format!("this mutant was not caught: {missed}").into()),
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

pub struct Misfire(PathBuf);

impl Misfire {
    pub fn build(checkout: &Checkout) -> Result<Self> {
        checkout.build_misfire("release").map(Self)
    }

    pub fn command(&self, project: &Project, runs: u32, args: &[&str]) -> Command {
        let mut command = project.command(&self.0);
        command
            .args(["prove", "--json", "--runs", &runs.to_string()])
            .args(args);
        command
    }

    /// The report is larger than a pipe's buffer. So when its first byte arrives, misfire has
    /// finished its work but is still running.
    pub fn peak_memory(&self, project: &Project) -> Result<u64> {
        let mut child = self
            .command(project, 1, &[])
            .stdout(Stdio::piped())
            .spawn()?;
        let mut report = child.stdout.take().ok_or("no stdout")?;
        report.read_exact(&mut [0])?;
        let peak = sys::peak_memory(child.id());
        drop(report);
        child.wait()?;
        Ok(peak?)
    }

    pub fn prove(&self, project: &Project, args: &[&str], rounds: usize) -> Result<Timed> {
        let mut command = self.command(project, 1, args);
        // Two runs warm the cache: misfire does not cache a build whose files have only just changed.
        time(&mut command)?;
        time(&mut command)?;
        let (whole, report) = repeat_timed(rounds, &mut command)?;
        let report: Value = serde_json::from_str(&report)?;
        Timed::of(whole, &Vec::from_iter(items(&report["guards"])), |guard| {
            guard["verdict"] == "pinned"
        })
    }
}

pub struct Gamma(PathBuf);

impl Gamma {
    pub fn install() -> Result<Self> {
        install("cargo-gamma", "0.4").map(Self)
    }

    pub fn run(&self, project: &Project, scope: &Scope, rounds: usize) -> Result<Timed> {
        let artifacts = project.dir.join("target/gamma-artifacts");
        let command = |more: &[&str]| {
            let mut command = project.command(&self.0);
            command.args(["gamma", "run", "--memory", "off", "--no-relaunch"]);
            command
                .args(["--mutators", "relational.eq_to_ne", "--artifact-dir"])
                .arg(&artifacts);
            command
                .args(more)
                .args(scope.flags)
                .arg("--")
                .args(scope.test_args);
            command
        };
        // This run builds, and learns which test kills which mutant. A short timeout is enough.
        time(&mut command(&["--minimum-test-timeout", "2"]))?;
        let (whole, _) = repeat_timed(rounds, &mut command(&[]))?;
        let report: Value =
            serde_json::from_slice(&std::fs::read(artifacts.join("gamma-report.json"))?)?;
        let files = report["files"]
            .as_object()
            .into_iter()
            .flat_map(|files| files.values());
        let mutants: Vec<_> = files.flat_map(|file| items(&file["mutants"])).collect();
        // A mutant that timed out has the status "Survived", with a reason.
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

    /// Tries `wanted` of the `total` mutants, since each takes about the same time. The baseline is
    /// skipped, because its cost would be divided among too few mutants.
    pub fn some(
        &self,
        project: &Project,
        scope: &Scope,
        total: usize,
        wanted: usize,
    ) -> Result<Timed> {
        let shard = format!("0/{}", total.div_ceil(wanted));
        self.run(
            project,
            scope,
            &["--shard", &shard, "--baseline", "skip", "--timeout", "60"],
        )
    }

    pub fn all(&self, project: &Project) -> Result<Timed> {
        self.run(project, &Scope::WHOLE, &[])
    }

    /// Runs in place, so that it can reuse the target folder.
    fn run(&self, project: &Project, scope: &Scope, more: &[&str]) -> Result<Timed> {
        let package = scope
            .flags
            .chunks(2)
            .filter(|flag| flag[0] == "--package")
            .flatten();
        time(
            project
                .command("cargo")
                .args(["test", "--no-run"])
                .args(package),
        )?;
        let mut command = project.command(&self.0);
        command.args(["mutants", "--in-place", "--re", "replace == with !="]);
        command
            .args(more)
            .args(scope.flags)
            .args(["--", "--"])
            .args(scope.test_args);
        let started = Instant::now();
        // A timeout makes its exit code 3, so the outcomes decide.
        let output = command.output()?;
        let whole = started.elapsed();
        if !matches!(output.status.code(), Some(0 | 3)) {
            return Err(task::describe_failure(&command, &output).into());
        }
        let report: Value = serde_json::from_slice(&std::fs::read(
            project.dir.join("mutants.out/outcomes.json"),
        )?)?;
        let mut mutants = Vec::from_iter(items(&report["outcomes"]));
        mutants.retain(|outcome| outcome["scenario"] != "Baseline");
        Timed::of(whole, &mutants, |outcome| {
            outcome["summary"] == "CaughtMutant" || outcome["summary"] == "Timeout"
        })
    }
}

/// The peer on the path if it has this version, or else one from the registry.
fn install(name: &str, version: &str) -> Result<PathBuf> {
    let ours = cache().join("tools/bin").join(name);
    let subcommand = name.trim_start_matches("cargo-");
    let has_version = |program: &PathBuf| {
        time(Command::new(program).args([subcommand, "--version"]))
            .is_ok_and(|(_, stdout)| stdout.contains(&format!(" {version}.")))
    };
    if let Some(found) = [name.into(), ours.clone()].into_iter().find(has_version) {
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
    task::execute(task::cargo().args(install).arg(cache().join("tools")))?;
    Ok(ours)
}

/// The median time and the last output of `rounds` runs.
fn repeat_timed(rounds: usize, command: &mut Command) -> Result<(Duration, String)> {
    let (times, mut outputs): (Vec<_>, Vec<_>) =
        (0..rounds).map(|_| time(command)).collect::<Result<_>>()?;
    Ok((median(times), outputs.pop().unwrap_or_default()))
}
