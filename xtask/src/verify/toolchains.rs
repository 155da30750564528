//! Type-checks with other compilers and for other systems.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::task::{self, Result};

const MSRV: &str = env!("CARGO_PKG_RUST_VERSION");
const MARKS_MSRV: &str = "1.70";
/// A release for which conda-forge has the standard library of every target.
const CROSS: &str = "1.94";
const MACOS: &str = "aarch64-apple-darwin";
const WINDOWS: &str = "x86_64-pc-windows-msvc";
pub const LINUX: [&str; 2] = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"];

pub fn msrv(only_libraries: bool) -> Result {
    let mut args = vec!["--package=misfire", "--all-features"];
    args.extend((!only_libraries).then_some("--package=cargo-misfire"));
    check(cargo_of(MSRV)?, "msrv", &args)?;
    unarmed_marks()
}

/// A crate with every kind of mark builds on an old Rust, and gains no other dependency.
fn unarmed_marks() -> Result {
    const LIBRARY: &str = r#"use misfire_points::*;
        pub async fn f(key: u8) -> bool {
            point!("a", key);
            point_async!("b").await;
            fault!("c") || guard!("d")
        }"#;
    let user = tempfile::tempdir()?;
    let points = task::root().join("harness/points");
    let manifest = format!(
        "[package]\nname = 'user'\nversion = '0.1.0'\nedition = '2018'\n[lib]\npath = 'lib.rs'\n\
         [dependencies]\nmisfire-points = {{ path = {points:?} }}\n"
    );
    std::fs::write(user.path().join("Cargo.toml"), manifest)?;
    std::fs::write(user.path().join("lib.rs"), LIBRARY)?;
    let mut cargo = cargo_of(MARKS_MSRV)?;
    cargo
        .current_dir(user.path())
        .env_remove("RUSTUP_TOOLCHAIN");
    cargo.env("RUSTFLAGS", "-D warnings");
    task::execute(cargo.args(["check", "--quiet", "--offline", "--target-dir", "target"]))?;
    let lock = std::fs::read_to_string(user.path().join("Cargo.lock"))?;
    if lock.matches("[[package]]").count() != 2 {
        return Err(format!("misfire-points adds packages to a lock file:\n{lock}").into());
    }
    println!("ok: unarmed marks on Rust {MARKS_MSRV}");
    Ok(())
}

/// The cargo of another release: rustup's if it is installed, or else conda-forge's.
fn cargo_of(version: &str) -> Result<Command> {
    let mut which = Command::new("rustup");
    which.args(["which", "--toolchain", version, "cargo"]);
    if task::output(which.env("RUSTUP_AUTO_INSTALL", "0")).is_err() {
        return from_conda(version, &[], &format!("rustup toolchain install {version}"));
    }
    let mut cargo = Command::new("rustup");
    cargo.args(["run", version, "cargo"]);
    Ok(cargo)
}

pub fn macos() -> Result {
    let all = [
        "--target",
        MACOS,
        "--workspace",
        "--all-targets",
        "--all-features",
    ];
    let mut cargo = cargo_for(MACOS)?;
    // Nothing is linked, so tree-sitter's C code needs no cross compiler.
    cargo.envs(["CC", "AR"].map(|tool| (format!("{tool}_{MACOS}"), "true")));
    check(cargo, "cross", &all)
}

pub fn windows() -> Result {
    let points = ["--target", WINDOWS, "--package", "misfire-points"];
    check(cargo_for(WINDOWS)?, "cross", &points)?;
    check(
        cargo_for(WINDOWS)?,
        "cross",
        &[&points[..], &["--all-features"]].concat(),
    )
}

pub fn folder() -> PathBuf {
    task::root().join("target/verify")
}

fn check(mut cargo: Command, name: &str, args: &[&str]) -> Result {
    cargo
        .current_dir(task::root())
        .env_remove("RUSTUP_TOOLCHAIN");
    cargo.envs([("RUSTFLAGS", "-D warnings"), ("CARGO_INCREMENTAL", "0")]);
    cargo.args([
        "check",
        "--quiet",
        "--keep-going",
        "--locked",
        "--target-dir",
    ]);
    task::execute(cargo.arg(folder().join(name)).args(args))?;
    println!("ok: cargo check {}", args.join(" "));
    Ok(())
}

/// Our own cargo, if its compiler has the standard library of `target`.
pub fn cargo_for(target: &str) -> Result<Command> {
    let library =
        task::output(Command::new("rustc").args(["--print", "target-libdir", "--target", target]))?;
    if PathBuf::from(library.trim()).exists() {
        return Ok(task::cargo());
    }
    from_conda(
        CROSS,
        &[MACOS, WINDOWS, LINUX[0], LINUX[1]],
        &format!("rustup target add {target}"),
    )
}

/// A cargo from conda-forge, which is installed below `target/` the first time.
fn from_conda(version: &str, targets: &[&str], with_rustup: &str) -> Result<Command> {
    let prefix = folder().join(format!("rust-{version}"));
    let done = prefix.join("installed");
    if fs::read_to_string(&done).ok() != Some(targets.join(" ")) {
        let about = task::output(Command::new("rustc").arg("-vV"))?;
        let host = about.lines().filter_map(|line| line.strip_prefix("host: "));
        let libraries = host.chain(targets.iter().copied());
        let mut micromamba = Command::new("micromamba");
        // Without --no-deps it would install a C compiler, but the system's is enough.
        micromamba.args([
            "create",
            "--yes",
            "--no-deps",
            "--channel",
            "conda-forge",
            "--prefix",
        ]);
        micromamba.arg(&prefix).arg(format!("rust={version}.0"));
        micromamba.args(libraries.map(|target| format!("rust-std-{target}={version}.0")));
        task::output(&mut micromamba)
            .map_err(|error| format!("{error}\nInstall micromamba, or run `{with_rustup}`."))?;
        fs::write(done, targets.join(" "))?;
    }
    let mut cargo = Command::new(prefix.join("bin/cargo"));
    cargo.env("RUSTC", prefix.join("bin/rustc"));
    Ok(cargo)
}
