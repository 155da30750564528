//! The reference cases: their guards, their test binary, and `cargo xtask prove`.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::load;
use crate::task::{self, Result};

const PACKAGE: &str = "misfire-tests";
const TARGET: &str = "cases";

/// A row of `tests/guards.txt`.
pub struct Guard {
    pub name: &'static str,
    pub spec: &'static str,
    /// The same test, left to chance.
    pub twin: Option<&'static str>,
}

impl Guard {
    pub fn all() -> Vec<Self> {
        let rows = include_str!("../../tests/guards.txt").lines();
        let parse = |row: &'static str| {
            let mut words = row.split_whitespace();
            Some(Self {
                name: words.next()?,
                spec: words.next()?,
                twin: words.next(),
            })
        };
        rows.filter(|row| !row.starts_with('#'))
            .filter_map(parse)
            .collect()
    }

    /// The test that passes only if the spec fails without this guard, for the reason that it gives.
    pub fn claim(&self) -> String {
        format!(
            "{}::fails_without_{}",
            self.spec,
            self.name.replace('-', "_")
        )
    }
}

/// Proves the guards by name, so that one which has left the source is an error too.
pub fn prove(args: &[String]) -> Result {
    let mut cargo = task::cargo();
    cargo.args([
        "run",
        "--quiet",
        "--package=cargo-misfire",
        "--bin=misfire",
        "--",
    ]);
    cargo.args(["prove", "--package", PACKAGE, "--test", TARGET]);
    // Each run of a search is dozens of runs, and other specs pin its guards. The rest reach none.
    cargo.args(["--skip=::search_", "--skip=reports::", "--skip=cookbook::"]);
    if !args.iter().any(|arg| arg.starts_with("--guard")) {
        cargo.args(
            Guard::all()
                .iter()
                .map(|guard| format!("--guard={}", guard.name)),
        );
    }
    task::execute(cargo.args(args))
}

/// The test binary, which is run without cargo.
pub struct Specs(PathBuf);

/// One run of one test.
pub struct Ran {
    pub passed: bool,
    pub took: Duration,
    pub output: String,
}

impl Specs {
    pub fn build() -> Result<Self> {
        let built = task::cargo()
            .args(["test", "--no-run", "--package", PACKAGE, "--test", TARGET])
            .arg("--message-format=json-render-diagnostics")
            .stderr(Stdio::inherit())
            .output()?;
        let executable = |line: &str| {
            let message: serde_json::Value = serde_json::from_str(line).ok()?;
            let path = message["executable"].as_str()?;
            (message["target"]["name"] == TARGET).then(|| Self(path.into()))
        };
        let found = String::from_utf8_lossy(&built.stdout)
            .lines()
            .find_map(executable);
        Ok(found.ok_or("the reference cases did not build")?)
    }

    /// The tests that are not ignored.
    pub fn list(&self) -> Result<Vec<String>> {
        let list = |flags: &[&str]| -> Result<Vec<String>> {
            let listed = self.command().arg("--list").args(flags).output()?.stdout;
            let listed = String::from_utf8(listed)?;
            let names = listed
                .lines()
                .filter_map(|line| line.strip_suffix(": test"));
            Ok(names.map(str::to_owned).collect())
        };
        let (mut tests, ignored) = (list(&[])?, list(&["--ignored"])?);
        tests.retain(|test| !ignored.contains(test));
        Ok(tests)
    }

    /// Runs a test `runs` times, `jobs` at once, with the guards in `revert` reverted.
    pub fn repeat(&self, test: &str, revert: &str, runs: usize, jobs: usize) -> Result<Vec<Ran>> {
        load::repeat(runs, jobs, || self.run(test, revert))
    }

    fn run(&self, test: &str, revert: &str) -> Result<Ran> {
        let began = Instant::now();
        let output = self
            .command()
            .args([test, "--exact", "--include-ignored", "--test-threads=1"])
            .env("MISFIRE_REVERT", revert)
            .output()?;
        let ran = Ran {
            passed: output.status.success(),
            took: began.elapsed(),
            output: String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        };
        if !ran.output.contains("running 1 test") {
            return Err(format!("there is no test {test}: mend tests/guards.txt").into());
        }
        Ok(ran)
    }

    /// As cargo would start it, but never rewriting a snapshot.
    fn command(&self) -> Command {
        let mut command = Command::new(&self.0);
        command
            .current_dir(task::root().join("tests"))
            .env("CARGO_PKG_NAME", PACKAGE)
            .env("INSTA_UPDATE", "no")
            .env("RUST_BACKTRACE", "0");
        command
    }
}
