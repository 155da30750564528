//! Reading and rewriting Rust by its syntax. Nothing here touches a file or runs a program.

pub mod changed_tests;
pub mod diff;
pub mod doctests;
pub mod edit;
pub mod exemptions;
pub mod knockouts;
pub mod manifest;
pub mod modules;
pub mod switch;
pub mod syntax;
#[cfg(test)]
mod tests;
