//! What a spec can ask of a fixture.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use misfire_fixtures::journal::{self, Entry, event};
use misfire_process::{Process, State, Stream};

use super::{Stage, Wait};
use crate::director::is_meant;
use crate::sys;

/// A child program that follows a plan. Hand its [`path`](Self::path) to the code under test.
#[derive(Clone, Debug)]
pub struct Fixture {
    stage: Stage,
    name: String,
    path: PathBuf,
}

/// One run of a [`Fixture`], which need not have started yet.
#[derive(Clone, Debug)]
pub struct Spawn {
    stage: Stage,
    actor: String,
}

/// What has become of a [`Spawn`]'s process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SpawnState {
    /// It has not started.
    NotStarted,
    /// It is alive, whether blocked or at work.
    Running,
    /// It was stopped by a signal.
    Stopped,
    /// It has ended, and its parent has not waited for it.
    Zombie,
    /// It has ended, and was waited for.
    Reaped,
}

impl Fixture {
    pub(super) fn new(stage: Stage, name: &str, path: PathBuf) -> Self {
        Self {
            stage,
            name: name.to_owned(),
            path,
        }
    }

    /// The executable. Its file name is the fixture's name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The fixture's Nth run, counted from 1. This starts nothing.
    #[track_caller]
    pub fn nth(&self, number: usize) -> Spawn {
        if number == 0 {
            self.stage.refuse("spawns are counted from 1");
        }
        Spawn {
            stage: self.stage.clone(),
            actor: format!("{}#{number}", self.name),
        }
    }

    /// The fixture's runs so far, in order.
    pub fn spawns(&self) -> Vec<Spawn> {
        let number = |entry: &Entry| {
            entry
                .actor
                .strip_prefix(&self.name)?
                .strip_prefix('#')?
                .parse()
                .ok()
        };
        let latest = self
            .stage
            .director
            .with(|state| state.log.read().iter().filter_map(number).max());
        (1..=latest.unwrap_or(0))
            .map(|number| self.nth(number))
            .collect()
    }
}

impl AsRef<Path> for Fixture {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

impl AsRef<OsStr> for Fixture {
    fn as_ref(&self) -> &OsStr {
        self.path.as_os_str()
    }
}

impl Spawn {
    /// Its name on the timeline, such as `server#1`.
    pub fn actor(&self) -> &str {
        &self.actor
    }

    /// The Nth process that it left with `orphan`, counted from 1.
    #[track_caller]
    pub fn orphan(&self, number: usize) -> Self {
        if number == 0 {
            self.stage.refuse("orphans are counted from 1");
        }
        Self {
            stage: self.stage.clone(),
            actor: format!("{}/orphan#{number}", self.actor),
        }
    }

    /// Returns once this event is on the timeline, written as there: `"eof"`, `"mark flushed"`,
    /// `"end: exit 1"`. The first word alone matches any detail. One that is no event ends the spec.
    ///
    /// An event is recorded just before its effect. To see the effect, [settle](Stage::settle).
    #[track_caller]
    pub fn event(&self, event: &str) -> Wait {
        self.stage
            .event(&self.actor, &self.stage.accept(spelt_out(event)))
    }

    /// Whether this event, written as for [`event`](Self::event), has happened.
    #[track_caller]
    pub fn has(&self, event: &str) -> bool {
        let words = self.stage.accept(spelt_out(event));
        let has = self.entries().iter().any(|entry| is_meant(entry, &words));
        if !has {
            self.require_whole_timeline();
        }
        has
    }

    /// Ends one `wait released` of its plan: the one it is in, or else its next.
    pub fn release(&self) {
        self.stage.director.announce(|state| {
            state.released.push(self.actor.clone());
            state.grant_wishes();
        });
    }

    /// Its arguments, without the program's name.
    #[track_caller]
    pub fn args(&self) -> Vec<String> {
        self.started().args()
    }

    /// The signals that it has received, such as `TERM`. No process can see KILL or STOP.
    #[track_caller]
    pub fn signals(&self) -> Vec<String> {
        self.require_whole_timeline();
        self.entries()
            .into_iter()
            .filter(|entry| entry.event == event::SIGNAL)
            .map(|entry| entry.detail)
            .collect()
    }

