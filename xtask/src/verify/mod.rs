//! Checks that misfire works outside this checkout, and with other compilers and systems.

mod install;
mod minimal;
mod places;
mod toolchains;
mod usage;
mod vm;

use clap::Subcommand;

use crate::task::{self, Result};

#[derive(Subcommand)]
pub enum Check {
    /// Build the published crates with the oldest supported Rust
    Msrv {
        /// Check only the crates that users' tests compile, and not the command
        #[arg(long)]
        libraries: bool,
    },
    /// Type-check the published crates with the oldest dependencies that their manifests allow
    Minimal {
        /// Check only the crates that users' tests compile, and not the command
        #[arg(long)]
        libraries: bool,
    },
    /// Type-check the workspace for aarch64-apple-darwin
    Macos,
    /// Type-check misfire-points for Windows
    Windows,
    /// Run all tests on the portable back end
    Portable {
        /// More arguments for `cargo test`
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Install and use misfire from a git URL
    Git,
    /// Install and use the output of `cargo package`; also try nextest, another user and unusual folders
    Package,
    /// Run the libraries' tests on Debian's kernel under QEMU, as an ordinary user with Yama on
    Vm(vm::Options),
}

pub fn run(check: Check) -> Result {
    match check {
        Check::Msrv { libraries } => toolchains::msrv(libraries),
        Check::Minimal { libraries } => minimal::run(libraries),
        Check::Macos => toolchains::macos(),
        Check::Windows => toolchains::windows(),
        Check::Portable { args } => {
            let mut cargo = task::cargo();
            cargo.env("MISFIRE_BACKEND", "portable");
            task::execute(cargo.args(["test", "--workspace"]).args(args))
        }
        Check::Git => install::from_git(),
        Check::Package => install::from_packages(),
        Check::Vm(options) => vm::run(&options),
    }
}
