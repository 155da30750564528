//! Benchmarks, a module each.

mod build;
mod cases;
mod fixture;
mod process;
mod proof;
mod schedule;

use crate::task::Task;

pub const ALL: &[Task] = &[
    Task {
        name: "cases",
        about: "each reference case beside the same test left to chance, on the real clock",
        run: cases::run,
    },
    Task {
        name: "clock",
        about: "a 5 s grace period on the virtual clock, beside the real one",
        run: schedule::clock,
    },
    Task {
        name: "explore",
        about: "schedules a second beside loom and shuttle, and memory",
        run: schedule::explore,
    },
    Task {
        name: "build",
        about: "the cold build that misfire adds, beside a tokio crate's own",
        run: build::run,
    },
    Task {
        name: "process",
        about: "a spawn below a warden and a look at rest, each beside its floor",
        run: process::run,
    },
    Task {
        name: "proof",
        about: "[PART…] misfire prove, beside cargo-gamma and cargo-mutants",
        run: proof::run,
    },
    Task {
        name: "fixture",
        about: "a fixture's start beside /bin/true, and memory in a 1 GiB flood",
        run: fixture::run,
    },
];
