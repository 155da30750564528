//! One run of a spec's body, in a process tree of its own.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use misfire_engine::director::{Interception, SpecSetup};
use misfire_engine::env;
use misfire_engine::failure::Failure;
use misfire_engine::outcome::Outcome;
use misfire_engine::protocol::Job;
use misfire_engine::run::Run;
use misfire_engine::schedule::{Progress, Script};
use misfire_process::{End, Launch, Tail};

use super::output::Echo;
use super::runner::RUNNER;
use super::{Host, is_under_runner};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const INSTA_ROOT: &str = "INSTA_WORKSPACE_ROOT";

#[derive(Clone)]
pub(super) enum Mode {
    /// With this seed.
    Once(u64),
    /// One order of a search.
    Order(Script),
    /// As many orders of a search as can safely share one process.
    InPlace(Progress),
}

impl Host<'_> {
    pub(super) fn run(&self, mode: Mode) -> Outcome {
        self.run_timed(matches!(mode, Mode::Once(_)), || {
            self.try_run(mode.clone()).unwrap_or_else(|error| {
                Outcome::failed(Failure::inconclusive(format!(
                    "cannot run the spec: {error}"
                )))
            })
        })
    }

    fn try_run(&self, mode: Mode) -> io::Result<Outcome> {
        let echoes = self.shows_output && matches!(mode, Mode::Once(_));
        let (seed, script, search) = match mode {
            Mode::Once(seed) => (seed, None, None),
            Mode::Order(script) => (script.seed, Some(script), None),
            Mode::InPlace(progress) => (progress.search.seed, None, Some(progress)),
        };
        let plan = self.plan.clone();
        let has_runner = !RUNNER.is_empty();
        let is_one_of_many = script.is_some() || search.is_some();
        let mut run = Run::for_spec(SpecSetup {
            job: Job {
                has_runner,
                plan,
                seed,
                search,
            },
            wants_stacks: self.wants_stacks
                || !(is_one_of_many || self.revert.is_some() || is_under_runner()),
            has_virtual_clock: self.settings.pauses_runtime(),
            script: script.clone(),
            sleeps: self.sleep_policy().map_err(io::Error::other)?,
        })?;
        if self.settings.intercepts {
            let horizon = self.horizon().map_err(io::Error::other)?;
            let settings = Interception {
                seed,
                horizon,
                has_virtual_clock: self.settings.has_virtual_clock,
                clock_limit: self.clock_limit().map_err(io::Error::other)?,
                ..Interception::default()
            };
            if let Err(failure) = run.intercept(settings) {
                return Ok(Outcome::failed(failure));
            }
        }
        let mut launch = self.launch(&mut run, echoes)?;
        if echoes {
            let mut echo = Echo::default();
            run.stream_output(move |stream, bytes| echo.take(stream, bytes));
        }
        let timeout = self.timeout().map_err(io::Error::other)?;
        let mut outcome = run.execute(&mut launch, timeout)?;
        if echoes {
            (outcome.stdout, outcome.stderr) = (Tail::new(0), Tail::new(0));
        }
        outcome.script = script;
        if outcome.end != End::Clean {
            // A sanitizer may have found an error in any of the orders that shared the process.
            outcome.progress = None;
        }
        if outcome.failure.is_none() && self.settings.should_panic.is_none() {
            outcome.failure = outcome.exit_failure.take();
        }
        if let Some(failure) = &mut outcome.failure {
            failure.evidence.append(&mut outcome.unread);
            failure.evidence.append(&mut outcome.tracer_notes);
        }
        Ok(outcome)
    }

    fn launch(&self, run: &mut Run, echoes: bool) -> io::Result<Launch> {
        let mut words = RUNNER.clone();
        words.push(std::env::current_exe()?.into());
        let mut launch = Launch::new(&words[0]);
        launch.args(&words[1..]);
        // With more than one thread, libtest keeps a timer, which would hide every deadlock.
        launch.args([self.settings.name, "--exact", "--include-ignored"]);
        launch.args(["--nocapture", "--test-threads=1"]);
        launch.env(env::BODY, run.dir().path());
        // Without this, insta runs `cargo metadata` in each process, which is once in each run.
        launch.envs(workspace_root(self.settings.file).map(|root| (INSTA_ROOT, root)));
        if let Some(guard) = self.revert {
            // insta must never store or accept a snapshot from a run with a reverted guard.
            launch.env(env::REVERT, guard);
            launch
                .env("INSTA_UPDATE", "no")
                .env("INSTA_FORCE_PASS", "0");
        }
        if self.revert.is_some() || !is_under_runner() {
            run.trace_guards(&mut launch);
        }
        // A backtrace takes longer than the run, so of many runs only a replay prints one.
        let is_replay = self.shows_output && env::text(env::REPLAY).is_some();
        if !echoes && !is_replay {
            launch.env("RUST_BACKTRACE", "0");
        }
        Ok(launch)
    }

    /// The real-time limit for one run of the body.
    pub(super) fn timeout(&self) -> Result<Duration, String> {
        let parse = |origin: &str, text: &str| match humantime::parse_duration(text) {
            Ok(time) if !time.is_zero() => Ok(time),
            _ => Err(format!(
                "{origin} is {text:?}: write a duration such as \"30s\" or \"500ms\""
            )),
        };
        let own = self.settings.timeout.map(|text| parse("`timeout`", text));
        let limit = env::text(env::TIMEOUT).map(|text| parse(env::TIMEOUT, &text));
        let own = own.transpose()?.unwrap_or(DEFAULT_TIMEOUT);
        Ok(own.min(limit.transpose()?.unwrap_or(own)))
    }
}

/// The directory that `file!()` is relative to, unless the user has set it for insta.
fn workspace_root(file: &str) -> Option<PathBuf> {
    if std::env::var_os(INSTA_ROOT).is_some() || Path::new(file).is_absolute() {
        return None;
    }
    let package = std::env::current_dir().ok()?;
    let mut roots = package.ancestors().filter(|root| root.join(file).is_file());
    // If two directories contain such a file, only cargo knows.
    roots
        .next()
        .filter(|_| roots.next().is_none())
        .map(Path::to_owned)
}
