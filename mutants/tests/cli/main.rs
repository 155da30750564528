//! The command line, run on generated projects.

mod support;
mod usage;
