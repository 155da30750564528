//! Checks that scripts and files written for release 0.1.0 (commit 856309f) still work.
//! `tests/compat` does the same for the libraries.
//!
//! If a test here fails, fix the product. Never edit `stored/`. Change a snapshot only to add a
//! member or to correct a wrong result. Wording for people is hidden, so it is free to change.

mod flags;
mod formats;
mod gauntlet;
mod prove;
mod run;
mod snapshot;
mod stored;
#[path = "../cli/support/mod.rs"]
mod support;
