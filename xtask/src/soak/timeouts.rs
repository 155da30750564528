//! The virtual clock in eight runtimes: a long timeout fires on a hung child, and a short one
//! never fires on a child that computes.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;

use crate::clients::source;
use crate::load::{cores, repeat, with_busy_threads};
use crate::task::{self, Checkout, Result};

/// A parent's exit code when its timeout has fired.
const TIMED_OUT: i32 = 7;

pub fn run(runs: usize, has_load: bool) -> Result {
    let checkout = Checkout::this();
    let misfire = checkout.build_misfire("dev")?;
    let parents = build_parents(&checkout)?;
    let worker = checkout.target.join("debug/examples/computes");
    let busy = if has_load { cores() } else { 0 };
    let mut wrong = 0;
    println!(
        "| Parent | 10 minutes fire | Real time for each | 10 ms fire on work |\n|---|--:|--:|--:|"
    );
    for (name, parent) in &parents {
        let count = |args: [&Path; 2], code, seconds| -> Result<usize> {
            let once = || ends_with(&misfire, parent, args, code, seconds);
            let results = with_busy_threads(busy, || repeat(runs, 1, once))?;
            Ok(results.into_iter().filter(|&matches| matches).count())
        };
        let started = Instant::now();
        let fired = count(["600000", "{}"].map(Path::new), TIMED_OUT, 600)?;
        let each = (started.elapsed() / runs as u32).as_millis();
        let early = runs - count([Path::new("10"), &worker], 0, 0)?;
        println!("| {name} | {fired} of {runs} | {each} ms | {early} of {runs} |");
        wrong += runs - fired + early;
    }
    match wrong {
        0 => Ok(()),
        _ => Err(format!("{wrong} runs did not give the expected result").into()),
    }
}

/// Each parent's name and command.
fn build_parents(checkout: &Checkout) -> Result<[(&'static str, Vec<OsString>); 8]> {
    let build = ["build", "--quiet", "--package=xtask", "--example=computes"];
    task::execute(checkout.cargo().args(build))?;
    let home = checkout.target.join("clients/timeouts");
    fs::create_dir_all(&home)?;
    let mut go = Command::new("go");
    go.args(["build", "-o"]).arg(home.join("go"));
    task::execute(go.arg(source("timeout.go")))?;
    let mut javac = Command::new("javac");
    javac.args(["-Xlint:all", "-Werror", "-d"]).arg(&home);
    task::execute(javac.arg(source("Timeout.java")))?;
    let manifest = format!(
        "[workspace]\n[package]\nname = \"parent\"\nedition = \"2024\"\n\
         [[bin]]\nname = \"parent\"\npath = {:?}\n[dependencies]\nsmol = \"2\"\n\
         tokio = {{ version = \"1\", features = [\"macros\", \"process\", \"rt-multi-thread\", \"time\"] }}\n",
        source("timeout.rs"),
    );
    fs::write(home.join("Cargo.toml"), manifest)?;
    let build = ["build", "--quiet", "--target-dir", "target"];
    task::execute(task::cargo().args(build).current_dir(&home))?;

    let rust = |runtime: &str| vec![home.join("target/debug/parent").into(), runtime.into()];
    let script = |program: &str, name| vec![program.into(), source(name).into()];
    let java = vec![
        "java".into(),
        "-cp".into(),
        home.clone().into(),
        "Timeout".into(),
    ];
    Ok([
        ("Rust threads", rust("std")),
        ("tokio, 4 workers", rust("tokio")),
        ("smol", rust("smol")),
        ("Python", script("python3", "timeout.py")),
        ("Node", script("node", "timeout.mjs")),
        ("Go", vec![home.join("go").into()]),
        ("Java", java),
        ("shell", script("sh", "timeout.sh")),
    ])
}

/// Whether the parent exits with `code` after this long on its clock. If not, it prints the report.
fn ends_with(
    misfire: &Path,
    parent: &[OsString],
    args: [&Path; 2],
    code: i32,
    seconds: u64,
) -> Result<bool> {
    let output = Command::new(misfire)
        .args(["run", "--json", "--timeout", "2m", "--clock", "virtual"])
        .args(["--plan", "on start: hang", "--"])
        .args(parent)
        .args(args)
        .stdin(Stdio::null())
        .output()?;
    let report: Value = serde_json::from_slice(&output.stdout)?;
    let matches = report["code"] == code && report["stdout"] == format!("{seconds}\n");
    if !matches {
        eprintln!("{parent:?} {args:?} did not exit with {code} after {seconds} s: {report:#}");
    }
    Ok(matches)
}
