//! Tasks for working on misfire.

fn main() {}
