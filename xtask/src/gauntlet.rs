//! Runs the gauntlet on published libraries on both clocks, and rebuilds the table in `docs/gauntlet.md`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, thread};

use serde_json::Value;

use crate::clients::Client::{self, ExecFile, NodeMcp, PythonMcp, SubprocessRun, TokioOutput};
use crate::sys;
use crate::task::{self, Checkout, Result, items};

const LIBRARIES: [Client; 8] = [
    TokioOutput("1.55.0"),
    SubprocessRun,
    ExecFile,
    PythonMcp("1.6.0"),
    PythonMcp("1.9.4"),
    PythonMcp("1.30.0"),
    NodeMcp("1.12.0"),
    NodeMcp("1.32.3"),
];
const PAGE: &str = "docs/gauntlet.md";
const START: &str = "<!-- cargo xtask gauntlet writes from here -->\n";
const END: &str = "<!-- to here -->";

/// Each scenario's name and verdict.
type Verdicts = Vec<(String, String)>;

pub fn run(rounds: usize, jobs: usize) -> Result {
    // A copy, so that a build in another terminal cannot change it between rounds.
    let reports = task::root().join("target/gauntlet");
    let misfire = reports.join("misfire");
    fs::create_dir_all(&reports)?;
    fs::copy(Checkout::this().build_misfire("dev")?, &misfire)?;
    let commands = LIBRARIES.map(Client::install);
    let commands = commands.into_iter().collect::<Result<Vec<_>>>()?;

    let mut results = Vec::new();
    let (mut table, mut differences) = (String::new(), 0);
    for round in 1..=rounds {
        let real = run_round(&misfire, &commands, jobs, round, "real")?;
        let on_virtual = run_round(&misfire, &commands, jobs, round, "virtual")?;
        differences += print_differences(&real, &on_virtual);
        results.push(real);
        table = render(&results)?;
        publish(&table)?;
        eprintln!("round {round} of {rounds} is in {PAGE}");
    }
    print!("{table}");
    eprintln!("each round's reasons are in {}", reports.display());
    match results.iter().all(|round| *round == results[0]) {
        true if differences == 0 => Ok(()),
        true => Err("some verdicts were not the same on both clocks".into()),
        false => Err("some verdicts were not the same in every round".into()),
    }
}

fn print_differences(real: &[Verdicts], on_virtual: &[Verdicts]) -> usize {
    let columns = LIBRARIES.iter().zip(real.iter().zip(on_virtual));
    let cells = columns.flat_map(|(client, (real, other))| {
        real.iter().zip(other).map(move |cells| (client, cells))
    });
    let different = Vec::from_iter(cells.filter(|(_, (real, other))| real != other));
    for (client, ((name, real), (_, other))) in &different {
        eprintln!("{client}, {name}: {real} on the real clock, {other} on the virtual one");
    }
    different.len()
}

fn run_round(
    misfire: &Path,
    commands: &[Vec<OsString>],
    jobs: usize,
    round: usize,
    clock: &str,
) -> Result<Vec<Verdicts>> {
    let (started, cpu) = (Instant::now(), sys::cpu_time());
    let libraries = Vec::from_iter(LIBRARIES.into_iter().zip(commands));
    let columns = thread::scope(|scope| {
        let batches = libraries.chunks(jobs).flat_map(|batch| {
            let workers = Vec::from_iter(batch.iter().map(|&(client, command)| {
                scope.spawn(move || verdicts(misfire, client, command, round, clock))
            }));
            let joined = workers.into_iter().map(|worker| worker.join());
            joined.map(|column| column.unwrap_or(Err("a thread panicked".into())))
        });
        batches.collect()
    });
    let (wall, cpu) = (started.elapsed(), sys::cpu_time() - cpu);
    eprintln!("the {clock} clock took {wall:.1?}, and {cpu:.1?} of CPU time");
    columns
}

fn verdicts(
    misfire: &Path,
    client: Client,
    command: &[OsString],
    round: usize,
    clock: &str,
) -> Result<Verdicts> {
    let mut gauntlet = Command::new(misfire);
    gauntlet.args(["gauntlet", "--json", "--timeout", "40s", "--clock", clock]);
    if matches!(client, PythonMcp(_) | NodeMcp(_)) {
        gauntlet.args(["--speak", "mcp"]);
    }
    gauntlet.arg("--").args(command).arg("{}");
    let output = gauntlet.stderr(Stdio::inherit()).output()?;
    let name = format!("{}.{clock}.{round}.json", client.file_name());
    fs::write(misfire.with_file_name(name), &output.stdout)?;
    let report: Value = serde_json::from_slice(&output.stdout)?;
    if report["scenarios"][0]["verdict"] != "pass" {
        return Err(format!("{client} does not pass the control: {report:#}").into());
    }
    let scenarios = items(&report["scenarios"]);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let verdicts = scenarios.map(|one| (text(&one["name"]), text(&one["verdict"])));
    Ok(verdicts.collect())
}

fn render(rounds: &[Vec<Verdicts>]) -> Result<String> {
    let mut table = "| Library | Fails |\n|---|---|\n".to_owned();
    for (column, client) in LIBRARIES.into_iter().enumerate() {
        let entry = |(row, (name, _)): (usize, &(String, String))| {
            entry(name, rounds.iter().map(|round| &*round[column][row].1))
        };
        let entries = Vec::from_iter(rounds[0][column].iter().enumerate().filter_map(entry));
        table += &format!("| {} | {} |\n", heading(client)?, entries.join(", "));
    }
    let (python, node, count) = (version("python3")?, version("node")?, rounds.len());
    let agreement = match rounds.iter().all(|round| *round == rounds[0]) {
        true => format!("Each verdict was the same in {count} of {count} rounds"),
        false => format!("A verdict with no counts was the same in {count} of {count} rounds"),
    };
    let system = format!("{} {}", std::env::consts::OS, std::env::consts::ARCH);
    Ok(table + &format!("\n{agreement}, on {system} with CPython {python} and Node {node}.\n"))
}

/// A scenario's name unless it always passed, with the count of each verdict unless it always failed.
fn entry<'a>(name: &str, verdicts: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut counts = BTreeMap::<&str, usize>::new();
    verdicts.for_each(|verdict| *counts.entry(verdict).or_default() += 1);
    let words = counts
        .iter()
        .map(|(verdict, count)| format!("{count} {verdict}"));
    match Vec::from_iter(counts.keys().copied())[..] {
        ["pass"] => None,
        ["fail"] => Some(format!("`{name}`")),
        _ => Some(format!("`{name}` ({})", Vec::from_iter(words).join(", "))),
    }
}

fn publish(table: &str) -> Result {
    let path = task::root().join(PAGE);
    let page = fs::read_to_string(&path)?;
    let parts = page.split_once(START).zip(page.split_once(END));
    let ((before, _), (_, after)) = parts.ok_or(format!(
        "{PAGE} does not have the comments that mark the table"
    ))?;
    Ok(fs::write(
        path,
        [before, START, table, END, after].concat(),
    )?)
}

fn heading(client: Client) -> Result<String> {
    Ok(match client {
        TokioOutput(version) => format!("tokio {version} `output`"),
        SubprocessRun => format!("CPython {} `run`", version("python3")?),
        ExecFile => format!("Node {} `execFile`", version("node")?),
        PythonMcp(version) => format!("Python SDK {version}"),
        NodeMcp(version) => format!("TS SDK {version}"),
    })
}

fn version(program: &str) -> Result<String> {
    let text = task::output(Command::new(program).arg("--version"))?;
    Ok(text.trim_matches(|c: char| !c.is_ascii_digit()).to_owned())
}
