//! How soon `misfire explore` makes a race fail, beside plain repetition and `hermit run --chaos`.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::context::Context;
use super::measure::{median_of, ratio, rounded};
use crate::soak::last_words::{PLAN, build_parents};
use crate::sys;
use crate::task::{self, Result};

/// A peer that has found nothing by then has missed the race.
const MAX_RUNS: u32 = 1000;
const MAX_TIME: Duration = Duration::from_secs(30);
/// A virtual machine has neither CPUID faulting nor a counter of branches.
const HERMIT: [&str; 5] = [
    "run",
    "--chaos",
    "--no-virtualize-cpuid",
    "--max-timeslice",
    "disabled",
];

pub fn run(context: &Context, profile: &str, command: Vec<OsString>) -> Result {
    let misfire = context.checkout.build_misfire(profile)?;
    let home = context.folder("races");
    let child = home.dir.join("child");
    // Each has a command that races and, if there is one, a twin that does not.
    let mut races = vec![("the command", command.clone(), None)];
    if command.is_empty() {
        let install = [
            "fixture".as_ref(),
            child.as_os_str(),
            "--plan".as_ref(),
            PLAN.as_ref(),
        ];
        task::output(Command::new(&misfire).args(install))?;
        let with = |parent: &[OsString], mode: &str| {
            [parent, &[mode.into(), child.clone().into()]].concat()
        };
        let parents = build_parents(&context.checkout)?.into_iter();
        races = Vec::from_iter(
            parents.map(|(name, it)| (name, with(&it, "bug"), Some(with(&it, "fix")))),
        );
    }
    // A hermit that cannot run any program would seem to find each race at once.
    let has_hermit = context.with_peers
        && task::output(Command::new("hermit").args(HERMIT).args(["--", "true"])).is_ok();
    println!(
        "runs and seconds to the first failure; the CPU time of a try, against one intercepted run"
    );
    println!(
        "| Race | `explore` | Certain at run | Repetition | `hermit` | A try |\n|---|--:|--:|--:|--:|--:|"
    );
    for (name, racy, twin) in races {
        let report = explore(&misfire, &racy)?;
        let seconds = report["tests"][0]["seconds_to_first_failure"].as_f64();
        let explored = match (report["findings"][0]["first_failure"].as_u64(), seconds) {
            (Some(runs), Some(seconds)) => format!("{runs}, {} s", rounded(seconds)),
            _ => format!("none in {}", report["runs"]),
        };
        let certain = report["findings"][0]["found_at"].as_u64();
        let certain = certain.map_or_else(String::new, |run| run.to_string());
        let repeated = first_failure(|_| racy.clone())?;
        let chaos = |seed: u32| {
            let flags = ["hermit"].into_iter().chain(HERMIT).map(OsString::from);
            let seed = [format!("--seed={seed}").into(), "--".into()];
            flags.chain(seed).chain(racy.iter().cloned()).collect()
        };
        let hermit = has_hermit.then(|| first_failure(chaos)).transpose()?;
        let hermit = hermit.unwrap_or_else(|| "not available".into());
        let cost = twin
            .map(|twin| cost_of_a_try(&misfire, &twin))
            .transpose()?;
        println!(
            "| {name} | {explored} | {certain} | {repeated} | {hermit} | {} |",
            cost.unwrap_or_default()
        );
    }
    Ok(())
}

fn explore(misfire: &Path, command: &[OsString]) -> Result<Value> {
    let mut explore = Command::new(misfire);
    explore.args(["explore", "--json", "--jobs=1", "--budget=40", "--"]);
    Ok(serde_json::from_slice(
        &explore.args(command).output()?.stdout,
    )?)
}

fn first_failure(command: impl Fn(u32) -> Vec<OsString>) -> Result<String> {
    let (started, mut runs) = (Instant::now(), 0);
    while runs < MAX_RUNS && started.elapsed() < MAX_TIME {
        runs += 1;
        let words = command(runs);
        let mut run = Command::new(&words[0]);
        if !run
            .args(&words[1..])
            .stdin(Stdio::null())
            .output()?
            .status
            .success()
        {
            return Ok(format!(
                "{runs}, {} s",
                rounded(started.elapsed().as_secs_f64())
            ));
        }
    }
    Ok(format!("none in {runs}"))
}

fn cost_of_a_try(misfire: &Path, twin: &[OsString]) -> Result<String> {
    let before = sys::cpu_time();
    let report = explore(misfire, twin)?;
    let runs: u64 = ["runs", "replays"]
        .iter()
        .filter_map(|it| report[it].as_u64())
        .sum();
    let a_try = (sys::cpu_time() - before) / runs.max(1) as u32;
    let alone = median_of(11, || {
        let before = sys::cpu_time();
        task::output(
            Command::new(misfire)
                .args(["run", "--seed=1", "--"])
                .args(twin),
        )?;
        Ok(sys::cpu_time() - before)
    })?;
    Ok(ratio(a_try, alone))
}
