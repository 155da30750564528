//! What misfire knows about each language. Nothing here runs a program.

pub mod rust;
pub mod text;
