//! The two passes over a tree's threads.
//!
//! The first pass notes how often each thread has left a CPU. The second finds each thread off the
//! run queue, and then its count unchanged. So none ran at any moment between the passes, and that
//! is when everything else that could wake one is checked.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::OnceLock;

use super::descriptors::{Descriptor, Target};
use super::files::{Files, Id, Place, is_gone};
use super::net::{Connection, Network};
use super::snapshot::{Channel, Scope, Snapshot, Thread, live};
use super::{Busy, Look, Rest};
use crate::{Backend, Process, State, sys};
use crate::{probe, procfs};

/// Looks at a process tree, to learn whether it is at rest.
///
/// The thread that looks may be part of the tree: it is left out of its own look.
#[derive(Debug)]
pub struct Watch {
    scope: Scope,
    files: Files,
    network: Network,
    /// How often each thread has spoilt a look by waking during it.
    restless: BTreeMap<Id, u32>,
}

/// Why a look stopped early.
enum Stop {
    Busy(Busy),
    Failed(io::Error),
}

fn busy((pid, tid): Id, thread: &str, why: &'static str) -> Stop {
    Stop::Busy(Busy {
        pid,
        tid,
        thread: thread.to_owned(),
        why,
    })
}

impl Thread {
    fn busy(&self, why: &'static str) -> Stop {
        busy(self.id, &self.status.name, why)
    }

    fn check_asleep(&self) -> Result<(), Stop> {
        match self.status.state {
            _ if self.ignored => Ok(()),
            b'S' | b'T' | b't' | b'Z' => Ok(()),
            b'D' => Err(self.busy("is in an uninterruptible wait, such as for a disk")),
            _ => Err(self.busy("is running")),
        }
    }
}

impl Watch {
    /// Watches the descendants of a warden.
    ///
    /// Fails with [`Unsupported`](io::ErrorKind::Unsupported), and the reason, on the portable back end.
    pub fn below(warden: u32) -> io::Result<Self> {
        Self::new(warden, true)
    }

    /// Watches a process and its descendants. Unless it is a subreaper, orphans drop out of sight.
    ///
    /// Fails like [`below`](Self::below).
    pub fn from(pid: u32) -> io::Result<Self> {
        Self::new(pid, false)
    }

    fn new(top: u32, top_is_warden: bool) -> io::Result<Self> {
        Backend::current().require_rest()?;
        Ok(Self {
            scope: Scope {
                top,
                top_is_warden,
                ..Scope::default()
            },
            files: Files::default(),
            network: Network::default(),
            restless: BTreeMap::new(),
        })
    }

    /// The calling thread's id, for [`ignore_thread`](Self::ignore_thread).
    pub fn current_thread() -> u32 {
        sys::thread_id()
    }

    /// Leaves a thread out. Its children still count.
    pub fn ignore_thread(&mut self, tid: u32) -> &mut Self {
        self.scope.ignored_threads.push(tid);
        self
    }

    /// Leaves a process out. Its descendants still count.
    pub fn ignore_process(&mut self, pid: u32) -> &mut Self {
        self.scope.ignored_processes.push(pid);
        self
    }

    /// Names a pipe, by either end, that someone outside the tree keeps reading.
    ///
    /// The tree is busy while the pipe holds bytes. The descriptor is not kept open, and is
    /// forgotten once it is closed. Anything but a pipe is passed over.
    pub fn drained(&mut self, pipe: impl AsFd) -> &mut Self {
        let fd = pipe.as_fd().as_raw_fd();
        let link = std::fs::read_link(probe::own_fd_path(fd)).unwrap_or_default();
        if link.to_string_lossy().starts_with("pipe:") {
            register(&mut self.scope.drained, fd);
        }
        self
    }

    /// Names the watcher's own end of a socket or pipe that leads into the tree, or its listener.
    ///
    /// The tree is busy while it is readable or hung up, and a thread that waits on the other end
    /// has no outside peer. The descriptor is not kept open, and is forgotten once it is closed.
    pub fn inside(&mut self, end: impl AsFd) -> &mut Self {
        register(&mut self.scope.inside, end.as_fd().as_raw_fd());
        self
    }

