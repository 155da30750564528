//! The `misfire` and `cargo misfire` command line.
//!
//! The commands, their exit codes and their JSON are the interface. This library only lets the two
//! binaries share their code.

#[doc(hidden)]
pub mod base;
#[doc(hidden)]
pub mod cargo;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod command;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod digest;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod git;
#[doc(hidden)]
pub mod prove;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod runner;
#[doc(hidden)]
pub mod rust;
#[doc(hidden)]
pub mod scratch;
#[doc(hidden)]
pub mod text;

pub use cli::main;
