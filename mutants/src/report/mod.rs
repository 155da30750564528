//! What a proof found: plain data, the verdicts that follow from it, and its renderings.

pub mod judge;
mod merge;
mod model;
mod rate;
mod shard;
pub mod table;
mod tally;

pub use merge::merge;
pub use model::*;
pub use rate::Rate;
pub use shard::Shard;
pub use tally::{Failure, How, RunResult, Tally};

/// The formats of `--report FORMAT=PATH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
}

impl Format {
    pub fn render(self, report: &Report) -> String {
        match self {
            Self::Json => report.to_json(),
        }
    }
}
