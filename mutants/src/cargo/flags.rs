//! The user's selection, as flags for cargo.

use std::ffi::OsString;

use crate::cli::selection::CargoArgs;

#[derive(Default)]
struct Flags(Vec<OsString>);

impl Flags {
    fn switch(mut self, flag: &str, on: bool) -> Self {
        self.0.extend(on.then(|| flag.into()));
        self
    }

    fn values<V: Into<OsString>>(
        mut self,
        flag: &str,
        values: impl IntoIterator<Item = V>,
    ) -> Self {
        for value in values {
            // Joined, so that a value is never taken for a flag.
            let mut joined = OsString::from(format!("{flag}="));
            joined.push(value.into());
            self.0.push(joined);
        }
        self
    }
}

impl CargoArgs {
    /// Flags that every cargo command takes.
    pub fn common_flags(&self) -> Vec<OsString> {
        let flags = Flags::default().values("--manifest-path", &self.manifest_path);
        flags
            .switch("--locked", self.locked)
            .switch("--offline", self.offline)
            .switch("--frozen", self.frozen)
            .0
    }

    /// Flags that say which packages and targets to build.
    pub fn selection_flags(&self) -> Vec<OsString> {
        Flags::default()
            .values("--package", &self.packages)
            .switch("--workspace", self.workspace)
            .values("--exclude", &self.exclude)
            .switch("--lib", self.lib)
            .values("--bin", &self.bin)
            .switch("--bins", self.bins)
            .values("--test", &self.test)
            .switch("--tests", self.tests)
            .values("--example", &self.example)
            .switch("--examples", self.examples)
            .switch("--all-targets", self.all_targets)
            .0
    }

    /// Whether `cargo test` would run doctests, which it does only when no target is named.
    pub fn runs_doctests(&self) -> bool {
        let of_packages = self.packages.len() + self.exclude.len() + usize::from(self.workspace);
        self.selection_flags().len() == of_packages
    }

    /// Flags that say how to build them.
    pub fn build_flags(&self) -> Vec<OsString> {
        Flags::default()
            .values("--features", &self.features)
            .switch("--all-features", self.all_features)
            .switch("--no-default-features", self.no_default_features)
            .switch("--release", self.release)
            .values("--profile", &self.profile)
            .values("--target", &self.target)
            .0
    }
}
