//! What is watched, and what a look found.

use std::os::fd::RawFd;
use std::sync::Arc;

use super::fd_copy::Lenders;
use super::net::Connection;
use super::terminal::OwnTerminal;
use super::thread_files::{BlockedAt, ThreadId};
use crate::intercept::{Traced, Tracer};
use crate::procfs::ThreadStatus;

/// What is watched.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    pub top: u32,
    /// If true, `top` must be at rest like the others, but is not reported.
    pub top_is_warden: bool,
    pub ignored_threads: Vec<u32>,
    pub ignored_processes: Vec<u32>,
    /// See [`Watch::skip_wait_of`](super::Watch::skip_wait_of).
    pub skipped_waits: Vec<u32>,
    /// A process whose handler for SIGALRM is no sign of an alarm.
    pub reports_alarms: Option<u32>,
    pub lenders: Lenders,
    pub tracer: Option<Tracer>,
    /// See [`Watch::drained`](super::Watch::drained).
    pub drained: Vec<WatchedFd>,
    /// See [`Watch::inside`](super::Watch::inside).
    pub inside: Vec<WatchedFd>,
    pub terminal: Option<OwnTerminal>,
}

/// A pipe or socket of the watching process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct WatchedFd {
    pub fd: RawFd,
    pub inode: u64,
}

#[derive(Debug)]
pub(super) struct Thread {
    pub id: ThreadId,
    /// Only a process's first thread has current values for `parent`, `threads` and `caught`.
    pub status: Arc<ThreadStatus>,
    /// Whether `status` and `children` come from an earlier look, since which it has not run.
    pub is_sleeper: bool,
    /// Whether it is its process's first live thread, to which the kernel gives orphans.
    pub adopts: bool,
    pub blocked_at: BlockedAt,
    pub traced: Option<Traced>,
    /// An ignored thread is read only for its children.
    pub ignored: bool,
    pub children: Vec<u32>,
}

/// A tree's threads as one look found them: grouped by process, parents first.
#[derive(Debug)]
pub(super) struct Snapshot {
    pub scope: Scope,
    pub threads: Vec<Thread>,
    pub connections: Vec<Connection>,
    pub has_terminal: bool,
}

impl Snapshot {
    /// The threads of each process that is reported.
    pub fn processes(&self) -> impl Iterator<Item = &[Thread]> {
        self.scope.processes(&self.threads)
    }

    pub fn has_process(&self, pid: u32) -> bool {
        self.processes().any(|threads| threads[0].id.pid == pid)
    }

    /// The first thread of each process, reported or not.
    pub fn main_threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads
            .iter()
            .filter(|thread| thread.id.tid == thread.id.pid)
    }
}

/// A live thread of a process, through which its descriptors and memory can be read.
pub(super) fn live_thread(threads: &[Thread]) -> Option<ThreadId> {
    threads
        .iter()
        .find(|thread| !thread.status.is_zombie())
        .map(|thread| thread.id)
}

impl Scope {
    pub fn processes<'a>(&self, threads: &'a [Thread]) -> impl Iterator<Item = &'a [Thread]> {
        threads
            .chunk_by(|a, b| a.id.pid == b.id.pid)
            .filter(|threads| self.reports(threads[0].id.pid))
    }

    pub fn ignores(&self, id: ThreadId) -> bool {
        self.ignored_threads.contains(&id.tid) || self.ignored_processes.contains(&id.pid)
    }

    /// If so, the tracer knows every alarm, timer and timeout, and the kernel has none.
    pub fn has_virtual_clock(&self) -> bool {
        self.tracer.as_ref().is_some_and(Tracer::has_virtual_clock)
    }

    pub fn is_drained(&self, inode: u64) -> bool {
        self.drained.iter().any(|pipe| pipe.inode == inode)
    }

    pub fn is_inside(&self, inode: u64) -> bool {
        self.inside.iter().any(|end| end.inode == inode)
    }

    pub fn reports(&self, pid: u32) -> bool {
        !(self.ignored_processes.contains(&pid) || (self.top_is_warden && pid == self.top))
    }
}
