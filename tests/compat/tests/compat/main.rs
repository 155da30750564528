//! Checks that code and files written for release 0.1.0 (commit 856309f) still work.
//! `mutants/tests/compat` does the same for the command line.
//!
//! If a test here fails, fix the product. Do not edit `stored/`, the timelines or the signatures.

mod api;
mod environment;
mod files;
mod macros;
mod support;
mod timelines;
