//! The `[gauntlet]` section of `misfire.toml`: what to skip, and what is expected to fail.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::{CONTROL, Catalog};
use crate::toml_file::{ConfigError, TomlFile};

/// A reason for each scenario's name.
type Reasons = BTreeMap<String, Spanned<String>>;

/// The scenarios that a project does not require to pass.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[serde(expecting = "a [gauntlet] section")]
pub struct Policy {
    skip: Reasons,
    expect_fail: Reasons,
}

/// The other sections are for other commands to check.
#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    gauntlet: Policy,
}

impl Policy {
    /// Reads the nearest `misfire.toml` at or above `dir`, within its repository.
    pub fn find(dir: &Path) -> Result<Self, ConfigError> {
        match TomlFile::find_config(dir) {
            Some(path) => Self::parse(&TomlFile::read(&path)?),
            None => Ok(Self::default()),
        }
    }

    fn parse(source: &TomlFile) -> Result<Self, ConfigError> {
        source.require_format(1)?;
        let policy = source.parse::<Document>().map_err(|mut error| {
            if error.message.contains("invalid type") {
                error.help =
                    r#"under [gauntlet.skip] or [gauntlet.expect-fail], write NAME = "the reason""#
                        .into();
            }
            error
        })?;
        let policy = policy.gauntlet;
        for (name, reason) in policy.skip.iter().chain(&policy.expect_fail) {
            let is_expected = policy.expect_fail.contains_key(name);
            let (cause, help) = if reason.get_ref().trim().is_empty() {
                ("has no reason", "add a reason, which the report will show")
            } else if is_expected && policy.skip.contains_key(name) {
                (
                    "is both skipped and expected to fail",
                    "keep one of the two",
                )
            } else if is_expected && name == CONTROL {
                (
                    "is the control, which must pass",
                    "fix the driver, or skip the control",
                )
            } else {
                continue;
            };
            return Err(source.error_at(reason.span(), format!("`{name}` {cause}"), help));
        }
        Ok(policy)
    }

    /// Why the scenario is skipped, if it is.
    pub fn skips(&self, name: &str) -> Option<&str> {
        self.skip.get(name).map(|reason| reason.get_ref().as_str())
    }

    /// Why the scenario is expected to fail, if it is.
    pub fn expects_failure(&self, name: &str) -> Option<&str> {
        let reason = self.expect_fail.get(name);
        reason.map(|reason| reason.get_ref().as_str())
    }

    /// A sentence for each name that `catalog` lacks. It may be in a file that was not given.
    pub fn unknown_names(&self, catalog: &Catalog) -> Vec<String> {
        let names = self.skip.keys().chain(self.expect_fail.keys());
        let unknown = names.filter_map(|name| catalog.find(name).err());
        unknown
            .map(|ConfigError { message, help, .. }| format!("in misfire.toml, {message}; {help}"))
            .collect()
    }
}
