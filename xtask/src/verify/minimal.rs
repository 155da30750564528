//! Type-checks with the oldest release of each dependency that the manifests allow.

use std::fs;
use std::process::Command;

use super::toolchains::{self, LINUX};
use crate::task::{self, Result};

pub fn run(only_libraries: bool) -> Result {
    // A copy, because the check needs a lock file of its own.
    let copy = toolchains::folder().join("minimal/source");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    fs::create_dir_all(&copy)?;
    let mut cp = Command::new("cp");
    cp.args(["-Rp", "README.md", "fixtures", "harness", "mutants"]);
    task::output(cp.arg(&copy).current_dir(task::root()))?;
    // Only the published crates, so that no other member's needs raise a version.
    let manifest = fs::read_to_string(task::root().join("Cargo.toml"))?;
    let is_published = |line: &&str| {
        let member = line.trim_start();
        !(member.starts_with("\"tests") || member.starts_with("\"xtask"))
    };
    let manifest = Vec::from_iter(manifest.lines().filter(is_published));
    fs::write(copy.join("Cargo.toml"), manifest.join("\n"))?;

    let mut resolve = task::cargo();
    resolve.args(["generate-lockfile", "-Zdirect-minimal-versions"]);
    task::output(resolve.env("RUSTC_BOOTSTRAP", "1").current_dir(&copy))?;
    for target in LINUX {
        let mut args = vec!["--target", target, "--all-features", "--package=misfire"];
        // The command has C code, which would need a cross compiler.
        let has_command = !only_libraries && target.starts_with(std::env::consts::ARCH);
        args.extend(has_command.then_some("--package=cargo-misfire"));
        let mut cargo = toolchains::cargo_for(target)?;
        cargo.current_dir(&copy).env("CARGO_INCREMENTAL", "0");
        cargo.args(["check", "--quiet", "--locked", "--target-dir=../build"]);
        task::execute(cargo.args(&args))?;
        println!("ok: cargo check {}", args.join(" "));
    }
    Ok(())
}
