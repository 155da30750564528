//! Checks that misfire works away from this checkout, this compiler and this system.

mod install;
mod places;
mod toolchains;
mod usage;

use crate::task::{self, Result, Task};

pub const ALL: &[Task] = &[
    Task {
        name: "msrv",
        about: "the published crates build with the oldest Rust that they name",
        run: |_| toolchains::msrv(),
    },
    Task {
        name: "macos",
        about: "the workspace type-checks for aarch64-apple-darwin",
        run: |_| toolchains::macos(),
    },
    Task {
        name: "windows",
        about: "misfire-points type-checks for Windows",
        run: |_| toolchains::windows(),
    },
    Task {
        name: "portable",
        about: "[ARG…] the suite passes on the portable back end; arguments go to `cargo test`",
        run: portable,
    },
    Task {
        name: "git",
        about: "install and depend by a git URL",
        run: |_| install::from_git(),
    },
    Task {
        name: "package",
        about: "install and depend on `cargo package`; then nextest, other users and odd folders",
        run: |_| install::from_packages(),
    },
];

fn portable(args: &[String]) -> Result {
    let mut cargo = task::cargo();
    cargo
        .env("MISFIRE_BACKEND", "portable")
        .args(["test", "--workspace"]);
    task::execute(cargo.args(args))
}
