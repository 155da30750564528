//! What the tracer tells the director, and what the director answers.

use std::fmt;
use std::path::PathBuf;

use super::errno::Errno;
use super::glob;
use super::operation::Operation;
use crate::end::signal_name;

/// Linux chooses ports from here up, so they differ from run to run.
const FIRST_EPHEMERAL_PORT: u16 = 32768;

/// A folder whose name starts with this is a run's own `TMPDIR`.
pub const TEMP_PREFIX: &str = "misfire-tmp-";

/// Identifies one arrival. Later arrivals have greater ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

/// What [`Tracer::events`](super::Tracer::events) returns.
#[derive(Clone, Debug)]
pub enum Event {
    /// A call matches a wanted point. It is held until it is resumed.
    Arrived(Call),
    /// A held call needs no answer: its thread has ended, or its descriptor was closed.
    Gone(CallId),
}

/// How a held call goes on. An action that the call does not allow counts as `Continue`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// As if it had not been held.
    Continue,
    /// The call has no effect, and returns this error. See [`SystemPoint::can_fail`](super::SystemPoint::can_fail).
    Fail(Errno),
    /// The call moves at most this many bytes. See [`SystemPoint::can_be_short`](super::SystemPoint::can_be_short).
    Short(u64),
    /// The caller gets this signal first. If it survives, the call goes on and does not arrive again.
    Signal(i32),
    /// The caller dies of this signal first, even if it handles, ignores or blocks it.
    Crash(i32),
}

/// A process's name: `main`, `child#2` or `fork#1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Actor {
    /// `main`, `fork`, or a program's file name.
    pub name: String,
    /// Counts the processes of that name, from 1. `main` has none. In a point, none means any.
    pub number: Option<u64>,
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.number.map_or(Ok(()), |number| write!(f, "#{number}"))
    }
}

/// A standard stream. Its number is its descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs)]
pub enum StdStream {
    Stdin,
    Stdout,
    Stderr,
}

impl StdStream {
    pub(super) const ALL: [Self; 3] = [Self::Stdin, Self::Stdout, Self::Stderr];

    /// `stdin`, `stdout` or `stderr`.
    pub fn name(self) -> &'static str {
        ["stdin", "stdout", "stderr"][self as usize]
    }

    /// The stream whose name the key ends in, with at most one typing error.
    pub(super) fn resembling(key: &str) -> Option<Self> {
        let name = key.rsplit('.').next()?.to_lowercase();
        let is_close = |stream: &Self| strsim::osa_distance(&name, stream.name()) <= 1;
        Self::ALL.into_iter().find(is_close)
    }

    /// Splits `child.stderr` or `stderr` into the actor, if there is one, and the stream.
    pub(super) fn split(key: &str) -> Option<(Option<&str>, Self)> {
        let (actor, name) = key.rsplit_once('.').unzip();
        let mut all = Self::ALL.into_iter();
        let stream = all.find(|stream| stream.name() == name.unwrap_or(key))?;
        (!key.contains(['/', '\\'])).then_some((actor, stream))
    }
}

/// Something that a call acts on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    /// The far end of an actor's stream or, with no actor, the caller's own stream.
    Stream(Option<Actor>, StdStream),
    /// A file.
    Path {
        /// Absolute, with no `.` or `..`.
        path: PathBuf,
        /// A pattern for it that holds no process id or random name.
        pattern: String,
    },
    /// The child that has ended.
    Actor(Actor),
    /// The signal that is sent.
    Signal(i32),
    /// A TCP or UDP port.
    Port(u16),
}

impl Key {
    /// `is_id` tells whether a number is the id of a process or thread.
    pub fn path(path: PathBuf, is_id: &dyn Fn(u32) -> bool) -> Self {
        let is_in_temp = path.parent().is_some_and(|parent| {
            let name = parent.file_name().unwrap_or_default().as_encoded_bytes();
            parent == std::env::temp_dir()
                || parent.as_os_str() == "/tmp"
                || name.starts_with(TEMP_PREFIX.as_bytes())
        });
        let name = path.file_name().map(|name| name.to_string_lossy());
        let pattern = match name {
            None => "/".to_owned(),
            // A descriptor or a terminal.
            Some(name) if name.parse::<u32>().is_ok() && is_system_path(&path) => {
                let folder = path.iter().nth(1).unwrap_or_default();
                format!("/{}/**/*", folder.display())
            }
            Some(name) => glob::stable_name(&name, is_in_temp, is_id),
        };
        Self::Path { path, pattern }
    }

    /// Its text in a point, if it has one that is the same on every run.
    fn spelling(&self) -> Option<String> {
        match self {
            Self::Stream(None, stream) => Some(stream.name().to_owned()),
            Self::Stream(Some(actor), stream) => Some(format!("{actor}.{}", stream.name())),
            // With a `/`, it is not taken for a stream or a port.
            Self::Path { pattern, .. } if may_be_misread(pattern) => Some(format!("**/{pattern}")),
            Self::Path { pattern, .. } => Some(pattern.clone()),
            Self::Actor(actor) => Some(actor.to_string()),
            Self::Signal(signal) => {
                Some(signal_name(*signal).map_or_else(|| signal.to_string(), str::to_owned))
            }
            Self::Port(port) => (1..FIRST_EPHEMERAL_PORT)
                .contains(port)
                .then(|| port.to_string()),
        }
    }
}

fn may_be_misread(pattern: &str) -> bool {
    StdStream::resembling(pattern).is_some() || pattern.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_system_path(path: &std::path::Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/dev")
}

/// A thread's arrival at a system point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// What [`Tracer::resume`](super::Tracer::resume) takes.
    pub id: CallId,
    /// The calling process.
    pub pid: u32,
    /// The calling thread. For `@thread`, the new one.
    pub tid: u32,
    /// The calling process's name.
    pub actor: Actor,
    /// Whether that process is a fixture.
    pub is_fixture: bool,
    /// What the call does.
    pub operation: Operation,
    /// Whether it has taken effect.
    pub is_after: bool,
    /// What it acts on, the best name first. A point's key needs to match only one.
    pub keys: Vec<Key>,
}

impl Call {
    /// The point as a user would name it, such as `@read[child#1.stderr] in main`. It has no `#N`.
    pub fn point(&self) -> String {
        let after = if self.is_after { "after-" } else { "" };
        let key = self.keys.iter().find_map(Key::spelling);
        let key = key.map(|key| format!("[{key}]")).unwrap_or_default();
        format!("@{after}{}{key} in {}", self.operation, self.actor)
    }
}
