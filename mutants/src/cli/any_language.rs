//! The flags of `prove` that split a change, and those that go with `-- COMMAND`.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::config::{Config, Pattern};
use crate::error::Result;

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Changes and commands")]
pub struct ChangeArgs {
    /// With --base, treat these files as tests, which are not reverted (repeatable)
    #[arg(long, value_name = "PATTERN", requires = "base")]
    pub test_path: Vec<Pattern>,

    /// With --base, treat these files as the fix, which is reverted (repeatable)
    #[arg(long, value_name = "PATTERN", requires = "base")]
    pub fix_path: Vec<Pattern>,

    /// Run this before COMMAND, so that a build error does not count as a test failure
    #[arg(long, value_name = "SHELL-COMMAND", requires = "command")]
    pub build: Option<String>,

    /// Judge each test from the JUnit XML that COMMAND writes to this file or folder
    #[arg(long, value_name = "PATH", requires = "command")]
    pub junit: Option<PathBuf>,
}

impl ChangeArgs {
    /// The `misfire.toml` at or above `project`, overridden by these flags. Their paths start from `cwd`.
    pub fn config(&self, project: &Path, cwd: &Path) -> Result<Config> {
        let mut config = Config::find(project)?;
        config.override_split(cwd, &self.test_path, &self.fix_path);
        config.build = self.build.clone().or(config.build);
        if let Some(path) = &self.junit {
            config.junit = Some(cwd.join(path));
        }
        Ok(config)
    }
}