    /// Looks once, without waiting. It fails only if `/proc` cannot be read.
    ///
    /// A tree that is gone is at rest, with no processes.
    pub fn look(&mut self) -> io::Result<Look> {
        match self.both_passes() {
            Ok(snapshot) => Ok(Look::Rest(self.rest(snapshot))),
            Err(Stop::Busy(busy)) => Ok(Look::Busy(busy)),
            Err(Stop::Failed(error)) => Err(io::Error::new(
                error.kind(),
                format!("cannot look for rest: {error}"),
            )),
        }
    }

    fn both_passes(&mut self) -> Result<Snapshot, Stop> {
        let scanned = (!procfs::lists_children()).then(procfs::children_by_parent);
        let mut threads = self.first_pass(scanned.as_ref())?;

        // A thread on a short timer never sleeps through a whole look. So the restless are read
        // again last, and confirmed first: they need only sleep through the middle.
        let mut order: Vec<usize> = (0..threads.len()).collect();
        order.sort_by_key(|&index| self.restless.get(&threads[index].id));
        for &index in &order {
            let thread = &mut threads[index];
            if self.restless.contains_key(&thread.id) {
                let status = self.read(thread.id, Files::status)?;
                if status.threads != thread.status.threads {
                    return Err(thread.busy("started or ended a thread"));
                }
                thread.status = status;
                thread.check_asleep()?;
            }
        }

        let connections = self.settled_connections(&threads)?;
        self.between_passes(&threads)?;
        for &index in order.iter().rev() {
            self.confirm(&mut threads[index])?;
        }
        Ok(Snapshot {
            scope: self.scope.clone(),
            threads,
            connections,
            own_files: self.files.descriptors(),
        })
    }

    fn first_pass(
        &mut self,
        scanned: Option<&HashMap<u32, Vec<u32>>>,
    ) -> Result<Vec<Thread>, Stop> {
        let looker = sys::thread_id();
        let mut threads = Vec::new();
        let mut seen = BTreeSet::new();
        let mut queue = VecDeque::from([self.scope.top]);
        while let Some(pid) = queue.pop_front() {
            // Most processes have one thread, and then there is no need to list them.
            let mut only = self
                .files
                .status((pid, pid))
                .ok()
                .filter(|main| main.threads == 1);
            let tids = match only {
                Some(_) => Ok(vec![pid]),
                None => procfs::numbered(&format!("/proc/{pid}/task")),
            };
            let tids = match tids {
                Err(error) if is_gone(&error) && pid == self.scope.top => break,
                Err(error) if !is_gone(&error) => return Err(Stop::Failed(error)),
                tids => tids.unwrap_or_default(),
            };
            if tids.is_empty() || !seen.insert(pid) {
                return Err(busy((pid, 0), "", "has just ended or changed parents"));
            }
            for &tid in &tids {
                let id = (pid, tid);
                let ignored = tid == looker
                    || self.scope.ignored_threads.contains(&tid)
                    || self.scope.ignored_processes.contains(&pid);
                let status = only
                    .take()
                    .map_or_else(|| self.read(id, Files::status), Ok)?;
                let mut thread = Thread {
                    id,
                    status,
                    place: Place::Running,
                    ignored,
                    children: Vec::new(),
                };
                thread.check_asleep()?;
                if thread.status.threads != tids.len() {
                    return Err(thread.busy("started or ended a thread"));
                }
                thread.children = self.read(id, Files::children)?;
                queue.extend(&thread.children);
                threads.push(thread);
            }
            queue.extend(
                scanned
                    .and_then(|scanned| scanned.get(&pid))
                    .into_iter()
                    .flatten(),
            );
        }
        if self.files.threads().max(self.restless.len()) > threads.len() {
            let ids: HashSet<_> = threads.iter().map(|thread| thread.id).collect();
            self.files.keep(|id| ids.contains(&id));
            self.restless.retain(|id, _| ids.contains(id));
        }
        Ok(threads)
    }

