//! What misfire's specs, `misfire run` and the gauntlet share.
//!
//! This crate is not a public API. It changes together with `misfire` and `cargo-misfire`.

#![allow(missing_docs, reason = "only misfire's own crates use these items")]

pub mod env;
pub mod failure;
pub mod trace;
