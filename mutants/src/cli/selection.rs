//! Choosing packages, targets, features and tests, in cargo's and libtest's words.

use std::path::PathBuf;

use clap::Args;

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Test selection")]
pub struct TestFilter {
    /// Run only tests whose names contain one of these
    #[arg(value_name = "TESTNAME")]
    pub names: Vec<String>,

    /// Match TESTNAME and --skip against whole names
    #[arg(long)]
    pub exact: bool,

    /// Leave out tests whose names contain this (repeatable)
    #[arg(long, value_name = "TESTNAME")]
    pub skip: Vec<String>,

    /// Run ignored tests too
    #[arg(long)]
    pub include_ignored: bool,
}

impl TestFilter {
    pub fn admits(&self, test: &str) -> bool {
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

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Cargo options")]
pub struct CargoArgs {
    /// Package to prove (repeatable)
    #[arg(long = "package", short, value_name = "SPEC")]
    pub packages: Vec<String>,

    /// Prove every package of the workspace
    #[arg(long, alias = "all")]
    pub workspace: bool,

    /// With --workspace, leave out this package (repeatable)
    #[arg(long, value_name = "SPEC", requires = "workspace")]
    pub exclude: Vec<String>,

    /// Use the library's unit tests
    #[arg(long)]
    pub lib: bool,

    /// Use this binary's unit tests (repeatable)
    #[arg(long, value_name = "NAME")]
    pub bin: Vec<String>,

    /// Use the unit tests of all binaries
    #[arg(long)]
    pub bins: bool,

    /// Use this integration test target (repeatable)
    #[arg(long, value_name = "NAME")]
    pub test: Vec<String>,

    /// Use all targets that have `test = true`
    #[arg(long)]
    pub tests: bool,

    /// Use this example's tests (repeatable)
    #[arg(long, value_name = "NAME")]
    pub example: Vec<String>,

    /// Use the tests of all examples
    #[arg(long)]
    pub examples: bool,

    /// Use the tests of all targets, examples and benchmarks included
    #[arg(long)]
    pub all_targets: bool,

    /// Features to turn on, separated by spaces or commas
    #[arg(long, short = 'F', value_name = "FEATURES")]
    pub features: Vec<String>,

    /// Turn on all features
    #[arg(long)]
    pub all_features: bool,

    /// Do not turn on the `default` feature
    #[arg(long)]
    pub no_default_features: bool,

    /// Build with the release profile
    #[arg(long, short, conflicts_with = "profile")]
    pub release: bool,

    /// Build with this profile
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,

    /// Build for this target, whose programs this machine must be able to run
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,

    /// Folder for what cargo builds
    #[arg(long, value_name = "DIR")]
    pub target_dir: Option<PathBuf>,

    /// Path to Cargo.toml
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,

    /// Require that Cargo.lock stays as it is
    #[arg(long)]
    pub locked: bool,

    /// Do not use the network
    #[arg(long)]
    pub offline: bool,

    /// Both --locked and --offline
    #[arg(long)]
    pub frozen: bool,
}
