//! The `misfire` and `cargo misfire` command line.
//!
//! The commands, their exit codes and their JSON are the interface. This library only lets the two
//! binaries share their code.

mod backend;
mod cargo;
mod cli;
mod config;
mod digest;
mod discover;
mod error;
mod exec;
mod explore;
mod git;
mod lang;
mod options;
mod output_file;
mod paths;
mod prove;
mod report;
mod scratch;
mod text;

pub use cli::main;
