//! Benchmarks, a module each.

use crate::task::Task;

pub const ALL: &[Task] = &[];
