//! A quick check that a traced tree is at rest again, in waits that a look has classified.
//!
//! It takes one pass. Each thread must be off its run queue, and no process may have used CPU time
//! during the pass, so no thread woke another meanwhile. The tracer runs it, and adds that no stop
//! is waiting, and that no thread, program or connection has started or ended since the look.

use std::fs::File;

use super::Rest;
use super::descriptors::{Descriptor, FdTarget};
use super::fd_copy::Lenders;
use super::net::{NetworkState, Traffic};
use super::thread_files::{BlockedAt, ThreadFiles, ThreadId};
use super::wait::sets::{self, Member};
use crate::cached_file::CachedFile;
use crate::intercept::Rechecked;
use crate::procfs;
use crate::sys::{self, Call, Timeout};

/// All that decides the kind of a wait.
#[derive(PartialEq)]
enum Source {
    /// The time, a private lock or a child.
    Inside,
    Lock(u64),
    Signal,
    /// The set's `fdinfo`, which has each member's inode.
    Epoll(Vec<u8>),
    Descriptors(Vec<(Member, FdTarget)>),
}

/// A thread, as it was last read.
struct Seen {
    id: ThreadId,
    /// Whether its source was [`Source::Inside`], so that no write can wake it.
    is_inside: bool,
    /// Otherwise its `schedstat`, which changes when it runs.
    turns: Option<Vec<u8>>,
}

/// See [`Rest::recheck`].
pub struct Recheck {
    threads: Vec<Seen>,
    /// One thread of each process.
    processes: Vec<ThreadId>,
    /// What the threads of each process waited on at the look.
    known: Vec<(u32, Source)>,
    files: ThreadFiles,
    epoll_files: Vec<((u32, u32), CachedFile)>,
    /// `None` if the tree has no TCP connection and no terminal.
    network: Option<NetworkState>,
}

impl Rest {
    /// Prepares a check that is much cheaper than a look. Call it before you wake the tree.
    #[doc(hidden)]
    pub fn recheck(&self) -> Option<Recheck> {
        let threads = self.snapshot.processes().flatten();
        let threads = Vec::from_iter(threads.filter(|it| !it.ignored && !it.status.is_zombie()));
        let mut processes = Vec::from_iter(threads.iter().map(|thread| thread.id));
        processes.dedup_by_key(|id| id.pid);
        let mut connections = self.snapshot.connections.iter();
        let mut recheck = Recheck {
            threads: threads
                .iter()
                .map(|thread| Seen {
                    id: thread.id,
                    is_inside: false,
                    turns: None,
                })
                .collect(),
            processes,
            known: Vec::new(),
            files: ThreadFiles::default(),
            epoll_files: Vec::new(),
            network: (self.snapshot.has_terminal || connections.any(|it| !it.near.is_listener()))
                .then(NetworkState::default),
        };
        for thread in threads {
            let source = recheck.source(thread.id, &thread.blocked_at)?;
            if source != Source::Inside {
                recheck.known.push((thread.id.pid, source));
            }
        }
        Some(recheck)
    }
}

impl Recheck {
    /// Whether the tree has nothing that can hold bytes in flight.
    pub fn has_no_delays(&self) -> bool {
        self.network.is_none()
    }

