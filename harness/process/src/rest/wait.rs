//! What a thread at rest waits on.

use std::fmt;

use super::files::Place;
use super::watch::Snapshot;
use crate::process::printable;

/// What could end a wait.
///
/// A wait on several things has the kind that comes first here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// Real time: a timeout, a timerfd or a POSIX timer.
    Timer,
    /// Something outside the tree that it is connected to, such as a database or a terminal.
    Peer,
    /// It cannot be told: the wait is not recognised, or an `alarm` may be set.
    Unknown,
    /// An outsider could connect to it.
    Listener,
    /// Only another thread of the tree, or the watcher.
    Stuck,
}

/// One thread's wait.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The thread's name, which the kernel cuts to 15 bytes.
    pub thread: String,
    /// Words such as "reading a pipe (fd 3)".
    pub what: String,
    /// What could end it.
    pub kind: Kind,
}

/// Reads `thread 'cat' of process 12: reading a pipe (fd 0)`.
impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "thread '{}' of process {}: {}",
            printable(&self.thread),
            self.pid,
            self.what
        )
    }
}

pub(super) fn examine(snapshot: &Snapshot) -> Vec<Wait> {
    let live = snapshot
        .processes()
        .flatten()
        .filter(|thread| !thread.ignored && !thread.status.is_zombie());
    live.map(|thread| {
        let (kind, what) = match thread.place {
            #[cfg(target_os = "linux")]
            Place::Call { number, args } => match number {
                libc::SYS_futex if args[3] == 0 => (Kind::Stuck, "waiting on a lock"),
                libc::SYS_wait4 | libc::SYS_waitid => (Kind::Stuck, "waiting for a child"),
                libc::SYS_futex | libc::SYS_clock_nanosleep => (Kind::Timer, "sleeping"),
                _ => (Kind::Unknown, "in a system call"),
            },
            _ => (Kind::Unknown, "blocked"),
        };
        Wait {
            pid: thread.id.0,
            tid: thread.id.1,
            thread: thread.status.name.clone(),
            what: what.to_owned(),
            kind,
        }
    })
    .collect()
}
