//! What a spec can ask of a fixture.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use misfire_engine::protocol::{Command, Response};
use misfire_engine::timeline::{self, word};
use misfire_fixtures::journal::{Entry, event};
use misfire_process::{State, Stream};

use super::event_name::{self, Actor};
use super::{Stage, Wait};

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

/// The state of a [`Spawn`]'s process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SpawnState {
    /// It has not started.
    NotStarted,
    /// It is alive, whether blocked or running.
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
        let entries = self.stage.entries(Some(&self.name));
        let latest = entries.iter().filter_map(number).max();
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
    /// `"end: exit 1"`. The first word alone matches any detail. An unknown event ends the spec.
    ///
    /// An event is recorded just before its effect. To see the effect, [settle](Stage::settle).
    #[track_caller]
    pub fn event(&self, event: &str) -> Wait {
        let words = self.stage.accept(event_name::parse(event, Actor::Fixture));
        self.stage.event(&self.actor, &words)
    }

    /// Whether this event, written as for [`event`](Self::event), has happened.
    #[track_caller]
    pub fn has(&self, event: &str) -> bool {
        let words = self.stage.accept(event_name::parse(event, Actor::Fixture));
        let has = self
            .entries()
            .iter()
            .any(|entry| timeline::matches(entry, &words));
        if !has {
            self.require_whole_timeline();
        }
        has
    }

    /// Ends one `wait released` of its plan: the one it is in, or else its next.
    pub fn release(&self) {
        self.stage.release(&self.actor);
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
        let actor = self.actor.clone();
        match self.stage.apply(Command::WrittenBytes { actor, stream }) {
            Response::Bytes(written) => written.unwrap_or(0),
            other => unreachable!("the director answered a query with {other:?}"),
        }
    }

    /// How many of those bytes its parent has read. [Settle](Stage::settle) first for an exact count.
    ///
    /// The stream must be the spawn's own pipe or Unix socket. It is `None` where the count is unknown:
    /// after SIGKILL, once a spawn that left an orphan has ended, or once the parent has closed a
    /// socket that it had not emptied by the spawn's end.
    #[track_caller]
    pub fn bytes_read(&self, stream: Stream) -> Option<u64> {
        let written = self.bytes_written(stream);
        if written == 0 {
            return Some(0);
        }
        let (actor, pid) = (self.actor.clone(), self.started().pid);
        match self
            .stage
            .apply(Command::UnreadBytes { actor, pid, stream })
        {
            Response::Bytes(Some(unread)) => written.checked_sub(unread),
            _ => None,
        }
    }

    /// The state of its process. [Settle](Stage::settle) first if that may be changing.
    #[track_caller]
    pub fn state(&self) -> SpawnState {
        self.stage.require_rest("`state`");
        let Some(start) = self.start() else {
            return SpawnState::NotStarted;
        };
        match self.stage.apply(Command::StateOf { pid: start.pid }) {
            Response::State(Some(State::Running)) => SpawnState::Running,
            Response::State(Some(State::Stopped)) => SpawnState::Stopped,
            Response::State(Some(State::Zombie)) => SpawnState::Zombie,
            _ => SpawnState::Reaped,
        }
    }

    /// An event that is missing from a full timeline may still have happened.
    #[track_caller]
    fn require_whole_timeline(&self) {
        let entries = self.stage.entries(Some(word::MISFIRE));
        if entries.iter().any(|entry| entry.event == event::TRUNCATED) {
            let why = "the timeline is full, so later events are missing: let fewer rules fire";
            self.stage.refuse(why);
        }
    }

    fn entries(&self) -> Vec<Entry> {
        let mut entries = self.stage.entries(Some(&self.actor));
        entries.retain(|entry| entry.actor == self.actor && entry.is_shown());
        entries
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
