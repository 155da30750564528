//! Classifying a wait by the system call or kernel function in which the thread is blocked.

use super::descriptor::WaitMode;
use super::{Classifier, Description, Kind, sets};
use crate::intercept::Traced;
use crate::procfs;
use crate::rest::descriptors::{Descriptor, FdTarget};
use crate::rest::snapshot::Thread;
use crate::rest::thread_files::BlockedAt;
use crate::sys::{self, Call, Timeout};

impl Classifier<'_> {
    pub(super) fn thread(&self, thread: &Thread) -> Description {
        match thread.traced {
            Some(Traced::Held) => return (Kind::Stuck, "held at a system point".into()),
            Some(Traced::GroupStop) => return (Kind::Stuck, "stopped".into()),
            Some(Traced::Vfork) => return (Kind::Stuck, "waiting for a child to exec".into()),
            Some(Traced::Call(number, args)) => return self.call(thread, number, args),
            Some(Traced::Sleep) => return (Kind::Stuck, "sleeping".into()),
            Some(Traced::Timeout) | None => {}
        }
        match (thread.status.state, &thread.blocked_at) {
            (b'T', _) => (Kind::Stuck, "stopped".into()),
            (b't', _) => (Kind::Unknown, "stopped by a debugger".into()),
            (_, &BlockedAt::Call { number, args }) => self.call(thread, number, args),
            (_, BlockedAt::Function(name)) => self.function(thread, name),
            _ => (Kind::Unknown, "blocked in the kernel".into()),
        }
    }

    fn call(&self, thread: &Thread, number: i64, args: [u64; 6]) -> Description {
        let owner = thread.id;
        let descriptor = |fd| Descriptor { owner, fd };
        let (kind, what) = match sys::decode(number, args) {
            Call::Sleep(_) => (Kind::Timer, "sleeping"),
            Call::Restarted => (
                Kind::Timer,
                "in a timed wait that was restarted after a signal",
            ),
            Call::Futex { timeout, .. } if timeout != Timeout::None => (
                Kind::Timer,
                "waiting on a lock or a channel, with a timeout",
            ),
            Call::Futex {
                address,
                private: false,
                ..
            } if may_be_shared(thread, address) => {
                (Kind::Unknown, "waiting on a lock in shared memory")
            }
            Call::Futex { .. } => (Kind::Stuck, "waiting on a lock, a channel or a thread"),
            Call::Child => self.child(thread),
            Call::Signal(Timeout::None) => self.signal(thread),
            Call::Signal(_) => (Kind::Timer, "waiting for a signal, with a timeout"),
            Call::Read(fd) => return self.blocking_call(descriptor(fd), "reading", false),
            Call::Write(fd) => return self.blocking_call(descriptor(fd), "writing to", true),
            Call::Accept(fd) => {
                return self.blocking_call(descriptor(fd), "accepting a connection on", false);
            }
            Call::Poll { timeout, .. } | Call::Select { timeout, .. }
                if timeout != Timeout::None =>
            {
                (Kind::Timer, "waiting for events, with a timeout")
            }
            Call::Epoll { fd, .. } => return self.describe_set(owner, sets::epoll(descriptor(fd))),
            Call::Poll { list, count, .. } => {
                return self.describe_set(owner, sets::poll(owner, list, count));
            }
            Call::Select { count, sets, .. } => {
                return self.describe_set(owner, sets::select(owner, count, sets));
            }
            Call::Opaque(what) => (Kind::Unknown, what),
            Call::Unrecognised => return (Kind::Unknown, format!("in system call {number}")),
        };
        (kind, what.into())
    }

    /// Classifies by the name of a kernel function, which shows no descriptor and no timeout.
    fn function(&self, thread: &Thread, name: &str) -> Description {
        // The compiler adds suffixes such as `.constprop.0`.
        let (kind, what) = match name.split('.').next().unwrap_or(name) {
            "do_wait" => self.child(thread),
            "sigsuspend" | "__do_sys_rt_sigsuspend" => self.signal(thread),
            "pipe_read" | "anon_pipe_read" => (self.any_pipe(thread.id, false), "reading a pipe"),
            "pipe_write" | "anon_pipe_write" => {
                (self.any_pipe(thread.id, true), "writing to a pipe")
            }
            name if name.contains("nanosleep") => (Kind::Timer, "sleeping"),
            _ => {
                return (
                    Kind::Unknown,
                    format!("blocked in the kernel function {name}"),
                );
            }
        };
        (kind, what.into())
    }

    fn child(&self, thread: &Thread) -> (Kind, &'static str) {
        let ignored = |other: &Thread| {
            other.status.parent == thread.id.pid && !self.snapshot.scope.reports(other.id.pid)
        };
        let kind = if self.snapshot.main_threads().any(ignored) {
            Kind::Peer
        } else {
            Kind::Stuck
        };
        (kind, "waiting for a child")
    }

    /// Shells wait for their children in this way. Any other program may be waiting for an `alarm`.
    fn signal(&self, thread: &Thread) -> (Kind, &'static str) {
        let is_child = |other: &Thread| other.status.parent == thread.id.pid;
        let has_child = self.snapshot.main_threads().any(is_child);
        let is_handler =
            |main: &Thread| main.id.pid == thread.id.pid && main.status.catches(libc::SIGCHLD);
        if has_child && self.snapshot.main_threads().any(is_handler) {
            self.child(thread)
        } else if self.has_virtual_clock {
            // No alarm is hidden, but the signal may come from outside the tree.
            (Kind::Listener, "waiting for a signal")
        } else {
            (Kind::Unknown, "waiting for a signal")
        }
    }

    /// A blocking call on one descriptor.
    fn blocking_call(&self, descriptor: Descriptor, verb: &str, writing: bool) -> Description {
        let (kind, noun) = self.describe_fd(descriptor, WaitMode::blocking(writing), 0);
        let what = format!("{verb} {noun} (fd {})", descriptor.fd);
        let Some(FdTarget::Socket(inode)) = descriptor.target() else {
            return (kind, what);
        };
        if self.has_virtual_clock && kind > Kind::Unknown {
            return (kind, what);
        }
        // A socket's own timeout is an option of the socket, not an argument of the call.
        let ask = |socket| sys::socket_has_timeout(socket, writing);
        let has_timeout = self.snapshot.scope.lenders.with_copy(descriptor, ask);
        match has_timeout.unwrap_or(None) {
            Some(true) => (Kind::Timer, format!("{what}, with a timeout")),
            None if kind > Kind::Unknown && !self.leads_to_watcher(inode) => {
                (Kind::Unknown, format!("{what}, which may have a timeout"))
            }
            _ => (kind, what),
        }
    }
}

/// Whether a process outside the tree could have this memory too. Joining a thread also uses a
/// futex that is not marked private, so we must check the mapping.
fn may_be_shared(thread: &Thread, address: u64) -> bool {
    let is_private = |line: &str| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        range
            .contains(&address)
            .then(|| rest.as_bytes().get(3) == Some(&b'p'))
    };
    let maps = procfs::text(&format!("/proc/{}/maps", thread.id.tid)).unwrap_or_default();
    maps.lines().find_map(is_private) != Some(true)
}
