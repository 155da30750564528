//! Benchmarks, a module each.

mod fixture;
mod process;
mod proof;
mod schedule;

use crate::task::Task;

pub const ALL: &[Task] = &[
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
        name: "process",
        about: "a spawn below a warden and a look at rest, each beside its floor",
        run: process::run,
    },
    Task {
        name: "guard",
        about: "[SIZE…] prove guard!, beside cargo-gamma and cargo-mutants",
        run: proof::guard,
    },
    Task {
        name: "base",
        about: "[SIZE…] prove --base, beside the same two",
        run: proof::base,
    },
    Task {
        name: "rerun",
        about: "one more run of a test, beside running its binary directly",
        run: proof::rerun,
    },
    Task {
        name: "deadlock",
        about: "a revert that deadlocks, beside cargo-gamma and cargo-mutants",
        run: proof::deadlock,
    },
    Task {
        name: "point",
        about: "an armed point that nobody asked for, beside the fail crate",
        run: proof::point,
    },
    Task {
        name: "scale",
        about: "1,000 guards against 100, and the runner's memory",
        run: proof::scale,
    },
    Task {
        name: "fixture",
        about: "a fixture's start beside /bin/true, and memory in a 1 GiB flood",
        run: fixture::run,
    },
];
