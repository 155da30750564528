//! Runs any command against fixtures, with the director outside its tree.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use misfire_fixtures::Plan;
use misfire_fixtures::journal::{Entry, event};
use misfire_process::{End, Event, Launch, Process, Tail, Tree, Watch};

pub use crate::director::Leak;
use crate::director::{Director, Halt, Surroundings, Vigil};
use crate::folder::Folder;
use crate::timeline::{Timeline, word};

const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A command may restart its child without end, and each count reads a file.
const SPAWNS_COUNTED: usize = 16;

/// A stage for a command. Make fixtures on it, then [`execute`](Self::execute) the command.
pub struct Run {
    director: Director,
}

/// What came of a [`Run`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How the command ended.
    pub end: End,
    /// Why it was given up, if that is [`End::Hang`].
    pub hang: Option<Hang>,
    /// The last of its stdout.
    pub stdout: Tail,
    /// The last of its stderr.
    pub stderr: Tail,
    /// What happened, up to the verdict.
    pub timeline: Timeline,
    /// What outlived the command. `None` after a hang, and where rest cannot be seen.
    pub leaks: Option<Vec<Leak>>,
    /// The fixtures of which some rule fired.
    pub fired: Vec<String>,
    /// Why nothing can be concluded: a fixture broke, or a plan needs rest where none can be seen.
    pub inconclusive: Option<String>,
    /// A sentence for each stream that a fixture left with bytes that nobody read.
    pub unread: Vec<String>,
    /// Whether the tree was killed for passing [`Launch::memory_cap`].
    pub memory_cap_hit: bool,
    /// See [`Tree::peak_memory`].
    pub peak_memory: Option<u64>,
    /// The most bytes that one of the first spawns wrote, to stdout and stderr together.
    pub most_written: u64,
}

/// Why a command was given up.
#[derive(Debug)]
#[non_exhaustive]
pub struct Hang {
    /// Whether it was seen to be stuck for good. Otherwise the time ran out.
    pub is_deadlock: bool,
    /// Who waited where, or who was busy.
    pub waits: Vec<String>,
}

impl Run {
    /// Makes the stage and its scratch folder.
    pub fn new() -> io::Result<Self> {
        let folder = Folder::create(false)?;
        Ok(Self {
            director: Director::for_command(folder.clone()).inspect_err(|_| folder.remove())?,
        })
    }

    /// Makes a fixture, in front of the command `wrapped` unless that is empty, and gives its path.
    pub fn fixture(
        &self,
        name: &str,
        plan: &Plan,
        wrapped: &[impl AsRef<OsStr>],
    ) -> io::Result<PathBuf> {
        let wrapped: Vec<OsString> = wrapped.iter().map(Into::into).collect();
        self.director.with(|state| {
            state
                .log
                .write(|| Entry::new(word::SPEC, word::FIXTURE, name))
        });
        self.director.folder.install(name, plan, &wrapped)
    }

    /// Prepares `command` with the path of `fixture` for each `{}`, and in `MISFIRE_FIXTURE`.
    ///
    /// Inline scripts use braces themselves. So if `{}` is also a word of its own, words with white
    /// space in them are left alone.
    pub fn launch(command: &[impl AsRef<OsStr>], fixture: &Path) -> Launch {
        let spares_scripts = command.iter().any(|word| word.as_ref() == "{}");
        let mut words = command.iter().map(|word| {
            let mut rest = word.as_ref().as_bytes();
            let is_spared = spares_scripts && rest.iter().any(u8::is_ascii_whitespace);
            let mut word = OsString::new();
            while let Some(at) = misfire_process::find(rest, b"{}").filter(|_| !is_spared) {
                word.extend([OsStr::from_bytes(&rest[..at]), fixture.as_os_str()]);
                rest = &rest[at + 2..];
            }
            word.push(OsStr::from_bytes(rest));
            word
        });
        let mut launch = Launch::new(words.next().unwrap_or_default());
        launch.args(words).env("MISFIRE_FIXTURE", fixture);
        launch
    }

