//! `misfire merge`.

use std::path::PathBuf;

use clap::Args;

use super::output::Output;
use crate::error::{Error, Exit, Result};
use crate::report::{Report, merge};

#[derive(Clone, Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct MergeArgs {
    /// The JSON report of every shard
    #[arg(value_name = "REPORT.json", required = true)]
    pub shards: Vec<PathBuf>,

    #[command(flatten)]
    pub output: Output,
}

const EXAMPLES: &str = "\
Examples:
  misfire prove --shard 1/2 --report json=shard-1.json
  misfire prove --shard 2/2 --report json=shard-2.json
  misfire merge shard-*.json";

pub fn run(args: &MergeArgs) -> Result<Exit> {
    args.output.check()?;
    let read = |path: &PathBuf| {
        let origin = path.display().to_string();
        let bytes = std::fs::read(path).map_err(|error| {
            Error::usage(format!("cannot read {origin}: {error}"))
                .help("give the path of each shard's JSON report")
        })?;
        // PowerShell's `>` writes UTF-16.
        let text = misfire_fixtures::text::decode(&bytes).map_err(|_| {
            Error::usage(format!(
                "{origin} is not a report of misfire prove: it is not text"
            ))
        })?;
        Report::from_json(&origin, &text).map(|report| (origin, report))
    };
    args.output.deliver(&merge(
        args.shards.iter().map(read).collect::<Result<_>>()?,
    )?)
}