    fn settled_connections(&mut self, threads: &[Thread]) -> Result<Vec<Connection>, Stop> {
        let processes = self.scope.processes(threads).filter_map(|threads| {
            let watched = threads.iter().filter(|thread| !thread.ignored);
            Some((
                live(threads)?,
                watched.map(|thread| thread.status.switches).collect(),
            ))
        });
        self.network
            .settled(processes, &self.files)
            .ok_or_else(|| busy((0, 0), "", "a packet is on its way over loopback"))
    }

    fn between_passes(&mut self, threads: &[Thread]) -> Result<(), Stop> {
        if threads.iter().any(|thread| thread.status.is_zombie()) {
            sys::await_exit_notices();
        }
        for channels in [&mut self.scope.drained, &mut self.scope.inside] {
            channels.retain(|channel| sys::inode(channel.fd) == Some(channel.inode));
        }
        if self
            .scope
            .drained
            .iter()
            .any(|pipe| sys::unread_bytes(pipe.fd) > Some(0))
        {
            return Err(busy((0, 0), "", "output is waiting to be read"));
        }
        if self
            .scope
            .inside
            .iter()
            .any(|end| sys::PollFd::readable(end.fd).is_ready())
        {
            return Err(busy((0, 0), "", "a message is waiting to be read"));
        }
        if !procfs::lists_children() {
            let known: HashSet<u32> = threads.iter().map(|thread| thread.id.0).collect();
            let scanned = procfs::children_by_parent();
            if let Some(&new) = known
                .iter()
                .filter_map(|pid| scanned.get(pid))
                .flatten()
                .find(|pid| !known.contains(pid))
            {
                return Err(busy((new, 0), "", "has just started"));
            }
        }
        Ok(())
    }

    /// The second pass, for one thread. The count is read last, so that it vouches for the rest.
    fn confirm(&mut self, thread: &mut Thread) -> Result<(), Stop> {
        if self.read(thread.id, Files::children)? != thread.children {
            return Err(thread.busy("gained or lost a child"));
        }
        if thread.ignored {
            return Ok(());
        }
        thread.place = self.files.place(thread.id, thread.status.switches);
        let status = self.read(thread.id, Files::status)?;
        // A zombie has no place to show, and can wake nobody once it has told its parent.
        if status != thread.status || (thread.place == Place::Running && !status.is_zombie()) {
            *self.restless.entry(thread.id).or_default() += 1;
            return Err(thread.busy("is running"));
        }
        // The reader empties a pipe first, and only then wakes its writer.
        if let Place::Call { number, args } = thread.place
            && let sys::Call::Write(fd) = sys::decode(number, args)
            && let Some(Target::Pipe(inode)) = (Descriptor {
                owner: thread.id,
                fd,
            })
            .target()
            && self.scope.is_drained(inode)
        {
            return Err(thread.busy("is writing output"));
        }
        if thread.place == Place::Hidden && !status.is_zombie() {
            return Err(thread.busy("cannot be inspected (it is set-uid, another user's, or not dumpable), so its rest cannot be told"));
        }
        Ok(())
    }

    fn rest(&mut self, snapshot: Snapshot) -> Rest {
        let describe = |threads: &[Thread]| {
            let Thread { id, status, .. } = &threads[0];
            Process {
                pid: id.0,
                parent: status.parent,
                command: self
                    .files
                    .command(live(threads).unwrap_or(*id), &status.name),
                state: State::of_threads(threads.iter().map(|thread| thread.status.state)),
            }
        };
        Rest {
            processes: snapshot.processes().map(describe).collect(),
            snapshot,
            waits: OnceLock::new(),
        }
    }

    fn read<T>(&mut self, id: Id, read: fn(&mut Files, Id) -> io::Result<T>) -> Result<T, Stop> {
        read(&mut self.files, id).map_err(|error| {
            self.files.forget(id);
            if is_gone(&error) {
                busy(id, "", "has a thread that just ended")
            } else {
                Stop::Failed(error)
            }
        })
    }
}

fn register(channels: &mut Vec<Channel>, fd: RawFd) {
    channels.retain(|channel| channel.fd != fd);
    channels.extend(sys::inode(fd).map(|inode| Channel { fd, inode }));
}
