//! Two costs of every spec and every run of `prove`: starting a process below a warden, and
//! checking for rest.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use misfire_process::{Backend, Backoff, Launch, Limits, Look, Tree};

use super::context::Context;
use super::measure::median;
use crate::sys;
use crate::task::{self, Result};

const ROUNDS: usize = 400;
/// Five processes that wait forever, below a shell.
const RESTING_TREE: &str = "sleep 1000 | cat | cat | cat | cat";

pub fn run(context: &Context) -> Result {
    // This benchmark calls misfire-process directly, so another checkout must run its own copy.
    if context.checkout.root != task::root() {
        return task::execute(context.checkout.cargo().args(["xtask", "bench", "process"]));
    }
    let profile = if cfg!(debug_assertions) {
        "unoptimised, as in a user's tests"
    } else {
        "optimised"
    };
    println!("median of {ROUNDS} rounds, {profile}");
    println!(
        "{:<32} {:>10} {:>10} {:>6} {:>10}",
        "", "misfire", "floor", "ratio", "CPU ratio"
    );
    spawn()?;
    Backend::current().require_rest()?;
    look()
}

/// The floor is `std::process::Command`, which reads the same pipes and owns no tree.
fn spawn() -> Result {
    let launch = Launch::new("true");
    compare(
        "run `true` to its end",
        &mut || Ok(misfire_process::run(&launch, &Limits::default()).map(drop)?),
        &mut || {
            Ok(Command::new("true")
                .stdin(Stdio::null())
                .output()
                .map(drop)?)
        },
    )
}

/// The floor is only the reads that a check needs, from files that are already open, with no parsing.
fn look() -> Result {
    let tree = Tree::spawn(Launch::new("sh").args(["-c", RESTING_TREE]))?;
    let (mut watch, mut backoff) = (tree.watch()?, Backoff::new());
    let rest = loop {
        match watch.look()? {
            Look::Rest(rest) => break rest,
            Look::Busy(_) => backoff.pause(),
        }
    };
    let mut files = Vec::new();
    let pids = rest.processes().iter().map(|process| process.pid);
    for pid in pids.chain([tree.warden()]) {
        for name in ["status", "children", "syscall", "status"] {
            files.extend(File::open(format!("/proc/{pid}/task/{pid}/{name}")));
        }
    }
    let mut buffer = [0; 4096];
    let mut floor = || {
        for file in &files {
            file.read_at(&mut buffer, 0)?;
        }
        Ok(())
    };
    let threads = rest.processes().len() + 1;
    compare(
        &format!("look at {threads} resting threads"),
        &mut || Ok(watch.look().map(drop)?),
        &mut floor,
    )?;
    compare(
        "and read what each waits on",
        &mut || {
            if let Look::Rest(rest) = watch.look()? {
                std::hint::black_box(rest.waits());
            }
            Ok(())
        },
        &mut floor,
    )
}

/// The two alternate, so that a change of load affects both.
fn compare(
    name: &str,
    ours: &mut dyn FnMut() -> Result,
    floor: &mut dyn FnMut() -> Result,
) -> Result {
    let time = |work: &mut dyn FnMut() -> Result| {
        let (cpu, started) = (sys::cpu_time(), Instant::now());
        work().map(|()| [started.elapsed(), sys::cpu_time() - cpu])
    };
    let rounds = (0..ROUNDS).map(|_| Ok((time(ours)?, time(floor)?)));
    let (ours, floor) = rounds.collect::<Result<(Vec<_>, Vec<_>)>>()?;
    let [wall, cpu] =
        [0, 1].map(|kind| [&ours, &floor].map(|times| median(times.iter().map(|time| time[kind]))));
    let [ratio, cpu_ratio] = [wall, cpu].map(|[ours, floor]| ours.div_duration_f64(floor));
    let [ours, floor] = wall;
    println!("{name:<32} {ours:>10.1?} {floor:>10.1?} {ratio:>6.2} {cpu_ratio:>10.2}");
    Ok(())
}
