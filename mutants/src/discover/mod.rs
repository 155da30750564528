//! What gets reverted: the mutants of `guard!` sites, of `misfire.toml` and of a change.

pub mod configured;
pub mod describe;
mod gist;
pub mod guards;
pub mod layout;
pub mod named;
pub mod names;
pub mod plan;
pub mod reverts;
mod sides;
pub mod split;
