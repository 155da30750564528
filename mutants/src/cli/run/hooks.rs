//! `--setup` and `--check`: shell commands around a run, which are not intercepted.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use misfire_process::{Cancel, End, Launch, Limits};

use super::run_error;
use crate::error::{Error, Result};

/// It is not the command's `--timeout`, which a search makes short.
const TIMEOUT: Duration = Duration::from_secs(60);
const TAIL: usize = 4096;

#[derive(Clone, Debug, Args)]
pub struct HookArgs {
    /// A shell command that runs first, to reset files. It may leave nothing running
    #[arg(long, value_name = "SHELL", allow_hyphen_values = true)]
    pub setup: Option<String>,

    /// A shell command that runs last, and must exit with 0 however the command ended
    #[arg(long, value_name = "SHELL", allow_hyphen_values = true)]
    pub check: Option<String>,
}

impl HookArgs {
    pub fn set_up(&self, temp_dir: Option<&Path>, cancel: &Cancel) -> Result<()> {
        match failure(self.setup.as_deref(), temp_dir, cancel)? {
            Some(output) => Err(Error::could_not_judge("--setup failed").evidence(output)),
            None => Ok(()),
        }
    }

    /// The check's output, if it failed.
    pub fn check(&self, temp_dir: Option<&Path>, cancel: &Cancel) -> Result<Option<String>> {
        failure(self.check.as_deref(), temp_dir, cancel)
    }
}

fn failure(
    script: Option<&str>,
    temp_dir: Option<&Path>,
    cancel: &Cancel,
) -> Result<Option<String>> {
    let Some(script) = script else {
        return Ok(None);
    };
    let mut launch = Launch::new("sh");
    launch.args(["-c", "--", script]).tail(TAIL).cancel(cancel);
    launch.envs(temp_dir.map(|path| ("TMPDIR", path)));
    let limits = Limits {
        total: Some(TIMEOUT),
        ..Limits::default()
    };
    let ran = misfire_process::run(&launch, &limits).map_err(run_error)?;
    let output = format!("{}{}\n{}", ran.stdout.text(), ran.stderr.text(), ran.end);
    Ok((ran.end != End::Clean).then(|| output.replace("\n\n", "\n").trim().to_owned()))
}
