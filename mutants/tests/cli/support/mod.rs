//! Generated projects, and what `misfire` says about them.

#![allow(dead_code)]

mod project;
mod ran;
mod seed;

pub use project::Project;
pub use ran::Ran;

/// False on the portable back end, which sees no deadlock, no leak and no memory.
pub fn sees_rest() -> bool {
    misfire_process::Backend::current() == misfire_process::Backend::Linux
}
