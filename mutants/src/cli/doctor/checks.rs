//! Each check tries the real thing, where trying is safe.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use misfire::__private::Run;
use misfire_process::{
    Backend, Backoff, Cancel, End, Event, Kind, Launch, Limits, Look, Rest, Tree,
    deadlocks_are_reported, kernel_limits,
};

use super::{Check, Status};
use crate::error::{Context, Error, Result};

/// A probe takes milliseconds. This is only for a machine on which it never ends.
const BACKSTOP: Duration = Duration::from_secs(20);

type Finding = (Status, String);
type Probe = fn(&Cancel) -> io::Result<Finding>;

const PROBES: [(&str, Probe); 8] = [
    ("system", system),
    ("fixtures", fixtures),
    ("rest", rest),
    ("leaks", leaks),
    ("deadlocks", deadlocks),
    ("kernel", kernel),
    ("cargo", cargo),
    ("git", git),
];

pub fn all() -> Result<Vec<Check>> {
    let cancel = Cancel::on_interrupt().could_not(|| "listen for Ctrl-C")?;
    let check = |(name, probe): (&'static str, Probe)| {
        let (status, detail) = match probe(&cancel) {
            Ok(finding) => finding,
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

fn ok(detail: impl Into<String>) -> io::Result<Finding> {
    Ok((Status::Ok, detail.into()))
}

fn limited(detail: impl Into<String>) -> io::Result<Finding> {
    Ok((Status::Limited, detail.into()))
}

fn sees_rest() -> bool {
    Backend::current().require_rest().is_ok()
}

fn system(_: &Cancel) -> io::Result<Finding> {
    let system = format!("{} {}", std::env::consts::OS, std::env::consts::ARCH);
    match Backend::current() {
        Backend::Portable { reason } => limited(format!(
            "{system}, on the portable back end, since {reason}"
        )),
        _ => ok(format!("{system}, on the Linux back end")),
    }
}

/// A fixture, and the stage that must outlive it.
fn fixture(plan: &str) -> io::Result<(Run, PathBuf)> {
    let (run, plan) = (Run::new()?, plan.parse().map_err(io::Error::other)?);
    let path = run.fixture("doctor", &plan, &[] as &[&str])?;
    Ok((run, path))
}

fn fixtures(cancel: &Cancel) -> io::Result<Finding> {
    let (run, path) = fixture("on start: exit 7")?;
    let outcome = run.execute(Launch::new(&path).cancel(cancel), BACKSTOP)?;
    if outcome.end != End::Exit(7) {
        let (end, said) = (outcome.end, outcome.stderr);
        return Err(io::Error::other(format!(
            "one told to exit 7 ended as: {end}. {said}"
        )));
    }
    let temporary = std::path::absolute(std::env::temp_dir())?;
    match path.starts_with(&temporary) {
        true => ok(format!("they run from {}", temporary.display())),
        false => ok(format!(
            "they run from beside the program, since none can from {}",
            temporary.display()
        )),
    }
}

/// The waits of a fixture that hangs, once it is at rest.
fn rest_of_a_hang(cancel: &Cancel) -> io::Result<Rest> {
    let (_run, path) = fixture("on start: hang")?;
    let mut tree = Tree::spawn(Launch::new(path).cancel(cancel))?;
    let (started, mut watch, mut backoff) = (Instant::now(), tree.watch()?, Backoff::new());
    loop {
        match watch.look()? {
            Look::Rest(rest) => {
                // They must be read while the tree lives.
                rest.waits();
                return Ok(rest);
            }
            Look::Busy(busy) if started.elapsed() > BACKSTOP => {
                let why = format!(
                    "a blocked child was never seen at rest ({busy}): set MISFIRE_BACKEND=portable"
                );
                return Err(io::Error::other(why));
            }
            Look::Busy(_) => {}
        }
        if let Event::Ended(end) = tree.pump(backoff.next_pause())? {
            return Err(io::Error::other(format!(
                "a fixture told to hang ended as: {end}"
            )));
        }
    }
}

fn rest(cancel: &Cancel) -> io::Result<Finding> {
    const NEED_IT: &str = "`last`, `order`, `settle`, `explore`, `wait idle` and the virtual clock";
    if !sees_rest() {
        return limited(format!(
            "it cannot be seen, so specs that use {NEED_IT} are skipped"
        ));
    }
    rest_of_a_hang(cancel).and_then(|_| ok(format!("it is seen, for {NEED_IT}")))
}

fn leaks(cancel: &Cancel) -> io::Result<Finding> {
    if !sees_rest() {
        return limited("they are not judged, and one that leaves its process group is not ended");
    }
    let (run, path) = fixture("on start: orphan setsid, exit 0")?;
    let outcome = run.execute(Launch::new(path).cancel(cancel), BACKSTOP)?;
    match outcome.leaks.as_deref() {
        Some([_]) => ok("a grandchild in a session of its own is found and ended"),
        _ => Err(io::Error::other(
            "a grandchild in a session of its own was not found",
        )),
    }
}

fn deadlocks(cancel: &Cancel) -> io::Result<Finding> {
    if !sees_rest() {
        return limited("every hang waits for its timeout");
    }
    let rest = rest_of_a_hang(cancel)?;
    match rest.waits().iter().find(|wait| wait.kind != Kind::Stuck) {
        Some(wait) => limited(format!(
            "a child that waits for ever shows only as \"{}\", so its hang waits for the timeout, and the virtual clock keeps real time beside it",
            wait.what
        )),
        None if deadlocks_are_reported() => ok("they are reported at once"),
        None => limited("MISFIRE_DEADLOCK=off leaves every hang to its timeout"),
    }
}

fn kernel(_: &Cancel) -> io::Result<Finding> {
    if !sees_rest() {
        return limited("it is not asked about threads, and memory has no cap");
    }
    match kernel_limits().join("; ") {
        limits if limits.is_empty() => ok("it shows children, timers and sockets"),
        limits => limited(limits),
    }
}

fn cargo(cancel: &Cancel) -> io::Result<Finding> {
    let cargo = std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    tool(
        Launch::new(cargo).cancel(cancel),
        "`prove` works only with `-- COMMAND`",
    )
}

fn git(cancel: &Cancel) -> io::Result<Finding> {
    tool(
        Launch::new("git").cancel(cancel),
        "`prove --base` does not work",
    )
}

fn tool(launch: &mut Launch, without_it: &str) -> io::Result<Finding> {
    let limits = Limits {
        total: Some(BACKSTOP),
        ..Limits::default()
    };
    match misfire_process::run(launch.arg("--version"), &limits) {
        Ok(outcome) if outcome.end == End::Clean => ok(outcome.stdout.text().trim()),
        Ok(outcome) => limited(format!("{without_it}: {}", outcome.stderr.text().trim())),
        Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
        Err(error) => limited(format!("{without_it}: {error}")),
    }
}
