//! `misfire merge`.

use std::path::PathBuf;

use clap::Args;

use super::explore;
use super::output::Output;
use crate::error::{Error, Exit, Result};
use crate::explore::Exploration;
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
        Ok((origin, text.to_string()))
    };
    let texts: Vec<_> = args.shards.iter().map(read).collect::<Result<_>>()?;
    let search = |(origin, text): &(String, String)| {
        Some(Exploration::from_json(origin, text)?.map(|report| (origin.clone(), report)))
    };
    let searches: Vec<_> = texts.iter().filter_map(search).collect::<Result<_>>()?;
    if searches.len() == texts.len() {
        explore::check_formats(&args.output)?;
        return explore::deliver(&args.output, &Exploration::merge(searches)?);
    } else if let Some((origin, _)) = searches.first() {
        let error = Error::usage(format!(
            "{origin} is a report of explore, and another is not"
        ));
        return Err(error.help("merge the shards of one command"));
    }
    let proof = |(origin, text): (String, String)| {
        Report::from_json(&origin, &text).map(|report| (origin, report))
    };
    let proofs = texts.into_iter().map(proof).collect::<Result<_>>()?;
    args.output.deliver(&merge(proofs)?)
}
