//! Generated projects, and what `misfire` says about them.

#![allow(dead_code)]

mod project;
mod ran;

pub use project::Project;
pub use ran::Ran;