    /// Checks once, without waiting.
    ///
    /// `alone` is the only thread that was woken since the last rest, if it has sent no signal and
    /// has woken no thread from a lock. Then most threads need not be read.
    pub fn check(&mut self, alone: Option<u32>) -> Rechecked {
        let cpu_times = |processes: &[ThreadId]| {
            Vec::from_iter(processes.iter().map(|id| sys::cpu_time_of(id.pid)))
        };
        let before = alone.is_none().then(|| cpu_times(&self.processes));
        // What this finds arrived in time to wake a thread that is read below.
        if !self.is_network_idle() {
            return Rechecked::Changed;
        }
        let first = self
            .threads
            .iter()
            .position(|thread| Some(thread.id.tid) == alone);
        let mut found = first.map_or(Rechecked::AtRest, |index| self.check_thread(index));
        let mut index = 0;
        while index < self.threads.len() && found != Rechecked::Running {
            let Seen {
                id,
                ref turns,
                is_inside,
            } = self.threads[index];
            if first.is_none() {
                found = found.min(self.check_thread(index));
            } else if !is_inside && first != Some(index) {
                let is_asleep = self.files.state(id).is_ok_and(|state| state != Some(b'R'));
                if !is_asleep || turns.is_none() || self.files.schedstat(id) != *turns {
                    return self.check(None);
                }
            }
            index += 1;
        }
        match before {
            Some(before) if found == Rechecked::Running || before != cpu_times(&self.processes) => {
                // It often is again, so it is read first next time.
                self.threads.swap(0, index.saturating_sub(1));
                Rechecked::Running
            }
            _ => found,
        }
    }

    fn check_thread(&mut self, index: usize) -> Rechecked {
        let id = self.threads[index].id;
        let blocked_at = self.files.blocked_at(id, 0);
        // `syscall` misses a wake-up that is on its way to another CPU.
        if blocked_at == BlockedAt::Running || matches!(self.files.state(id), Ok(Some(b'R'))) {
            return Rechecked::Running;
        }
        let source = self.source(id, &blocked_at);
        let is_inside = source == Some(Source::Inside);
        let turns = (!is_inside).then(|| self.files.schedstat(id)).flatten();
        self.threads[index] = Seen {
            id,
            is_inside,
            turns,
        };
        match is_inside || source.is_some_and(|source| self.known.contains(&(id.pid, source))) {
            true => Rechecked::AtRest,
            false => Rechecked::Changed,
        }
    }

    fn is_network_idle(&mut self) -> bool {
        let Some(network) = &mut self.network else {
            return true;
        };
        // The switches never change, so each process's sockets are listed only once.
        let processes = self.processes.iter().map(|&id| (id, vec![0]));
        let connections = network.idle_connections(processes, &Lenders::default());
        connections.is_some_and(|all| all.iter().all(|one| one.traffic() == Traffic::Idle))
    }

    fn source(&mut self, owner: ThreadId, blocked_at: &BlockedAt) -> Option<Source> {
        let &BlockedAt::Call { number, args } = blocked_at else {
            return None;
        };
        let one = |fd, writing| vec![Member { fd, writing }];
        let members = match sys::decode(number, args) {
            Call::Child
            | Call::Sleep(Timeout::At(_) | Timeout::Deadline { .. })
            | Call::Futex { private: true, .. }
            | Call::Poll { count: 0, .. }
            | Call::Select { count: 0, .. } => return Some(Source::Inside),
            Call::Futex { address, .. } => return Some(Source::Lock(address)),
            Call::Signal(_) => return Some(Source::Signal),
            Call::Epoll { fd, .. } => return self.epoll_info(owner, fd).map(Source::Epoll),
            Call::Read(fd) | Call::Accept(fd) => one(fd, false),
            Call::Write(fd) => one(fd, true),
            Call::Poll { list, count, .. } => sets::poll(owner, list, count)?,
            Call::Select { count, sets, .. } => sets::select(owner, count, sets)?,
            _ => return None,
        };
        let with_target =
            |member @ Member { fd, .. }| Some((member, Descriptor { owner, fd }.target()?));
        (members.into_iter().map(with_target).collect::<Option<_>>()).map(Source::Descriptors)
    }

    fn epoll_info(&mut self, owner: ThreadId, fd: u32) -> Option<Vec<u8>> {
        let (key, files) = ((owner.pid, fd), &mut self.epoll_files);
        if !files.iter().any(|(other, _)| *other == key) {
            let file = File::open(format!("/proc/{}/fdinfo/{fd}", owner.tid)).ok()?;
            files.push((key, CachedFile::new(file)?));
        }
        let (_, file) = files.iter().find(|(other, _)| *other == key)?;
        procfs::reread(&file.0, &mut Vec::new())
            .ok()
            .map(<[u8]>::to_vec)
    }
}
