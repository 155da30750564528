//! What a thread at rest waits on.

mod channel;
mod holders;
mod sets;
mod thread;

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::time::Duration;

use super::descriptors::{Descriptor, Target};
use super::files::{Files, Place};
use super::net::Diag;
use super::snapshot::{Snapshot, Thread};
use crate::text::printable;
use crate::{procfs, sys};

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
    /// The timeout that an epoll wait began with. An async runtime's next timer shows here.
    pub timeout: Option<Duration>,
    /// The kind if [`timeout`](Self::timeout) is left aside. Unlike `kind`, it stands even if the
    /// thread has woken since the look, because that timeout may be what woke it.
    pub kind_without_timeout: Kind,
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

/// A wait's kind, and its words.
type Finding = (Kind, String);

/// One reading of a snapshot's waits. What several waits need is read once, when first needed.
struct Inquiry<'a> {
    snapshot: &'a Snapshot,
    held_inside: OnceCell<Vec<(Descriptor, Target)>>,
    held_nearby: OnceCell<Vec<Target>>,
    held_anywhere: OnceCell<Vec<Target>>,
    diag: OnceCell<Option<Diag>>,
    saw_spent_timer: Cell<bool>,
}

pub(super) fn examine(snapshot: &Snapshot) -> Vec<Wait> {
    let inquiry = Inquiry {
        snapshot,
        held_inside: OnceCell::new(),
        held_nearby: OnceCell::new(),
        held_anywhere: OnceCell::new(),
        diag: OnceCell::new(),
        saw_spent_timer: Cell::new(false),
    };
    let mut findings = Vec::new();
    for threads in snapshot.processes() {
        let timer = process_timer(&threads[0]);
        for thread in threads
            .iter()
            .filter(|thread| !thread.ignored && !thread.status.is_zombie())
        {
            let finding = match (inquiry.thread(thread), timer) {
                ((kind, what), Some((timer_kind, note))) if timer_kind < kind => {
                    (timer_kind, format!("{what}; {note}"))
                }
                (finding, _) => finding,
            };
            findings.push((thread, finding));
        }
    }

    // A timerfd that is due, but has not fired, looks just like one that is not set.
    if inquiry.saw_spent_timer.get() {
        sys::await_due_timers();
    }
    let mut files = Files::default();
    let wait = |(thread, (mut kind, mut what)): (&Thread, Finding)| {
        // All this was read after the look. It describes the rest only if the thread still sleeps.
        let timeout = thread::epoll_timeout(thread);
        if timeout.is_none() && kind != Kind::Timer && has_moved(thread, &mut files) {
            kind = Kind::Timer;
            what.push_str("; it has woken since");
        }
        Wait {
            pid: thread.id.0,
            tid: thread.id.1,
            thread: thread.status.name.clone(),
            what: if timeout.is_some() {
                what + ", with a timeout"
            } else {
                what
            },
            kind: if timeout.is_some() { Kind::Timer } else { kind },
            timeout,
            kind_without_timeout: kind,
        }
    };
    findings.into_iter().map(wait).collect()
}

fn has_moved(thread: &Thread, files: &mut Files) -> bool {
    let moved = files.place(thread.id, thread.status.switches) == Place::Running
        || files.status(thread.id).ok().as_ref() != Some(&thread.status);
    files.forget(thread.id);
    moved
}

/// A timer that signals the whole process, and so can end any of its threads' waits.
fn process_timer(thread: &Thread) -> Option<(Kind, &'static str)> {
    let pid = thread.id.0;
    let timers = procfs::text(&format!("/proc/{pid}/timers"));
    if timers.as_ref().is_some_and(|timers| !timers.is_empty()) {
        Some((Kind::Timer, "its process has a POSIX timer"))
    } else if pid == std::process::id() && sys::own_alarm_is_set() {
        Some((Kind::Timer, "its process has set an alarm"))
    } else if thread.status.catches(libc::SIGALRM) {
        Some((
            Kind::Unknown,
            "its process handles SIGALRM, so an alarm may be set",
        ))
    } else if timers.is_none() {
        Some((Kind::Unknown, "its process's POSIX timers cannot be listed"))
    } else {
        None
    }
}
