//! Long runs under load, a module each.

use crate::task::Task;

pub const ALL: &[Task] = &[];
