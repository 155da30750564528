//! The tests in a test binary, and how to run one alone.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::exec::{FIRST_RUN_TIMEOUT, Protocol, Runner, TestCommand, Tool};
use crate::report::TestId;
use crate::text::shell_quote;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestBinary {
    pub package: String,
    /// Cargo's name for it; as in `bin/NAME` when another target of the package has that name too.
    pub target: String,
    /// The crate's root file.
    pub source: PathBuf,
    pub executable: PathBuf,
    /// The `runner` of cargo's configuration, if any.
    pub runner: Vec<OsString>,
    pub cwd: PathBuf,
    pub env: Arc<[(OsString, OsString)]>,
    /// False for `harness = false`.
    pub harness: bool,
    /// The `cargo test …` that runs it.
    pub cargo_command: String,
}

/// A test, as its binary lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    pub ignored: bool,
    /// The binary has no tests to choose from: its `main` is the test.
    pub whole_binary: bool,
}

#[derive(Clone, Debug)]
pub struct TestCase {
    pub id: TestId,
    pub binary: Arc<TestBinary>,
    pub ignored: bool,
    pub whole_binary: bool,
    /// The names of the tests that were generated for this spec's `fails_without`.
    pub claims: Vec<String>,
}

impl TestBinary {
    pub fn list(&self, runner: &Runner) -> Result<Vec<Listed>> {
        let list = |more: &[&str]| {
            let (program, args) =
                self.command(["--list", "--format", "terse"].iter().chain(more).copied());
            let mut tool = Tool::new(program, &self.cwd).args(args);
            tool.timeout = Some(FIRST_RUN_TIMEOUT);
            tool.env.extend(
                self.env
                    .iter()
                    .map(|(name, value)| (name.clone(), Some(value.clone()))),
            );
            runner.capture(&tool)
        };
        let all = list(&[])?;
        let names = listed_names(&all.stdout);
        if !self.harness && (!all.success || names.is_empty()) {
            return Ok(vec![Listed {
                name: self.target.clone(),
                ignored: false,
                whole_binary: true,
            }]);
        }
        if !all.success {
            let cause = format!("{} cannot list its tests", self.executable.display());
            let help = format!("fix the tests so that `{}` passes", self.cargo_command);
            return Err(Error::could_not_judge(cause)
                .evidence(&all.stderr)
                .help(help));
        }
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let ignored = list(&["--ignored"])?;
        let mut ignored = listed_names(&ignored.stdout);
        ignored.sort_unstable();
        let listed = |name: &str| Listed {
            name: name.into(),
            ignored: ignored.binary_search(&name).is_ok(),
            whole_binary: false,
        };
        Ok(names.into_iter().map(listed).collect())
    }

    fn command<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> (OsString, Vec<OsString>) {
        let mut words = self.runner.clone();
        words.push(self.executable.clone().into());
        words.extend(args.into_iter().map(Into::into));
        (words.remove(0), words)
    }
}

/// The guard in the name of a generated `fails_without` test, with `_` for each punctuation mark.
pub fn claimed_guard(test: &str) -> &str {
    test.rsplit_once("::fails_without_")
        .map_or(test, |(_, guard)| guard)
}

fn listed_names(stdout: &str) -> Vec<&str> {
    // Without `--bench`, a benchmark runs once as a test.
    let kinds = [": test", ": benchmark", ": bench"];
    stdout
        .lines()
        .filter_map(|line| kinds.iter().find_map(|kind| line.strip_suffix(kind)))
        .collect()
}

impl TestCase {
    /// The tests in `list`, each with its claims.
    pub fn all(binary: &Arc<TestBinary>, list: &[Listed]) -> Vec<Self> {
        let case = |listed: &Listed| Self {
            id: TestId {
                name: listed.name.clone(),
                package: binary.package.clone(),
                target: binary.target.clone(),
            },
            binary: binary.clone(),
            ignored: listed.ignored,
            whole_binary: listed.whole_binary,
            claims: Vec::new(),
        };
        let mut list: Vec<_> = list.iter().collect();
        // A spec sorts before its claims, since its name is a prefix of theirs.
        list.sort_by_key(|listed| &listed.name);
        let mut cases: Vec<Self> = Vec::new();
        for listed in list {
            let parent = listed.name.rsplit_once("::");
            let spec = parent.filter(|(_, last)| last.starts_with("fails_without_"));
            let find =
                |(spec, _): (&str, _)| cases.binary_search_by(|it| (*it.id.name).cmp(spec)).ok();
            match spec.and_then(find) {
                // For example a claim about a leak, on a platform that cannot detect leaks.
                Some(spec) if listed.ignored && !cases[spec].ignored => {}
                Some(spec) => cases[spec].claims.push(listed.name.clone()),
                None => cases.push(case(listed)),
            }
        }
        cases
    }

    /// The command that runs `name`, which is this test or one of its claims.
    pub fn command(&self, name: &str) -> TestCommand {
        let mut args = Vec::new();
        let mut rerun = self.binary.cargo_command.clone();
        if !self.whole_binary {
            // cargo-nextest requires these flags of a custom harness, so most harnesses know them.
            args = vec!["--exact", name, "--nocapture"];
            // With more threads, libtest waits on a timer, which would hide every deadlock.
            args.extend(self.binary.harness.then_some("--test-threads=1"));
            rerun += &format!(" -- --exact {}", shell_quote(name));
            if self.ignored {
                args.push("--ignored");
                rerun += " --ignored";
            }
        }
        let (program, args) = self.binary.command(args);
        TestCommand {
            cargo_env: self.binary.env.clone(),
            protocol: match (self.whole_binary, self.binary.harness) {
                (true, _) => Protocol::ExitStatus,
                (false, true) => Protocol::Libtest,
                (false, false) => Protocol::CustomHarness,
            },
            test: self.id.clone(),
            rerun: Some(rerun),
            ..TestCommand::new(program, args, &self.binary.cwd)
        }
    }
}