    /// How many bytes it has written to a stream.
    ///
    /// A [wrapped](Stage::wrap) program writes straight to the parent, and that is not counted.
    #[track_caller]
    pub fn bytes_written(&self, stream: Stream) -> u64 {
        let written = self.stage.accept(journal::written(
            &self.stage.director.folder.journal(),
            &self.actor,
        ));
        if stream == Stream::Stdout {
            written.stdout
        } else {
            written.stderr
        }
    }

    /// How many of those bytes its parent has read. [Settle](Stage::settle) first for an exact count.
    ///
    /// The stream must be the spawn's own pipe or Unix socket. It is `None` where that cannot be told:
    /// after SIGKILL, once a spawn that left an orphan has ended, or once the parent has closed a
    /// socket that it had not emptied by the spawn's end.
    #[track_caller]
    pub fn bytes_read(&self, stream: Stream) -> Option<u64> {
        let written = self.bytes_written(stream);
        if written == 0 {
            return Some(0);
        }
        let pid = self.started().pid;
        written.checked_sub(
            self.stage
                .director
                .with(|state| state.unread.bytes(&self.actor, pid, stream))?,
        )
    }

    /// What has become of its process. [Settle](Stage::settle) first if that may be changing.
    #[track_caller]
    pub fn state(&self) -> SpawnState {
        self.stage.require_rest("`state`");
        let Some(start) = self.start() else {
            return SpawnState::NotStarted;
        };
        let processes = Process::below(std::os::unix::process::parent_id());
        match processes
            .iter()
            .find(|process| process.pid == start.pid)
            .map(|process| process.state)
        {
            Some(State::Running) => SpawnState::Running,
            Some(State::Stopped) => SpawnState::Stopped,
            Some(State::Zombie) => SpawnState::Zombie,
            None => SpawnState::Reaped,
        }
    }

    /// What is missing from a timeline that was cut short may still have happened.
    #[track_caller]
    fn require_whole_timeline(&self) {
        let is_cut = |entry: &Entry| entry.event == event::TRUNCATED;
        if self
            .stage
            .director
            .with(|state| state.log.read().iter().any(is_cut))
        {
            self.stage
                .refuse("the timeline is full, so it cannot tell: let fewer rules fire");
        }
    }

    fn entries(&self) -> Vec<Entry> {
        let is_own = |entry: &&Entry| entry.actor == self.actor && entry.is_shown();
        self.stage.director.with(|state| {
            state.note_ends();
            state.log.read().iter().filter(is_own).cloned().collect()
        })
    }

    fn start(&self) -> Option<Entry> {
        self.entries()
            .into_iter()
            .find(|entry| entry.event == event::START)
    }

    #[track_caller]
    fn started(&self) -> Entry {
        self.stage.accept(self.start().ok_or(format!(
            "{} has not started: wait for `.event(\"start\")` first",
            self.actor
        )))
    }
}

/// An event as the timeline writes it. One that can never be there would make `!has(…)` always true.
fn spelt_out(words: &str) -> Result<String, String> {
    let words = words.trim();
    let (name, detail) = words.split_once([':', ' ']).unwrap_or((words, ""));
    let (name, detail) = (name.to_ascii_lowercase(), detail.trim());
    let refuse = |hint: String| Err(format!("a spawn has no event {words:?}: {hint}"));
    match name.as_str() {
        "exit" | "crash" | "killed" => refuse(format!("write \"end: {words}\"")),
        event::SIGNAL if !detail.is_empty() => {
            match sys::signal_number(detail).and_then(misfire_process::signal_name) {
                Some("KILL" | "STOP") => {
                    refuse("no process sees that signal; ask its `state`".into())
                }
                Some(signal) => Ok(format!("{name} {signal}")),
                None => refuse("name a signal such as TERM".into()),
            }
        }
        known if event::SHOWN.contains(&known) => {
            Ok(format!("{name} {detail}").trim_end().to_owned())
        }
        _ => refuse(
            match misfire_fixtures::text::nearest(&name, event::SHOWN.iter().copied()) {
                Some(near) => format!("did you mean {near:?}?"),
                None => format!("the events are {}", event::SHOWN.join(", ")),
            },
        ),
    }
}
