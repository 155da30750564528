//! The checks. Each one uses the feature for real, if that is safe.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use misfire_engine::run::Run;
use misfire_process::internal::kernel_limits;
use misfire_process::{
    Backend, Backoff, Cancel, End, Event, Kind, Launch, Limits, Look, Rest, Tree,
    deadlocks_are_reported,
};

use super::{Check, Status};
use crate::error::{Context, Error, Result};

/// A probe takes milliseconds. This limit is for a machine on which one hangs.
const TIMEOUT: Duration = Duration::from_secs(20);

type ProbeResult = (Status, String);
type Probe = fn(&Cancel) -> io::Result<ProbeResult>;

const PROBES: [(&str, Probe); 9] = [
    ("system", system),
    ("fixtures", fixtures),
    ("rest", rest),
    ("leaks", leaks),
    ("deadlocks", deadlocks),
    ("kernel", kernel),
    ("cargo", cargo),
    ("git", git),
    ("intercept", intercept),
];

pub fn all() -> Result<Vec<Check>> {
    let cancel = Cancel::on_interrupt().could_not(|| "listen for Ctrl-C")?;
    let check = |(name, probe): (&'static str, Probe)| {
        let (status, detail) = match probe(&cancel) {
            Ok(result) => result,
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                return Err(Error::interrupted());
            }
            Err(error) => (Status::Broken, error.to_string()),
        };
        Ok(Check {
            name,
            status,
            detail,
        })
    };
    PROBES.into_iter().map(check).collect()
}

pub fn backend() -> &'static str {
    match Backend::current() {
        Backend::Linux => "linux",
        _ => "portable",
    }
}

fn ok(detail: impl Into<String>) -> io::Result<ProbeResult> {
    Ok((Status::Ok, detail.into()))
}

fn limited(detail: impl Into<String>) -> io::Result<ProbeResult> {
    Ok((Status::Limited, detail.into()))
}

fn can_detect_rest() -> bool {
    Backend::current().require_rest().is_ok()
}

fn intercept(cancel: &Cancel) -> io::Result<ProbeResult> {
    if let Err(why) = misfire_process::intercept::check() {
        return limited(format!("system points cannot be used: {why}"));
    }
    let (run, path) = fixture("on start: exit 7; on @exit in main: crash KILL")?;
    match run.execute(Launch::new(path).cancel(cancel), TIMEOUT)?.end {
        End::Killed(_) => ok("a child was stopped at a system point"),
        end => Err(io::Error::other(format!(
            "a child that should be killed at `@exit` ended with: {end}"
        ))),
    }
}

fn system(_: &Cancel) -> io::Result<ProbeResult> {
    let system = format!("{} {}", std::env::consts::OS, std::env::consts::ARCH);
    match Backend::current() {
        Backend::Portable { reason } => limited(format!(
            "{system}, on the portable back end, because {reason}"
        )),
        _ => ok(format!("{system}, on the Linux back end")),
    }
}

/// A fixture, and the stage that must outlive it.
fn fixture(plan: &str) -> io::Result<(Run, PathBuf)> {
    let (mut run, plan) = (Run::new()?, plan.parse().map_err(io::Error::other)?);
    let path = run.fixture("doctor", &plan, &[])?;
    Ok((run, path))
}

fn fixtures(cancel: &Cancel) -> io::Result<ProbeResult> {
    let (run, path) = fixture("on start: exit 7")?;
    let outcome = run.execute(Launch::new(&path).cancel(cancel), TIMEOUT)?;
    if outcome.end != End::Exit(7) {
        let (end, stderr) = (outcome.end, outcome.stderr);
        return Err(io::Error::other(format!(
            "a fixture that should exit with code 7 ended with: {end}. {stderr}"
        )));
    }
    let temporary = std::path::absolute(std::env::temp_dir())?;
    match path.starts_with(&temporary) {
        true => ok(format!("fixtures run from {}", temporary.display())),
        false => ok(format!(
            "fixtures run from the program's folder, because they cannot run from {}",
            temporary.display()
        )),
    }
}

