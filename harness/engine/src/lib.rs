//! What misfire's specs, `misfire run` and the gauntlet share.
//!
//! A [`Run`](run::Run) starts one program below a warden, and its [`Director`](director::Director)
//! decides who goes on at each rest. The result is an [`Outcome`](outcome::Outcome).
//!
//! This crate is not a public API. It changes together with `misfire` and `cargo-misfire`.

#![allow(missing_docs, reason = "only misfire's own crates use these items")]

pub mod claim;
pub mod director;
pub mod env;
pub mod failure;
#[cfg(feature = "gauntlet")]
pub mod gauntlet;
pub mod outcome;
pub mod protocol;
pub mod recording;
pub mod run;
pub mod run_dir;
pub mod schedule;
pub mod sites;
mod skips;
pub mod sleeps;
pub mod sys;
pub mod text;
pub mod timeline;
#[cfg(feature = "gauntlet")]
pub mod toml_file;
pub mod trace;
