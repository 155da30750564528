//! Long runs under load, a module each.

mod cases;
mod pairs;
mod rest;

use crate::task::Task;

pub const ALL: &[Task] = &[
    Task {
        name: "cases",
        about: "[--help] each guard of the reference cases, reverted and intact, idle and loaded",
        run: cases::run,
    },
    Task {
        name: "rest",
        about: "[--tries N] [--no-load] try to make the rest detector speak too early",
        run: rest::run,
    },
    Task {
        name: "pairs",
        about: "[--runs N] published MCP clients, red before their fixes and green after",
        run: pairs::run,
    },
];
