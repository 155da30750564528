//! Starts one process tree and waits for it: a run of a trial, or a tool such as cargo.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use misfire_process::{End, Event, Hang, Launch, Limits, Outcome, Tree};

use super::reading::{self, Ending, Observed};
use super::trace::Trace;
use super::{Progress, Protocol, Run, Runner, Trial};
use crate::error::{Context, Error, Result};

/// Settings of the user's shell that would make an intact run something else.
const NOT_INHERITED: [&str; 4] = [
    "MISFIRE_REVERT",
    "MISFIRE_REPLAY",
    "MISFIRE_CASE",
    "MISFIRE_TRACE",
];

/// A run must not write what later runs are judged by, least of all into the user's tree: neither a
/// snapshot, nor the seed of a chance failure, which every later run would then replay.
const KEEP_NO_RECORD: [(&str, Option<&str>); 8] = [
    ("INSTA_UPDATE", Some("no")),
    ("INSTA_FORCE_PASS", Some("0")),
    ("PROPTEST_DISABLE_FAILURE_PERSISTENCE", Some("1")),
    ("UPDATE_EXPECT", None),
    ("UPDATE_GOLDENFILES", None),
    ("SNAPSHOTS", None),
    ("TRYBUILD", None),
    ("TRYCMD", None),
];

/// A program whose output we need whole.
#[derive(Clone, Debug)]
pub struct Tool {
    program: OsString,
    args: Vec<OsString>,
    cwd: PathBuf,
    /// `None` removes the variable.
    pub env: Vec<(OsString, Option<OsString>)>,
    label: Option<&'static str>,
    timeout: Option<Duration>,
}

pub struct Captured {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Tool {
    pub fn new(program: impl Into<OsString>, cwd: &Path) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            cwd: cwd.into(),
            env: Vec::new(),
            label: None,
            timeout: None,
        }
    }

    pub fn args<A: Into<OsString>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), Some(value.into())));
        self
    }

    /// Shows the last line of its stderr while it runs.
    pub fn showing_progress(mut self, label: &'static str) -> Self {
        self.label = Some(label);
        self
    }

    /// For the user's own code, which may hang or print without end.
    pub fn limited_to(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}

impl Runner {
    pub fn once(&self, trial: &Trial) -> Result<Run> {
        self.once_without(trial, trial.revert.as_deref())
    }

    pub(super) fn once_without(&self, trial: &Trial, revert: Option<&str>) -> Result<Run> {
        let mut launch = self.launch(&trial.program, &trial.args, &trial.cwd)?;
        let room = self.rooms.take().map_err(no_temporary_folder)?;
        launch.env("TMPDIR", &room.temporary);
        let is_one_test = trial.protocol != Protocol::ExitStatus;
        if is_one_test {
            // A backtrace takes many times longer to print than a small test takes to fail.
            launch.env_remove("RUST_BACKTRACE");
        }
        let env = trial.env.iter().chain(trial.cargo_env.iter());
        launch.envs(env.map(|(name, value)| (name, value)));
        for name in &trial.env_remove {
            launch.env_remove(name);
        }
        for (name, value) in KEEP_NO_RECORD {
            match value {
                Some(value) => launch.env(name, value),
                None => launch.env_remove(name),
            };
        }
        launch
            .env("MISFIRE_TRACE", &room.trace)
            .env("MISFIRE_TIMEOUT", backstop(trial.timeout));
        if let Some(guard) = revert {
            launch.env("MISFIRE_REVERT", guard);
        }
        if let Some(bytes) = trial.memory_cap {
            launch.memory_cap(bytes);
        }

        let limits = Limits {
            total: Some(trial.timeout),
            quiet: None,
            deadlock: trial.deadlock,
        };
        let outcome =
            misfire_process::run(&launch, &limits).map_err(|error| self.explain(error))?;
        let traced = self.rooms.leave(room).could_not(|| "read a run's trace")?;

        let trace = Trace::parse(&String::from_utf8_lossy(&traced));
        let (ending, stdout, stderr) = (
            ending(&outcome),
            outcome.stdout.text(),
            outcome.stderr.text(),
        );
        let result = reading::read(
            trial,
            &Observed {
                ending: ending.clone(),
                stdout: &stdout,
                stderr: &stderr,
                trace: &trace,
                revert,
            },
        );
        Ok(Run {
            result,
            ending,
            stdout,
            stderr,
            is_spec: trace.spec.is_some() && is_one_test,
            skipped: trace.spec.is_some_and(|(verdict, _)| verdict == "skipped")
                && outcome.end != End::Clean
                && is_one_test,
            reached: trace.reached,
            claim: trace.claim,
            leaked: !outcome.leaks.is_empty(),
            elapsed: outcome.elapsed,
            cpu: outcome.cpu,
            peak_memory: outcome.peak_memory.unwrap_or(0),
        })
    }

