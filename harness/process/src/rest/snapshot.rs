//! What is watched, and what a look found.

use std::os::fd::RawFd;

use super::files::{Id, Place};
use super::net::Connection;
use crate::procfs::ThreadStatus;

/// What is watched.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    pub top: u32,
    /// If so, the top must be at rest like the others, but is not reported.
    pub top_is_warden: bool,
    pub ignored_threads: Vec<u32>,
    pub ignored_processes: Vec<u32>,
    pub drained: Vec<Channel>,
    pub inside: Vec<Channel>,
}

/// A pipe or socket of the watcher's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Channel {
    pub fd: RawFd,
    pub inode: u64,
}

#[derive(Debug)]
pub(super) struct Thread {
    pub id: Id,
    pub status: ThreadStatus,
    pub place: Place,
    /// An ignored thread is read only for its children.
    pub ignored: bool,
    pub children: Vec<u32>,
}

/// A tree's threads as one look found them, a process's together and parents first.
#[derive(Debug)]
pub(super) struct Snapshot {
    pub scope: Scope,
    pub threads: Vec<Thread>,
    pub connections: Vec<Connection>,
    /// The descriptors that the watch itself keeps open, sorted.
    pub own_files: Vec<u32>,
}

impl Snapshot {
    /// The threads of each process that is reported.
    pub fn processes(&self) -> impl Iterator<Item = &[Thread]> {
        self.scope.processes(&self.threads)
    }
}

/// A live thread of a process, through which its descriptors and memory can be read.
pub(super) fn live(threads: &[Thread]) -> Option<Id> {
    threads
        .iter()
        .find(|thread| !thread.status.is_zombie())
        .map(|thread| thread.id)
}

impl Scope {
    pub fn processes<'a>(&self, threads: &'a [Thread]) -> impl Iterator<Item = &'a [Thread]> {
        threads
            .chunk_by(|a, b| a.id.0 == b.id.0)
            .filter(|threads| self.reports(threads[0].id.0))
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
