//! Long runs under load, a module each.

mod rest;

use crate::task::Task;

pub const ALL: &[Task] = &[Task {
    name: "rest",
    about: "[--tries N] try to make the rest detector speak too early",
    run: rest::run,
}];
