//! The packages, targets and features that the user chose.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::text::shell_quote;

/// Each flag is joined to its value with `=`, so that cargo never takes a value for a flag.
#[derive(Clone, Debug, Default)]
pub struct Options {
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

impl Options {
    /// The flags that every cargo command takes.
    pub fn common_flags(&self) -> Vec<OsString> {
        [
            flag_values("--manifest-path", &self.manifest_path),
            self.lock_flags.clone(),
        ]
        .concat()
    }

    /// The flags that choose packages and targets.
    pub fn selection_flags(&self) -> Vec<OsString> {
        let mut flags = flag_values("--package", &self.packages);
        flags.extend(self.workspace.then(|| "--workspace".into()));
        [
            flags,
            flag_values("--exclude", &self.exclude),
            self.target_flags.clone(),
        ]
        .concat()
    }

    pub fn all_flags(&self) -> Vec<OsString> {
        [
            self.common_flags(),
            self.selection_flags(),
            self.build_flags.clone(),
        ]
        .concat()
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
pub fn shell_command(mut words: Vec<String>, flags: &[OsString]) -> String {
    for flag in flags {
        words.extend(flag.to_string_lossy().splitn(2, '=').map(str::to_owned));
    }
    Vec::from_iter(words.iter().map(|word| shell_quote(word))).join(" ")
}
