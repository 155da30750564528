//! One run of a program below a warden, with a director.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use misfire_fixtures::Plan;
use misfire_fixtures::journal::{self, event};
use misfire_process::internal::find;
use misfire_process::{End, Launch, Stream, Tree};

use crate::director::{Director, EventLoop, Interception, Monitor, SpecSetup};
use crate::env;
use crate::failure::Failure;
use crate::outcome::Outcome;
use crate::protocol::{Command, Response};
use crate::run_dir::RunDir;
use crate::timeline::Timeline;
use crate::trace::Trace;

/// A command may restart its child without limit, and each spawn's count is in a file of its own.
const SPAWNS_COUNTED: usize = 16;

type OutputSink = Box<dyn FnMut(Stream, &[u8]) + Send>;

/// Add fixtures and commands to it, then [`execute`](Self::execute) the program.
pub struct Run {
    dir: RunDir,
    director: Director,
    is_spec: bool,
    output: Option<OutputSink>,
}

impl Run {
    /// A run of any command.
    pub fn new() -> io::Result<Self> {
        Self::create(None)
    }

    /// A run of a spec's body.
    pub fn for_spec(setup: SpecSetup) -> io::Result<Self> {
        Self::create(Some(setup))
    }

    fn create(spec: Option<SpecSetup>) -> io::Result<Self> {
        let is_spec = spec.is_some();
        let dir = RunDir::create(is_spec)?;
        Ok(Self {
            director: Director::new(&dir, spec).inspect_err(|_| dir.remove())?,
            dir,
            is_spec,
            output: None,
        })
    }

    pub fn dir(&self) -> &RunDir {
        &self.dir
    }

    /// Traces the program's system calls. For a command, naming a system point does this too.
    pub fn intercept(&mut self, settings: Interception) -> Result<(), Failure> {
        self.director.intercept(settings)
    }

    /// Gives the director a command before the program starts.
    pub fn apply(&mut self, command: Command) -> Result<Response, Failure> {
        self.director.apply(command)
    }

    /// Creates a fixture, in front of the command `wrapped` unless that is empty, and gives its path.
    /// The plan's rules for system points cover the whole tree.
    pub fn fixture(&mut self, name: &str, plan: &Plan, wrapped: &[String]) -> io::Result<PathBuf> {
        let mut plan = plan.clone();
        let injected = self.apply(Command::Inject(plan.take_call_rules().to_string()));
        injected.map_err(|failure| io::Error::new(io::ErrorKind::Unsupported, failure.message))?;
        let wrapped = Vec::from_iter(wrapped.iter().map(OsString::from));
        self.director.add_fixture(name, &plan, &wrapped)?;
        Ok(self.dir.fixtures().join(name))
    }

    /// Makes the program report the guards that it reaches in [`Outcome::guards`].
    pub fn trace_guards(&mut self, launch: &mut Launch) {
        self.director.guard_lines = Some(String::new());
        launch.env(env::TRACE, self.dir.trace());
    }

    /// Also passes the program's output to `sink`, as it comes.
    pub fn stream_output(&mut self, sink: impl FnMut(Stream, &[u8]) + Send + 'static) {
        self.output = Some(Box::new(sink));
    }

    /// Runs the program until it has finished and the tree is at rest, then ends the whole tree.
    ///
    /// The fixtures are first on its `PATH`. It fails if the program cannot be started, or with
    /// [`io::ErrorKind::Interrupted`] if it was [cancelled](Launch::cancel).
    pub fn execute(self, launch: &mut Launch, timeout: Duration) -> io::Result<Outcome> {
        self.execute_with(launch, timeout, None)
    }

    pub(crate) fn execute_with(
        mut self,
        launch: &mut Launch,
        timeout: Duration,
        monitor: Option<Monitor<'_>>,
    ) -> io::Result<Outcome> {
        self.dir.attach(launch);
        if let Some(mut config) = self.director.tracer_config() {
            config.fixtures = Some(self.dir.fixtures());
            config.own_paths.push(self.dir.path().to_owned());
            config
                .own_paths
                .extend(env::text(env::TRACE).map(PathBuf::from));
            launch.intercept(config);
        }
        let event_loop = EventLoop::new(std::mem::take(&mut self.director), &self.dir, monitor)?;
        let mut tree = Tree::spawn(launch)?;
        if let Some(sink) = self.output.take() {
            tree.stream(sink);
        }
        let mut outcome = event_loop.run(&mut tree, timeout)?;
        outcome.end = tree.ended().unwrap_or(End::Hang);
        let trace = Trace::read(&self.dir.trace());
        outcome.guards.extend(trace.reached);
        outcome.guards_lost = trace.reached_lost;
        if !self.is_spec {
            outcome.most_written = self.most_written(&outcome.timeline);
        }
        outcome.memory_cap_hit = tree.memory_cap_hit();
        tree.end()?;
        (outcome.stdout, outcome.stderr) = (tree.stdout().clone(), tree.stderr().clone());
        outcome.peak_memory = tree.peak_memory();
        Ok(outcome)
    }

    fn most_written(&self, timeline: &Timeline) -> u64 {
        let starts = timeline
            .events()
            .iter()
            .filter(|one| one.event() == event::START);
        let written = (starts.take(SPAWNS_COUNTED))
            .filter_map(|start| journal::written(&self.dir.journal(), start.actor()).ok());
        written.map(|by| by.stdout + by.stderr).max().unwrap_or(0)
    }
}

impl Drop for Run {
    /// The warden has done this already, if there was one.
    fn drop(&mut self) {
        self.dir.remove();
    }
}

/// Prepares `command`, with the path of `fixture` in place of each `{}` and in `MISFIRE_FIXTURE`.
///
/// Inline scripts use braces themselves. So if `{}` is also a word of its own, words that contain
/// white space are left unchanged.
pub fn launch_with_fixture(command: &[OsString], fixture: &Path) -> Launch {
    let has_own_word = command.iter().any(|word| word == "{}");
    let mut words = command.iter().map(|word| {
        let mut rest = word.as_bytes();
        let is_script = has_own_word && rest.iter().any(u8::is_ascii_whitespace);
        let mut word = OsString::new();
        while let Some(at) = find(rest, b"{}").filter(|_| !is_script) {
            word.extend([OsStr::from_bytes(&rest[..at]), fixture.as_os_str()]);
            rest = &rest[at + 2..];
        }
        word.push(OsStr::from_bytes(rest));
        word
    });
    let mut launch = Launch::new(words.next().unwrap_or_default());
    launch.args(words).env(env::FIXTURE, fixture);
    launch
}
