//! The packages, targets and features that the user chose.

use std::ffi::OsString;
use std::path::PathBuf;

use itertools::Itertools;

use crate::text::shell_quote;

/// Each flag is joined to its value with `=`, so that cargo never takes a value for a flag.
#[derive(Clone, Debug, Default)]
pub struct CargoOptions {
    pub packages: Vec<String>,
    pub workspace: bool,
    pub exclude: Vec<String>,
    pub target: Option<String>,
    pub target_dir: Option<PathBuf>,
    pub manifest_path: Option<PathBuf>,
    /// Such as `--locked`.
    pub lock_flags: Vec<OsString>,
    /// Such as `--lib`.
    pub target_flags: Vec<OsString>,
    /// Such as `--features=x` and `--release`.
    pub build_flags: Vec<OsString>,
}

impl CargoOptions {
    /// The flags that every cargo command takes.
    pub fn common_flags(&self) -> Vec<OsString> {
        let manifest = flag_values("--manifest-path", &self.manifest_path);
        [manifest, self.lock_flags.clone()].concat()
    }

    /// The flags that choose packages and targets.
    pub fn selection_flags(&self) -> Vec<OsString> {
        let mut flags = flag_values("--package", &self.packages);
        flags.extend(self.workspace.then(|| "--workspace".into()));
        flags.extend(flag_values("--exclude", &self.exclude));
        [flags, self.target_flags.clone()].concat()
    }

    pub fn all_flags(&self) -> Vec<OsString> {
        let build_flags = self.build_flags.clone();
        [self.common_flags(), self.selection_flags(), build_flags].concat()
    }

    /// `cargo test` runs doctests only when no target is named.
    pub fn runs_doctests(&self) -> bool {
        self.target_flags.is_empty()
    }
}

/// `FLAG=VALUE` for each value.
pub fn flag_values(
    flag: &str,
    values: impl IntoIterator<Item = impl Into<OsString>>,
) -> Vec<OsString> {
    let join = |value| OsString::from_iter([format!("{flag}=").into(), value]);
    values.into_iter().map(Into::into).map(join).collect()
}

/// `words` and `flags` as a user would type them in a shell.
pub fn shell_command(words: &[&str], flags: &[OsString]) -> String {
    let flags = flags.iter().map(|it| it.to_string_lossy()).collect_vec();
    let flags = flags.iter().flat_map(|flag| flag.splitn(2, '='));
    let words = words.iter().copied().chain(flags);
    words.map(shell_quote).join(" ")
}
