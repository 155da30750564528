//! `misfire prove`.

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;

use super::any_language::ChangeArgs;
use super::output::Output;
use super::rust::RustArgs;
use super::selection::{CargoArgs, TestFilter};
use crate::error::{Error, Exit, Result};
use crate::report::Shard;

#[derive(Clone, Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct ProveArgs {
    /// Judge the change from the merge base with REV to the working tree
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,

    /// Revert only this guard (repeatable)
    #[arg(long = "guard", value_name = "NAME", value_delimiter = ',')]
    pub guards: Vec<String>,

    /// How often each test runs, intact and under each revert
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = at_least_one)]
    pub runs: u32,

    /// How many tests run at once [default: one for each core]
    #[arg(long, short, value_name = "N", value_parser = at_least_one)]
    pub jobs: Option<u32>,

    /// Limit for one run of one test [default: 20 times the intact run, at least 15s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,

    /// Memory for one run of one test, such as 512MiB [default: 10 times the intact run, at least 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,

    /// Count parts and knockouts that are not pinned as findings
    #[arg(long)]
    pub strict: bool,

    /// Do the Kth of N shares of the work, counting from 1; join them with `misfire merge`
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,

    #[command(flatten)]
    pub output: Output,

    #[command(flatten)]
    pub change: ChangeArgs,

    #[command(flatten)]
    pub rust: RustArgs,

    #[command(flatten)]
    pub filter: TestFilter,

    #[command(flatten)]
    pub cargo: CargoArgs,

    /// Use this command's exit status as the test, instead of cargo's tests
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

const EXAMPLES: &str = "\
Examples:
  misfire prove                              every guard! of this package
  misfire prove --guard drain-cap --runs 100
  misfire prove --base main                  which new tests fail without this branch's fix
  misfire prove --base main -- pytest -x     the same, in any language
  misfire prove --function Pool::close       which of its safeguards no test needs";

pub fn at_least_one(text: &str) -> Result<u32, String> {
    text.parse()
        .ok()
        .filter(|n| *n > 0)
        .ok_or_else(|| "expected a whole number from 1".into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration.is_zero() => Err("expected more than zero".into()),
        Ok(duration) => Ok(duration),
        Err(error) => Err(format!("{error}; write it like 30s, 500ms or 2m")),
    }
}

fn size(text: &str) -> Result<u64, String> {
    // A smaller limit is a mistake, such as a number with no unit.
    misfire_fixtures::text::parse_size(text)
        .filter(|&bytes| bytes >= 1_000_000)
        .ok_or_else(|| "expected a size such as 512MiB or 4GiB".into())
}

pub fn run(args: &ProveArgs) -> Result<Exit> {
    if let Some(flag) = args
        .command
        .first()
        .and_then(|word| word.to_str())
        .filter(|word| word.starts_with('-'))
    {
        return Err(Error::usage(format!(
            "after `--` comes a test command, and {flag} is none"
        ))
        .help("test names, --exact, --skip and --include-ignored need no `--` here"));
    }
    args.output.check()?;
    let report = crate::prove::prove(args)?;
    args.output.deliver(&report)
}
