//! Any text file, read line by line.

pub mod changed_tests;
pub mod hunks;
pub mod syntax;
