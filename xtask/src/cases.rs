//! The reference cases: their guards, their test binary, and `cargo xtask prove`.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::load;
use crate::task::{self, Checkout, Result};

const PACKAGE: &str = "misfire-tests";
const TARGET: &str = "cases";

/// A row of `tests/guards.txt`.
pub struct Guard {
    pub name: &'static str,
    pub spec: &'static str,
    /// The same test with no order and a real clock.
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

/// Proves the guards by name, so that a guard that is missing from the source is an error.
pub fn prove(args: &[String]) -> Result {
    let mut misfire = Command::new(Checkout::this().build_misfire("dev")?);
    misfire.current_dir(task::root());
    misfire.args(["prove", "--workspace", "--test", TARGET]);
    // A search runs its body dozens of times, and other specs pin its guards. The report and
    // cookbook tests reach no guard.
    misfire.args(["--skip=::search_", "--skip=reports::", "--skip=cookbook::"]);
    if !args.iter().any(|arg| arg.starts_with("--guard")) {
        misfire.args(
            Guard::all()
                .iter()
                .map(|guard| format!("--guard={}", guard.name)),
        );
    }
    task::execute(misfire.args(args))
}

/// The test binary, which is run without cargo.
pub struct Specs {
    binary: PathBuf,
    folder: PathBuf,
}

/// One run of one test.
pub struct Ran {
    pub passed: bool,
    pub took: Duration,
    pub output: String,
}

impl Specs {
    pub fn build(checkout: &Checkout) -> Result<Self> {
        Ok(Self {
            binary: task::build_test(checkout.cargo(), &["--package", PACKAGE, "--test", TARGET])?,
            folder: checkout.root.join("tests"),
        })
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
            return Err(format!("there is no test {test}: fix tests/guards.txt").into());
        }
        Ok(ran)
    }

    /// As cargo would start it, but never rewriting a snapshot.
    fn command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .current_dir(&self.folder)
            .env("CARGO_PKG_NAME", PACKAGE)
            .env("INSTA_UPDATE", "no")
            .env("RUST_BACKTRACE", "0");
        command
    }
}
