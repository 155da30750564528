//! `misfire prove -- COMMAND`: proof for any language, with a command's exit status as the test.

pub mod names;