    /// Runs the command until it has ended and all is at rest, then ends its whole tree.
    ///
    /// The fixtures are first on its `PATH`. It fails if the command cannot be started, or with
    /// [`io::ErrorKind::Interrupted`] if it was [cancelled](Launch::cancel).
    pub fn execute(self, launch: &mut Launch, timeout: Duration) -> io::Result<Outcome> {
        self.execute_minded(launch, timeout, None)
    }

    /// The same, with a minder who is called between looks, and may end a `wait idle` without rest.
    pub(crate) fn execute_minded(
        self,
        launch: &mut Launch,
        timeout: Duration,
        minder: Option<Minder<'_>>,
    ) -> io::Result<Outcome> {
        let director = &self.director;
        director.with(|state| state.is_minded = minder.is_some());
        director.folder.equip(launch);
        let mut vigil = Vigil::new(director)?;
        let mut command = Command {
            director,
            tree: Tree::spawn(launch)?,
            minder,
            started: Instant::now(),
        };
        let (hang, leaks) = match vigil.keep(&mut command, timeout)? {
            Halt::Over { leaks } => (None, leaks),
            Halt::Deadlock { waits } => (
                Some(Hang {
                    is_deadlock: true,
                    waits,
                }),
                None,
            ),
            Halt::OutOfTime { waits, .. } => (
                Some(Hang {
                    is_deadlock: false,
                    waits,
                }),
                None,
            ),
            Halt::Abandoned => (None, None),
        };
        let mut tree = command.tree;
        let end = tree.ended();
        let mut outcome = director.with(|state| {
            let entries = state.log.read();
            let rules = entries.iter().filter(|entry| entry.event == event::RULE);
            let fired: std::collections::BTreeSet<_> =
                rules.map(|entry| entry.fixture().to_owned()).collect();
            let starts = entries.iter().filter(|entry| entry.event == event::START);
            let written = starts.take(SPAWNS_COUNTED).filter_map(|start| {
                misfire_fixtures::journal::written(&director.folder.journal(), &start.actor).ok()
            });
            Outcome {
                most_written: written.map(|by| by.stdout + by.stderr).max().unwrap_or(0),
                end: end.unwrap_or(End::Hang),
                hang: hang.filter(|_| end.is_none()),
                stdout: Tail::new(0),
                stderr: Tail::new(0),
                timeline: Timeline::of(entries),
                leaks,
                fired: fired.into_iter().collect(),
                inconclusive: state
                    .log
                    .breakage()
                    .or(state.failure.take().map(|failure| failure.message)),
                unread: state.unread.evidence(),
                memory_cap_hit: tree.memory_cap_hit(),
                peak_memory: None,
            }
        });
        tree.end()?;
        (outcome.stdout, outcome.stderr) = (tree.stdout().clone(), tree.stderr().clone());
        outcome.peak_memory = tree.peak_memory();
        Ok(outcome)
    }
}

impl Drop for Run {
    /// The warden has done this already, if there was one.
    fn drop(&mut self) {
        self.director.folder.remove();
    }
}

type Minder<'a> = &'a mut dyn FnMut(&Director, &Tree);

struct Command<'a, 'b> {
    director: &'a Director,
    tree: Tree,
    minder: Option<Minder<'b>>,
    started: Instant,
}

impl Surroundings for Command<'_, '_> {
    fn watch(&mut self) -> io::Result<Watch> {
        self.tree.watch()
    }

    fn pause(&mut self, descriptors: &[BorrowedFd<'_>], longest: Duration) -> io::Result<()> {
        if let Some(minder) = &mut self.minder {
            minder(self.director, &self.tree);
        }
        // With nobody waiting, a look can only find a deadlock, which may be told a little late.
        let longest = match self.director.with(|state| state.is_awaited()) {
            true => longest,
            false => longest.max((self.started.elapsed() / 8).min(LONGEST_PAUSE)),
        };
        let started = Instant::now();
        loop {
            match self
                .tree
                .pump_with(longest.saturating_sub(started.elapsed()), descriptors)?
            {
                Event::Output if started.elapsed() < longest => continue,
                Event::Ended(_) => self.director.announce(|state| state.is_over = true),
                _ => {}
            }
            return Ok(());
        }
    }

    fn survivors(&mut self) -> Vec<Process> {
        self.tree.survivors().unwrap_or_default()
    }
}
