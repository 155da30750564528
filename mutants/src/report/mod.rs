//! The result of `prove`: its data, the verdicts that follow from it, and its output formats.

mod formats;
pub mod judge;
mod merge;
mod model;
pub mod page;
mod rate;
mod shard;
mod stored_timeline;
pub mod table;
mod tally;

pub use formats::Format;
pub use merge::merge;
pub use model::*;
pub use rate::Rate;
pub use shard::Shard;
pub use tally::{Failure, FailureKind, RunResult, Step, Tally};