    pub fn capture(&self, tool: &Tool) -> Result<Captured> {
        let mut launch = self.launch(&tool.program, &tool.args, &tool.cwd)?;
        let scratch = tempfile::Builder::new()
            .prefix("misfire-")
            .tempdir()
            .map_err(no_temporary_folder)?;
        launch.scratch(scratch.path()).env("TMPDIR", scratch.path());
        for (name, value) in &tool.env {
            match value {
                Some(value) => launch.env(name, value),
                None => launch.env_remove(name),
            };
        }
        let captured = match tool.timeout {
            Some(timeout) => capture_within(launch.tail(16 << 20), timeout),
            None => capture_watching(launch.tail(1 << 30), tool.label.map(Progress::waiting)),
        };
        captured.map_err(|error| self.explain(error))
    }

    fn launch(&self, program: &OsString, args: &[OsString], cwd: &Path) -> Result<Launch> {
        self.check_interrupt()?;
        let mut launch = Launch::new(program);
        launch.args(args).cwd(cwd).cancel(&self.cancel);
        for name in NOT_INHERITED {
            launch.env_remove(name);
        }
        Ok(launch)
    }

    fn explain(&self, error: io::Error) -> Error {
        self.check_interrupt()
            .err()
            .unwrap_or_else(|| Error::could_not_judge(error))
    }
}

fn no_temporary_folder(error: io::Error) -> Error {
    Error::could_not_judge(format!("could not make a temporary folder: {error}"))
        .help("set TMPDIR to a folder that you can write to")
}

/// A little under the run's own limit, so that a spec reports its hang itself, with its timeline.
fn backstop(timeout: Duration) -> String {
    let margin = (timeout / 10).min(Duration::from_secs(1));
    format!("{}ms", (timeout - margin).as_millis().max(1))
}

fn ending(outcome: &Outcome) -> Ending {
    match (outcome.end, &outcome.hang) {
        _ if outcome.memory_cap_hit => Ending::MemoryCap,
        (_, Some(deadlock @ Hang::Deadlock(_))) => Ending::Deadlock(deadlock.to_string()),
        (End::Hang, _) => Ending::TimedOut,
        (End::Clean, _) => Ending::Exit(0),
        (End::Exit(code), _) => Ending::Exit(code),
        (end, _) => Ending::Died(end.to_string()),
    }
}

fn capture_within(launch: &Launch, timeout: Duration) -> io::Result<Captured> {
    let outcome = misfire_process::run(
        launch,
        &Limits {
            total: Some(timeout),
            ..Limits::default()
        },
    )?;
    Ok(Captured {
        success: outcome.end == End::Clean,
        stdout: outcome.stdout.text(),
        stderr: outcome.stderr.text(),
    })
}

fn capture_watching(launch: &Launch, progress: Option<Progress>) -> io::Result<Captured> {
    let mut tree = Tree::spawn(launch)?;
    let end = loop {
        if let Event::Ended(end) = tree.pump(None)? {
            break end;
        }
        if let Some(progress) = &progress {
            progress.now_at(|| {
                tree.stderr()
                    .text()
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim()
                    .to_owned()
            });
        }
    };
    tree.end()?;
    Ok(Captured {
        success: end == End::Clean,
        stdout: tree.stdout().text(),
        stderr: tree.stderr().text(),
    })
}
