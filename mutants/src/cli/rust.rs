//! The flags of `prove` that apply only to Rust source.

use std::path::PathBuf;

use clap::Args;

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Parts and knockouts of Rust")]
pub struct RustArgs {
    /// Without --base, remove each safeguard in this file or folder (repeatable)
    #[arg(long = "file", value_name = "PATH", conflicts_with_all = ["base", "command"])]
    pub files: Vec<PathBuf>,

    /// Without --base, remove each safeguard in this function or Type::method (repeatable)
    #[arg(long = "function", value_name = "NAME", conflicts_with_all = ["base", "command"])]
    pub functions: Vec<String>,

    /// With --base, revert only the whole fix and its parts
    #[arg(long, requires = "base")]
    pub no_knockouts: bool,

    /// Build each revert separately, instead of switching between them in one build
    #[arg(long, conflicts_with = "command")]
    pub separate_builds: bool,
}
