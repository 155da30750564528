//! What a thread at rest waits on.

mod descriptor;
mod open_fds;
pub(super) mod sets;
mod thread;
mod timer;
mod unix;

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::time::Duration;

pub use self::timer::Timer;
use super::descriptors::{Descriptor, FdTarget};
use super::net::SockDiag;
use super::snapshot::{Snapshot, Thread};
use super::thread_files::{BlockedAt, ThreadFiles};
use crate::intercept::Traced;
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
    /// misfire cannot tell: the wait is not recognised, or an `alarm` may be set.
    Unknown,
    /// A listening socket, to which a process outside the tree could connect. Without `unix_diag`,
    /// also a Unix socket that the tree made, whose other end it may have given away.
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
    /// The thread's name, which the kernel truncates to 15 bytes.
    pub thread: String,
    /// A description, such as "reading a pipe (fd 3)".
    pub what: String,
    /// What could end it.
    pub kind: Kind,
    /// The timeout that an epoll wait began with. An async runtime's next timer shows here.
    pub timeout: Option<Duration>,
    /// The kind if [`timeout`](Self::timeout) is ignored. Unlike `kind`, it does not change if the
    /// thread has woken since the look, because that timeout may be what woke it.
    #[doc(hidden)]
    pub kind_without_timeout: Kind,
    /// The first timer that ends it, if that can be read. A POSIX timer or a socket's timeout cannot.
    pub timer: Option<Timer>,
    /// Whether the thread has run since the look. The other fields may then be out of date.
    pub has_woken: bool,
    /// The thread's context switches. While they stay the same, so does the wait.
    #[doc(hidden)]
    pub switches: u64,
}

/// Formats as `thread 'cat' of process 12: reading a pipe (fd 0)`.
impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (thread, pid) = (printable(&self.thread), self.pid);
        write!(f, "thread '{thread}' of process {pid}: {}", self.what)
    }
}

/// A wait's kind, and its text for a report.
type Description = (Kind, String);

/// Classifies the waits of one snapshot. It caches the facts that several waits need.
struct Classifier<'a> {
    snapshot: &'a Snapshot,
    has_virtual_clock: bool,
    fds_in_tree: OnceCell<Vec<(Descriptor, FdTarget)>>,
    fds_of_neighbours: OnceCell<Vec<FdTarget>>,
    fds_outside_tree: OnceCell<Vec<FdTarget>>,
    diag: OnceCell<Option<SockDiag>>,
    saw_unset_timerfd: Cell<bool>,
    /// The first timerfd to fire, of those that the current thread waits on.
    first_timerfd: Cell<Option<Timer>>,
}

pub(super) fn classify(snapshot: &Snapshot) -> Vec<Wait> {
    let classifier = Classifier {
        snapshot,
        has_virtual_clock: snapshot.scope.has_virtual_clock(),
        fds_in_tree: OnceCell::new(),
        fds_of_neighbours: OnceCell::new(),
        fds_outside_tree: OnceCell::new(),
        diag: OnceCell::new(),
        saw_unset_timerfd: Cell::new(false),
        first_timerfd: Cell::new(None),
    };
    let mut descriptions = Vec::new();
    for threads in snapshot.processes() {
        let timer = (!classifier.has_virtual_clock)
            .then(|| process_wide_timer(&threads[0], snapshot.scope.reports_alarms))
            .flatten();
        for thread in threads {
            let skipped = snapshot.scope.skipped_waits.contains(&thread.id.tid);
            if skipped || thread.ignored || thread.status.is_zombie() {
                continue;
            }
            let description = match (classifier.thread(thread), timer) {
                ((kind, what), Some((timer_kind, note))) if timer_kind < kind => {
                    (timer_kind, format!("{what}; {note}"))
                }
                (description, _) => description,
            };
            let timers = Timer::of_call(thread)
                .into_iter()
                .chain(classifier.first_timerfd.take());
            descriptions.push((thread, description, timers.min_by_key(|timer| timer.length)));
        }
    }

    // A timerfd that is due, but has not fired, looks just like one that is not set.
    if classifier.saw_unset_timerfd.get() {
        sys::wait_for_due_timers();
    }
    let mut files = ThreadFiles::default();
    let wait = |(thread, (mut kind, mut what), timer): (&Thread, Description, Option<Timer>)| {
        // All this was read after the look. It describes the rest only if the thread still sleeps.
        let timeout = timer::epoll_timeout(thread);
        let has_woken = has_woken(thread, &mut files);
        if timeout.is_none() && kind != Kind::Timer && has_woken {
            kind = Kind::Timer;
            what.push_str("; it woke up afterwards");
        }
        if timeout.is_some() || thread.traced == Some(Traced::Timeout) {
            what.push_str(", with a timeout");
        }
        Wait {
            pid: thread.id.pid,
            tid: thread.id.tid,
            thread: thread.status.name.clone(),
            what,
            kind: if timeout.is_some() { Kind::Timer } else { kind },
            timeout,
            kind_without_timeout: kind,
            timer,
            has_woken,
            switches: thread.status.switches,
        }
    };
    descriptions.into_iter().map(wait).collect()
}

fn has_woken(thread: &Thread, files: &mut ThreadFiles) -> bool {
    let woken = files.blocked_at(thread.id, thread.status.switches) == BlockedAt::Running
        || !files.status(thread.id).is_ok_and(|now| {
            (now.state, now.switches) == (thread.status.state, thread.status.switches)
        });
    files.forget(thread.id);
    woken
}

/// A timer that signals the whole process, and so can end any of its threads' waits.
fn process_wide_timer(
    thread: &Thread,
    reports_alarms: Option<u32>,
) -> Option<(Kind, &'static str)> {
    let pid = thread.id.pid;
    let timers = procfs::text(&format!("/proc/{pid}/timers"));
    if timers.as_ref().is_some_and(|timers| !timers.is_empty()) {
        Some((Kind::Timer, "its process has a POSIX timer"))
    } else if pid == std::process::id() && sys::own_alarm_is_set() {
        Some((Kind::Timer, "its process has set an alarm"))
    } else if thread.status.catches(libc::SIGALRM) && reports_alarms != Some(pid) {
        let note = "its process handles SIGALRM, so an alarm may be set";
        Some((Kind::Unknown, note))
    } else if timers.is_none() {
        Some((
            Kind::Unknown,
            "the POSIX timers of its process cannot be listed",
        ))
    } else {
        None
    }
}
