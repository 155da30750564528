//! The options of `prove`. `cli` builds them from the command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::cargo::CargoOptions;
use crate::config::Config;
use crate::report::Shard;

#[derive(Default)]
pub struct Options {
    /// Where the user ran misfire.
    pub cwd: PathBuf,
    /// The folder of `--manifest-path`, or else `cwd`.
    pub project: PathBuf,
    /// `misfire.toml`, with the flags that override it.
    pub config: Config,

    pub base: Option<String>,
    pub files: Vec<PathBuf>,
    pub functions: Vec<String>,
    pub knockouts: bool,
    /// The names given with `--guard`. Empty means all guards.
    pub guards: Vec<String>,
    pub shard: Option<Shard>,

    /// The command after `--`. Empty means cargo's tests.
    pub command: Vec<OsString>,
    pub cargo: CargoOptions,
    pub filter: TestFilter,
    pub separate_builds: bool,

    pub runs: u32,
    /// `runs` is only an upper limit, and only tests that decide a verdict are repeated.
    pub limits_repeats: bool,
    pub budget: Option<Duration>,
    pub jobs: Option<u32>,
    pub timeout: Option<Duration>,
    pub memory: Option<u64>,

    pub strict: bool,
    /// Only the verdict of `change` decides the exit code.
    pub gate_on_change: bool,
    /// Print each verdict on stderr as soon as it is known.
    pub announces: bool,
    /// With `--explore`, what runs the search for an order.
    pub explore: Option<crate::explore::Launcher>,
    /// Whether any output shows the commit. If not, misfire does not start git to ask for it.
    pub reports_commit: bool,
    /// Describes the selected tests. Shards can be merged only if it is the same in all.
    pub test_selection: String,
    /// The flags that decide which mutants there are, for the command that repeats a failure.
    pub mutant_flags: Vec<OsString>,
}

impl Options {
    /// Whether the user named code with `--file` or `--function`.
    pub fn names_code(&self) -> bool {
        !self.files.is_empty() || !self.functions.is_empty()
    }

    /// Whether `--guard` allows this guard.
    pub fn allows_guard(&self, name: &str) -> bool {
        self.guards.is_empty() || self.guards.iter().any(|wanted| wanted == name)
    }
}

/// Chooses tests by name, as libtest does. Its `Debug` text is part of a shard's `work` digest.
#[derive(Debug, Default)]
pub struct TestFilter {
    pub names: Vec<String>,
    pub exact: bool,
    pub skip: Vec<String>,
    pub include_ignored: bool,
}

impl TestFilter {
    pub fn allows(&self, test: &str) -> bool {
        (self.names.is_empty() || self.matches(&self.names, test)) && !self.skips(test)
    }

    pub fn skips(&self, test: &str) -> bool {
        self.matches(&self.skip, test)
    }

    fn matches(&self, names: &[String], test: &str) -> bool {
        names.iter().any(|name| match self.exact {
            true => test == name,
            false => test.contains(name),
        })
    }
}
