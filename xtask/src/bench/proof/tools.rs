//! Each tool's command line, timed, with a check that it really judged its mutants.

use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::sample::Sample;
use crate::task::{self, Result};

/// Which part of a sample the peers mutate and test.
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

    /// The report is more than a pipe holds, so its first byte finds the runner done, yet alive.
    pub fn peak_mib(&self, sample: &Sample) -> Result<f64> {
        let mut child = self
            .command(sample, 1, &[])
            .stdout(Stdio::piped())
            .spawn()?;
        let mut report = child.stdout.take().ok_or("no stdout")?;
        report.read_exact(&mut [0])?;
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()));
        drop(report);
        child.wait()?;
        let status = status?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix(" kB"));
        Ok(peak
            .ok_or("/proc does not tell the peak")?
            .trim()
            .parse::<f64>()?
            / 1024.0)
    }

    pub fn prove(&self, sample: &Sample, args: &[&str], rounds: usize) -> Result<Timed> {
        let mut command = self.command(sample, 1, args);
        // A build is remembered only if its files were written a moment before it began.
        time(&mut command)?;
        time(&mut command)?;
        let (whole, report) = median_of(rounds, &mut command)?;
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

    pub fn run(&self, sample: &Sample, scope: &Scope, rounds: usize) -> Result<Timed> {
        let artifacts = sample.dir.join("target/gamma-artifacts");
        let command = |more: &[&str]| {
            let mut command = sample.command(&self.0);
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
        // This run builds, and learns which test kills which mutant. It need not wait out a hang.
        time(&mut command(&["--minimum-test-timeout", "2"]))?;
        let (whole, _) = median_of(rounds, &mut command(&[]))?;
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

    /// Tries `wanted` of the `total` mutants: each takes about as long as any other. Its baseline is
    /// left out, since so few mutants would have to bear it.
    pub fn some(
        &self,
        sample: &Sample,
        scope: &Scope,
        total: usize,
        wanted: usize,
    ) -> Result<Timed> {
        let shard = format!("0/{}", total.div_ceil(wanted));
        self.run(
            sample,
            scope,
            &["--shard", &shard, "--baseline", "skip", "--timeout", "60"],
        )
    }

    pub fn all(&self, sample: &Sample) -> Result<Timed> {
        self.run(sample, &Scope::WHOLE, &[])
    }

    /// In place, which is its way to a warm target folder.
    fn run(&self, sample: &Sample, scope: &Scope, more: &[&str]) -> Result<Timed> {
        let package = scope
            .flags
            .chunks(2)
            .filter(|flag| flag[0] == "--package")
            .flatten();
        time(
            sample
                .command("cargo")
                .args(["test", "--no-run"])
                .args(package),
        )?;
        let mut command = sample.command(&self.0);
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

/// Where the peers and the generated crates are kept: outside the checkout, as a user's crate is.
pub fn home() -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    cache
        .unwrap_or_else(std::env::temp_dir)
        .join("misfire-bench")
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

/// The median time and the last output of `rounds` runs.
fn median_of(rounds: usize, command: &mut Command) -> Result<(Duration, String)> {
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
