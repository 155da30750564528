//! Runs the tests of a cargo project.

pub mod builder;
mod join;
pub mod separate;
mod store;
pub mod switched;