/// Starts a fixture that hangs, and waits until it is at rest.
fn wait_for_hung_fixture(cancel: &Cancel) -> io::Result<Rest> {
    let (_run, path) = fixture("on start: hang")?;
    let mut tree = Tree::spawn(Launch::new(path).cancel(cancel))?;
    let (started, mut watch, mut backoff) = (Instant::now(), tree.watch()?, Backoff::new());
    loop {
        match watch.look()? {
            Look::Rest(rest) => {
                // The waits can be read only while the process is alive.
                rest.waits();
                return Ok(rest);
            }
            Look::Busy(busy) if started.elapsed() > TIMEOUT => {
                let why = format!(
                    "a blocked child was never seen at rest ({busy}): set MISFIRE_BACKEND=portable"
                );
                return Err(io::Error::other(why));
            }
            Look::Busy(_) => {}
        }
        if let Event::Ended(end) = tree.pump(backoff.next_pause())? {
            return Err(io::Error::other(format!(
                "a fixture that should hang ended with: {end}"
            )));
        }
    }
}

fn rest(cancel: &Cancel) -> io::Result<ProbeResult> {
    const FEATURES: &str =
        "`last`, `order`, `settle`, `explore`, `wait idle` and the virtual clock";
    if !can_detect_rest() {
        return limited(format!(
            "cannot be detected, so specs that use {FEATURES} are skipped"
        ));
    }
    wait_for_hung_fixture(cancel).and_then(|_| ok(format!("detected, so {FEATURES} work")))
}

fn leaks(cancel: &Cancel) -> io::Result<ProbeResult> {
    if !can_detect_rest() {
        return limited("not detected, and a process that leaves its process group is not killed");
    }
    let (run, path) = fixture("on start: orphan setsid, exit 0")?;
    let outcome = run.execute(Launch::new(path).cancel(cancel), TIMEOUT)?;
    match outcome.leaks.as_deref() {
        Some([_]) => ok("a grandchild in its own session is found and killed"),
        _ => Err(io::Error::other(
            "a grandchild in its own session was not found",
        )),
    }
}

fn deadlocks(cancel: &Cancel) -> io::Result<ProbeResult> {
    if !can_detect_rest() {
        return limited("not detected, so every hang waits for the timeout");
    }
    let rest = wait_for_hung_fixture(cancel)?;
    match rest.waits().iter().find(|wait| wait.kind != Kind::Stuck) {
        Some(wait) => limited(format!(
            "the kernel shows a hung child only as \"{}\", so a hang waits for the timeout, and the virtual clock runs in real time while such a child exists",
            wait.what
        )),
        None if deadlocks_are_reported() => ok("reported immediately"),
        None => limited("MISFIRE_DEADLOCK=off is set, so every hang waits for the timeout"),
    }
}

fn kernel(_: &Cancel) -> io::Result<ProbeResult> {
    if !can_detect_rest() {
        return limited("threads are not inspected, and memory is not limited");
    }
    match kernel_limits().join("; ") {
        limits if limits.is_empty() => ok("reports child processes, timers and sockets"),
        limits => limited(limits),
    }
}

fn cargo(cancel: &Cancel) -> io::Result<ProbeResult> {
    let cargo = std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    tool(
        Launch::new(cargo).cancel(cancel),
        "`prove` works only with `-- COMMAND`",
    )
}

fn git(cancel: &Cancel) -> io::Result<ProbeResult> {
    tool(
        Launch::new("git").cancel(cancel),
        "`prove --base` does not work",
    )
}

fn tool(launch: &mut Launch, if_missing: &str) -> io::Result<ProbeResult> {
    let limits = Limits {
        total: Some(TIMEOUT),
        ..Limits::default()
    };
    match misfire_process::run(launch.arg("--version"), &limits) {
        Ok(outcome) if outcome.end == End::Clean => ok(outcome.stdout.text().trim()),
        Ok(outcome) => limited(format!("{if_missing}: {}", outcome.stderr.text().trim())),
        Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
        Err(error) => limited(format!("{if_missing}: {error}")),
    }
}
