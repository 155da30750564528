//! Starts one process tree and waits for it: a test, or a tool such as cargo.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use misfire_engine::env;
use misfire_engine::failure::FailureKind;
use misfire_process::{End, Event, Hang, Launch, Limits, Outcome, Tree};

use super::classify::{Observation, classify};
use super::{Progress, Protocol, Run, Runner, Termination, TestCommand};
use crate::error::{Context, Error, Result};
use crate::report::RunResult;
use crate::text::without_colour;

/// Variables of the user's shell that would change what an intact run does.
const NOT_INHERITED: [&str; 4] = [env::REVERT, env::REPLAY, env::CASE, env::TRACE];

/// Stops a run from saving snapshots or failing seeds. They would change the result of later runs,
/// and could be written to the user's tree.
const NO_SAVED_STATE: [(&str, Option<&str>); 8] = [
    ("INSTA_UPDATE", Some("no")),
    ("INSTA_FORCE_PASS", Some("0")),
    ("PROPTEST_DISABLE_FAILURE_PERSISTENCE", Some("1")),
    ("UPDATE_EXPECT", None),
    ("UPDATE_GOLDENFILES", None),
    ("SNAPSHOTS", None),
    ("TRYBUILD", None),
    ("TRYCMD", None),
];

/// For each stream of a command whose output is searched.
const MAX_OUTPUT: usize = 128 << 20;

/// A program whose complete output is needed.
#[derive(Default)]
pub struct Tool {
    program: OsString,
    args: Vec<OsString>,
    cwd: PathBuf,
    /// `None` removes the variable.
    pub env: Vec<(OsString, Option<OsString>)>,
    /// With a label, the last line of its stderr is shown while it runs.
    pub label: Option<&'static str>,
    /// For the user's own code, which may hang or print forever.
    pub timeout: Option<Duration>,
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
            cwd: cwd.into(),
            ..Self::default()
        }
    }

    pub fn args<A: Into<OsString>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }
}

impl Runner {
    pub fn run(&self, command: &TestCommand) -> Result<Run> {
        let mut launch = self.launch(&command.program, &command.args, &command.cwd)?;
        let dir = self.temp_dirs.take().map_err(temp_dir_error)?;
        launch.env("TMPDIR", &dir.path);
        let is_one_test = command.protocol != Protocol::ExitStatus;
        if is_one_test {
            // Printing a backtrace takes much longer than a small test does.
            launch.env_remove("RUST_BACKTRACE");
        }
        change_env(&mut launch, command.env.clone());
        launch.envs(command.cargo_env.iter().map(|(name, value)| (name, value)));
        save_no_state(&mut launch);
        if !is_one_test {
            launch.env("HYPOTHESIS_STORAGE_DIRECTORY", dir.path.join(".hypothesis"));
        }
        launch
            .env(env::TRACE, &dir.trace)
            .env(env::TIMEOUT, spec_timeout(command.limits.timeout));
        if let Some(guard) = &command.revert {
            launch.env(env::REVERT, guard);
        }
        if let Some(bytes) = command.limits.memory_cap {
            launch.memory_cap(bytes);
        }

        if command.reads_all_output {
            launch.tail(MAX_OUTPUT);
        }

        let limits = Limits {
            total: Some(command.limits.timeout),
            quiet: None,
            deadlock: command.limits.detect_deadlock,
        };
        let outcome =
            misfire_process::run(&launch, &limits).map_err(|error| self.explain(error))?;
        let trace = self.temp_dirs.release(dir);
        let trace = trace.could_not(|| "read a run's trace")?;

        // A command may run many specs, so the result of one says nothing about the command.
        let spec = trace.spec.filter(|_| is_one_test);
        let termination = termination(&outcome);
        let streams = [&outcome.stdout, &outcome.stderr];
        let [stdout, stderr] = streams.map(|stream| match command.reads_all_output {
            true => without_colour(&stream.text()),
            false => stream.text(),
        });
        let observation = Observation {
            termination: &termination,
            stdout: &stdout,
            stderr: &stderr,
            spec: spec.as_ref(),
        };
        let result = match (classify(command, &observation), trace.verdict_lost) {
            // The lost verdict may have been "inconclusive".
            (RunResult::Failed(..), Some(why)) => RunResult::Inconclusive(why),
            (result, _) => result,
        };
        Ok(Run {
            result,
            termination,
            stdout,
            stderr,
            output_lost: streams.iter().any(|stream| stream.dropped() > 0),
            is_spec: spec.is_some(),
            command: Some(Box::new(command.clone())),
            skipped: outcome.end != End::Clean
                && spec.is_some_and(|spec| spec.failure == Some(FailureKind::Skipped)),
            reached: trace.reached,
            reached_lost: trace.reached_lost,
            claim: trace.claim,
            leaked: !outcome.leaks.is_empty(),
            elapsed: outcome.elapsed,
            cpu: outcome.cpu,
            peak_memory: outcome.peak_memory.unwrap_or(0),
        })
    }

