//! The command line, run on generated projects.

mod any_language;
mod support;
mod usage;
