//! The flags that choose packages, targets, features and tests, as in cargo and libtest.

use std::path::PathBuf;

use clap::Args;

use crate::cargo::{CargoOptions, flag_values};
use crate::options::TestFilter;

#[derive(Clone, Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Test selection")]
pub struct FilterArgs {
    /// Run only tests whose names contain one of these
    #[arg(value_name = "TESTNAME")]
    pub names: Vec<String>,

    /// Match TESTNAME and --skip against whole names
    #[arg(long)]
    pub exact: bool,

    /// Skip tests whose names contain this (repeatable)
    #[arg(long, value_name = "TESTNAME")]
    pub skip: Vec<String>,

    /// Run ignored tests too
    #[arg(long)]
    pub include_ignored: bool,
}

impl FilterArgs {
    pub fn to_filter(&self) -> TestFilter {
        TestFilter {
            names: self.names.clone(),
            exact: self.exact,
            skip: self.skip.clone(),
            include_ignored: self.include_ignored,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Cargo options")]
pub struct CargoArgs {
    /// Package to test (repeatable)
    #[arg(long = "package", short, value_name = "SPEC")]
    pub packages: Vec<String>,

    /// Test every package of the workspace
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

    /// Build for this target (this machine must be able to run the tests)
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,

    /// Folder for cargo's build output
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

impl CargoArgs {
    pub fn to_options(&self) -> CargoOptions {
        let flag = |name: &str, is_set: bool| Vec::from_iter(is_set.then(|| name.into()));
        let lock_flags = [
            flag("--locked", self.locked),
            flag("--offline", self.offline),
            flag("--frozen", self.frozen),
        ];
        let target_flags = [
            flag("--lib", self.lib),
            flag_values("--bin", &self.bin),
            flag("--bins", self.bins),
            flag_values("--test", &self.test),
            flag("--tests", self.tests),
            flag_values("--example", &self.example),
            flag("--examples", self.examples),
            flag("--all-targets", self.all_targets),
        ];
        let build_flags = [
            flag_values("--features", &self.features),
            flag("--all-features", self.all_features),
            flag("--no-default-features", self.no_default_features),
            flag("--release", self.release),
            flag_values("--profile", &self.profile),
            flag_values("--target", &self.target),
        ];
        CargoOptions {
            packages: self.packages.clone(),
            workspace: self.workspace,
            exclude: self.exclude.clone(),
            target: self.target.clone(),
            target_dir: self.target_dir.clone(),
            manifest_path: self.manifest_path.clone(),
            lock_flags: lock_flags.concat(),
            target_flags: target_flags.concat(),
            build_flags: build_flags.concat(),
        }
    }
}
