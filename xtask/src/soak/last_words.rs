//! One race in six parents: each loses its child's stderr as `bug`, and keeps it as `fix`.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::clients::source;
use crate::load::{cores, repeat, with_busy_threads};
use crate::task::{self, Checkout, Result};

const POINT: &str = "@read[child.stderr]";
pub const PLAN: &str = r#"on start: write stderr "bye\n", exit 1"#;
/// A parent's exit code when it has lost the words.
const LOST: i32 = 7;

pub fn run(runs: usize) -> Result {
    let checkout = Checkout::this();
    let misfire = checkout.build_misfire("dev")?;
    let parents = build_parents(&checkout)?;
    let mut wrong = 0;
    println!("| Parent | Busy threads | `bug` fails | `fix` fails |\n|---|--:|--:|--:|");
    for busy in [0, 2 * cores()] {
        for (name, parent) in &parents {
            let count = |mode, code| -> Result<usize> {
                let once = || exits_with(&misfire, parent, mode, code);
                let results = with_busy_threads(busy, || repeat(runs, busy.max(1), once))?;
                Ok(results.into_iter().filter(|&matches| matches).count())
            };
            let (lost, failed) = (count("bug", LOST)?, runs - count("fix", 0)?);
            println!("| {name} | {busy} | {lost} of {runs} | {failed} of {runs} |");
            wrong += runs - lost + failed;
        }
    }
    match wrong {
        0 => Ok(()),
        _ => Err(format!("{wrong} runs did not give the expected result").into()),
    }
}

/// Each parent's name and command.
pub fn build_parents(checkout: &Checkout) -> Result<[(&'static str, Vec<OsString>); 6]> {
    // With `--workspace`, it reuses the dependencies that the tests were built with.
    let build = ["build", "--quiet", "--workspace"];
    let examples = ["--example=last_words_threads", "--example=last_words_tokio"];
    task::execute(checkout.cargo().args(build).args(examples))?;
    let built = |name| checkout.target.join("debug/examples").join(name);
    let mut go = Command::new("go");
    go.args(["build", "-o"]).arg(built("last_words_go"));
    task::execute(go.arg(source("last_words.go")))?;

    let binary = |name| vec![built(name).into()];
    let script = |program: &str, name| vec![program.into(), source(name).into()];
    Ok([
        ("Go", binary("last_words_go")),
        ("Node", script("node", "last_words.mjs")),
        ("Python threads", script("python3", "last_words_threads.py")),
        ("asyncio", script("python3", "last_words_asyncio.py")),
        ("Rust threads", binary("last_words_threads")),
        ("tokio, 2 workers", binary("last_words_tokio")),
    ])
}

/// Whether the parent exits with `code`, and leaves nothing behind. If not, it prints the report.
fn exits_with(misfire: &Path, parent: &[OsString], mode: &str, code: i32) -> Result<bool> {
    let output = Command::new(misfire)
        .args(["run", "--json", "--timeout", "2m"])
        .args(["--last", POINT, "--plan", PLAN, "--"])
        .args(parent)
        .args([mode, "{}"])
        .stdin(Stdio::null())
        .output()?;
    let report: Value = serde_json::from_slice(&output.stdout)?;
    let matches = report["code"] == code && output.status.code() == Some(code.min(1));
    if !matches {
        eprintln!("{parent:?} {mode} did not exit with {code}: {report:#}");
    }
    Ok(matches)
}