    pub fn capture(&self, tool: &Tool) -> Result<Captured> {
        let mut launch = self.launch(&tool.program, &tool.args, &tool.cwd)?;
        let scratch = tempfile::TempDir::with_prefix("misfire-").map_err(temp_dir_error)?;
        launch.scratch(scratch.path()).env("TMPDIR", scratch.path());
        change_env(&mut launch, tool.env.clone());
        let captured = match tool.timeout {
            Some(timeout) => capture_with_timeout(launch.tail(16 << 20), timeout),
            None => capture_with_progress(launch.tail(1 << 30), tool.label.map(Progress::waiting)),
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

pub fn save_no_state(launch: &mut Launch) {
    change_env(launch, NO_SAVED_STATE);
}

fn change_env(
    launch: &mut Launch,
    changes: impl IntoIterator<Item = (impl AsRef<OsStr>, Option<impl AsRef<OsStr>>)>,
) {
    for (name, value) in changes {
        match value {
            Some(value) => launch.env(name, value),
            None => launch.env_remove(name),
        };
    }
}

fn temp_dir_error(error: io::Error) -> Error {
    Error::could_not_judge(format!("could not make a temporary folder: {error}"))
        .help("set TMPDIR to a folder that you can write to")
}

/// Slightly shorter than the run's timeout, so that a spec can report the hang with its timeline.
fn spec_timeout(timeout: Duration) -> String {
    let margin = (timeout / 10).min(Duration::from_secs(1));
    format!("{}ms", (timeout - margin).as_millis().max(1))
}

fn termination(outcome: &Outcome) -> Termination {
    match (outcome.end, &outcome.hang) {
        _ if outcome.memory_cap_hit => Termination::MemoryCap,
        (_, Some(deadlock @ Hang::Deadlock(_))) => Termination::Deadlock(deadlock.to_string()),
        (End::Hang, _) => Termination::TimedOut,
        (End::Clean, _) => Termination::Exit(0),
        (End::Exit(code), _) => Termination::Exit(code),
        (end, _) => Termination::Crash(end.to_string()),
    }
}

fn capture_with_timeout(launch: &Launch, timeout: Duration) -> io::Result<Captured> {
    let limits = Limits {
        total: Some(timeout),
        ..Limits::default()
    };
    let outcome = misfire_process::run(launch, &limits)?;
    Ok(Captured {
        success: outcome.end == End::Clean,
        stdout: outcome.stdout.text(),
        stderr: outcome.stderr.text(),
    })
}

fn capture_with_progress(launch: &Launch, progress: Option<Progress>) -> io::Result<Captured> {
    let mut tree = Tree::spawn(launch)?;
    let end = loop {
        if let Event::Ended(end) = tree.pump(None)? {
            break end;
        }
        if let Some(progress) = &progress {
            let last_line = |text: String| text.lines().last().unwrap_or("").trim().to_owned();
            progress.set_message(|| last_line(tree.stderr().text()));
        }
    };
    tree.end()?;
    Ok(Captured {
        success: end == End::Clean,
        stdout: tree.stdout().text(),
        stderr: tree.stderr().text(),
    })
}
