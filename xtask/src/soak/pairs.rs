//! Published libraries, before and after their fixes, against the child that shows the bug.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::clients::Client::{self, NodeMcp, PythonMcp, TokioOutput};
use crate::load::{self, cores};
use crate::task::{Checkout, Result, items};

const BEHAVES: &str = "speak mcp";
const SLOW_FLUSH: &str = "speak mcp; on eof: wait idle, mark flushed";
const IGNORES_TERM: &str = "speak mcp; on eof: ignore; on signal TERM: ignore";
const EARLY_EXIT: &str = r#"speak mcp; on request "initialize": exit 1"#;
const PIPE_HOLDER: &str = "on start: orphan stderr, exit 0";

/// What a run showed. The first three are bugs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Observed {
    Hang,
    Leak,
    LostFlush,
    Clean,
    Error,
}

/// A plan, a client, and what every run must show.
const ROWS: [(&str, Client, Observed); 11] = [
    (SLOW_FLUSH, PythonMcp("1.9.4"), Observed::LostFlush),
    (SLOW_FLUSH, PythonMcp("1.30.0"), Observed::Clean),
    (SLOW_FLUSH, NodeMcp("1.12.0"), Observed::LostFlush),
    (SLOW_FLUSH, NodeMcp("1.32.3"), Observed::Clean),
    (IGNORES_TERM, PythonMcp("1.9.4"), Observed::Hang),
    (IGNORES_TERM, PythonMcp("1.30.0"), Observed::Clean),
    (IGNORES_TERM, NodeMcp("1.12.0"), Observed::Leak),
    (IGNORES_TERM, NodeMcp("1.32.3"), Observed::Clean),
    (EARLY_EXIT, PythonMcp("1.6.0"), Observed::Hang),
    (EARLY_EXIT, PythonMcp("1.9.4"), Observed::Error),
    (PIPE_HOLDER, TokioOutput("1.55.0"), Observed::Hang),
];

pub fn run(runs: usize) -> Result {
    let misfire = Checkout::this().build_misfire("dev")?;
    let mut commands = Vec::new();
    for (_, client, _) in ROWS {
        let command = client.install()?;
        if !commands.contains(&command) {
            check_control(&misfire, client, &command)?;
        }
        commands.push(command);
    }

    let (mut wrong, mut last_plan) = (0, "");
    for ((plan, client, expected), command) in ROWS.into_iter().zip(&commands) {
        if std::mem::replace(&mut last_plan, plan) != plan {
            println!("{plan}");
        }
        let results = under_load(runs, || observe(&misfire, plan, command))?;
        let others: Vec<_> = results.iter().filter(|run| run.0 != expected).collect();
        let colour = match expected {
            Observed::Clean | Observed::Error => "green",
            _ => "red",
        };
        let (client, expected) = (client.to_string(), format!("{expected:?}"));
        let matching = runs - others.len();
        println!("  {client:<38} {colour:<6} {expected:<10} {matching} of {runs}");
        if let Some((observed, report)) = others.first() {
            eprintln!("a run showed {observed:?} instead: {report:#}");
        }
        wrong += others.len();
    }
    match wrong {
        0 => Ok(()),
        _ => Err(format!("{wrong} runs did not give the expected result").into()),
    }
}

/// A client that fails even on a child that behaves would be red for the wrong reason.
fn check_control(misfire: &Path, client: Client, command: &[OsString]) -> Result {
    match observe(misfire, BEHAVES, command)? {
        (Observed::Clean, _) => Ok(()),
        (_, report) => Err(format!("{client} fails on a child that behaves: {report:#}").into()),
    }
}

fn observe(misfire: &Path, plan: &str, command: &[OsString]) -> Result<(Observed, Value)> {
    let output = Command::new(misfire)
        .args(["run", "--json", "--timeout", "2m", "--plan", plan, "--"])
        .args(command)
        .arg("{}")
        .stdin(Stdio::null())
        .output()?;
    let report: Value = serde_json::from_slice(&output.stdout)?;
    let has = |event: &str| items(&report["timeline"]).any(|entry| entry["event"] == event);
    if !matches!(output.status.code(), Some(0 | 1)) || !has("start") {
        return Err(format!("a run could not be judged: {report:#}").into());
    }
    let observed = match report["outcome"].as_str() {
        Some("hang") => Observed::Hang,
        _ if report["leaks"][0].is_object() => Observed::Leak,
        Some("clean") if plan == SLOW_FLUSH && !has("mark") => Observed::LostFlush,
        Some("clean") => Observed::Clean,
        _ => Observed::Error,
    };
    Ok((observed, report))
}

/// Runs `work` this many times. Each core gets two runs at once, and one busy thread.
fn under_load<T: Send>(times: usize, work: impl Fn() -> Result<T> + Sync) -> Result<Vec<T>> {
    load::with_busy_threads(cores(), || load::repeat(times, 2 * cores(), work))
}
