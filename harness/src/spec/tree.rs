//! One run of a spec's body, in a process tree of its own.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use misfire_fixtures::journal;
use misfire_process::{End, Event, Launch, Stream, Tree};

use super::host::Host;
use super::output::{self, Echo};
use super::wire::{BODY_VARIABLE, Ending, Job, Mode};
use crate::Timeline;
use crate::failure::{Failure, How};
use crate::folder::Folder;

/// The body reports its own timeout, with evidence. The host steps in only if even that fails.
const GRACE: Duration = Duration::from_secs(10);
/// How long the children of a crashed body may stay busy before the timeline is read anyway.
const PATIENCE: Duration = Duration::from_secs(2);
const INSTA_ROOT: &str = "INSTA_WORKSPACE_ROOT";

/// What came of one run.
#[derive(Clone, Default)]
pub(crate) struct Trial {
    pub ending: Ending,
    /// The guards that it reached, unless a runner keeps the trace.
    pub guards: Vec<String>,
    /// The tails of stdout and stderr, unless they were passed on as they came.
    output: [String; 2],
}

impl Trial {
    pub fn failed(failure: Failure) -> Self {
        Self {
            ending: Ending::failed(failure),
            ..Self::default()
        }
    }

    /// Joins a run that passed with those that passed before it.
    pub fn after(mut self, earlier: Option<Self>) -> Self {
        if let Some(earlier) = earlier {
            // A name is missed only if every run misses it.
            self.ending
                .unmet
                .retain(|unmet| earlier.ending.unmet.contains(unmet));
            self.guards.extend(earlier.guards);
            self.guards.sort();
            self.guards.dedup();
            self.output = Default::default();
        }
        self
    }

    pub fn print_output(&self) {
        output::print(Stream::Stdout, &self.output[0]);
        output::print(Stream::Stderr, &self.output[1]);
    }
}

impl Host<'_> {
    pub fn run(&self, mode: Mode) -> Trial {
        let trial = Folder::create(true)
            .and_then(|folder| self.run_in(&folder, mode).inspect_err(|_| folder.remove()));
        trial.unwrap_or_else(|error| {
            Trial::failed(Failure::inconclusive(format!(
                "cannot run the spec: {error}"
            )))
        })
    }

    fn run_in(&self, folder: &Folder, mode: Mode) -> io::Result<Trial> {
        let echoes = self.is_loud && matches!(mode, Mode::Once);
        // Orders in place take as long as there are orders. Each has its own backstop there.
        let backstop = self
            .timeout
            .checked_add(GRACE)
            .filter(|_| !matches!(mode, Mode::InPlace(_)));
        Job {
            mode,
            timeout: self.timeout,
            plan: self.plan.clone(),
        }
        .store(folder)?;
        let mut tree = Tree::spawn(&self.launch(folder, echoes)?)?;
        if echoes {
            let mut echo = Echo::default();
            tree.stream(move |stream, bytes| echo.take(stream, bytes));
        }
        let end = await_end(&mut tree, folder, backstop, self.timeout)?;
        let ending = match Ending::load(folder) {
            Some(ending) => ending,
            None => unfinished(&mut tree, folder, end, self.timeout)?,
        };
        let trace = std::fs::read_to_string(folder.file("trace")).unwrap_or_default();
        let guards = trace
            .lines()
            .filter_map(|line| line.strip_prefix("reached\t")?.split('\t').next());
        let guards = guards.map(|name| name.replace(r"\\", r"\")).collect();
        tree.end()?;
        let output = match echoes {
            true => Default::default(),
            false => [
                output::after_preamble(&tree.stdout().text()).to_owned(),
                tree.stderr().text(),
            ],
        };
        Ok(Trial {
            ending,
            guards,
            output,
        })
    }

    fn launch(&self, folder: &Folder, echoes: bool) -> io::Result<Launch> {
        let mut launch = Launch::new(std::env::current_exe()?);
        // With more threads than one, libtest keeps a timer, which would hide every deadlock.
        launch.args([
            self.spec.name,
            "--exact",
            "--include-ignored",
            "--nocapture",
            "--test-threads=1",
        ]);
        launch.env(BODY_VARIABLE, folder.path());
        folder.equip(&mut launch);
        // Unless told, insta asks `cargo metadata` once in each process, which is once in each run.
        launch.envs(workspace_root(self.spec.file).map(|root| (INSTA_ROOT, root)));
        if let Some(guard) = self.revert {
            // What a reverted run produces must never be stored as, or taken for, the truth.
            launch
                .env("MISFIRE_REVERT", guard)
                .env("INSTA_UPDATE", "no")
                .env("INSTA_FORCE_PASS", "0");
        }
        if self.keeps_trace() {
            launch.env("MISFIRE_TRACE", folder.file("trace"));
        }
        if !echoes {
            // A backtrace takes longer than the run. A replay shows it.
            launch.env(
                "RUST_BACKTRACE",
                if self.is_replay() && self.is_loud {
                    backtrace()
                } else {
                    "0".into()
                },
            );
        }
        Ok(launch)
    }
}

/// The folder that `file!()` starts from, unless the user has named it. Tests run in their package's.
fn workspace_root(file: &str) -> Option<PathBuf> {
    if std::env::var_os(INSTA_ROOT).is_some() || Path::new(file).is_absolute() {
        return None;
    }
    let package = std::env::current_dir().ok()?;
    let mut roots = package.ancestors().filter(|root| root.join(file).is_file());
    // Where two folders hold such a file, only cargo knows.
    roots
        .next()
        .filter(|_| roots.next().is_none())
        .map(Path::to_owned)
}

fn backtrace() -> std::ffi::OsString {
    std::env::var_os("RUST_BACKTRACE").unwrap_or_else(|| "0".into())
}

/// With no `backstop`, waits as long as the body touches its pulse file once in every `timeout`.
fn await_end(
    tree: &mut Tree,
    folder: &Folder,
    backstop: Option<Duration>,
    timeout: Duration,
) -> io::Result<End> {
    let (mut since, mut pulse) = (Instant::now(), None);
    loop {
        let left = backstop.unwrap_or(timeout).saturating_sub(since.elapsed());
        if let Event::Ended(end) = tree.pump(left)? {
            return Ok(end);
        }
        if left.is_zero() {
            let beat = std::fs::read(folder.file("pulse")).ok();
            if backstop.is_some() || beat == pulse {
                return Ok(End::Hang);
            }
            (since, pulse) = (Instant::now(), beat);
        }
    }
}

/// The ending of a body that left none.
fn unfinished(tree: &mut Tree, folder: &Folder, end: End, timeout: Duration) -> io::Result<Ending> {
    let failure = match end {
        _ if !folder.journal().exists() => Failure::inconclusive(format!(
            "no test ran: the test binary ended ({end}) before it came to the spec\n{}",
            tree.stderr().text()
        )),
        End::Hang => Failure::new(
            How::Hang,
            format!(
                "hang: the spec's process did not answer within {}",
                humantime::format_duration(timeout)
            ),
        ),
        _ => {
            let _ = tree.leaks(PATIENCE);
            Failure::new(
                How::Crash,
                format!("crash: the spec's process ended before its body did ({end})"),
            )
        }
    };
    let mut entries = journal::read(&folder.journal())?;
    // Fixtures that lose their stage say so, which is no news here.
    entries.retain(|entry| entry.event != journal::event::BROKE);
    Ok(Ending {
        timeline: Timeline::of(&entries).lines(),
        ..Ending::failed(failure)
    })
}
