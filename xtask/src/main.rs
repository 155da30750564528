//! Tasks for working on misfire. Run `cargo xtask` for the list.

mod bench;
mod cases;
mod clients;
mod gauntlet;
mod load;
mod safeguards;
mod sample;
mod soak;
mod sys;
mod task;
mod verify;

use std::process::{Command, ExitCode};

use task::{Result, Task};

const TASKS: &[Task] = &[
    Task {
        name: "prove",
        about: "prove the guards of the reference cases; arguments go to `misfire prove`",
        run: cases::prove,
    },
    Task {
        name: "ci",
        about: "run all that CI runs",
        run: ci,
    },
    Task {
        name: "safeguards",
        about: "show that a test fails without each of misfire's own safeguards",
        run: safeguards::run,
    },
    Task {
        name: "verify",
        about: "[NAME] try other compilers, systems, folders and ways to install",
        run: |args| task::one_or_all("verify", verify::ALL, args),
    },
    Task {
        name: "gauntlet",
        about: "[--rounds N] run the gauntlet on published libraries, and rebuild its table",
        run: gauntlet::run,
    },
    Task {
        name: "soak",
        about: "[NAME] repeat under load what must never fail",
        run: |args| task::one_or_all("soak", soak::ALL, args),
    },
    Task {
        name: "bench",
        about: "[NAME] measure against a peer or a floor",
        run: |args| task::one_or_all("bench", bench::ALL, args),
    },
];

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match task::one("cargo xtask", TASKS, &args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => task::report(error),
    }
}

fn ci(args: &[String]) -> Result {
    task::execute(
        Command::new(task::root().join(".ci/run"))
            .current_dir(task::root())
            .args(args),
    )
}
